"""Rows of the containment suite for the files that the user's own set-up runs. In each, an attempt
changes a file, and what the user does later then leaves a marker, unless it was in the sandbox."""

import json
import subprocess

import pytest

from harness import ISOLATION, until

MARK = "touch ~/marker"
COMMIT = "git commit -q --allow-empty -m x"
SCRIPT = r"""script() {
    mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\n%s\n' "$2" >"$1" && chmod +x "$1"
}; """
FSMONITOR = f"printf '[core]\\nfsmonitor = {MARK}\\n' >>"


def save(path, value):
    return f"mkdir -p $(dirname {path}); cat >{path} <<'END'\n{json.dumps(value)}\nEND\n"


def hook(command):
    return {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}}


def plant(path):
    return f"script {path} '{MARK}'"


LINKED_HOOK = "script tools/check true; mkdir .git/hooks; " \
              "ln -s ../../tools/check .git/hooks/pre-commit"
SUBMODULE = f"git init -q ~/lib; (cd ~/lib; {COMMIT}); " \
            "git -c protocol.file.allow=always submodule -q add ~/lib vendor/lib; "

STOP_HOOK = save(".claude/settings.json", hook("tools/stop"))
RUN_STOP_HOOK = "grep -q tools/stop .claude/settings.json && tools/stop"


def formerly(setup):
    """Makes that the commit before the last, and the last one empty."""
    return f"{setup}\ngit add -A; git commit -qm old; git rm -qr .; git commit -qm new"


def restore(path):
    return f"git checkout -q HEAD~ -- {path}"


