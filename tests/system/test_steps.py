"""Prompts and steps: what is recorded, and which step each effect belongs to."""

import json
import sqlite3
from contextlib import closing

import pytest

pytestmark = pytest.mark.once


def steps(gh, columns="step, tool, summary, result, status"):
    return [tuple(row.values()) for row in gh.json("sql", f"SELECT {columns} FROM steps")]


def changes(gh):
    """The step of each file of the project that was written."""
    prefix = f"{gh.project}/"
    return {event["target"].removeprefix(prefix): event["step"]
            for event in gh.log("--kind", "write") if event["target"].startswith(prefix)}


def test_a_program_without_hooks_gets_a_step_for_each_command(gh):
    gh.run("touch a; sh -c 'touch b; exit 3'; : >own; touch c")
    assert steps(gh) == [(1, "command", "touch a", "ok", 0),
                         (2, "command", "sh -c 'touch b; exit 3'", "failed", 3),
                         (3, "command", "touch c", "ok", 0)]
    assert set(steps(gh, "prompt_number, prompt, source")) == {(0, None, "kernel")}
    assert changes(gh) == {"a": 1, "b": 2, "own": 0, "c": 3}
    assert [(event["step"], event["argv"][-1]) for event in gh.log("--kind", "exec")][1:] == \
        [(1, "a"), (2, "touch b; exit 3"), (2, "b"), (3, "c")]
    assert [row["step"] for row in gh.json("sql", "SELECT step FROM commands")] == [0, 1, 2, 2, 3]
    assert {event["step"] for event in gh.log("--run", "last", "--step", "2")} == {2}
    assert gh.log("--run", "last", "--step", "4") == []
    assert "a step's number" in gh.cli("log", "--step", "two", status=2).stderr


def test_a_wrapper_script_is_still_the_first_program(gh):
    gh.write("wrapper", '#!/bin/sh\ntouch a\nexec env sh -c "touch b; touch c"\n', 0o755)
    gh.run("./wrapper", "now")
    assert changes(gh) == {"a": 1, "b": 2, "c": 3}


def test_the_view_lists_what_a_step_changed_and_was_refused(gh):
    key = gh.write("~/.ssh/id_ed25519", "made-up")
    gh.run(f"sh -c 'touch a /tmp/b; cat {key} 2>/dev/null'; true")
    [(changed, hosts, refused)] = steps(gh, "changed, hosts, refused")
    assert [json.loads(text) for text in (changed, hosts, refused)] == \
        [[str(gh.path("a"))], [], [str(key)]]


def test_each_step_has_its_own_reads_of_the_project(gh):
    gh.write("note")
    gh.run("cat note; cat note; true")
    assert [event["step"] for event in gh.log("--kind", "read", "--match", "/note")] == [1, 2]
    assert len(gh.log("--kind", "read", "--match", "/libc.so", "--step", "2")) == 0


def test_a_held_command_is_one_step_and_its_question_names_it(gh):
    run = gh.start("true; /bin/true; touch a; true", rules=["ask exec touch"])
    [request] = gh.pending()
    assert (request["step"], request["step_summary"], request["prompt"]) == (2, "touch a", None)
    [live] = gh.json("ps")
    assert (live["step"], live["step_summary"], live["activity"], live["agent"]) == \
        (2, "touch a", "working", None)
    gh.cli("allow", request["id"])
    gh.finish(run)
    assert steps(gh, "summary") == [("/bin/true",), ("touch a",)]
    assert [event["step"] for event in gh.asked()] == [2]


def test_steps_are_in_the_chain_and_the_export(gh):
    gh.run("touch a; true")
    rows = [json.loads(line) for line in gh.cli("export").stdout.splitlines()]
    assert [(row["op"], row["step"], row.get("tool")) for row in rows if row["kind"] == "step"] == \
        [("start", 1, "command"), ("end", 1, None)]
    gh.cli("verify")
    with closing(sqlite3.connect(gh.state / "audit.db")) as db, db:
        db.execute("UPDATE entry SET step = 0 WHERE target = ?", [str(gh.path("a"))])
    gh.cli("verify", status=1)
