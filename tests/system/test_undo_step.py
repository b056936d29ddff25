"""diff --step and undo --step, on real runs. Each command of a shell script is a step."""

import os
import random

import pytest

from harness import until
from live_shell import Shell
from snapshot import snapshot

pytestmark = pytest.mark.once

TEXT = "one\ntwo\nthree\nfour\n"


def steps(gh, *scripts, **options):
    gh.run("sh", "-c", 'for script; do sh -c "$script" || exit; done', "sh", *scripts, **options)


def undo(gh, step, *options, **more):
    return gh.cli("undo", "last", "--step", step, *options, **more)


def git(gh, *words):
    return gh.native("git", *words).stdout


def repository(gh):
    gh.write("a", TEXT)
    gh.native("sh", "-c", "git add -A && git commit -qm first")


def test_a_step_goes_back_and_later_work_stays(gh):
    for name in ("a", "gone", "moved/x"):
        gh.write(name, TEXT)
    start = snapshot(gh.project)
    steps(gh, "sed -i s/one/1/ a",
          "sed -i s/two/2/ a; rm gone; mv moved there; mkdir new; echo >new/mine",
          "sed -i s/three/3/ a; echo five >>there/x; echo >new/later")
    end = snapshot(gh.project)
    assert "would restore a (merged with later changes)" in undo(gh, 2, "--dry-run").stdout
    assert snapshot(gh.project) == end
    undo(gh, 2)
    assert {name: state[1] for name, state in snapshot(gh.project).items()
            if state[1] and not name.startswith(".git")} == {
        "a": b"1\ntwo\n3\nfour\n", "gone": TEXT.encode(), "moved/x": TEXT.encode() + b"five\n",
        "new/later": b"\n"}
    assert not gh.path("there").exists()
    assert [step["undone"] for step in gh.json("timeline")] == [False, True, False]
    assert "Nothing to undo in step 2" in undo(gh, 2).stdout
    gh.cli("undo", "last", "--to", "before-undo")
    assert snapshot(gh.project) == end
    assert not any(step["undone"] for step in gh.json("timeline"))
    undo(gh, 2)
    gh.cli("undo", "last")
    assert snapshot(gh.project) == start
    assert all(step["undone"] for step in gh.json("timeline"))


def test_a_conflict_changes_nothing_and_says_what_is_in_the_way(gh):
    for name in ("a", "b", "c"):
        gh.write(name, TEXT)
    steps(gh, "sed -i s/two/2/ a b c; echo >new", "sed -i s/2/II/ a; rm b", "echo more >>new")
    end = snapshot(gh.project)
    done = undo(gh, 1, status=1)
    assert done.stdout.splitlines()[1:] == [
        "conflict a: step 2 has changed it since, and line 2 is in the way",
        "conflict b: step 2 has deleted it since", "conflict new: step 3 has changed it since"]
    assert snapshot(gh.project) == end
    undo(gh, 1, "--skip-conflicts")
    assert gh.path("c").read_text() == TEXT and "II" in gh.path("a").read_text()
    undo(gh, 1, "--force")
    assert [gh.path(name).read_text() for name in "abc"] == [TEXT] * 3
    assert not gh.path("new").exists()


def test_the_users_later_edit_stays_and_the_steps_diff_is_still_its_own(gh):
    gh.write("a", TEXT)
    steps(gh, "sed -i s/one/1/ a", "sed -i s/two/2/ a")
    gh.write("a", "1\n2\nthree\nmine\n")
    assert gh.cli("diff", "last", "--step", "2").stdout.endswith(" 1\n-two\n+2\n three\n four\n")
    undo(gh, 2)
    assert gh.path("a").read_text() == "1\ntwo\nthree\nmine\n"


def test_a_file_gets_a_new_time_so_that_it_is_built_again(gh):
    gh.write("source", "good\n")
    gh.write("Makefile", "built: source\n\tcp source built\n")
    steps(gh, "echo bad >source", "make")
    undo(gh, 1)
    gh.native("make")
    assert gh.path("built").read_text() == "good\n"


