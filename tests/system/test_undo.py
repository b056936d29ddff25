"""diff, undo and checkpoint, on real runs."""

import os
import shutil
import signal
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import PYTHON, SOURCE, SUPPORT, until
from live_shell import Shell
from snapshot import snapshot


def fill(gh):
    """A repository with committed, modified, staged, untracked and ignored files."""
    gh.write(".gitignore", "*.db\n")
    gh.write("src/main.c", "one\ntwo\nthree\n")
    gh.write("src/deep/tool.sh", "#!/bin/sh\n", 0o755)
    gh.path("link").symlink_to("src/main.c")
    gh.native("sh", "-c", "git add -A && git commit -qm first")
    gh.write("src/main.c", "one\ntwo\nthree\nuncommitted\n")
    gh.write("staged.txt", "staged\n")
    gh.native("git", "add", "staged.txt")
    gh.write("notes.txt", "untracked\n", 0o600)
    gh.write("local.db", "ignored\n")
    gh.path("empty").mkdir(0o750)
    os.mkfifo(gh.path("pipe"))
    return snapshot(gh.project)


WIPES = {
    "rm": "rm -rf src link notes.txt local.db empty pipe .git/objects .git/refs .git/index",
    "reset": "git reset -q --hard",
    "clean": "git clean -qfdx",
    "commit": "git add -f notes.txt && git commit -qam second && git checkout -qb other",
}
ALLOWED = [f"allow exec {WIPES[name]}" for name in ("reset", "clean")]


@pytest.mark.parametrize("wipe", WIPES)
def test_a_wipe_is_undone(gh, wipe):
    before = fill(gh)
    gh.run(WIPES[wipe], rules=ALLOWED)
    after = snapshot(gh.project)
    assert after != before
    gh.cli("undo", "last", "--dry-run")
    assert snapshot(gh.project) == after
    gh.cli("undo", "last")
    assert snapshot(gh.project) == before
    assert "Nothing to undo" in gh.cli("undo", "last").stdout
    gh.cli("undo", "last", "--to", "before-undo")
    assert snapshot(gh.project) == after


def test_with_the_journal_on_another_filesystem(gh):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as state:
        assert os.stat(state).st_dev != gh.project.stat().st_dev
        gh.env["XDG_STATE_HOME"] = state
        before = fill(gh)
        gh.run(f"{WIPES['reset']} && {WIPES['clean']} && {WIPES['rm']}", rules=ALLOWED)
        gh.cli("undo", "last")
        assert snapshot(gh.project) == before


def test_after_the_supervisor_is_killed(gh):
    before = fill(gh)
    gh.write("mine", "old\n")
    shell = Shell(gh, ALLOWED)
    shell.do(f"exec 3>>mine 4>log && {WIPES['reset']} && rm -r src local.db && echo more >&4")
    shell.child.send_signal(signal.SIGKILL)
    shell.child.wait()
    log = gh.state / "undo/1/log"
    until(lambda: b"\nE " in log.read_bytes(), "the end record")
    ended = log.stat().st_ctime_ns
    until(lambda: gh.write("mine", "edited\n").stat().st_ctime_ns > ended + 10**7)
    assert "kept mine" in gh.cli("undo", "last", "--skip-conflicts").stdout
    assert gh.path("mine").read_text() == "edited\n"
    gh.path("mine").unlink()
    assert snapshot(gh.project) == before


def test_later_changes_are_kept_unless_forced(gh):
    for name in "abcd":
        gh.write(name, "old\n")
    gh.run("echo run | tee a b new; rm c; mv d e")
    times = gh.path("a").stat()
    for name in ("a", "c", "new", "e"):
        gh.write(name, "own\n")
    os.utime(gh.path("a"), ns=(times.st_atime_ns, times.st_mtime_ns))
    kept = {Path(row["path"]).name for row in gh.json("undo", "last", status=1)
            if row["result"] == "kept"}
    assert kept == {"a", "c", "d", "e", "new"}
    gh.cli("undo", "last", "--skip-conflicts")
    assert [gh.path(name).read_text() for name in "abc"] == ["own\n", "old\n", "own\n"]
    mixed = snapshot(gh.project)
    gh.cli("undo", "last", "--force")
    assert [gh.path(name).read_text() for name in "abcd"] == ["old\n"] * 3 + ["own\n"]
    assert not gh.path("new").exists()
    gh.cli("undo", "last", "--to", "before-undo")
    assert snapshot(gh.project) == mixed


