"""A program that has no profile, and the folders in home that are named like it."""

import pytest

from harness import PYTHON

pytestmark = pytest.mark.once

# It adds a line to each file that it is given, below home.
PROGRAM = f"""#!{PYTHON}
import pathlib, sys
for path in (pathlib.Path.home() / name for name in sys.argv[1:]):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.parent.name == "pilot":
        path.parent.chmod(0o700)
    path.write_text((path.read_text() if path.exists() else "") + "line\\n")
"""
FILES = [".config/pilot/settings", ".local/share/pilot/a/db", ".pilot/log",
         ".local/state/pilot/history"]
RULE = "allow write folders-of pilot"


def install(gh, name="pilot", folder="~/.local/bin"):
    gh.env["PATH"] = f"{gh.write(f'{folder}/{name}', PROGRAM, 0o755).parent}:{gh.env['PATH']}"
    return name


def written(gh, names):
    return [name for name in names if gh.path(f"~/{name}").exists()]


@pytest.mark.parametrize("lifetime", ["once", "project"])
@pytest.mark.parametrize("lived_in", [False, True])
def test_its_folders_are_one_question(gh, lifetime, lived_in):
    if lived_in:
        gh.write(f"~/{FILES[0]}")
    run = gh.start(install(gh), *FILES)
    [request] = gh.pending()
    assert (request["suggestion"], request["sensitive"]) == (RULE, False)
    assert request["target"] == str(gh.home / ".config/pilot") and "load" in request["warning"]
    gh.cli("allow", request["id"], "--for", lifetime)
    gh.finish(run)
    assert written(gh, FILES) == FILES
    gh.run("pilot", *FILES, status=1 if lifetime == "once" else 0)


def test_a_missed_question_gives_the_same_rule(gh):
    gh.write(f"~/{FILES[0]}")
    gh.run(install(gh), *FILES, status=1)
    [missed] = gh.asked()
    gh.cli("allow", missed["request"], "--for", "project")
    assert [rule["line"] for rule in gh.json("rules", "list")] == [RULE]
    gh.run("pilot", *FILES)


def test_with_an_agent_line_they_are_the_agents_alone(gh):
    gh.start(install(gh), *FILES, rules=["agent pilot"])
    assert gh.pending()[0]["suggestion"] == f"{RULE} --by agent"


@pytest.mark.parametrize("name", [".pilot/.env", ".config/pilot/.mcp.json", ".pilot/.git/hooks/a",
                                  ".pilot/sourced.sh", ".pilots/a", ".config/other/a"])
def test_guards_hold_within_them_and_nothing_else_opens(gh, name):
    gh.write("~/.bashrc", ". ~/.pilot/sourced.sh\n")
    gh.run(install(gh), FILES[0], name, rules=[RULE], status=1)
    assert written(gh, [FILES[0], name]) == [FILES[0]]


def test_a_file_of_that_name_is_not_its_folder(gh):
    install(gh, "xprofile")
    gh.run("xprofile", ".xprofile", rules=["allow write folders-of xprofile"], status=1)
    gh.start("xprofile", ".xprofile")
    assert "folders-of" not in gh.pending()[0]["suggestion"]


@pytest.mark.parametrize("name", ["ssh", "git", "systemd", "autostart", "cargo", "config", "local",
                                  "applications", "environment.d", "npm", "zsh"])
def test_a_name_opens_no_folder_that_others_load(gh, name):
    file = f".local/state/{name}/a"
    gh.write(f"~/{file}")
    gh.start(gh.write(f"~/tools/{name}", PROGRAM, 0o755), file)
    assert "folders-of" not in gh.pending()[0]["suggestion"]


def test_the_rule_overrides_no_guard(gh):
    gh.write("~/.ssh/known_hosts")
    gh.run(install(gh), ".ssh/authorized_keys", rules=["allow write folders-of ssh"], status=1)
    assert written(gh, [".ssh/authorized_keys"]) == []


def test_a_link_to_a_guarded_folder_is_not_its_own(gh):
    gh.write("~/.config/autostart/a")
    gh.path("~/.pilot").symlink_to(".config/autostart")
    gh.start(install(gh), FILES[0])
    assert "folders-of" not in gh.pending()[0]["suggestion"]


@pytest.mark.parametrize("command", [["./bin/pilot"], ["pilot"], ["sh", "-c", 'pilot "$@"', "sh"]])
def test_neither_the_project_nor_the_run_chooses_the_name(gh, command):
    install(gh, folder="bin")
    gh.start(*command, FILES[2])
    assert "folders-of" not in gh.pending()[0]["suggestion"]
