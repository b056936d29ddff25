"""gatehouse outside."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BINARY, PYTHON, until

ON = ["outside ask"]


def allow_next(gh):
    request, = gh.pending()
    gh.cli("allow", request["id"])
    return request


def is_alive(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_it_runs_with_the_supervisors_environment_and_is_logged(gh):
    gh.write("sub/file")
    script = ("echo $WHOSE $PWD; cat; grep -E ^Sig[BI] /proc/self/status; ls /proc/self/fd; "
              f"touch {gh.outside}/made; echo oops >&2; exit 7")
    run = gh.start(f"cd sub; echo input | WHOSE=caller gatehouse outside -- sh -c '{script}'",
                   rules=ON, env={"WHOSE": "supervisor"})
    request = allow_next(gh)
    assert (request["op"], request["sensitive"]) == ("outside", True)
    assert (request["argv"], request["cwd"]) == (["sh", "-c", script], str(gh.path("sub")))
    done = gh.finish(run, status=7)
    seen = done.stdout.split()
    # make's posix_spawn leaves glibc's own signals, 32 and 33, ignored, and no program resets them.
    seen[5] = int(seen[5], 16) & ~(3 << 31)
    assert seen == ["supervisor", str(gh.path("sub")), "SigBlk:", "0" * 16,
                    "SigIgn:", 0, "0", "1", "2", "3"]
    assert done.stderr.endswith("oops\n") and (gh.outside / "made").exists()
    event, = gh.log("--op", "outside")
    assert (event["verdict"], event["by"], event["status"]) == ("allow", "person", 7)


@pytest.mark.parametrize("rules, flags", [
    (["allow exec touch ..."], []), (ON + ["allow exec touch ..."], ["--on-ask", "allow"])])
def test_only_a_person_allows_it_and_only_when_it_is_on(gh, rules, flags):
    made = gh.outside / "made"
    gh.finish(gh.start(BINARY, "outside", "--", "touch", made, rules=rules, flags=flags), 126)
    assert not made.exists()
    assert [event["verdict"] for event in gh.log("--op", "outside")] == ["deny"]


@pytest.mark.once
def test_each_start_is_asked_and_no_rule_can_be_saved(gh):
    run = gh.start("gatehouse outside -- seq 100000 | wc -l; gatehouse outside -- seq 100000",
                   rules=ON)
    request, = gh.pending()
    assert "only ever" in gh.cli("allow", request["id"], "--for", "run", status=1).stderr
    allow_next(gh)
    gh.cli("deny", gh.pending()[0]["id"])
    assert gh.finish(run, status=126).stdout == "100000\n"


@pytest.mark.once
def test_a_program_that_the_run_could_have_written_is_avoided_or_flagged(gh):
    gh.write("bin/echo", "#!/bin/sh\necho planted\n", mode=0o755)
    run = gh.start("gatehouse outside -- echo real; gatehouse outside -- bin/echo", rules=ON,
                   env={"PATH": f"{gh.path('bin')}:{gh.env['PATH']}"})
    assert not Path(allow_next(gh)["program"]).is_relative_to(gh.project)
    assert "could have written" in allow_next(gh)["warning"]
    assert gh.finish(run).stdout == "real\nplanted\n"


@pytest.mark.parametrize("victim", ["caller", "run", "supervisor"])
def test_nothing_of_it_outlives(gh, victim):
    command = "gatehouse outside -- sh -c 'setsid sleep 90 & echo $$ $!; wait'"
    run = gh.start(f"{command}; cat", rules=ON, stdin=subprocess.PIPE)
    request = allow_next(gh)
    pids = run.stdout.readline().split()
    assert len(pids) == 2 and all(map(is_alive, pids))
    if victim == "caller":
        os.kill(request["pid"], signal.SIGKILL)
    elif victim == "run":
        gh.cli("stop", "last")
    else:
        run.kill()
    until(lambda: not any(map(is_alive, pids)), "the command to end")


@pytest.mark.once
def test_what_cannot_run_says_why_without_a_question(gh):
    assert "within a run" in gh.cli("outside", "--", "true", status=125).stderr
    gh.run(BINARY, "outside", "--", "no-such-program", rules=ON, status=127)
    long = gh.run(BINARY, "outside", "--", "true", "x" * 20000, rules=ON, status=125)
    assert "at most" in long.stderr and not gh.asked()


@pytest.mark.only("namespaces")
def test_a_directory_that_only_the_run_has_is_refused(gh):
    done = gh.run("cd /tmp; gatehouse outside -- true", rules=ON, status=125)
    assert "only in the sandbox" in done.stderr


@pytest.mark.once
def test_a_malformed_call_is_refused(gh):
    script = """
import ctypes, errno, os, struct
libc = ctypes.CDLL(None, use_errno=True)
reader, writer = os.pipe()
file = os.open("file", os.O_WRONLY | os.O_CREAT)
word = ctypes.create_string_buffer(b"true")
at = ctypes.addressof(word)
for version, fd, address, size in [(2, writer, at, 5), (1, file, at, 5), (1, reader, at, 5),
                                   (1, writer, 8, 5), (1, writer, at, 4), (1, writer, at, 0)]:
    libc.prctl(0x47415445, struct.pack("IiiiQQ", version, fd, fd, fd, address, size), 0, 0, 0)
    print(errno.errorcode[ctypes.get_errno()])
"""
    said = gh.run(PYTHON, "-c", script, rules=ON).stdout.split()
    assert said == ["EPROTO", "EBADF", "EBADF", "EFAULT", "EINVAL", "EINVAL"]
