"""The supervisor and its helpers are confined, and a helper's death never opens the wall."""

import os
import select
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BINARY, ISOLATION, until
from network import Server, connects, echo, named, script
from screen import Screen
from stand_in_agent import CLAUDE, install

STEPS = """
def step(name):
    print(name, flush=True)
    sys.stdin.readline()
"""


def children(pid):
    return [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
            for child in (task / "children").read_text().split()]


def helper(gh, name):
    """The pid of the only live run's helper of that name."""
    [run] = gh.json("ps")

    def find():
        return [pid for pid in children(run["pid"])
                if Path(f"/proc/{pid}/comm").read_text().strip() == f"gatehouse-{name}"]
    return until(find, f"the {name} helper")[0]


def kill(gh, name):
    count = len(failures(gh))
    os.kill(helper(gh, name), signal.SIGKILL)
    until(lambda: len(failures(gh)) > count, "the notice")


def failures(gh):
    return [e["target"] for e in gh.log() if e.get("op") == "helper"]


def start(gh, text, rules=()):
    return gh.start(*script("import sys\n" + STEPS + text), rules=[*named("api.test"), *rules],
                    flags=["--on-ask", "deny"], stdin=subprocess.PIPE)


def reached(child, name):
    assert child.stdout.readline() == f"{name}\n", child.stderr.read()


def go_on(child):
    child.stdin.write("\n")
    child.stdin.flush()


def assert_confined(pid):
    tasks = list(Path(f"/proc/{pid}/task").iterdir())
    for task in tasks:
        status = dict(line.split(":\t", 1) for line in (task / "status").read_text().splitlines())
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2"), status["Name"]
        assert int(status["CapEff"], 16) == int(status["CapPrm"], 16) == 0, status["Name"]
    return len(tasks)


def test_no_thread_of_the_supervisor_or_a_helper_has_a_privilege(gh):
    with Server(echo) as server:
        child = start(gh, f"""
open("file", "w").close()
stream = socket.create_connection(("api.test", {server.port}))
stream.sendall(b"\\0")
stream.recv(1)
step("connected")
""", rules=["limit time 1h", "deny http POST other.test"])
        reached(child, "connected")
        assert assert_confined(child.pid) >= 4
        for name in ("relay", "dns", "http"):
            assert assert_confined(helper(gh, name)) == 1
        gh.finish(child)


def test_the_relay_helper_dies(gh):
    with Server(echo) as server:
        child = start(gh, f"""
def connect(data):
    stream = socket.create_connection(("api.test", {server.port}))
    stream.sendall(data)
    return stream
stream = connect(b"\\0ping")
assert stream.recv(5) == b"\\0ping"
step("connected")
assert failure(lambda: stream.recv(1)) == "ECONNRESET"
assert connect(b"\\0").recv(1) == b"\\0"
forged = b"GET / HTTP/1.1\\r\\nHost: other.test\\r\\n\\r\\n"
assert failure(lambda: connect(forged).recv(99)) == "ECONNRESET"
assert failure(lambda: socket.create_connection(("other.test", 80))) == "EACCES"
""")
        reached(child, "connected")
        kill(gh, "relay")
        assert "the relay helper has failed" in gh.finish(child).stderr
    assert (connects(gh)[0]["bytes_out"], connects(gh)[0]["bytes_in"]) == (5, 5)


def test_a_rule_cuts_a_connection_although_the_helper_does_not_respond(gh):
    with Server(echo) as server:
        child = start(gh, f"""
stream = socket.create_connection(("api.test", {server.port}))
stream.sendall(b"\\0")
stream.recv(1)
step("connected")
print(failure(lambda: stream.recv(1)), flush=True)
""")
        reached(child, "connected")
        relay = helper(gh, "relay")
        os.kill(relay, signal.SIGSTOP)
        gh.cli("rules", "add", f"deny connect api.test:{server.port}")
        go_on(child)
        reached(child, "ECONNRESET")
        os.kill(relay, signal.SIGCONT)
        gh.finish(child)


def test_a_helper_that_keeps_dying_is_given_up_and_nothing_passes(gh):
    with Server(echo) as server:
        child = start(gh, f"""
def ping():
    stream = socket.create_connection(("api.test", {server.port}))
    stream.sendall(b"\\0")
    assert stream.recv(1) == b"\\0"
for _ in range(5):
    ping()
    step("pinged")
assert failure(ping) in ("ECONNRESET", "EPIPE")
""")
        for _ in range(5):
            reached(child, "pinged")
            kill(gh, "relay")
            go_on(child)
        assert "failed too often" in gh.finish(child).stderr


def test_the_dns_helper_dies(gh):
    child = start(gh, """
first = socket.gethostbyname("other.test")
step("resolved")
assert socket.gethostbyname("other.test") == first
assert failure(lambda: socket.create_connection((first, 80))) == "EACCES"
""")
    reached(child, "resolved")
    kill(gh, "dns")
    assert "the DNS helper has failed" in gh.finish(child).stderr


def test_the_launcher_dies(gh):
    secret = gh.write("~/outside/secret", "x")
    child = start(gh, f"""
step("started")
assert failure(lambda: open("{secret}")) == "EACCES"
open("file", "w").close()
""")
    reached(child, "started")
    kill(gh, "spawn")
    assert "the launcher has failed" in gh.finish(child).stderr


@pytest.mark.once
def test_the_screen_helper_dies(gh):
    gh.write("~/outside/secret", "x")
    screen = Screen(gh, BINARY, "run", "--isolation", ISOLATION, "--on-ask", "deny", "--", "sh",
                    "-c",
                    "echo ready; read a; echo got-$a; cat ../outside/secret; read b; exit 7")
    screen.wait("ready")
    kill(gh, "tty")
    screen.wait("the screen helper has failed")
    screen.type("this\n")
    screen.wait("got-this", "Permission denied")
    screen.type("\n")
    assert screen.wait_exit() == 7


def test_the_hook_job_dies_between_two_messages(gh):
    install(gh, CLAUDE)
    run = gh.start("claude", 'step("touch a"); print("a", flush=True); input(); step("touch b")',
                   stdin=subprocess.PIPE)
    reached(run, "a")
    job = os.pidfd_open(helper(gh, "hook"))
    signal.pidfd_send_signal(job, signal.SIGKILL)
    select.select([job], [], [])
    os.close(job)
    go_on(run)
    gh.finish(run)
    assert [step["summary"] for step in gh.json("timeline") if step.get("tool") == "Bash"] == \
        ["touch a", "touch b"]
