"""The user's own set-up works unasked, and opens nothing that a run could have named."""

import json

import shutil

import pytest

from harness import ISOLATION, denials

KEY = "export PAY_API_KEY=made-up-pay-0123456789\n"
READS = ["traced"] if ISOLATION == "flat" else ["traced", "walled"]


def quietly(gh, script, reads="traced", **options):
    done = gh.run(script, flags=["--reads", reads], **options)
    assert not gh.asked() and not denials(done), done.stderr
    return done.stdout


def is_held(gh, path, **options):
    return denials(gh.run(f"cat {path}", status=None, **options)) == 1


@pytest.mark.parametrize("reads", READS)
def test_gits_includes_ignore_file_and_hooks(gh, reads):
    gh.write("~/.gitconfig", "[include]\npath = ~/dotfiles/git\n")
    gh.write("~/dotfiles/git", '[includeIf "gitdir:~/project/"]\npath = work\n'
             "[core]\nexcludesFile = ~/dotfiles/ignore\nhooksPath = ~/dotfiles/hooks\n")
    gh.write("~/dotfiles/work", "[user]\nname = Worker\nemail = work@example.com\n")
    gh.write("~/dotfiles/ignore", "*.swp\n")
    gh.write("~/dotfiles/hooks/pre-commit", "#!/bin/sh\ntouch hooked\n", 0o755)
    gh.write("~/dotfiles/diary")
    script = "touch a a.swp; git add -A; git commit -qm x; git log --name-only --format=%an"
    assert quietly(gh, script, reads).split() == ["Worker", "a"]
    assert gh.path("hooked").exists()
    assert is_held(gh, "~/dotfiles/diary")


@pytest.mark.parametrize("reads", READS)
def test_what_the_shell_sources(gh, reads):
    gh.write("~/dotfiles/bashrc", 'D="${XDG_CONFIG_HOME:-$HOME/.config}/shell"\n'
             '[ -f "$D/aliases" ] && . "$D/aliases"\nfor f in ~/.bashrc.d/*; do source $f; done\n')
    gh.path("~/.bashrc").symlink_to("dotfiles/bashrc")
    gh.write("~/.config/shell/aliases", ". ~/.config/shell/more\n")
    gh.write("~/.config/shell/more", "echo one\n")
    gh.write("~/.bashrc.d/two", "echo two\n")
    assert quietly(gh, "bash -c '. ~/.bashrc'", reads) == "one\ntwo\n"


def test_what_zsh_loads_without_naming_it(gh):
    gh.write("~/.zcompdump-host-5.9", "dump\n")
    gh.write("~/.oh-my-zsh/lib/git.zsh", "library\n")
    gh.write("~/.oh-my-zsh/custom/keys.zsh", KEY)
    script = "cat ~/.zcompdump-* ~/.oh-my-zsh/lib/*; touch ~/.zcompdump.host.$$ 2>&-; true"
    assert quietly(gh, script) == "dump\nlibrary\n"
    assert "MASKED" in gh.run("cat ~/.oh-my-zsh/custom/*").stdout


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
def test_zsh_is_quiet_when_its_completions_are_out_of_date(gh):
    dump = gh.write("~/.zcompdump", "#files: 1\tversion: 1\n")
    done = gh.run("zsh", "-c", "autoload compinit; compinit -u; echo $_comps[git]")
    assert (done.stdout, done.stderr) == ("_git\n", "")
    assert list(gh.home.glob(".zcompdump*")) == [dump] and dump.read_text().count("\n") == 1


def test_a_named_file_with_a_credential_or_a_guard_is_not_opened(gh):
    gh.write("~/.bashrc", ". ~/.secrets.sh; . ~/.aws/env; . ~/mine.sh\n")
    gh.write("~/.secrets.sh", KEY)
    gh.write("~/.aws/env", "echo plain\n")
    gh.write("~/mine.sh", "echo plain\n")
    assert "made-up" not in gh.run("cat ~/.secrets.sh", status=None).stdout
    assert is_held(gh, "~/.aws/env")
    assert is_held(gh, "~/mine.sh", rules=["ask read ~/mine.sh"])
    assert not is_held(gh, "~/mine.sh")


def test_a_name_that_a_run_could_have_chosen_opens_nothing(gh):
    diary = gh.write("~/outside/diary", "plain\n")
    gh.native("git", "config", "core.excludesFile", diary)
    gh.write(".mcp.json", json.dumps({"mcpServers": {"a": {"command": str(diary)}}}))
    gh.write("~/.bashrc", ". ~/project/rc; . ~/project/link; . ~/free/rc; . ~/free/link\n")
    for folder in ("~/project", "~/free"):
        gh.write(f"{folder}/rc", f". {diary}\n")
        gh.path(f"{folder}/link").symlink_to(diary)
    assert is_held(gh, diary, rules=["allow write ~/free/rc", "allow write ~/free/link/."])


