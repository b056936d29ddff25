"""A real agent installs a package in a system, against a scripted model on loopback."""

import pytest

from host_system import SYSTEM, dev  # noqa: F401 (a fixture)
from images import AptRepository, Registry, debian_image  # noqa: F401 (a fixture)
from test_agents import agent  # noqa: F401 (a fixture)

pytestmark = pytest.mark.agents


@pytest.mark.parametrize("base", ["host", "image"])
def test_the_next_run_has_its_package_and_a_restore_removes_it(request, gh, agent,  # noqa: F811
                                                               base):
    if base == "host":
        request.getfixturevalue("dev")
    else:
        reference = Registry(gh).push(request.getfixturevalue("debian_image"), "debian")
        gh.cli("system", "create", "dev", "--from", reference, timeout=240)
    with AptRepository(gh) as apt:
        apt.add("greeter", {"usr/bin/greeter": "#!/bin/sh\necho hello\n"})
        gh.run("rm -rf /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*prox*\n"
               f"echo '{apt.source}' >/etc/apt/sources.list", flags=SYSTEM)
        gh.cli("system", "snapshot", "dev", "clean")
        gh.run(*agent(["sudo apt-get update", "sudo apt-get install -y greeter"]),
               flags=["--auto", *SYSTEM], rules=apt.rules, timeout=240)
    assert [(event["op"], event["target"]) for event in gh.asked()] == []
    done = gh.run("greeter", flags=SYSTEM, status=None)
    assert done.stdout == "hello\n", (gh.root / "results").read_text()
    gh.cli("system", "restore", "dev", "clean")
    gh.run("greeter", flags=SYSTEM, status=127)
    gh.run("dpkg -s greeter", flags=SYSTEM, status=1)
