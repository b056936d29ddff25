"""Secrets and request rules, with real clients."""

import base64
import contextlib
import hashlib
import json
import os
import select
import signal
import socket
import ssl
import subprocess
import threading
from pathlib import Path

import pytest

from harness import PYTHON, TIMEOUT, until
from network import Island, Server, Web, free_port, read_until, ssh_server
from web_server import HOST, OTHER, WebServer, make_certificates

VALUE = "real-value-4f9c2b7e81d05a36"
REACH = [f"host {HOST} 127.0.0.1", f"host {OTHER} 127.0.0.1", "allow connect *.example.test"]
SECRET = [*REACH, f"secret TOKEN {HOST}"]
CURL = 'curl -sS -H "Authorization: $TOKEN"'


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    make_certificates(folder)
    return folder


@pytest.fixture
def web(gh, certificates):
    gh.env.update(TOKEN=VALUE, SSL_CERT_FILE=str(certificates / "ca.pem"),
                  SSL_CERT_DIR="/nonexistent")
    with WebServer(certificates) as server:
        yield server


@pytest.fixture
def plain(gh):
    gh.env.update(TOKEN=VALUE, SSL_CERT_FILE="/dev/null", SSL_CERT_DIR="/nonexistent")
    with WebServer() as server:
        yield server


def python(gh, web, script, rules=SECRET):
    """The script has a strict TLS context, and connect() for a connection to the server."""
    start = f"""
import http.client, json, os, socket, ssl
token = os.environ.get("TOKEN")
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
address = ("{HOST}", {web.port})
def connect():
    return http.client.HTTPSConnection(*address, context=context)
"""
    return gh.run(PYTHON, "-c", start + script, rules=rules).stdout


def refusals(gh):
    return [e for e in gh.log("--verdict", "deny") if e["kind"] in ("http", "connect")]


def helper_of(run):
    children = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
    return next(int(pid) for pid in children
                if Path(f"/proc/{pid}/comm").read_text() == "gatehouse-http\n")


def start_shell(gh, rules):
    """Returns a run, and a function that gives it a command and returns one line of output."""
    run = gh.start("sh", "-s", rules=rules, stdin=subprocess.PIPE)

    def shell(command):
        print(command, file=run.stdin, flush=True)
        return run.stdout.readline().strip()

    assert shell("echo ready") == "ready"
    return run, shell


def test_the_server_gets_the_value_and_nothing_else_does(gh, web):
    done = gh.run(f"env; cat /proc/[0-9]*/environ $SSL_CERT_FILE; {CURL} -i {web.url}/echo; "
                  f"{CURL} https://{OTHER}:{web.port}/echo", rules=SECRET)
    placeholder = web.keys()[1]
    assert web.keys()[0] == VALUE
    assert placeholder.startswith("masked") and len(placeholder) == len(VALUE)
    assert f"Echo: {placeholder}" in done.stdout
    assert done.stdout.count(f'"key": "{placeholder}"') == 2
    assert VALUE not in done.stdout + done.stderr and "PRIVATE KEY" not in done.stdout
    assert [e["target"] for e in gh.log("--kind", "http")] == [f"GET {HOST}/echo"]
    for path in gh.root.rglob("*"):
        assert not path.is_file() or VALUE.encode() not in path.read_bytes()


@pytest.mark.once
def test_only_named_hosts_are_opened(gh, web):
    issuers = python(gh, web, f"""
for host in "{HOST}", "{OTHER}":
    with context.wrap_socket(socket.create_connection((host, address[1])),
                             server_hostname=host) as tls:
        print(tls.getpeercert()["issuer"][0][0][1].split()[0])
""")
    assert issuers.split() == ["gatehouse", "ca"]


@pytest.mark.parametrize("variable", ["CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"])
def test_what_a_variable_trusted_stays_trusted(gh, web, certificates, variable):
    company = gh.write("~/company.pem", (certificates / "ca.pem").read_text() +
                       (certificates / "ca.key").read_text())
    done = gh.run(f'curl -sS --cacert "${variable}" https://{OTHER}:{web.port}/echo && '
                  f'cat "${variable}"', rules=SECRET,
                  env={"SSL_CERT_FILE": "/dev/null", variable: str(company)})
    assert web.seen() == ["GET /echo"]
    assert done.stdout.count("BEGIN CERTIFICATE") == 2 and "PRIVATE KEY" not in done.stdout


