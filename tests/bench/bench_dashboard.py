"""The dashboard over 50 real runs with 5,000 waiting requests, each in a group of its own."""

import fcntl
import os
import select
import statistics
import struct
import termios
import time

from harness import BINARY, TIMEOUT, World, probe
from queueing import children

RUNS, EACH, SAMPLES, IDLE_SECONDS = 50, 100, 40, 10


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

    def time_ms(self, act, wanted):
        self.drain(0.05)
        start = time.perf_counter()
        act()
        self.read_until(wanted)
        return (time.perf_counter() - start) * 1000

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
    # The cursor's row is drawn in reverse video.
    keys = [board.time_ms(lambda: os.write(board.terminal, b"j"), b"7m") for _ in range(SAMPLES)]
    report("key to repaint", spread(keys), "under 30 ms")
    # The title is written after the frame that holds the request.
    requests = [board.time_ms(lambda: ask(runs[0], 1), b"(%d waiting)" % (total + 1 + number))
                for number in range(SAMPLES)]
    report("system call to screen", spread(requests), "under 50 ms")
    report("peak memory of the dashboard and its hub", f"{board.memory_mb():.1f} MB", "under 40 MB")


def main():
    world = World()
    try:
        measure(world)
    finally:
        world.close()


main()
