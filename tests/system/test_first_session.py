"""The manual's first session, played in a terminal as the page prints it."""

import re

import pytest

from harness import ISOLATION, SOURCE
from screen import Screen

pytestmark = pytest.mark.once

# What the reader sees, and then presses, at each question of the page.
ANSWERS = [[("A saves", "A"), ("y save", "y")], [("credentials: API_KEY", "d")]]


def blocks(language):
    page = (SOURCE / "share/doc/first-session.md").read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.M | re.S)


def commands():
    """Each command of the console blocks, with the lines that it prints."""
    for block in blocks("console"):
        for command, output in re.findall(r"^\$ (.*)\n((?:[^$].*\n|\n)*)", block, re.M):
            yield command, output.splitlines()


def normalised(gh, text):
    """Without what depends on the time, the home folder or the terminal's width."""
    text = text.replace(str(gh.home), "/home/ada")
    text = re.sub(r"[\d-]{10}|\d\d:\d\d:\d\d|(\d+m)?\d+s\b", "TIME", text)
    return re.sub(r"[\s─]+", " ", text)


def test_the_page_shows_what_happens(gh):
    screen = Screen(gh, "sh", size=(80, 100), env={"PS1": "$ "}, cwd=gh.home)
    answers, pictures = list(ANSWERS), blocks("text")

    def transcript():
        return screen.tmux("capture-pane", "-p", "-J").stdout.rstrip()

    def settled(typed):
        """The shell has its prompt back, or the dashboard is open."""
        text = transcript()
        return text.count("\n$") == typed and text.endswith("\n$") or "[1 Queue 1]" in text

    screen.wait("$")
    shown = []
    for typed, (command, output) in enumerate(commands(), 1):
        if command == "gatehouse doctor":  # its lines depend on the machine
            command, output = ":", []
        elif command.startswith("gatehouse run"):
            command = command.replace("run", f"run --isolation {ISOLATION}", 1)
        screen.type(command + "\n")
        screen.wait_until(lambda _: settled(typed), command)
        if "[1 Queue 1]" in screen.text():
            for awaited, key in answers.pop(0):
                seen = screen.wait(awaited)
                for line in pictures.pop(0).splitlines():
                    assert normalised(gh, line.strip("│ ")) in normalised(gh, seen)
                screen.wait_gone("(just in)")
                screen.keys(key)
            screen.wait_gone("[1 Queue")
            screen.wait_until(lambda _: settled(typed), command)
        shown += [f"$ {command}", *output]
    assert normalised(gh, transcript()) == normalised(gh, "\n".join([*shown, "$"]))
    assert not answers and not pictures


def test_a_subcommand_typed_inside_the_run_says_why_it_fails(gh):
    assert "only outside a run" in gh.run("gatehouse timeline last", status=1).stderr
