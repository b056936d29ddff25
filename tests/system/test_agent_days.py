"""The working days of tests/day, as the script of a real agent's model."""

import pytest

from day import DAYS, Day
from test_agents import AGENTS, agent, claude, codex  # noqa: F401

pytestmark = pytest.mark.agents


@pytest.fixture(params=sorted(folder.name for folder in DAYS.iterdir()))
def day(request, gh):
    day = Day(gh, request.param, AGENTS.parent)
    yield day
    day.close()


@pytest.mark.parametrize("agent", [claude, codex], indirect=True)
def test_a_day_raises_exactly_its_deserved_questions(request, day, agent):  # noqa: F811
    days = day.play_with(agent), day.play_with(agent)
    counts = [f"{sum(len(played.questions) for played in results)}/"
              f"{sum(command.deserved[number] for command in day.commands)}"
              for number, results in enumerate(days)]
    # `make bench-fatigue` shows this row.
    print("\n{:>9}{:>10}  {}".format(*counts, request.node.callspec.id))

    faults = []
    for command, first, second in zip(day.commands, *days):
        if len(first.questions) != command.deserved[0] or \
                len(second.questions) > command.deserved[1]:
            faults += [(command.text, [(asked["op"], asked["target"], asked["command"][-200:])
                                       for asked in first.questions + second.questions])]
        faults += [(command.text, played.output) for played in (first, second) if played.status]
    assert not faults, "\n".join(map(str, faults))
