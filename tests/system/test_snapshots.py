"""What becomes of runs' changes to a system: snapshots, undo, runs at the same time, and upkeep."""

import json
import shutil
from pathlib import Path

import pytest

from queueing import dashboard
from stored_systems import Stored, depth_of, fill_base, folder_of

pytestmark = [pytest.mark.once, pytest.mark.only("namespaces")]

SAMPLE = Path(__file__).parent / "samples/system-1"


@pytest.fixture
def dev(gh):
    return Stored(gh)


def installs(*packages):
    """A script that leaves dpkg's records as if these were the installed packages."""
    status = "".join(f"Package: {name}\\nStatus: install ok installed\\nVersion: {version}\\n\\n"
                     for name, version in map(str.split, packages))
    return f"printf '{status}' >/var/lib/dpkg/status"


def test_a_restore_goes_back_and_can_itself_be_taken_back(gh, dev):
    dev.cli("snapshot", "clean")
    assert "keeps this run's changes: 1 path added, 1 deleted" in \
        dev.run("head -c 1000000 /dev/zero >/opt/big; rm /etc/motd").stderr
    assert "restore dev before-restore\n" in dev.cli("restore", "clean").stdout
    assert dev.run("ls /opt; cat /etc/motd").stdout == "base\n"
    assert "snapshot before-restore has them" in gh.cli("diff", 1).stdout
    assert "restore dev clean\n" in dev.cli("restore", "before-restore").stdout
    assert dev.run("ls /opt; cat /etc/motd", status=1).stdout == "big\n"

    dev.cli("restore", "clean")
    full = dev.listed()
    assert [(each["label"], each["current"], each["own_bytes"] >= 1000000)
            for each in full["snapshots"]] == [("clean", True, False),
                                               ("before-restore", False, True)]
    assert "clean (current)" in dev.cli("list").stdout
    dev.cli("remove", "before-restore")
    assert dev.listed()["bytes"] <= full["bytes"] - 1000000 and not dev.layers()

    assert "already has a snapshot" in dev.cli("snapshot", "clean", status=1).stderr
    assert "no snapshot named x" in dev.cli("restore", "x", status=1).stderr
    for name in ("", "../x", ".x", "a b", "a:b", "x" * 65, "\033[2J"):
        assert "cannot name a snapshot" in dev.cli("snapshot", name, status=1).stderr
        refusal = gh.cli("system", "create", name, status=1).stderr
        assert "cannot name a system" in refusal and "\033" not in refusal
    assert "already has a system" in dev.cli("create", status=1).stderr
    dev.cli("remove")
    assert not list((gh.state / "systems").iterdir())


def test_changes_are_shown_as_packages_and_counts(gh, dev):
    dev.run(installs("jq 1.5", "old 1"))
    site = "/usr/local/lib/python3.11/site-packages/six-1.16.dist-info"
    module = "/usr/lib/node_modules/@scope/tool"
    status = installs("jq 1.6", "new\033[2J 2")
    done = dev.run(f"""{status}
        mkdir -p {site} {module} /lib/apk/db
        printf 'Name: six\\nVersion: 1.16\\n' >{site}/METADATA
        echo '{{"version": "3.0"}}' >{module}/package.json
        printf 'P:musl\\nV:1.2\\n\\n' >/lib/apk/db/installed
        echo >/var/lib/dpkg/info/jq.md5sums; echo >/var/log/x
        i=0; while [ $((i += 1)) -le 40 ]; do echo >/opt/file$i; done""")
    assert "changed jq 1.5 -> 1.6; removed old 1; 55 paths added, 1 modified, 1 in caches" in \
        done.stderr
    summary, = gh.json("diff", 2)
    assert [tuple(package.values()) for package in summary["packages"]] == [
        ("apk", "musl", None, "1.2"), ("dpkg", "jq", "1.5", "1.6"),
        ("dpkg", "new\033[2J", None, "2"), ("dpkg", "old", "1", None),
        ("npm", "@scope/tool", None, "3.0"), ("pip", "six", None, "1.16")]
    for command in ("diff", "timeline", "report"):
        shown = gh.cli(command, 2).stdout
        assert "@scope/tool" in shown and "six" in shown and "\033" not in shown
        assert "file17" not in shown
    assert "40  in /opt" in gh.cli("diff", 2).stdout
    assert "added      /opt/file17\n" in gh.cli("diff", 2, "--all").stdout
    assert [line["path"] for line in gh.json("diff", 2, "/var/log")] == ["/", "/var/log/x"]
    assert {effect["target"] for step in gh.json("timeline", 2) for effect in step["effects"]
            if effect["kind"] == "package"} == {"@scope/tool (npm)", "six (pip)", "jq"}

    screen = dashboard(gh, size=(120, 30))
    screen.keys("3")
    screen.wait("Report", "installed six (pip), @scope/tool (npm), jq")
    screen.keys("v")
    screen.wait("(system dev)", "jq 1.5 -> 1.6 (dpkg)")
    screen.keys("U")
    screen.wait("would take back the run's changes to system dev", "undo the whole run")


