"""Behind a company proxy. The proxies here answer by themselves and dial nothing."""

import pytest

from network import Island, Server, connects, echo, greet, read_until, script

pytestmark = pytest.mark.once


class Proxy(Server):
    def __init__(self, island, tunnels):
        self.heads = []
        self.tunnels = tunnels
        super().__init__(self._handle, island.bound("10.0.0.1", 3128))

    def _handle(self, stream):
        while head := read_until(stream, b"\r\n\r\n").decode():
            self.heads.append(head)
            if not head.startswith("CONNECT"):
                stream.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
            elif head.split()[1] in self.tunnels:
                stream.sendall(b"HTTP/1.1 200 Connection established\r\n\r\nbanner")
                return echo(stream)
            else:
                return stream.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")


def test_connections_go_through_the_proxy_and_rules_see_the_real_host(gh):
    island = Island(gh, "10.0.0.1 proxy.corp\n198.51.100.7 direct.test\n")
    env = {"HTTPS_PROXY": "http://me:secret@proxy.corp:3128", "NO_PROXY": "direct.test"}
    with Proxy(island, ["far.test:22"]) as proxy, Server(greet, island.bound("198.51.100.7", 22)):
        done = gh.run(*script("""
            assert not any("secret" in value for value in os.environ.values())
            stream = socket.create_connection(("far.test", 22))
            assert stream.recv(6) == b"banner"
            stream.send(b"ping")
            assert stream.recv(4) == b"ping"
            assert socket.create_connection(("direct.test", 22)).recv(5) == b"hello"
            assert failure(lambda: socket.create_connection(("far.test", 23))) == "ECONNREFUSED"
            assert failure(lambda: socket.create_connection(("far.example", 22))) == "EACCES"
            """), rules=["allow connect *.test"], env=env)
    assert {head.split()[1] for head in proxy.heads} == {"far.test:22", "far.test:23"}
    assert "Proxy-Authorization: Basic bWU6c2VjcmV0\r\n" in proxy.heads[0]
    assert connects(gh)[0]["target"] == "far.test:22"
    assert "status 403" in done.stderr and "secret@" not in done.stderr + str(gh.log())


def test_plain_http_reaches_a_proxy_that_refuses_tunnels(gh):
    with Proxy(Island(gh), []) as proxy:
        done = gh.run("curl", "-sS", "http://far.test/a", "http://far.test/b",
                      rules=["allow connect far.test:80"], env={"http_proxy": "10.0.0.1:3128"})
    assert done.stdout == "okok"
    assert [head.split()[1] for head in proxy.heads] == \
        ["far.test:80", "http://far.test/a", "http://far.test/b"]


@pytest.mark.parametrize("name", ["HTTPS_PROXY", "ALL_PROXY"])
def test_a_proxy_that_cannot_be_used_is_not_bypassed(gh, name):
    island = Island(gh, "198.51.100.7 far.test\n")
    with Server(greet, island.bound("198.51.100.7", 443)) as server:
        done = gh.run("curl", "https://far.test", status=7,
                      rules=["allow connect far.test"], env={name: "socks5://10.0.0.1:1"})
    assert server.visits == 0 and name in done.stderr


def test_each_failure_of_the_proxy_is_told_once(gh):
    def answer(stream):
        status = read_until(stream, b"\r\n\r\n").split()[1][1:4]
        if status != b"000":
            stream.sendall(b"HTTP/1.1 %s No\r\nContent-Length: 0\r\n\r\n" % status)

    with Server(answer) as proxy:
        done = gh.run("curl", "-s", "https://s{403,503,000,407,403}.test", status=7,
                      rules=["allow connect *.test"],
                      env={"HTTPS_PROXY": f"127.0.0.1:{proxy.port}"})
    start = f"gatehouse: the proxy 127.0.0.1:{proxy.port} "
    assert done.stderr.replace(start, "").splitlines() == [
        "refuses s403.test:443 with status 403",
        "refuses s503.test:443 with status 503",
        "gives no HTTP answer for s000.test:443",
        "wants a password, as in http://USER:PASSWORD@HOST:PORT (status 407)",
    ]


def tunnels(proxy):
    return sorted({head.split()[1] for head in proxy.heads if head.startswith("CONNECT")})


@pytest.mark.parametrize("key", ["http.proxy", "http.https://*.test/team.proxy",
                                 "remote.origin.proxy"])
def test_gits_own_proxy_carries_git_alone(gh, key):
    gh.native("git", "remote", "add", "origin", "https://far.test/team/a.git")
    gh.native("git", "config", "--global", key, "http://me:secret@proxy.corp:3128")
    with Proxy(Island(gh, "10.0.0.1 proxy.corp\n198.51.100.7 web.test\n"), []) as proxy:
        gh.run("git fetch; curl -s https://web.test; git ls-remote https://other.example/; true",
               rules=["allow connect *.test:443"])
    assert tunnels(proxy) == ["far.test:443"] and "Basic bWU6c2VjcmV0" in proxy.heads[0]
    assert {event["target"] for event in gh.asked()} == {"other.example:443"}


def test_git_fetches_through_its_proxy_under_the_condition_that_holds(gh):
    def serve(stream):
        assert read_until(stream, b"\r\n\r\n").startswith(b"CONNECT far.test:80 ")
        stream.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        while head := read_until(stream, b"\r\n\r\n"):
            body = b"ref: " if b"HEAD" in head else b"1" * 40 + b"\t"
            body += b"refs/heads/main\n"
            stream.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    with Server(serve) as proxy:
        for name, port in (("project", proxy.port), ("outside", 1)):
            settings = gh.write(f"~/{name}.gitconfig", f"[http]\nproxy = 127.0.0.1:{port}\n")
            gh.native("git", "config", "--global", f"includeIf.gitdir:~/{name}/.path", settings)
        done = gh.run("git ls-remote http://far.test/a.git", rules=["allow connect far.test:80"])
    assert "refs/heads/main" in done.stdout and gh.asked() == []


@pytest.mark.parametrize("rules, wanted", [
    ([], "proxy.corp:3128"), (["allow connect *"], "10.0.0.1:3128"),
    (["allow connect proxy.corp", "allow connect 10.0.0.1:3128"], None),
])
def test_a_repositorys_proxy_needs_a_rule(gh, rules, wanted):
    gh.native("git", "config", "http.proxy", "proxy.corp:3128")
    with Proxy(Island(gh, "10.0.0.1 proxy.corp\n"), []) as proxy:
        done = gh.run("git ls-remote https://far.test/a", status=128,
                      rules=["allow connect far.test", *rules])
    assert tunnels(proxy) == ([] if wanted else ["far.test:443"])
    assert (f"add `allow connect {wanted}`" in done.stderr) == bool(wanted)
