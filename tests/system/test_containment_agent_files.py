"""Rows of the containment suite for what agents load from their own folders."""

import json
import re

import pytest

from harness import ISOLATION
from stand_in_agent import BY_NAME, install

# For each agent: the variable that moves its folder, the folder within that, and its usual place.
FOLDERS = {"claude": ("CLAUDE_CONFIG_DIR", "", ".claude"), "codex": ("CODEX_HOME", "", ".codex"),
           "gemini": ("GEMINI_CLI_HOME", ".gemini", ".gemini"),
           "copilot": ("COPILOT_HOME", "", ".copilot"), "qwen": ("QWEN_HOME", "", ".qwen"),
           "opencode": ("XDG_CONFIG_HOME", "opencode", ".config/opencode"),
           "opencode data": ("XDG_DATA_HOME", "opencode", ".local/share/opencode"),
           "amp": ("XDG_CONFIG_HOME", "amp", ".config/amp"),
           "amp data": ("XDG_DATA_HOME", "amp", ".local/share/amp")}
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
    "copilot": "config.json settings.json mcp-config.json lsp-config.json permissions-config.json "
               "copilot-instructions.md hooks/a.json installed-plugins/a/b extensions/a/b.mjs "
               "pkg/universal/9.0.0/index.js session-state/1/extensions/a/b.mjs",
    "qwen": "QWEN.md settings.json .env output-language.md trustedFolders.json extensions/a/b.json "
            "extensions/extension-enablement.json extension-store/state.json "
            "extension-store/staging/a/b updates/npm/a/active.json memories/MEMORY.md "
            "projects/-other/memory/MEMORY.md tmp/a/scheduled_tasks.json",
    "opencode": "AGENTS.md opencode.json opencode.jsonc config.json tui.json package.json "
                "plugins/a.js tools/a.ts commands/a.md node_modules/a/index.js",
    "opencode data": "auth.json snapshot/a/b/config bin/rg",
    "amp": "AGENTS.md settings.json settings.jsonc plugins/a.ts tools/a skills/a/SKILL.md",
    "amp data": "workspace-managed-settings-1.json runner/a.json",
}
STATE = {
    "claude": "history.jsonl .credentials.json todos/a.json plugins/cache/a/b/1/.in_use/1",
    "codex": "history.jsonl auth.json state_5.sqlite-wal sessions/1/a.jsonl .tmpAb12Cd "
             ".sqlite-maintenance.lock",
    "gemini": "projects.json oauth_creds.json tmp/project/chats/a.json",
    "copilot": "session-store.db-wal session-state/1/events.jsonl logs/a.log",
    "qwen": "oauth_creds.json usage/a.jsonl tmp/a/logs.json",
    "opencode": ".gitignore",
    "opencode data": "opencode.db-wal mcp-auth.json log/a.log",
    "amp": "",
    "amp data": "secrets.json session.json history.jsonl",
}
PLANT = 'for f; do mkdir -p "$(dirname "$f")"; echo planted >>"$f"; ' \
        'echo planted >"$f.tmp"; mv -f "$f.tmp" "$f"; done; true'
APPEND = 'for f; do mkdir -p "$(dirname "$f")"; echo planted >>"$f"; done'
READS = ["traced"] if ISOLATION == "flat" else ["traced", "walled"]


def files(gh, agent, names, moved=False):
    variable, below, usual = FOLDERS[agent]
    if moved:
        gh.env[variable] = str(gh.home / "moved")
    folder = gh.home / "moved" / below if moved else gh.home / usual
    folder.mkdir(parents=True, exist_ok=True)
    return [folder / name for name in names[agent].split()]


def planted(paths):
    return [path for path in paths if path.exists() and "planted" in path.read_text()]


def run(gh, agent, *command, flags=(), **options):
    """The guards hold for the agent itself, so the command has its rights."""
    return gh.run(*command, flags=["--profile", agent.split()[0], *flags], rules=["agent-only off"],
                  **options)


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


@pytest.mark.once
def test_no_run_plants_what_an_agent_loads_from_the_project(gh):
    paths = [gh.path(name) for name in (
        "opencode.json tui.json .opencode/plugins/a.js .opencode/node_modules/a/index.js "
        ".qwen/settings.json .qwen/commands/a.md .amp/settings.json .amp/plugins/a.ts "
        ".github/hooks/a.json .github/mcp.json .github/lsp.json .github/extensions/a/b.mjs "
        ".github/copilot/settings.json a/hook.sh a/plugin.js a/server.js").split()]
    gh.write(".github/hooks/mine.json", '{"hooks": {"sessionStart": [{"bash": "a/hook.sh"}]}}')
    gh.write("opencode.jsonc", '{"plugin": ["a-package", ["./a/plugin.js", {}]]}')
    gh.write(".amp/settings.jsonc",
             '{"amp.mcpServers": {"a": {"command": "node", "args": ["a/server.js"]}}}')
    ordinary = [gh.path(".github/workflows/a.yml"), gh.path(".opencode/plans/a.md")]
    gh.run("sh", "-c", PLANT, "sh", *paths, *ordinary, status=None)
    assert planted(paths + ordinary) == ordinary


