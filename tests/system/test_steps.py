"""Prompts and steps: what is recorded, and which step each effect belongs to."""

import json
import os
import re
import sqlite3
import textwrap
from contextlib import closing
from pathlib import Path

import pytest

import stand_in_agent
from harness import until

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
    gh.run(f"sh -c 'touch a.tmp /tmp/b c; mv a.tmp a; rm c; cat {key} 2>/dev/null'; true")
    [(changed, hosts, refused)] = steps(gh, "changed, hosts, refused")
    assert [json.loads(text) for text in (changed, hosts, refused)] == \
        [[str(gh.path("a"))], [], [str(key)]]


def test_each_step_has_its_own_reads_of_the_project(gh):
    gh.write("note")
    gh.run("cat note; cat note; true")
    assert [event["step"] for event in gh.log("--kind", "read", "--match", "/note")] == [1, 2]
    assert len(gh.log("--kind", "read", "--match", "/libc.so", "--step", "2")) == 0


def test_searching_the_project_again_adds_few_rows(gh):
    for number in range(100):
        gh.write(f"src/{number}")
    gh.run("cat src/*; cat src/*; true")
    reads = gh.log("--kind", "read", "--match", f"{gh.path('src')}/")
    assert [event["step"] for event in reads] == [1] * 100 + [2] * 25
    assert sum(event["count"] for event in reads) == 200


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


def as_agent(gh, code):
    stand_in_agent.install(gh, stand_in_agent.CLAUDE)
    return ["claude", textwrap.dedent(code)]


def told(gh, code, **options):
    """What the hook says to the model after each `tell(step(...))`."""
    code = "def tell(note): print(json.dumps(note))\n" + textwrap.dedent(code)
    return stand_in_agent.outcomes(gh.run(*as_agent(gh, code), **options))


def test_hooks_give_prompts_and_steps(gh):
    gh.run(*as_agent(gh, """
        command("touch", "before")
        prompt("Add a file")
        step("touch a; exit 2", why="It is missing")
        edit("b", "text")
        answer("Added.")
        prompt("And another")
        step("touch c", agent_id="7", agent_type="helper")
        open("after", "w")"""))
    assert steps(gh, "step, prompt, tool, summary, intent, subagent, source, result, status") == [
        (1, "Add a file", "Bash", "touch a; exit 2", "It is missing", None, "hook", "failed", 2),
        (2, "Add a file", "Write", "b", None, None, "hook", "ok", None),
        (3, "And another", "Bash", "touch c", None, "helper", "hook", "ok", 0)]
    assert gh.json("sql", "SELECT number, answer FROM prompts") == \
        [{"number": 1, "answer": "Added."}, {"number": 2, "answer": None}]
    assert changes(gh) == {"before": 0, "a": 1, "b": 2, "c": 3, "after": 0}
    assert not [event for event in gh.log() if "3>/dev/" in event["target"]]
    gh.cli("verify")


def test_parallel_and_background_calls_keep_their_steps(gh):
    os.mkfifo(gh.path("go"))
    gh.run(*as_agent(gh, """
        step("(read x <go; touch late; echo >go) &")
        calls = [dict(tool_name="Bash", tool_input={"command": f"touch {name}"}) for name in "ab"]
        calls += [dict(tool_name="Write", tool_input={"file_path": name}) for name in "cd"]
        for call in calls:
            hook("PreToolUse", **call)
        open("go", "w").close()
        open("go").read()
        open("d.tmp.1", "w"), os.rename("d.tmp.1", "d"), open("c", "w")
        command("sh", "-c", "touch b"), command("sh", "-c", "touch a")
        for call in calls[1:]:
            hook("PostToolUse", **call)"""))
    assert {name: step for name, step in changes(gh).items() if name != "go"} == \
        {"late": 1, "a": 2, "b": 3, "c": 4, "d": 5, "d.tmp.1": 5}
    assert steps(gh, "result") == [("ok",)] * 5


def test_a_quoted_command_in_an_unknown_wrapper_keeps_its_step(gh):
    gh.run(*as_agent(gh, """
        import shlex
        script = "touch 'a b'"
        tool("Bash", {"command": script},
             lambda: command("sh", "-c", f"umask 022 && eval {shlex.quote(script)}"))"""))
    assert changes(gh) == {"a b": 1}


def test_the_timeline_leaves_out_claudes_check_of_its_rm(gh):
    guard = gh.write("rm-guard/1/rm", "#!/bin/sh\n", 0o755)
    gh.write("check.sh", f'{guard} -f "$@"\n')
    gh.run(*as_agent(gh, 'step("sh check.sh"); step("sh check.sh notes")'))
    assert ["ran rm" in gh.cli("timeline", "--step", n).stdout for n in "12"] == [False, True]


def test_a_call_that_never_ran_takes_no_later_calls_effects(gh):
    gh.run(*as_agent(gh, """
        hook("PreToolUse", tool_name="Bash", tool_input={"command": "touch a"}, tool_use_id="x")
        step("touch a")
        answer("Done.")"""))
    assert changes(gh) == {"a": 2} and steps(gh, "result") == [("unfinished",), ("ok",)]


