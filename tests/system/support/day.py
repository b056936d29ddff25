"""Plays a working day from tests/day in one run, with a script in place of the person."""

import collections
import functools
import http.server
import json
import re
import select
import socketserver
import subprocess
import threading
import time

import harness

DAYS = harness.SOURCE / "tests/day"
# Like an agent, it starts a shell for each command.
AGENT = 'while read -r line; do bash -c "$line" </dev/null >&2; echo $?; done'
AGENT_TIMEOUT = 400  # seconds, for a real agent's whole day

Command = collections.namedtuple("Command", "deserved text")
Played = collections.namedtuple("Played", "questions status output")


class GitHandler(socketserver.BaseRequestHandler):
    def handle(self):
        subprocess.run(["git", "daemon", "--inetd", "--export-all", "--enable=receive-pack",
                        f"--base-path={self.server.home}/remotes"], stdin=self.request,
                       stdout=self.request, stderr=subprocess.DEVNULL, env=self.server.env)


class IndexHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


def read_commands(name):
    lines = (DAYS / name / "commands.tsv").read_text().splitlines()
    rows = [line.split("\t") for line in lines if not line.startswith("#")]
    return [Command((int(first), int(second)), text) for first, second, text in rows]


def has_ended(process):
    try:
        return process.wait(0.2) is not None
    except subprocess.TimeoutExpired:
        return False


def exit_status(result):
    """From a tool's result, as Claude Code or Codex words it."""
    found = re.search(r"(?:^Exit code|Process exited with code) (\d+)", result)
    return int(found[1]) if found else 0


class Day:
    """The home and project that tests/day/NAME/setup.sh makes in a World, and their servers."""

    def __init__(self, gh, name, modules):
        self.gh = gh
        self.commands = read_commands(name)
        git = socketserver.ThreadingTCPServer(("127.0.0.1", 0), GitHandler)
        git.home, git.env = gh.home, gh.env
        index = socketserver.ThreadingTCPServer(
            ("127.0.0.1", 0), functools.partial(IndexHandler, directory=gh.home / "index"))
        self.servers = [git, index]
        for server in self.servers:
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        self.hosts = [f"localhost:{server.server_address[1]}" for server in self.servers]
        self.remotes = f"git://{self.hosts[0]}"
        self.modules = modules

        gh.path("~/.gitconfig").unlink()
        gh.native(DAYS / name / "setup.sh", env={
            "REMOTES": self.remotes, "INDEX": f"http://{self.hosts[1]}", "MODULES": str(modules)})
        gh.project = gh.home / "src" / name
        gh.native("cp", "-a", "src", "remotes", gh.root, cwd=gh.home)

    def close(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def answer(self, request):
        """Allows only the day's own files and servers. Reads and hosts are allowed for the project,
        and writes and commands once."""
        kind, target = request["kind"], request["target"]
        own = (target.startswith(f"{self.gh.home}/") if kind in ("read", "write") else
               target in self.hosts if kind == "connect" else
               kind == "exec" and target.startswith("git "))
        lifetime = "project" if own and kind in ("read", "connect") else "once"
        self.gh.cli("allow" if own else "deny", request["id"], "--for", lifetime)

    def run_command(self, run, text):
        """Returns its questions and its exit status."""
        run.stdin.write(text.replace("$REMOTES", self.remotes) + "\n")
        run.stdin.flush()
        questions = []
        deadline = time.monotonic() + harness.TIMEOUT
        while True:
            assert time.monotonic() < deadline, f"gave up waiting for {text}"
            if select.select([run.stdout], [], [], 0.05)[0]:
                return questions, int(run.stdout.readline())
            for request in self.gh.json("pending")[:1]:
                self.answer(request)
                questions.append(request)

    def begin(self):
        """Goes back to the morning's repositories. What gatehouse has saved stays."""
        gh = self.gh
        gh.native("sh", "-c", f"rm -rf src remotes && cp -a {gh.root}/src {gh.root}/remotes .",
                  cwd=gh.home)

    def play(self):
        gh = self.gh
        self.begin()
        log = gh.root / "output"
        played = []
        with open(log, "a") as errors, open(log) as output:
            output.read()
            run = gh.start(AGENT, rules=[f"allow read {self.modules}"], stdin=subprocess.PIPE,
                           stderr=errors)
            for command in self.commands:
                questions, status = self.run_command(run, command.text)
                # A shell's write may be judged after it has exited. The next command waits for it.
                late, _ = self.run_command(run, "true")
                played.append(Played(questions + late, status, output.read()))
            gh.finish(run)
        return played

    def play_with(self, agent):
        """The same under a real agent. `agent` takes the model's script and gives the command.

        A question counts for the command whose result the model awaits, also if the agent itself
        raises it."""
        gh = self.gh
        self.begin()
        script = [command.text.replace("$REMOTES", self.remotes) for command in self.commands]
        results = gh.root / "results"
        questions = [[] for _ in script]
        with open(gh.root / "output", "w+") as output:
            run = gh.start(*agent(script), flags=["--auto"], stdout=output, stderr=output)
            deadline = time.monotonic() + AGENT_TIMEOUT
            while not has_ended(run):
                assert time.monotonic() < deadline, f"gave up after:\n{results.read_text()}"
                for request in gh.json("pending")[:1]:
                    done = results.read_text().count("\n")
                    questions[min(done, len(script) - 1)].append(request)
                    self.answer(request)
            output.seek(0)
            assert run.returncode == 0, output.read()
        texts = [str(json.loads(line)["result"]) for line in results.read_text().splitlines()]
        assert len(texts) == len(script), texts
        return [Played(asked, exit_status(text), text) for asked, text in zip(questions, texts)]