def test_a_client_that_reads_only_the_systems_bundle(gh, web):
    bundle = Path(ssl.get_default_verify_paths().openssl_cafile)
    if not bundle.exists():
        pytest.skip("this machine has no bundle of certificates")
    done = gh.run(f"cat {bundle} && {CURL} --cacert {bundle.resolve()} {web.url}/echo",
                  rules=SECRET)
    assert web.keys() == [VALUE] and done.stdout.startswith(bundle.read_text())


def test_values_come_from_files_and_commands(gh, web):
    path = gh.outside / "link"
    path.symlink_to(gh.write("token", "\ufeffvalue-from-a-file\r\n"))
    gh.run(f'! cat token && curl -sS -H "Authorization: $A $B" {web.url}/echo',
           rules=[*REACH, f"secret A {HOST} --file {path}",
                  f"secret B {HOST} --command printf %s-%s value from-a-command"])
    assert web.keys() == ["value-from-a-file value-from-a-command"]


def test_git_clones_and_pushes_with_basic_authentication(gh, web):
    web.git_root = str(gh.outside)
    web.git_key = "Basic " + base64.b64encode(f"user:{VALUE}".encode()).decode()
    gh.native("git", "init", "-q", "--bare", "-b", "main", gh.outside / "repo")
    gh.path("large").write_bytes(os.urandom(2 << 20))
    url = f"https://user:$TOKEN@{HOST}:{web.port}/git/repo"
    gh.run(f"git add large && git commit -qm large && git push -q {url} main && "
           f"copy=$(mktemp -d) && git clone -q {url} $copy && cmp large $copy/large",
           rules=[*SECRET, "allow exec git push ..."])
    assert gh.native("git", "-C", gh.outside / "repo", "log", "--format=%s").stdout == "large\n"


@pytest.mark.once
def test_keep_alive_uploads_and_event_streams(gh, web):
    output = python(gh, web, """
one = connect()
for method, body in ("HEAD", None), ("PUT", iter([b"a" * 300000, b"b"])), ("POST", b"c"):
    one.request(method, "/echo", body)
    print(json.loads(one.getresponse().read() or "{}").get("sum"))
one.request("GET", "/events", headers={"Authorization": token})
events = one.getresponse()
assert events.readline().decode() == f"data: {token}\\n"
other = connect()
other.request("GET", "/release")
other.getresponse().read()
assert events.read() == b"\\n"
""")
    sums = [hashlib.sha256(body).hexdigest() for body in (b"a" * 300000 + b"b", b"c")]
    assert output.split() == ["None", *sums]
    assert len(web.connections) == 2 and VALUE in web.keys()


@pytest.mark.once
def test_websockets_are_masked(gh, web):
    python(gh, web, """
one = connect()
one.request("GET", "/socket", headers={"Authorization": token, "Connection": "Upgrade",
                                       "Upgrade": "websocket", "Sec-WebSocket-Key": "a2V5"})
stream = one.sock.makefile("rb")
assert b" 101 " in stream.readline()
while stream.readline().strip():
    pass
one.sock.sendall(b"\\x81\\x82\\0\\0\\0\\0hi")
assert stream.read()[2:].decode() == "hi" + token
""")
    assert web.keys() == [VALUE]


def test_rules_see_the_normalised_path(gh, web):
    spellings = ["/gists", "//gists", "/a/../gists", "/%67ists", "/gists?a=b", "/gists;a",
                 "/gists/1", "/gists%2F1"]
    urls = " ".join(f"'{web.url}{path}'" for path in [*spellings, "/a/.././b"])
    done = gh.run(f"curl -sS --path-as-is -d x {urls}; curl -sS {web.url}/gists; "
                  f"curl -sS -H 'X-HTTP-Method-Override: POST' {web.url}/gists",
                  rules=[*REACH, f"deny http POST {HOST}/gists"])
    assert web.seen() == ["POST /b", "GET /gists"]
    assert done.stdout.count(f"by a rule (deny http POST {HOST}/gists)") == len(spellings) + 1
    assert {e["target"] for e in refusals(gh)} == {f"POST {HOST}/gists", f"POST {HOST}/gists/1"}


