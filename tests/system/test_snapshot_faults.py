"""A kill or a full disk at any step leaves a system in its old state or its new one."""

import collections
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BINARY, PYTHON, SUPPORT, until
from host_system import share_folders
from stored_systems import Stored, depth_of

pytestmark = [pytest.mark.once, pytest.mark.only("namespaces")]
slow = pytest.mark.systems

WRITING = ("openat,write,pwrite64,ftruncate,fdatasync,fsync,syncfs,mkdir,mkdirat,rename,renameat,"
           "renameat2,unlink,unlinkat,linkat,mknodat,fsetxattr")
FAULTS = ["signal=KILL", "error=ENOSPC"]


def steps_in(trace, store):
    """Each call that changes the store, as its name and its number among the calls of that name."""
    seen = collections.Counter()
    for thread, call, rest in re.findall(r"^(?:(\d+) +)?(\w+)\((.*)", trace.read_text(), re.M):
        seen[thread, call] += 1
        if str(store) in rest and (call != "openat" or "O_CREAT" in rest):
            yield call, seen[thread, call]


def at_each_step(gh, fault, act):
    """Calls act with strace's words, once for each step and from the same state, and yields its
    result."""
    store, saved, trace = gh.state / "systems", gh.root / "saved", gh.root / "trace"
    strace = ["strace", "-qq", "-y", "-o", trace, "-e", f"trace={WRITING}"]
    gh.native("cp", "-a", gh.state, saved)
    act(strace)
    steps = sorted(set(steps_in(trace, store)))
    assert len(steps) >= 4
    for call, number in steps:
        gh.native("sh", "-c", 'chmod -R u+rwx "$1"; rm -r "$1" && cp -a "$2" "$1"', "sh",
                  gh.state, saved)
        print(f"{fault} at {call} number {number}")
        result = act([*strace, "-e", f"inject={call}:{fault}:when={number}"])
        assert re.search("INJECTED|killed by SIGKILL|= \\?", trace.read_text())
        yield result


def command(gh, *arguments):
    return lambda strace: gh.native(*strace, BINARY, *arguments, status=None)


def content(dev):
    return dev.run("cat /opt/* /etc/motd", status=None).stdout.split()


@slow
@pytest.mark.parametrize("fault", FAULTS)
def test_restore(gh, fault):
    dev = Stored(gh)
    dev.cli("snapshot", "clean")
    dev.run("echo one >/opt/x")
    outcomes = set()
    for done in at_each_step(gh, fault, command(gh, "system", "restore", "dev", "clean")):
        outcome = (*content(dev), *dev.labels())
        assert done.returncode < 0 or ("one" in outcome) == (done.returncode == 1)
        outcomes.add(outcome)
    assert outcomes == {("one", "base", "clean"), ("base", "clean", "before-restore")}


@slow
@pytest.mark.parametrize("fault", FAULTS)
def test_snapshot(gh, fault):
    dev = Stored(gh)
    dev.run("echo one >/opt/x")
    outcomes = set()
    for done in at_each_step(gh, fault, command(gh, "system", "snapshot", "dev", "new")):
        assert content(dev) == ["one", "base"]
        assert done.returncode < 0 or bool(dev.labels()) == (done.returncode == 0)
        outcomes.add(tuple(dev.labels()))
    assert outcomes == {(), ("new",)}


@slow
@pytest.mark.parametrize("fault", FAULTS)
def test_create(gh, fault):
    share_folders(gh)
    gh.cli("system", "create", "first", timeout=240)
    outcomes = set()
    for done in at_each_step(gh, fault, command(gh, "system", "create", "dev")):
        exists = len(gh.json("system", "list")) == 2
        assert done.returncode < 0 or exists == (done.returncode == 0)
        gh.cli("system", "create", "dev", status=int(exists))
        gh.cli("system", "snapshot", "dev", "works")
        assert not list(gh.state.glob("systems/tmp.*"))
        outcomes.add(exists)
    assert outcomes == {False, True}


@slow
@pytest.mark.parametrize("fault", FAULTS)
def test_remove(gh, fault):
    dev = Stored(gh)
    shutil.rmtree(dev.folder / "base/lib")
    outcomes = set()
    for _ in at_each_step(gh, fault, command(gh, "system", "remove", "dev")):
        exists = bool(gh.json("system", "list"))
        assert not exists or (dev.folder / "base/etc/motd").exists()
        gh.cli("prune", "--max-size", "1G")
        assert len(list(dev.folder.parent.iterdir())) == exists
        outcomes.add(exists)
    assert outcomes == {False, True}


@slow
@pytest.mark.parametrize("fault", FAULTS)
def test_undo_of_a_squashed_layer(gh, fault):
    dev = Stored(gh)
    dev.run("echo undone >/opt/a")
    dev.run("rm /etc/motd")
    for number in range(10):
        dev.run(f"echo {number} >/opt/b")
    outcomes = set()
    for _ in at_each_step(gh, fault, command(gh, "undo", 1)):
        outcomes.add((*content(dev), *dev.labels()))
        assert not list((dev.folder / "pending").iterdir())
    assert outcomes == {("undone", "9"), ("9", "before-undo-1")}


def can_attach():
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    return os.geteuid() == 0 or not scope.exists() or scope.read_text() == "0\n"