def test_an_edit_during_the_run_is_kept(gh):
    gh.write("a", "old\n")
    shell = Shell(gh, ALLOWED)
    shell.do("echo run >a")
    until(lambda: b"\nF " in (gh.state / "undo/1/log").read_bytes(), "the run to settle")
    gh.write("a", "my own edit\n")
    shell.do("echo run >b")
    gh.finish(shell.child)
    gh.cli("undo", "last", "--skip-conflicts")
    assert gh.path("a").read_text() == "my own edit\n" and not gh.path("b").exists()


def test_runs_are_undone_newest_first(gh):
    gh.write("a", "zero\n")
    gh.run("echo one >a")
    gh.run("echo second >b; mv b a")
    gh.cli("undo", "1", status=1)
    gh.cli("undo", "2")
    gh.cli("undo", "1")
    assert gh.path("a").read_text() == "zero\n"
    assert len([row for row in gh.log() if row["op"] == "undo"]) == 2


def test_a_repository_stays_whole(gh):
    fill(gh)
    gh.run("git commit -qam second")
    os.utime(gh.path(".gitignore"), (1, 1))
    gh.native("git", "status")
    gh.cli("undo", "last", "--dry-run")
    gh.native("git", "branch", "keep")
    assert "objects stay" in gh.cli("undo", "last").stdout
    gh.native("git", "fsck", "--full")
    assert gh.native("git", "log", "-1", "--format=%s").stdout == "first\n"


def test_some_paths(gh):
    fill(gh)
    gh.run("rm -r src notes.txt")
    gh.cli("undo", "last", "src/deep/tool.sh")
    assert os.access(gh.path("src/deep/tool.sh"), os.X_OK)
    assert not gh.path("src/main.c").exists() and not gh.path("notes.txt").exists()
    gh.cli("undo", "last", "main.c", cwd=gh.path("src"))
    assert gh.path("src/main.c").exists()
    assert "does not exist" in gh.cli("undo", "last", "typo", status=1).stderr


def test_symlinks_are_not_followed(gh):
    victim = gh.write("~/outside/file", "victim\n")
    gh.write("dir/file", "old\n")
    gh.write("plain", "old\n")
    gh.write("later/file", "old\n")
    gh.run(f"rm -r dir plain later/file; ln -s {gh.outside} dir; ln -s {victim} plain")
    gh.path("later").rmdir()
    gh.path("later").symlink_to(gh.outside)
    outside = snapshot(gh.outside)
    assert "victim" not in gh.cli("diff", "last").stdout
    gh.cli("undo", "last", "dir/file", "plain")
    gh.cli("undo", "last", "--force", status=1)
    assert snapshot(gh.outside) == outside
    assert gh.path("dir/file").read_text() == gh.path("plain").read_text() == "old\n"


def test_closed_modes_and_approved_places(gh):
    gh.write("shut/in/file", "old\n", 0o200)
    gh.write("~/outside/file", "old\n")
    before = snapshot(gh.outside)
    gh.run(f"echo new | tee shut/in/file {gh.outside}/file shut/new; chmod 0 shut/in shut",
           rules=[f"allow write {gh.outside}"])
    gh.cli("undo", "last")
    assert stat.S_IMODE(gh.path("shut/in/file").stat().st_mode) == 0o200
    gh.path("shut/in/file").chmod(0o600)
    assert gh.path("shut/in/file").read_text() == "old\n" and not gh.path("shut/new").exists()
    assert snapshot(gh.outside) == before


def test_a_deleted_file_cannot_be_spoiled_through_a_descriptor(gh):
    for name in ("written", "reopened", "linked"):
        gh.write(name, "old\n")
    os.link(gh.path("linked"), gh.path("twin"))
    before = snapshot(gh.project)
    gh.run("exec 3>>written 4<reopened; rm written reopened linked; echo new >&3;"
           "echo new >/proc/self/fd/4; echo new >twin; test $(stat -c %h twin) = 1")
    gh.cli("undo", "last")
    assert snapshot(gh.project) == before


