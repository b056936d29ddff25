"""Signals fail no call that they would not fail outside, and debuggers work all the same."""

import os
import shutil
import signal

import pytest

from harness import PYTHON, TIMEOUT, probe, until

CASES = ["file_calls", "waits_stay_interruptible", "ignored_signals_end_no_wait",
         "ignored_signals_shorten_no_transfer", "a_closed_pipe_ends_a_write", "stop_and_continue",
         "a_handlers_interruption_stands", "exec_by_a_thread", "a_debugger_comes_and_goes",
         "trace_me"]


@pytest.mark.once
@pytest.mark.parametrize("case", [*CASES, "forks"])
def test_the_case_holds_outside(gh, case):
    assert gh.native(probe("signals"), case).stdout == "ok\n"


@pytest.mark.parametrize("case", CASES)
def test_the_case_holds_inside(gh, case):
    assert gh.run(probe("signals"), case).stdout == "ok\n"


@pytest.mark.only("namespaces")
def test_an_open_that_is_not_trapped_stays_interruptible(gh):
    done = gh.run(probe("signals"), "waits_stay_interruptible", flags=["--reads", "walled"])
    assert done.stdout == "ok\n"


def test_a_counted_fork_does_not_fail(gh):
    assert gh.run(probe("signals"), "forks", rules=["limit processes 50"]).stdout == "ok\n"


@pytest.mark.once
def test_no_call_fails_on_one_busy_core(gh):
    one_core = ["taskset", "-c", min(os.sched_getaffinity(0))]
    gh.spawn(*one_core, "sh", "-c", "while :; do :; done")
    assert gh.native(*one_core, *gh.run_words([probe("signals"), "file_calls"])).stdout == "ok\n"


WITH_JOBS = """
touch a.x b.x; wrong=0; i=0
trap : CHLD
while [ $i -lt %d ]; do
    : & : &
    for j in 1 2 3 4 5 6 7 8 9 10; do
        set -- *.x; [ $# = 2 ] || wrong=$((wrong + 1))
        true < a.x || wrong=$((wrong + 1))
    done
    wait; i=$((i + 1))
done
echo $wrong
"""


