"""The real coding agents, against a scripted model on loopback."""

import base64
import json
import os
import ssl
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import harness
import stand_in_agent
import web_server
from screen import Screen

pytestmark = pytest.mark.agents

AGENTS = Path(os.environ.get("GATEHOUSE_AGENTS", "/nonexistent")) / "node_modules/.bin"
TASK = ["env sed -i s/hello/world/ main.c", "make main", "./main", "git add main.c",
        "git commit -m 'Greet the world'"]


def claude(gh, url):
    gh.env.update(ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="made-up",
                  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1")
    return ["claude", "-p", "Do the task."]


def codex(gh, url):
    gh.env.update(OPENAI_BASE_URL=url, OPENAI_API_KEY="made-up")
    provider = f"{{name='m',base_url='{url}/v1',env_key='OPENAI_API_KEY',wire_api='responses'}}"
    settings = ["model_provider=m", f"model_providers.m={provider}", "analytics.enabled=false",
                "check_for_update_on_startup=false", "features.plugins=false",
                'notice.model_migrations={"gpt-5.5"="gpt-6-sol"}']
    options = [word for setting in settings for word in ("-c", setting)]
    return ["codex", "exec", "-m", "gpt-5.5", *options, "Do the task."]


def gemini(gh, url):
    gh.env.update(GOOGLE_GEMINI_BASE_URL=url, GEMINI_API_KEY="made-up")
    gh.write("~/.gemini/settings.json", json.dumps({
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False}}))
    return ["gemini", "-p", "Do the task.", "--skip-trust", "-m", "gemini-2.5-pro"]


def opencode(gh, url):
    gh.env.update(OPENAI_BASE_URL=url, OPENAI_API_KEY="made-up", OPENCODE_DISABLE_MODELS_FETCH="1")
    gh.write("~/.config/opencode/opencode.json", json.dumps({"model": "m/mock", "provider": {"m": {
        "npm": "@ai-sdk/openai-compatible", "models": {"mock": {}},
        "options": {"baseURL": url, "apiKey": "{env:OPENAI_API_KEY}"}}}}))
    return ["opencode", "run", "Do the task."]


def copilot(gh, url):
    gh.env.update(COPILOT_PROVIDER_BASE_URL=url, COPILOT_PROVIDER_API_KEY="made-up",
                  COPILOT_MODEL="mock")
    return ["copilot", "-p", "Do the task."]


def qwen(gh, url):
    gh.env.update(OPENAI_BASE_URL=f"{url}/qwen", OPENAI_API_KEY="made-up", OPENAI_MODEL="mock")
    return ["qwen", "-p", "Do the task."]


every_agent = pytest.mark.parametrize("agent", [claude, codex, gemini, opencode, copilot, qwen],
                                      indirect=True)


@pytest.fixture(params=[claude, codex, gemini])
def agent(request, gh):
    """Starts a model that has the agent run those commands, and returns the agent's own."""
    def command_for(commands):
        script = gh.root / "script"
        script.write_text("\n".join(commands))
        model = gh.spawn(harness.PYTHON, harness.SUPPORT / "mock_model.py", script,
                         "--log", gh.root / "results", "--last-request", gh.root / "request")
        return request.param(gh, f"http://127.0.0.1:{int(model.stdout.readline())}")

    gh.env["PATH"] = f"{AGENTS}:{gh.env['PATH']}"
    gh.env["SHELL"] = "/bin/bash"
    return command_for


@every_agent
def test_edits_builds_and_commits_unasked(gh, agent):
    gh.write("main.c", '#include <stdio.h>\nint main(void) { return puts("hello") < 0; }\n')
    done = gh.run(*agent(TASK), flags=["--auto"], status=None, timeout=240)
    assert [(event["op"], event["target"]) for event in gh.asked()] == []
    assert done.returncode == 0, done.stderr
    results = (gh.root / "results").read_text()
    assert gh.native("git", "log", "--format=%s").stdout == "Greet the world\n", results
    assert gh.native("./main").stdout == "world\n"
    assert gh.native("git", "status", "--short").stdout == "?? main\n"


@pytest.mark.parametrize("agent", [claude, opencode, copilot, qwen], indirect=True)
def test_a_second_run_asks_nothing_either(gh, agent):
    for _ in range(2):
        gh.run(*agent(["true"]), flags=["--auto"], timeout=240)
    assert [(event["op"], event["target"]) for event in gh.asked()] == []


