"""Undo in a git repository that somebody else uses too."""

import os
import random
import re
import shutil

import pytest

from harness import until
from live_shell import Shell
from snapshot import snapshot

FILES = ["a", "b", "d/c", "d/e"]


def git(gh, script, **options):
    return gh.native("sh", "-ec", script, **options).stdout.strip()


def refs(gh):
    listing = git(gh, "git for-each-ref --format='%(refname) %(objectname)'")
    return dict(line.split() for line in listing.splitlines())


def subjects(gh, revision="HEAD"):
    return git(gh, f"git log --format=%s {revision}").split()


def fsck(gh, **options):
    done = gh.native("git", "fsck", "--full", "--no-dangling", **options)
    assert "error" not in done.stderr and not done.stdout


@pytest.fixture
def repository(gh):
    for name in FILES:
        gh.write(name, f"first {name}\n")
    git(gh, "git add -A; git commit -qm first; git branch old; git tag -am v1 v1;"
        "echo second >>a; git commit -qam second")
    return gh


def test_a_commit_after_the_runs_gc(repository):
    gh = repository
    gh.run("echo run >a; git gc -q; git status")
    git(gh, "echo mine >b; git commit -qm mine b")
    gh.cli("undo", "last")
    assert subjects(gh) == ["mine", "second", "first"] and git(gh, "git status -s") == ""
    fsck(gh)


@pytest.mark.parametrize("way", ["--skip-conflicts", "--force"])
def test_a_commit_after_the_runs_init(gh, way):
    shutil.rmtree(gh.path(".git"))
    gh.run("git init -q; echo run >a; git add a; git commit -qm run",
           rules=[f"allow write {gh.project}/.git{name}"
                  for name in ("", "/.", "/config", "/hooks")])
    git(gh, "echo mine >b; git add b; git commit -qm mine")
    before = snapshot(gh.path(".git"))
    assert "conflict the repository in .git" in gh.cli("undo", "last", status=1).stdout
    gh.cli("undo", "last", way, status=None)
    assert snapshot(gh.path(".git")) == before and not gh.path("a").exists()
    assert subjects(gh) == ["mine", "run"]


MOVES = ("git stash -q; git checkout -qb new; echo run >a; git commit -qam run; git tag -d v1;"
         "git branch -D old; git branch -f main main~; git tag v2")


@pytest.mark.parametrize("run_packs", ["", "git gc -q"])
@pytest.mark.parametrize("afterwards", ["", "git branch mine main", "git gc -q --prune=1.day.ago"])
def test_refs_go_back_and_are_named(repository, run_packs, afterwards):
    gh = repository
    git(gh, "echo stashed >b; git stash -q; echo staged >b; git add b")
    before, second = refs(gh), git(gh, "git rev-parse --short main")
    gh.run(f"set -e; {MOVES}; {run_packs}")
    git(gh, afterwards)
    after = refs(gh)
    listed = gh.cli("diff", "last", "--summary").stdout
    assert "deleted  branch old" in listed and f"moved    branch main from {second}" in listed
    shown = gh.cli("undo", "last").stdout
    for line in ("moved HEAD from new to main", "removed branch new", "restored branch old",
                 f"to {second}", "restored tag v1", "removed tag v2"):
        assert line in shown
    assert {name: to for name, to in refs(gh).items() if "mine" not in name} == before
    assert git(gh, "git status -s; git stash list | wc -l").split() == ["M", "b", "1"]
    fsck(gh)
    assert "Nothing to undo" in gh.cli("undo", "last").stdout
    gh.cli("undo", "last", "--to", "before-undo")
    assert refs(gh) == after and git(gh, "git status -s") == ""
    fsck(gh)


@pytest.mark.once
def test_an_index_that_waited_as_a_lock_is_the_runs(repository):
    """`git commit -a` leaves it there while a hook or the editor runs."""
    gh = repository
    before = snapshot(gh.project)
    shell = Shell(gh)
    shell.do("echo run >a; git add a; cp .git/index .git/index.lock")
    until(lambda: re.search(r"^F .*/index.lock", (gh.state / "undo/1/log").read_text(), re.M))
    shell.do("mv .git/index.lock .git/index")
    shell.end()
    gh.cli("undo", "last")
    assert snapshot(gh.project) == before