UNUSUAL = """
import ctypes, os, socket, threading
fd = os.open(".", os.O_TMPFILE | os.O_WRONLY)
os.write(fd, b"unnamed")
assert ctypes.CDLL(None).linkat(-100, b"/proc/self/fd/%d" % fd, -100, b"named", 0x400) == 0
socket.socket(socket.AF_UNIX).bind("socket")
os.mkfifo("fifo")
os.truncate("sparse", 0)

def churn(n):
    for i in range(150):
        for act in (lambda: os.rename("src", "moved"), lambda: os.rename("moved", "src"),
                    lambda: open(f"src/{i % 3}", "w").write(str(n)),
                    lambda: os.rename(f"moved/{i % 3}", "moved/main.c"),
                    lambda: os.unlink(f"src/{n}")):
            try:
                act()
            except FileNotFoundError:
                pass

threads = [threading.Thread(target=churn, args=(n,)) for n in range(3)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
for _ in range(30):
    os.mkdir("d" * 200)
    os.chdir("d" * 200)
open("deep", "w").close()
os.mkdir("gone"), os.chdir("gone"), os.rmdir("../gone")
try:
    open("nowhere", "w")
except FileNotFoundError:
    print("all done")
"""


def test_unusual_files_and_racing_threads(gh):
    fill(gh)
    with gh.path("sparse").open("wb") as file:
        file.write(b"start")
        file.truncate(8 << 20)
    before = snapshot(gh.project)
    done = gh.run(PYTHON, "-c", UNUSUAL, rules=["limit journal 4M"])
    assert (done.stdout, done.stderr) == ("all done\n", "")
    gh.cli("undo", "last")
    assert snapshot(gh.project) == before
    assert gh.path("sparse").stat().st_blocks < 100


def test_a_live_run_goes_on_after_an_undo(gh):
    gh.write("a", "zero\n")
    start = snapshot(gh.project)
    shell = Shell(gh, ALLOWED)
    shell.do("echo one >a; exec 3>>log; echo one >&3")
    assert gh.json("checkpoint", "last", "good")[0]["checkpoint"] == 1
    good = snapshot(gh.project)
    shell.do("rm a; echo two >&3; mkdir b")
    gh.cli("undo", "last", "--to", "good")
    assert snapshot(gh.project) == good
    shell.do("echo three >a; echo three >&3")
    assert gh.path("log").read_text() == "one\nthree\n"
    gh.finish(shell.child)
    assert [row["name"] for row in gh.json("checkpoint", "last", "--list")] == \
        ["good", "before-undo"]
    gh.cli("undo", "last", "--to", "1")
    assert snapshot(gh.project) == good
    gh.cli("undo", "last")
    assert snapshot(gh.project) == start
    assert "has ended" in gh.cli("checkpoint", "last", status=1).stderr


def test_an_approved_command_gets_a_checkpoint(gh):
    child = gh.start("echo work >a; rm a", rules=["ask exec rm"])
    gh.cli("allow", gh.pending()[0]["id"])
    gh.finish(child)
    gh.cli("undo", "last", "--to", "1")
    assert gh.path("a").read_text() == "work\n"


def test_back_to_an_event_or_a_time(gh):
    gh.run("echo one >a; echo one >b; cp /dev/null c; echo two >a; rm b")
    events = {(row["op"], Path(row["target"]).name): row for row in gh.log("--kind", "write")}
    gh.cli("undo", "last", "--to", f"event:{events['delete', 'b']['id']}")
    assert [gh.path(name).read_text() for name in "ab"] == ["two\n", "one\n"]
    copy = gh.log("--kind", "exec", "--match", "cp /dev/null")[-1]
    gh.cli("undo", "last", "--to", copy["id"])
    assert gh.path("a").read_text() == "one\n" and not gh.path("c").exists()
    gh.cli("undo", "last", "--to", gh.log()[0]["time"])
    assert not gh.path("a").exists()
    for point in ("999999", "no such point"):
        assert point in gh.cli("undo", "last", "--to", point, status=1).stderr


@pytest.mark.parametrize("live", (True, False))
def test_a_file_that_was_written_across_the_point_is_a_conflict(gh, live):
    shell = Shell(gh, ALLOWED)
    shell.do("exec 3>>busy 4>>idle; echo one >&3; echo one >&4; echo one >later")
    event, = until(lambda: gh.log("--op", "create", "--match", "later"))
    shell.do("echo two >&3")
    if not live:
        shell.end()
    rows = gh.json("undo", "last", "--to", f"event:{event['id']}", status=1)
    assert [(Path(row["path"]).name, row["result"]) for row in rows] == [("busy", "lost")]
    if live:
        shell.end()


