"""`gatehouse exec`: one more command, or a shell, in a live run's sandbox."""

import os
import signal

import pytest

from harness import BINARY, PYTHON, denials, until
from live_shell import Shell
from screen import Screen
from stand_in_agent import CLAUDE, KEY, install
from test_terminal import Pty


def inside(gh, script, **options):
    return gh.cli("exec", "last", "--", "sh", "-c", script, **options)


def started(gh, script):
    child = gh.spawn(BINARY, "exec", "last", "--", "sh", "-c", f"echo ready; {script}")
    assert child.stdout.readline() == "ready\n"
    return child


def running(gh):
    return gh.json("ps")[0]["processes"]


def test_streams_status_and_folder_pass_through(gh):
    shell = Shell(gh)
    gh.write("src/a")
    done = inside(gh, "cat; pwd; echo oops >&2; exit 7", input="typed\n", status=7,
                  cwd=gh.path("src"))
    assert (done.stdout, done.stderr) == (f"typed\n{gh.path('src')}\n", "oops\n")
    assert gh.cli("exec", "project", "pwd", cwd=gh.outside).stdout == f"{gh.project}\n"
    assert gh.cli("exec", "last", input="echo $((6 * 7))").stdout == "42\n"
    assert "command not found" in gh.cli("exec", "last", "nonesuch", status=127).stderr
    shell.end()
    gh.cli("exec", "last", "true", status=125)


def test_it_is_under_the_runs_rules_and_in_its_log_and_journal(gh):
    secret = gh.write("~/.ssh/id_rsa", "key")
    shell = Shell(gh, rules=["deny exec id", "limit disk 1M"])
    done = inside(gh, f"cat {secret}; echo x >{gh.outside}/a; echo x >made; ulimit -f",
                  env={"FROM_OUTSIDE": "1"})
    assert denials(done) == 2 and done.stdout == "2048\n"
    assert "FROM_OUTSIDE" not in inside(gh, "env", env={"FROM_OUTSIDE": "1"}).stdout
    gh.cli("exec", "last", "id", status=126)
    shell.end()
    refused = [event["target"] for event in gh.log("--verdict", "deny")]
    assert {str(secret), f"{gh.outside}/a", "id"} <= set(refused)
    commands = [event["target"] for event in gh.log("--kind", "exec")]
    assert "sh -c env" in commands and not [c for c in commands if "gatehouse" in c]
    gh.cli("undo", "last")
    assert not gh.path("made").exists()


def test_it_shares_the_runs_files_and_processes_and_reaches_no_others(gh):
    shell = Shell(gh)
    bystander = gh.spawn("sleep", "600")
    shell.do("mktemp >name; echo shared >$(cat name); sleep 600 & echo $! >pid")
    assert inside(gh, "cat $(cat name); rm $(cat name); kill $(cat pid)").stdout == "shared\n"
    shell.do("wait $!; [ $? = 143 ]")
    inside(gh, "sleep 600 >/dev/null 2>&1 & echo $! >pid")
    inside(gh, "kill $(cat pid)")
    inside(gh, f"kill -0 {bystander.pid}", status=1)
    inside(gh, "kill -KILL $PPID", status=None)
    shell.do(":")
    shell.end()


@pytest.mark.only("namespaces")
def test_walled_reads_and_the_process_limit_hold_for_it(gh):
    private = gh.write("~/private", "x")
    gh.start("sleep", "600", flags=["--reads", "walled"], rules=["limit processes 8"])
    until(lambda: gh.json("ps"), "the run")
    assert denials(inside(gh, f"cat {private}", status=1)) == 1
    assert "fork" in inside(gh, "for n in $(seq 20); do sleep 600 >&- 2>&- & done", status=2).stderr


def test_it_is_never_the_agent(gh):
    install(gh, CLAUDE)
    login = gh.write(f"~/.claude/{CLAUDE.login}", "{}")
    agent = gh.start("claude", "print(os.getpid(), flush=True); input()", stdin=-1,
                     flags=["--on-ask", "deny"])
    pid = agent.stdout.readline().strip()
    done = gh.cli("exec", "last", "--", "claude",
                  f"print(os.environ); command('cat', '{login}', '/proc/{pid}/environ')")
    assert CLAUDE.key not in done.stdout and KEY not in done.stdout and denials(done) == 2


