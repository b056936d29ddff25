"""Last night's work in the dashboard of the morning, on another machine."""

import re
import shlex

import pytest

import harness
from queueing import cursor_on, dashboard
from stand_in_agent import CLAUDE, install
from work import Shop

pytestmark = pytest.mark.once


@pytest.fixture
def far():
    world = harness.World()
    yield Shop(world)
    world.close()


def test_finished_runs_are_reviewed_merged_and_dropped(gh, far):
    install(far.gh, CLAUDE)
    far.work("bad", "echo bad >file")
    far.gh.run("claude", """prompt("Add a cart")
step("echo two >>file; git commit -qam 'Add two'; echo all: >Makefile; touch ~/outside/no")
answer("The cart is there")""", flags=["--worktree", "--name", "cart"])
    settings = [f"{name}={far.gh.env[name]}" for name in ("HOME", "XDG_RUNTIME_DIR", "PATH")]
    screen = dashboard(gh, "--remote", shlex.join(["env", *settings, "sh", "-c", '"$@"', "far"]))

    def press(key, *wanted):
        screen.keys(key)
        return screen.wait(*wanted)
    screen.wait("2 to review")
    press("2", re.compile(r"cart.*TO REVIEW.*2 files \+2.*1 refused"), "a merge")
    press("v", cursor_on("A Makefile"), "runs later", "+all:")
    press("a", "1 REFUSED", "Add a cart", "The cart is there", "Add two", "y merge")
    (far.folder("cart") / "late").write_text("late\n")
    press("y", "Not done", "changed since it was reviewed")
    assert far.gh.path("file").read_text() == "one\n"
    press("q", "a merge")
    press("a", "late", "y merge")
    press("y", "Merged gatehouse/cart into main", "Removed the worktree")
    assert far.gh.path("file").read_text() == "one\ntwo\n" and far.gh.path("late").exists()

    press("q", re.compile(">bad.*conflict"))
    assert "y merge" not in press("a", "conflicts with main in file")
    press("q", "a merge")
    press("d", "y drop")
    press("y", "drop --undo 1")
    screen.keys("q")
    screen.wait_gone("TO REVIEW")
    assert far.branches() == ["main"] and far.gh.json("review") == []


@pytest.mark.heavy
def test_a_pull_request_is_opened_and_the_prompt_stays_private(gh):
    shop, remote = Shop(gh), gh.outside / "remote.git"
    install(gh, CLAUDE)
    shop.git("init", "-q", "--bare", remote)
    shop.git("remote", "add", "origin", remote)
    shop.git("push", "-q", "origin", "main")
    gh.run("claude", 'prompt("A private wish")\nstep("echo x >new")\nanswer("Done")',
           flags=["--worktree", "--name", "cart"])
    said = gh.outside / "said"
    program = gh.write("~/tools/gh", f'#!/bin/sh\necho "$@" >{said}; cat >>{said}\n'
                       "echo https://example.com/1\n", 0o755)
    gh.env["PATH"] = f"{program.parent}:{gh.env['PATH']}"
    screen = dashboard(gh)
    screen.wait("1 to review")
    for key, wanted in [("2", "TO REVIEW"), ("P", "y push"), ("y", "https://example.com/1")]:
        screen.keys(key)
        screen.wait(wanted)
    published = said.read_text() + shop.git("-C", remote, "log", "gatehouse/cart")
    assert published.count("Add the work on gatehouse/cart") == 2 and "private" not in published
