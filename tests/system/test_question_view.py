"""A question on the screen: in the dashboard, from another machine, and behind Ctrl-]."""

import re
import shlex

import pytest

import harness
import stand_in_agent
from harness import BINARY
from queueing import cursor_on, dashboard, waiting, written
from screen import Screen

pytestmark = pytest.mark.once
SIZES = [(80, 24), (120, 40)]
PROMPT, REASON = "Speed up git status", "Turn on the file monitor"
PLANT = "git config core.fsmonitor ./watch.sh"
NASTY = "\033]2;owned\007\033[2J\n\u202e"
ESCAPED = r"\x1b]2;owned\x07\x1b[2J\n\u{202e}"


def agent_words(gh, script, prompt=PROMPT, reason=REASON):
    stand_in_agent.install(gh, stand_in_agent.CLAUDE)
    code = f"prompt({prompt!r}); step({script!r}, {reason!r})"
    return gh.run_words(["claude", code], flags=["--name", "shop"])


def start_step(gh, script, count=1, **told):
    gh.spawn(*agent_words(gh, script, **told))
    return gh.pending(count)


def panes(text):
    """Each pane's text by its title, with its lines joined."""
    parts = re.split(r"^[╭├]─ (.*?) ─.*\n", text, flags=re.M)[1:]
    return {title: " ".join(re.sub("[│┃]", " ", body).split())
            for title, body in zip(parts[::2], parts[1::2])}


def assert_tells_the_story(screen, request):
    text = screen.wait("+    fsmonitor = ./watch.sh", "a allow 1")
    shown = panes(text)
    told = shown["Step 1, as the agent tells it"]
    assert told == f'You asked "{PROMPT}" Reason "{REASON}"'
    seen = shown[f"As gatehouse saw it #{request['id']}"]
    assert REASON not in seen
    for label, field in ("Asked by", "command"), ("Risk", "risk"), ("Undo", "undo"), \
            ("Once is", "once"):
        assert f"{label} {request[field]}" in seen
    assert re.search(r"waiting; denied in \d+m\d+s if unanswered", text)


@pytest.mark.parametrize("size", SIZES)
def test_the_agents_account_is_apart_from_what_was_seen(gh, size):
    request, = start_step(gh, PLANT)
    assert_tells_the_story(dashboard(gh, size=size), request)
    told, _, seen = gh.cli("pending").stdout.partition("as gatehouse saw it")
    assert PROMPT in told and REASON in told and REASON not in seen and request["risk"] in seen


@pytest.mark.parametrize("size", SIZES)
def test_another_machines_question_shows_the_same(gh, size):
    far = harness.World()
    try:
        request, = start_step(far, PLANT)
        settings = [f"{name}={far.env[name]}" for name in ("HOME", "XDG_RUNTIME_DIR", "PATH")]
        screen = dashboard(gh, "--remote", shlex.join(["env", *settings]), size=size)
        assert_tells_the_story(screen, request)
    finally:
        far.close()


def test_the_runs_own_terminal_shows_the_same(gh):
    screen = Screen(gh, *agent_words(gh, PLANT))
    request, = gh.pending()
    screen.keys("C-]")
    assert_tells_the_story(screen, request)


@pytest.mark.parametrize("size", SIZES)
def test_hostile_text_stays_text_and_leaves_room_for_the_facts(gh, size):
    forged = f"{NASTY}│ Risk  none │" + " padding" * 500
    gh.write("content", NASTY.replace("\n", "") + "\n" + "filler\n" * 100)
    start_step(gh, "cp content .envrc", prompt=forged, reason=forged)
    screen = dashboard(gh, size=size)
    text = screen.wait(f'You asked  "{ESCAPED}', f'Reason     "{ESCAPED}', r"+\x1b]2;owned\x07",
                       "direnv will run this", "Once is", "more lines below")
    assert len(re.findall("^│ Risk", text, re.M)) == 1
    assert screen.fact("pane_title") == "(1 waiting) gatehouse"
    listing = gh.cli("pending").stdout
    assert ESCAPED in listing and not set("\033\007\u202e") & set(listing)


@pytest.mark.parametrize("size", SIZES)
def test_a_long_preview_takes_the_room_and_scrolls(gh, size):
    for name in "first", "second":
        gh.write(f"{name}/content", "".join(f"{name} {n}\n" for n in range(1, 61)))
    start_step(gh, "mv first/content first/.envrc & mv second/content second/.envrc & wait", 2)
    screen = dashboard(gh, size=size)
    text = screen.wait("a allow 1", "J/K scroll")
    name = re.search(r"\+(\w+) 1 ", text)[1]
    shown = len(re.findall(rf"\+{name} \d+", text))
    assert shown >= size[1] - 20 and f"{60 - shown} more lines below" in text
    screen.keys("J")
    screen.wait(f"+{name} {shown} ", "above")
    screen.wait_until(lambda text: f"+{name} 60" in text or screen.keys("J"))
    assert "below" not in screen.text()
    screen.keys("j")
    other = "first" if name == "second" else "second"
    assert "above" not in screen.wait(f"+{other} 1 ")


def test_a_steps_row_answers_all_of_it_but_the_sensitive(gh):
    for folder in "~/one", "~/two":
        gh.path(folder).mkdir()
    start_step(gh, f": >~/one/a & : >~/two/b & {PLANT} & wait", 3, reason="Export")
    screen = dashboard(gh)
    screen.wait("Queue 3", 'step 1 "Export"', "a allow 1")
    screen.keys("g")
    screen.wait(cursor_on("step 1"), "a allow 2", "2 requests in 2 groups")
    screen.keys("a")
    screen.wait("Allow 2 requests in 2 groups", "It makes a new file outside the project.")
    screen.keys("y")
    written(gh, "one/a", "two/b")
    assert waiting(gh) == ["project/.git/config"]


def test_requests_with_another_risk_or_reason_share_no_group(gh):
    gh.write("~/outside/old", "kept")
    stand_in_agent.install(gh, stand_in_agent.CLAUDE)
    gh.start("claude", "prompt('x'); step(': >~/outside/a & : >~/outside/old &', 'One'); "
                       "step(': >~/outside/b', 'Two')")
    gh.pending(3)
    screen = Screen(gh, BINARY)
    assert "(2)" not in screen.wait("Queue 3", "outside/a", "outside/old", "outside/b")