def test_a_saved_copy_that_a_power_cut_left_short_is_not_restored(gh):
    gh.write("a", "the only version\n")
    gh.run("echo new >a")
    for copy in gh.state.glob("undo/*/saved/*"):
        os.truncate(copy, 2)
    assert [row["result"] for row in gh.json("undo", "last", status=1)] == ["lost"]
    assert gh.path("a").read_text() == "new\n"


def test_the_person_is_asked_before_something_is_lost(gh):
    gh.write("large", "x" * 200_000)
    gh.run("rm large", rules=["limit journal 64K"], status=1)
    assert gh.path("large").exists()
    child = gh.start("rm large", rules=["limit journal 64K"])
    request = gh.pending()[0]
    assert "limit journal" in str(request)
    gh.cli("allow", request["id"])
    gh.finish(child)
    assert "was not saved" in gh.cli("undo", "last", status=1).stdout


def test_the_journal_is_lazy_and_private(gh):
    gh.run("echo >/dev/null")
    assert not (gh.state / "undo").exists()
    assert "No changes" in gh.cli("diff", "last").stdout
    gh.run("umask 777; : >a")
    for path in ("undo", "undo/2", "undo/2/saved", "undo/2/log"):
        assert stat.S_IMODE((gh.state / path).stat().st_mode) in (0o700, 0o600)
    gh.run(": >b", rules=["undo off"])
    assert "undo off" in gh.cli("undo", "last", status=1).stderr


@pytest.mark.once
@pytest.mark.parametrize("apply", [("git", "apply"), ("patch", "-p1")])
def test_the_diff_applies(gh, apply):
    fill(gh)
    gh.write("crlf", "a\r\nb\r\n")
    gh.write("blank", "")
    copy = gh.outside / "copy"
    gh.native("cp", "-a", gh.project, copy)
    gh.run(r"""sed -i s/two/2/ src/main.c; mv src/deep src/moved; chmod +x staged.txt
           rm notes.txt link blank; echo now a file >link; ln -s nowhere new-link; : >new-empty
           printf 'a\r\nc' >crlf; printf '\033[2J\n' >"$(printf 'odd "name\t\303\251')"
           printf '\0' >binary; echo x >../outside/elsewhere; echo '# planted' >>.git/config""",
           rules=[f"allow write {gh.outside}", f"allow write {gh.project}/.git/config"])
    patch = gh.cli("diff", "last", text=False, errors=None).stdout
    gh.native(*apply, input=patch, cwd=copy, text=False, errors=None)
    assert b"# Binary file differs: binary" in patch and b"# +x" in patch
    gh.native("diff", "-r", "--no-dereference", "-x", "binary", "-x", "pipe", "-x", "deep",
              "-x", ".git", gh.project, copy)
    assert b"# +# planted" in patch
    assert os.access(copy / "staged.txt", os.X_OK)
    rows = {Path(row["path"]).name: row for row in gh.json("diff", "last")}
    assert (rows["main.c"]["change"], rows["main.c"]["command"]) == \
        ("modified", "sed -i s/two/2/ src/main.c")
    assert rows["tool.sh"]["from"] == str(gh.path("src/deep/tool.sh"))


@pytest.mark.once
def test_the_diff_is_text_on_a_terminal(gh):
    gh.run(r"""printf '\033]0;title\007\n' >"$(printf '\033[2J')" """)
    master, slave = os.openpty()
    gh.cli("diff", "last", stdout=slave, env={"NO_COLOR": "1"})
    shown = os.read(master, 65536)
    os.close(master)
    os.close(slave)
    assert rb"+\x1b]0;title\x07" in shown and b"\033" not in shown


def use_sample(gh, name):
    """The sample replaces the journal of a run that did the same."""
    journal = gh.state / "undo/1"
    started = (journal / "log").read_text().split("\n")[0].split()[2]
    shutil.rmtree(journal)
    shutil.copytree(SOURCE / "tests/system/samples" / name, journal)
    log = (journal / "log").read_text().replace("/project", str(gh.project))
    (journal / "log").write_text(log.replace("STARTED", started))
    return journal / "log", started


