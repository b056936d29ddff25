"""Merging a trial: the result, conflicts, interruptions and full disks."""

import os
import shutil
from pathlib import Path

import pytest

from harness import BINARY, PYTHON
from trials import BASHRC, TOKEN, attempt, home, state_of, try_words, with_mounts  # noqa: F401

pytestmark = [pytest.mark.once, pytest.mark.only("namespaces")]

SAMPLES = Path(__file__).with_name("samples")

EVERY_KIND = f"""
cd ~/project
{PYTHON} -SIc 'import os; os.rename("old", "renamed")'
rm -r remade && mkdir remade && echo new >remade/b
rm to-folder && mkdir to-folder && echo inside >to-folder/file
rm -r to-file && echo plain >to-file
rm out && mkdir out && echo mine >out/victim
rm -r to-link && ln -s ~/outside to-link
chmod 755 README && chmod 700 closed
mkdir -p a/read-only && echo x >a/read-only/x && chmod 555 a/read-only
mv ~/.bashrc ~/.bashrc.before && echo fresh >~/.bashrc
sed -i s/022/077/ ~/.profile
"""


def prepare(gh):
    for name in ("old/deep/a", "remade/a", "to-folder", "to-file/a", "to-link/victim", "closed/a",
                 "~/outside/victim"):
        gh.write(name, name)
    gh.path("out").symlink_to(gh.outside)
    return state_of(gh.home)


def test_a_merge_does_what_the_command_would_have_done(home):  # noqa: F811
    gh = home
    before = prepare(gh)
    attempt(gh, EVERY_KIND)
    stopped = gh.native("strace", "-o", "/dev/null", "-e", "inject=mknodat:error=ENOSPC:when=5",
                        BINARY, "merge", "last", status=1)
    assert "partly done" in stopped.stderr and state_of(gh.home) != before
    gh.cli("undo", "last")
    assert state_of(gh.home) == before
    gh.cli("merge", "last")
    merged = state_of(gh.home)
    assert gh.path("~/.bashrc.before").read_text() == BASHRC
    gh.cli("undo", "last")
    assert state_of(gh.home) == before
    gh.native("sh", "-ec", EVERY_KIND)
    assert state_of(gh.home) == merged


def killed_merge(gh, call, count):
    """Whether the merge made that many such calls, and so was killed."""
    done = gh.native("strace", "-o", "/dev/null", "-e", f"trace={call}", "-e",
                     f"inject={call}:signal=KILL:when={count}", BINARY, "merge", "1",
                     status=None)
    assert done.returncode in (0, -9) or "has no work to merge" in done.stderr, done.stderr
    return done.returncode == -9


@pytest.mark.parametrize("call", ["renameat", *(
    pytest.param(call, marks=pytest.mark.heavy)
    for call in ("unlinkat", "mknodat", "chmod", "utimensat", "write"))])
def test_a_merge_that_is_killed_again_and_again_loses_nothing(home, call):  # noqa: F811
    gh = home
    prepare(gh)
    attempt(gh, EVERY_KIND)
    gh.write("~/.profile", "# since\n\n\numask 022\n")
    before = state_of(gh.home)
    kills = 0
    while killed_merge(gh, call, 2 + kills // 4):
        kills += 1
        assert gh.path("~/.profile").read_text() in (f"# since\n\n\numask {mask}\n"
                                                     for mask in ("022", "077"))
    assert kills >= 3 and not gh.json("review")
    merged = state_of(gh.home)
    gh.cli("undo", "1")
    assert state_of(gh.home) == before
    gh.native("sh", "-ec", EVERY_KIND)
    assert state_of(gh.home) == merged


def test_a_conflict_changes_nothing(home):  # noqa: F811
    gh = home
    for name in ("gone", "edited", "folder/a", "swapped/a"):
        gh.write(name, "old\n")
    attempt(gh, """echo trial >>~/.bashrc; echo trial >>gone; rm edited; rm -r folder
                   echo trial >both; echo trial >swapped/new; echo trial >harmless""")
    gh.write("~/.bashrc", BASHRC + "mine\n")
    gh.path("gone").unlink()
    for name in ("edited", "folder/new", "both"):
        gh.write(name, "mine\n")
    shutil.rmtree(gh.path("swapped"))
    gh.path("swapped").symlink_to(gh.outside)
    before = state_of(gh.home)
    said = gh.cli("merge", "1", status=1).stderr
    assert state_of(gh.home) == before and "6 conflicts" in said
    for name in (".bashrc", "gone", "edited", "folder/new", "both", "swapped"):
        assert f"/{name} has " in said


def test_other_lines_and_a_new_token_stay(home):  # noqa: F811
    gh = home
    gh.native("sh", "-c", "git add README; git commit -qm first")
    attempt(gh, """echo trial >>~/.bashrc; mkdir ~/.local/bin; echo trial >~/.local/bin/theirs
                   touch README; git status""")
    mine = BASHRC.replace(TOKEN, TOKEN[:-4] + "wxyz").replace("# mine", "# still mine")
    gh.write("~/.bashrc", mine, 0o600)
    gh.write("~/.local/bin/mine")
    gh.native("sh", "-c", "echo mine >>README; git commit -qam second")
    gh.cli("merge", "1")
    assert gh.path("~/.bashrc").read_text() == mine + "trial\n"
    assert gh.path("~/.bashrc").stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir(gh.path("~/.local/bin"))) == ["mine", "theirs"]
    assert not gh.native("git", "status", "--porcelain").stdout


