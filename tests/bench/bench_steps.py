"""What the two hooks around a tool call add to it, with a stand-in agent that calls them."""

import json

import stand_in_agent
from harness import World

STEPS, TARGET_MS = 300, 10

# Rounds alternate, so that both kinds see the same load.
AGENT = f"""
import statistics, time
def timed(act):
    start = time.perf_counter()
    act()
    return (time.perf_counter() - start) * 1000
prompt("Measure")
rounds = [(timed(lambda: command("/bin/sh", "-c", "true")), timed(lambda: step("true")))
          for _ in range({STEPS})]
print(json.dumps([statistics.median(times) for times in zip(*rounds)]))
"""


def main():
    world = World()
    try:
        stand_in_agent.install(world, stand_in_agent.CLAUDE)
        bare_ms, hooked_ms = json.loads(world.run("claude", AGENT, timeout=600).stdout)
        recorded, = world.json("sql", "SELECT count(*) AS steps FROM steps WHERE result = 'ok'")
    finally:
        world.close()
    assert recorded["steps"] == STEPS
    print(f"a step that runs `sh -c true`: {bare_ms:.1f} ms bare, {hooked_ms:.1f} ms with hooks "
          f"({hooked_ms / bare_ms:.1f}x); they add {hooked_ms - bare_ms:.1f} ms "
          f"(target: under {TARGET_MS} ms)")


if __name__ == "__main__":
    main()
