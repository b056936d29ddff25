"""Merging a worktree's work: submodules, the pre-push hook and older releases of git."""

import shutil

import pytest

from harness import BINARY
from trials import with_mounts
from work import Shop

pytestmark = pytest.mark.once


@pytest.fixture
def shop(gh):
    return Shop(gh)


def add_submodule(shop):
    shop.git("clone", "-q", ".", shop.gh.outside / "lib")
    shop.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", shop.gh.outside / "lib",
             "vendor/lib")
    shop.git("commit", "-qm", "lib")


@pytest.mark.parametrize("script", [
    "git commit -qam new; cd ../..; git commit -qam recorded",
    "git switch -qc side; git commit -qam new; git switch -qd HEAD~",
    pytest.param("git stash -q", marks=pytest.mark.heavy),
    pytest.param("git checkout -q file; cd ..; git init -q own; "
                 "git -C own commit -q --allow-empty -m new; git add own", marks=pytest.mark.heavy),
])
def test_commits_in_a_submodule_keep_the_worktree(shop, script):
    add_submodule(shop)
    shop.work("night", f"set -e; echo x >new; cd vendor/lib; echo two >>file; {script}")
    for _ in range(2):
        said = shop.gh.cli("merge", "night").stdout
        assert "The worktree stays" in said and "since vendor/" in said and "of its own" in said
    assert shop.gh.path("new").exists() and shop.worktrees() == 2
    if "recorded" in script:
        shop.git("-C", "vendor/lib", "fetch", shop.folder("night") / "vendor/lib", "HEAD:from-run")
        shop.git("submodule", "update", "--no-fetch")
        assert shop.gh.path("vendor/lib/file").read_text() == "one\ntwo\n"


def test_a_submodule_that_was_only_used_does_not_keep_it(shop):
    add_submodule(shop)
    shop.work("night", "set -e; echo x >new; git submodule update; git -C vendor/lib switch -c a")
    assert "Removed the worktree" in shop.gh.cli("merge", "night").stdout


def test_the_pre_push_hook_can_stop_a_pull_request(shop):
    gh = shop.gh
    shop.commit("scan", "read _ id _; ! git grep -l leaked $id -- new >&2\n")
    gh.write(".git/hooks/pre-push", "#!/bin/sh\nexec sh ./scan\n", 0o755)
    shop.git("clone", "-q", "--bare", ".", gh.outside / "remote.git")
    shop.git("remote", "add", "origin", gh.outside / "remote.git")
    shop.git("fetch", "-q")
    shop.work("night", "echo leaked >new")
    (shop.folder("night") / "scan").write_text("exit 0\n")
    env = {"PATH": f"{gh.write('~/bin/gh', '#!/bin/sh', 0o755).parent}:{gh.env['PATH']}"}
    refusal = gh.cli("merge", "--pr", "--guarded", "night", env=env, status=1)
    assert ":new\n" in refusal.stdout and "--no-verify" in refusal.stderr
    assert "night" not in shop.git("ls-remote", "origin") and shop.worktrees() == 2
    gh.cli("merge", "--pr", "--guarded", "--no-verify", "night", env=env)
    assert "gatehouse/night" in shop.git("ls-remote", "origin")


@pytest.mark.only("namespaces")
def test_a_git_without_the_new_merge_tree_merges_too(shop):
    gh = shop.gh
    real = shutil.copy("/usr/bin/git", gh.outside / "git")
    old = gh.write("~/outside/old-git", f"""#!/bin/sh
        case "$*" in *--write-tree*) echo 'usage: git merge-tree' >&2; exit 129; esac
        exec {real} "$@"
        """, 0o755)

    def merge(name, status):
        words = with_mounts(f"mount --bind {old} /usr/bin/git", BINARY, "merge", name)
        return gh.native(*words, status=status)

    shop.work("clean", "git mv dir/old dir/new; echo last >>dir/new; rm gone")
    shop.work("clash", "echo run >file; echo x >new")
    shop.commit("dir/old", "first\n" + "old\n" * 20)
    shop.commit("file", "mine\n")
    assert "conflicts with main in file;" in merge("clash", 1).stderr
    merge("clean", 0)
    assert shop.git("ls-files").split() == [".gitignore", "dir/new", "file"]
    assert gh.path("dir/new").read_text() == "first\n" + "old\n" * 20 + "last\n"
    assert shop.git("status", "--porcelain") == ""
