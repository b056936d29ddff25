"""A throwaway home and project, and the real binary to run in them."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[3]
SUPPORT = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("GATEHOUSE_BUILD", SOURCE / "build"))
BINARY = BUILD / "gatehouse"
ISOLATION = os.environ.get("GATEHOUSE_ISOLATION", "namespaces")
PYTHON = "/usr/bin/python3"
# In seconds. Only a failing test waits this long.
TIMEOUT = int(os.environ.get("GATEHOUSE_TEST_TIMEOUT", 60))


def probe(name):
    return BUILD / "tests/system/probes" / name


def until(condition, what="the condition"):
    """Returns the first true result, for state that offers nothing to block on."""
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return result


def words(arguments):
    return [a if isinstance(a, bytes) else str(a) for a in arguments]


def denials(done):
    """How many of a command's error lines report EACCES. Its exit status alone would be the same
    for a mistyped path."""
    return done.stderr.count("Permission denied")


def proportional_mb(pids):
    """The memory of these processes, with each shared page divided among those that map it."""
    lines = [line for pid in pids
             for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


class World:
    """home, with the git repository `project` in it, and `outside`, a folder of neither."""

    def __init__(self, under=None):
        under = under or os.environ.get("GATEHOUSE_SCRATCH", "/var/tmp")
        self.root = Path(tempfile.mkdtemp(prefix="t", dir=under)).resolve()
        self.home = self.root / "home"
        self.project = self.home / "project"
        self.outside = self.home / "outside"
        self.state = self.home / ".local/state/gatehouse"
        self.children = []
        for folder in (self.project, self.outside, self.root / "run"):
            folder.mkdir(parents=True)
        self.env = {
            "HOME": str(self.home),
            "PATH": f"/usr/local/bin:/usr/bin:/bin:{BUILD}",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "XDG_RUNTIME_DIR": str(self.root / "run"),
        }
        self.env.update({k: v for k, v in os.environ.items() if k.endswith("SAN_OPTIONS")})
        self.write("~/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
        self.native("git", "init", "-q", "-b", "main", "--template=")

    def close(self):
        for child in self.children:
            child.kill()
            child.wait()
            for stream in (child.stdin, child.stdout, child.stderr):
                if stream:
                    stream.close()
        subprocess.run(["chmod", "-R", "u+rwX", self.root], check=False)
        shutil.rmtree(self.root, ignore_errors=True)

    def path(self, name):
        """~/NAME is in home, and any other relative name in the project."""
        name = str(name)
        return self.home / name[2:] if name.startswith("~/") else self.project / name

    def write(self, name, text="", mode=None):
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if mode is not None:
            path.chmod(mode)
        return path

    def _options(self, options):
        chosen = {"cwd": self.project, "text": True, "errors": "surrogateescape",
                  "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        if "input" not in chosen:
            chosen.setdefault("stdin", subprocess.DEVNULL)
        chosen["env"] = {**self.env, **options.get("env", {})}
        return chosen

    def native(self, *command, status=0, **options):
        """Runs a command unsupervised. status=None accepts any."""
        done = subprocess.run(words(command), timeout=options.pop("timeout", TIMEOUT),
                              **self._options(options))
        assert status in (None, done.returncode), \
            f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def spawn(self, *command, **options):
        """Starts a process that is killed when the test ends."""
        child = subprocess.Popen(words(command), **self._options(options))
        self.children.append(child)
        return child

    def cli(self, *arguments, **options):
        return self.native(BINARY, *arguments, **options)

    def json(self, *arguments, **options):
        output = self.cli(*arguments, "--json", **options).stdout
        return [json.loads(line) for line in output.splitlines()]

    def run_words(self, command, rules=(), flags=()):
        """A single word is a shell script."""
        command = ["sh", "-c", command[0]] if len(command) == 1 else command
        if any(str(word).startswith(str(BUILD)) for word in command) or "gatehouse" in str(command):
            rules = [*rules, f"allow read {BUILD}"]
        lines = [word for rule in rules for word in ("--rule", rule)]
        return [BINARY, "run", "--isolation", ISOLATION, *lines, *flags, "--", *command]

    def run(self, *command, rules=(), flags=(), **options):
        """Runs a command supervised, to its end. Whatever would be asked is refused."""
        return self.native(*self.run_words(command, rules, ["--on-ask", "deny", *flags]), **options)

    def start(self, *command, rules=(), flags=(), **options):
        """Starts a supervised command whose requests wait."""
        return self.spawn(*self.run_words(command, rules, flags), **options)

    def finish(self, child, status=0):
        stdout, stderr = child.communicate(timeout=TIMEOUT)
        assert status in (None, child.returncode), f"exit {child.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(child.args, child.returncode, stdout, stderr)

    def pending(self, count=1):
        """Waits until that many requests wait, and returns all that do."""
        def enough():
            waiting = self.json("pending", "--wait")
            return len(waiting) >= count and waiting
        return until(enough, f"{count} requests")

    def descriptors(self, pid):
        """How many it has, less the history's: that is opened once more soon after the start."""
        count = 0
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                count += not os.readlink(link).startswith(str(self.state))
        return count

    def own_processes(self, supervisor):
        """A supervisor's id and those of its helpers, its launcher and the sandbox's init."""
        found = [supervisor]
        for pid in found:
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                found += [child for child in children.read_text().split()
                          if Path(f"/proc/{child}/comm").read_text().startswith("gatehouse")]
        return found

    def log(self, *filters):
        return self.json("log", *filters)

    def asked(self):
        """The decisions that were, or would have been, questions."""
        return [e for e in self.log() if e.get("by") in ("person", "timeout", "unattended")]
