"""How much history is added by searching the same files again and again."""

import shutil
import sys

from harness import World

FILES, SEARCHES, TARGET_MB = 2277, 200, 3


def history_bytes(world):
    return sum(path.stat().st_size for path in world.state.glob("audit.db*"))


def main():
    ripgrep = shutil.which("rg") or sys.exit("bench-reads needs ripgrep")
    world = World()
    try:
        for number in range(FILES):
            world.write(f"src/package-{number // 5}/module-{number}.js", "nothing to find\n")
        world.run("true")
        before = history_bytes(world)
        world.run(f"for i in $(seq {SEARCHES}); do {ripgrep} needle .; done; true", timeout=600)
        added = history_bytes(world) - before
        totals, = world.json("sql", "SELECT count(*) AS rows, sum(count) AS reads FROM events"
                                    " WHERE run = 2 AND kind = 'read'")
        world.cli("verify")
    finally:
        world.close()
    assert totals["reads"] >= FILES * SEARCHES
    print(f"{SEARCHES} ripgreps over {FILES} files: {totals['reads']} reads in {totals['rows']} "
          f"rows add {added / 1e6:.2f} MB (target: {TARGET_MB} MB or less)")


if __name__ == "__main__":
    main()