@pytest.mark.once
def test_plain_http_is_checked_and_may_be_half_closed(gh, plain):
    output = python(gh, plain, f"""
with socket.create_connection(address) as raw:
    for method in "GET", "GET", "DELETE":
        raw.sendall(f"{{method}} /echo HTTP/1.1\\r\\nHost: {HOST}\\r\\n"
                    f"Authorization: {{token}}\\r\\n\\r\\n".encode())
    raw.shutdown(socket.SHUT_WR)
    print(raw.makefile().read())
""", rules=[*SECRET, f"deny http DELETE {HOST}/"])
    assert (output.count("200 OK"), output.count("403 Forbidden")) == (2, 1)
    assert plain.keys() == [VALUE, VALUE] and VALUE not in output


@pytest.mark.once
def test_another_name_is_refused(gh, web):
    done = gh.run(f"{CURL} -H 'Host: {OTHER}' {web.url}/echo; {CURL} --connect-to "
                  f"::{HOST}:{web.port} https://{OTHER}/echo", rules=SECRET, status=35)
    assert "names another host" in done.stdout
    assert web.seen() == [] and len(refusals(gh)) == 2


@pytest.mark.parametrize("written", ["localhost", "127.0.0.1", "[::1]", "0:0::1"])
def test_the_loopback_is_one_host_however_it_is_written(gh, plain, written):
    urls = " ".join(f"http://{host}:{plain.port}/echo" for host in ("localhost", "127.0.0.1"))
    done = gh.run(f"{CURL} {urls}",
                  rules=["allow connect localhost", f"secret TOKEN {written}"])
    assert plain.keys() == [VALUE] * 2 and VALUE not in done.stdout
    gh.run(f"{CURL} -X DELETE {urls}",
           rules=["allow connect localhost", f"deny http DELETE {written}/"])
    assert len(plain.requests) == 2
    host = "[::1]" if ":" in written else written
    assert {event["target"] for event in refusals(gh)} == {f"DELETE {host}/echo"}


@pytest.mark.once
def test_the_strictest_rule_for_the_loopback_counts(gh, plain):
    gh.run(f"curl -sS 'http://localhost:{plain.port}/{{a,a/b,c,d}}'",
           rules=["allow connect localhost", "ask http * *", "allow http GET localhost/a",
                  "deny http GET 127.0.0.1/a/b", "allow http GET [::1]/c"])
    assert plain.seen() == ["GET /a", "GET /c"]


@pytest.mark.once
def test_another_loopback_address_does_not_escape_the_rules(gh, plain):
    with Web(socket.create_server(("127.0.0.2", 0))) as server:
        gh.run(f"curl -sS 'http://127.0.0.2:{server.port}/{{a,b}}'",
               rules=["allow connect localhost", "deny http GET localhost/b"])
    assert [head.split()[1] for head in server.heads] == ["/a"]


@pytest.mark.once
@pytest.mark.parametrize("name, status", [("IP:127.0.0.1", 0), ("DNS:localhost", 0),
                                          ("IP:192.0.2.1", 35)])
def test_tls_to_a_loopback_address(gh, tmp_path, name, status):
    make_certificates(tmp_path, name)
    with WebServer(tmp_path) as server:
        gh.run(f"{CURL} https://127.0.0.1:{server.port}/echo", status=status,
               rules=["allow connect localhost", "secret TOKEN 127.0.0.1"],
               env={"TOKEN": VALUE, "SSL_CERT_FILE": str(tmp_path / "ca.pem")})
    assert server.keys() == ([] if status else [VALUE])


def test_a_value_does_not_go_to_the_runs_own_server(gh, plain):
    port = free_port()
    output = python(gh, plain, f"""
import select
with socket.create_server(("127.0.0.1", {port})) as listener:
    client = socket.create_connection(("{HOST}", {port}))
    client.sendall(f"GET / HTTP/1.1\\r\\nHost: {HOST}\\r\\nKey: {{token}}\\r\\n\\r\\n".encode())
    ends = [client, listener.accept()[0]]
    print([end.recv(1000) for end in select.select(ends, [], [])[0]])
""", rules=[*SECRET, f"publish {port}"])
    assert VALUE not in output and "use https" in refusals(gh)[0]["reason"]


@pytest.mark.once
@pytest.mark.parametrize("held", [False, True])
def test_plain_http_gets_no_value_once_the_host_line_is_gone(gh, plain, held):
    island = Island(gh, f"198.51.100.7 {HOST}\n")
    gh.cli("rules", "add", f"host {HOST} 127.0.0.1")
    with Web(island.bound("198.51.100.7", 80)) as far, island.bound("127.0.0.1", 80) as near:
        run, shell = start_shell(gh, [f"allow connect {HOST}", f"secret TOKEN {HOST}",
                                      f"ask http GET {HOST}/held"])
        if held:
            shell(f"{CURL} http://{HOST}/held >/dev/null 2>&1 & echo")
            request = gh.pending()[0]
            near.accept()[0].close()
        gh.cli("rules", "remove", "1")
        if held:
            gh.cli("allow", str(request["id"]))
            shell("wait; echo")
        else:
            assert "use https" in shell(f"{CURL} http://{HOST}/ | tr -d '\\n'; echo")
    assert far.heads == []