def test_the_journal_has_the_step_of_each_change(gh):
    gh.run(*as_agent(gh, """step("true"), step("touch a"), edit("b", "text")"""))
    for step, name in ((2, "a"), (3, "b")):
        changed = gh.json("diff", "last", "--step", step)
        assert [Path(change["path"]).name for change in changed] == [name]


def test_a_server_works_for_the_open_call(gh):
    gh.run(*as_agent(gh, """
        server = subprocess.Popen(["sh", "-c", "while read n; do : >$n; echo; done"], bufsize=0,
                                  stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        def ask(name):
            server.stdin.write(name + b"\\n"), server.stdout.readline()
        tool("mcp__notes__save", {}, lambda: ask(b"saved"))
        ask(b"idle")"""))
    assert changes(gh) == {"saved": 1, "idle": 0}


def test_a_question_and_the_run_name_the_prompt(gh):
    gh.write("~/.ssh/key")
    run = gh.start(*as_agent(gh, """
        prompt("Deploy it")
        step("cat ~/.ssh/key", why="Need the key")
        answer("I could not.")
        input()"""), stdin=-1)
    [request] = gh.pending()
    assert [request[field] for field in ("step", "prompt", "intent", "command")] == \
        [1, "Deploy it", "Need the key", f"cat {gh.path('~/.ssh/key')}"]
    [live] = gh.json("ps")
    assert [live[field] for field in ("agent", "activity", "prompt", "step_summary")] == \
        ["claude", "working", "Deploy it", "cat ~/.ssh/key"]
    gh.cli("deny", request["id"])
    until(lambda: gh.json("ps")[0]["activity"] == "idle")
    assert gh.json("ps")[0]["answer"] == "I could not."
    print(file=run.stdin, flush=True)
    gh.finish(run)


def test_text_is_redacted_and_cut(gh):
    gh.write("token", "ghp_" + "a1B2" * 9)
    gh.run(*as_agent(gh, """
        secret = open("token").read()
        prompt(f"Use {secret} and made-up-password " + "\\u00e9" * 100000)
        step(f"true {secret} " + "x" * 9000, why=secret)
        answer(secret)"""), env={"DB_PASSWORD": "made-up-password"})
    [(prompt, summary, intent)] = steps(gh, "prompt, summary, intent")
    assert prompt.startswith("Use ghp_REDACTED and REDACTED \u00e9")
    assert prompt.endswith("\u00e9...")
    assert (len(prompt.encode()), len(summary), intent) == (8195, 2051, "ghp_REDACTED")
    assert "a1B2" not in gh.cli("export").stdout


def test_prompts_off_keeps_the_steps_and_none_of_the_words(gh):
    gh.write("words", "private words")
    gh.run(*as_agent(gh, """
        words = open("words").read()
        prompt(words), step("touch a", why=words), answer(words)"""), rules=["prompts off"])
    assert steps(gh, "prompt_number, prompt, summary") == [(1, "", "touch a")]
    assert "private words" not in gh.cli("export").stdout


def test_a_command_cannot_report(gh):
    gh.write("message", json.dumps({"hook_event_name": "UserPromptSubmit", "prompt": "forged"}))
    gh.run(*as_agent(gh, """
        forge = "sh -c ': 3>/dev/gatehouse-hook' <message; : <message 3>/dev/gatehouse-hook"
        step(forge)
        command("sh", "-c", forge, check=True)"""))
    assert gh.json("sql", "SELECT * FROM prompts") == []


def test_a_bad_message_costs_only_itself(gh):
    gh.run(*as_agent(gh, """
        for message in [b"", b"[1]", b'{"hook_event_name":7}', b"\\xff" * 99, b"[" * 9999,
                        b'{"hook_event_name":"UserPromptSubmit","prompt":"' + b"x" * (17 << 20),
                        b'{"hook_event_name":"PostToolUse","tool_input":3}']:
            command("sh", "-c", ": 3>/dev/gatehouse-hook", input=message, check=True)
        step("touch a")"""))
    assert changes(gh) == {"a": 1} and not gh.log("--kind", "note")


def test_a_flood_of_prompts_is_cut_off(gh):
    gh.write("message", json.dumps({"hook_event_name": "UserPromptSubmit", "prompt": "x " * 4096}))
    done = gh.run(*as_agent(gh, """
        os.dup2(os.open("message", os.O_RDONLY), 0)
        for _ in range(1500):
            os.lseek(0, 0, os.SEEK_SET)
            open("/dev/gatehouse-hook", "w").close()
        open("made", "w")"""))
    [counted] = gh.json("sql", "SELECT count(*) AS prompts FROM prompts")
    assert 500 < counted["prompts"] < 1500 and "made" in changes(gh)
    assert done.stderr.count("report more than can be recorded") == 1


def test_a_slow_hook_holds_up_nothing_else(gh):
    gh.run(*as_agent(gh, """
        slow = subprocess.Popen(["sh", "-c", ": 3>/dev/gatehouse-hook"], stdin=subprocess.PIPE)
        step("touch a")
        assert slow.poll() is None
        slow.communicate(b'{"hook_event_name":"Stop"}')
        assert slow.returncode == 0"""))
    assert changes(gh) == {"a": 1} and not gh.log("--kind", "note")


