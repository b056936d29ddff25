"""What supervision costs a real agent's whole session, against the scripted model.

The model answers at once, so this is the worst case: a real one adds its seconds to both sides.
BENCH_OTHER names another build of gatehouse to measure beside this one.
"""

import json
import os
import subprocess

from harness import BINARY, BUILD, PYTHON, SUPPORT, World
from test_agents import AGENTS, claude, codex, gemini
from timing import may_run_agents, measure, picked, print_row, print_times, ratio

SESSION = ["git status --short", "ls -la", "cat main.c", "grep -rn hello --include=*.c .",
           "git log --oneline -3", "env sed -i s/hello/world/ main.c", "make main", "./main",
           "git diff", "git add main.c", "git commit -m 'Greet the world'", "git show --stat"]
WITHOUT_PROMPTS = {  # each agent's own option, for the runs that gatehouse does not start
    "claude": (claude, "--dangerously-skip-permissions"),
    "codex": (codex, "--dangerously-bypass-approvals-and-sandbox"),
    "gemini": (gemini, "--yolo"),
}


def ways(gh, command, option):
    run = ["run", "--auto", "--on-ask", "deny", "--", *command]
    every = {
        "native": [*command, option],
        "floor": [BUILD / "tests/bench/floor", *command, option],
        "gatehouse": [BINARY, *run],
        "hooks off": [BINARY, run[0], "--rule", "hooks off", *run[1:]],
        "bubblewrap": ["bwrap", "--unshare-all", "--share-net", "--ro-bind", "/", "/", "--dev",
                       "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--bind", gh.home, gh.home,
                       *command, option],
    }
    if "BENCH_OTHER" in os.environ:
        every["other"] = [os.environ["BENCH_OTHER"], *run]
    return picked(every, "BENCH_WAYS")


def measure_session(name, agent, option):
    gh = World()
    gh.env.update(PATH=f"{AGENTS}:{gh.env['PATH']}", SHELL="/bin/bash")
    gh.write("main.c", '#include <stdio.h>\nint main(void) { return puts("hello") < 0; }\n')
    gh.native("sh", "-c", "git add main.c && git commit -qm First && git tag first")
    script = gh.root / "script"
    script.write_text("\n".join(SESSION))
    model = gh.spawn(PYTHON, SUPPORT / "mock_model.py", script, "--log", gh.root / "results",
                     stderr=subprocess.DEVNULL)
    commands = ways(gh, agent(gh, f"http://127.0.0.1:{int(model.stdout.readline())}"), option)
    subjects = []

    def reset():
        subjects.append(gh.native("git", "log", "-1", "--format=%s").stdout)
        gh.native("sh", "-c", "git reset -q --hard first && rm -f main")

    try:
        times = measure(gh, commands, 1, reset)
        reset()
        assert set(subjects[1:]) == {"Greet the world\n"}, f"unfinished: {json.dumps(subjects)}"
        assert not gh.asked()
    finally:
        gh.close()
    print_row("", commands)
    print_times(name, times, commands)
    print(f"{name}, gatehouse over native: {ratio(times, 'gatehouse', 'native'):.2f} (target 1.15)")


def main():
    if not AGENTS.is_dir() or not may_run_agents():
        print("Skipped: this needs an ordinary user, and the agents from `make test-agents`")
        return
    for name, (agent, option) in picked(WITHOUT_PROMPTS, "BENCH_WORK").items():
        measure_session(name, agent, option)


if __name__ == "__main__":
    main()
