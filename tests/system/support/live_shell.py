"""A live run that does what it is told, a line at a time."""

import subprocess


class Shell:
    def __init__(self, gh, rules=(), **options):
        self.gh = gh
        self.child = gh.start("sh", "-s", rules=rules, flags=["--on-ask", "deny"],
                              stdin=subprocess.PIPE, **options)
        self.do(":")

    def attempt(self, line):
        """Returns whether it succeeded."""
        self.child.stdin.write(f"{{ {line}\n}} >/dev/null 2>&1; echo $?\n")
        self.child.stdin.flush()
        return self.child.stdout.readline() == "0\n"

    def do(self, line):
        assert self.attempt(line), line

    def end(self):
        self.gh.finish(self.child)
