"""What a new worktree is given: `copy` lines, `setup` lines and submodules."""

import os
from pathlib import Path

import pytest

from harness import denials

WORKTREE = ["--worktree"]
SUBMODULE = ["git", "-c", "protocol.file.allow=always", "submodule"]
TOKEN = "ghp_" + "aB3dE6" * 6


def commit(gh, folder=None):
    gh.native("sh", "-c", "git add -A && git commit -qm more", cwd=folder or gh.project)


@pytest.fixture
def repository(gh):
    gh.write(".gitignore", ".env*\n*.local*\ndata/\nlinked\n.npmrc\nnode_modules\n")
    commit(gh)
    return gh


def worktrees(gh):
    return gh.home / ".local/share/gatehouse/worktrees"


def test_copies_are_masked_and_an_untouched_worktree_is_still_removed(repository):
    gh = repository
    gh.write(".env.local", f"MODE=dev\nTOKEN={TOKEN}\n")
    gh.write("web/a.local.yml", f"token: {TOKEN}\n")
    gh.write("data/settings.json", f'{{"token": "{TOKEN}"}}\n')
    gh.write("data/deep/tool", "#!/bin/sh\necho tool\n", 0o755)
    gh.write("data/x.db", "\0rows")
    gh.write("untracked")
    gh.write(".gatehouse.policy", "copy .env.local **/*.local.yml data untracked\n"
                                  "setup pwd >made; mkdir node_modules; echo x >>.gitignore\n")
    gh.cli("trust", "--yes")
    done = gh.run("cat .env.local web/a.local.yml data/settings.json data/x.db; data/deep/tool; "
                  'test "$(cat made)" = $PWD && ls',
                  flags=WORKTREE)
    assert done.stdout.count("gatehouse-masked-") == 3 and TOKEN not in done.stdout + done.stderr
    assert done.stdout.startswith("MODE=dev\n") and "\0rowstool\n" in done.stdout
    assert done.stdout.split()[-4:] == ["data", "made", "node_modules", "web"]
    assert ".env.local is copied with 1 credential masked" in done.stderr
    assert "`copy untracked` brings nothing" in done.stderr
    assert "nothing changed" in done.stderr and not gh.asked()
    assert not gh.path("made").exists()


@pytest.mark.once
def test_what_the_command_changes_after_setup_is_kept(repository):
    gh = repository
    done = gh.run("echo work >>made; pwd", flags=WORKTREE, rules=["setup echo setup >made"])
    assert Path(done.stdout.strip(), "made").read_text() == "setup\nwork\n"
    done = gh.run("true", flags=WORKTREE, rules=["setup touch half; false"], status=125)
    assert "nothing changed" in done.stderr


@pytest.mark.once
@pytest.mark.parametrize("name", ["new"] + [
    pytest.param(name, marks=pytest.mark.heavy)
    for name in ("tracked", "made", "appended", "replaced", "node_modules/new", ".env")])
def test_what_a_person_writes_during_setup_is_kept(repository, name):
    gh = repository
    for tracked in ("tracked", "appended", "replaced", ".env"):
        gh.write(tracked, "old\n")
    commit(gh)
    go = gh.outside / "go"
    child = gh.start("true", flags=WORKTREE, rules=[
        "copy .env", "setup mkdir node_modules; touch made", f"allow read {gh.outside}",
        f"setup until test -e {go}; do sleep 0.05; done; echo >>appended; sed -i 1d replaced"])
    while "until" not in child.stderr.readline():
        assert child.poll() is None
    edited, = [folder / name for folder in worktrees(gh).glob("*/*")]
    edited.write_text("old\nmine\n")
    go.touch()
    assert "the work is in" in gh.finish(child).stderr and "mine" in edited.read_text()


@pytest.mark.once
def test_a_rule_gives_the_real_file_to_whom_it_names(repository):
    gh = repository
    names = [".env", ".env.by", ".env.absolute", "a.local.yml", "b.local.yml"]
    for name in names:
        gh.write(name, f"TOKEN={TOKEN}\n")
    done = gh.run(f"cat {' '.join(names)}; head -q .env.by b.local.yml", flags=WORKTREE, rules=[
        "copy .env* *.local.yml", "allow read ./.env", "allow read ./.env.by --by head",
        f"allow read {gh.path('.env.absolute')}", "allow read ./a.local.yml",
        "allow read ./b.local.yml --by head"])
    assert [TOKEN in line for line in done.stdout.splitlines()] == \
        [True, False, True, True, False, True, True]


