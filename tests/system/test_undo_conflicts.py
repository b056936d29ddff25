"""Undo takes nothing that is not the run's, and never reports nothing where there was something."""

import json
import os
import re
import shutil
import subprocess

import pytest

from harness import PYTHON, until
from live_shell import Shell
from snapshot import snapshot

MINE = "my own edit\n"


def save_by_rename(gh, name, text):
    gh.write("~/outside/draft", text).rename(gh.path(name))


def refuses(gh, *arguments):
    before = snapshot(gh.project)
    done = gh.cli("undo", "last", *arguments, status=1)
    assert snapshot(gh.project) == before
    return done


def test_an_edit_while_the_run_keeps_building(gh):
    gh.write("f", "old\n")
    gh.native("sh", "-c", "git add f && git commit -qm first")
    shell = Shell(gh)
    shell.do("(while [ ! -e stop ]; do echo x >build; done) & true")
    shell.do("echo run >f && git commit -qam run")
    gh.write("f", MINE)
    gh.native("git", "commit", "-qam", "mine")
    shell.do(": >stop; wait")
    shell.end()
    shown = refuses(gh).stdout
    assert "conflict f:" in shown and "conflict branch main:" in shown
    gh.cli("undo", "last", "--skip-conflicts")
    assert gh.path("f").read_text() == MINE and not gh.path("build").exists()
    assert gh.native("git", "log", "-1", "--format=%s").stdout == "mine\n"


@pytest.mark.parametrize("edit", [lambda gh, *rest: gh.write(*rest), save_by_rename],
                         ids=["in place", "by rename"])
@pytest.mark.parametrize("settled", [False, True])
def test_an_edit_between_two_changes_of_the_run(gh, edit, settled):
    sequels = {"left": ":", "deleted": "rm {}", "rewritten": "echo again >{}",
               "replaced": "sed -i s/own/runs/ {}", "moded": "chmod 755 {}"}
    for name in sequels:
        gh.write(f"old/{name}", "old\n")
    shell = Shell(gh)
    shell.do("mkdir new")
    paths = {f"{folder}/{name}": sequels[name] for folder in ("old", "new") for name in sequels}
    if settled:
        shell.do(f"echo run | tee {' '.join(paths)}")
        until(lambda: (gh.state / "undo/1/log").read_bytes().count(b"\nF ") > len(paths))
    for path, sequel in paths.items():
        if not settled:
            shell.do(f"echo run >{path}")
        edit(gh, path, MINE)
        shell.do(sequel.format(path))
    shell.end()
    assert {os.path.relpath(row["path"], gh.project)
            for row in gh.json("undo", "last", status=1)} == {*paths, "new"}
    gh.cli("undo", "last", "--skip-conflicts")
    assert {path: gh.path(path).read_text() for path in paths} == dict.fromkeys(paths, MINE)
    gh.cli("undo", "last", "--force")
    assert gh.path("old/deleted").read_text() == "old\n" and not gh.path("new").exists()


def test_my_file_in_a_folder_that_the_run_made(gh):
    shell = Shell(gh)
    shell.do("mkdir edited removed")
    gh.write("edited/mine", MINE)
    gh.write("removed/deep/mine", MINE)
    shell.do("echo run >>edited/mine; rm -r removed")
    shell.end()
    refuses(gh)
    gh.cli("undo", "last", "--skip-conflicts")
    assert gh.path("edited/mine").read_text() == gh.path("removed/deep/mine").read_text() == MINE


@pytest.mark.parametrize("ended", [False, True])
def test_an_edit_while_the_run_has_the_file_open(gh, ended):
    gh.write("log", "old\n")
    shell = Shell(gh)
    shell.do("exec 3>>log; echo run >&3")
    gh.write("log", MINE)
    shell.do("echo run >&3")
    if ended:
        shell.end()
    assert "conflict log:" in refuses(gh).stdout


@pytest.mark.heavy
def test_edits_to_files_that_moved_while_their_state_was_taken(gh):
    script = gh.write("churn.py", """import os
count = 3000
for i in range(count + 200):
    if i < count:
        open(f"made{i}", "w").close()
    if i >= 200:
        os.rename(f"made{i - 200}", f"moved{i - 200}")
""")
    shell = Shell(gh)
    shell.do(f"{PYTHON} {script}")
    files = list(gh.project.glob("moved*"))
    log = gh.state / "undo/1/log"
    until(lambda: log.read_bytes().count(b"\nF ") >= len(files), "every file's end state")
    for file in files:
        os.truncate(file, 1)
    shell.end()
    assert len(gh.json("undo", "last", status=1)) == len(files) == 3000