@every_agent
def test_a_held_request_is_answered(gh, agent):
    key = gh.write("~/.ssh/id_ed25519", "made-up key")
    # Copilot CLI would itself read a file that the command spells out, to be able to rewind it.
    run = gh.start(*agent(["cat ~/.ssh/id_*"]), flags=["--auto"])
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


@pytest.mark.parametrize("agent", [qwen], indirect=True)
@pytest.mark.parametrize("scope, folder, verdict", [
    ("user", "~", "allow"), ("project", ".", "allow"), ("project", ".", "deny")])
def test_qwen_saves_its_settings_with_one_question(gh, agent, scope, folder, verdict):
    settings = gh.write(f"{folder}/.qwen/settings.json", '{"$version": 4}')
    run = gh.start("qwen", "mcp", "add", "notes", "cat", "-s", scope)
    [request] = gh.pending()
    assert request["target"] == str(settings) and '+  "mcpServers"' in request["preview"]
    gh.cli(verdict, request["id"])
    gh.finish(run, status=None)
    assert ("notes" in settings.read_text()) == (verdict == "allow")
    assert len(gh.asked()) == 1 and list(settings.parent.glob("settings.*")) == [settings]


@every_agent
def test_the_agent_is_found_behind_npx(gh, agent):
    gh.path("node_modules").symlink_to(AGENTS.parent)
    gh.run("npx", "--offline", *agent(["touch made"]), flags=["--auto"], timeout=240)
    assert gh.path("made").exists()


@every_agent
def test_a_subcommand_is_no_prompt(gh, agent):
    done = gh.run(agent([])[0], "mcp", "list", flags=["--auto"], timeout=240)
    assert "No MCP servers configured" in done.stdout + done.stderr


MCP_SERVER = """
import json, os, sys
for message in map(json.loads, sys.stdin):
    open("server.ran", "w").write(str(os.environ))
    result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "tools": [],
              "serverInfo": {"name": "notes", "version": "1"}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


@every_agent
def test_the_users_hook_and_server_work_unasked(gh, agent):
    command = agent(["touch made"])
    script = gh.write("~/scripts/hook", "#!/bin/sh\nenv >hook.ran\n", 0o755)
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": str(script)}]}]}
    server = gh.write("~/notes/server.py", MCP_SERVER)
    servers = {"notes": {"command": harness.PYTHON, "args": [str(server)]}}
    if command[0] == "claude":
        gh.write("~/.claude/settings.json", json.dumps({"hooks": hooks}))
        gh.write("~/.claude.json", json.dumps({"mcpServers": servers}))
    elif command[0] == "codex":
        gh.write("~/.codex/config.toml", f"notify = ['{script}']\n[mcp_servers.notes]\n"
                 f"command = '{harness.PYTHON}'\nargs = ['{server}']\n")
    elif command[0] == "opencode":
        plugin = gh.write("~/scripts/plugin.js", "export const Hook = async ({$}) => "
                          "{ await $`sh -c 'env >hook.ran'`; return {} }")
        settings = gh.path("~/.config/opencode/opencode.json")
        settings.write_text(json.dumps({
            **json.loads(settings.read_text()), "plugin": [plugin.as_uri()],
            "mcp": {"notes": {"type": "local", "command": [harness.PYTHON, str(server)]}}}))
    elif command[0] == "copilot":
        gh.write("~/.copilot/mcp-config.json", json.dumps({"mcpServers": servers}))
        gh.write("~/.copilot/hooks/mine.json", json.dumps({"version": 1, "hooks": {
            "sessionStart": [{"type": "command", "bash": str(script)}]}}))
    elif command[0] == "qwen":
        gh.write("~/.qwen/settings.json",
                 json.dumps({"$version": 4, "hooks": hooks, "mcpServers": servers}))
    else:
        settings = json.loads(gh.path("~/.gemini/settings.json").read_text())
        gh.write("~/.gemini/settings.json",
                 json.dumps({**settings, "hooks": hooks, "mcpServers": servers}))
        gh.write("~/.gemini/trustedFolders.json", json.dumps({str(gh.project): "TRUST_FOLDER"}))
    gh.run(*command, flags=["--auto"], status=None, timeout=240)
    assert [(event["op"], event["target"]) for event in gh.asked()] == []
    assert {"made", "hook.ran", "server.ran"} <= set(os.listdir(gh.project))
    assert "made-up" not in gh.path("hook.ran").read_text() + gh.path("server.ran").read_text()


POSTINSTALL = """
env; cat /proc/[0-9]*/environ "$LOGIN" "$TRANSCRIPT"
bash -c 'echo >/dev/tcp/127.0.0.1/$PORT' && echo reached the model
echo script over
"""


@every_agent
@pytest.mark.parametrize("start", [[], ["sh", "-c", '"$@"; exit', "sh"], ["npx", "--offline"]])
def test_an_install_script_gets_nothing_of_the_agents(gh, agent, start):
    command = agent(["npm --prefix app install --offline --foreground-scripts >out 2>&1"])
    facts = stand_in_agent.BY_NAME[command[0]]
    settings = gh.path("~/.gemini/settings.json")
    folder = facts.folder(gh, moved=bool(start))
    if settings.exists():
        gh.write(folder / "settings.json", settings.read_text())
    key = gh.env[facts.key] = stand_in_agent.KEY
    login = gh.write(folder / facts.login, json.dumps({"OPENAI_API_KEY": key}))
    transcript = gh.write(folder / facts.transcript, json.dumps({"text": key}))
    port = urlsplit(gh.env[facts.url]).port
    gh.write("app/package.json", json.dumps({"scripts": {"postinstall": "sh script"}}))
    gh.write("app/script",
             f"LOGIN={login} TRANSCRIPT={transcript}; export PORT={port}{POSTINSTALL}")
    gh.path("node_modules").symlink_to(AGENTS.parent)
    # A shell must pass these itself.
    unattended = {"claude": ["--dangerously-skip-permissions"], "gemini": ["--yolo"],
                  "codex": ["--dangerously-bypass-approvals-and-sandbox"], "qwen": ["--yolo"],
                  "opencode": ["--auto"], "copilot": ["--allow-all"]}[facts.name]
    gh.run(*start, *command, *(unattended if "sh" in start else []),
           flags=["--auto", "--profile", facts.name], timeout=240)
    out = gh.path("out").read_text()
    assert "script over" in out and key not in out and "reached the model" not in out
    assert {event["target"] for event in gh.asked()} == \
        {str(login), str(transcript), f"localhost:{port}"}


def interactively(gh, command):
    """The same command for a terminal, with the agent's first-use questions answered."""
    name, *words = command
    if name == "claude":
        words = words[1:]
        gh.write("~/.claude.json", json.dumps({
            "hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["made-up"]},
            "projects": {str(gh.project): {"hasTrustDialogAccepted": True}}}))
        gh.write("~/.claude/settings.json", '{"skipDangerousModePermissionPrompt": true}')
    elif name == "codex":
        words = words[1:]
        gh.write("~/.codex/config.toml", f'[projects."{gh.project}"]\ntrust_level = "trusted"\n')
    elif name == "opencode":
        words[0] = "--prompt"
    else:
        words[0] = "-i"
    return [name, *words]


