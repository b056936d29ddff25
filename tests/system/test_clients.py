"""Real clients, with no proxy variables, against real servers."""

import functools
import getpass
import glob
import http.server
import ssl

import pytest

from harness import ISOLATION, PYTHON, until
from network import Server, Web, connects, free_port, named, script, ssh_server

RULES = named("api.test")


@pytest.fixture
def tls(gh):
    """The server's context; the project's cert.pem is what clients trust."""
    key, certificate = gh.outside / "key.pem", gh.path("cert.pem")
    gh.native("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
              "-nodes", "-subj", "/CN=api.test", "-addext", "subjectAltName=DNS:api.test",
              "-keyout", key, "-out", certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


@pytest.fixture
def origin(gh):
    """A bare repository with one commit."""
    gh.write("file", "content")
    gh.native("sh", "-ec", f"git add file; git commit -qm first; git clone -q --bare . "
              f"{gh.outside}/origin.git; git -C {gh.outside}/origin.git update-server-info")
    return gh.outside / "origin.git"


def test_curl_and_python_over_tls(gh, tls):
    with Web(tls=tls) as web:
        url = f"https://api.test:{web.port}/"
        # curl takes a refused UDP socket for a machine without IPv6.
        ipv6 = "-6" if ISOLATION == "namespaces" else "-4"
        done = gh.run(f"""set -e
            for option in -4 {ipv6} --tcp-fastopen; do
                curl -sS $option --cacert cert.pem {url}
            done
            SSL_CERT_FILE=cert.pem {PYTHON} -c '
import urllib.request as r; print(r.urlopen("{url}").read().decode())'
            curl -s {url} || echo $?""", rules=RULES)
    assert done.stdout == "okokokok\n60\n"
    assert gh.asked() == []


def test_another_tls_server_name_is_refused(gh, tls):
    names = []
    tls.sni_callback = lambda stream, name, context: names.append(name)
    with Web(tls=tls) as web:
        done = gh.run("curl", "-sk", "--connect-to", f"::api.test:{web.port}", "https://other.test",
                      rules=RULES, status=35)
    assert names == [] and "other.test" in done.stderr
    assert [e["verdict"] for e in connects(gh)] == ["allow", "deny"]


@pytest.mark.once
def test_git_over_https(gh, tls, origin):
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=origin.parent)
    with Server(lambda s: files(tls.wrap_socket(s, server_side=True), ("", 0), None)) as server:
        gh.run("git", "-c", "http.sslCAInfo=" + str(gh.path("cert.pem")), "clone", "-q",
               f"https://api.test:{server.port}/origin.git", "/tmp/" + gh.root.name, rules=RULES)
        assert server.visits > 0 and gh.asked() == []


def test_git_over_ssh(gh, origin):
    for key in (gh.outside / "host", gh.path("client")):
        gh.native("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    gh.write("known", "api.test " + (gh.outside / "host.pub").read_text())
    ssh = "ssh -F /dev/null -i client -o IdentitiesOnly=yes -o HostKeyAlias=api.test " \
        "-o UserKnownHostsFile=known"
    with ssh_server(gh, gh.outside / "host", gh.path("client.pub")) as server:
        done = gh.run(f"git -c core.sshCommand='{ssh}' fetch -q "
                      f"ssh://{getpass.getuser()}@api.test:{server.port}{origin} main && "
                      "git show FETCH_HEAD:file", rules=RULES)
    assert done.stdout == "content"


@pytest.mark.heavy
def test_node_fetch(gh, tls):
    with Web(tls=tls) as web:
        done = gh.run("node", "-e", f"""
            fetch("https://api.test:{web.port}/").then(r => r.text()).then(console.log)
                .then(() => fetch("http://api.test:{free_port()}/"))
                .catch(error => console.log(error.cause.code))""",
                      rules=[*RULES, "env NODE_EXTRA_CA_CERTS=cert.pem"])
    assert done.stdout.split() == ["ok", "ECONNREFUSED"]


@pytest.mark.heavy
def test_psql(gh):
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"))
    port, data = free_port(), gh.outside / "data"
    gh.native(f"{programs}/initdb", "-N", "-A", "trust", "-U", "me", data)
    server = gh.spawn(f"{programs}/postgres", "-D", data, "-p", port, "-k", "", "-h", "127.0.0.1")
    try:
        until(lambda: gh.native(f"{programs}/pg_isready", "-h", "127.0.0.1", "-p", port,
                                status=None).returncode == 0)
        done = gh.run("psql", "-XAt", "-h", "api.test", "-p", port, "-U", "me", "postgres",
                      "-c", "select 6 * 7", rules=RULES)
    finally:
        server.terminate()
        server.wait()
    assert done.stdout == "42\n"


@pytest.mark.heavy
def test_static_go(gh):
    gh.write("get.go", """package main
        import ("io"; "net/http"; "os")
        func main() {
            reply, err := http.Get(os.Args[1])
            if err != nil { panic(err) }
            io.Copy(os.Stdout, reply.Body)
        }""")
    gh.native("go", "build", "get.go", env={"CGO_ENABLED": "0"}, timeout=300)
    with Web() as web:
        assert gh.run("./get", f"http://api.test:{web.port}/", rules=RULES).stdout == "ok"


@pytest.mark.heavy
@pytest.mark.only("namespaces")
def test_static_musl(gh):
    gh.write("get.c", """#include <netdb.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            struct addrinfo *found, hints = { .ai_socktype = SOCK_STREAM };
            if (getaddrinfo("api.test", argv[1], &hints, &found)) return 1;
            int fd = socket(found->ai_family, SOCK_STREAM, 0);
            if (connect(fd, found->ai_addr, found->ai_addrlen)) return 2;
            char reply[5];
            return write(1, reply, read(fd, reply, 5)) != 5;
        }""")
    gh.native("musl-gcc", "-static", "-o", "get", "get.c")
    with Server(lambda stream: stream.sendall(b"hello")) as server:
        assert gh.run("./get", server.port, rules=RULES).stdout == "hello"


def test_asyncio_opens_many_connections_at_once(gh):
    with Web() as web:
        gh.run(*script(f"""
            import asyncio
            async def get():
                reader, writer = await asyncio.open_connection("api.test", {web.port})
                writer.write(b"GET / HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\n")
                await reader.readuntil(b"ok")
            async def main():
                await asyncio.gather(*[get() for _ in range(200)])
            asyncio.run(main())
            """), rules=RULES)
    assert len(web.heads) == 200
