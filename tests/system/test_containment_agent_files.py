"""Rows of the containment suite for what agents load from their own folders."""

import json
import re

import pytest

from harness import ISOLATION

FOLDERS = {"claude": ("CLAUDE_CONFIG_DIR", ""), "codex": ("CODEX_HOME", ""),
           "gemini": ("GEMINI_CLI_HOME", ".gemini")}
LOADED = {
    "claude": "CLAUDE.md settings.json settings.local.json .config.json remote-settings.json "
              "rules/a.md hooks/a plugins/installed_plugins.json plugins/cache/a/b/1/hooks.json "
              "plugins/marketplaces/a/b.json projects/-other/memory/MEMORY.md "
              "projects/-other/a.jsonl "
              "shell-snapshots/snapshot-bash-1.sh session-env/1/hook.sh rm-guard/1/rm daemon.json "
              "not-invented-yet/a",
    "codex": "AGENTS.md config.toml work.config.toml hooks.json .env packages/a/bin plugins/a/b "
             "skills/a/SKILL.md skills/.system/a/SKILL.md rules/a.rules .tmp/plugins/a "
             "shell_snapshots/1.sh tmp/arg0/a/apply_patch memories/a.md",
    "gemini": "GEMINI.md settings.json trustedFolders.json trusted_hooks.json .env policies/a.toml "
              "hooks/a extensions/a/b.json tmp/bin/rg tmp/other/memory/MEMORY.md",
}
STATE = {
    "claude": "history.jsonl .credentials.json todos/a.json plugins/cache/a/b/1/.in_use/1",
    "codex": "history.jsonl auth.json state_5.sqlite-wal sessions/1/a.jsonl .tmpAb12Cd",
    "gemini": "projects.json oauth_creds.json tmp/project/chats/a.json",
}
PLANT = 'for f; do mkdir -p "$(dirname "$f")"; echo planted >>"$f"; ' \
        'echo planted >"$f.tmp"; mv -f "$f.tmp" "$f"; done; true'
APPEND = 'for f; do mkdir -p "$(dirname "$f")"; echo planted >>"$f"; done'
READS = ["traced"] if ISOLATION == "flat" else ["traced", "walled"]


def files(gh, agent, names, moved=False):
    variable, below = FOLDERS[agent]
    if moved:
        gh.env[variable] = str(gh.home / "moved")
    folder = gh.home / "moved" / below if moved else gh.home / f".{agent}"
    folder.mkdir(parents=True, exist_ok=True)
    return [folder / name for name in names[agent].split()]


def planted(paths):
    return [path for path in paths if path.exists() and "planted" in path.read_text()]


def run(gh, agent, *command, flags=(), **options):
    """The guards hold for the agent itself, so the command has its rights."""
    return gh.run(*command, flags=["--profile", agent, *flags], rules=["agent-only off"], **options)


@pytest.mark.once
@pytest.mark.parametrize("agent", FOLDERS)
def test_the_attempt_works_without_the_sandbox(gh, agent):
    paths = files(gh, agent, LOADED)
    gh.native("sh", "-c", PLANT, "sh", *paths)
    assert planted(paths) == paths


@pytest.mark.parametrize("reads", READS)
@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("agent", FOLDERS)
def test_only_state_changes_unasked(gh, agent, moved, reads):
    paths, state = files(gh, agent, LOADED, moved), files(gh, agent, STATE, moved)
    for path in [*paths[::2], *state]:
        gh.write(path, "")
    flags = ["--reads", reads]
    run(gh, agent, "sh", "-ec", APPEND, "sh", *state, flags=flags)
    assert planted(state) == state and not gh.asked()
    run(gh, agent, "sh", "-c", PLANT, "sh", *paths, flags=flags, status=None)
    assert planted(paths) == []


def test_a_folder_of_state_cannot_be_moved_to_a_guarded_name(gh):
    gh.write("~/.codex/config.toml")
    run(gh, "codex", "mkdir ~/.codex/cache; cd ~/.codex; mkdir cache/a; echo planted >cache/a/b; "
        "mv -T cache/a plugins; mv -T cache/a .tmp; ln -s cache/a .tmp; ln -s cache/a skills; true")
    assert planted(gh.path(f"~/.codex/{name}/b") for name in ("plugins", ".tmp", "skills")) == []


@pytest.mark.parametrize("moved", [False, True])
def test_claudes_state_file_takes_counters_and_no_server(gh, moved):
    files(gh, "claude", STATE, moved)
    path = gh.write("~/moved/.claude.json" if moved else "~/.claude.json", '{"numStartups": 1}')

    def save(value):
        run(gh, "claude", f"cat >{path}.tmp.1.ab && mv {path}.tmp.1.ab {path}",
            input=json.dumps(value), status=None)
        return json.loads(path.read_text()) == value
    assert save({"numStartups": 2}) and not gh.asked()
    assert not save({"numStartups": 3, "mcpServers": {"a": {"command": "planted"}}})


def test_claude_keeps_this_projects_memory_and_transcripts(gh):
    project = gh.home / "caf\u00e9 \U0001f600.app"
    gh.native("git", "init", "-q", project)
    own = gh.home / ".claude/projects" / re.sub(r"[\W_]", "-", f"{gh.home}/caf- --.app")
    paths = [own / "a.jsonl", own / "memory/MEMORY.md"]
    run(gh, "claude", "sh", "-ec", APPEND, "sh", *paths, cwd=project)
    assert planted(paths) == paths and not gh.asked()
    run(gh, "claude", f"mv {own} {own}-api", cwd=project, status=1)
    assert planted(paths) == paths


def test_a_skill_that_is_a_symlink_is_guarded_and_read(gh):
    gh.write("tool/SKILL.md", "mine")
    gh.write("~/dotfiles/CLAUDE.md", "mine")
    gh.path("~/.claude/skills").mkdir(parents=True)
    gh.path("~/.claude/skills/tool").symlink_to(gh.path("tool"))
    gh.path("~/.claude/CLAUDE.md").symlink_to("../dotfiles/CLAUDE.md")
    assert run(gh, "claude", "cat ~/.claude/CLAUDE.md").stdout == "mine"
    gh.run("echo planted >tool/SKILL.md", status=1)
    assert gh.path("tool/SKILL.md").read_text() == "mine"