def test_force_moves_a_branch_and_keeps_its_commits(repository):
    gh = repository
    gh.run("echo run >a; git commit -qam run; git gc -q")
    mine = git(gh, "echo mine >b; git commit -qam mine; git rev-parse HEAD")
    assert "conflict branch main" in gh.cli("undo", "last", status=1).stdout
    moved, = (row for row in gh.json("undo", "last", "--force") if row.get("ref"))
    assert (moved["ref"], moved["old"]) == ("refs/heads/main", mine)
    assert subjects(gh) == ["second", "first"] and git(gh, "git rev-parse main@{1}") == mine
    fsck(gh)


@pytest.mark.once
def test_a_branch_whose_commits_were_pruned_does_not_come_back(repository):
    gh = repository
    git(gh, "git branch lone $(git commit-tree -m lone HEAD^{tree})")
    gh.run("git branch -D lone old")
    git(gh, "git gc -q --prune=now")
    assert "conflict branch lone: git has pruned" in gh.cli("undo", "last", status=1).stdout
    gh.cli("undo", "last", "--skip-conflicts")
    assert "refs/heads/old" in refs(gh) and "refs/heads/lone" not in refs(gh)
    fsck(gh)


@pytest.mark.once
@pytest.mark.parametrize("before, script, lost", [
    ("git update-ref refs/lone $(git commit-tree -m lone HEAD^{tree})",
     "git update-ref -d refs/lone", "refs/lone"),
    ("git update-ref refs/lone $(git commit-tree -m lone HEAD^{tree}); git pack-refs --all",
     "git update-ref -d refs/lone", "refs/lone"),
    ("echo staged >new; git add new", "git reset -q", "the index"),
], ids=["loose", "packed", "staged"])
def test_a_prune_is_use_although_it_writes_nothing(repository, before, script, lost):
    gh = repository
    git(gh, before)
    gh.run(script)
    git(gh, "git prune")
    assert f"conflict {lost}: git has pruned" in gh.cli("undo", "last", status=1).stdout
    gh.cli("undo", "last", "--force", status=1)
    fsck(gh)


@pytest.mark.once
def test_commits_that_the_run_pruned_come_back(repository):
    gh = repository
    git(gh, "git branch lone $(git commit-tree -m lone HEAD^{tree})")
    gh.run("git branch -D lone; git gc -q --prune=now")
    git(gh, "git commit -q --allow-empty -m mine; git gc -q --prune=now")
    gh.cli("undo", "last", ".git/refs/heads/lone")
    assert subjects(gh, "lone") == ["lone"] and subjects(gh)[0] == "mine"
    fsck(gh)


@pytest.mark.once
def test_part_of_a_repository_cannot_break_it(repository):
    gh = repository
    gh.run("echo run >a; git commit -qam run; git gc -q --prune=now")
    for part in ("objects", "packed-refs", "logs", "index", "refs"):
        gh.cli("undo", "last", f".git/{part}")
        fsck(gh)
    assert subjects(gh) == ["second", "first"]


@pytest.mark.once
def test_a_branch_that_i_checked_out_stays(repository):
    gh = repository
    gh.run("git branch new")
    git(gh, "git checkout -q new")
    assert "branch new: it is checked out" in gh.cli("undo", "last", status=1).stdout


@pytest.mark.once
def test_refs_written_in_place(repository):
    gh = repository
    before = refs(gh)
    gh.run("echo nonsense | tee .git/HEAD .git/refs/heads/old")
    gh.write(".git/FETCH_HEAD")
    gh.cli("undo", "last")
    assert refs(gh) == before
    gh.run("git rev-parse main >.git/refs/heads/old; git gc -q")
    git(gh, "git commit -q --allow-empty -m mine")
    assert "cannot tell" in gh.cli("undo", "last", status=1).stdout
    gh.cli("undo", "last", "--force", status=1)
    assert subjects(gh)[0] == "mine"
    fsck(gh)


@pytest.mark.once
def test_a_bare_repository_in_the_workspace(repository):
    gh = repository
    git(gh, "git clone -q --bare . remote")
    gh.run("cd remote; git branch -D old; git gc -q")
    git(gh, "git commit -q --allow-empty -m mine; git push -q ./remote main")
    assert "restored branch old in remote" in gh.cli("undo", "last").stdout
    assert git(gh, "git -C remote log -1 --format=%s") == "mine"
    fsck(gh, cwd=gh.path("remote"))


@pytest.mark.once
def test_undo_runs_nothing_that_the_repository_names(repository):
    gh = repository
    gh.run("git branch -D old; git rm -q a")
    ran = gh.outside / "ran"
    planted = gh.write(".git/hooks/reference-transaction", f"#!/bin/sh\n: >{ran}\n", 0o755)
    git(gh, f"git config core.fsmonitor {planted}")
    gh.cli("undo", "last")
    assert not ran.exists() and "refs/heads/old" in refs(gh)