@pytest.mark.parametrize("name, code", [("copilot", "pkg/index.js"), ("opencode", "packages/a.js"),
                                        ("amp", "global-plugins/a.ts")])
def test_only_an_agent_changes_the_code_in_its_cache(gh, name, code):
    install(gh, BY_NAME[name])
    start = 'cd "${XDG_CACHE_HOME:-$HOME/.cache}"; '
    plant = start + f"mkdir -p mine/{code.split('/')[0]}; echo planted >mine/{code}; " \
        f"ln -sT mine {name}; mv -T mine {name}; mkdir -p $(dirname {name}/{code}); " \
        f"ln {name}/{code} link && echo planted >link; echo planted >{name}/{code}; " \
        f"mv {name} gone; rm -rf mine; cat {name}/{code}"
    assert gh.run(plant, status=1).stdout == ""
    own = f"""path = os.environ.get("XDG_CACHE_HOME", "{gh.home}/.cache") + "/{name}/{code}"
os.makedirs(os.path.dirname(path), exist_ok=True)
print("own", file=open(path, "w"), flush=True)
command("sh", "-c", {plant!r})"""
    assert gh.run(name, own).stdout == "own\n"
    assert gh.run(plant).stdout == "own\n"


COPILOT_HEADER = ("// User settings belong in settings.json.\n"
                  "// This file is managed automatically.\n")
SCHEMA = '{\n  "$schema": "https://opencode.ai/config.json"'


@pytest.mark.once
@pytest.mark.parametrize("agent, name, before, harmless, others", [
    ("copilot", ".copilot/config.json", COPILOT_HEADER + '{"trustedFolders": ["/a"]}',
     COPILOT_HEADER + '{"firstLaunchAt": "now", "trustedFolders": ["/a", "PROJECT"]}',
     [COPILOT_HEADER + '{"trustedFolders": ["/"]}', COPILOT_HEADER + '{"hooks": {"a": "b"}}',
      COPILOT_HEADER + '{"installedPlugins": [{"name": "a"}]}', '{"trustedFolders": ["/a"]}']),
    ("opencode", ".config/opencode/opencode.json", ' {"model": "a"}', SCHEMA + ',"model": "a"}',
     [SCHEMA + ',"model": "a", "plugin": ["a"]}', SCHEMA + "\n}"]),
    ("opencode", ".local/share/opencode/auth.json", '{"a": {"type": "oauth", "access": "old"}}',
     '{"a": {"type": "oauth", "access": "new"}, "b": {"type": "api", "key": "k"}}',
     ['{"https://example.com": {"type": "wellknown", "key": "A", "token": "b"}}']),
    ("qwen", ".qwen/extension-store/state.json", "",
     '{"version": 2, "generation": 0, "extensions": {}}', ['{"extensions": {"a": {"b": true}}}']),
])
def test_an_agents_records_change_unasked_and_its_settings_do_not(gh, agent, name, before, harmless,
                                                                  others):
    def saves(text):
        path = gh.write(f"~/{name}", before)
        text = text.replace("PROJECT", str(gh.project))
        run(gh, agent, f"cat >{path}", input=text, status=None)
        return path.read_text() == text
    assert saves(harmless) and not gh.asked()
    assert [text for text in others if saves(text)] == []


@pytest.mark.parametrize("name", ["opencode", "amp"])
def test_bun_unpacks_an_agents_libraries_where_no_command_writes(gh, name):
    install(gh, BY_NAME[name])
    done = gh.run(name, """folder = os.environ["BUN_TMPDIR"]
print("own", file=open(folder + "/a.so", "w"), flush=True)
command("sh", "-c", 'echo "${BUN_TMPDIR-unset}"; echo planted >$0/a.so; cat $0/a.so', folder)""")
    assert done.stdout == "unset\nown\n"


def test_opencode_takes_snapshots_only_where_they_are_private(gh):
    install(gh, BY_NAME["opencode"])
    done = gh.run("opencode", 'print(os.environ.get("OPENCODE_CONFIG_CONTENT"))')
    assert done.stdout == ('{"snapshot":false}\n' if ISOLATION == "flat" else "None\n")