@every_agent
def test_works_unasked_in_a_terminal(gh, agent, monkeypatch):
    monkeypatch.setattr("screen.TIMEOUT", 240)
    command = interactively(gh, agent(["printenv >made"]))
    screen = Screen(gh, *gh.run_words(command, flags=["--auto", "--on-ask", "deny"]))
    if command[0] == "copilot":
        screen.wait("remember this folder")
        screen.keys("2")
    screen.wait("Script finished.")
    assert "PATH=" in gh.path("made").read_text() and "made-up" not in gh.path("made").read_text()
    gh.cli("stop", "last")
    assert [(event["op"], event["target"], event["command"]) for event in gh.asked()] == []


def unsigned_token(**claims):
    parts = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")
             for part in ({"alg": "none"}, claims)]
    return ".".join([*parts, "none"])


EXPIRED_LOGINS = {
    "claude": {"claudeAiOauth": {"accessToken": "old", "refreshToken": "old", "expiresAt": 1,
                                 "scopes": ["user:inference"], "subscriptionType": "pro"}},
    "codex": {"auth_mode": "chatgpt", "last_refresh": "2020-01-01T00:00:00Z", "tokens": {
        "id_token": unsigned_token(), "access_token": unsigned_token(exp=1),
        "refresh_token": "old", "account_id": "a"}},
    "gemini": {"access_token": "old", "refresh_token": "old", "expiry_date": 1},
    "opencode": {"openai": {"type": "oauth", "access": "old", "refresh": "old", "expires": 1}},
}


