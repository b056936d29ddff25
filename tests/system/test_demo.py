"""`gatehouse demo`, with and without a terminal."""

import os
import re
import shutil
import signal

import pytest

from harness import BINARY, ISOLATION
from queueing import cursor_on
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


def test_without_a_terminal_it_answers_shows_the_timeline_and_undoes_a_step(gh, temporary):
    output = gh.cli("demo", "--isolation", ISOLATION).stdout
    asked, _, afterwards = output.partition("$ gatehouse timeline")
    assert len(set(re.findall(r"exports/(\w+)\.csv", asked))) == 12
    for line in ('Reason +"Turn on the file monitor"', r"\+ +fsmonitor = .*@.env",
                 r"\+\w+ Serve on port 8080"):
        assert re.search(line, asked), output
    for line in ("pkg.example.com", "refused.*telemetry.example.com", "refused.*.git/config",
                 "deleted drafts/plan.md", "A week of notes.*\n<h1>.*\n<script"):
        assert re.search(line, afterwards), output
    assert_nothing_is_left(gh, temporary)


@pytest.mark.once
def test_it_needs_neither_git_nor_curl(gh, temporary):
    tools = gh.root / "tools"
    tools.mkdir()
    for name in ("sh", "cat", "cp", "mkdir", "rm", "sleep", "wc"):
        (tools / name).symlink_to(shutil.which(name))
    assert "A week of notes" in gh.cli("demo", env={"PATH": str(tools)}).stdout


@pytest.mark.once
def test_the_story_is_told_in_the_dashboard(gh, temporary):
    screen = Screen(gh, BINARY, "demo")
    screen.wait("Queue 14", "Demo:", "a allow")
    screen.keys("*")
    screen.wait("a allow 13")
    screen.keys("a")
    screen.wait("Allow 13 requests in 2 groups")
    screen.keys("y")
    screen.wait("Queue 1]", '"Turn on the file monitor"', "+    fsmonitor = ", "a allow 1 ")
    screen.keys("d")
    screen.wait("Serve on port 8080", "without forcing", "a allow 1 ")
    screen.keys("a")
    screen.wait("Demo: done")
    screen.keys("2")
    text = screen.wait(re.compile("api.*TO REVIEW"), re.compile("web.*TO REVIEW"))
    screen.keys("g" if re.search("(?s)web sh.*api sh", text) else "G")
    screen.wait("Timeline web", "deleted drafts/plan.md")
    screen.keys("Enter", "G", "k", "k")
    screen.wait(cursor_on("rm -r drafts"))
    screen.keys("U")
    screen.wait("would restore drafts/plan.md", "y undo this step")
    screen.keys("y")
    screen.wait("Undone")
    screen.keys("q")
    assert screen.wait_exit() == 0
    assert_nothing_is_left(gh, temporary)


@pytest.mark.once
def test_a_signal_ends_its_runs_too(gh, temporary):
    screen = Screen(gh, BINARY, "demo")
    screen.wait(".git/config")
    os.kill(int(screen.fact("pane_pid")), signal.SIGTERM)
    assert screen.wait_exit() == 1
    assert_nothing_is_left(gh, temporary)