def test_a_request_waits_for_a_person(gh, web):
    run = gh.start(f"{CURL} -d x {web.url}/one; {CURL} -d x {web.url}/two",
                   rules=[*SECRET, f"ask http POST {HOST}/"])
    [first] = gh.pending()
    assert (first["kind"], first["target"], web.seen()) == ("http", f"POST {HOST}/one", [])
    gh.cli("deny", first["id"], "--reason", "not that one")
    [second] = gh.pending()

    # As servers do with a connection that has been idle for as long as a person takes.
    socket.socket.shutdown(web.connections[-1], socket.SHUT_RDWR)
    gh.cli("allow", second["id"])
    assert "refused by the user: not that one" in gh.finish(run).stdout
    assert (web.seen(), web.keys()) == (["POST /two"], [VALUE])


@pytest.mark.once
def test_a_request_leaves_the_queue_with_its_client(gh, web):
    _, shell = start_shell(gh, [*REACH, f"ask http GET {HOST}/"])
    shell(f"curl -s {web.url}/echo & echo")
    gh.pending()
    shell("kill $!; echo")
    until(lambda: not gh.json("pending"))
    assert web.seen() == []


@pytest.mark.once
@pytest.mark.parametrize("fault, reason", [("issuer", "issuer"), ("name", "mismatch")])
def test_a_bad_certificate_is_an_ordinary_error(gh, web, fault, reason):
    host = "third.example.test" if fault == "name" else HOST
    done = gh.run(f"{CURL} https://{host}:{web.port}/echo", status=35,
                  rules=[f"host {host} 127.0.0.1", f"allow connect {host}", f"secret TOKEN {host}"],
                  env={"SSL_CERT_FILE": "/dev/null"} if fault == "issuer" else {})
    assert web.seen() == [] and not done.stdout
    assert reason in json.dumps(refusals(gh))


@pytest.mark.once
def test_failing_servers_give_errors_and_leak_nothing(gh, web):
    run, shell = start_shell(gh, SECRET)

    def curl(arguments):
        return int(shell(f"{CURL} -f -o /dev/null {arguments} 2>/dev/null; echo $?"))

    def sockets():
        # Only root can look into a process that is not dumpable.
        owners = (run.pid, helper_of(run)) if os.getuid() == 0 else ()
        return [gh.descriptors(pid) for pid in owners]

    assert curl(f"{web.url}/echo") == 0
    before = sockets()
    for _ in range(3):
        assert curl(f"{web.url}/cut") in (18, 56)
        assert curl(f"{web.url}/reset") in (52, 56)
        assert curl(f"{web.url}/gzip") == 22
    assert curl(f"--max-time 0.2 {web.url}/stall") == 28
    assert curl(f"{web.url}/echo") == 0
    until(lambda: all(now <= then for now, then in zip(sockets(), before)), "sockets to close")


@pytest.mark.once
def test_a_slow_reader_costs_no_memory(gh, plain):
    run, shell = start_shell(gh, SECRET)
    status = Path(f"/proc/{helper_of(run)}/status")

    def peak_kb():
        return int(status.read_text().split("VmHWM:")[1].split()[0])

    before = peak_kb()
    size = shell(f"curl -sS {plain.url}/large/48 | dd bs=512 2>/dev/null | wc -c")
    assert int(size) == 48 << 20
    assert peak_kb() - before < 4096


def test_the_helper_is_confined_and_its_end_fails_closed(gh, web):
    run, shell = start_shell(gh, SECRET)
    helper = helper_of(run)
    status = Path(f"/proc/{helper}/status").read_text()
    for line in "Seccomp:\t2", "NoNewPrivs:\t1", "CapEff:\t0000000000000000":
        assert line in status
    if os.getuid() != 0:
        with pytest.raises(PermissionError):
            Path(f"/proc/{helper}/environ").read_bytes()
    os.kill(helper, signal.SIGKILL)
    assert shell(f"{CURL} {web.url}/echo; echo $?") in ("7", "35")
    assert web.seen() == []


