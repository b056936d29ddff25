"""Many runs, threads, requests and calls; each limit gives a quick, clear refusal."""

import subprocess

import pytest

from harness import PYTHON, probe, until

pytestmark = pytest.mark.once


@pytest.mark.parametrize("count", [8, pytest.param(64, marks=pytest.mark.heavy)])
def test_many_runs_wait_at_once(gh, count):
    gh.write("~/outside/file", "x")
    runs = [gh.start("cat ~/outside/file") for _ in range(count)]
    gh.cli("allow", *[request["id"] for request in gh.pending(count)])
    assert [gh.finish(run).stdout for run in runs] == ["x"] * count


@pytest.mark.heavy
def test_ten_thousand_threads(gh):
    assert gh.run(probe("traps"), "many_threads", timeout=300).stdout == "ok\n"


FLOOD = """
import os, sys, threading
def ask(name):
    try:
        open(name)
    except PermissionError:
        os.write(1, b"refused\\n")
threading.stack_size(1 << 18)
for name in os.listdir(sys.argv[1]):
    threading.Thread(target=ask, args=[sys.argv[1] + "/" + name]).start()
"""


def test_a_flood_past_the_queues_size_is_refused(gh):
    for i in range(1005):
        gh.write(f"~/outside/{i}")
    run = gh.start(PYTHON, "-c", FLOOD, gh.outside)
    assert [run.stdout.readline() for _ in range(5)] == ["refused\n"] * 5
    waiting = gh.pending(1000)
    assert len(waiting) == 1000 and "too many requests" in run.stderr.readline()
    gh.cli("allow", waiting[0]["id"], "--for", "run")
    assert gh.finish(run).stdout == ""


@pytest.mark.parametrize("calls", [20000, pytest.param(1000000, marks=pytest.mark.heavy)])
@pytest.mark.once
def test_calls_leave_no_descriptor_or_memory_behind(gh, calls):
    run = gh.start(probe("traps"), "calls_on_demand", stdin=subprocess.PIPE)

    def memory_after(count):
        print(count, file=run.stdin, flush=True)
        assert run.stdout.readline() == f"{count}\n"
        return int(open(f"/proc/{run.pid}/statm").read().split()[1]) * 4096

    # Reading the rules again takes memory the first time, and would otherwise come in mid-count.
    memory_after(4)
    gh.cli("rules", "add", "allow connect example.com")
    before = memory_after(calls // 4)
    held = gh.descriptors(run.pid)
    assert memory_after(calls) - before < 1 << 20
    until(lambda: gh.descriptors(run.pid) <= held)
