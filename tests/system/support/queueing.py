"""Requests that wait, and a dashboard to answer them, for the dashboard's tests."""

import re
import shlex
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


def hold(screen, key, times):
    """Repeats a key as a keyboard does. tmux keeps the pace, not this process."""
    screen.tmux(*["send-keys", key, ";", "run-shell", "-d", "0.03", ";"] * times)
