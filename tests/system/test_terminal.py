"""A run's own terminal: passing through, job control, the dashboard and back, detaching."""

import fcntl
import os
import pty
import re
import select
import shlex
import signal
import struct
import termios

import pytest

from harness import BINARY, PYTHON, TIMEOUT, until, words
from screen import Screen


class Pty:
    """A command on a bare pty, for tests of exact bytes."""

    def __init__(self, gh, command, typed=b""):
        self.master, self.slave = pty.openpty()
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self.modes = termios.tcgetattr(self.slave)
        self.seen = b""
        self.type(typed)
        self.child = gh.spawn("setsid", "--ctty", *command,
                              stdin=self.slave, stdout=self.slave, stderr=self.slave)

    def type(self, data):
        os.write(self.master, data)

    def read(self, seconds):
        ready = select.select([self.master], [], [], seconds)[0]
        self.seen += os.read(self.master, 1 << 16) if ready else b""
        return ready

    def wait(self, wanted):
        while wanted not in self.seen:
            assert self.read(TIMEOUT), self.seen[-2000:]

    def finish(self):
        def ended():
            over = self.child.poll() is not None
            while self.read(0.01):
                pass
            return over
        until(ended, "the command to end")
        return self.child.returncode

    def hang_up(self):
        os.close(self.master)
        os.close(self.slave)


def ended(gh):
    until(lambda: not gh.json("ps"), "the run to end")
    return True


def detached(gh, *command):
    return gh.native(*gh.run_words(command, flags=["--detach"])).stdout.strip()


def test_bytes_and_status_pass_through_and_the_modes_come_back(gh):
    data = b"".join(b"%d \xff\xe6\xbc\xa2 \x1b[1mbold\x1b[m\n" % n for n in range(20000)) + b"\xe6"
    gh.path("big").write_bytes(data)
    terminal = Pty(gh, gh.run_words(["cat big; exit 7"]))
    assert terminal.finish() == 7
    assert terminal.seen == data.replace(b"\n", b"\r\n")
    assert termios.tcgetattr(terminal.slave) == terminal.modes
    assert gh.json("ps", "--all")[0]["status"] == 7


def test_with_piped_input_the_output_is_still_a_terminal_and_arrives_whole(gh):
    script = "cat; test -t 1 && stty size <&2; seq 50000 >/dev/stderr; exit 7"
    terminal = Pty(gh, ["sh", "-c", 'echo piped | "$@"; echo after $?', "sh",
                        *gh.run_words([script])])
    assert terminal.finish() == 0
    numbers = [b"%d" % n for n in range(1, 50001)]
    assert terminal.seen.split(b"\r\n") == [b"piped", b"24 80", *numbers, b"after 7", b""]


def test_the_run_has_a_terminal_of_its_own_and_keeps_type_ahead(gh):
    script = "read a; echo got $a >/dev/tty; stty size; stat -L -c %d:%i /dev/stdin"
    terminal = Pty(gh, gh.run_words([script]), typed=b"early\n")
    assert terminal.finish() == 0
    outer = os.fstat(terminal.slave)
    assert re.search(rb"got early\r\n24 80\r\n\d+:\d+", terminal.seen)
    assert b"%d:%d\r" % (outer.st_dev, outer.st_ino) not in terminal.seen


def test_a_resize_reaches_the_run(gh):
    terminal = Pty(gh, gh.run_words(["trap 'stty size; exit' WINCH; sleep 99 & echo ready; wait"]))
    terminal.wait(b"ready")
    fcntl.ioctl(terminal.master, termios.TIOCSWINSZ, struct.pack("4H", 33, 111, 0, 0))
    terminal.wait(b"33 111")


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "QUIT"])
def test_a_signal_to_the_viewer_reaches_the_command(gh, name):
    terminal = Pty(gh, gh.run_words([f"trap 'exit 9' {name}; sleep 99 & echo ready; wait"]))
    terminal.wait(b"ready")
    terminal.child.send_signal(signal.Signals["SIG" + name])
    assert terminal.finish() == 9


def test_ctrl_c_ends_a_command_that_waits(gh):
    terminal = Pty(gh, gh.run_words(["cat", gh.write("~/outside/note")]))
    terminal.wait(b"1 waiting")
    terminal.type(b"\x03")
    assert terminal.finish() == 128 + signal.SIGINT


@pytest.mark.parametrize("how", ["kill", "hang_up"])
@pytest.mark.once
def test_the_run_ends_with_the_terminal_that_started_it(gh, how):
    terminal = Pty(gh, gh.run_words(["trap '' HUP; echo ready; sleep 99"]))
    terminal.wait(b"ready")
    terminal.child.kill() if how == "kill" else terminal.hang_up()
    assert ended(gh)


HANG_UP = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
print("ready", flush=True)
signal.sigwait([signal.SIGHUP])
for _ in range(500):
    open("saving", "w").close()
