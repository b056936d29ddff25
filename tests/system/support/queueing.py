"""Requests that wait, and a dashboard to answer them, for the dashboard's tests."""

import fcntl
import os
import re
import shlex
import termios
from pathlib import Path

from harness import BINARY, until
from screen import Screen


def dashboard(gh, *arguments, **options):
    """Under a shell, since tmux would continue its own child whenever that is stopped."""
    line = shlex.join([str(BINARY), *arguments])
    script = f'old=$(stty -g); {line}; echo "status $?"; [ "$old" = "$(stty -g)" ] && echo sane'
    screen = Screen(gh, "sh", "-c", script + "; read -r line", **options)
    screen.wait("Queue")
    return screen


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def dashboard_pid(screen):
    return children(screen.fact("pane_pid"))[0]


def process_state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return None


class Asker:
    """A run that starts each shell command that it is given, without waiting for the last."""

    def __init__(self, gh, name="web", flags=(), **options):
        self.gh = gh
        script = 'echo ready; while read -r line; do eval "$line" & done; wait'
        self.child = gh.start(script, flags=["--name", name, *flags], stdin=-1, **options)
        assert self.child.stdout.readline() == "ready\n"

    def do(self, *commands):
        self.child.stdin.write("".join(f"{command}\n" for command in commands))
        self.child.stdin.flush()

    def write(self, *names):
        """Each write waits in the queue before the next is made, so their order is known."""
        for name in names:
            path = self.gh.path(f"~/{name}")
            path.parent.mkdir(parents=True, exist_ok=True)
            self.do(f"echo x > {shlex.quote(str(path))}")
            until(lambda: str(path) in [r["target"] for r in self.gh.pending()], name)

    def finish(self):
        return self.gh.finish(self.child)


def waiting(gh):
    return [request["target"].removeprefix(f"{gh.home}/") for request in gh.json("pending")]


def written(gh, *names):
    return until(lambda: all(gh.path(f"~/{name}").exists() for name in names), names)


def cursor_on(text):
    return re.compile(rf"^.>.*{re.escape(text)}", re.MULTILINE)


def press(screen, *keys):
    """Each key is read before the next is sent, so that they are not taken for a paste."""
    terminal = os.open(screen.fact("pane_tty"), os.O_RDONLY | os.O_NOCTTY)
    for key in keys:
        screen.keys(key)
        until(lambda: fcntl.ioctl(terminal, termios.FIONREAD, bytes(4)) == bytes(4), key)
    os.close(terminal)


def hold(screen, key, times):
    """Repeats a key as a keyboard does. tmux keeps the pace, not this process."""
    screen.tmux(*["send-keys", key, ";", "run-shell", "-d", "0.03", ";"] * times)


def mouse(screen, text, button=0):
    """Clicks on the first place that shows the text. Buttons 64 and 65 are the wheel."""
    lines = screen.wait(text).splitlines()
    row = next(number for number, line in enumerate(lines) if text in line)
    report = f"\033[<{button};{lines[row].index(text) + 1};{row + 1}"
    screen.type(f"{report}M" + (f"{report}m" if button == 0 else ""))
