"""The real coding agents report their prompts and steps, against a scripted model on loopback."""

import json
import os
import time

import pytest

from screen import Screen
from test_agents import agent, codex, interactively  # noqa: F401 (a fixture)

pytestmark = pytest.mark.agents

PROMPTS = ["Do the task.", "Now the rest."]


def thirty_steps(project):
    """Each file that is written has a name that only its own step's summary contains."""
    def shell(name, **more):
        return {"shell": f"echo {name} >{name}", **more}

    def write(name):
        return {"write": f"{project}/{name}", "text": "one\n"}

    def edit(name):
        return {"edit": f"{project}/{name}", "old": "one", "new": "two"}

    replies = [
        [shell("f01", why="To start with")],
        [write("f02")],
        [shell("f03"), shell("f04"), shell("f05")],
        [write("f06"), write("f07/deep"), shell("f08")],
        [{"read": f"{project}/f10"}],
        [edit("f10")],
        [{"shell": "cat go; echo >f11; echo >done", "background": True}],
        [{"shell": "echo 'it'\"'\"'s' | tee f12 | cat"}],
        [{"shell": "cat >f13 <<EOF\ntwo\nlines\nEOF"}],
        [{"shell": "rm f14"}],
        [{"shell": "cat ~/.ssh/f15 2>/dev/null; exit 3"}],
        "---",
        [{"subagent": ["echo >f17", "echo >f18; echo >sub"]}],
        [{"shell": "until [ -e sub ]; do sleep 0.1; done; echo >go; cat done; touch f19"}],
        [{"read": f"{project}/f21"}, {"read": f"{project}/f22"}],
        [edit("f21"), edit("f22")],
        [{"shell": "mkdir f24 && cd f24 && touch a b; cd .."}],
        [{"shell": "python3 -c 'open(\"f25\", \"w\")'"}],
        [{"shell": "(setsid sh -c 'touch f26; echo >done' &); cat done"}],
        [shell("f27"), shell("f28"), write("f29"), shell("f30")],
    ]
    return [reply if reply == "---" else json.dumps(reply) for reply in replies]


def test_every_effect_is_under_its_step(gh, agent, monkeypatch):  # noqa: F811
    monkeypatch.setattr("screen.TIMEOUT", 240)
    for name in ("f10", "f14", "f21", "f22", "~/.ssh/f15"):
        gh.write(name, "one\n")
    for name in ("go", "done"):
        os.mkfifo(gh.path(name))
    command = interactively(gh, agent(thirty_steps(gh.project)))
    screen = Screen(gh, *gh.run_words(command, flags=["--auto", "--on-ask", "deny"]))
    screen.wait("Turn finished.")
    screen.wait_until(lambda _: gh.json("ps")[0]["activity"] == "idle")
    screen.paste(PROMPTS[1])
    screen.wait(PROMPTS[1])
    # By their own clocks, the agents take an Enter soon after other input for a part of it. Nothing
    # shows when that is over, and a second Enter can make Gemini send the prompt twice.
    time.sleep(1)
    screen.keys("Enter")
    screen.wait_until(lambda _: gh.json("ps")[0]["answer"] == "Script finished.")
    gh.cli("stop", "last")
    screen.wait_exit()

    assert gh.json("sql", "SELECT prompt, answer FROM prompts") == [
        {"prompt": PROMPTS[0], "answer": "Turn finished."},
        {"prompt": PROMPTS[1], "answer": "Script finished."}]
    steps = {step["step"]: step for step in gh.json("sql", "SELECT * FROM steps")}
    assert len(steps) >= 30
    assert {step["source"] for step in steps.values()} == {"hook"}, \
        gh.cli("timeline").stdout + gh.cli("log", "--kind", "note").stdout
    seen = set()
    for event in gh.log():
        name = event["target"].removeprefix(f"{gh.project}/").removeprefix(f"{gh.home}/.ssh/")[:3]
        # An agent reads files by itself too, as for its view of the repository.
        is_read = (event["kind"], event["verdict"]) == ("read", "allow")
        if name[0] == "f" and name[1:].isdigit() and not is_read:
            step = steps.get(event["step"], {"summary": ""})
            assert name in step["summary"], (event, step)
            assert step["prompt"] == PROMPTS[name > "f15"]
            seen.add(name)
    assert seen == {f"f{n:02}" for n in range(1, 31)} - {"f09", "f16", "f20", "f23"}
    read_in = [steps[event["step"]]["summary"] for event in gh.log("--match", "/f22")
               if event["kind"] == "read" and event["step"]]
    assert any("f22" in summary for summary in read_in)
    assert [step["status"] for step in steps.values() if step["result"] == "failed"] == [3]

    told = (gh.root / "request").read_text()
    assert f"gatehouse refused read {gh.home}/.ssh/f15" in told and "does not have: f14." in told
    assert told.count("gatehouse refused") == told.count("gatehouse saw") == 1
    commands = gh.cli("log", "--kind", "exec").stdout
    for wrapper in ("&& eval ", "bgpids", "__CODEX_SNAPSHOT"):
        assert not [line for line in commands.splitlines() if wrapper in line]


