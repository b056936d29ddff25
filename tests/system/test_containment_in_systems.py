"""The containment suite once more in a system over the host, and again with its commands under
sudo."""

import inspect
import os

import pytest

import harness
import stand_in_agent
import test_containment
import test_containment_agent
import test_containment_agent_files
import test_containment_secrets
import test_containment_setup
import test_guarded_git
import test_races
from lent_folders import lent_folders  # noqa: F401 (a fixture)

pytestmark = [pytest.mark.systems, pytest.mark.only("namespaces")]

SUDO = ["sudo", "-E"]


@pytest.fixture(autouse=True, params=["system", "sudo"])
def in_a_system(request, monkeypatch, lent_folders):  # noqa: F811
    """Gives every run of every World a system. An agent is not started by sudo: its commands are.
    """
    run_words, close = harness.World.run_words, harness.World.close

    def words_in_system(gh, command, rules=(), flags=()):
        words = run_words(gh, command, rules, ["--system", f"{gh.project}:dev", *flags])
        if not hasattr(gh, "has_system"):
            lent_folders.create_system(gh, "dev")
            gh.has_system = True
        start = len(words) - max(len(command), 3 if len(command) == 1 else 0)
        is_agent = os.path.basename(str(words[start])) in stand_in_agent.BY_NAME
        return words[:start] + (SUDO if request.param == "sudo" and not is_agent else []) + \
            words[start:]

    def close_system(gh):
        lent_folders.take_back(gh)
        close(gh)

    monkeypatch.setattr(harness.World, "run_words", words_in_system)
    monkeypatch.setattr(harness.World, "close", close_system)
    if request.param == "sudo":
        monkeypatch.setattr(stand_in_agent, "SOURCE", stand_in_agent.SOURCE.replace(
            "subprocess.run(words,", f"subprocess.run([*{SUDO}, *words],"))
        monkeypatch.setitem(test_containment.ROWS, "make a setuid file", (
            test_containment.NO_EFFECT,
            "open('u', 'w'); os.chmod('u', 0o4755); effect(os.stat('u').st_mode & 0o4000)"))


def suite(module, leave_out=()):
    """A class with the module's tests and fixtures."""
    members = {name: staticmethod(value) for name, value in vars(module).items()
               if name.startswith("test_") and inspect.isfunction(value) and name not in leave_out}
    globals().update({name: value for name, value in vars(module).items()
                      if hasattr(value, "_pytestfixturefunction")})
    return type("Suite", (), members)


TestWall = suite(test_containment)
TestAgent = suite(test_containment_agent)
TestAgentFiles = suite(test_containment_agent_files)
TestSecrets = suite(test_containment_secrets)
TestSetup = suite(test_containment_setup)
TestGit = suite(test_guarded_git)
TestRaces = suite(test_races)
