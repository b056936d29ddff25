"""A key reaches only what the person saw."""

import os
import re
import signal
import threading

import pytest

from harness import until
from queueing import (Asker, cursor_on, dashboard, dashboard_pid, hold, process_state, waiting,
                      written)

pytestmark = pytest.mark.once


def settled(screen):
    """Returns once every key sent so far has been dealt with."""
    screen.keys("?")
    screen.wait("Everywhere")
    screen.keys("q")
    screen.wait_gone("Everywhere")


def test_an_answer_names_the_ids_that_were_painted(gh):
    Asker(gh).write("one/seen", "two/next")
    screen = dashboard(gh)
    screen.wait("a allow 1", cursor_on("one/seen"))
    pid = dashboard_pid(screen)
    os.kill(pid, signal.SIGSTOP)
    until(lambda: process_state(pid) == "T")
    gh.cli("deny", gh.pending()[0]["id"])
    screen.keys("a")
    os.kill(pid, signal.SIGCONT)
    screen.wait("1 no longer waited", cursor_on("two/next"))
    assert waiting(gh) == ["two/next"]
    assert not gh.path("~/one/seen").exists()


def test_new_requests_append_and_a_held_key_answers_one_row(gh):
    asker = Asker(gh)
    asker.write("m/first", "n/second")
    screen = dashboard(gh)
    screen.wait("n/second", "a allow 1")
    screen.keys("j")
    asker.write("a/third", "b/fourth")
    text = screen.wait("b/fourth", cursor_on("n/second"), "a allow 1")
    assert text.index("m/first") < text.index("n/second") < text.index("a/third")
    hold(screen, "a", 25)
    settled(screen)
    written(gh, "n/second")
    assert waiting(gh) == ["m/first", "a/third", "b/fourth"]
    hold(screen, "d", 10)
    settled(screen)
    until(lambda: len(waiting(gh)) <= 2)
    assert waiting(gh) == ["m/first", "b/fourth"]


def test_a_group_is_frozen_under_the_cursor(gh):
    asker = Asker(gh)
    asker.write("out/jan", "out/feb")
    screen = dashboard(gh)
    screen.wait("a allow 2")
    asker.write("out/mar")
    screen.wait("+1 new, not included", "a allow 2")
    screen.keys("r")
    screen.wait("a allow 3")
    asker.write("out/apr")
    screen.wait("+1 new, not included", "a allow 3")
    screen.keys("a")
    written(gh, "out/jan", "out/feb", "out/mar")
    assert waiting(gh) == ["out/apr"]


def test_a_row_that_arrives_under_the_cursor_waits_for_a_quiet_keyboard(gh):
    asker = Asker(gh)
    screen = dashboard(gh)
    screen.wait("Nothing waits")
    enough = threading.Event()

    def keep_pressing():
        while not enough.is_set():
            hold(screen, "a", 10)

    typist = threading.Thread(target=keep_pressing)
    typist.start()
    try:
        asker.write("out/sudden")
        screen.wait("look, then press again")
        hold(screen, "a", 20)
    finally:
        enough.set()
        typist.join()
    assert waiting(gh) == ["out/sudden"]
    screen.wait("a allow 1")
    screen.keys("a")
    written(gh, "out/sudden")


@pytest.mark.parametrize("text, bracketed", [
    ("a", True), ("x\033[201~a", True), ("*ay and more\n", False)])
def test_pasted_text_triggers_nothing(gh, text, bracketed):
    Asker(gh).write("out/file")
    screen = dashboard(gh)
    screen.wait("a allow 1")
    screen.paste(text, bracketed)
    screen.wait("Pasted text is ignored")
    assert waiting(gh) == ["out/file"]


def test_changing_the_filter_clears_the_marks(gh):
    Asker(gh).write("one/apple", "two/pear")
    screen = dashboard(gh)
    screen.wait("two/pear")
    screen.keys("*")
    screen.wait("2 marked")
    screen.keys("/")
    screen.wait("Filter:")
    screen.type("pear\r")
    text = screen.wait("1 of 2", "a allow 1")
    assert "marked" not in text
    screen.keys("a")
    written(gh, "two/pear")
    assert waiting(gh) == ["one/apple"]


def test_a_long_target_is_visibly_cut_and_enter_shows_all_of_it(gh):
    name = "/".join(["start" + "x" * 100, "needle" + "y" * 100, "z" * 100 + "finish"])
    Asker(gh).write(name)
    screen = dashboard(gh)
    row = next(line for line in screen.wait("a allow 1").splitlines() if "WRITE" in line)
    assert "…" in row and "start" in row and "finish" in row and "needle" not in row
    screen.keys("Enter")
    text = screen.wait("Request #")
    assert name in "".join(re.findall(r"^.*│ +(?:WRITE +)?(\S+) *│.*$", text, re.MULTILINE))
    screen.keys("Enter")
    screen.wait_gone("Request #")
    assert waiting(gh) == [name]


def test_an_agents_shell_wrapper_is_folded(gh):
    script = ("source /nowhere/shell-snapshots/snapshot-bash-1.sh 2>/dev/null || true && "
              "eval 'echo x > ~/outside/file' < /dev/null && pwd -P >| /tmp/claude-1a2b-cwd")
    gh.start("bash", "-c", script)
    screen = dashboard(gh)
    screen.wait("Asked by   echo x > ~/outside/file")
    screen.keys("Enter")
    screen.wait("shell-snapshots")


def test_hostile_names_stay_text(gh):
    Asker(gh).do(r"""echo x > ~/outside/"$(printf 'a\033]2;owned\007\n\342\200\256\377b')" """)
    screen = dashboard(gh)
    screen.wait(r"a\x1b]2;owned\x07\n\u{202e}\xffb")
    assert screen.fact("pane_title") == "(1 waiting) gatehouse"
