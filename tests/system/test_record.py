"""What real runs leave in the history, also when things go wrong."""

import json
import os
import random
import resource
import signal
import socket
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from harness import BINARY, PYTHON, until


def connect(gh):
    return closing(sqlite3.connect(gh.state / "audit.db", isolation_level=None))


def test_report_traces_a_secret_to_the_host(gh):
    gh.write(".env", "KEY=1\n")
    gh.write("old")
    gh.write("kept")
    with socket.create_server(("127.0.0.1", 0)) as server:
        def serve():
            with server.accept()[0] as peer:
                peer.recv(100)

        threading.Thread(target=serve, daemon=True).start()
        port = server.getsockname()[1]
        send = f"exec 3<>/dev/tcp/127.0.0.1/{port}; cat .env >&3; cat <&3; rm old"
        send += "; echo >draft; mv draft new; sed -i s/a/b/ kept"
        run = gh.start("bash", "-c", send, rules=[f"allow connect localhost:{port}"])
        gh.cli("allow", gh.pending()[0]["id"], "--reason", "for the port")
        gh.finish(run)
    report, = gh.json("report")
    secret, = report["secrets"]
    assert (secret["path"], secret["command"]) == (str(gh.path(".env")), "cat .env")
    assert [(sent["target"], sent["bytes_out"]) for sent in secret["sent"]] == \
        [(f"localhost:{port}", 6)]
    assert {Path(file["path"]).name: file["change"] for file in report["files"]
            if file["change"] != "temporary"} == \
        {"old": "deleted", "new": "created", "kept": "changed"}
    assert report["answers"][0]["reason"] == "for the port" and report["answers"][0]["who"]
    first, *others = report["commands"]
    assert {command["parent"] for command in others} == {first["serial"]}
    gh.cli("verify")


@pytest.mark.once
def test_no_secret_reaches_the_disk_and_a_saved_rule_still_matches(gh):
    def command(token):
        return ["/bin/echo", "--token", token, "https://me:S3CR3T@example.com/", "S3CR3T-by-value"]

    env = {"DEPLOY_TOKEN": "S3CR3T-by-value"}
    rules = ["ask exec echo", "env PLAIN=S3CR3T", "env DEPLOY_TOKEN"]
    run = gh.start(*command("S3CR3T"), rules=rules, env=env)
    gh.cli("allow", gh.pending()[0]["id"], "--for", "project", "--reason", "password=S3CR3T")
    gh.finish(run)
    gh.run(*command("S3CR3T"), rules=rules, env=env)
    gh.run(*command("S3CR3T2"), rules=rules, env=env, status=126)
    for path in gh.state.rglob("*"):
        assert not path.is_file() or b"S3CR3T" not in path.read_bytes(), path


@pytest.mark.once
def test_an_agents_wrapper_is_folded(gh):
    wrapped = ("source ./shell-snapshots/snapshot-1.sh 2>/dev/null || true && "
               "eval 'ls -d .' < /dev/null && pwd -P >| claude-cwd")
    gh.run("env", "bash", "-c", wrapped)
    assert "\n    ls -d .\n" in gh.cli("report").stdout
    assert gh.cli("log", "--kind", "exec").stdout.count("exec     ls -d .\n") == 2
    assert ["bash", "-c", wrapped] in [event["argv"] for event in gh.log("--kind", "exec")]


@pytest.mark.once
def test_repeated_reads_are_counted_and_add_no_rows(gh):
    for number in range(100):
        gh.write(f"src/{number}")
    gh.run("sh -c 'for i in $(seq 20); do cat src/*; done'; head src/0")
    reads = gh.log("--match", f"{gh.path('src')}/")
    assert sorted((event["command"].split()[0], event["count"]) for event in reads) == \
        [("cat", 20)] * 100 + [("head", 1)]
    gh.cli("verify")


@pytest.mark.parametrize("ending", ["the asker", "the run"])
def test_a_question_whose_asker_gave_up_is_missed(gh, ending):
    key = gh.write("~/.ssh/key")
    run = gh.start(f"cat {key} & read -r line; kill $!; wait; read -r line", stdin=-1)
    request, = gh.pending()
    if ending == "the asker":
        print(file=run.stdin, flush=True)
        until(lambda: gh.log("--by", "withdrawn"))
    gh.cli("stop", "last")
    gh.finish(run, status=None)
    event, = gh.log("--match", str(key), "--kind", "read")
    assert (event["verdict"], event["by"], event["command"]) == ("deny", "withdrawn", f"cat {key}")
    assert event["secret"] and event["request"] == request["id"]
    assert [(missed["id"], missed["target"]) for missed in gh.json("pending", "--missed")] == \
        [(request["id"], str(key))]
    assert [refusal["by"] for refusal in gh.json("report")[0]["refusals"]] == ["withdrawn"]


