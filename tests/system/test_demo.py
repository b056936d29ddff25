"""`gatehouse demo`, with and without a terminal."""

import os
import re
import shutil
import signal

import pytest

from harness import BINARY, ISOLATION, until
from screen import Screen


@pytest.fixture
def temporary(gh):
    folder = gh.root / "tmp"
    folder.mkdir()
    gh.env["TMPDIR"] = str(folder)
    return folder


def assert_nothing_is_left(gh, temporary):
    assert not list(temporary.glob("gatehouse*"))
    assert not gh.state.exists() and not list((gh.root / "run").iterdir())


def test_without_a_terminal_it_answers_and_prints_the_log(gh, temporary):
    output = gh.cli("demo", "--isolation", ISOLATION).stdout
    answered = output.partition("$ gatehouse log")[2]
    assert len(set(re.findall(r"allow.*exports/(\w+)\.csv", answered))) == 13
    for line in ("allow.*pkg.example.com", "allow.*git push", "deny.*id_ed25519",
                 "deny.*telemetry.example.com"):
        assert re.search(line, answered, re.I), output
    assert_nothing_is_left(gh, temporary)


@pytest.mark.once
def test_it_needs_neither_git_nor_curl(gh, temporary):
    tools = gh.root / "tools"
    tools.mkdir()
    for name in ("sh", "cat", "cp", "mkdir", "sleep", "wc"):
        (tools / name).symlink_to(shutil.which(name))
    assert "total.csv" in gh.cli("demo", env={"PATH": str(tools)}).stdout


@pytest.mark.once
def test_a_batch_is_answered_in_the_dashboard(gh, temporary):
    screen = Screen(gh, BINARY, "demo", size=(120, 40))
    screen.wait("Queue 15", "Demo:", "id_ed25519", "git push")
    screen.keys("*")

    def asks_to_confirm():
        screen.keys("a")
        return "12" in screen.text() and re.search(r"\by\b", screen.text())
    until(asks_to_confirm, "the summary")

    def answered():
        screen.keys("y")
        return "total.csv" in screen.text()
    until(answered, "the batch to go through")
    screen.keys("q")
    assert screen.wait_exit() == 0
    assert_nothing_is_left(gh, temporary)


@pytest.mark.once
def test_a_signal_ends_its_runs_too(gh, temporary):
    screen = Screen(gh, BINARY, "demo")
    screen.wait("id_ed25519")
    os.kill(int(screen.fact("pane_pid")), signal.SIGTERM)
    assert screen.wait_exit() == 1
    assert_nothing_is_left(gh, temporary)
