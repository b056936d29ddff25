"""What can go wrong between reading the rules and releasing the command."""

import fcntl
import os
import signal

import pytest

from harness import BINARY, PYTHON

HOLD_THE_LISTENER = """
import ctypes, os, sys
ALLOW, NOTIFY = 0x7fff0000, 0x7fc00000
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
seccomp.seccomp_rule_add(rules, NOTIFY, seccomp.seccomp_syscall_resolve_name(b"acct"), 0)
assert seccomp.seccomp_load(rules) == 0
os.set_inheritable(seccomp.seccomp_notify_fd(rules), True)
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.mark.once
def test_a_command_that_cannot_be_confined_never_runs_and_is_recorded_as_failed(gh):
    done = gh.native(PYTHON, "-c", HOLD_THE_LISTENER, BINARY, "run", "--", "touch", "ran",
                     status=125)
    assert "one seccomp listener" in done.stderr
    assert not (gh.project / "ran").exists()
    assert gh.cli("sql", "SELECT state, status FROM runs").stdout.split()[-2:] == ["failed", "125"]


@pytest.mark.once
def test_a_rule_saved_while_a_run_starts_reaches_it(gh):
    gh.write("plain")
    gh.run("true")
    lock = os.open(gh.state, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    run = gh.start("while cat plain; do :; done")
    assert "waiting: the history is locked" in run.stderr.readline()
    run.send_signal(signal.SIGSTOP)
    os.waitpid(run.pid, os.WUNTRACED)
    os.close(lock)
    gh.cli("rules", "add", "deny read ./plain")
    run.send_signal(signal.SIGCONT)
    assert "denied by the rule" in gh.finish(run).stderr