@pytest.mark.once
def test_a_journal_of_format_1_opens(gh):
    gh.write("kept", "before\n")
    gh.write("folder/gone", "deleted\n")
    gh.run("echo after >kept; rm -r folder; echo new >made")
    log, started = use_sample(gh, "undo-1")
    gh.cli("undo", "last")
    assert {path: entry[1] for path, entry in snapshot(gh.project).items() if ".git" not in path} \
        == {"kept": b"before\n", "folder": None, "folder/gone": b"deleted\n"}
    log.write_text(f"gatehouse-undo 3 {started}")
    assert "newer gatehouse" in gh.cli("undo", "last", status=1).stderr
    log.write_text(f"gatehouse-undo 1 {started}\nC nonsense;")
    assert "log:2: the undo journal is damaged" in gh.cli("diff", "last", status=1).stderr


@pytest.mark.once
def test_format_1_leaves_out_the_agents_state_too(gh):
    """That format has no flag for it."""
    files = [gh.write(name, "old\n") for name in
             ("~/.claude/.credentials.json", "~/.claude.json", "~/.claude/CLAUDE.md", "file")]
    child = gh.start(f"echo new | tee {' '.join(map(str, files))}", flags=["--profile", "claude"],
                     rules=["allow write ~/.claude.json", "agent-only off"])
    gh.cli("allow", gh.pending()[0]["id"])
    gh.finish(child)
    log = gh.state / "undo/1/log"
    header, *records = (line.split(" ") for line in log.read_text().split("\n"))
    lines = [[header[0], "1", header[2]]] + [
        [*record[:4], f"{int(record[4], 16) & 3:x}", *record[5:]]
        for record in records if record[0] not in "WUKGZ"]
    log.write_text("\n".join(map(" ".join, lines)))
    assert "2 in the agent's own state" in gh.cli("undo", "last").stdout
    assert [file.read_text() for file in files] == ["new\n", "new\n", "old\n", "old\n"]


@pytest.mark.once
def test_a_journal_of_format_2_opens(gh):
    """It has every kind of record that the format added, and a step number."""
    gh.env.update(GIT_AUTHOR_DATE="1700000000 +0000", GIT_COMMITTER_DATE="1700000000 +0000")
    gh.write("edited", "before\n")
    gh.write("opened", "unchanged\n")
    gh.native("sh", "-c", "git commit -q --allow-empty -m first && git branch old && git gc -q")
    gh.run("echo run >edited; : >>opened; git branch -D old; rm edited")
    use_sample(gh, "undo-2")
    gh.native("git", "branch", "mine")
    assert "full" in gh.cli("undo", "last", "--force").stderr
    assert gh.path("edited").read_text() == "before\n"
    assert gh.path("opened").read_text() == "unchanged\n"
    assert gh.native("git", "branch").stdout.split() == ["*", "main", "mine", "old"]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_random_operations_come_back_at_every_checkpoint(gh, seed):
    script = (SUPPORT / "random_changes.py").read_text()
    gh.native(PYTHON, "-c", script, -seed, input="\n")
    points = {"start": snapshot(gh.project)}
    child = gh.start(PYTHON, "-c", script, seed, stdin=subprocess.PIPE)
    for number in range(1, 6):
        child.stdin.write("\n")
        child.stdin.flush()
        assert child.stdout.readline() == "done\n"
        if number < 5:
            gh.cli("checkpoint", "last")
            points[number] = snapshot(gh.project)
    gh.finish(child)
    for point in (3, 1, 4, "start", 2):
        gh.cli("undo", "last", "--to", point)
        assert snapshot(gh.project) == points[point], point


@pytest.mark.once
def test_a_run_says_when_it_cannot_watch_for_your_edits(gh):
    without_watches = ["unshare", "--map-current-user", "--keep-caps", "sh", "-ec",
                       "echo 0 >/proc/sys/user/max_inotify_watches; "
                       'exec setpriv --inh-caps=-all --ambient-caps=-all "$@"', "sh"]
    done = gh.native(*without_watches, *gh.run_words(["echo >a; echo >b"]))
    assert done.stderr.count("no inotify watch is left") == 1
    assert "inotify" not in gh.run("echo >c").stderr
