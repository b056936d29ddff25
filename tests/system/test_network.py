"""Connections by name: what a client sees, what is asked, and what is recorded."""

import hashlib
import os
import select
import socket
import threading
import time

import pytest

from harness import TIMEOUT, until
from network import (Island, Server, Web, connects, echo, everything, free_port, greet, named,
                     reset, script)

RULES = named("api.test")


def test_every_kind_of_client_connects_and_sees_the_address_that_it_asked_for(gh):
    with Server(echo) as server:
        gh.run(*script(f"""
            def check(stream, address):
                stream.setblocking(True)
                assert stream.getpeername()[:2] == address
                assert failure(lambda: stream.connect(address)) == "EISCONN"
                stream.sendall(b"ping")
                assert stream.recv(4) == b"ping"
            def find(family):
                found = socket.getaddrinfo("API.test", {server.port}, family, socket.SOCK_STREAM)
                return found[0][4][:2]
            v4 = find(socket.AF_INET)
            for family, address in [(socket.AF_INET, v4), (socket.AF_INET6, find(socket.AF_INET6)),
                                    (socket.AF_INET6, ("::ffff:" + v4[0], v4[1]))]:
                stream = socket.socket(family)
                stream.connect(address)
                assert os.get_blocking(stream.fileno())
                check(stream, address)
                stream = socket.socket(family)
                stream.setblocking(False)
                assert stream.connect_ex(address) == errno.EINPROGRESS
                select.select([], [stream], [])
                assert stream.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == 0
                assert stream.connect_ex(address) == 0
                check(stream, address)

            import ctypes
            assert ctypes.CDLL(None).connect(stream.fileno(), bytes(16), 16) == 0
            stream.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            stream.connect(address)
            check(stream, address)
            """), rules=RULES)
    assert {e["target"] for e in connects(gh)} == {f"api.test:{server.port}"}
    assert gh.asked() == []


def test_bytes_and_a_half_close_pass_and_are_counted(gh):
    def digest(stream):
        stream.sendall(hashlib.sha256(everything(stream)).digest() * 100000)

    with Server(digest) as server:
        gh.run(*script(f"""
            import hashlib
            data = b"\\0" + os.urandom(5000000)
            stream = socket.create_connection(("api.test", {server.port}))
            stream.sendall(data)
            stream.shutdown(socket.SHUT_WR)
            assert everything(stream) == hashlib.sha256(data).digest() * 100000
            """), rules=RULES)
    [event] = connects(gh)
    assert (event["address"], event["bytes_out"], event["bytes_in"]) == \
        ("127.0.0.1", 5000001, 3200000)


def test_what_a_run_sent_just_before_its_end_arrives(gh):
    sizes = []
    with Server(lambda stream: sizes.append(len(everything(stream)))) as server:
        gh.run(*script(f"""
            socket.create_connection(("api.test", {server.port})).sendall(bytes(8000000))
            os._exit(0)
            """), rules=RULES)
        assert until(lambda: sizes) == [8000000]


def test_a_failing_upstream_gives_the_ordinary_error_and_leaks_nothing(gh):
    def interrupt(stream):
        stream.recv(1)
        stream.sendall(b"last words")
        reset(stream)

    def stall(stream):
        done.wait(TIMEOUT)

    done = threading.Event()
    with Server(interrupt) as rude, Server(greet) as brief, Server(stall) as silent:
        run = gh.start(*script(f"""
            def to(port, timeout=None):
                return socket.create_connection(("api.test", port), timeout)
            def round():
                for timeout in (None, 60):
                    assert failure(lambda: to({free_port()}, timeout)) == "ECONNREFUSED"
                stream = to({rude.port})
                stream.send(b".")
                assert stream.recv(10) == b"last words"
                assert failure(lambda: stream.recv(1)) == "ECONNRESET"
                assert everything(to({brief.port})) == b"hello\\n"
            round()
            print(flush=True)
            input()
            for _ in range(20):
                round()
                to({silent.port}).close()
            print(flush=True)
            input()
            """), rules=RULES, stdin=-1)

        assert run.stdout.readline(), run.stderr.read()
        supervisor = gh.json("ps")[0]["pid"]
        if not os.access(f"/proc/{supervisor}/fd", os.R_OK):
            pytest.skip("only root can count the supervisor's descriptors")
        before = gh.descriptors(supervisor)
        print(file=run.stdin, flush=True)
        assert run.stdout.readline(), run.stderr.read()
        until(lambda: gh.descriptors(supervisor) <= before, "the descriptors to be closed")
        done.set()


