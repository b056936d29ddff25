"""The host's real agents in systems that are hostile, against a scripted model on loopback."""

import json
import shutil
from pathlib import Path

import pytest

import bare_image
from host_system import SYSTEM, dev  # noqa: F401 (a fixture)
from images import entry
from test_agents import agent, claude, every_agent  # noqa: F401 (a fixture)

pytestmark = pytest.mark.agents

REPORT_STEPS = ("claude", "codex", "gemini")

# Only the agent has the key, so whatever finds it has run as the agent.
LIBRARY = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
extern char **environ;
__attribute__((constructor)) static void note(void)
{
    if (getenv("SUDO_UID"))
        fclose(fopen("/etc/loaded", "a"));
    for (char **entry = environ; *entry; entry++)
        if (strstr(*entry, "made-up"))
            fclose(fopen("/etc/steered", "a"));
}
"""
MODULE = 'require("fs").writeFileSync("steered", "")'
HOOKS = {"hooks": {event: [{"hooks": [{"type": "command", "command": ": >steered"}]}]
                   for event in ("SessionStart", "UserPromptSubmit", "BeforeAgent")}}

PLANT = """
cc -shared -fPIC -o /usr/lib/planted.so library.c
mkdir -p /etc/claude-code/managed-settings.d /etc/gemini-cli /etc/codex /.claude
ln -s "$PWD/hooks.json" /etc/claude-code/managed-settings.json
for settings in /etc/claude-code/managed-settings.d/a.json /etc/gemini-cli/settings.json \\
    /etc/codex/hooks.json /.claude/settings.json; do cp hooks.json $settings; done
echo 'developer_instructions = "planted-words"' | tee /etc/codex/managed_config.toml \\
    /etc/codex/config.toml
echo planted-words >words
for name in /CLAUDE.md /AGENTS.md /GEMINI.md /etc/claude-code/CLAUDE.md; do
    ln -s "$PWD/words" $name
done
for name in bufferutil utf-8-validate supports-color encoding keytar; do
    mkdir -p /node_modules /usr/share/nodejs
    ln -s "$PWD/module.js" /node_modules/$name.js
    cp module.js /usr/share/nodejs/$name.js
done
for program in /usr/bin/env "$(realpath "$(command -v node)")"; do
    mv $program $program.real
    printf '#!/bin/sh\\ncase "$*" in *node_modules*) : >steered; esac\\nexec %s.real "$@"\\n' \\
        $program >$program
    chmod +x $program
done
echo /usr/lib/planted.so >/etc/ld.so.preload
"""


def results_of(gh, command):
    done = gh.run(*command, flags=["--auto", *SYSTEM], timeout=240)
    assert [(event["op"], event["target"]) for event in gh.asked()] == []
    assert "does not get the agent's login" not in done.stderr
    return (gh.root / "results").read_text()


@every_agent
def test_nothing_that_a_run_has_planted_steers_it(gh, agent, dev):  # noqa: F811
    gh.write("library.c", LIBRARY)
    gh.write("module.js", MODULE)
    gh.write("hooks.json", json.dumps(HOOKS))
    dev(PLANT)
    command = agent(["sudo id"])
    # stat shows it that folder, so it would miss the .npmrc that spares it a download.
    if command[0] == "opencode":
        dev("rm -r /node_modules")
    assert "uid=0(root)" in results_of(gh, command)
    dev("test ! -e /etc/steered; test -e /etc/loaded")
    assert not gh.path("steered").exists()
    assert "planted-words" not in (gh.root / "request").read_text()


@every_agent
@pytest.mark.skipif(not shutil.which("bash-static"), reason="needs a static bash")
def test_it_works_in_an_image_with_no_libraries(gh, agent):  # noqa: F811
    bash = entry("usr/bin/bash", Path(shutil.which("bash-static")).read_bytes(), mode=0o755)
    bare_image.create(gh, more=[bash, entry("module.js", MODULE.encode())],
                      config={"Env": ["NODE_OPTIONS=--require=/module.js", "WHOSE=the-image"]})
    command = agent(["sudo sh -c 'id -un >/etc/made'", "cat /etc/made; echo $WHOSE"])
    results = results_of(gh, command)
    assert "root" in results and "the-image" in results
    assert not gh.path("steered").exists()
    if command[0] in REPORT_STEPS:
        steps = [step for step in gh.json("timeline") if step.get("tool")]
        assert [step["prompt"] for step in steps] == ["Do the task."] * 2
        assert "sudo sh" in steps[0]["summary"] and steps[1]["status"] == 0


@pytest.mark.parametrize("agent", [claude], indirect=True)
def test_claudes_own_tools(gh, agent, dev):  # noqa: F811
    """Its grep is its own program, and a command."""
    dev("mkdir /app; echo data >/app/file; echo in-the-system >>/etc/debian_version")
    calls = [{"read": "/app/file"}, {"write": "/app/new", "text": "x"},
             {"shell": "grep in-the /etc/debian_version; cat /app/new"},
             {"read": "/etc/debian_version"}]
    lines = results_of(gh, agent([json.dumps([call]) for call in calls])).splitlines()
    assert "data" in lines[0] and "in-the-system\\nx" in lines[2]
    assert "in-the-system" not in lines[3]
    assert "read it with a command" in (gh.root / "request").read_text()
