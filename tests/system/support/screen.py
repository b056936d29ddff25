"""A real terminal for tests: a tmux server of its own, with one window."""

import re
import shlex
import signal
import subprocess
import time

from harness import TIMEOUT, until, words


class Screen:
    """Runs a command in a terminal, which stays readable after the command has ended.

    The server is one of the world's children, so it ends with the test.
    """

    def __init__(self, world, *command, size=(80, 24), env=None, cwd=None):
        self.world = world
        self.socket = world.root / f"tmux{len(world.children)}"
        config = world.root / "tmux.conf"
        config.write_text("set -g status off\nset -g remain-on-exit on\nset -s escape-time 0\n"
                          "set -g default-terminal tmux-256color\nset -g default-shell /bin/sh\n")
        self.server = world.spawn("tmux", "-u", "-S", self.socket, "-f", config, "-D",
                                  stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        until(lambda: self.tmux("-N", "start-server", status=None).returncode == 0, "tmux")
        settings = [f"{name}={value}" for name, value in (env or {}).items()]
        line = shlex.join(words(["exec", "env", *settings, *command]))
        self.tmux("new-session", "-d", "-x", size[0], "-y", size[1], "-c", cwd or world.project,
                  line)

    def tmux(self, *arguments, **options):
        return self.world.native("tmux", "-u", "-S", self.socket, *arguments, **options)

    def text(self, colours=False):
        return self.tmux("capture-pane", "-p", *(["-e", "-N"] if colours else [])).stdout

    def lines(self):
        return self.text().splitlines()

    def wait_until(self, condition, what="the condition"):
        """Returns the first screen of which the condition holds."""
        deadline = time.monotonic() + TIMEOUT
        while not condition(text := self.text()):
            assert time.monotonic() < deadline, f"gave up waiting for {what}:\n{text}"
            time.sleep(0.01)
        return text

    def wait(self, *wanted):
        """Waits until every string, or compiled pattern, is on the screen at once."""
        return self.wait_until(lambda text: all(shows(text, w) for w in wanted), wanted)

    def wait_gone(self, unwanted):
        return self.wait_until(lambda text: not shows(text, unwanted), f"{unwanted!r} to go")

    def keys(self, *names):
        """Presses keys by tmux's names: a, Enter, Escape, Space, Down, C-], and so on."""
        self.tmux("send-keys", "--", *names)

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def paste(self, text, bracketed=True):
        self.tmux("load-buffer", "-", input=text)
        self.tmux("paste-buffer", *(["-p"] if bracketed else []))

    def resize(self, columns, rows):
        self.tmux("resize-window", "-x", columns, "-y", rows)

    def fact(self, name):
        """One of tmux's formats: pane_title, pane_pid, pane_tty, alternate_on, cursor_flag..."""
        return self.tmux("display-message", "-p", f"#{{{name}}}").stdout.rstrip("\n")

    def wait_exit(self):
        """The command's exit status, or 128+N for a signal."""
        def ended():
            # tmux can miss the signal that comes while it closes the pane's pty.
            self.server.send_signal(signal.SIGCHLD)
            return self.fact("pane_dead_status}/#{pane_dead_signal").partition("/")
        until(lambda: ended() != ("", "/", ""), "the command to end")
        status, _, number = ended()
        return int(status) if status else 128 + int(number)


def shows(text, wanted):
    return bool(wanted.search(text)) if isinstance(wanted, re.Pattern) else wanted in text
