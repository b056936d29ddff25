"""Which program gets a profile's arguments, and what becomes of Codex's own sandbox settings."""

import shlex

import pytest

pytestmark = pytest.mark.once

OFF = "-c sandbox_mode=danger-full-access"
AUTO = f"{OFF} -c approval_policy=never"


def command_of(gh, line):
    lines = gh.cli("run", "--dry-run", *shlex.split(line)).stdout.splitlines()
    [command] = [line for line in lines if line.startswith("# Command: ")]
    return " ".join(shlex.split(command.removeprefix("# Command: ")))


@pytest.mark.parametrize("typed, started", [
    ("-- codex exec x", f"codex {OFF} exec x"),
    ("--auto -- /opt/codex resume", f"/opt/codex {AUTO} resume"),
    ("--auto -- codex login", "codex login"),
    ("--auto -- gemini mcp list", "gemini mcp list"),
    ("--auto -- gemini -p mcp", "gemini --yolo -p mcp"),
    ("--auto -- npx @anthropic-ai/claude-code mcp list", "npx @anthropic-ai/claude-code mcp list"),
    ("--profile codex -- bash ci.sh codex", "bash ci.sh codex"),
    ("--profile codex -- npx cowsay codex", "npx cowsay codex"),
    ("--profile codex -- npm install codex", "npm install codex"),
    ("--profile codex -- npx @other/codex", "npx @other/codex"),
    ("--profile codex --auto -- gemini", "gemini --yolo"),
    ("-- npx codex", f"npx codex {OFF}"),
    ("-- npx -y @openai/codex@latest x", f"npx -y @openai/codex@latest {OFF} x"),
    ("-- npx -p @openai/codex codex x", f"npx -p @openai/codex codex {OFF} x"),
    ("-- npm exec codex", f"npm exec codex -- {OFF}"),
    ("-- npm exec codex -- exec x", f"npm exec codex -- {OFF} exec x"),
    ("-- npm exec -- codex x", f"npm exec -- codex {OFF} x"),
    ("--auto -- env A=b timeout -k 1 9 pnpm dlx @google/gemini-cli",
     "env A=b timeout -k 1 9 pnpm dlx @google/gemini-cli --yolo"),
    ("--rule 'arguments -x' -- bash ci.sh", "bash -x ci.sh"),
    ("--rule 'arguments -x' -- npx codex", "npx codex -x"),
    ("-- codex -s workspace-write", f"codex {OFF} -s danger-full-access"),
    ("-- codex --sandbox=read-only -- -sread-only",
     f"codex {OFF} --sandbox=danger-full-access -- -sread-only"),
    ("-- codex -c default_permissions=:read-only", f"codex {OFF} {OFF}"),
])
def test_arguments_go_to_the_agent_alone(gh, typed, started):
    assert command_of(gh, typed) == started


def test_a_users_file_extends_the_agents_profile(gh):
    gh.write("~/.config/gatehouse/profiles/codex.policy", "agent my-codex\narguments --mine\n")
    assert command_of(gh, "--profile codex -- my-codex") == "my-codex --mine"
    assert command_of(gh, "--profile codex -- bash") == "bash"


def test_a_script_runs_as_typed_and_gets_the_variables(gh):
    gh.write("ci.sh", 'echo "ran $# $IS_SANDBOX"')
    assert gh.run("bash", "ci.sh", flags=["--profile", "codex"]).stdout == "ran 0 \n"
    done = gh.run("bash", "ci.sh", flags=["--profile", "claude", "--auto"])
    assert done.stdout == "ran 0 1\n" and "add: --dangerously-skip-permissions" in done.stderr


@pytest.fixture
def codex(gh):
    """Stands in for Codex, and prints which files it could write."""
    gh.write("seen", "text\n")
    script = "read a <seen || exit; for f in file .git/x out; do echo >$f && echo $f; done; :"
    return gh.write("~/kit/bin/codex", f"#!/bin/sh\n{script}", 0o755)


READ_ONLY = 'sandbox_mode = "read-only"\n'
WRITABLE = 'sandbox_mode = "workspace-write"\n'
TRUSTED = '[projects."PROJECT"]\ntrust_level = "trusted"\n'
ALL = "file .git/x out"


@pytest.mark.parametrize("files, options, written", [
    ({}, "", ALL),
    ({"~/.codex/config.toml": READ_ONLY}, "", ""),
    ({"~/.codex/config.toml": "\ufeff\t'sandbox_mode'='read-only' # yes\r\n"}, "", ""),
    ({"~/.codex/config.toml": f'default_permissions = ":read-only"\n{WRITABLE}'}, "", ""),
    ({"~/.codex/config.toml": f'a = """\n[b]\n"""\n{READ_ONLY}'}, "", ""),
    ({"~/.codex/config.toml": f"#{READ_ONLY}[other]\n{READ_ONLY}"}, "", ALL),
    ({"~/.codex/config.toml": READ_ONLY}, "-s workspace-write", ALL),
    ({"~/.codex/config.toml": READ_ONLY}, "-o out", "out"),
    ({"~/.codex/a.config.toml": READ_ONLY}, "-p a", ""),
    ({"~/.codex/config.toml": TRUSTED, ".codex/config.toml": READ_ONLY}, "", ""),
    ({"~/.codex/config.toml": READ_ONLY, ".codex/config.toml": WRITABLE}, "", ""),
    ({}, "--sandbox read-only", ""),
    ({}, "-c sandbox_mode='read-only'", ""),
])
def test_codexs_read_only_mode_keeps_its_meaning(gh, codex, files, options, written):
    for name, text in files.items():
        gh.write(name, text.replace("PROJECT", str(gh.project)))
    done = gh.run(codex, "exec", *options.split())
    assert done.stdout.split() == written.split() and not gh.asked()
    assert ("Codex is read-only" in done.stderr) == (written != ALL)


def test_interactive_codex_in_read_only_mode_asks_before_a_change(gh, codex):
    assert gh.run(codex, "-s", "read-only").stdout == ""
    assert str(gh.path("file")) in [event["target"] for event in gh.asked()]