@pytest.mark.once
def test_the_diff_shows_what_git_would_run(repository):
    gh = repository
    todo = gh.path(".git/rebase-merge/git-rebase-todo")
    gh.run(f"mkdir {todo.parent}; echo exec evil >{todo}", rules=[f"allow write {todo}"])
    assert "+exec evil" in gh.cli("diff", "last").stdout


def test_a_worktree_run_that_moved_other_branches(repository):
    gh = repository
    before = refs(gh)
    done = gh.run("git update-ref refs/heads/main main~; git branch -qD old", flags=["--worktree"],
                  rules=["allow write $GIT_COMMON_DIR/refs/heads"])
    assert "nothing changed" not in done.stderr
    assert "moved branch main" in done.stderr and "deleted branch old" in done.stderr
    gh.cli("undo", "last")
    assert {name: to for name, to in refs(gh).items() if "gatehouse" not in name} == before


class Interleaving:
    """A run and a user take random turns in one repository. This keeps what must be there once the
    run is undone: whatever the user last left, and else what was there before."""

    def __init__(self, gh, seed):
        self.gh = gh
        self.rolls = random.Random(seed)
        self.files = {name: self.read(name) for name in [*FILES, "new", "made/new"]}
        self.refs = refs(gh)
        self.commits = []
        self.turns = []
        self.shell = Shell(gh)

    def read(self, name):
        return self.gh.path(name).read_text() if self.gh.path(name).exists() else None

    def edit(self, text):
        name = self.rolls.choice(list(self.files))
        how = self.rolls.choice(["echo {} >{}", "echo {} >>{}", "echo {} >.tmp; mv .tmp {}"])
        return name, f"mkdir -p {os.path.dirname(name) or '.'}; " + how.format(text, name)

    def runs_turn(self, number):
        name, edit = self.edit(f"run{number}")
        line = self.rolls.choice([
            edit, edit, edit, f"rm {name}", "rm -r made", "git status", "git add -A",
            *[f"git add -A; git commit -qm run{number}"] * 3,
            "git gc -q", "git gc -q --prune=now", f"git checkout -qb run{number}",
            f"git branch run{number}", f"git tag run{number}", "git reset -q --soft HEAD~",
            f"git branch -D {self.rolls.choice(['old', 'main'])}", "git checkout -- ."])
        self.turns.append(f"run: {line}")
        self.shell.attempt(line)

    def users_turn(self, number):
        name, edit = self.edit(f"user{number}")
        commit = f"git add -A; git commit -q --allow-empty -m user{number}"
        branch = f"git branch user{number}"
        line = self.rolls.choice([edit, edit, edit, commit, commit, branch, "git status",
                                  "git gc -q", "git gc -q --prune=now", "git prune"])
        self.turns.append(f"user: {line}")
        git(self.gh, line)
        if line == edit:
            self.files[name] = self.read(name)
        elif line in (commit, branch):
            tip, ref = git(self.gh, "git rev-parse HEAD; git symbolic-ref HEAD").split()
            self.refs[ref if line == commit else f"refs/heads/user{number}"] = tip
            self.commits.append(tip)

    def play(self, turns, users_share):
        for number in range(turns):
            (self.users_turn if self.rolls.random() < users_share else self.runs_turn)(number)
        self.shell.end()
        for number in range(turns, turns + self.rolls.randrange(3)):
            self.users_turn(number)


@pytest.mark.parametrize("seed", range(int(os.environ.get("UNDO_SEEDS", "6"))))
def test_the_users_bytes_and_commits_survive_any_interleaving(repository, seed):
    gh = repository
    game = Interleaving(gh, seed)
    game.play(24, users_share=(0.1, 0.3, 0.5)[seed % 3])
    before = snapshot(gh.project)
    done = gh.cli("undo", "last", status=None)
    if done.returncode:
        assert snapshot(gh.project) == before
        done = gh.cli("undo", "last", "--skip-conflicts")
    story = "\n".join([*game.turns, done.stdout])
    assert {name: game.read(name) for name in game.files} == game.files, story
    left = refs(gh)
    checked_out = git(gh, "git symbolic-ref HEAD")
    if checked_out not in game.refs:
        del left[checked_out]
    assert left == game.refs, story
    git(gh, f"git rev-list --objects --quiet HEAD {' '.join(game.commits)}")
    fsck(gh)
