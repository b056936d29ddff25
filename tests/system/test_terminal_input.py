"""A terminal on standard input, where output is redirected."""

import pytest

from harness import PYTHON, until
from screen import Screen


def pipeline(gh, script, around='"$@" | cat'):
    return Screen(gh, "sh", "-c", around, "sh", *gh.run_words([script]))


def test_lines_are_edited_echoed_and_ended(gh):
    screen = pipeline(gh, "echo up; cat >got")
    screen.wait("up")
    screen.keys("onx", "BSpace", "e", "Enter", "two", "Enter", "C-d")
    assert screen.wait_exit() == 0
    assert gh.path("got").read_text() == "one\ntwo\n"


def test_modes_reach_the_terminal_and_are_undone(gh):
    script = "stty sane; stty -echo -icanon; echo up; head -c 6 >got"
    screen = pipeline(gh, script, 'tty >name; stty -g >before; "$@" | cat; stty -g >after')
    screen.wait("up")
    until(lambda: "-icanon" in gh.native("stty", "-F", gh.path("name").read_text().strip()).stdout)
    screen.keys("hidden")
    assert screen.wait_exit() == 0
    assert gh.path("got").read_text() == "hidden"
    assert gh.path("before").read_text() == gh.path("after").read_text()


PAGER = """
import os, select, sys, tty
sys.stdin.readline()
keys = os.open("/dev/tty", os.O_RDONLY)
tty.setcbreak(keys)
print("up", flush=True)
got = b""
while len(got) < 5:
    select.select([keys], [], [])
    got += os.read(keys, 1)
open("got", "wb").write(got)
open("done", "w").close()
"""


@pytest.mark.once
def test_a_pager_later_in_the_pipeline_gets_every_key(gh):
    gh.write("pager.py", PAGER)
    gh.native("mkfifo", "done")
    screen = pipeline(gh, "echo; cat done", f'"$@" | {PYTHON} pager.py')
    screen.wait("up")
    for key in "abcde":
        screen.keys(key)
    assert screen.wait_exit() == 0
    assert gh.path("got").read_text() == "abcde"


@pytest.mark.once
def test_a_pipeline_within_the_run_is_filtered_and_its_files_are_exact(gh):
    sequence = "\033]52;c;cGxhbnRlZA==\a"
    gh.write("output", sequence + "shown\n")
    screen = pipeline(gh, "cat output | tee log", 'read go; "$@" </dev/null')
    screen.tmux("set", "-s", "set-clipboard", "on", ";", "set-buffer", "mine")
    screen.keys("Enter")
    assert screen.wait_exit() == 0
    assert screen.tmux("show-buffer").stdout == "mine"
    assert gh.path("log").read_text() == gh.run("cat output").stdout == sequence + "shown\n"
