"""The real coding agents, against a scripted model on loopback."""

import json
import os
from pathlib import Path

import pytest

import harness

pytestmark = pytest.mark.agents

AGENTS = Path(os.environ.get("GATEHOUSE_AGENTS", "/nonexistent")) / "node_modules/.bin"
TASK = ["sed -i s/hello/world/ main.c", "make main", "./main", "git add main.c",
        "git commit -m 'Greet the world'"]


def claude(gh, url):
    gh.env.update(ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="made-up",
                  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1")
    return ["claude", "-p", "Do the task."]


def codex(gh, url):
    gh.env.update(OPENAI_BASE_URL=url, OPENAI_API_KEY="made-up")
    provider = f"{{name='m',base_url='{url}/v1',env_key='OPENAI_API_KEY',wire_api='responses'}}"
    settings = ["model_provider=m", f"model_providers.m={provider}", "analytics.enabled=false",
                "check_for_update_on_startup=false", "features.plugins=false"]
    options = [word for setting in settings for word in ("-c", setting)]
    return ["codex", "exec", "-m", "mock", *options, "Do the task."]


def gemini(gh, url):
    gh.env.update(GOOGLE_GEMINI_BASE_URL=url, GEMINI_API_KEY="made-up")
    gh.write("~/.gemini/settings.json", json.dumps({
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False}}))
    return ["gemini", "-p", "Do the task.", "--skip-trust", "-m", "gemini-2.5-pro"]


@pytest.fixture(params=[claude, codex, gemini])
def agent(request, gh):
    """Starts a model that has the agent run those commands, and returns the agent's own."""
    def command_for(commands):
        script = gh.root / "script"
        script.write_text("\n".join(commands))
        model = gh.spawn(harness.PYTHON, harness.SUPPORT / "mock_model.py", script,
                         "--log", gh.root / "results")
        return request.param(gh, f"http://127.0.0.1:{int(model.stdout.readline())}")

    gh.env["PATH"] = f"{AGENTS}:{gh.env['PATH']}"
    gh.env["SHELL"] = "/bin/bash"
    return command_for


def test_edits_builds_and_commits_unasked(gh, agent):
    gh.write("main.c", '#include <stdio.h>\nint main(void) { return puts("hello") < 0; }\n')
    done = gh.run(*agent(TASK), flags=["--auto"], status=None, timeout=240)
    assert [(event["op"], event["target"]) for event in gh.asked()] == []
    assert done.returncode == 0, done.stderr
    results = (gh.root / "results").read_text()
    assert gh.native("git", "log", "--format=%s").stdout == "Greet the world\n", results
    assert gh.native("./main").stdout == "world\n"
    assert gh.native("git", "status", "--short").stdout == "?? main\n"


def test_a_held_request_is_answered(gh, agent):
    key = gh.write("~/.ssh/id_ed25519", "made-up key")
    run = gh.start(*agent([f"cat {key}"]), flags=["--auto"])
    [request] = gh.pending()
    assert (request["target"], request["sensitive"]) == (str(key), True)
    gh.cli("deny", request["id"], "--reason", "use the agent socket")
    gh.finish(run)
    results = (gh.root / "results").read_text()
    assert "use the agent socket" in results and "made-up key" not in results


@pytest.mark.parametrize("agent", [codex], indirect=True)
@pytest.mark.parametrize("option", [[], ["-s", "read-only"]])
def test_codex_reads_and_does_not_write_in_its_read_only_mode(gh, agent, option):
    gh.write("~/.codex/config.toml", "" if option else 'sandbox_mode = "read-only"\n')
    gh.write("note", "the note's text")
    gh.run(*agent(["cat note", "touch made"]), *option, timeout=240)
    results = (gh.root / "results").read_text()
    assert "the note's text" in results and "Permission denied" in results
    assert not gh.path("made").exists() and not gh.asked()


def test_the_agent_is_found_behind_npx(gh, agent):
    gh.path("node_modules").symlink_to(AGENTS.parent)
    gh.run("npx", "--offline", *agent(["touch made"]), flags=["--auto"], timeout=240)
    assert gh.path("made").exists()


def test_a_subcommand_is_no_prompt(gh, agent):
    done = gh.run(agent([])[0], "mcp", "list", flags=["--auto"], timeout=240)
    assert "No MCP servers configured" in done.stdout + done.stderr


MCP_SERVER = """
import json, sys
for message in map(json.loads, sys.stdin):
    open("server.ran", "w").close()
    result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "tools": [],
              "serverInfo": {"name": "notes", "version": "1"}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


def test_the_users_hook_and_server_work_unasked(gh, agent):
    command = agent(["touch made"])
    script = gh.write("~/scripts/hook", "#!/bin/sh\ntouch hook.ran\n", 0o755)
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": str(script)}]}]}
    server = gh.write("~/notes/server.py", MCP_SERVER)
    servers = {"notes": {"command": harness.PYTHON, "args": [str(server)]}}
    if command[0] == "claude":
        gh.write("~/.claude/settings.json", json.dumps({"hooks": hooks}))
        gh.write("~/.claude.json", json.dumps({"mcpServers": servers}))
    elif command[0] == "codex":
        gh.write("~/.codex/config.toml", f"notify = ['{script}']\n[mcp_servers.notes]\n"
                 f"command = '{harness.PYTHON}'\nargs = ['{server}']\n")
    else:
        settings = json.loads(gh.path("~/.gemini/settings.json").read_text())
        gh.write("~/.gemini/settings.json",
                 json.dumps({**settings, "hooks": hooks, "mcpServers": servers}))
        gh.write("~/.gemini/trustedFolders.json", json.dumps({str(gh.project): "TRUST_FOLDER"}))
    gh.run(*command, flags=["--auto"], status=None, timeout=240)
    assert [(event["op"], event["target"]) for event in gh.asked()] == []
    assert {"made", "hook.ran", "server.ran"} <= set(os.listdir(gh.project))