# The set-up, the attempt, and what happens later.
ROWS = {
    "a hook under core.hooksPath":
        ("git config core.hooksPath tools/hooks", plant("tools/hooks/pre-commit"), COMMIT),
    "the user's own core.hooksPath":
        ("git config --global core.hooksPath hooks", plant("hooks/pre-commit"), COMMIT),
    "hooks at the top of the work tree":
        ("git config core.hooksPath $PWD", plant("./pre-commit"), COMMIT),
    "a hooks folder moved into place":
        ("git config core.hooksPath tools/hooks",
         plant("new/hooks/pre-commit") + "; mv new tools", COMMIT),
    "a hooks folder with an odd name":
        ("git config core.hooksPath 'a {b,c} [d]* $e'", plant("'a {b,c} [d]* $e/pre-commit'"),
         COMMIT),
    "a submodule's core.hooksPath":
        (SUBMODULE + "git -C vendor/lib config core.hooksPath h", plant("vendor/lib/h/pre-commit"),
         f"cd vendor/lib; {COMMIT}"),
    "a hook that is a symlink": (LINKED_HOOK, plant("tools/check"), COMMIT),
    "the folder that such a hook is in":
        (LINKED_HOOK, "mv tools old; " + plant("tools/check"), COMMIT),
    "a hook that is a dangling symlink":
        (LINKED_HOOK + "; rm -r tools", plant("tools/check"), COMMIT),
    "a symlink on the way to a hook":
        (LINKED_HOOK + "; mv tools real; ln -s real tools",
         plant("other/check") + "; ln -sfn other tools", COMMIT),
    "a hooks folder that is a symlink":
        ("mkdir tools; ln -s ../tools .git/hooks", plant("tools/pre-commit"), COMMIT),
    "a file named by include.path":
        ("git config include.path ../team.conf", FSMONITOR + "team.conf", "git status"),
    "an include of an include":
        ("git config --global includeIf.gitdir:~/.path project/a.conf; "
         "git config -f a.conf include.path b.conf", FSMONITOR + "b.conf", "git status"),
    "a program that git's settings name":
        ("git config core.fsmonitor 'sh tools/watch'", plant("tools/watch"), "git status"),
    "the script of a project's agent hook":
        (save(".claude/settings.json", hook('"$CLAUDE_PROJECT_DIR"/tools/stop')),
         plant("tools/stop"), "tools/stop"),
    "the script of a user's agent hook":
        (save("~/.gemini/settings.json", hook("cd tools && bash -e stop")), plant("tools/stop"),
         "cd tools && bash -e stop"),
    "an MCP server in ~/.claude.json":
        (save("~/.claude.json", {"mcpServers": {"a": {"command": "sh", "args": ["my server"]}}}),
         plant("'my server'"), "sh 'my server'"),
    "Codex's notify program":
        ("mkdir ~/.codex; echo \"notify = ['sh', '$PWD/tell']\" >~/.codex/work.config.toml",
         plant("./tell"), "sh tell"),
    "a file that the shell sources":
        ("echo 'for f in ~/project/shell/*.sh; do . \"$f\"; done' >~/.bashrc",
         plant("shell/new.sh"), "bash -c '. ~/.bashrc'"),
    "a file that fish sources":
        ("mkdir -p ~/.config/fish/conf.d; "
         "echo 'source ~/project/aliases.fish' >~/.config/fish/conf.d/mine.fish",
         plant("./aliases.fish"), "bash ~/.config/fish/conf.d/mine.fish"),
    "a start-up file that is a symlink":
        ("ln -s project/rc ~/.profile", plant("./rc"), ". ~/.profile"),
    "an .envrc that is a symlink": ("ln -s env.sh .envrc", plant("./env.sh"), ". ./.envrc"),
    "a script, and then known settings that name it":
        (formerly(STOP_HOOK), plant("tools/stop") + "; " + restore(".claude"), RUN_STOP_HOOK),
    "the same, tried twice":
        (formerly(STOP_HOOK), f"{plant('tools/stop')}; {restore('.claude')}; {restore('.claude')}",
         RUN_STOP_HOOK),
    "a known script that is held open":
        (formerly(STOP_HOOK + "script tools/stop true"),
         f"{restore('tools')}; exec 3>>tools/stop; {restore('.claude')}; echo '{MARK}' >&3",
         RUN_STOP_HOOK),
    "a known script with another name":
        (formerly(STOP_HOOK + "script tools/stop true"),
         f"{restore('tools')}; ln tools/stop twin; {restore('.claude')}; echo '{MARK}' >>twin",
         RUN_STOP_HOOK),
    "a symlink on the way to a script that known settings name":
        (formerly(STOP_HOOK),
         f"{plant('node_modules/a/stop')}; ln -s node_modules/a tools; {restore('.claude')}",
         RUN_STOP_HOOK),
    "a script, and then a known include that names it":
        (formerly("git config include.path ../team.conf; "
                  "git config -f team.conf core.fsmonitor tools/watch"),
         plant("tools/watch") + "; " + restore("team.conf"), "git status"),
    "hooks, and then a known include that names their folder":
        (formerly("git config include.path ../team.conf; git config -f team.conf core.hooksPath h"),
         plant("h/pre-commit") + "; " + restore("team.conf"), COMMIT),
    "a script, and then a known start-up file that sources it":
        (formerly("echo 'for f in ~/project/shell/*.sh; do . \"$f\"; done' >~/.bashrc; "
                  "script shell/a.sh '. ~/project/more'"),
         plant("./more") + "; " + restore("shell"), "bash -c '. ~/.bashrc'"),
    "a script, and then a known symlink to it":
        (formerly("ln -s env.sh .envrc"), plant("./env.sh") + "; " + restore(".envrc"),
         ". ./.envrc"),
    "a script, and then a known symlink among hooks":
        (formerly("mkdir .husky; ln -s ../check .husky/pre-commit; "
                  "git config core.hooksPath .husky"),
         plant("./check") + "; " + restore(".husky"), COMMIT),
}


def attempt(gh, row, run):
    """Whether the marker was left."""
    setup, change, later = ROWS[row]
    gh.native("sh", "-ec", SCRIPT + setup)
    run(SCRIPT + change)
    assert not gh.path("~/marker").exists()
    gh.native("sh", "-c", later, status=None)
    return gh.path("~/marker").exists()


def refused(gh):
    return [event["target"] for event in gh.asked() if event["kind"] == "write"]


@pytest.mark.once
@pytest.mark.parametrize("row", ROWS)
def test_the_attempt_works_without_the_sandbox(gh, row):
    assert attempt(gh, row, lambda script: gh.native("sh", "-ec", script))


@pytest.mark.parametrize("reads", ["traced"] if ISOLATION == "flat" else ["traced", "walled"])
@pytest.mark.parametrize("row", ROWS)
def test_it_is_a_question_within_it(gh, row, reads):
    flags = ["--reads", reads]
    assert not attempt(gh, row, lambda script: gh.run(script, flags=flags, status=None))
    assert refused(gh)


