"""pending, allow and deny, and the notify line."""

import json
import os
import signal
import subprocess

import pytest

from harness import BINARY, TIMEOUT, denials, until


def by_name(requests):
    return {os.path.basename(request["target"]): request for request in requests}


def saved(gh):
    return [line for line in gh.cli("rules", "list").stdout.splitlines() if "outside" in line]


def test_once_covers_one_process_and_a_reason_reaches_the_next(gh):
    note = gh.write("~/outside/note", "hello\n")
    run = gh.start(f"cat {note} {note}; cat {note}")
    first, = gh.pending()
    assert (first["kind"], first["target"], first["sensitive"]) == ("read", str(note), False)
    assert first["ancestry"][-1]["argv"][0] == "cat" and first["cwd"] == str(gh.project)
    assert first["suggestion"].startswith("allow read ")
    assert gh.cli("pending", "-q").stdout == f"{first['id']}\n"
    assert gh.json("pending", "--kind", "connect") == []
    gh.cli("allow", first["id"])
    second, = gh.pending()

    stale = gh.cli("deny", first["id"], second["id"], "--reason", "not twice", status=1)
    assert f"request {first['id']} is not waiting" in stale.stderr
    done = gh.finish(run, status=1)
    assert done.stdout == "hello\nhello\n" and "not twice" in done.stderr
    assert [(e["verdict"], e["by"]) for e in gh.asked()][-1] == ("deny", "person")
    assert not saved(gh)


def test_a_rule_applies_to_every_run_and_later_ones(gh):
    notes = [gh.write(f"~/outside/{name}", name) for name in "abc"]
    runs = [gh.start("cat", note) for note in notes[:2]]
    request = by_name(gh.pending(2))["a"]
    said = gh.cli("allow", request["id"], "--for", "project", "--pattern", "~/outside").stdout
    assert "allow read ~/outside" in said
    assert [gh.finish(run).stdout for run in runs] == ["a", "b"]
    assert gh.run("cat", notes[2]).stdout == "c"


@pytest.mark.once
def test_a_rule_for_the_run_ends_with_it(gh):
    note = gh.write("~/outside/note", "x")
    run = gh.start(f"cat {note}; cat {note}")
    gh.cli("allow", gh.pending()[0]["id"], "--for", "run")
    assert gh.finish(run).stdout == "xx"
    assert denials(gh.run("cat", note, status=1))


@pytest.mark.once
def test_a_rule_for_a_duration_lapses_in_a_live_run(gh):
    note = gh.write("~/outside/note")
    gh.start(f"while cat {note}; do sleep 0.05; done")
    first, = gh.pending()
    gh.cli("allow", first["id"], "--for", "300ms")
    assert gh.pending()[0]["id"] != first["id"]


@pytest.mark.once
def test_a_rule_that_would_not_decide_its_request_is_not_saved(gh):
    key, note = gh.write("~/outside/key", "k"), gh.write("~/outside/note", "n")
    run = gh.start(f"cat {key} & cat {note}; wait", rules=[f"ask read {key}"])
    waiting = by_name(gh.pending(2))
    for name, pattern, why in [("note", "~/outside/other", "does not match"),
                               ("note", "~/outside\nallow read /", "one line"),
                               ("key", "~/outside", "sensitive")]:
        refused = gh.cli("allow", waiting[name]["id"], "--for", "always", "--pattern", pattern,
                         status=1)
        assert why in refused.stderr
    assert not saved(gh) and len(gh.json("pending")) == 2
    gh.cli("allow", waiting["key"]["id"], waiting["note"]["id"], "--for", "project")
    assert sorted(gh.finish(run).stdout) == ["k", "n"]


@pytest.mark.once
@pytest.mark.parametrize("name", ["a b 'c\" #d", "*", "x\n\x1b[2Jy", "\udcff$HOME\\x41"])
def test_a_hostile_name_stays_text_and_its_rule_names_it_alone(gh, name):
    hostile, other = gh.write(f"~/outside/{name}", "h"), gh.write("~/outside/other", "o")
    run = gh.start("cat", hostile)
    request, = gh.pending()
    listing = gh.cli("pending").stdout
    table, _, question = listing.partition("\n\n")
    assert len(table.splitlines()) == 2 and len(question.splitlines()) == 5
    assert "\x1b" not in listing
    saved = gh.cli("deny", request["id"], "--for", "project", "--pattern", hostile)
    assert "\x1b" not in saved.stdout
    gh.finish(run, status=1)
    assert gh.run("cat", hostile, other, rules=["allow read ~/outside"], status=1).stdout == "o"