@pytest.mark.once
def test_a_copy_is_no_way_round_a_rule_or_a_symlink(repository):
    gh = repository
    secret = gh.write("~/outside/secret", "private\n")
    os.symlink(gh.outside, gh.path("out"))
    commit(gh)
    gh.path("out").unlink()
    for name in ("denied", "absolute", "asked", "relative", "fine"):
        gh.write(f"data/{name}", "private\n" if name != "fine" else "fine\n")
    gh.write("out/planted.local")
    os.symlink(secret, gh.path("data/link"))
    os.symlink("../../outside/secret", gh.path("data/up"))
    os.symlink(gh.outside, gh.path("linked"))
    gh.path(".env.big").write_bytes(b"private" * (3 << 20))
    done = gh.run("cat data/* linked/secret; ls data", flags=WORKTREE, rules=[
        "copy data linked/secret linked out/planted.local .env.big", "deny read ./data/denied",
        f"deny read {gh.path('data/absolute')}", f"ask read {gh.path('data/asked')}",
        "ask read ./data/relative"])
    assert done.stdout.split() == ["fine", "fine", "link", "relative", "up"] and denials(done) == 4
    for name in ("data/denied", "data/absolute", "data/asked", "out/planted.local", ".env.big"):
        assert f"{name} is not copied" in done.stderr
    assert os.listdir(gh.outside) == ["secret"]
    assert "inside the project" in gh.run("true", rules=["copy ../outside"], status=125).stderr


@pytest.mark.once
def test_placeholders_never_reach_the_main_worktree(repository):
    gh = repository
    real = gh.write(".env", f"TOKEN={TOKEN}\n")
    done = gh.run("echo work >work; : >.gitignore; pwd", flags=WORKTREE, rules=["copy .env"])
    assert TOKEN not in Path(done.stdout.strip(), ".env").read_text()
    gh.cli("merge", "last")
    assert gh.path("work").exists()
    assert real.read_text() == f"TOKEN={TOKEN}\n"
    assert "gatehouse-masked" not in gh.native("git", "log", "-p", "main").stdout


def make_repository(gh, name):
    folder = gh.write(f"~/outside/{name}/{name}.txt", f"{name}\n").parent
    gh.native("git", "init", "-q", "--template=", cwd=folder)
    gh.write(folder / ".gitattributes", "* filter=mine\n")
    commit(gh, folder)
    return folder


def add_submodule(gh, folder, source, path):
    gh.native(*SUBMODULE, "add", source, path, cwd=folder)
    commit(gh, folder)


@pytest.mark.once
def test_submodules_are_there_without_a_fetch_or_any_code_run(repository):
    gh = repository
    inner, outer, own = (make_repository(gh, name) for name in ("inner", "outer", "own"))
    add_submodule(gh, outer, inner, "inner")
    add_submodule(gh, gh.project, outer, "lib/outer")
    add_submodule(gh, gh.project, inner, "absent")
    gh.native("git", "clone", "-q", own, "own")
    add_submodule(gh, gh.project, own, "own")
    gh.native(*SUBMODULE, "update", "--init", "--recursive")
    gh.native("sh", "-c", "git submodule deinit absent; rm -rf ~/outside/*; "
                          "mv .git/modules/absent ~/private")
    gh.write(".git/modules/absent/objects/info/alternates", f"{gh.home}/private/objects\n")
    ran = gh.outside / "ran"
    gh.write(".git/modules/lib/outer/hooks/post-checkout", f"#!/bin/sh\n: >{ran}\n", 0o755)
    gh.native("git", "config", "--global", "filter.mine.smudge", f": >{ran}; cat")

    done = gh.run("cat lib/outer/outer.txt lib/outer/inner/inner.txt own/own.txt; git status -s; "
                  "git -C own log --format=%s; git -C lib/outer remote get-url origin",
                  flags=WORKTREE)
    assert done.stdout.split() == ["outer", "inner", "own", "more", str(outer)]
    assert "the submodule absent is left empty" in done.stderr and "nothing changed" in done.stderr
    assert not ran.exists() and not gh.asked()

    done = gh.run("cd lib/outer; git commit -q --allow-empty -m new; git log -1 --format=%s; "
                  "git config core.fsmonitor ./new; cd $(git rev-parse --git-dir); mkdir -p hooks; "
                  "echo x >hooks/pre-commit; cat hooks/pre-commit; git config core.fsmonitor",
                  flags=WORKTREE, status=None)
    assert done.stdout == "new\n" and "nothing changed" not in done.stderr