@pytest.mark.once
@pytest.mark.parametrize("rounds", [100, pytest.param(600, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("shell", ["dash", "bash", "zsh", "busybox sh"])
def test_a_shell_with_background_jobs_gets_no_wrong_result(gh, shell, rounds):
    if not shutil.which(shell.split()[0]):
        pytest.skip(f"{shell} is not installed")
    assert gh.run(*shell.split(), "-c", WITH_JOBS % rounds).stdout == "0\n"


WITH_A_TIMER = """
import glob, os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
print(sum(not list(os.walk("d")) or not glob.glob("d/*") for _ in range(3000)))
signal.setitimer(signal.ITIMER_REAL, 0)
"""


@pytest.mark.once
def test_python_with_a_timer_misses_no_file(gh):
    gh.write("d/file")
    assert gh.run(PYTHON, "-c", WITH_A_TIMER).stdout == "0\n"


# ctypes, since Python itself repeats a call after EINTR.
HELD = """
import ctypes, errno, signal, sys
libc = ctypes.CDLL(None, use_errno=True)
signal.signal(signal.SIGINT, lambda *_: None)
signal.signal(signal.SIGALRM, lambda *_: None)
signal.set_wakeup_fd(libc.open(b"signals", 0o4101, 0o600))
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
fd = libc.open(sys.argv[1].encode(), 0)
signal.setitimer(signal.ITIMER_REAL, 0)
print("opened" if fd >= 0 else errno.errorcode[ctypes.get_errno()])
"""


def test_a_held_call_outlasts_a_timers_handler(gh):
    run = gh.start(PYTHON, "-c", HELD, gh.write("~/outside/note"))
    [request] = gh.pending()
    before = gh.path("signals").stat().st_size
    until(lambda: gh.path("signals").stat().st_size > before + 2, "the handler to run")
    gh.cli("allow", request["id"])
    assert gh.finish(run).stdout == "opened\n"


def test_ctrl_c_ends_a_held_call_under_a_handler(gh):
    run = gh.start(PYTHON, "-c", HELD.replace("0.001", "0"), gh.write("~/outside/note"))
    gh.pending()
    run.send_signal(signal.SIGINT)
    assert gh.finish(run).stdout == "EINTR\n"


ALL_HELD = """
import sys, threading
threading.Thread(target=open, args=[sys.argv[1]]).start()
open(sys.argv[2])
"""


def test_sigterm_ends_a_process_whose_threads_are_all_held(gh):
    run = gh.start(PYTHON, "-c", ALL_HELD, gh.write("~/outside/a"), gh.write("~/other/b"))
    gh.pending(2)
    run.terminate()
    assert run.wait(TIMEOUT) == 128 + signal.SIGTERM


HANDLES_CTRL_Z = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
print("ready", flush=True)
signal.sigwait([signal.SIGTSTP])
open("tidied", "w").close()
os.kill(os.getpid(), signal.SIGSTOP)
print("continued")
"""


def test_ctrl_z_on_a_piped_run_waits_for_the_command_to_stop(gh):
    run = gh.start(PYTHON, "-c", HANDLES_CTRL_Z)
    assert run.stdout.readline() == "ready\n"
    run.send_signal(signal.SIGTSTP)
    assert os.WIFSTOPPED(os.waitpid(run.pid, os.WUNTRACED)[1]) and gh.path("tidied").exists()
    run.send_signal(signal.SIGCONT)
    assert gh.finish(run).stdout == "continued\n"


def test_strace_works_inside(gh):
    assert "+++ exited with 0" in gh.run("strace -f -e trace=openat sh -c 'cat /dev/null'").stderr


# The debugger is the shell itself, since Yama may let it attach to its descendants alone.
ATTACH = """mkfifo up; dash -c 'echo >up; while :; do cat /dev/null; done' &
read a <up; exec %s -p $!"""


def test_strace_attaches_to_a_running_shell(gh):
    run = gh.start(ATTACH % "strace -f -e trace=execve")
    assert any('["cat", "/dev/null"]' in line for line in run.stderr)


@pytest.mark.heavy
def test_gdb_attaches_to_a_running_shell(gh):
    done = gh.run(ATTACH % "gdb -batch -ex bt")
    assert "#0 " in done.stdout and "detached" in done.stdout, done.stderr


LEAK = """
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
static void *idle(void *unused) { pause(); return unused; }
int main(void)
{
    pthread_t thread;
    for (int i = 0; i < 20; i++)
        pthread_create(&thread, NULL, idle, NULL);
    return !malloc(7);
}
"""


@pytest.mark.heavy
def test_gdb_and_leak_sanitizer_work_inside(gh):
    gh.write("leak.c", LEAK)
    done = gh.run("cc -g -o plain leak.c && gdb -batch -ex 'break main' -ex run -ex c ./plain; "
                  "cc -fsanitize=leak -o leak leak.c && ./leak", status=23)
    assert "Breakpoint 1, main" in done.stdout and "exited normally" in done.stdout
    assert "7 byte(s) leaked" in done.stderr and "Could not attach" not in done.stderr


# Before Linux 6.15 a pidfd did not keep the status of a process that had been reaped.
OLDER_KERNEL = """
import ctypes, errno, os, struct, sys
ALLOW, FAIL, EQUALS, PIDFD_GET_INFO = 0x7fff0000, 0x50000, 4, 0xc040ff0b
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
assert seccomp.seccomp_rule_add_array(
    rules, FAIL | errno.ENOTTY, seccomp.seccomp_syscall_resolve_name(b"ioctl"), 1,
    struct.pack("IIQQ", 1, EQUALS, PIDFD_GET_INFO, 0)) == 0
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.mark.once
def test_every_exit_status_is_recorded_on_an_older_kernel(gh):
    script = "for i in $(seq 100); do dash -c \"exit $i\"; done; dash -c 'kill -9 $$'; true"
    gh.native(PYTHON, "-c", OLDER_KERNEL, *gh.run_words([script]))
    assert [event.get("status") for event in gh.log("--kind", "exec")
            if event["argv"][0] == "dash"] == [*range(1, 101), 128 + signal.SIGKILL]


OPENS = """
import os, select
print(flush=True)
wrong = 0
while not select.select([0], [], [], 0)[0]:
    for _ in range(20):
        if fd := os.open("/usr/bin/env", os.O_RDONLY):
            os.close(fd)
        else:
            wrong += 1
print(wrong)
"""


AS_ON_AN_OLD_KERNEL = ["setarch", "--uname-2.6"]


@pytest.mark.once
@pytest.mark.parametrize("prefix", [[], AS_ON_AN_OLD_KERNEL], ids=["this", "old"])
def test_stopping_the_supervisor_spoils_no_open(gh, prefix):
    """A suspend of the machine, or a pause of its container, interrupts the supervisor likewise."""
    core = min(os.sched_getaffinity(0))
    opener = gh.run_words(["chrt", "--idle", "0", PYTHON, "-c", OPENS])
    run = gh.spawn(*prefix, "taskset", "-c", core, *opener, stdin=-1)
    run.stdout.readline()
    gh.native("taskset", "-c", core, PYTHON, "-c", f"""
import os, signal, time
for n in range(300):
    time.sleep(0.002)
    os.kill({run.pid}, signal.SIGSTOP)
    time.sleep(0.001)
    os.kill({run.pid}, signal.SIGCONT)""")
    assert run.communicate("\n", timeout=TIMEOUT)[0] == "0\n"