def test_what_the_trial_was_not_shown_is_neither_moved_nor_lost(home):  # noqa: F811
    gh = home
    before = state_of(gh.home)
    scripts = ["sed -i 's/^export GITHUB/echo GITHUB/' ~/.bashrc", "mv ~/.bashrc stolen",
               "mv ~/.ssh/id_ed25519 stolen"]
    for run, script in enumerate(scripts, 1):
        assert "It cannot be merged" in attempt(gh, script).stderr
        assert "would lose" in gh.cli("merge", run, status=1).stderr
    assert state_of(gh.home) == before
    assert "drops a credential" in attempt(gh, "cp ~/.bashrc copy; echo >~/.bashrc").stderr


def test_a_backup_gets_its_values_and_the_shells_history_stays(home):  # noqa: F811
    gh = home
    for name in ("~/.bash_history", "~/.viminfo"):
        gh.write(name, "before\n")
    attempt(gh, "echo 'cp ~/.bashrc ~/.bashrc.bak' | bash --norc -i; echo trial >~/.viminfo")
    gh.write("~/.bash_history", "before\nsince\n")
    gh.cli("merge", "1")
    assert [gh.path(name).read_text() for name in ("~/.bash_history", "~/.viminfo")] == \
        ["before\nsince\n", "before\n"]
    assert gh.path("~/.bashrc.bak").read_text() == BASHRC


def test_a_merged_commit_is_still_a_runs(home):  # noqa: F811
    gh = home
    gh.native("sh", "-c", "git add README; git commit -qm first")
    attempt(gh, """git checkout -qb side; echo planted >.envrc; git add .envrc; git commit -qm side
                   git checkout -q main""")
    gh.cli("merge", "1")
    assert gh.native("git", "show", "side:.envrc").stdout == "planted\n"
    gh.run("git checkout -q side", status=None)
    assert {event["target"] for event in gh.asked()} == {str(gh.path(".envrc"))}


def test_full_disks(home):  # noqa: F811
    gh = home
    small = gh.root / "small"
    small.mkdir()
    mounts = f"mount -t tmpfs -o size=4m none {small}"
    probe = f"import os; os.setxattr('{small}', 'user.a', b'')"
    if gh.native(*with_mounts(mounts, PYTHON, "-c", probe), status=None).returncode:
        pytest.skip("tmpfs has no extended attributes before Linux 6.6")
    fill = "echo x >>~/.profile; head -c 6M /dev/zero >big"
    before = state_of(gh.home)
    done = gh.native(*with_mounts(mounts, *try_words(fill)), env={"XDG_STATE_HOME": str(small)},
                     status=None)
    # The history is on that disk too, and the run is stopped if it is the first to notice.
    assert "No space left" in done.stderr or "the disk is full" in done.stderr
    assert done.returncode and state_of(gh.home) == before

    done = gh.native(*with_mounts(f"{mounts}; cd {small}; {BINARY} try -- sh -c '{fill}'",
                                  BINARY, "merge", "1"), status=1)
    assert "nothing was changed: it needs 6" in done.stderr and state_of(gh.home) == before


def test_a_trial_in_format_1_merges(home):  # noqa: F811
    """The sample's paths are relative to home, and its run is a real one of this history."""
    gh = home
    gh.write("~/.profile", "# since\n\n\numask 022\n")
    attempt(gh, "echo x >>~/.profile")
    folder, = (gh.state / "trials").iterdir()
    original, = (folder / "originals").iterdir()
    shutil.copy(SAMPLES / "trial-1/original", original)
    shutil.copy(SAMPLES / "trial-1/changed", f"{folder}/upper{gh.home}/.profile")
    record = (SAMPLES / "trial-1/trial.json").read_text().replace("/home/sample", str(gh.home))
    record = record.replace("4242", str(gh.json("ps", "--all")[0]["pid"]))
    (folder / "trial.json").write_text(record.replace('"format":1', '"format":2'))
    assert "needs a newer gatehouse" in gh.cli("merge", "1", status=1).stderr
    (folder / "trial.json").write_text(record)
    gh.cli("merge", "1")
    assert gh.path("~/.profile").read_text() == "# since\n\n\numask 022\nsample\n"