def test_a_slow_host_holds_up_neither_a_non_blocking_client_nor_signals(gh):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full, Server(greet) as server:
        port = full.getsockname()[1]
        with socket.create_connection(("127.0.0.1", port)):
            gh.run(*script(f"""
                slow = (socket.gethostbyname("api.test"), {port})
                stream = socket.socket()
                stream.setblocking(False)
                assert stream.connect_ex(slow) == errno.EINPROGRESS
                assert stream.connect_ex(slow) == errno.EALREADY
                assert socket.create_connection(("api.test", {server.port})).recv(5) == b"hello"
                assert select.select([], [stream], [], 0)[1] == []

                signal.signal(signal.SIGALRM, lambda *_: os._exit(7))
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                socket.socket().connect(slow)
                """), rules=RULES, status=7)


def test_a_connect_waits_for_a_person_and_survives_signals(gh):
    with Server(greet) as server:
        run = gh.start(*script(f"""
            signal.signal(signal.SIGALRM, lambda *_: None)
            signal.siginterrupt(signal.SIGALRM, False)
            signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
            print(socket.create_connection(("api.test", {server.port})).recv(5))
            signal.setitimer(signal.ITIMER_REAL, 0)
            """), rules=["host api.test 127.0.0.1"])
        [request] = gh.pending()
        assert (request["target"], server.visits) == (f"api.test:{server.port}", 0)
        gh.cli("allow", request["id"])
        assert gh.finish(run).stdout == "b'hello'\n"
        assert server.visits == 1


@pytest.mark.parametrize("by", ["person", "timeout"])
def test_a_refused_name_is_asked_about_once_for_both_families(gh, by):
    client = script("""
        for _ in range(2):
            assert failure(lambda: socket.create_connection(("api.test", 443))) == "EACCES"
        """)
    run = gh.start(*client, rules=["host api.test 127.0.0.1"],
                   flags=["--ask-timeout", "100ms" if by == "timeout" else "never"])
    if by == "person":
        gh.cli("deny", gh.pending()[0]["id"])
    assert gh.finish(run).stderr.count("api.test:443") == 1
    assert len({e["request"] for e in connects(gh) if e.get("request")}) == 1
    assert sum(e["count"] for e in connects(gh)) == 2


def test_the_runs_own_servers_and_name_are_free_and_the_hosts_ports_are_not(gh):
    with Server(greet) as host:
        client = script(f"""
            for server in (socket.create_server(("", 0)),
                           socket.create_server(("::1", 0), family=10),
                           socket.create_server(("::", 0), family=10, dualstack_ipv6=True)):
                for name in ("localhost", "app.localhost", server.getsockname()[0]):
                    socket.create_connection((name, server.getsockname()[1]))
            socket.create_connection((socket.gethostname(), server.getsockname()[1]))
            socket.create_connection(("0.0.0.0", server.getsockname()[1]))
            print(failure(lambda: socket.create_connection(("127.0.0.1", {free_port()}))))
            print(failure(lambda: socket.create_connection(("0.0.0.0", {host.port})).recv(1)))
            """)
        assert gh.run(*client).stdout.split() == ["ECONNREFUSED", "EACCES"]
        assert [e["target"] for e in gh.asked()] == [f"localhost:{host.port}"]
        assert host.visits == 0
        done = gh.run(*client, rules=[f"allow connect localhost:{host.port}"])
        assert done.stdout.split() == ["ECONNREFUSED", "None"]


