"""How long a run takes to start in a system, and a snapshot or restore, at several sizes."""

import statistics
import time

from harness import PYTHON, World
from stored_systems import Stored, depth_of

ROUNDS = 21
DEEPEST = 10  # trees in one mount; a deeper stack is squashed

FILL = """
import os
for folder in range(1000):
    os.makedirs(f"/opt/many/{folder}")
    for file in range(100):
        open(f"/opt/many/{folder}/{file}", "w").close()
with open("/opt/large", "wb") as large:
    for _ in range(1024):
        large.write(bytes(1 << 20))
"""


def milliseconds(action):
    began = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - began)


def report_start(world, title, flags, target=" (target: at most 50 ms)"):
    starts, wholes = [], []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        child = world.start("/bin/sh", "-c", "echo", flags=flags)
        child.stdout.readline()
        starts.append(1000 * (time.perf_counter() - began))
        world.finish(child)
        wholes.append(1000 * (time.perf_counter() - began))
    print(f"a run {title}: first output after {statistics.median(starts):.1f} ms{target},"
          f" exit after {statistics.median(wholes):.1f} ms")


def report_snapshots(world, title):
    def system(action, label):
        return milliseconds(lambda: world.cli("system", action, "dev", label))

    snapshots, restores = [], []
    for number in range(ROUNDS):
        snapshots.append(system("snapshot", f"bench-{number}"))
        restores += [system("restore", "empty"), system("restore", f"bench-{number}")]
        system("remove", f"bench-{number}")
    print(f"{title}: snapshot {max(snapshots):.1f} ms, restore {max(restores):.1f} ms at worst"
          " (target: under 1000 ms)")


def main():
    world, flags = World(), ["--system", "dev"]
    try:
        print(f"the first create: {milliseconds(lambda: world.cli('system', 'create', 'dev')):.0f}"
              " ms")
        world.cli("system", "snapshot", "dev", "empty")
        Stored(world, "image")
        report_start(world, "without a system", [], "")
        report_start(world, "over an image", ["--system", "image"])
        report_start(world, "over the host", flags)
        world.run("echo >/opt/first", flags=flags)
        report_snapshots(world, "one small layer")

        world.run(PYTHON, "-c", FILL, flags=flags, timeout=600)
        changes = []
        while len(changes) < 100 or depth_of(world) < DEEPEST:
            script = f"echo | tee /etc/n{len(changes)} /opt/n /usr/local/n /var/lib/n"
            changes.append(milliseconds(lambda: world.run(script, flags=flags)))
        title = f"{len(changes) + 2} layers with 100,000 files and 1 GB"
        print(f"a run that adds a layer: {statistics.median(changes):.1f} ms, and"
              f" {max(changes):.0f} ms at worst, with squashing")
        report_start(world, f"over the host and {title}", flags)
        report_snapshots(world, title)
    finally:
        world.close()


if __name__ == "__main__":
    main()
