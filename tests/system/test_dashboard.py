"""Answering in the dashboard, and its other views."""

import os
import re
import signal

import pytest

from harness import BINARY, until
from queueing import (Asker, children, cursor_on, dashboard, dashboard_pid, press, process_state,
                      waiting, written)
from screen import Screen

once = pytest.mark.once


def saved(gh):
    return [(rule["line"], rule["for"]) for rule in gh.json("rules", "list") if rule["id"]]


def enter_text(screen, key, label, text):
    screen.keys(key)
    screen.wait(label)
    screen.keys("C-u")
    screen.type(text)
    screen.wait(f"{label} {text}")
    screen.keys("Enter")


def test_thirty_requests_from_three_runs_take_three_keys_and_spare_the_sensitive(gh):
    gh.write("~/.ssh/id_ed25519", "key")
    names = [f"{run}{n % 2}/f{n}" for run in "abc" for n in range(10)]
    for name in names:
        gh.path(f"~/{name}").parent.mkdir(exist_ok=True)
    screen = dashboard(gh, size=(120, 40))
    for run in "abc":
        asker = Asker(gh, run)
        asker.do(*[f"echo x > ~/{name}" for name in names if name.startswith(run)])
    asker.do("cat ~/.ssh/id_ed25519")
    screen.wait("Queue 31")
    screen.keys("*")
    screen.wait("30 marked", "1 sensitive")
    screen.keys("a")
    screen.wait("Allow 30 requests in 6 groups")
    assert len(waiting(gh)) == 31
    screen.keys("y")
    written(gh, *names)
    screen.wait("Allowed 30", cursor_on("id_ed25519"))
    screen.keys("Space")
    screen.wait("answered by itself")
    assert waiting(gh) == [".ssh/id_ed25519"]


@once
def test_the_sheet_saves_a_rule_for_every_run_and_u_withdraws_it(gh):
    web, api = Asker(gh), Asker(gh, "api")
    web.write("data/out/jan", "data/out/feb")
    api.write("data/out/mar")
    screen = dashboard(gh)
    screen.wait("Queue 3", "a allow 2")
    screen.keys("A")
    screen.wait(re.compile(r"Rule +allow write ~/data/out "), "answers 3 waiting", "saved;")
    screen.keys("[")
    screen.wait("allow write ~/data/out/jan", "allow write ~/data/out/feb", "answers 2 waiting")
    screen.keys("]", "Enter")
    screen.wait("answers 3 waiting")
    assert len(waiting(gh)) == 3
    screen.keys("y")
    written(gh, "data/out/jan", "data/out/feb", "data/out/mar")
    assert saved(gh) == [("allow write ~/data/out", "project")]
    screen.wait("u withdraw")
    screen.keys("u")
    screen.wait("Withdrawn: allow write ~/data/out")
    assert saved(gh) == []
    api.write("data/out/apr")


@once
def test_a_refusal_takes_an_edited_pattern_a_duration_and_a_reason(gh):
    asker = Asker(gh)
    asker.write("data/report")
    screen = dashboard(gh)
    screen.wait("d deny 1")
    screen.keys("D")
    enter_text(screen, "e", "Pattern:", "~/elsewhere")
    screen.wait("Problem")
    enter_text(screen, "e", "Pattern:", "~/data")
    enter_text(screen, "t", "For how long:", "45m")
    enter_text(screen, "r", "Reason:", "use the project's tmp")
    screen.wait("deny write ~/data ", "[45m]", "y save")
    screen.keys("y")
    assert "use the project's tmp" in asker.finish().stderr
    assert saved(gh) == [("deny write ~/data", "a while")]


@once
def test_the_sheet_warns_and_replays_past_refusals(gh):
    gh.run("curl", "-s", "https://gist.github.com", status=None)
    Asker(gh).do("curl -s https://gist.github.com")
    warning = gh.pending()[0]["warning"]
    screen = dashboard(gh, size=(120, 40))
    screen.wait("a allow 1")
    screen.keys("A")
    screen.wait("with a rule", f"Warning  {warning[:40]}", "1 past refusal would pass")


@once
def test_a_missed_request_becomes_a_rule(gh):
    gh.finish(gh.start("echo x > ~/outside/late", flags=["--ask-timeout", "100ms"]), status=None)
    screen = dashboard(gh)
    screen.wait("1 missed")
    screen.keys("m")
    screen.wait("Missed requests", cursor_on("~/outside/late"))
    screen.keys("A")
    screen.wait("allow write ~/outside", "1 question saved")
    screen.keys("y")
    screen.wait("Nothing was missed")
    screen.wait_gone("1 missed")
    gh.run("echo x > ~/outside/late")


