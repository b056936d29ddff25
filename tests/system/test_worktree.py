"""run --worktree."""

import subprocess
from pathlib import Path

import pytest

from harness import denials

WORKTREE = ["--worktree"]


@pytest.fixture
def repository(gh):
    gh.write("file", "first\n")
    gh.write(".gitignore", "*.db\n")
    gh.native("sh", "-c", "git add -A && git commit -qm first")
    return gh


def branches(gh):
    return gh.native("git", "branch", "--format=%(refname:short)").stdout.split()


def advice(stderr, label):
    return next(line.split(":", 1)[1] for line in stderr.splitlines() if label + ":" in line)


def test_an_unchanged_worktree_removes_itself(repository):
    gh = repository
    done = gh.run("git status -s && pwd", flags=WORKTREE)
    assert "nothing changed" in done.stderr
    assert not Path(done.stdout.strip()).exists() and branches(gh) == ["main"]
    assert len(gh.native("git", "worktree", "list").stdout.splitlines()) == 1


@pytest.mark.parametrize("work", ["echo x >local.db", "git commit -q --allow-empty -m empty"])
def test_work_stays_until_it_is_dropped(repository, work):
    gh = repository
    done = gh.run(work, flags=WORKTREE)
    assert len(branches(gh)) == 2
    gh.native("sh", "-c", advice(done.stderr, "drop it"))
    assert branches(gh) == ["main"]


def test_three_at_once_do_not_meet(repository):
    gh = repository
    script = "echo {0} >{0}; pwd; read go; ls; git add -A && git commit -qm {0}"
    runs = {name: gh.start(script.format(name), flags=[*WORKTREE, "--name", "same name"],
                           stdin=subprocess.PIPE) for name in ("x", "y", "z")}
    folders = {child.stdout.readline() for child in runs.values()}
    assert len(folders) == 3 and gh.native("git", "status", "-s").stdout == ""
    for child in runs.values():
        child.stdin.write("\n")
        child.stdin.flush()
    for name, child in runs.items():
        done = gh.finish(child)
        assert done.stdout.split() == ["file", name]
        gh.native("sh", "-c", advice(done.stderr, "merge it"))
    assert all(gh.path(name).exists() for name in runs)


def test_it_shares_the_rules_and_not_the_files(repository):
    gh = repository
    shared = gh.write("~/outside/shared", "shared\n")
    gh.cli("rules", "add", f"allow read {shared}")
    done = gh.run(f"cat {shared}; echo x >{gh.project}/file", flags=WORKTREE, status=2)
    assert denials(done) == 1
    assert done.stdout == "shared\n" and gh.path("file").read_text() == "first\n"


@pytest.mark.once
def test_no_hook_or_monitor_runs_outside(repository):
    gh = repository
    ran = gh.outside / "ran"
    for hook in ("post-checkout", "reference-transaction", "post-index-change", "monitor"):
        path = gh.write(f".git/hooks/{hook}", f"#!/bin/sh\n: >{ran}\n", 0o755)
    gh.native("git", "config", "core.fsmonitor", path)
    gh.run("true", flags=WORKTREE)
    assert not ran.exists()


@pytest.mark.once
def test_it_needs_a_repository_with_a_commit(gh):
    assert "needs a commit" in gh.run("true", flags=WORKTREE, status=125).stderr
    assert "needs a git repository" in \
        gh.run("true", flags=WORKTREE, status=125, cwd=gh.outside).stderr


@pytest.mark.once
def test_work_stays_where_the_worktrees_folder_is_a_symlink(repository):
    gh = repository
    link = gh.write("~/.local/share/gatehouse/worktrees", "")
    link.unlink()
    link.symlink_to(gh.outside)
    done = gh.run("echo work >new; pwd", flags=WORKTREE)
    assert Path(done.stdout.strip(), "new").read_text() == "work\n"
    assert "nothing changed" in gh.run("true", flags=WORKTREE).stderr