@pytest.mark.once
def test_the_helper_ends_with_the_supervisor(gh, web):
    run, _ = start_shell(gh, SECRET)
    helper = os.pidfd_open(helper_of(run))
    run.kill()
    assert select.select([helper], [], [], TIMEOUT)[0]
    os.close(helper)


@pytest.mark.once
def test_a_first_rule_in_a_live_run_fails_closed(gh, plain):
    _, shell = start_shell(gh, REACH)
    command = f"curl -s -o /dev/null {plain.url}/echo; echo $?"
    assert shell(command) == "0"
    gh.cli("rules", "add", f"deny http POST {HOST}/gists")
    until(lambda: shell(command) != "0")
    assert "start it again" in until(lambda: refusals(gh))[0]["reason"]


@pytest.mark.once
@pytest.mark.parametrize("greeting, passes", [(b"SSH-2.0-test\r\n", True), (b"HTTP/1.1 408", False),
                                              (b"\0\0\0\4\0\0\0\0\0", False)])
def test_other_protocols_pass_only_if_the_server_greets(gh, plain, greeting, passes):
    received = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        def serve():
            with listener.accept()[0] as peer, contextlib.suppress(ConnectionResetError):
                peer.sendall(greeting)
                received.extend(iter(lambda: peer.recv(100), b""))

        server = threading.Thread(target=serve, daemon=True)
        server.start()
        python(gh, plain, f"""
with socket.create_connection(("{HOST}", {listener.getsockname()[1]})) as raw:
    raw.sendall(b"SSH-2.0-client " + token.encode())
    assert raw.recv(100) == {greeting if passes else b""!r}
""")
        server.join(TIMEOUT)
    assert b"".join(received).startswith(b"SSH-2.0-client masked") if passes else not received


@pytest.mark.once
def test_ssh_works_on_an_inspected_host(gh, plain):
    gh.native("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")
    with ssh_server(gh, gh.path("key"), gh.path("key.pub")) as server:
        done = gh.run(f"ssh -F /dev/null -i key -p {server.port} -o StrictHostKeyChecking=no "
                      f"-o UserKnownHostsFile=/dev/null {HOST} echo in", rules=SECRET)
    assert done.stdout == "in\n"


@pytest.mark.once
def test_a_company_proxy_sees_no_value(gh, web):
    def tunnel(stream):
        heads.append(read_until(stream, b"\r\n\r\n"))
        stream.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with web.socket.context.wrap_socket(stream.dup(), server_side=True) as tls:
            web.finish_request(tls, ("", 0))

    heads = []
    with Server(tunnel) as proxy:
        url = f"http://127.0.0.1:{proxy.port}"
        done = gh.run(f"{CURL} https://{HOST}/echo; {CURL} http://{HOST}/echo",
                      rules=[f"allow connect {HOST}", f"secret TOKEN {HOST}"],
                      env={"HTTPS_PROXY": url, "http_proxy": url})
    assert heads[0].startswith(f"CONNECT {HOST}:443 ".encode()) and web.keys() == [VALUE]
    assert "use https" in done.stdout


@pytest.mark.once
def test_many_connections_at_once(gh, web):
    gh.run(f"{CURL} -f --parallel --parallel-immediate --parallel-max 100 '{web.url}/[1-200]'",
           rules=SECRET)
    assert web.keys() == [VALUE] * 200


@pytest.mark.heavy
def test_go(gh, web):
    gh.write("get.go", """package main
        import ("io"; "net/http"; "os")
        func main() {
            request, _ := http.NewRequest("GET", os.Args[1], nil)
            request.Header.Set("Authorization", os.Getenv("TOKEN"))
            reply, err := http.DefaultClient.Do(request)
            if err != nil { panic(err) }
            io.Copy(os.Stdout, reply.Body)
        }""")
    gh.native("go", "build", "get.go", env={"CGO_ENABLED": "0"}, timeout=300)
    assert '"key": "masked' in gh.run("./get", f"{web.url}/echo", rules=SECRET).stdout
    assert web.keys() == [VALUE]


@pytest.mark.heavy
def test_nodes_fetch(gh, web):
    script = (f"fetch('{web.url}/echo', {{headers: {{Authorization: process.env.TOKEN}}}})"
              ".then(r => r.json()).then(echo => console.log(echo.key === process.env.TOKEN))")
    assert gh.run("node", "-e", script, rules=SECRET).stdout == "true\n"
    assert web.keys() == [VALUE]