@slow
@pytest.mark.skipif(not can_attach(), reason="strace cannot attach to a supervisor here")
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("earlier", [0, 10], ids=["plain", "squashing"])
def test_the_end_of_a_run(gh, fault, earlier):
    dev = Stored(gh)
    for number in range(earlier):
        dev.run(f"echo {number} >/var/lib/x")
    gh.cli("ps")

    def end_a_run(strace):
        run = dev.start("echo one >/opt/x; rm /etc/motd")
        tracer = gh.spawn(*strace, "-f", "-p", run.pid)
        until(lambda: all("TracerPid:\t0" not in status.read_text()
                          for status in Path(f"/proc/{run.pid}/task").glob("*/status")))
        done = gh.finish(run, status=None)
        gh.finish(tracer, status=None)
        return done

    for _ in at_each_step(gh, fault, end_a_run):
        assert content(dev) == ["one"]
        listed = dev.listed()
        assert (listed["layers"], listed["snapshots"]) == (earlier + 1, [])
        assert len(dev.layers()) == earlier + 1 + bool(earlier)


@slow
def test_a_disk_that_is_really_full(gh):
    """The state folder's `systems` is a small tmpfs, in a namespace that each command enters."""
    dev = Stored(gh)
    store, model = dev.folder.parent, gh.root / "model"
    share_folders(gh)
    store.rename(model)
    store.mkdir()
    holder = gh.spawn("unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec",
                      f"mount -t tmpfs -o size=16m small {store}; cp -a {model}/. {store}; "
                      "echo ready; read line", stdin=subprocess.PIPE)
    assert holder.stdout.readline() == "ready\n", holder.stderr.read()

    def cli(*arguments, **options):
        return gh.native("nsenter", "--target", holder.pid, "--user", "--mount", "--wd",
                         "--preserve-credentials", BINARY, *arguments, **options)

    def run(script, **options):
        return cli("run", "--system", "dev", "--", "sh", "-c", script, **options)

    cli("system", "snapshot", "dev", "clean")
    filled = run("echo one >/opt/x; cat /dev/zero >/opt/big", status=1).stderr
    assert "No space left" in filled and "keeps this run's changes" in filled
    filler = Path(f"/proc/{holder.pid}/root{store}/filler")
    with pytest.raises(OSError):
        filler.write_bytes(bytes(1 << 20))

    assert "No space left" in run("true", status=125).stderr
    assert "No space left" in cli("system", "create", "other", status=1, timeout=240).stderr
    assert "System dev" in cli("diff", 1).stdout
    cli("system", "snapshot", "dev", "full")
    cli("system", "restore", "dev", "clean")
    assert [json.loads(line)["name"]
            for line in cli("system", "list", "--json").stdout.splitlines()] == ["dev"]
    cli("system", "remove", "dev", "full")
    assert run("ls /opt; echo two >/opt/x").stdout == ""
    assert run("cat /opt/x").stdout == "two\n"


RANDOM_RUN = f"""
import json, os, subprocess, sys
sys.path.insert(0, "{SUPPORT}")
from snapshot import snapshot
def show():
    print(json.dumps({{name: repr(facts[:2]) for name, facts in snapshot(".").items()}}))
os.makedirs("/opt/random", exist_ok=True)
os.chdir("/opt/random")
show()
if sys.argv[1]:
    if int(sys.argv[1]) % 9 == 4:
        # A large layer is left out when its neighbours are squashed.
        subprocess.run("mkdir ../large$0; cd ../large$0; seq 1100 | xargs touch".replace(
            "$0", sys.argv[1]), shell=True, check=True)
    subprocess.run("rm -rf " + "abcd"[int(sys.argv[1]) % 4], shell=True)
    subprocess.run([sys.executable, "{SUPPORT}/random_changes.py", sys.argv[1]], input=b"\\n\\n\\n",
                   stdout=subprocess.DEVNULL)
show()
"""


@slow
def test_random_changes_survive_squashing_undo_restore_and_prune(gh):
    """The kernel's overlay is the judge of the code that merges and compares layers."""
    def run(seed=""):
        done = gh.run(PYTHON, "-B", "-c", RANDOM_RUN, seed, flags=["--system", "dev"],
                      rules=[f"allow read {SUPPORT}"])
        return [json.loads(line) for line in done.stdout.splitlines()]

    share_folders(gh)
    gh.cli("system", "create", "dev", timeout=240)
    states = [run()[1]]
    for seed in range(30):
        before, after = run(seed)
        assert before == states[-1]
        states.append(after)
        changed = {line["path"].removeprefix("/opt/random/"): line["change"]
                   for line in gh.json("diff", "last", "/opt/random")[1:]}
        assert changed == {
            name: "added" if name not in before else "modified" if name in after else "deleted"
            for name in {*before, *after} if before.get(name) != after.get(name)}
        assert depth_of(gh) <= 10
        if seed == 14:
            gh.cli("system", "snapshot", "dev", "middle")
    for number in range(31, 23, -1):
        gh.cli("undo", number)
        assert run()[0] == states[number - 2]
    gh.cli("prune", "--max-size", "0M")
    assert run()[0] == states[22]
    gh.cli("system", "restore", "dev", "middle")
    assert run()[0] == states[15]