def test_what_the_run_has_closed_stays_closed_while_it_runs(gh):
    shell = Shell(gh)
    shell.do("mkdir shut; echo new | tee shut/file unread >/dev/null; chmod 0 shut unread")
    closed = [gh.path("shut"), gh.path("unread")]
    changed = [path.stat().st_ctime_ns for path in closed]
    # Once a second file has its end state, the pass that recorded the first is over.
    log = gh.state / "undo/1/log"
    for name in ("first", "second"):
        shell.do(f"mkdir {name}")
        until(lambda name=name: re.search(f"\nF .*/{name}".encode(), log.read_bytes()), name)
    assert [path.stat().st_ctime_ns for path in closed] == changed
    shell.end()
    gh.cli("undo", "last")
    assert not any(path.exists() for path in closed)


def test_the_runs_own_writers_are_no_conflict(gh):
    gh.write("log", "old\n")
    before = snapshot(gh.project)
    gh.run("exec >>log 2>&1; for i in 1 2 3 4; do"
           " (for j in $(seq 50); do echo $j >>log; echo $j >/dev/stderr; echo $j >t$i;"
           "  mv t$i shared; chmod 644 log; done) & done; wait; flock lock true")
    gh.cli("undo", "last")
    assert snapshot(gh.project) == before


def test_a_conflict_changes_nothing(gh):
    for name in ("db/table", "db/control", "notes"):
        gh.write(name, "old\n")
    gh.run("echo run | tee db/table db/control notes")
    gh.write("db/control", "started again\n")
    for options in ([], ["--dry-run"]):
        done = refuses(gh, *options)
        assert "conflict db/control" in done.stdout and "restored" not in done.stdout
        assert all(way in done.stderr for way in ("paths", "--skip-conflicts", "--force"))
    assert gh.cli("undo", "last", "notes").stdout.startswith("Run 1, in ~/project\n")
    assert [gh.path(name).read_text() for name in ("db/table", "notes")] == ["run\n", "old\n"]


def test_a_file_in_use_is_a_conflict(gh):
    gh.write("db", "old\n")
    gh.run("echo run >db")
    with gh.path("db").open("a"):
        assert "open for writing" in refuses(gh).stdout


@pytest.mark.once
def test_putting_the_old_content_back_is_no_conflict(gh):
    gh.write("a", "old\n")
    gh.run("echo run | tee a b")
    save_by_rename(gh, "a", "old\n")
    gh.cli("undo", "last")
    assert not gh.path("b").exists()


@pytest.mark.once
@pytest.mark.parametrize("options", [[], ["--force"]])
def test_editing_what_the_run_only_rewrote_is_no_conflict(gh, options):
    for name in ("renamed", "in_place", "removed"):
        gh.write(name, "old\n")
    gh.run("sed -i s/absent// renamed removed; echo old >in_place; echo run >made")
    for name in ("renamed", "in_place"):
        gh.write(name, MINE)
    gh.path("removed").unlink()
    gh.cli("undo", "last", *options)
    assert gh.path("renamed").read_text() == gh.path("in_place").read_text() == MINE
    assert not gh.path("made").exists() and not gh.path("removed").exists()


def login(name):
    return json.dumps({"claudeAiOauth": {"accessToken": f"{name}Qm9ndXNUb2tlbjEyMzQ1Njc4OTA"}})


def test_the_agents_state_stays_unless_named(gh):
    credentials = gh.write("~/.claude/.credentials.json", login("old"))
    settings = gh.write("~/.claude/settings.json", "{}\n")
    gh.write("renewed", login("new"))
    child = gh.start("cat renewed >~/.claude/.credentials.json; mkdir -p ~/.claude/todos/p"
                     " ~/.local/state/claude; echo hello >~/.claude/todos/p/transcript;"
                     " echo {} >~/.claude.json; echo work >file; echo 1 >~/.claude/settings.json",
                     flags=["--profile", "claude"], rules=["agent-only off"])
    gh.cli("allow", gh.pending()[0]["id"])
    gh.finish(child)
    shown = gh.cli("diff", "last").stdout
    assert "Token" not in shown and "settings.json" in shown and "own state" in shown
    named = gh.cli("diff", "last", credentials).stdout
    assert "REDACTED" in named and "Qm9ndX" not in named
    assert "own state" in gh.cli("undo", "last").stdout
    assert "own state" in gh.cli("undo", "last", gh.home).stdout
    assert "own state" not in gh.cli("undo", "last", ".").stdout
    assert credentials.read_text() == login("new") and not gh.path("file").exists()
    assert gh.path("~/.claude/todos/p/transcript").exists() and settings.read_text() == "{}\n"
    assert gh.path("~/.claude.json").exists()
    gh.cli("undo", "last", credentials)
    assert credentials.read_text() == login("old")


