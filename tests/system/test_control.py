"""The control socket, and ps, pause, resume and stop."""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import PYTHON, TIMEOUT, until
from wire import Client, sockets

# One thread is held at a request while another goes on.
BUSY = """
import sys, threading, time
def beat():
    while True:
        time.sleep(0.001)
threading.Thread(target=beat, daemon=True).start()
print(open(sys.argv[1]).read())
"""


def states(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return [(task / "stat").read_text().rpartition(") ")[2][0] for task in tasks]


def idle_run(gh, script="cat", **options):
    run = gh.start(f"echo up; {script}", stdin=subprocess.PIPE, **options)
    assert run.stdout.readline() == "up\n"
    return run


def test_ps_and_stop(gh):
    run = idle_run(gh, "cat | cat", flags=["--name", "web"])
    live, = until(lambda: [r for r in gh.json("ps") if r["processes"] == 3], "three processes")
    assert (live["name"], live["state"], live["workspace"]) == ("web", "running", str(gh.project))
    assert live["memory"] > 0 and "~/project" in gh.cli("ps").stdout
    assert "no live run is api" in gh.cli("stop", "api", status=1).stderr
    gh.cli("stop", "web")
    assert gh.json("ps") == [] and sockets(gh) == []
    assert [r["state"] for r in gh.json("ps", "--all")] == ["stopped"]
    assert run.wait(TIMEOUT) == 143


def test_pause_stops_the_threads_beside_a_held_call(gh):
    run = gh.start(PYTHON, "-c", BUSY, gh.write("~/outside/note", "x"))
    request, = gh.pending()
    for _ in range(2):
        gh.cli("pause", "last")
    assert set(states(request["pid"])) & set("Tt")
    assert gh.json("ps")[0]["state"] == "paused"
    assert gh.json("pending")[0]["id"] == request["id"]
    gh.cli("allow", request["id"])
    until(lambda: set(states(request["pid"])) <= set("Tt"), "the answered thread to stop")
    gh.cli("resume", "last")
    assert gh.finish(run).stdout == "x\n"


def test_a_pause_is_renewed_and_a_paused_run_can_be_stopped(gh):
    run = idle_run(gh, "trap 'exit 7' TERM; read line")
    pid = Client(gh).call("tree")["commands"][0]["pid"]
    gh.cli("pause", "last")
    os.kill(pid, signal.SIGCONT)
    until(lambda: states(pid) in (["T"], ["t"]), "the pause to be renewed")
    gh.cli("stop", "last")
    assert run.wait(TIMEOUT) == 7


@pytest.mark.once
def test_a_held_pause_ends_with_its_connection(gh):
    run = idle_run(gh)
    holder = Client(gh)
    assert holder.call("pause", hold=True)["ok"]
    gh.cli("resume", "last")
    assert gh.json("ps")[0]["state"] == "paused"
    holder.close()
    gh.finish(run)


def test_stopping_one_command_spares_the_run(gh):
    run = gh.start(f"sh -c 'cat {gh.write('~/outside/note')}; echo no'; echo $?")
    shell = gh.pending()[0]["ancestry"][-2]["pid"]
    assert "no command" in gh.cli("stop", "last", "--pid", os.getpid(), status=1).stderr
    gh.cli("stop", "last", "--pid", shell)
    assert gh.finish(run).stdout == "143\n"


@pytest.mark.once
def test_watchers_follow_the_queue_and_the_first_answer_wins(gh):
    a, b = gh.write("~/outside/a"), gh.write("~/outside/b")
    run = gh.start(f"cat {a} & cat {b}; wait; cat", stdin=subprocess.PIPE)
    ids = [request["id"] for request in gh.pending(2)]
    first, second = Client(gh), Client(gh)
    assert first.call("watch", dashboard=True, usage=True)["run"]["waiting"] == 2
    assert sorted(first.event("request")["request"]["id"] for _ in ids) == sorted(ids)
    assert second.call("status")["run"]["dashboards"] == 1
    trial = second.call("try", ids=ids[:1], verdict="deny", pattern="~/outside")
    assert (trial["lines"], trial["covers"]) == (["deny read ~/outside"], ids)
    assert second.call("covers", lines=["allow read ~/outside"])["covers"] == ids
    assert not second.call("covers", lines=["allow nonsense"])["ok"]

    for client, verdict in (first, "allow"), (second, "deny"):
        client.send("answer", ids=ids, verdict=verdict, **{"for": "project"})
    loser, winner = sorted((first.reply(), second.reply()), key=lambda reply: reply["answered"])
    assert (winner["answered"], loser["stale"], loser["rules"]) == (ids, ids, [])
    first.event("gone")
    first.event("status", lambda event: event["run"]["waiting"] == 0)
    gh.finish(run)
    assert first.event("end")["status"] == 0


@pytest.mark.once
def test_a_batch_does_not_allow_a_sensitive_request(gh):
    key, note = gh.write("~/.ssh/id_ed25519"), gh.write("~/outside/note")
    gh.start(f"cat {key} & cat {note}; wait")
    ids = [request["id"] for request in gh.pending(2)]
    assert "sensitive" in Client(gh).call("answer", ids=ids, verdict="allow")["error"]
    assert len(gh.json("pending")) == 2


@pytest.mark.once
def test_bad_messages_get_errors_and_change_nothing(gh):
    gh.start("cat", gh.write("~/outside/note"))
    ids = [gh.pending()[0]["id"]]
    client = Client(gh)
    for line in [b"", b"[]", b"\xff\0", b"{" * 5000, b'{"op":"stop"}', b'{"v":2,"op":"stop"}']:
        client.socket.sendall(line + b"\n")
        assert client.reply()["ok"] is False
    odd = [None, True, -1, 1e99, 2**70, "x", [], [[]], {}]
    for value in odd:
        for op, field, rest in [("answer", "verdict", {"ids": ids}), ("stop", "serial", {}),
                                ("answer", "for", {"ids": ids, "verdict": "allow"}),
                                ("answer", "pattern", {"ids": ids, "verdict": "allow"}),
                                ("publish", "run_port", {})]:
            if value is not None or field in ("verdict", "serial"):
                assert client.call(op, **rest, **{field: value})["ok"] is False, (field, value)
        assert not client.call("answer", verdict="allow", ids=value).get("answered")
    with pytest.raises(ConnectionError):
        client.socket.sendall(b" " * (8 << 20))
    assert [request["id"] for request in gh.json("pending")] == ids


@pytest.mark.once
def test_a_flood_of_clients_locks_nobody_out(gh):
    run = gh.start("cat", gh.write("~/outside/note", "x"))
    request, = gh.pending()
    watcher, deaf = Client(gh), Client(gh)
    watcher.call("watch")
    deaf.call("watch")
    deaf.socket.setblocking(False)
    with pytest.raises(BlockingIOError):
        for _ in range(10000):
            deaf.socket.send(b'{"v":1,"op":"pending"}\n' * 100)
    crowd = [Client(gh) for _ in range(300)]
    for client in crowd[-30:]:
        client.socket.send(b'{"v":1,"op":"rel')
        client.socket.shutdown(socket.SHUT_RD)
    assert Client(gh).call("status")["ok"]
    assert all(client.socket.recv(1) == b"" for client in crowd[:200])
    gh.cli("allow", request["id"])
    assert gh.finish(run).stdout == "x"
    assert watcher.event("gone")["id"] == request["id"]


@pytest.mark.once
def test_state_folders_share_a_long_runtime_folder_without_meeting(gh):
    gh.env["XDG_RUNTIME_DIR"] = str(gh.root / ("r" * 200))
    other = {"XDG_STATE_HOME": str(gh.root / "other")}
    idle_run(gh, flags=["--name", "one"])
    idle_run(gh, flags=["--name", "two"], env=other)
    assert [(r["id"], r["name"]) for r in gh.json("ps")] == [(1, "one")]
    assert [(r["id"], r["name"]) for r in gh.json("ps", env=other)] == [(1, "two")]


def test_a_run_is_found_after_a_logout_has_removed_the_runtime_folder(gh):
    run = idle_run(gh, f"read go; cat {gh.write('~/outside/note', 'x')}")
    shutil.rmtree(gh.root / "run/gatehouse")
    assert len(gh.json("ps")) == 1
    run.stdin.write("\n")
    run.stdin.flush()
    gh.cli("allow", gh.pending()[0]["id"])
    assert gh.finish(run).stdout == "x"
    assert list((gh.state / "sockets").iterdir()) == []


@pytest.mark.once
def test_a_saved_rule_reaches_a_run_that_has_another_runtime_folder(gh):
    run = idle_run(gh, f"read go; cat {gh.write('note', 'x')}")
    gh.cli("rules", "add", "deny read ./note", env={"XDG_RUNTIME_DIR": str(gh.root / "other")})
    assert gh.finish(run, status=1).stdout == ""


def test_a_run_cannot_reach_its_own_sockets(gh):
    script = """import socket, sys
for path in sys.stdin.read().split():
    print(socket.socket(socket.AF_UNIX).connect_ex(path) != 0)"""
    run = gh.start(PYTHON, "-c", script, stdin=subprocess.PIPE, flags=["--on-ask", "allow"])
    spares = until(lambda: list((gh.state / "sockets").glob("[0-9a-f]*")), "the second socket")
    run.stdin.write(" ".join(map(str, sockets(gh) + spares)))
    assert gh.finish(run).stdout.split() == ["True", "True"]


@pytest.mark.once
def test_a_killed_supervisors_socket_is_removed(gh):
    run = idle_run(gh)
    run.kill()
    run.wait()
    until(lambda: gh.json("ps") == [] and sockets(gh) == [], "the socket to go")
    assert list((gh.state / "sockets").iterdir()) == []
    assert [r["state"] for r in gh.json("ps", "--all")] == ["died"]