def test_a_waiting_connection_cannot_be_reached_or_taken_over(gh):
    with Server(echo) as server:
        gh.run(*script(f"""
            stream = socket.create_connection(("api.test", {server.port}))
            SO_PEERNAME = 28
            port = int.from_bytes(stream.getsockopt(socket.SOL_SOCKET, SO_PEERNAME, 16)[2:4], "big")
            assert failure(lambda: socket.socket().connect(("127.0.0.1", port))) == "ECONNREFUSED"
            assert failure(lambda: socket.create_server(("127.0.0.1", port), reuse_port=True)) \\
                == "EADDRINUSE"
            """), rules=RULES)
        assert server.visits == 1


def test_a_thread_that_flips_the_address_never_gets_the_refused_one(gh):
    with Server(greet) as allowed, Server(greet) as refused:
        done = gh.run(*script(f"""
            import ctypes, mmap, struct
            def name(port):
                return struct.pack("=H", 2) + struct.pack("!H4B8x", port, 127, 0, 0, 1)
            shared = mmap.mmap(-1, 16)
            good, bad = name({allowed.port}), name({refused.port})
            shared[:] = good
            if (child := os.fork()) == 0:
                while True:
                    shared[:] = good
                    shared[:] = bad
            address = (ctypes.c_char * 16).from_buffer(shared)
            seen = [0, 0]
            while min(seen) < 30:
                with socket.socket() as stream:
                    seen[ctypes.CDLL(None).connect(stream.fileno(), address, 16)] += 1
            os.kill(child, 9)
            print(seen[0])
            """), rules=[f"allow connect localhost:{allowed.port}"])
        until(lambda: allowed.visits == int(done.stdout))
        assert refused.visits == 0


def test_withdrawing_a_rule_closes_its_connections_alone(gh):
    gh.cli("rules", "add", "allow connect saved.test")
    with Server(echo) as server:
        run = gh.start(*script(f"""
            kept, lost = [socket.create_connection((name, {server.port}))
                          for name in ("api.test", "saved.test")]
            print(flush=True)
            assert failure(lambda: lost.recv(1)) == "ECONNRESET"
            kept.send(b".")
            assert kept.recv(1) == b"."
            """), rules=[*RULES, "host saved.test 127.0.0.1"])
        assert run.stdout.readline(), run.stderr.read()
        [rule] = [r for r in gh.json("rules", "list") if "saved.test" in str(r)]
        gh.cli("rules", "remove", rule["id"])
        gh.finish(run)


def test_another_http_host_is_refused_also_later_on_a_connection(gh):
    with Web() as web:
        done = gh.run(*script(f"""
            stream = socket.create_connection(("api.test", {web.port}))
            stream.send(b"GET / HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\n")
            assert stream.recv(100).endswith(b"ok")
            stream.send(b"GET / HTTP/1.1\\r\\nHost: other.test\\r\\n\\r\\n")
            assert failure(lambda: stream.recv(1)) == "ECONNRESET"
            """), rules=RULES)
    assert len(web.heads) == 1 and "other.test" in done.stderr
    assert [e["target"] for e in connects(gh) if e["verdict"] == "deny"] == \
        [f"other.test:{web.port}"]


def test_bandwidth_is_limited_over_all_connections(gh):
    with Server(lambda stream: stream.sendall(bytes(300000))) as server:
        started = time.monotonic()
        gh.run(*script(f"""
            streams = [socket.create_connection(("api.test", {server.port})) for _ in range(3)]
            assert [len(everything(stream)) for stream in streams] == [300000] * 3
            """), rules=[*RULES, "limit bandwidth 1M"])
    assert time.monotonic() - started > 0.75
    assert any(e.get("op") == "limit" for e in gh.log())


def test_look_ups_datagrams_and_raw_sockets_reach_nothing(gh):
    island = Island(gh)
    listeners = [island.bound("198.51.100.53", 53, socket.SOCK_DGRAM),
                 island.bound("198.51.100.53", 53),
                 island.bound("127.0.0.1", 53, socket.SOCK_DGRAM)]
    gh.run(*script("""
        import ipaddress
        for family in (socket.AF_INET, 0):
            for found in socket.getaddrinfo("secret.example.com", 443, family, 0, 0,
                                            socket.AI_ADDRCONFIG):
                assert ipaddress.ip_address(found[4][0]).is_global
        for address in ("198.51.100.53", "127.0.0.1"):
            failure(lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", (address, 53)))
        assert failure(lambda: socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_UDP))
        assert failure(lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN,
                                                      ("198.51.100.53", 53)))
        """))
    assert select.select(listeners, [], [], 0)[0] == []
    assert connects(gh) == []