def test_versions_between_quick_steps_are_all_saved(gh):
    for number in range(300):
        gh.write(f"src/{number}", f"{number}\n{TEXT}")
    steps(gh, "sed -i s/one/1/ src/*", "sed -i s/two/2/ src/*", "sed -i s/four/4/ src/*")
    undo(gh, 2)
    assert {path.read_text().partition("\n")[2] for path in gh.path("src").iterdir()} == \
        {"1\ntwo\nthree\n4\n"}


def test_a_commit_goes_back_only_if_none_is_on_top(gh):
    repository(gh)
    steps(gh, "echo 2 >b; git add b; git commit -qm second", "git tag mark HEAD~",
          "echo 3 >c; git add c; git commit -qm third")
    assert "added    tag mark" in gh.cli("diff", "last", "--step", "2").stdout
    assert "conflict branch main" in undo(gh, 1, status=1).stdout
    assert gh.path("b").exists()
    undo(gh, 3)
    undo(gh, 1)
    assert git(gh, "log", "--format=%s%d") == "first (HEAD -> main, tag: mark)\n"
    assert git(gh, "status", "--short") == ""
    git(gh, "fsck", "--strict")


def test_an_edit_goes_back_under_a_later_commit(gh):
    repository(gh)
    steps(gh, "sed -i s/one/1/ a", "sed -i s/four/4/ a", "git commit -qam both")
    undo(gh, 1)
    assert git(gh, "diff", "-U0").endswith("-1\n+one\n")
    git(gh, "fsck", "--strict")
    gh.cli("undo", "last")
    assert (git(gh, "log", "--format=%s"), git(gh, "status", "--short")) == ("first\n", "")


def test_objects_that_later_work_needs_stay(gh):
    repository(gh)
    commit = "git checkout -qb side; echo 2 >b; git add b; git commit -qm side"
    steps(gh, f"{commit}; git checkout -q main", "git tag kept side")
    undo(gh, 1)
    assert git(gh, "branch") == "* main\n" and git(gh, "show", "kept:b") == "2\n"
    git(gh, "fsck", "--strict")


def test_a_setting_goes_back_and_a_later_one_stays(gh):
    steps(gh, "git config core.fsmonitor ./watch.sh", "git remote add origin https://example.com/r",
          rules=["allow write ./.git/config"])
    undo(gh, 1)
    settings = git(gh, "config", "--local", "--list")
    assert "fsmonitor" not in settings and "remote.origin.url" in settings


def test_a_repository_goes_back_whole_or_not_at_all(gh):
    make = "git init -q --template= {0}; git -C {0} commit -q --allow-empty -m first"
    steps(gh, make.format("used"), make.format("unused"),
          "git -C used commit -q --allow-empty -m second", "rm -rf unused")
    assert "the step made or moved it" in undo(gh, 1, status=1).stdout
    undo(gh, 1, "--force", status=1)
    assert git(gh, "-C", "used", "log", "--format=%s") == "second\nfirst\n"
    undo(gh, 4)
    assert git(gh, "-C", "unused", "log", "--format=%s") == "first\n"
    git(gh, "-C", "unused", "fsck", "--strict")


def test_steps_at_the_same_time_are_told_apart(gh):
    gh.write("a", TEXT)
    gh.run("mkfifo /tmp/go /tmp/back; "
           "sh -c 'echo >first; echo >/tmp/go; read x </tmp/back; sed -i s/one/1/ a' & "
           "read x </tmp/go; sed -i s/four/4/ a; echo >/tmp/back; wait")
    undo(gh, 2)
    assert gh.path("a").read_text() == "one\ntwo\nthree\n4\n" and not gh.path("first").exists()


def test_a_step_of_a_live_run(gh):
    gh.write("a", TEXT)
    shell = Shell(gh)
    shell.do("sed -i s/one/1/ a; sed -i s/four/4/ a")
    until(lambda: len([step for step in gh.json("timeline") if step["changed"]]) == 2)
    first, _ = [step["step"] for step in gh.json("timeline") if step["changed"]]
    undo(gh, first)
    shell.do("sed -i s/two/2/ a")
    assert gh.path("a").read_text() == "one\n2\nthree\n4\n"
    shell.end()
    gh.cli("undo", "last")
    assert gh.path("a").read_text() == TEXT