@pytest.mark.once
def test_runs_at_once_lose_nothing(gh):
    script = "for i in $(seq 50); do : >$0-$i; done"
    # A start waits only so long for the history, and one emulated processor is slow.
    count = 32 if len(os.sched_getaffinity(0)) > 1 else 12
    runs = [gh.start("sh", "-c", script, f"r{number}") for number in range(count)]
    notices = [line for run in runs for line in gh.finish(run).stderr.splitlines()]
    assert [line for line in notices if "the history is locked" not in line] == []
    assert len({event["target"] for event in gh.log("--op", "create")}) == count * 50
    assert gh.json("verify")[0]["runs"] == count


ASKER = """
import itertools, os, sys, threading
def churn():
    for i in itertools.count():
        os.close(os.open(f"churn{i % 500}", os.O_CREAT | os.O_WRONLY))
threading.Thread(target=churn, daemon=True).start()
for i in itertools.count():
    os.mkdir(f"{sys.argv[1]}-{i}")
"""

ANSWERER = 'while id=$("$0" pending --wait -q); do "$0" allow $id; done'


@pytest.mark.once
@pytest.mark.parametrize("rounds", [5, pytest.param(200, marks=pytest.mark.heavy)])
def test_kill_9_loses_no_answer_that_released_a_call(gh, rounds):
    chance = random.Random(rounds)
    for number in range(rounds):
        run = gh.start(PYTHON, "-c", ASKER, gh.outside / str(number))
        answerer = gh.spawn("sh", "-c", ANSWERER, BINARY, start_new_session=True)
        try:
            if number % 5:
                until((gh.outside / f"{number}-0").exists)
            time.sleep(chance.uniform(0, 0.12))  # the random moment
            run.kill()
        finally:
            os.killpg(answerer.pid, signal.SIGKILL)
        gh.finish(run, status=-signal.SIGKILL)
        gh.finish(answerer, status=None)
    answered = {event["target"] for event in gh.log("--by", "person")}
    released = {str(path) for path in gh.outside.iterdir()}
    assert released and released <= answered
    assert {run["state"] for run in gh.json("sql", "SELECT state FROM runs")} == {"died"}
    gh.cli("verify")
    with connect(gh) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.once
@pytest.mark.parametrize("fault, message", [
    ("header", "is damaged"), ("pages", "is damaged"), ("newer", "newer gatehouse"),
    ("foreign", "other program's"),
])
def test_a_bad_database_stops_the_start_and_is_left_alone(gh, fault, message):
    gh.run("true")
    path = gh.state / "audit.db"
    if fault != "header":
        with connect(gh) as db:
            db.execute({"newer": "PRAGMA user_version = 99", "foreign": "PRAGMA application_id = 7",
                        "pages": "PRAGMA user_version"}[fault])
    content = path.read_bytes()
    if fault in ("header", "pages"):
        kept = 4096 if fault == "pages" else 0
        content = content[:kept] + b"?" * (len(content) - kept)
        path.write_bytes(content)
    assert message in gh.run("touch ran", status=125).stderr
    assert message in gh.cli("log", status=1).stderr
    assert not gh.path("ran").exists() and path.read_bytes() == content


def test_a_run_ends_when_the_history_cannot_grow(gh):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    gh.run("true")
    writer = "import os\nwhile True: os.mkdir('d'); os.rmdir('d')"
    done = gh.run(PYTHON, "-c", writer, rules=["undo off"], preexec_fn=limit_files, status=125)
    assert "history" in done.stderr and "disk" in done.stderr
    gh.cli("verify")


@pytest.mark.once
def test_stopped_readers_do_not_hold_the_log_open(gh):
    gh.run("for i in $(seq 1000); do : >f$i; done")
    readers = [gh.spawn(BINARY, *words) for words in
               (["log", "--json", "--follow"], ["export"], ["sql", "SELECT * FROM events"])]
    for reader in readers:
        reader.stdout.readline()
        until(lambda: ") S " in Path(f"/proc/{reader.pid}/stat").read_text(), "a full pipe")
        reader.send_signal(signal.SIGSTOP)
    gh.run("touch later")
    with connect(gh) as db:
        assert db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)
    readers[0].send_signal(signal.SIGCONT)
    assert any(json.loads(line)["target"].endswith("/later") for line in readers[0].stdout)