def test_an_allowed_name_with_an_inward_address_is_held(gh):
    places = {"public": "198.51.100.7", "private": "10.1.2.3", "loop": "127.0.0.1",
              "own": "203.0.113.1", "zero": "0.0.0.0", "mapped": "::ffff:10.1.2.3"}
    island = Island(gh, "".join(f"{address} {name}.test\n" for name, address in places.items()))
    rules = ["allow connect *.test"]

    def attempt(*names):
        return script(f"""
            for name in {names}:
                print(failure(lambda: socket.create_connection((name, 7000), 60).recv(1)))
            """)

    with Server(greet, island.bound("0.0.0.0", 7000)) as server:
        done = gh.run(*attempt(*[f"{name}.test" for name in places]), rules=rules)
        assert done.stdout.split() == ["None"] + ["EACCES"] * 5 and server.visits == 1

        done = gh.run(*attempt("private.test", "public.test"),
                      rules=[*rules, "allow connect 10.0.0.0/8", "deny connect 198.51.100.0/24"])
        assert done.stdout.split() == ["None", "EACCES"]

        done = gh.run(*attempt("198.51.100.7", "10.1.2.3", "203.0.113.1", "127.0.0.1"),
                      rules=["default connect allow"])
        assert done.stdout.split() == ["None"] + ["EACCES"] * 3

        run = gh.start(*attempt("private.test"), rules=rules)
        [request] = gh.pending()
        assert (request["target"], request["address"]) == ("private.test:7000", "10.1.2.3")
        gh.cli("allow", request["id"])
        assert gh.finish(run).stdout == "None\n"


def test_a_question_about_an_address_goes_with_its_client_and_its_refusal_arrives(gh):
    Island(gh, "10.1.2.3 private.test\n")
    run = gh.start(*script("""
        def start(port):
            stream = socket.socket()
            stream.setblocking(False)
            stream.connect_ex(("private.test", port))
            return stream
        with start(1):
            input()
        moved = start(2).dup()
        moved.setblocking(True)
        assert failure(lambda: moved.recv(1))
        """), rules=["allow connect private.test"], stdin=-1)
    assert gh.pending()[0]["target"] == "private.test:1"
    print(file=run.stdin, flush=True)
    until(lambda: [r["target"] for r in gh.json("pending")] == ["private.test:2"])
    gh.cli("deny", gh.pending()[0]["id"])
    gh.finish(run)


def test_many_stalled_streams_and_urgent_data_lose_nothing(gh):
    def flood(stream):
        stream.sendall(b"before")
        stream.send(b"!", socket.MSG_OOB)
        stream.sendall(bytes(6000000))

    with Server(flood) as server:
        gh.run(*script(f"""
            streams = [socket.create_connection(("api.test", {server.port})) for _ in range(20)]
            for stream in reversed(streams):
                assert everything(stream) == b"before" + bytes(6000000)
            """), rules=RULES)


@pytest.mark.only("flat")
def test_in_flat_isolation_a_run_listens_on_loopback_alone(gh):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as host:
        done = gh.run(*script(f"""
            unbound = socket.socket()
            unbound.listen()
            for server in (unbound, socket.create_server(("", 0)),
                           socket.create_server(("::", 0), family=socket.AF_INET6)):
                print(server.getsockname()[0])
            anywhere = socket.socket()
            anywhere.setsockopt(socket.IPPROTO_IP, 15, 1)  # IP_FREEBIND
            print(failure(lambda: anywhere.bind(("203.0.113.1", 0))))
            print(failure(lambda: socket.create_server({host.getsockname()}, reuse_port=True)))
            """))
    assert done.stdout.split() == ["127.0.0.1", "127.0.0.1", "::1", "EADDRNOTAVAIL", "EADDRINUSE"]