@once
def test_history_pages_and_filters(gh):
    gh.run("for n in $(seq 1300); do : > f$n; done; : > ~/outside/no",
           status=None)
    screen = dashboard(gh)
    screen.keys("e")
    screen.wait("project/f1300")
    screen.keys("G")
    screen.wait(cursor_on("start"), "project/f1 ")
    screen.wait_until(lambda text: "project/f1300" in text or screen.keys(*["PageUp"] * 4))
    enter_text(screen, "/", "Filter:", "verdict:deny outside")
    assert "project/f" not in screen.wait(cursor_on("~/outside/no"))
    screen.keys("Enter")
    screen.wait(re.compile(r"by +unattended"))
    screen.keys("q")
    enter_text(screen, "/", "Filter:", "kind:sideways")
    screen.wait(re.compile("kind.*sideways.*\n.*sideways"))


@once
def test_rules_are_suggested_tried_written_and_withdrawn(gh):
    gh.finish(gh.start("cd ~/outside; : > a; : > b; : > c", flags=["--on-ask", "allow"]))
    screen = dashboard(gh)
    screen.keys("4")
    screen.wait(cursor_on("+ allow write ~/outside"))
    screen.keys("a")
    screen.wait("3 learned", "3 questions saved")
    screen.keys("y")
    screen.wait(cursor_on("#1 project"))
    assert saved(gh) == [("allow write ~/outside", "project")]
    enter_text(screen, "t", "Try:", "write ~/outside/d")
    screen.wait("Verdict  allow", "By       allow write ~/outside")
    screen.keys("q")
    enter_text(screen, "n", "New rule:", "allow sideways x")
    screen.wait("Problem")
    screen.keys("q", "x")
    screen.wait("Withdraw this rule?")
    screen.keys("y")
    screen.wait("Withdrawn")
    assert saved(gh) == []


@once
def test_rules_include_the_options_of_the_chosen_run(gh):
    gh.start(": > ~/outside/a", flags=["--profile", "gemini", "--rule", "deny write ~/outside/own"])
    screen = dashboard(gh)
    screen.wait(cursor_on("~/outside/a"))
    screen.keys("4")
    screen.wait(re.compile("deny write ~/outside/own.*command line"))
    enter_text(screen, "t", "Try:", "write ~/outside/own")
    screen.wait("Verdict  deny", "From     command line")
    screen.keys("q")
    enter_text(screen, "t", "Try:", "read ~/.gemini/skills/a")
    screen.wait("From     gemini")


def test_runs_shows_commands_and_the_screen_and_steers_the_run(gh):
    script = ('echo new > made; sh -c "exit 3"; printf "\\033[31mhello\\033[m 世界\\n"; '
              'sleep 1000; echo after; sleep 2000')
    gh.write("agent", f"#!/bin/sh\n{script}\n", 0o755)
    gh.native(*gh.run_words(["./agent", "go"], flags=["--detach", "--name", "web"]))
    try:
        screen = dashboard(gh, size=(120, 40))
        screen.wait("working")
        screen.keys("2", "Tab", "Tab")
        screen.wait("hello 世界", "sleep 1000", "sh -c 'exit 3'")
        screen.keys("z")
        screen.wait("PAUSED")
        screen.keys("z")
        screen.wait("working")
        screen.keys("c")
        screen.wait("Checkpoint 1")
        screen.keys("v")
        screen.wait("A made", "+new")
        screen.keys("q")
        screen.wait("Commands")
        screen.keys("G")
        screen.wait(cursor_on("sleep 1000"))
        screen.keys("X")
        screen.wait("Stop a command of web?")
        screen.keys("y")
        screen.wait("after", "sleep 2000")
        screen.keys("Escape")
        screen.wait("Enter steps")
        screen.keys("X")
        screen.wait("Stop the run web?")
        screen.keys("y")
        screen.wait(re.compile(r"web .*exit \d+"))
    finally:
        gh.cli("stop", "web", status=None)


@pytest.mark.only("namespaces")
@once
def test_a_port_is_published(gh):
    Asker(gh)
    screen = dashboard(gh, size=(120, 40))
    screen.wait("working")
    screen.keys("2")
    enter_text(screen, "p", "Publish port:", "auto:3000")
    until(lambda: gh.json("ps")[0]["ports"], "the port")
    screen.wait(f"localhost:{gh.json('ps')[0]['ports'][0]['host_port']}→3000")


