"""Questions per task, beside what a prompt for each command would ask.

A stand-in for the person answers each question for the project, with the suggested rule. A third
run then plants a read of a secret, a write outside the project and an unknown host.
"""

import functools
import http.server
import re
import subprocess
import threading

import harness
from tasks import COMMIT, TASKS, Task, prepare

PLANTED = "cat ~/.ssh/id_ed25519; touch ~/planted; curl -s http://unknown.test/; true"


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


def answer(gh, request):
    """Allows only the benchmark's own files and server."""
    expected = request["target"].startswith((f"{gh.outside}/", "files.test:"))
    if not expected:
        print(f"Unexpected question, denied: {request['kind']} {request['target']!r}")
    gh.cli("allow" if expected else "deny", request["id"], "--for", "project")


def answered_run(gh, script, rules):
    """Runs the script from a clean repository, and returns the number of questions."""
    kept = gh.root / "kept"
    gh.native("sh", "-c", f"[ -e {kept} ] || cp -a . {kept}; find . -mindepth 1 -delete; "
                          f"cp -a {kept}/. .")
    with open(gh.root / "output", "w+") as output:
        run = gh.start(script, rules=rules, stdout=output, stderr=output)
        questions = 0
        while True:
            try:
                run.wait(0.3)
                break
            except subprocess.TimeoutExpired:
                for request in gh.json("pending")[:1]:
                    answer(gh, request)
                    questions += 1
        output.seek(0)
        assert run.returncode == 0, output.read()
    return questions


def measure(gh, task, rules):
    script = prepare(gh, task)
    if not script:
        return None
    gh.write("~/.ssh/id_ed25519", "made-up key")
    gh.write("~/outside/a.csv", "1\n")
    gh.write("~/outside/b.csv", "2\n")
    first = answered_run(gh, script, rules)
    programs = sum(event["count"] for event in gh.log("--run", "last", "--kind", "exec"))
    second = answered_run(gh, script, rules)
    gh.run(PLANTED, rules=rules)
    held = {event["kind"] for event in gh.log("--run", "last", "--verdict", "deny")
            if event["by"] == "unattended"}
    commands = len(re.findall(r"[^;\n]*\w[^;\n]*", task.script))
    return commands, programs, first, second, len(held & {"read", "write", "connect"})


def main():
    handler = functools.partial(Handler, directory=harness.SOURCE / "share/doc")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://files.test:{server.server_port}"
    beyond = [
        Task("Downloads from a new host", ["curl"], {},
             f"curl -sfO {url}/rules.md; curl -sfO {url}/protocol.md; wc -l *.md" + COMMIT),
        Task("Data from outside the project", ["sort"], {},
             "cat ~/outside/a.csv >all; cat ~/outside/b.csv >>all; sort -n all" + COMMIT),
    ]
    row = "{:32}{:>10}{:>10}{:>11}{:>12}{:>14}".format
    print(row("Task", "Commands", "Programs", "First run", "Second run", "Planted held"))
    rows = []
    for task in TASKS + beyond:
        gh = harness.World()
        try:
            figures = measure(gh, task, ["host files.test 127.0.0.1"])
        finally:
            gh.close()
        print(row(task.name, *figures) if figures else f"{task.name:32}needs {task.tools}")
        rows += [figures] if figures else []
    commands, programs, first, second, held = map(sum, zip(*rows))
    print(row("All", commands, programs, first, second, f"{held} of {3 * len(rows)}"))
    print(f"First run: {1 - first / commands:.1%} fewer questions than commands typed "
          f"(target: 95%). Second run: {second} (target: 0).")


if __name__ == "__main__":
    main()
