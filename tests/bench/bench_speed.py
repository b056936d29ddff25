"""What supervision costs on real work, beside the floor and other sandboxes, in one run.

timing.py has the method. BENCH_OTHER names another build of gatehouse to measure beside this one.
"""

import json
import os
import shutil
import subprocess

from harness import BINARY, BUILD, World, proportional_mb
from timing import may_run_agents, measure, picked, print_row, print_times, ratio

HEADERS = "stdio stdlib string unistd pthread signal fcntl errno math time sys/socket sys/stat"


def prepare(gh):
    for i in range(40):
        includes = "".join(f"#include <{name}.h>\n" for name in HEADERS.split())
        body = "".join(f"int f{i}_{j}(int x) {{ return printf(\"%d\", x * {j}); }}\n"
                       for j in range(20))
        gh.write(f"c/f{i}.c", includes + body)
    gh.write("c/Makefile", "CFLAGS = -O2\nall: $(patsubst %.c,%.o,$(wildcard *.c))\n")
    for i in range(18000):
        gh.write(f"tree/{i // 900}/{i // 30}/{i}.txt", f"line {i}\n" * 400)
    gh.native("tar", "cf", "part.tar", *[f"tree/{i}" for i in range(10)])
    gh.native("cp", "-r", BUILD / "packages", "app")
    gh.native("git", "add", "tree")
    gh.native("git", "-c", "gc.auto=0", "commit", "-qm", "Tree")


EXECS = "i=0; while [ $i -lt %d ]; do /bin/true; i=$((i + 1)); done"
SEARCH = ["rg", "-c", "line 17999"]
INSTALL = ("npm ci --offline --no-update-notifier --ignore-scripts --no-audit --cache cache"
           " && rm -r node_modules")
WORK = {  # the command, the script that clears up after it, and how many turns make a round
    "start-up": (["true"], "", 10),
    "C build": (["make", "-sj2", "-C", "c"], "rm -f c/*.o", 1),
    "ripgrep": ([*SEARCH, "tree"], "", 3),
    "git status": (["git", "status", "--short", "tree"], "", 2),
    # ext4 is slow to make files where many have just been deleted, so these are only moved.
    "tar extract": (["tar", "xf", "part.tar", "--one-top-level=out"],
                    "[ ! -d out ] || mv out $(mktemp -d ~/old.XXXXXX)", 1),
    "npm install": (["sh", "-c", f"cd app && {INSTALL}"], "rm -rf app/node_modules", 1),
    "1000 execs": (["sh", "-c", EXECS % 1000], "", 1),
}
TARGETS = [("C build", "traced", "native", 1.15), ("ripgrep", "traced", "native", 2.5),
           ("tar extract", "traced", "native", 3.5), ("npm install", "traced", "native", 1.6),
           ("start-up", "traced", "bubblewrap", 3), ("C build", "traced", "floor", 1.1),
           ("ripgrep", "traced", "floor", 1.25), ("C build", "walled", "native", 1.1),
           ("ripgrep", "walled", "native", 1.35), ("ripgrep", "traced", "a tenth", 10),
           ("1000 execs", "traced", "a tenth", 10)]
TENTHS = {  # of the work above
    "ripgrep": [*SEARCH, "tree/18", "tree/19"],
    "1000 execs": ["sh", "-c", EXECS % 100],
}


def ways(gh):
    run = [BINARY, "run", "--on-ask", "deny"]
    settings = gh.write("~/srt.json", json.dumps({
        "network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": [".", str(gh.home)], "denyWrite": []}}))
    every = {
        "native": [],
        "floor": [BUILD / "tests/bench/floor"],
        "traced": [*run, "--"],
        "in agent": [*run, "--rule", "agent some-agent", "--"],  # more calls are trapped
        "walled": [*run, "--reads", "walled", "--"],
        "other": [os.environ.get("BENCH_OTHER", ""), *run[1:], "--"],
        "bubblewrap": ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc",
                       "/proc", "--tmpfs", "/tmp", "--bind", gh.home, gh.home],
        "srt": ["srt", "--settings", settings, "--"],
        "codex": ["codex", "sandbox", "-c", "sandbox_mode=workspace-write", "--"],
    }
    found = {name: way for name, way in picked(every, "BENCH_WAYS").items()
             if not way or shutil.which(way[0], path=gh.env["PATH"])}
    if "codex" in found and not may_run_agents():
        print("codex is a real agent, so it is run only as an ordinary user with no network but "
              "loopback")
        del found["codex"]
    return found


def idle_memory(gh):
    run = gh.start("echo up; cat", stdin=subprocess.PIPE)
    run.stdout.readline()
    # Any run that lasts has read its rules a second time.
    gh.cli("rules", "add", "allow connect example.com")
    return proportional_mb(gh.own_processes(run.pid))


def main():
    # --reads walled needs a home outside the temporary folders.
    gh = World(under=BUILD)
    gh.env["PATH"] += ":" + os.environ.get("BENCH_PATH", os.environ["PATH"])
    if os.geteuid() == 0:  # nobody else may look into the helpers
        print(f"an idle run, helpers included: {idle_memory(gh):.1f} MB proportional (target 20)")
    prepare(gh)
    every = ways(gh)
    print_row("", every)
    results = {}
    for work, (command, clearing, turns) in picked(WORK, "BENCH_WORK").items():
        commands = {name: [*way, *command] for name, way in every.items()}
        if work in TENTHS and "traced" in every:
            commands["a tenth"] = [*every["traced"], *TENTHS[work]]
        results[work] = measure(gh, commands, turns, lambda: gh.native("sh", "-c", clearing))
        print_times(work, results[work], every, as_ratios=work != "start-up")
    for work, way, base, most in TARGETS:
        if work in results:
            print(f"{work}, {way} over {base}: {ratio(results[work], way, base):.2f} "
                  f"(target {most})")
    gh.close()


if __name__ == "__main__":
    main()
