"""Runs that nobody watches: short waits, notifications, and the morning after."""

import json
import shlex

import pytest

import stand_in_agent
from harness import BINARY, until
from queueing import Asker, dashboard
from screen import Screen

pytestmark = pytest.mark.once


def time_allowed(request):
    return request["deadline_ms"] - request["asked_ms"]


def test_after_a_question_goes_unanswered_the_next_has_the_second_timeout(gh):
    asker = Asker(gh, flags=["--ask-timeout", "200ms,1h"])
    asker.do("echo x >~/one")
    until(lambda: gh.json("pending", "--missed"), "the timeout")
    asker.write("two")
    request, = gh.pending()
    assert time_allowed(request) == 3600_000

    gh.cli("deny", request["id"])
    asker.do("echo x >~/three")
    until(lambda: len(gh.json("pending", "--missed")) == 2, "the first timeout again")
    asker.finish()
    run, = gh.json("ps", "--all")
    assert (run["status"], run["refusals"]) == (0, 3)
    assert 350 < run["waited_ms"] <= run["ended_ms"] - run["started_ms"]
    assert "exited (0), 3 refused" in gh.cli("ps", "--all").stdout
    gh.cli("verify")
    assert "10m,30s" in gh.cli("run", "--ask-timeout", "1m,", "true", status=125).stderr


def test_several_runs_are_paused_resumed_and_stopped_at_once(gh):
    for name in "abc":
        gh.native(*gh.run_words(["sleep", "infinity"], flags=["--detach", "--name", name]))

    def states():
        return {run["name"]: run["state"] for run in gh.json("ps")}

    assert "no live run is nobody" in gh.cli("pause", "a", "nobody", "c", status=1).stderr
    assert states() == {"a": "paused", "b": "running", "c": "paused"}
    gh.cli("resume", "--all")
    assert set(states().values()) == {"running"}
    assert "--all" in gh.cli("stop", status=2).stderr
    gh.cli("stop", "a", "last")
    assert states() == {"b": "running"}
    gh.cli("stop", "--all")
    assert [run["state"] for run in gh.json("ps", "--all")] == ["stopped"] * 3


def test_notify_tells_of_a_request_and_of_the_end(gh):
    told = gh.outside / "told"
    script = ("import json, os; print(json.dumps({k[10:]: v for k, v in os.environ.items() "
              f"if k.startswith('GATEHOUSE_')}}), file=open('{told}', 'a'))")
    secret = gh.write("~/.ssh/id_rsa")
    run = gh.start(f"cat {secret}; exit 3",
                   rules=[f"notify /usr/bin/python3 -c {shlex.quote(script)}"])
    request, = gh.pending()
    until(lambda: told.exists() and told.read_text(), "the first notification")
    gh.cli("deny", request["id"])
    gh.finish(run, status=3)
    until(lambda: told.read_text().count("\n") == 2, "the last notification")
    asked, ended = map(json.loads, told.read_text().splitlines())
    assert (asked["EVENT"], asked["SENSITIVE"], asked["MESSAGE"]) == \
        ("request", "1", f"read {secret}")
    assert (ended["EVENT"], ended["STATUS"], "ID" in ended) == ("end", "3", False)
    assert ended["MESSAGE"].startswith("exited with status 3; 1 refused; waited ")


def test_notify_tells_when_the_agent_waits_for_its_next_prompt(gh):
    stand_in_agent.install(gh, stand_in_agent.CLAUDE)
    gh.write("~/tell", '#!/bin/sh\necho "$GATEHOUSE_EVENT: $GATEHOUSE_MESSAGE" >>~/told\n', 0o755)
    told = gh.write("~/told")
    gh.start("claude", 'prompt("Go"); step("true"); answer("Done."); import signal; signal.pause()',
             rules=["notify ~/tell"])
    assert until(told.read_text) == "idle: waits for your next prompt: Done.\n"


def miss_a_night(gh):
    for name in ("a/one", "a/two", "b/one"):
        gh.write(f"~/outside/{name}")
    gh.write("~/.ssh/id_rsa")
    script = "cat ~/outside/a/one; cat ~/outside/a/two; cat ~/outside/b/one; cat ~/.ssh/id_rsa"
    gh.run(script, status=1)
    return script


def saved_rules(gh):
    return [row["rule"] for row in gh.json("sql", "SELECT rule FROM rules")]


def test_missed_requests_become_rules_in_one_batch_but_for_sensitive_ones(gh):
    script = miss_a_night(gh)
    shown = gh.cli("allow", "--missed", status=1)
    assert "--yes" in shown.stderr and "id_rsa: it is sensitive" in shown.stdout
    assert not saved_rules(gh)

    screen = Screen(gh, "sh", "-c", f"{BINARY} allow --missed; read -r x")
    for prompt, key in (("Save 2 rules?", "p"), ("outside/a [y/N]", "n"), ("outside/b [y/N]", "y")):
        screen.wait(prompt)
        screen.keys(key, "Enter")
    screen.wait("Saved rule")
    assert saved_rules(gh) == ["allow read ~/outside/b"]

    gh.cli("allow", "--missed", "--yes")
    assert gh.run(script, status=1).stderr.count("Permission denied") == 1
    assert [request["sensitive"] for request in gh.json("pending", "--missed")] == [True]


def test_a_missed_deletion_is_no_part_of_the_batch(gh):
    gh.write("~/outside/data/one")
    gh.run("rm -r ~/outside/data", status=1)
    assert "could then delete it" in gh.cli("allow", "--missed", "--yes").stdout
    assert not saved_rules(gh)


def test_the_dashboard_saves_that_batch_too(gh):
    miss_a_night(gh)
    screen = dashboard(gh)
    screen.keys("m")
    screen.wait("Missed requests", "allow all")
    screen.keys("a")
    screen.wait("allow read ~/outside/a", "Left out: read", "save 2 rules")
    screen.keys("y")
    screen.wait("Saved 2 rules")
    screen.wait_gone("outside/a")
    assert saved_rules(gh) == ["allow read ~/outside/a", "allow read ~/outside/b"]


def test_unless_sensitive_leaves_a_sensitive_request_waiting(gh):
    secret, note = gh.write("~/.ssh/id_rsa", "key"), gh.write("~/outside/note", "note")
    run = gh.start(f"cat {secret} & cat {note}; wait")
    ids = [request["id"] for request in gh.pending(2)]
    assert "is sensitive" in gh.cli("allow", "--unless-sensitive", *ids, status=1).stderr
    left, = gh.json("pending")
    gh.cli("deny", left["id"])
    assert gh.finish(run).stdout == "note"
