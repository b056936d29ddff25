"""A run's servers on the host's loopback."""

import os
import socket

import pytest

from harness import BINARY, ISOLATION, PYTHON, TIMEOUT, until
from network import Island, Server, everything, free_port, greet, script
from queueing import dashboard
from screen import Screen


def serve(gh, port, word, rules=(), address="127.0.0.1"):
    run = gh.start(*script(f"""
        assert failure(lambda: socket.create_connection(("localhost", {port}))) == "ECONNREFUSED"
        server = socket.create_server(({address!r}, {port}), family={10 if ":" in address else 2})
        print(flush=True)
        while True:
            with server.accept()[0] as stream:
                stream.sendall(everything(stream) + b" {word}")
        """), rules=rules, flags=["--name", word])
    assert run.stdout.readline(), run.stderr.read()
    return run


def visit(port, address="127.0.0.1"):
    with socket.create_connection((address, port), TIMEOUT) as stream:
        stream.sendall(b"hello")
        stream.shutdown(socket.SHUT_WR)
        return everything(stream).decode()


def ports(gh, name):
    return next(run["ports"] for run in gh.json("ps") if run["name"] == name)


def test_a_port_is_published_on_loopback_alone(gh):
    same, outer, inner = free_port(), free_port(), free_port()
    serve(gh, same, "same", [f"publish {same}"], address="0.0.0.0")
    serve(gh, inner, "moved", [f"publish {outer}:{inner}"], address="::1")
    assert (visit(same), visit(outer)) == ("hello same", "hello moved")
    assert ports(gh, "moved") == [{"host_port": outer, "run_port": inner}]
    with pytest.raises(ConnectionRefusedError):
        visit(same, "127.0.0.2")


def test_a_port_is_published_while_the_run_goes_on(gh):
    inner = free_port()
    serve(gh, inner, "late")
    [port] = gh.json("publish", "late", f"auto:{inner}")
    assert visit(port["host_port"]) == "hello late"
    assert "is not PORT" in gh.cli("publish", "late", "70000", status=2).stderr


@pytest.mark.only("namespaces")
def test_three_runs_each_use_port_3000(gh):
    names = ["one", "two", "three"]
    for name in names:
        gh.start(*script(f"""
            server = socket.create_server(("", 3000))
            server.accept()[0].sendall(b"{name}")
            input()
            """), rules=["publish auto"], flags=["--name", name], stdin=-1)
    until(lambda: len(gh.json("ps")) == 3)
    for name in names:
        [port] = until(lambda: ports(gh, name))
        with socket.create_connection(("127.0.0.1", port["host_port"]), TIMEOUT) as stream:
            assert (port["run_port"], stream.recv(5).decode()) == (3000, name)


def test_a_port_in_use_stops_the_start(gh):
    with Server(greet) as host:
        done = gh.run("echo started", rules=[f"publish {host.port}"], status=125)
    assert done.stdout == "" and f"cannot publish port {host.port}" in done.stderr


@pytest.mark.only("namespaces")
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can bind a privileged port")
def test_root_publishes_on_a_privileged_port_while_the_run_goes_on(gh):
    island = Island(gh)
    gh.native(*island.enter, "sh", "-c", "echo 1024 >/proc/sys/net/ipv4/ip_unprivileged_port_start")
    serve(gh, 3000, "low")
    assert gh.native(*island.enter, BINARY, "publish", "low", "80:3000").stdout == \
        "127.0.0.1:80 -> 3000\n"
    visitor = script("""
        stream = socket.create_connection(("127.0.0.1", 80))
        stream.shutdown(socket.SHUT_WR)
        assert everything(stream) == b" low"
        """)
    gh.native(*island.enter, *visitor)


def test_a_lasting_server_is_offered_and_nothing_waits(gh):
    port = free_port()
    offer = serve(gh, port, "web").stderr.readline()
    assert f"listens on port {port}" in offer and not gh.json("pending") and not gh.asked()
    assert gh.json("ps")[0]["offered_ports"] == [port]
    if ISOLATION == "namespaces":
        with pytest.raises(ConnectionRefusedError):
            visit(port)
        gh.native("sh", "-c", offer.split("`")[1])
        assert gh.json("ps")[0]["offered_ports"] == []
    assert visit(port) == "hello web"


@pytest.mark.only("namespaces")
def test_an_offered_port_that_is_taken_gets_another(gh):
    with Server(greet) as host:
        run = gh.start(PYTHON, "-m", "http.server", host.port)
        said = gh.native("sh", "-c", run.stderr.readline().split("`")[1]).stdout
    assert said.endswith(f" -> {host.port}\n") and f":{host.port} " not in said


def test_a_test_suites_servers_get_no_line(gh):
    run = gh.start(*script(f"""
        socket.create_server(("127.0.0.1", {free_port()})).close()
        server = socket.create_server(("127.0.0.1", 0))
        print(server.getsockname()[1], flush=True)
        sys.stdin.read()
        """), stdin=-1)
    port = int(run.stdout.readline())
    until(lambda: gh.json("ps")[0]["offered_ports"] == [port])
    assert gh.finish(run).stderr == ""


@pytest.mark.once
def test_an_offer_shows_on_the_runs_terminal_and_the_dashboard_takes_it(gh):
    port = free_port()
    board = dashboard(gh)
    Screen(gh, BINARY, "run", "--isolation", ISOLATION, "--", PYTHON, "-m", "http.server",
           str(port)).wait(f"listens on port {port}")
    board.wait(f"listens on port {port}")
    board.keys("2", "p")
    board.wait(f"Publish port: auto:{port}")
    board.keys("Enter")
    assert until(lambda: gh.json("ps")[0]["ports"]) == [{"host_port": port, "run_port": port}]
