"""What `last` means."""

import subprocess

import pytest

pytestmark = pytest.mark.once


def test_last_is_this_projects(gh):
    for name in ("README.md", "~/outside/README.md", "~/outside/below/file", "~/unused/file"):
        gh.write(name, "old\n")
    gh.run("echo a >README.md")
    gh.run("echo b >README.md", cwd=gh.outside)
    for folder, run in ((gh.project, 1), (gh.outside / "below", 2), (gh.home, 2)):
        assert {row["run"] for row in gh.json("log", "--run", "last", cwd=folder)} == {run}
    assert "echo a" in gh.cli("report").stdout
    assert "run 2, of another project" in gh.cli("report", cwd=gh.path("~/unused")).stderr
    assert "has had none" in gh.cli("undo", "last", cwd=gh.path("~/unused"), status=1).stderr
    gh.cli("undo", "last", "README.md")
    assert gh.path("README.md").read_text() == "old\n"
    assert gh.path("~/outside/README.md").read_text() == "b\n"


def test_the_last_live_run_is_this_projects(gh):
    children = []
    for folder in (gh.project, gh.outside):
        children.append(gh.start("echo; read line", cwd=folder, stdin=subprocess.PIPE))
        children[-1].stdout.readline()
    gh.cli("stop", "last")
    children[0].wait(60)
    assert "no run is live in" in gh.cli("pause", "last", status=1).stderr
    assert [row["id"] for row in gh.json("ps")] == [2]


def test_a_worktree_has_its_own_last_run(gh):
    gh.native("git", "commit", "-q", "--allow-empty", "-m", "first")
    first = gh.run("pwd; : >a", flags=["--worktree"]).stdout.strip()
    gh.run(": >b", flags=["--worktree"])
    for folder, run in ((first, 1), (gh.project, 2)):
        assert {row["run"] for row in gh.json("log", "--run", "last", cwd=folder)} == {run}