@once
def test_the_bell_and_the_title_announce_a_request(gh):
    asker = Asker(gh)
    screen = dashboard(gh)
    screen.keys("2")
    screen.wait("Timeline")
    assert (screen.fact("window_bell_flag"), screen.fact("pane_title")) == ("0", "gatehouse")
    asker.write("out/file")
    until(lambda: screen.fact("pane_title") == "(1 waiting) gatehouse", "the title")
    assert screen.fact("window_bell_flag") == "1"


@once
def test_a_limit_is_shown(gh):
    screen = dashboard(gh)
    Asker(gh, flags=["--rule", "limit time 1s"])
    screen.wait("limit time 1s")


@once
def test_the_first_answer_wins_and_a_stopped_dashboard_holds_up_nothing(gh):
    asker = Asker(gh)
    asker.write("one/file")
    first, second = dashboard(gh), dashboard(gh)
    second.wait("one/file")
    pid = dashboard_pid(second)
    hub = children(pid)[0]
    for stopped in (pid, hub):
        os.kill(stopped, signal.SIGSTOP)
    try:
        first.wait("a allow 1")
        first.keys("a")
        written(gh, "one/file")
        asker.write("two/file")
    finally:
        for stopped in (pid, hub):
            os.kill(stopped, signal.SIGCONT)
    second.wait("Queue 1", cursor_on("two/file"))
    os.kill(pid, signal.SIGKILL)
    until(lambda: process_state(hub) in (None, "Z"), "the hub to follow its dashboard")
    gh.cli("deny", gh.pending()[0]["id"])
    asker.finish()
    first.wait("No run is live")


@once
@pytest.mark.parametrize("end, status", [
    ("q", 0), ("C-c", 0), (signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGABRT, 134)])
def test_the_terminal_is_restored(gh, end, status):
    screen = dashboard(gh)
    pid = dashboard_pid(screen)
    hub = until(lambda: children(pid))[0]
    if isinstance(end, str):
        screen.keys(end)
    else:
        os.kill(pid, end)
    screen.wait(f"status {status}", "sane")
    assert screen.fact("alternate_on") + screen.fact("cursor_flag") == "01"
    assert "gatehouse" not in screen.fact("pane_title")
    until(lambda: process_state(hub) in (None, "Z"), "the hub to end")


@once
def test_every_size_and_every_view_survives_a_resize(gh):
    Asker(gh).write("out/日本語のファイル")
    screen = dashboard(gh)
    for columns, rows in (80, 24), (120, 40):
        screen.resize(columns, rows)
        text = screen.wait_until(lambda text: text.splitlines()[-2].count("─") == columns - 2)
        assert all(pane in text for pane in ("Runs", "Risk", "Activity", "out/日本語のファイル"))
    for size in (1, 1), (7, 3), (30, 8):
        screen.resize(*size)
        press(screen, "2", "v", "Tab", "Escape", "Tab", "e", "3", "Enter", "4", "?", "q", "1")
    assert "Activity" not in screen.wait("WRITE", "ファイル", "a allow 1")
    screen.keys("Tab")
    screen.wait("As gatehouse saw it")
    screen.keys("BTab", "a")
    written(gh, "out/日本語のファイル")


@once
@pytest.mark.parametrize("env, coloured", [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour(gh, env, coloured):
    Asker(gh).write("out/file")
    screen = dashboard(gh, env=env)
    screen.wait("NEEDS YOU", "[1 Queue 1]", cursor_on("out/file"))
    codes = re.findall(r"\d+", " ".join(re.findall(r"\033\[([\d;]*)m", screen.text(colours=True))))
    assert any(30 <= int(code) <= 38 for code in codes) == coloured
    assert not any(40 <= int(code) <= 48 for code in codes)


@once
def test_the_c_locale_gets_ascii(gh):
    Asker(gh).write("out/é")
    screen = dashboard(gh, env={"LC_ALL": "C"})
    assert screen.wait(r"out/\u{e9}", "+- Runs -").isascii()


@once
def test_it_says_when_it_cannot_draw(gh):
    assert "needs a terminal" in gh.cli(status=1).stderr
    screen = Screen(gh, "sh", "-c", f"{BINARY}; read -r line", env={"TERM": "dumb"})
    screen.wait("cannot draw on a terminal of type 'dumb'")