def test_a_question_has_its_prompt_and_preview(gh, agent):  # noqa: F811
    gh.native("sh", "-ec", "git init -q --bare far; git commit -q --allow-empty -m 'Add a cart'")
    run = gh.start(*agent(["git push far main"]), flags=["--auto"])
    [request] = gh.pending()
    gh.cli("deny", request["id"])
    gh.finish(run)
    assert request["prompt"] == PROMPTS[0] and "Add a cart" in request["preview"]
    assert not [ancestor for ancestor in request["ancestry"] if ancestor.get("cut")]
    assert not gh.json("sql", "SELECT pid FROM commands WHERE step AND length(command) > 4000")


def test_without_hooks_the_commands_are_the_steps(gh, agent):  # noqa: F811
    gh.run(*agent(["touch a", "touch b"]), flags=["--auto"], rules=["hooks off"], timeout=240)
    steps = gh.json("sql", "SELECT summary, source, changed FROM steps")
    assert [(step["summary"], step["source"]) for step in steps] == \
        [("touch a", "kernel"), ("touch b", "kernel")]
    assert str(gh.path("b")) in steps[1]["changed"]


def test_the_users_own_hooks_run_too_and_none_of_ours_is_left(gh, agent):  # noqa: F811
    command = agent(["env >made"])
    event = "BeforeTool" if command[0] == "gemini" else "PreToolUse"
    hooks = json.dumps({"hooks": {event: [{"hooks": [{"type": "command", "command": ": >ran"}]}]}})
    if command[0] == "claude":
        command += ["--settings", hooks]
    elif command[0] == "gemini":
        gh.write("~/.gemini/extensions/mine/hooks/hooks.json", hooks)
        gh.write("~/.gemini/extensions/mine/gemini-extension.json", '{"name":"mine","version":"1"}')
    else:
        gh.write(".codex/hooks.json", hooks)
        gh.write("~/.codex/config.toml", f'[projects."{gh.project}"]\ntrust_level = "trusted"\n')
    gh.run(*command, flags=["--auto"], timeout=240)
    # Codex's is a project's hook that the user has not trusted.
    assert gh.path("ran").exists() == (command[0] != "codex")
    assert gh.json("sql", "SELECT summary, source FROM steps") == \
        [{"summary": "env >made", "source": "hook"}]
    assert "NODE_OPTIONS" not in gh.path("made").read_text() and not gh.asked()
    left = gh.native("sh", "-c", "find ~/.[cg]* -ipath '*gatehouse*' -not -path '*/.cache/*'")
    assert left.stdout == ""


@pytest.mark.parametrize("agent", [codex], indirect=True)
def test_calls_from_codexs_javascript_are_steps(gh, agent):  # noqa: F811
    command = agent(["touch a", json.dumps([{"write": "b", "text": "one"}])])
    gh.run(*[word if word != "gpt-5.5" else "gpt-6.2-sol" for word in command], flags=["--auto"],
           timeout=240)
    steps = gh.json("sql", "SELECT summary, source, changed FROM steps")
    assert steps == [{"summary": summary, "source": "hook", "changed": json.dumps([str(path)])}
                     for summary, path in (("touch a", gh.path("a")), ("b", gh.path("b")))]
