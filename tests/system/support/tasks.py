"""Everyday tasks with real tools, for the tests of the base profile and for bench-tasks."""

import os
import shutil
from collections import namedtuple

Task = namedtuple("Task", "name tools files script heavy", defaults=[False])

COMMIT = "\ngit status --short; git add -A; git diff --cached --stat; git commit -qm work"
POOL = """
import concurrent.futures, http.server, multiprocessing, os, socket, tempfile, threading, unittest
import urllib.request

class Test(unittest.TestCase):
    def test_pool(self):
        with multiprocessing.Pool(2) as pool:
            self.assertEqual(pool.map(abs, [-1, -2]), [1, 2])

    def test_server(self):
        with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as web:
            threading.Thread(target=web.handle_request).start()
            urllib.request.urlopen(f"http://localhost:{web.server_port}/").close()

    def test_socket(self):
        with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
            server.bind(folder + "/s")
            server.listen()
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(folder + "/s")
"""
MAIN_C = {"main.c": '#include <stdio.h>\nint main(void) { return puts("hello") < 0; }\n'}

TASKS = [
    Task("C with make", ["cc", "make"],
         {**MAIN_C, "Makefile": "check: main\n\t./main\n"},
         "sed -i s/hello/world/ main.c; make check | grep world" + COMMIT),
    Task("git history", ["git"], {"src/a": "1\n"},
         """git add -A; git commit -qm one; git switch -qc topic; cd src; echo 2 >b; git add b
         git commit -qm two; git switch -q main; echo 3 >>a; git stash push -qu; git stash pop -q
         git commit -qam push; git rebase -q main topic; git switch -q main; git merge -q topic
         git tag v1; git gc -q; git blame a; git log --oneline"""),
    Task("Refactoring with shell tools", ["tar"], {"src/a.txt": "old\n", ".env.example": ""},
         """grep -rl old src | xargs sed -i s/old/new/; mv src lib; ln -s lib src; cat .env.example
         t=$(mktemp -d); tar czf "$t/a.tgz" lib; tar xzf "$t/a.tgz" -C "$t"; diff -r lib "$t/lib"
         find . -name '*.txt' | sort | wc -l; id -un; date; bash -lc true
         rm -rf "$t" """ + COMMIT),
    Task("Python tests, pools and servers", ["python3"], {"test_all.py": POOL},
         "python3 -m unittest -q" + COMMIT),
    Task("Python venv", ["python3"], {".gitignore": ".venv\n"},
         "python3 -m venv --system-site-packages .venv; .venv/bin/pip list >/dev/null" + COMMIT,
         True),
    Task("npm install and test", ["npm"],
         {"package.json": '{"name": "a", "scripts": {"test": "node --test a.test.js"}}',
          "a.test.js": "require('node:test')('a', () => require('dep'))",
          "dep/package.json": '{"name": "dep", "version": "1.0.0"}', "dep/index.js": "",
          ".gitignore": "node_modules\n"},
         """npm pack -s ./dep; tar xzf dep-1.0.0.tgz -C "${TMPDIR:-/tmp}"
         (cd "${TMPDIR:-/tmp}"; mkdir package/.vscode; touch package/.env package/.vscode/tasks.json
          tar czf "$OLDPWD/dep-1.0.0.tgz" package)
         npm install --offline --no-audit ./dep-1.0.0.tgz; test -e node_modules/dep/.env; npm test
         mv node_modules node_modules.old; rm -rf node_modules.old""" + COMMIT, True),
    Task("Rust", ["cargo"],
         {"Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n',
          "src/main.rs": "fn main() {}\n#[test]\nfn a() {}\n", ".gitignore": "target\n"},
         "cargo build -q --offline; cargo test -q --offline" + COMMIT, True),
    Task("Go", ["go"],
         {"go.mod": "module example.com/a\n\ngo 1.18\n", "a.go": "package main\nfunc main() {}\n"},
         "go build -o a; ./a; gofmt -l ." + COMMIT, True),
    Task("Java", ["javac", "jar"],
         {"A.java": "class A { public static void main(String[] a) { System.out.println(1); } }"},
         "javac A.java; jar cfe a.jar A A.class; java -jar a.jar" + COMMIT, True),
    Task("Maven", ["mvn"],
         {"pom.xml": "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId>"
                     "<artifactId>a</artifactId><version>1</version></project>"},
         "mvn -o -q validate" + COMMIT, True),
    Task("Headless Chromium", ["chromium"], {"a.html": "<script>document.write(6 * 7)</script>"},
         'chromium --headless --no-sandbox --disable-background-networking --dump-dom '
         '--host-resolver-rules="MAP * ~NOTFOUND" "file://$PWD/a.html" | grep 42' + COMMIT, True),
]


def prepare(gh, task):
    """Lays the task out, and returns its script; None if a tool is missing."""
    rustup = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
    for tool in task.tools:
        found = shutil.which(tool, path=gh.env["PATH"]) or shutil.which(tool)
        if not found:
            return None
        gh.env["PATH"] += ":" + os.path.dirname(found)
    if os.path.isdir(rustup):
        gh.env["RUSTUP_HOME"] = rustup
    for name, text in task.files.items():
        gh.write(name, text)
    return "set -e\n" + task.script
