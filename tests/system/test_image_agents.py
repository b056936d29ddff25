"""The host's real agents in a system that is made from an image."""

import re

import pytest

import images
import test_agents
from images import AptRepository, Registry

pytestmark = [pytest.mark.agents, pytest.mark.only("namespaces")]
agent = test_agents.agent
debian_image = images.debian_image


def test_an_agent_installs_a_package_in_an_image(gh, agent, debian_image):
    def results_of(*commands, rules=()):
        (gh.root / "results").unlink(missing_ok=True)
        gh.run(*agent(commands), flags=["--auto", "--system", "dev"], rules=rules, timeout=240)
        return (gh.root / "results").read_text()

    reference = Registry(gh).push(debian_image, "debian:12")
    gh.cli("system", "create", "dev", "--from", reference, timeout=240)
    # Many images have a Node of their own, which the host's agent must not be started with.
    gh.run("ln -s /bin/false /opt/image/bin/node", flags=["--system", "dev"])
    gh.cli("system", "snapshot", "dev", "clean")
    with AptRepository(gh) as apt:
        apt.add("greeter", {"usr/bin/greeter": "#!/bin/sh\necho hello from $IMAGE_NAME\n"})
        assert "Setting up greeter" in results_of(apt.install_command("greeter"), rules=apt.rules)

    results = results_of("greeter", "image-tool", "cat /etc/image-release")
    assert "hello from debian" in results and "built by the tests" in results
    assert "found on the image's PATH" in results
    gh.cli("system", "restore", "dev", "clean")
    assert re.search("greeter: (command )?not found", results_of("greeter"))
    assert [(event["op"], event["target"]) for event in gh.asked()] == []