def test_an_agents_hooks_and_servers_are_read_in_its_runs_alone(gh):
    gh.write("~/.claude/settings.json", json.dumps({
        "statusLine": {"command": "~/scripts/status"}, "apiKeyHelper": "~/scripts/key",
        "fileSuggestion": {"command": "sh ~/scripts/paid"}}))
    gh.write("~/.claude.json", json.dumps({"mcpServers": {
        "a": {"command": "node", "args": [f"{gh.home}/mcp/dist/index.js", str(gh.outside)]}}}))
    for name in ("scripts/status", "scripts/other", "mcp/package.json", "mcp/dist/index.js",
                 "mcp/node_modules/a/index.js", "mcp/.env", "outside/diary"):
        gh.write(f"~/{name}", "x")
    gh.write("~/scripts/key", KEY)
    gh.write("~/scripts/paid", KEY)
    claude = {"rules": ["include claude"]}
    quietly(gh, "cat ~/scripts/status ~/mcp/dist/index.js ~/mcp/node_modules/a/index.js", **claude)
    for name in ("scripts/other", "scripts/key", "scripts/paid", "mcp/.env", "outside/diary"):
        assert is_held(gh, f"~/{name}", **claude), name
    assert is_held(gh, "~/scripts/status")


PLAIN = {
    ".prettierrc": '{"semi": false}\n',
    ".config/gh/config.yml": "# The editor to use\neditor:\naliases:\n    co: pr checkout\n",
    ".gradle/gradle.properties": "org.gradle.jvmargs=-Xmx2g\n",
    ".npmrc": "fund=false\r\n//example.com/:_authToken=${NPM_TOKEN}\r\n",
}
WITH_CREDENTIAL = {
    ".prettierrc": '{"apiKey": "made-up-0123456789"}\n',
    ".config/gh/config.yml": "oauth_token: made-up\n",
    ".gradle/gradle.properties": "gpr.key=made-up\n",
    ".npmrc": "a:_authToken=${A}\nb:_authToken=${B}made-up\n",
}


@pytest.mark.parametrize("name", PLAIN)
def test_tools_settings_are_read_unless_they_hold_a_credential(gh, name):
    gh.write(f"~/{name}", PLAIN[name])
    quietly(gh, f"cat ~/{name}")
    gh.write(f"~/{name}", WITH_CREDENTIAL[name])
    assert "made-up" not in gh.run(f"cat ~/{name}", status=None).stdout


def test_gradle_finds_its_settings_in_its_moved_home(gh):
    show = 'cat "$GRADLE_USER_HOME/gradle.properties"'
    gh.write("~/.gradle/gradle.properties", "org.gradle.caching=true\n")
    assert quietly(gh, show) == "org.gradle.caching=true\n"
    gh.write("~/.gradle/gradle.properties", "signing.password=made-up\n")
    assert "made-up" not in quietly(gh, show, status=None)


def test_cargo_finds_its_settings_once_wherever_the_project_is(gh):
    gh.write("~/.cargo/config.toml", "[net]\n")
    elsewhere = gh.root / "elsewhere"
    elsewhere.mkdir()
    show = 'cat "$CARGO_HOME/config.toml" 2>/dev/null; true'
    assert gh.run(show, cwd=elsewhere).stdout == "[net]\n"
    assert gh.run(show).stdout == ""


def test_playwrights_browsers_are_seen_and_cannot_be_changed(gh):
    browser = "~/.cache/ms-playwright/chromium-1"
    gh.write(f"{browser}/INSTALLATION_COMPLETE")
    program = gh.write(f"{browser}/chrome", "#!/bin/sh\necho browser\n", 0o755)
    gh.write("~/.cache/ms-playwright/mcp-profile/Cookies", "made-up")
    folder = 'cd "${PLAYWRIGHT_BROWSERS_PATH:-$XDG_CACHE_HOME/ms-playwright}"; '
    assert quietly(gh, folder + "chromium-1/chrome") == "browser\n"
    done = gh.run(folder + "echo x >>chromium-1/chrome; cat mcp-profile/Cookies", status=1)
    assert done.stdout == "" and program.read_text().endswith("browser\n")


def test_an_ancestors_git_file_is_no_question(gh):
    gh.native("git", "init", "-q", "--separate-git-dir", gh.outside / "git", gh.home / "all")
    gh.write("~/outside/git/info/exclude", "*.o\n")
    gh.native("git", "init", "-q", gh.home / "all/inner")
    quietly(gh, "cat ../.git ~/outside/git/info/exclude", cwd=gh.home / "all/inner")
    assert is_held(gh, "~/outside/git/config", cwd=gh.home / "all/inner")
