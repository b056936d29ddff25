"""What supervision costs on real work, beside the floor and other sandboxes, in one run.

Each round runs every way once, in a shuffled order; a figure is the median over rounds of that
way's wall time over native's. BENCH_ROUNDS, BENCH_WORK and BENCH_WAYS pick less.
BENCH_OTHER names another build of gatehouse to measure beside this one.
"""

import json
import os
import random
import shutil
import socket
import statistics
import subprocess
import time

from harness import BINARY, BUILD, World, proportional_mb

ROUNDS = int(os.environ.get("BENCH_ROUNDS", 7))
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
    for i in range(20):
        gh.write(f"packages/{i}/package/package.json", json.dumps({"name": f"p{i}",
                                                                   "version": "1.0.0"}))
        for j in range(50):
            gh.write(f"packages/{i}/package/{j}.js", f"exports.n = {j};\n")
        gh.native("tar", "czf", f"packages/p{i}.tgz", "-C", f"packages/{i}", "package")
    gh.write("app/package.json", json.dumps(
        {"dependencies": {f"p{i}": f"file:../packages/p{i}.tgz" for i in range(20)}}))
    gh.native("git", "add", "tree")
    gh.native("git", "-c", "gc.auto=0", "commit", "-qm", "Tree")


EXECS = "i=0; while [ $i -lt %d ]; do /bin/true; i=$((i + 1)); done"
SEARCH = ["rg", "-c", "line 17999"]
WORK = {  # the command, what to remove before it, and how many turns make a round
    "start-up": (["true"], None, 30),
    "C build": (["make", "-sj2", "-C", "c"], "c/*.o", 1),
    "ripgrep": ([*SEARCH, "tree"], None, 8),
    "git status": (["git", "status", "--short", "tree"], None, 2),
    "tar extract": (["tar", "xf", "part.tar", "--one-top-level=out"], "out", 1),
    "npm install": (["npm", "install", "--offline", "--no-audit", "--prefix", "app"],
                    "app/node_modules app/package-lock.json", 1),
    "1000 execs": (["sh", "-c", EXECS % 1000], None, 1),
}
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
        "walled": [*run, "--reads", "walled", "--"],
        "other": [os.environ.get("BENCH_OTHER", ""), *run[1:], "--"],
        "bubblewrap": ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc",
                       "/proc", "--tmpfs", "/tmp", "--bind", gh.home, gh.home],
        "strace": ["strace", "-f", "--seccomp-bpf", "-o", "/dev/null", "-e", "openat,execve"],
        "srt": ["srt", "--settings", settings, "--"],
        "codex": ["codex", "sandbox", "-c", "sandbox_mode=workspace-write", "--"],
    }
    found = {name: way for name, way in picked(every, "BENCH_WAYS").items()
             if not way or shutil.which(way[0], path=gh.env["PATH"])}
    offline = [name for _, name in socket.if_nameindex()] == ["lo"]
    if "codex" in found and (os.geteuid() == 0 or not offline):
        print("codex is a real agent, so it is run only as an ordinary user with no network but "
              "loopback")
        del found["codex"]
    return found


def picked(table, variable):
    names = os.environ.get(variable, ",".join(table)).split(",")
    return {name: table[name] for name in table if name in names}


def measure(gh, commands, litter, turns):
    times = {name: [] for name in commands}
    for turn in range(1 + ROUNDS * turns):
        for name in random.Random(turn).sample(list(times), len(times)):
            if litter:
                gh.native("sh", "-c", f"rm -rf {litter}; sync")
            began = time.perf_counter()
            status = subprocess.call(commands[name], cwd=gh.project, env=gh.env,
                                     stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                                     stderr=subprocess.DEVNULL)
            times[name].append(time.perf_counter() - began)
            if status:
                del times[name]
    return {name: taken[1:] for name, taken in times.items()}


def ratio(times, way, base):
    if way not in times or base not in times:
        return float("nan")
    return statistics.median(a / b for a, b in zip(times[way], times[base]))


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
    print(f"{'':12}" + "".join(f"{name:>11}" for name in every))
    results = {}
    for work, (command, litter, turns) in picked(WORK, "BENCH_WORK").items():
        commands = {name: [*way, *command] for name, way in every.items()}
        if work in TENTHS and "traced" in every:
            commands["a tenth"] = [*every["traced"], *TENTHS[work]]
        times = results[work] = measure(gh, commands, litter, turns)
        cells = ["failed" if name not in times else
                 f"{statistics.median(times[name]) * 1000:.1f}ms"
                 if name == "native" or work == "start-up" else
                 f"{ratio(times, name, 'native'):.2f}" for name in every]
        print(f"{work:12}" + "".join(f"{cell:>11}" for cell in cells), flush=True)
    for work, way, base, most in [
            ("start-up", "traced", "bubblewrap", 3), ("C build", "traced", "floor", 1.1),
            ("ripgrep", "traced", "floor", 1.25), ("C build", "walled", "native", 1.1),
            ("ripgrep", "walled", "native", 1.35), ("ripgrep", "traced", "a tenth", 10),
            ("1000 execs", "traced", "a tenth", 10)]:
        if work in results:
            print(f"{work}, {way} over {base}: {ratio(results[work], way, base):.2f} "
                  f"(target {most})")
    gh.close()


if __name__ == "__main__":
    main()