@pytest.mark.once
def test_the_diff_prints_no_credential(gh):
    body = "".join(f"SecretLine{number}AAAAAAAAAAAAAAAAAAAAAAAAAAAA\n" for number in range(20))
    gh.write("key", f"-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\n")
    gh.write("config", "API_TOKEN=SecretValue0123456789\nport=1\n")
    gh.write("far", "API_TOKEN=SecretValue0123456789\n" + "\n" * 9 + "port=1\n")
    copy = gh.outside / "copy"
    gh.native("cp", "-a", gh.project, copy)
    gh.run("sed -i s/Line10/LineX/ key; sed -i s/=1/=2/ config far; cp config added")
    done = gh.cli("diff", "last")
    assert "Secret" not in done.stdout and "# +port=2" in done.stdout
    assert "hidden in 3 files" in done.stderr
    gh.native("git", "apply", input=done.stdout, cwd=copy)
    assert (copy / "far").read_text().endswith("port=2\n") and not (copy / "added").exists()
    assert "+API_TOKEN=SecretValue" in gh.cli("diff", "last", "--credentials").stdout


def both_fail(gh, cause, **options):
    for command in ("diff", "undo"):
        done = gh.cli(command, "1", status=1, **options)
        assert cause in done.stderr and not done.stdout


@pytest.mark.once
def test_a_missing_journal_is_an_error(gh):
    gh.run("echo run >a")
    shutil.rmtree(gh.state / "undo")
    both_fail(gh, "is gone")
    gh.run("echo >/dev/null; mktemp; echo >${XDG_CACHE_HOME:-~/.cache}/scratch")
    assert "Nothing to undo" in gh.cli("undo", "2").stdout


@pytest.mark.once
def test_a_renamed_project_is_an_error(gh):
    gh.run("echo run >a")
    renamed = gh.project.rename(gh.home / "renamed")
    both_fail(gh, "no longer there", cwd=renamed)
    gh.project.mkdir()
    both_fail(gh, "is not the folder")
    gh.project.rmdir()
    renamed.rename(gh.project)
    gh.cli("undo", "1")
    assert not gh.path("a").exists()


@pytest.mark.once
@pytest.mark.only("namespaces")
def test_an_ephemeral_run_says_so(gh):
    gh.run("echo run >a", flags=["--ephemeral"])
    both_fail(gh, "--ephemeral")
    gh.run(f"echo run | tee a {gh.outside}/b", flags=["--ephemeral"],
           rules=[f"allow write {gh.outside}"])
    assert "--ephemeral" in gh.cli("undo", "2").stdout and not (gh.outside / "b").exists()


def journal_bytes(gh):
    return sum(path.stat().st_size for path in (gh.state / "undo").rglob("*") if path.is_file())


SIZE = 2 << 20


def test_what_did_not_change_is_not_kept(gh):
    content = os.urandom(SIZE)
    for name in ("queried", "held", "touched"):
        gh.path(name).write_bytes(content + name.encode())
    shell = Shell(gh, ["limit journal 8M"])
    shell.do("exec 3<>held; touch touched")
    for _ in range(5):
        shell.do("true <>queried")
        gh.cli("checkpoint", "last")
    shell.do("echo changed >>queried")
    shell.end()
    assert SIZE < journal_bytes(gh) < SIZE + 100_000
    gh.write("held", MINE)
    gh.cli("undo", "last", "--to", "3")
    assert gh.path("queried").read_bytes() == content + b"queried"
    assert gh.path("held").read_text() == MINE


def test_a_change_that_keeps_size_and_time_is_kept(gh):
    gh.write("a", "old\n")
    gh.run("touch -r a time; printf new 1<>a; touch -r time a")
    gh.cli("undo", "last")
    assert gh.path("a").read_text() == "old\n"


def test_equal_contents_are_kept_once(gh):
    content = os.urandom(SIZE)
    for name in "abcd":
        gh.path(name).write_bytes(content)
    gh.path("nearly").write_bytes(content[:99_999] + b"differs" + content[100_006:])
    before = snapshot(gh.project)
    gh.run("true <>a; echo >b; rm c nearly; echo >>d", rules=["limit journal 5M"])
    assert journal_bytes(gh) < 2 * SIZE + 100_000
    gh.cli("undo", "last")
    assert snapshot(gh.project) == before


@pytest.mark.once
def test_the_limit_counts_the_log(gh):
    script = "for i in $(seq 1000); do true >f$i || exit 7; done"
    gh.run(script, rules=["limit journal 64K"], status=7)
    assert journal_bytes(gh) <= 64 << 10
    gh.cli("undo", "last")
    shutil.rmtree(gh.state / "undo")
    child = gh.start(script, rules=["limit journal 64K"], stderr=subprocess.DEVNULL)
    gh.cli("allow", gh.pending()[0]["id"])
    gh.finish(child)
    assert journal_bytes(gh) <= 64 << 10
    assert "journal was full" in refuses(gh).stderr
    assert "journal was full" in gh.cli("diff", "last", "--summary", status=1).stdout
    gh.cli("undo", "last", "--skip-conflicts")
    assert not gh.path("f1").exists() and gh.path("f1000").exists()