def test_the_run_cannot_look_into_a_command_whose_exec_waits(gh):
    """Until then it has a copy of the supervisor's memory."""
    run = gh.start(PYTHON, "-c", """
import glob
input()
for name in glob.glob("/proc/[0-9]*/comm"):
    try:
        if open(name).read().startswith("gatehouse"):
            try:
                open(name.replace("comm", "mem"), "rb")
                print("opened")
            except PermissionError:
                print("refused")
    except OSError:
        pass
""", rules=["ask exec id"], stdin=-1)
    until(lambda: gh.json("ps"), "the run")
    gh.spawn(BINARY, "exec", "last", "id")
    gh.pending()
    assert run.communicate("\n")[0] == "refused\n"


def test_signals_reach_it_and_it_ends_with_its_client_or_the_run(gh):
    shell = Shell(gh)
    child = started(gh, "exec sleep 600")
    child.send_signal(signal.SIGTERM)
    gh.finish(child, 143)
    started(gh, "exec sleep 600").kill()
    until(lambda: running(gh) == 1, "the hang-up")
    child = started(gh, "exec sleep 600")
    shell.end()
    assert "has ended" in gh.finish(child, None).stderr and child.returncode in (125, 137)


@pytest.mark.once
def test_it_waits_for_setup_lines_until_it_is_interrupted(gh):
    gh.start("sleep", "600", rules=["setup --always until [ -e go ]; do sleep 0.05; done"])
    until(lambda: gh.json("ps"), "the run")
    given_up, patient = (Screen(gh, BINARY, "exec", "last", "--", "touch", name) for name in "ab")
    for screen in (given_up, patient):
        screen.wait("waiting for the `setup` lines")
    given_up.keys("C-c")
    assert given_up.wait_exit() == 128 + signal.SIGINT and not gh.path("b").exists()
    gh.write("go")
    assert patient.wait_exit() == 0 and gh.path("b").exists() and not gh.path("a").exists()


@pytest.mark.once
def test_many_commands_leave_no_thread_or_descriptor_behind(gh):
    shell = Shell(gh)
    pid = gh.json("ps")[0]["pid"]

    def listeners():
        return gh.native("ls", "-l", f"/proc/{pid}/fd", status=None).stdout.count("seccomp")
    for child in [gh.spawn(BINARY, "exec", "last", "true") for _ in range(20)]:
        gh.finish(child)
    until(lambda: listeners() == 1, "their threads to end")
    shell.end()


@pytest.mark.once
def test_what_it_refuses(gh):
    shell = Shell(gh)
    folder = os.open(gh.outside, os.O_RDONLY)
    assert "is a directory" in gh.cli("exec", "last", "true", stdin=folder, status=125).stderr
    os.close(folder)
    assert "no options" in gh.cli("exec", "last", "-it", "sh", status=125).stderr
    gh.cli("pause", "last")
    assert "paused" in gh.cli("exec", "last", "true", status=125).stderr
    gh.cli("resume", "last")
    assert gh.cli("complete", "--", "exec", "la").stdout.startswith("last")
    assert gh.cli("complete", "--", "exec", "last", "--", "").stdout.startswith(":command")
    shell.end()


def test_a_shell_has_a_terminal_of_its_own_with_job_control_and_the_queue(gh):
    gh.start("sleep", "600")
    until(lambda: gh.json("ps"), "the run")
    screen = Screen(gh, BINARY, "exec", "last", "--", "env", "PS1=in> ", "sh")
    screen.wait("in>")
    screen.type("stty size </dev/tty; sh -c 'echo $((6 * 7)); exec sleep 600'\n")
    screen.wait("24 80", "42")
    screen.keys("C-z")
    screen.wait("Stopped")
    screen.type(f"kill -9 %1; echo x >{gh.outside}/a\n")
    screen.wait("Queue 1")
    gh.cli("allow", gh.pending()[0]["id"])
    screen.wait_gone("Queue")
    screen.type("exit 3\n")
    assert screen.wait_exit() == 3 and gh.path("~/outside/a").exists()


def test_the_terminal_is_protected_as_a_runs_is(gh):
    shell = Shell(gh)
    script = """
import fcntl, termios
print("a\\033]52;c;?\\ab", flush=True)
try:
    fcntl.ioctl(1, termios.TIOCSTI, b"x")
except OSError:
    print("no typing")"""
    command = [BINARY, "exec", "last", "--", PYTHON, "-c", script]
    for words in (command, ["sh", "-c", '"$@" </dev/null', "sh", *command]):
        terminal = Pty(gh, words)
        assert terminal.finish() == 0
        assert b"ab" in terminal.seen and b"no typing" in terminal.seen
    terminal = Pty(gh, [BINARY, "exec", "last", "--", "sh", "-c", "echo ready; exec sleep 600"])
    terminal.wait(b"ready")
    terminal.hang_up()
    until(lambda: running(gh) == 1, "the hang-up")
    shell.end()