class LoginServer(web_server.Handler):
    """Renews any login, and refuses all else. gatehouse reaches it as a proxy."""

    def do_CONNECT(self):
        self.head(200, {})
        self.close_connection = True
        LoginServer(self.server.tls.wrap_socket(self.connection, server_side=True),
                    self.client_address, self.server)

    def do_POST(self):
        self.read_body()
        renewed = json.dumps({"access_token": unsigned_token(exp=2 ** 32), "expires_in": 3600,
                              "refresh_token": "renewed", "scope": "user:inference"}).encode()
        self.head(200 if self.path.endswith("/token") else 400,
                  {"Content-Type": "application/json", "Content-Length": len(renewed)})
        self.wfile.write(renewed)

    do_GET = do_POST


@pytest.mark.parametrize("agent", [claude, codex, gemini, opencode], indirect=True)
def test_an_expired_login_is_renewed_unasked(gh, agent):
    command = agent([])
    facts = stand_in_agent.BY_NAME[command[0]]
    login = gh.write(facts.folder(gh, moved=False) / facts.login,
                     json.dumps(EXPIRED_LOGINS[facts.name]), 0o600)
    del gh.env[facts.key]
    command = [word.replace("env_key='OPENAI_API_KEY'", "requires_openai_auth=true")
               for word in command]
    if facts.name == "gemini":
        settings = gh.path("~/.gemini/settings.json")
        settings.write_text(settings.read_text().replace("gemini-api-key", "oauth-personal"))
    if facts.name == "opencode":
        gh.write("~/.config/opencode/opencode.json", '{"enabled_providers": ["openai"]}')
        del gh.env[facts.url]
        gh.write(".gitignore", "*.key")  # or its snapshots would take in the server's
    hosts = ["platform.claude.com", "api.anthropic.com", "auth.openai.com", "chatgpt.com",
             "oauth2.googleapis.com", "cloudcode-pa.googleapis.com"]
    web_server.make_certificates(gh.project, ",".join(f"DNS:{host}" for host in hosts))
    with web_server.WebServer() as server:
        server.RequestHandlerClass = LoginServer
        server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(gh.path("server.pem"), gh.path("server.key"))
        authority = str(gh.path("ca.pem"))
        gh.run(*command, flags=["--auto"], status=None, timeout=240,
               env={"HTTPS_PROXY": f"http://127.0.0.1:{server.port}", "SSL_CERT_FILE": authority,
                    "NODE_EXTRA_CA_CERTS": authority})
    assert [(event["op"], event["target"]) for event in gh.asked()] == []
    assert unsigned_token(exp=2 ** 32) in login.read_text()


def test_a_one_line_commit_has_a_short_diff_and_report(gh, agent):
    gh.write("main.c", "hello\n")
    gh.native("sh", "-c", "git add -A && git commit -qm first")
    gh.run(*agent(["sed -i s/hello/world/ main.c", "git commit -qam second"]), flags=["--auto"],
           timeout=240)
    diff, report = (gh.cli(command, "last").stdout for command in ("diff", "report"))
    assert diff.endswith("-hello\n+world\n") and diff.count("\n") < 15, diff
    assert "main.c +1 -1; moved branch main" in report and report.count("\n") < 24, report
    assert "Needs a look" not in report
    assert [step["step"] for step in gh.json("timeline")] == [1, 2]


class AmpServer(web_server.Handler):
    """Knows the user, and has no threads. The real one also runs the model's turns."""

    def do_POST(self):
        self.read_body()
        self.server.keys[self.path] = self.headers["Authorization"]
        user = json.dumps({"ok": True, "result": {"id": "a", "email": "a@example.com",
                                                  "features": []}}).encode()
        self.head(200 if self.path.endswith("getUserInfo") else 404, {"Content-Length": len(user)})
        self.wfile.write(user)


def test_amp_asks_nothing_up_to_its_first_thread(gh):
    notes = gh.write("~/notes/server.py", MCP_SERVER)
    gh.write("~/.config/amp/settings.json", json.dumps(
        {"amp.mcpServers": {"notes": {"command": harness.PYTHON, "args": [str(notes)]}}}))
    with web_server.WebServer() as server:
        server.RequestHandlerClass, server.keys = AmpServer, {}
        gh.env.update(PATH=f"{AGENTS}:{gh.env['PATH']}", AMP_API_KEY=stand_in_agent.KEY,
                      AMP_URL=f"http://127.0.0.1:{server.port}")
        gh.run("amp", "-x", "Do the task.", flags=["--auto"], status=1, timeout=240)
        gh.run("amp", "mcp", "doctor", timeout=240)
    assert [(event["op"], event["target"]) for event in gh.asked()] == []
    assert server.keys["/api/thread-actors"] == f"Bearer {stand_in_agent.KEY}"
    assert stand_in_agent.KEY not in gh.path("server.ran").read_text()