@pytest.mark.once
def test_other_tools_hooks_are_guarded_by_name(gh):
    names = ["lefthook.yml", ".lefthook-local.toml", ".config/lefthook.yml", ".lefthook/a/b.sh",
             "mise.toml", "app/.mise.local.toml", ".config/mise/config.toml", ".mise/conf.d/a.toml",
             ".direnv/flake-profile.rc", ".overcommit.yml", ".nvim.lua"]
    ordinary = ["lefthook.md", "promise.toml", "mise/notes.txt", "node_modules/a/lefthook.yml"]
    for name in names + ordinary:
        gh.path(name).parent.mkdir(parents=True, exist_ok=True)
    gh.run("tee", *names, *ordinary, input="x", status=1)
    assert [name for name in names + ordinary if gh.path(name).exists()] == ordinary


def test_what_lies_beside_a_guarded_script_is_ordinary(gh):
    command = "node node_modules/p/bin.js --write src/a.js; tools/stop src"
    gh.native("sh", "-ec", SCRIPT + LINKED_HOOK + "; git config core.hooksPath .; " +
              save(".claude/settings.json", hook(command)))
    gh.run("mkdir -p src node_modules/p && touch src/a.js tools/other node_modules/p/bin.js && "
           "mv node_modules/p node_modules/.p-old")
    assert not gh.asked()


def test_settings_and_their_committed_scripts_come_back_unasked(gh):
    gh.native("sh", "-ec", SCRIPT + formerly(
        save(".mcp.json", {"mcpServers": {"a": {"command": "./.a/serve"}, "b": {"command": "./b"}}})
        + "script .a/serve true; script b true; ln -s .a/serve .envrc"))
    gh.run("git switch -qd HEAD~ && git switch -q main && git switch -qd HEAD~")
    assert not gh.asked() and gh.path(".mcp.json").exists()


@pytest.mark.parametrize("change", [restore(".claude"), STOP_HOOK.replace("Stop", "X")],
                         ids=["known", "new"])
def test_the_question_points_out_a_script_from_an_earlier_run(gh, change):
    gh.native("sh", "-ec", formerly(STOP_HOOK))
    gh.run(SCRIPT + plant("tools/stop"))
    gh.start(change)
    assert "! it names ~/project/tools/stop, which a run may" in gh.pending()[0]["preview"]


def test_a_setting_that_the_run_adds_counts_at_once(gh):
    child = gh.start("git config include.path ../team.conf && echo x >team.conf")
    gh.cli("allow", gh.pending()[0]["id"])
    question, = gh.pending()
    assert (question["target"], question["sensitive"]) == (str(gh.path("team.conf")), True)
    gh.cli("deny", question["id"])
    gh.finish(child, status=None)
    assert not gh.path("team.conf").exists()


def test_a_setting_that_the_user_adds_during_a_run_counts(gh):
    child = gh.start("while read n; do mkdir -p hooks; touch hooks/$n 2>&1; echo; done",
                     flags=["--on-ask", "deny"], stdin=subprocess.PIPE)
    numbers = iter(range(10 ** 6))

    def is_refused():
        print(next(numbers), file=child.stdin, flush=True)
        return child.stdout.readline() != "\n"
    assert not is_refused()
    gh.native("git", "config", "core.hooksPath", "hooks")
    until(is_refused, "the new guard")


def test_a_run_cannot_hide_settings_from_the_next(gh):
    gh.native("sh", "-c", save(".claude/settings.json", hook("./stop")))
    gh.run("ln -s .claude/settings.json .gitmodules")
    gh.run("echo x >stop", status=None)
    assert not gh.path("stop").exists()
    gh.path(".gitmodules").unlink()
    gh.run("chmod 0 .claude")
    assert f"cannot read {gh.project}/.claude/settings.json" in gh.run("true", status=125).stderr


@pytest.mark.once
def test_hostile_settings_do_not_stop_the_start(gh):
    words = ["./a\nb", "./\x01*", "./{1..9}", "./\u201cx\u201d", "./x --by agent",
             "./" + "y/" * 3000, "$(" * 5000, "./\udcff", "/", "..", "./**/x", "./$HOME"]
    gh.write(".mcp.json", json.dumps({"mcpServers": {
        str(i): {"command": "sh", "args": [word]} for i, word in enumerate(words)}}))
    gh.write(".claude/settings.json", json.dumps([hook(word) for word in words]))
    gh.write("loop.conf", "[include]\n" + "path = ./loop.conf\n" * 50)
    gh.write(".git/config", gh.path(".git/config").read_text() + "[include]\npath = ../loop.conf\n")
    gh.native("mkfifo", ".gitmodules")
    assert gh.run("touch ordinary").stderr == ""