open("saved", "w").close()
"""


@pytest.mark.parametrize("parent", [[], ["sh", "-c", '"$@"; :', "sh"],
                                    ["sh", "-mc", '"$@"; :', "sh"]])
def test_a_closed_terminal_sends_sighup_and_leaves_time_to_handle_it(gh, parent):
    terminal = Pty(gh, gh.run_words([*parent, PYTHON, "-c", HANG_UP]))
    terminal.wait(b"ready")
    terminal.hang_up()
    assert ended(gh) and gh.path("saved").exists()


def test_a_killed_supervisor_leaves_the_terminal_usable(gh):
    terminal = Pty(gh, gh.run_words([r"printf '\033[?1003hready'; sleep 99"]))
    terminal.wait(b"ready")
    os.kill(gh.json("ps")[0]["pid"], signal.SIGKILL)
    assert terminal.finish() == 125
    assert b"\x1b[?1003l" in terminal.seen and b"has died" in terminal.seen
    assert termios.tcgetattr(terminal.slave) == terminal.modes


def test_a_stopped_viewer_does_not_hold_up_the_supervisor(gh):
    note = gh.write("~/outside/note", "text")
    terminal = Pty(gh, gh.run_words([f"echo ready; read a; yes & cat {note} >copy; kill $!"]))
    terminal.wait(b"ready")
    terminal.type(b"\r")
    request = gh.pending()[0]
    terminal.child.send_signal(signal.SIGSTOP)
    gh.cli("allow", request["id"])
    assert ended(gh) and gh.path("copy").read_text() == "text"
    terminal.child.send_signal(signal.SIGCONT)
    assert terminal.finish() == 0


@pytest.mark.once
def test_the_bell_and_title_stay_out_of_the_runs_sequences(gh):
    note = gh.write("~/outside/note")
    script = rf"printf '\033]2;mine\007\033[3'; cat {note}; printf '1mred\033[m'"
    terminal = Pty(gh, gh.run_words([script]))
    terminal.wait(b"\x07\x1b[22;2t\x1b]2;gatehouse: 1 waiting")
    gh.cli("allow", gh.pending()[0]["id"])
    assert terminal.finish() == 0
    assert b"\x1b[31mred" in terminal.seen and b"\x1b[23;2t" in terminal.seen


@pytest.mark.once
def test_a_refusal_is_not_written_over_a_drawn_screen(gh):
    one, two = gh.write("~/outside/one"), gh.write("~/outside/two")
    terminal = Pty(gh, gh.run_words([f"cat {one}; stty raw; cat {two}"], flags=["--on-ask=deny"]))
    assert terminal.finish() == 1
    assert re.findall(rb"refused read \S*/(\w+)", terminal.seen) == [b"one"]


def test_a_command_that_closed_its_terminal_can_open_it_again(gh):
    note = gh.write("~/outside/note", "back again")
    script = f"exec >/dev/null 2>&1 <&1; a=$(cat {note}); echo $a >/dev/tty; read a </dev/tty"
    terminal = Pty(gh, gh.run_words([script]))
    gh.cli("allow", gh.pending()[0]["id"])
    terminal.wait(b"back again")
    terminal.type(b"\r")
    assert terminal.finish() == 0


def shell(gh, *command):
    screen = Screen(gh, "bash", "--norc", env={"PS1": "prompt> "})
    screen.wait("prompt>")
    screen.type(shlex.join(words(gh.run_words(command))))
    return screen


def test_ctrl_z_stops_the_job_and_fg_goes_on(gh):
    screen = shell(gh, r"printf '\033[?1000h'; echo re''ady; read a; echo got $a")
    screen.keys("Enter")
    screen.wait("ready")
    screen.keys("C-z")
    screen.wait("Stopped")
    assert screen.fact("mouse_any_flag") == "0" and len(gh.json("ps")) == 1
    screen.keys("fg", "Enter")
    until(lambda: screen.fact("mouse_any_flag") == "1", "the run's modes")
    screen.keys("more", "Enter")
    screen.wait("got more")


@pytest.mark.once
def test_a_background_job_prints_and_leaves_the_keyboard_alone(gh):
    screen = shell(gh, "echo re''ady; read a; echo got $a")
    screen.keys(" &", "Enter")
    screen.wait("ready")
    screen.keys("echo $((6 * 7))x; fg", "Enter")
    screen.wait("42x")
    screen.keys("more", "Enter")
    screen.wait("got more")


@pytest.mark.once
def test_scrollback_is_whole_after_the_dashboard(gh):
    os.mkfifo(gh.path("go"))
    screen = Screen(gh, *gh.run_words(["seq 40; cat go; seq 41 90; : >done; read a; echo got $a"]))
    screen.wait("40")
    screen.keys("C-]")
    screen.wait("Queue")
    gh.path("go").write_text("")
    until(gh.path("done").exists)
    screen.keys("C-]")
    screen.wait("89\n90")
    history = screen.tmux("capture-pane", "-p", "-S", "-").stdout
    assert history.split() == [str(n) for n in range(1, 91)]
    screen.keys("x", "Enter")
    screen.wait("got x")


@pytest.mark.once
def test_the_cursor_is_still_after_the_prompt_after_the_dashboard(gh):
    screen = Screen(gh, *gh.run_words(["printf 'your name: '; read a; echo got $a; read a"]))
    screen.wait("your name:")
    screen.keys("C-]")
    screen.wait("Queue")
    screen.keys("C-]")
    screen.wait("your name:")
    until(lambda: screen.fact("cursor_x") == "11", "the cursor")
    screen.keys("x", "Enter")
    screen.wait("your name: x\ngot x")


@pytest.mark.once
def test_a_full_screen_program_comes_back_intact(gh):
    script = (r"echo beneath; printf '\033[?1049h\033[?1h\033=\033[?1002h\033[?1006h\033[?25l"
              r"\033[3;5H\033[2;32m漢字\033[0;7;38;5;200mfull\033[m\033[5;20r\033[9;9H'; read a;"
              r"printf '\033[?1049l'; read a")
    screen = Screen(gh, *gh.run_words([script]))
    screen.wait("full")
    facts = ("alternate_on}#{keypad_cursor_flag}#{keypad_flag}#{mouse_button_flag}"
             "#{mouse_sgr_flag}#{cursor_flag} #{cursor_x},#{cursor_y} #{scroll_region_lower")
    before = screen.tmux("capture-pane", "-pe").stdout
    assert screen.fact(facts) == "111110 8,8 19"
    screen.type("\x1b[93;5u")
    screen.wait("Queue")
    screen.keys("q")
    screen.wait("full")
    until(lambda: screen.fact(facts) == "111110 8,8 19", "the modes")
    assert screen.tmux("capture-pane", "-pe").stdout == before
    screen.keys("Enter")
    screen.wait("beneath")


@pytest.mark.once
def test_the_queue_opens_by_itself_and_closes_when_empty(gh):
    note = gh.write("~/outside/note", "the note\n")
    screen = Screen(gh, *gh.run_words([f"cat {note}; read a"]))
    screen.wait("Queue", "outside/note")
    gh.cli("allow", gh.pending()[0]["id"])
    screen.wait("the note")
    assert screen.fact("alternate_on") == "0" and "waiting" not in screen.fact("pane_title")


@pytest.mark.once
def test_typing_goes_to_the_run_while_a_request_waits(gh):
    note = gh.write("~/outside/note")
    script = f"stty -echo; cat {note} & read a; echo got ${{#a}}; wait"
    terminal = Pty(gh, gh.run_words([script]))
    terminal.wait(b"1 waiting")
    for _ in range(30):
        terminal.type(b"a")
        terminal.read(0.05)
    terminal.type(b"\r")
    terminal.wait(b"got 30")
    assert len(gh.json("pending")) == 1


def test_a_detached_run_outlives_each_terminal(gh):
    run = detached(gh, "echo first; read a; echo got $a; read a; exit 5")
    try:
        one = Pty(gh, [BINARY, "attach", run])
        one.wait(b"first")
        one.type(b"x\r")
        one.wait(b"got x")
        one.hang_up()
        one.child.wait(TIMEOUT)
        two = Pty(gh, [BINARY, "attach", "last"])
        two.wait(b"got x")
        two.type(b"\r")
        assert two.finish() == 5
    finally:
        gh.cli("stop", run, status=None)


def test_a_key_detaches_the_terminal_that_started_the_run(gh):
    terminal = Pty(gh, gh.run_words(["echo ready; sleep 99"]))
    terminal.wait(b"ready")
    terminal.type(b"\x1e")
    assert terminal.finish() == 0 and b"gatehouse attach 1" in terminal.seen
    gh.cli("stop", "1")


@pytest.mark.once
def test_a_run_that_nobody_sees_gets_answers_to_its_queries(gh):
    code = ("import os, tty; tty.setraw(0); os.write(1, b'abc\\033[6n');"
            "open('answer', 'wb').write(os.read(0, 99))")
    detached(gh, PYTHON, "-c", code)
    assert ended(gh) and gh.path("answer").read_bytes() == b"\x1b[1;4R"


@pytest.mark.once
def test_a_failed_start_is_reported(gh):
    command = gh.run_words(["true"], rules=["allow nonsense"], flags=["--detach"])
    done = gh.native(*command, status=125)
    assert done.stdout == "" and "nonsense" in done.stderr
    terminal = Pty(gh, gh.run_words(["true"], rules=["allow nonsense"]))
    assert terminal.finish() == 125 and terminal.seen.count(b"gatehouse:") == 1
