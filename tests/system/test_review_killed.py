"""A merge or a drop that is killed at any point loses no work."""

import json
import shutil
import signal

import pytest

from harness import BINARY
from work import Shop

pytestmark = pytest.mark.once


@pytest.fixture
def shop(gh):
    return Shop(gh)


CHANGES = """echo two >>file; git commit -qam two; git branch spare; rm -r gone dir; mkdir gone
    echo x >gone/inner; echo x >dir; ln -s file link; echo data >local.db"""
MERGED = {"file": "one\ntwo\n", "gone/inner": "x\n", "dir": "x\n", "link": "one\ntwo\n",
          "other": "meanwhile\n", ".gitignore": "*.db\n"}


def kills(shop, arguments, calls):
    """Starts from the same state each time, and yields after killing the command before the first
    of each of these system calls, then the second, and so on."""
    gh = shop.gh
    saved = gh.root / "saved"
    shutil.rmtree(saved, ignore_errors=True)
    gh.native("cp", "-a", gh.home, saved)
    for call in calls:
        for number in range(1, 1000):
            shutil.rmtree(gh.home)
            gh.native("cp", "-a", saved, gh.home, cwd=gh.root)
            done = gh.native("strace", "-qq", "-o", "/dev/null", f"--trace={call}",
                             f"--inject={call}:signal=KILL:when={number}", BINARY, *arguments,
                             status=None)
            if done.returncode == 0:
                assert number > 1, f"{call} is never called"
                break
            assert done.returncode == -signal.SIGKILL, done.stderr
            yield


def check_interrupted_merges(shop, calls):
    gh = shop.gh
    shop.work("night", CHANGES)
    shop.commit("other", "meanwhile\n")
    for _ in kills(shop, ["merge", "night"], calls):
        gh.cli("merge", "night")
        assert shop.git("status", "--porcelain", "--ignored") == ""
        assert {name: gh.path(name).read_text() for name in shop.git("ls-files").split()} == MERGED
        assert shop.branches() == ["main"] and shop.worktrees() == 1
        assert shop.git("rev-list", "--count", "--merges", "HEAD") == "1\n"
        assert [path.parent.parent.name for path in gh.home.rglob("local.db")] == [".ignored"]
        assert gh.json("review") == []


def test_a_merge_that_is_killed_finishes_when_run_again(shop):
    check_interrupted_merges(shop, ["symlinkat"])


@pytest.mark.heavy
def test_a_merge_can_be_killed_at_every_step(shop):
    calls = ["wait4", "renameat", "renameat2", "unlinkat", "mkdirat", "fsync"]
    check_interrupted_merges(shop, calls)


@pytest.mark.heavy
def test_an_edit_after_a_killed_merge_is_not_lost(shop):
    gh = shop.gh
    shop.work("night", CHANGES)
    folder = shop.folder("night")
    for _ in kills(shop, ["merge", "night"], ["renameat"]):
        state = gh.json("review", "1")[0]["work"]
        if not folder.exists() or state == "waiting":
            continue
        (folder / "late").write_text("late\n")
        before = gh.path("file").read_text()
        gh.write("file", "mine\n")
        gh.cli("merge", "night", status=None)
        assert gh.path("file").read_text() == "mine\n"
        gh.write("file", before)
        gh.cli("review", "1")
        gh.cli("merge", "night")
        assert (folder / "late").exists() or gh.path("late").exists()


@pytest.mark.heavy
def test_a_drop_and_its_undo_can_be_killed_at_every_step(shop):
    gh = shop.gh
    shop.work("night", CHANGES)
    folder = shop.folder("night")
    state = "git log --format=%H; git status -sb --ignored; git branch; cat local.db"
    before = gh.native("sh", "-c", state, cwd=folder).stdout
    calls = ["wait4", "renameat", "renameat2", "unlinkat"]
    for _ in kills(shop, ["drop", "night"], calls):
        gh.cli("drop", "night")
        assert shop.branches() == ["main"] and shop.worktrees() == 1
        gh.cli("drop", "--undo", "night")
        assert gh.native("sh", "-c", state, cwd=folder).stdout == before
    for _ in kills(shop, ["drop", "--undo", "night"], calls):
        if json.loads(gh.cli("review", "1", "--json").stdout)["work"] == "dropped":
            gh.cli("drop", "--undo", "night")
        assert gh.native("sh", "-c", state, cwd=folder).stdout == before
