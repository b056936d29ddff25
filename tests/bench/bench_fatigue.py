"""The questions that each day in tests/day raises, played twice, beside those that it deserves."""

import sys

import harness
from day import DAYS, Day

MODULES = harness.BUILD / "day/node_modules"
row = "{:>9}{:>10}  {}".format


def report_faults(home, deserved, played):
    if len(played.questions) > deserved:
        for request in played.questions:
            target = request["target"].replace(str(home), "~")
            print(row("", "", f"  asked: {request['kind']} {target!r}"))
    if played.status:
        print(row("", "", f"  exit status {played.status}: {played.output[-400:]!r}"))


def play_after_init(name):
    """The first day again, in a new home where `gatehouse init` has been given a yes."""
    gh = harness.World()
    try:
        day = Day(gh, name, MODULES)
        lines = [item["line"] for item in gh.json("init", "--yes") if item["proposed"]]
        played = day.play()
        day.close()
    finally:
        gh.close()
    count = sum(len(command.questions) for command in played)
    print(row(count, "", f"after `gatehouse init` has saved: {'; '.join(lines)}\n"))
    return played


def report(name):
    """Returns whether every command worked."""
    gh = harness.World()
    try:
        day = Day(gh, name, MODULES)
        days = day.play(), day.play()
        day.close()
    finally:
        gh.close()
    print(row("First day", "Second", f"{name}: questions asked/deserved"))
    asked, deserved, undeserved = [0, 0], [0, 0], [0, 0]
    for command, *results in zip(day.commands, *days):
        counts = [(len(played.questions), due) for played, due in zip(results, command.deserved)]
        print(row(*(f"{count}/{due}" for count, due in counts), command.text))
        for number, (count, due) in enumerate(counts):
            report_faults(gh.home, due, results[number])
            asked[number] += count
            deserved[number] += due
            undeserved[number] += max(count - due, 0)
    print(row(*map("{}/{}".format, asked, deserved), f"all {len(day.commands)} commands"))
    print(row(*undeserved, "undeserved"))
    days += (play_after_init(name),)
    return not any(played.status for results in days for played in results)


if __name__ == "__main__":
    sys.exit(not all([report(folder.name) for folder in sorted(DAYS.iterdir(), reverse=True)]))