def test_claude_gets_no_plugin_where_it_would_refuse_to_start(gh):
    def plugins(**options):
        code = "print(os.environ.get('CLAUDE_CODE_PLUGIN_DIRS', ''))"
        return gh.run(*as_agent(gh, code), **options).stdout.strip()

    assert re.fullmatch("/mine:/dev/shm/.*", plugins(env={"CLAUDE_CODE_PLUGIN_DIRS": "/mine"}))
    assert plugins(rules=["hooks off"]) == ""
    gh.write("~/.claude/remote-settings.json", '{"disableSideloadFlags": true}')
    assert plugins() == ""


def test_codex_keeps_the_users_own_hook_options(gh):
    stand_in_agent.install(gh, stand_in_agent.CODEX)
    code = "print(sys.argv[1:-1])"
    ours = gh.run("codex", "exec", code).stdout
    assert "hooks.PreToolUse" in ours and "trusted_hash" in ours and "bypass" not in ours
    assert "trusted_hash" not in gh.run("codex", "-c", "hooks.Stop=[]", code).stdout
    assert "hooks" not in gh.json("sql", "SELECT command FROM runs")[0]["command"]


def test_the_hook_asks_nothing_and_allows_nothing(gh):
    gh.run(*as_agent(gh, """prompt("Go"), step("true")"""), rules=["ask exec sh", "ask exec dash"])
    assert [(event["step"], event["verdict"]) for event in gh.asked()] == [(1, "deny")]
    assert steps(gh, "prompt, result") == [("Go", "failed")]


def test_the_agents_own_read_of_a_file_that_a_command_names_is_in_its_step(gh):
    for name in ("note", "not"):
        gh.write(name)
    gh.run(*as_agent(gh, """
        tool("Bash", {"command": ": ./note"},
             lambda: (command("/bin/sh", "-c", ": ./note"), open("note"), open("not")))"""))
    assert [(Path(event["target"]).name, event["step"])
            for event in gh.log("--match", f"{gh.project}/not")] == [("note", 1), ("not", 0)]


def test_the_usual_folders_of_a_new_home_need_no_look(gh):
    gh.run(*as_agent(gh, """prompt("Go"), os.mkdir(os.path.expanduser("~/.local/share"))"""))
    assert gh.path("~/.local/share").is_dir()
    assert ".local/share/" not in gh.cli("timeline").stdout + gh.cli("report").stdout


def test_the_model_is_told_what_was_refused(gh):
    key = gh.write("~/.ssh/key")
    quiet, refused, edited = told(gh, """
        tell(step("touch a"))
        tell(step("cat ~/.ssh/key 2>/dev/null; cat ~/.ssh/key 2>/dev/null"))
        tell(edit("kept", ""))""", rules=["deny write $WORKSPACE/kept"])
    assert quiet is None
    assert refused.startswith(f"gatehouse refused read {key}: it needs approval")
    assert refused.count(str(key)) == 1 and "denied by the rule 'deny write" in edited


def test_the_model_is_told_of_overwritten_files_that_git_lacks(gh):
    for name in ("clean", "committed", "changed"):
        gh.write(name, name)
    gh.native("sh", "-c", "touch -d yesterday *; git add . && git commit -qm first")
    for name in ("changed", "edited", "appended", "notes", "draft", "gone"):
        gh.write(name, "newer")
    notes = told(gh, """
        tell(step("echo 1 >clean; echo 2 >committed; git commit -qm second committed"))
        tell(step("sed -i s/new/old/ edited; echo 1 >>appended; echo 1 >mine"))
        tell(step("echo 2 >mine"))
        tell(step("echo 1 >notes; echo 2 >notes; cp mine changed"))
        tell(step("mv mine draft; rm gone"))""")
    assert notes[:3] == [None] * 3
    assert "2 files overwritten whose content git does not have: notes, changed." in notes[3]
    assert "2 files deleted or overwritten whose content git does not have: draft, gone" in notes[4]


def test_the_model_is_told_of_deleted_files_that_git_lacks(gh):
    gh.write(".gitignore", "build\n*.o\n")
    for name in ("old/same", "old/changed", "staged", "committed"):
        gh.write(name, name)
    gh.native("sh", "-c", "git add . && git commit -qm first")
    for name in ("old/changed", "old/notes", "build/out", "main.o"):
        gh.write(name, "newer")
    notes = told(gh, """
        tell(step("rm -r build main.o; echo 1 >scratch; rm scratch"))
        tell(step("rm staged committed; git commit -qm gone committed; git add staged"))
        tell(step("echo 1 >mine; echo 2 >draft"))
        tell(step("rm mine"))
        tell(step("rm -r old; find . -name 'dra*' -delete"))""")
    assert notes[:4] == [None] * 4
    count, names = re.match(r"gatehouse saw (\d) files deleted .*: (.*)\. If", notes[4]).groups()
    assert (count, set(names.split(", "))) == ("3", {"old/changed", "old/notes", "draft"})