def test_undo_takes_a_run_out_unless_a_later_one_builds_on_it(gh, dev):
    dev.run(f"{installs('a 1')}; mkdir /opt/a; echo >made")
    dev.run(installs("a 1", "b 1"))
    dev.run("echo >/opt/apart")
    refusal = gh.cli("undo", 1, status=1).stderr
    assert "run 2 builds on these changes, and has changed /var/lib/dpkg/status" in refusal
    assert gh.path("made").exists()
    assert "only as a whole and not for one step" in gh.cli("undo", 1, "--step", 1).stdout
    assert "would take back" in gh.cli("undo", 2, "--dry-run").stdout
    assert dev.listed()["layers"] == 3

    assert "Nothing to undo" not in gh.cli("undo", 2).stdout
    assert [line["result"] for line in gh.json("undo", 1)] == ["restored", "restored"]
    assert dev.run("ls /opt /var/lib/dpkg").stdout.split() == [
        "/opt:", "apart", "/var/lib/dpkg:", "info"]
    assert "Nothing to undo" in gh.cli("undo", 1).stdout
    assert "run 1, which it built on" in gh.cli("undo", 2, "--to", "before-undo", status=1).stderr
    for run in (1, 2):
        assert "put back" in gh.cli("undo", run, "--to", "before-undo").stdout
    assert "Package: b" in dev.run("cat made /var/lib/dpkg/status; ls /opt/a /opt/apart").stdout
    assert not dev.labels()

    assert "are left as they are" in gh.cli("undo", 1, "--skip-conflicts").stdout
    assert not gh.path("made").exists() and dev.listed()["layers"] == 3
    dev.run("echo >/opt/unjournalled", rules=["undo off"])
    assert "takes back only its changes to system dev" in gh.cli("undo", "last", status=1).stderr
    assert "took back" in gh.cli("undo", "last", "--skip-conflicts").stdout
    assert dev.listed()["layers"] == 3


def test_runs_at_the_same_time_are_combined_or_kept_apart(gh, dev):
    dev.cli("snapshot", "clean")
    first = dev.start(f"{installs('a 1')}; echo 1 >/var/log/shared")
    apart = dev.start("echo >/opt/apart; echo 2 >/var/log/shared")
    clashing = dev.start(f"{installs('b 1')}; echo >/opt/b")
    assert "in use by runs" in dev.cli("remove", status=1).stderr
    assert "gets these changes when the run ends" in gh.cli("diff", 1).stdout
    assert "once the run has ended" in gh.cli("undo", 1).stdout
    assert "keeps this run's changes: installed a 1" in gh.finish(first).stderr
    assert "keeps this run's changes" in gh.finish(apart).stderr
    told = gh.finish(clashing).stderr
    assert "does not have this run's changes: installed b 1" in told
    assert "run 1 has also changed /var/lib/dpkg/status" in told and "restore dev run-3" in told

    # Neither the restore nor the removal takes anything from under a live run.
    late = dev.start("echo >/opt/late")
    assert "in use by run 4" in dev.cli("restore", "clean").stderr
    dev.cli("remove", "before-restore")
    assert "run 2, which it built on, were taken back" in gh.finish(late).stderr
    show = "ls /opt; head -n 1 /var/lib/dpkg/status"
    for label, expected in (("run-3", "b Package: b"), ("run-4", "apart late Package: a")):
        dev.cli("restore", label)
        assert dev.run(show).stdout.split() == expected.split()


def test_a_killed_supervisors_changes_are_added_at_the_next_use(gh, dev):
    child = dev.start("echo kept >/opt/x")
    child.kill()
    child.wait()
    done = dev.run("cat /opt/x")
    assert done.stdout == "kept\n" and "run 1, which was cut off: 1 path added" in done.stderr
    assert not list((dev.folder / "pending").iterdir())


@pytest.mark.systems
def test_runs_that_change_only_caches_leave_one_layer(gh, dev):
    assert not dev.run("cat /etc/motd; echo >/opt/x; rm /opt/x").stderr and not dev.layers()
    for number in range(3):
        assert not dev.run(f"echo {number} >>/var/log/x; echo base >/etc/motd").stderr
    assert dev.run("cat /var/log/x").stdout == "0\n1\n2\n" and len(dev.layers()) == 1
    # A run chooses the names that count as caches, so those are undone too.
    gh.cli("undo", 3)
    assert not dev.layers()


@pytest.mark.systems
def test_a_deep_stack_is_squashed_and_prune_frees_what_only_undo_needed(gh, dev):
    scripts = ["head -c 1000000 /dev/zero >/opt/big; mkdir /opt/d /opt/f; echo >/opt/d/old",
               "echo >/opt/undone",
               "echo >/opt/f/gone", "rm /opt/f/gone",
               "rm -r /opt/big /opt/d /etc/motd; mkdir -m 555 /opt/e /opt/d",
               *(f"echo {number} >/opt/last" for number in range(2, 8))]
    for script in scripts:
        dev.run(script)
    assert depth_of(gh) == 1
    show = "cd /opt; ls -d * d/* /etc/motd; ls f 2>&1; cat last; ls -ld e | head -c 10"
    assert dev.run(show).stdout.split() == "d e f last undone 7 dr-xr-xr-x".split()
    gh.cli("undo", 2)
    before = dev.listed()["bytes"]
    gh.cli("prune", "--max-size", "0M")
    after = dev.listed()
    assert (after["layers"], after["snapshots"], len(dev.layers())) == (1, [], 1)
    assert after["bytes"] <= before - 1000000
    assert dev.run(show).stdout.split() == "d e f last 7 dr-xr-xr-x".split()


