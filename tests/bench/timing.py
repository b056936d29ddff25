"""Times several ways of running the same work, in one run.

Each turn runs every way once, in a shuffled order, after one turn to warm up. A figure is the
median over turns of one way's wall time over another's. BENCH_ROUNDS, BENCH_WORK and BENCH_WAYS
pick less.
"""

import os
import random
import socket
import statistics
import subprocess
import time

ROUNDS = int(os.environ.get("BENCH_ROUNDS", 7))


def may_run_agents():
    """A real agent is run only as an ordinary user, with no network but loopback."""
    return os.geteuid() != 0 and [name for _, name in socket.if_nameindex()] == ["lo"]


def picked(table, variable):
    names = os.environ.get(variable, ",".join(table)).split(",")
    return {name: table[name] for name in table if name in names}


def measure(gh, commands, turns, reset):
    """The times of each command that never failed. reset is called before each run."""
    times = {name: [] for name in commands}
    for turn in range(1 + ROUNDS * turns):
        for name in random.Random(turn).sample(list(times), len(times)):
            reset()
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


def print_row(title, cells):
    print(f"{title:14}" + "".join(f"{cell:>11}" for cell in cells), flush=True)


def print_times(title, times, ways, as_ratios=True):
    print_row(title, ["failed" if way not in times else
                      f"{ratio(times, way, 'native'):.2f}" if as_ratios and way != "native" else
                      f"{statistics.median(times[way]) * 1000:.1f}ms" for way in ways])