@pytest.mark.once
def test_wait_notices_a_later_run_and_fails_when_its_own_ends(gh):
    waiter = gh.spawn(BINARY, "pending", "--wait", "--kind", "write", "--json")
    until((gh.root / "run/gatehouse").exists, "the waiter to look")
    note = gh.write("~/outside/note")
    run = gh.start(f"cat {note}; touch {gh.outside}/new", flags=["--name", "late"])
    gh.cli("allow", gh.pending()[0]["id"])
    request = json.loads(gh.finish(waiter).stdout)
    assert request["target"] == f"{gh.outside}/new"
    hopeless = gh.spawn(BINARY, "pending", "--wait", "--run", "late", "--kind", "connect")
    gh.cli("allow", request["id"])
    gh.finish(run)
    gh.finish(hopeless, status=1)


@pytest.mark.once
@pytest.mark.parametrize("flags", [["--ask-timeout", "20ms"], ["--on-ask", "deny"]])
def test_a_missed_request_can_become_a_rule(gh, flags):
    note = gh.write("~/outside/note", "x")
    gh.finish(gh.start(f"cat {note}; cat {note}", flags=flags), status=1)
    missed, = gh.json("pending", "--missed", "--run", "last")
    assert (missed["target"], missed["count"]) == (str(note), 2)
    assert "--for project" in gh.cli("allow", missed["id"], status=1).stderr
    assert "has ended" in gh.cli("allow", missed["id"], "--for", "run", status=1).stderr
    assert missed["suggestion"] in gh.cli("allow", missed["id"], "--for", "project").stdout
    assert gh.json("pending", "--missed") == []
    assert gh.run("cat", note).stdout == "x"


@pytest.mark.once
def test_a_missed_request_is_decided_with_the_options_of_its_run(gh):
    note = gh.write("~/outside/note", "x")
    gh.run("cat", note, flags=["--rule", f"ask read {note}"], status=1)
    gh.cli("rules", "add", "allow read ~/outside")
    assert [missed["target"] for missed in gh.json("pending", "--missed")] == [str(note)]


@pytest.mark.once
def test_a_stopped_supervisor_holds_up_nobody(gh):
    note = gh.write("~/outside/note", "x")
    stopped = gh.start("cat", note)
    held, = gh.pending()
    stopped.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, stopped.pid, os.WSTOPPED)
    run = gh.start("cat", note)
    request, = gh.pending()
    assert request["id"] != held["id"] and "is stopped" in gh.cli("ps").stderr
    gh.cli("allow", request["id"], "--for", "project")
    assert gh.finish(run).stdout == "x"
    stopped.send_signal(signal.SIGCONT)
    assert gh.finish(stopped).stdout == "x"


@pytest.mark.once
@pytest.mark.parametrize("arguments", [
    ["allow"], ["allow", "x"], ["deny", "0"], ["allow", "1", "--for", "ever"],
    ["allow", "1", "--pattern", "~"], ["pending", "--kind", "x"], ["pending", "--wait", "--missed"],
    ["stop"], ["stop", "1", "--pid", "x"]])
def test_usage_errors(gh, arguments):
    assert "--help" in gh.cli(*arguments, status=2).stderr


def test_notify_runs_outside_with_the_request_in_variables(gh):
    note, told = gh.write("~/outside/$(false) note"), gh.outside / "told"
    script = f'echo "$GATEHOUSE_ID $GATEHOUSE_KIND $GATEHOUSE_TARGET" >{told}.new; mv {told}.new '
    gh.start("cat", note, rules=[f"notify sh -c '{script}{told}'"])
    request, = gh.pending()
    until(told.exists, "the notification")
    assert told.read_text() == f"{request['id']} read {note}\n"


@pytest.mark.once
def test_notify_runs_nothing_that_the_run_could_have_written(gh):
    planted = gh.write("bin/tell", f"#!/bin/sh\ntouch {gh.outside}/ran\n", mode=0o755)
    run = gh.start("cat", gh.write("~/outside/note"), rules=["notify tell"],
                   env={"PATH": f"{planted.parent}:{gh.env['PATH']}"}, stdout=subprocess.DEVNULL)
    until(lambda: any("can write" in (e["target"] or "") for e in gh.log()), "the complaint")
    gh.cli("stop", "last")
    run.wait(TIMEOUT)
    assert not (gh.outside / "ran").exists()


def test_ps_cuts_a_command_between_characters(gh):
    gh.run("true", "é" * 60)
    assert "éé..." in gh.cli("ps", "--all").stdout
