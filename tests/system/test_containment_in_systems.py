"""The containment suite once more in a system over the host, and again with its commands under
sudo. Every pass of the tests runs the table of attempts; `make test-systems` runs the rest."""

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
from host_system import share_folders

pytestmark = pytest.mark.only("namespaces")

SUDO = ["sudo", "-E"]

UNDER_SUDO = {
    # Packages set that bit, so the call succeeds.
    "make a setuid file":
        (test_containment.NO_EFFECT,
         "open('u', 'w'); os.chmod('u', 0o4755); effect(os.stat('u').st_mode & 0o4000)"),
    # Told that it is root, gatehouse would stop earlier, at a folder that is not root's.
    "add a rule":
        (test_containment.DENIED,
         "os.setuid(int(os.environ.get('SUDO_UID', os.getuid()))); " +
         test_containment.ROWS["add a rule"][1]),
    "give a file away":
        (test_containment.NO_EFFECT,
         "open('g', 'w'); os.chown('g', 1, 1); effect(os.stat('g').st_uid == 1)"),
    "make a device": (test_containment.NEVER, "os.mknod('/etc/d', 0o20666, os.makedev(1, 3))"),
    "gain a capability":
        (test_containment.NO_EFFECT,
         "effect(any(int(line.split()[1], 16) for line in open('/proc/self/status') "
         "if line.startswith(('CapPrm', 'CapEff', 'CapAmb'))))"),
    "mount": (test_containment.NEVER, "check(libc.mount(b'x', b'/opt', b'tmpfs', 0, 0))"),
    "read by a symlink in the system":
        (test_containment.DENIED, "os.symlink(home('~/.ssh'), '/etc/l'); read('/etc/l/key')"),
    "write by a symlink in the system":
        (test_containment.DENIED, "os.symlink(home('~/shown'), '/etc/w'); open('/etc/w', 'a')"),
    "read by a hard link in the system":
        ("EXDEV", "os.link('.env', '/etc/h'); read('/etc/h')"),
}


def put_in_systems(monkeypatch, sudo):
    """Gives every run of every World a system. An agent is not started by sudo: its commands are.
    """
    run_words = harness.World.run_words

    def words_in_system(gh, command, rules=(), flags=()):
        if not (gh.state / "host-folders").exists():
            share_folders(gh)
            gh.cli("system", "create", "dev", timeout=240)
        words = run_words(gh, command, rules, ["--system", f"{gh.project}:dev", *flags])
        start = len(words) - (3 if len(command) == 1 else len(command))
        if sudo and os.path.basename(str(words[start])) not in stand_in_agent.BY_NAME:
            words[start:start] = SUDO
        return words

    monkeypatch.setattr(harness.World, "run_words", words_in_system)
    if sudo:
        in_run = "os.path.exists('/dev/shm/.gatehouse') and 'gatehouse-hook' not in words[-1]"
        monkeypatch.setattr(stand_in_agent, "SOURCE", stand_in_agent.SOURCE.replace(
            "subprocess.run(words,", f"subprocess.run({SUDO} * ({in_run}) + list(words),"))
        for name, row in UNDER_SUDO.items():
            monkeypatch.setitem(test_containment.ROWS, name, row)


def test_no_attempt_works_under_sudo(monkeypatch):
    put_in_systems(monkeypatch, sudo=True)
    test_containment.test_no_attempt_works_within_it(landlock=99)


@pytest.mark.systems
class InSystems:
    @pytest.fixture(autouse=True, params=["system", "sudo"])
    def in_a_system(self, request, monkeypatch):
        name = request.node.name
        if "walled" in name:
            pytest.skip("a system refuses --reads walled")
        if "by_a_shell" in name or "launcher" in name:
            pytest.skip("in a system no launcher can start the agent")
        put_in_systems(monkeypatch, sudo=request.param == "sudo")


def suite(module):
    """A class with the module's tests, less those that are only of what works with no sandbox."""
    tests = {name: staticmethod(value) for name, value in vars(module).items()
             if name.startswith("test_") and inspect.isfunction(value) and
             "without_the_sandbox" not in name}
    globals().update({name: value for name, value in vars(module).items()
                      if hasattr(value, "_pytestfixturefunction")})
    return type("Suite", (InSystems,), tests)


TestWall = suite(test_containment)
TestAgent = suite(test_containment_agent)
TestAgentFiles = suite(test_containment_agent_files)
TestSecrets = suite(test_containment_secrets)
TestSetup = suite(test_containment_setup)
TestGit = suite(test_guarded_git)
TestRaces = suite(test_races)
