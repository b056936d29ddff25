"""The dashboard over 50 real runs with 5,000 waiting requests, each in a group of its own, and
over a timeline of 10,000 steps."""

import fcntl
import os
import re
import select
import statistics
import struct
import termios
import time

from harness import BINARY, TIMEOUT, World, probe
from queueing import children

RUNS, EACH, SAMPLES, IDLE_SECONDS = 50, 100, 40, 10
STEPS = 10000


class Dashboard:
    def __init__(self, world):
        self.terminal, theirs = os.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        self.child = world.spawn(BINARY, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)

    def read_until(self, wanted):
        seen, deadline = b"", time.monotonic() + TIMEOUT
        while wanted not in seen:
            left = deadline - time.monotonic()
            assert left > 0 and select.select([self.terminal], [], [], left)[0], f"no {wanted}"
            seen = seen[-100:] + os.read(self.terminal, 65536)

    def drain(self, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            if select.select([self.terminal], [], [], left)[0]:
                os.read(self.terminal, 65536)

    def repaint(self):
        """The whole screen's bytes."""
        self.drain(0.1)
        os.write(self.terminal, b"\x0c")
        seen = b""
        while b"? help" not in seen:
            seen += os.read(self.terminal, 65536)
        return seen

    def time_ms(self, act, wanted):
        self.drain(0.05)
        start = time.perf_counter()
        act()
        self.read_until(wanted)
        return (time.perf_counter() - start) * 1000

    def keys_ms(self, key):
        """The cursor's row is drawn in reverse video."""
        return [self.time_ms(lambda: os.write(self.terminal, key), b"7m") for _ in range(SAMPLES)]

    def pids(self):
        """The dashboard and its hub."""
        return [self.child.pid, *children(self.child.pid)]

    def memory_mb(self):
        lines = [line.split() for pid in self.pids() for line in open(f"/proc/{pid}/status")]
        return sum(int(line[1]) for line in lines if line[0] == "VmHWM:") / 1024

    def idle_percent(self):
        def used_ns():
            return sum(int(open(f"/proc/{pid}/task/{task}/schedstat").read().split()[0])
                       for pid in self.pids() for task in os.listdir(f"/proc/{pid}/task"))
        self.drain(1)
        before = used_ns()
        self.drain(IDLE_SECONDS)
        return (used_ns() - before) / 1e7 / IDLE_SECONDS


def ask(run, count):
    run.stdin.write(f"{count}\n")
    run.stdin.flush()


def report(what, figure, target):
    print(f"{what:<44}{figure:<36}target {target}", flush=True)


def spread(samples):
    return f"median {statistics.median(samples):.1f} ms, worst {max(samples):.1f} ms"


def measure(world):
    for number in range(EACH + SAMPLES):
        (world.outside / str(number)).mkdir()
    runs = [world.start(probe("many_writes"), world.outside, stdin=-1) for _ in range(RUNS)]
    board = Dashboard(world)
    board.drain(3)
    report(f"idle, {RUNS} runs", f"{board.idle_percent():.2f}% of a core", "under 0.5%")
    for run in runs:
        ask(run, EACH)
    total = RUNS * EACH
    board.read_until(b"(%d waiting)" % total)
    report(f"idle, {total} waiting", f"{board.idle_percent():.2f}% of a core", "under 0.5%")
    report("key to repaint", spread(board.keys_ms(b"j")), "under 30 ms")
    # The title is written after the frame that holds the request.
    requests = [board.time_ms(lambda: ask(runs[0], 1), b"(%d waiting)" % (total + 1 + number))
                for number in range(SAMPLES)]
    report("system call to screen", spread(requests), "under 50 ms")
    report("peak memory of the dashboard and its hub", f"{board.memory_mb():.1f} MB", "under 40 MB")
    os.write(board.terminal, b"2")
    report(f"key to repaint, among {RUNS} runs", spread(board.keys_ms(b"j")), "under 30 ms")


def measure_timeline(world):
    """Every tenth step is refused something, and the run goes on while it is measured."""
    world.start(f"""
        for n in $(seq {STEPS // 10}); do
            for m in 1 2 3 4 5 6 7 8 9; do touch file$m; done
            touch ~/outside/$n 2>/dev/null
        done
        echo done; while sleep 0.1; do touch file1; done""",
                flags=["--on-ask", "deny"]).stdout.readline()
    board = Dashboard(world)
    board.read_until(b"working")
    start = time.perf_counter()
    os.write(board.terminal, b"2")
    board.read_until(b"so far")
    while not re.search(rb"\d{5} steps (?!so)", board.repaint()):
        pass
    report(f"reading {STEPS} steps", f"{time.perf_counter() - start:.1f} s", "none")
    os.write(board.terminal, b"\r")
    for name, key in ("move", b"k"), ("page", b"\x02"), ("next notable", b"n"):
        report(f"key to repaint, {STEPS} steps: {name}", spread(board.keys_ms(key)), "under 30 ms")
    report("peak memory of the dashboard and its hub", f"{board.memory_mb():.1f} MB", "none")


def main():
    for part in measure, measure_timeline:
        world = World()
        try:
            part(world)
        finally:
            world.close()


main()
