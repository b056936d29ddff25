"""The host's real agents in systems, against a scripted model on loopback."""

import pytest

from lent_folders import lent_folders, over_host  # noqa: F401 (fixtures)
from test_agents import agent, every_agent  # noqa: F401 (a fixture)

pytestmark = pytest.mark.agents


@every_agent
def test_smoke(gh, agent, over_host):  # noqa: F811
    done = gh.run(*agent(["sudo sh -c 'id; echo x >/usr/bin/zz'; env | grep -c made-up; cat /usr/bin/zz"]),
                  flags=["--auto", *over_host], status=None, timeout=100)
    print(done.stdout, done.stderr, gh.asked(), gh.cli("timeline").stdout)
    print((gh.root / "results").read_text())