def test_a_step_that_is_not_there(gh):
    steps(gh, "true")
    for command in ("diff", "undo"):
        for step in ("0", "2", "x"):
            assert "has no step" in gh.cli(command, "last", "--step", step, status=1).stderr
    undo(gh, 1, "--to", "start", status=2)
    gh.cli("diff", "last", "--step", "1", "--since", "start", status=2)
    assert "Nothing to undo in step 1" in undo(gh, 1).stdout


GIT_STEPS = [
    "echo {n} >>a", "echo {n} >f{n}; git add f{n}", "git commit -qam {n}", "git stash -q",
    "echo {n} >>a; git commit -qam {n}", "git checkout -qb b{n}", "git checkout -q main",
    "git tag t{n}", "git gc -q", "git pack-refs --all", "git commit -q --amend -m {n}",
    "git reset -q HEAD~", "git merge -q @{{-1}}", "git branch -qD @{{-1}}", "git stash pop -q",
    "git reflog expire --expire=now --all; git gc -q --prune=now"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("UNDO_SEEDS", 3))))
def test_a_repository_stays_sound_whichever_steps_go_back(gh, seed):
    dice = random.Random(seed)
    repository(gh)
    start = git(gh, "show-ref", "--head")
    steps(gh, *(dice.choice(GIT_STEPS).format(n=n) + "; true" for n in range(12)),
          rules=["allow exec git ..."])
    for step in [12, *dice.choices(range(1, 13), k=8)]:
        before = snapshot(gh.project)
        done = undo(gh, step, status=None)
        if done.returncode:
            assert step != 12 and "conflict" in done.stdout, done.stdout + done.stderr
            assert snapshot(gh.project) == before
        git(gh, "fsck", "--strict")
        git(gh, "--no-optional-locks", "status")
    gh.cli("undo", "last")
    git(gh, "fsck", "--strict")
    assert (git(gh, "show-ref", "--head"), git(gh, "status", "--short")) == (start, "")


def test_a_folders_mode_goes_back_and_its_later_name_stays(gh):
    gh.write("old/a", TEXT)
    mode = gh.path("old").stat().st_mode
    steps(gh, "chmod 700 old; sed -i s/one/1/ old/a", "mv old new")
    undo(gh, 1)
    assert not gh.path("old").exists()
    assert (gh.path("new").stat().st_mode, gh.path("new/a").read_text()) == (mode, TEXT)


SET_XATTR = "python3 -c 'import os; os.setxattr(\"d\", \"user.x\", b\"1\")'"
EXCHANGE = "python3 -c 'import ctypes; ctypes.CDLL(None).renameat2(-100, b\"d\", -100, b\"e\", 2)'"


@pytest.mark.parametrize("scripts", [
    ("rm a", "rm b"),
    ("echo more >>a; rm a", "sed -i s/one/1/ b"),
    ("ln -f c twin", "rm twin"),
    ("rmdir d; mkdir -m 700 d", "rmdir d"),
    ("mv d old; mkdir -m 700 d", "chmod 711 d"),
    ("chmod 700 d", EXCHANGE),
    (SET_XATTR, "rmdir d"),
    (SET_XATTR, "mv d e/"),
], ids=lambda scripts: " / ".join(script[:24] for script in scripts))
def test_links_and_folders_attributes_survive_two_undos(gh, scripts):
    for name in ("a", "c", "twin"):
        gh.write(name, TEXT)
    gh.native("sh", "-c", "ln a b && mkdir d e")

    def state():
        return {path.name: (path.stat().st_mode, os.listxattr(path),
                            path.is_file() and (path.stat().st_nlink, path.read_text()))
                for path in gh.path("").iterdir()}

    start = state()
    steps(gh, *scripts)
    undo(gh, 2)
    undo(gh, 1)
    assert state() == start