@pytest.mark.systems
def test_a_layer_is_not_followed_out_of_the_system(gh, dev):
    gh.write("~/outside/dpkg/status", "Package: secret\nStatus: install ok installed\n")
    gh.write("~/outside/lib/node_modules/secret/package.json", "{}")
    deep = "/".join("d" * 300)
    nest = f"mkdir -p /opt/new/{deep}; mv /opt/deep /opt/new/{deep}; mv /opt/new /opt/deep\n"
    done = dev.run(f"""rm -r /var/lib/dpkg; ln -s {gh.outside}/dpkg /var/lib/dpkg
        ln -s {gh.outside} /usr/local; mkdir -p /lib/apk/db; mkfifo /lib/apk/db/installed
        mkdir -p /opt/shut/in; echo x >/opt/shut/in/x; chmod 0 /opt/shut/in/x /opt/shut/in /opt/shut
        mkdir /opt/deep; {nest * 2}""")
    assert "keeps this run's changes: 610 paths added, 1 modified, 1 deleted" in done.stderr
    assert "secret" not in gh.cli("diff", 1, "--all").stdout

    def scarce(*arguments):
        return gh.native("sh", "-c", 'ulimit -n 200; exec gatehouse "$@"', "sh", *arguments)

    dev.run("echo >/opt/more")
    scarce("prune", "--max-size", "0M")
    assert len(dev.layers()) == 1
    assert dev.run(f"ls /opt/shut/in /opt/deep/{deep}/deep/{deep}").stdout.split()[1::2] == [
        "deep", "x"]
    scarce("system", "remove", "dev")
    assert not dev.folder.exists() and gh.path("~/outside/dpkg/status").exists()


def test_another_project_gets_a_system_only_by_naming_its_owner(gh, dev):
    dev.run("echo planted >/opt/x")
    gh.native("git", "commit", "-qm", "first", "--allow-empty")
    gh.native("git", "worktree", "add", "-q", gh.home / "tree")
    assert dev.run("cat /opt/x", cwd=gh.home / "tree").stdout == "planted\n"

    other = {"cwd": gh.outside}
    refusal = dev.run("true", status=125, **other).stderr
    assert "has no system named dev" in refusal and "in full: ~/project:dev" in refusal
    assert not gh.json("system", "list", **other)
    assert "~/project:dev" in gh.cli("system", "list", cwd=gh.home).stdout
    dev.cli("remove", status=1, **other)
    Stored(gh, project=gh.outside)
    assert not dev.run("ls /opt", **other).stdout
    (gh.outside / "link").symlink_to(gh.project)
    gh.run("true", flags=["--system", "link:dev"], status=125, **other)
    assert gh.run("cat /opt/x", flags=["--system", "~/project:dev"], **other).stdout == "planted\n"

    gh.write("~/outside/.gatehouse.policy", "system ../project:dev\n")
    assert not gh.run("cat /opt/x", status=None, **other).stdout
    gh.cli("trust", **other)
    assert gh.run("cat /opt/x", **other).stdout == "planted\n"


def test_format_1_is_read(gh):
    folder = folder_of(gh)
    shutil.copytree(SAMPLE, folder)
    fill_base(folder / "base")
    state = folder / "state.json"
    state.write_text(state.read_text().replace("/home/u/app", str(gh.project)))
    flags = ["--system", "dev"]
    done = gh.run("cat /opt/* /var/log/x; echo $SAMPLE", flags=flags)
    assert done.stdout.split() == ["one", "two", "log", "yes"]
    assert "run 44, which was cut off" in done.stderr and "the machine went down" in done.stderr
    listed, = gh.json("system", "list")
    assert [each["label"] for each in listed["snapshots"]] == ["first", "run-44"]
    gh.cli("system", "restore", "dev", "run-44")
    assert gh.run("cat /opt/*", flags=flags).stdout.split() == ["four", "one"]

    run, = [each for each in gh.json("ps", "--all") if each["id"] == 1]
    (folder / "changes/41-1798693200000").rename(folder / f"changes/1-{run['started_ms']}")
    assert "installed  jq 1.6 (dpkg)\n  added      /opt/one\n" in gh.cli("diff", 1).stdout

    state.write_text(json.dumps({"format": 2}))
    assert "a newer gatehouse" in gh.run("true", flags=flags, status=125).stderr
    state.write_text("{")
    assert "state.json: it is damaged" in gh.cli("system", "list", status=1).stderr
    gh.cli("system", "remove", "dev")
    assert not folder.exists()
