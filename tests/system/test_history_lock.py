"""A history that another process keeps locked, or that is deleted under a run."""

import fcntl
import os
import shutil
import signal

import pytest

from harness import BINARY, PYTHON, until
from queueing import Asker, written

pytestmark = pytest.mark.once

HOLDERS = {
    "gatehouse's lock": "fcntl.flock(os.open(sys.argv[1], os.O_RDONLY), fcntl.LOCK_EX)",
    "SQLite's lock": "db = sqlite3.connect(sys.argv[1] + '/audit.db');"
                     " db.execute('BEGIN IMMEDIATE')",
}


def stopped_holder(gh, lock="gatehouse's lock"):
    script = f"import fcntl, os, signal, sqlite3, sys; {HOLDERS[lock]}; "
    script += "signal.raise_signal(signal.SIGSTOP)"
    holder = gh.spawn(PYTHON, "-c", script, gh.state)
    os.waitpid(holder.pid, os.WUNTRACED)
    return holder


def release(holder):
    holder.kill()
    holder.wait()


@pytest.mark.parametrize("lock", HOLDERS)
def test_a_wait_names_the_holder_and_ends(gh, lock):
    gh.run("true")
    holder = stopped_holder(gh, lock)
    run, added = gh.start("touch ran"), gh.spawn(BINARY, "rules", "add", "allow exec true")
    doctor = gh.spawn(BINARY, "doctor")
    assert gh.log("--kind", "exec")
    for done in (gh.finish(run, status=125), gh.finish(added, status=1)):
        notice, failure = done.stderr.splitlines()
        assert f"waiting: the history is locked by process {holder.pid} (python3)" in notice
        assert f"`kill -CONT {holder.pid}`" in failure
    assert not gh.path("ran").exists()
    advice = gh.finish(doctor, status=1).stdout
    assert f"`kill -CONT {holder.pid}`" in advice and "XDG_STATE_HOME" not in advice


def test_a_signal_ends_the_wait_of_a_start(gh):
    gh.run("true")
    folder = os.open(gh.state, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        run = gh.start("touch ran")
        assert f"waiting: the history is locked by process {os.getpid()}" in run.stderr.readline()
        run.terminate()
        assert run.wait(timeout=10) == 125  # sooner than it would give up by itself
    finally:
        os.close(folder)


@pytest.mark.parametrize("lock", HOLDERS)
def test_a_live_run_goes_on_and_loses_nothing(gh, lock):
    asker = Asker(gh)
    holder = stopped_holder(gh, lock)
    asker.write("outside/asked")
    gh.cli("allow", gh.pending()[0]["id"])
    written(gh, "outside/asked")
    assert f"locked by process {holder.pid}" in asker.child.stderr.readline()
    for reader in (["log"], ["report"], ["timeline"], ["sql", "SELECT 1"]):
        assert "wait in a backlog" in gh.cli(*reader).stderr, reader
    release(holder)
    answer, = until(lambda: gh.log("--by", "person"))
    assert answer["target"] == str(gh.outside / "asked")
    asker.finish()
    gh.cli("verify")
    assert not list(gh.state.glob("backlog*"))


@pytest.mark.parametrize("ending, state", [("stop", "stopped"), ("kill", "died")])
def test_a_run_that_ends_meanwhile_is_recorded_later(gh, ending, state):
    asker = Asker(gh)
    holder = stopped_holder(gh)
    asker.write("outside/asked")
    gh.cli("allow", gh.pending()[0]["id"])
    if ending == "stop":
        gh.cli("stop", "last")
    else:
        asker.child.kill()
    done = gh.finish(asker.child, status=None)
    assert ending == "kill" or f"locked by process {holder.pid}" in done.stderr
    assert not gh.log("--by", "person")
    assert [run["state"] for run in gh.json("ps", "--all")] == [state]
    release(holder)
    assert len(gh.log("--by", "person")) == 1
    assert gh.json("sql", "SELECT state FROM runs") == [{"state": state}]
    gh.cli("verify")
    assert not list(gh.state.glob("backlog*"))


def test_ctrl_z_never_stops_a_run_with_the_lock_held(gh):
    def is_free():
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        fcntl.flock(folder, fcntl.LOCK_UN)
        return True

    busy = "import os\nprint(flush=True)\nwhile True: os.mkdir('d' * 250); os.rmdir('d' * 250)"
    run = gh.start(PYTHON, "-c", busy, rules=["undo off"])
    run.stdout.readline()
    folder = os.open(gh.state, os.O_RDONLY)
    try:
        for _ in range(10):
            while is_free():
                assert run.poll() is None
            run.send_signal(signal.SIGTSTP)
            os.waitpid(run.pid, os.WUNTRACED)
            assert is_free()
            run.send_signal(signal.SIGCONT)
    finally:
        os.close(folder)


@pytest.mark.parametrize("run", ["1", "web", "last"])
def test_stop_ends_a_run_that_is_suspended(gh, run):
    asker = Asker(gh)
    asker.child.send_signal(signal.SIGTSTP)
    os.waitpid(asker.child.pid, os.WUNTRACED)
    assert gh.cli("stop", run).stderr == ""
    assert gh.json("sql", "SELECT state FROM runs") == [{"state": "stopped"}]


@pytest.mark.parametrize("name", ["", "audit.db", "audit.db-wal"])
def test_a_run_ends_when_its_history_is_deleted(gh, name):
    asker = Asker(gh)
    if name:
        (gh.state / name).unlink()
    else:
        shutil.rmtree(gh.state)
    asker.do("while cat .git/HEAD; do :; done >/dev/null")
    assert "was deleted or moved" in gh.finish(asker.child, status=125).stderr
