"""What the undo journal costs: in a large tree, and on many changes."""

import statistics
import subprocess
import time

from harness import World

ROUNDS = 5


def populate(folder, count, lines):
    for number in range(count):
        path = folder / f"d{number // 100}" / f"f{number}"
        if number % 100 == 0:
            path.parent.mkdir(parents=True)
        path.write_text(f"{number}\n" * lines)


def seconds(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def tree_costs(count):
    """Milliseconds for a run that changes one file, and for a checkpoint after one change."""
    world = World()
    try:
        populate(world.project, count, 0)
        starts = [seconds(lambda: world.run("echo x >d0/f0")) for _ in range(3 * ROUNDS)]
        child = world.start("while read line; do echo x >d0/f0; echo; done", stdin=subprocess.PIPE)
        checkpoints = []
        for _ in range(3 * ROUNDS):
            child.stdin.write("\n")
            child.stdin.flush()
            child.stdout.readline()
            checkpoints.append(seconds(lambda: world.cli("checkpoint", "last")))
        world.finish(child)
        return 1000 * statistics.median(starts), 1000 * statistics.median(checkpoints)
    finally:
        world.close()


def overhead(world, scripts):
    def work(rules):
        return sum(seconds(lambda: world.run(script, rules=rules)) for script in scripts)
    pairs = [(work([]), work(["undo off"])) for _ in range(ROUNDS)]
    return (100 * (statistics.median(on / off for on, off in pairs) - 1),
            statistics.median(off for _, off in pairs))


def main():
    small, large = tree_costs(100), tree_costs(100_000)
    for name, few, many in zip(("start-up and one change", "checkpoint"), small, large):
        print(f"{name}: {few:.1f} ms among 100 files, {many:.1f} ms among 100,000"
              " (target: the same)")
    world = World()
    try:
        populate(world.outside / "tree", 10_000, 200)
        world.native("tar", "-cf", "tree.tar", "-C", world.outside, "tree")
        for name, scripts in (("one run", ["tar -xf tree.tar && rm -r tree"]),
                              ("two runs", ["tar -xf tree.tar", "rm -r tree"])):
            percent, base = overhead(world, scripts)
            print(f"journal on extracting and deleting 10,000 files in {name}: {percent:+.0f}%"
                  f" of {base:.2f} s (target: at most +25%)")
    finally:
        world.close()


if __name__ == "__main__":
    main()
