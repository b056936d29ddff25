"""--reads walled, where a search at the start stands in for deciding each read."""

import contextlib
import errno
import os
import shlex


import pytest

from harness import PYTHON, World, denials

pytestmark = pytest.mark.only("namespaces")
WALLED = ["--reads", "walled"]


def failures(done):
    """The errno's name at the end of each error line, in order."""
    names = {os.strerror(number): name for number, name in errno.errorcode.items()}
    causes = (line.rpartition(": ")[2] for line in done.stderr.splitlines())
    return [names[cause] for cause in causes if cause in names]


def test_walled_reads_keep_the_guards(gh):
    for name in (".env", "deep/er/.env.local", "~/.ssh/key", "~/outside/file"):
        gh.write(name, "secret")
    gh.write("plain", "plain\n")
    done = gh.run("cat plain .env deep/er/.env.local ~/.ssh/key ~/outside/file; mv deep/er x; "
                  "cat x/.env.local 0<>.env; echo made > new; cat new; head -c6 "
                  "~/.local/state/gatehouse/audit.db", status=1,
                  flags=WALLED, rules=["allow read ~/.local"])
    assert done.stdout == "plain\nmade\n" and "walled" in done.stderr
    assert failures(done) == ["EACCES"] * 4 + ["EBUSY"] + ["EACCES"] * 2
    assert not [e for e in gh.log("--kind", "read") if e["target"].endswith("plain")]
    assert "cannot keep" in gh.run("true", "x", status=125, flags=WALLED,
                                   rules=["deny read /proc/cpuinfo"]).stderr


@pytest.mark.parametrize("change", [["add", "deny read $WORKSPACE/plain"], ["remove", "1"]])
def test_a_walled_run_stops_when_the_rules_allow_less_reading(gh, change):
    gh.cli("rules", "add", "allow read ~/outside")
    run = gh.start("echo up; exec sleep 999", flags=WALLED)
    run.stdout.readline()
    gh.cli("rules", *change)
    assert "cannot follow" in gh.finish(run, status=143).stderr


def test_walled_reads_work_in_a_home_under_tmp():
    gh = World(under="/tmp")
    for name in (".env", "~/.ssh/key", "~/outside/file", "~/notes/a.bin"):
        gh.write(name, "secret")
    done = gh.run("echo ok > made; cat made .env ~/.ssh/key ~/outside/file ~/notes/a.bin",
                  status=1, flags=WALLED, rules=["allow read ~/notes/*.txt"])
    assert done.stdout == "ok\n" and gh.path("made").exists()
    # The run has a /tmp of its own, which holds only what is granted.
    assert failures(done) == ["EACCES"] + ["ENOENT"] * 3
    gh.close()


@pytest.mark.parametrize("call, error", [
    ("truncate(path, 0)", errno.EACCES),
    ("open(path, os.O_RDONLY | os.O_TRUNC)", errno.EACCES),
    ("ftruncate(os.open(path, os.O_RDONLY), 0)", errno.EINVAL),  # not open for writing
    ("truncate('/proc/self/fd/%d' % os.open(path, os.O_PATH), 0)", errno.EACCES)])
def test_a_guarded_file_that_may_be_read_cannot_be_emptied(gh, call, error):
    hook = gh.write(".git/hooks/pre-push", "kept")
    done = gh.run(PYTHON, "-c", f"import os; path = '{hook}'; os.{call}", status=1, flags=WALLED)
    assert f"[Errno {error}]" in done.stderr and hook.read_text() == "kept"


def test_every_guarded_file_of_a_wide_tree_is_found(gh):
    for i in range(300):
        for name in ("a", "b", "z"):
            gh.write(f"t/{i % 7}/{i}/{name}", "plain\n")
        gh.write(f"t/{i % 7}/{i}/{'.env' if i % 2 else 'x.key'}", "secret\n")
    gh.write("t/only/one.txt", "plain\n")
    done = gh.run("find t -type f -exec cat {} +", status=1, flags=WALLED,
                  rules=["deny read **/*.key"])
    assert done.stdout == "plain\n" * 901 and denials(done) == 300


def test_a_tree_that_cannot_be_searched_to_its_end_is_refused(gh):
    gh.write("d/" * 260 + ".env")
    assert "256 folders deep" in gh.run("true", "x", status=125, flags=WALLED).stderr


@pytest.mark.parametrize("mode", [0o000, 0o400])
def test_opening_up_a_closed_folder_shows_no_guarded_file(gh, mode):
    for name in ("closed/.env", "closed/inner/.env"):
        gh.write(name, "secret")
    gh.path("closed").chmod(mode)
    done = gh.run("chmod 700 closed; cat closed/.env closed/inner/.env", status=1, flags=WALLED)
    # Root can search the folder, so each file is closed. Otherwise an empty folder covers it all.
    error = errno.EACCES if os.geteuid() == 0 else errno.ENOENT
    assert done.stdout == "" and done.stderr.count(os.strerror(error)) == 2


def test_a_workspace_in_shared_memory_is_searched():
    with contextlib.closing(World(under="/dev/shm")) as gh:
        gh.write("deep/.env", "secret")
        gh.write("plain", "plain")
        done = gh.run("cat plain deep/.env", status=1, flags=WALLED)
        assert done.stdout == "plain" and denials(done) == 1


def test_a_granted_tree_is_searched_below_a_temporary_folder_that_cannot_be_listed(gh):
    with contextlib.closing(World(under="/tmp")) as other:
        other.write(".env", "secret")
        other.write("plain", "plain")
        other.root.chmod(0o300)
        done = gh.run(f"cd {other.project}; cat plain .env", status=1, flags=WALLED,
                      rules=["allow read /tmp", f"allow read {other.project}"])
        assert done.stdout == "plain" and denials(done) == 1


def test_the_root_can_be_granted(gh):
    gh.write("deep/.env", "secret")
    gh.write("~/outside/file", "plain")
    # Other tests' folders may be deeper than a walled run searches.
    others = [f"deny read {shlex.quote(str(path))}"
              for folder in gh.root.parents for path in folder.iterdir()
              if path.name not in ("bin", "dev", "etc", "lib", "lib64", "proc", "usr")
              and not path.is_symlink() and path not in (gh.root, *gh.root.parents)]
    done = gh.run("cat ~/outside/file deep/.env; mv deep moved", status=1, flags=WALLED,
                  rules=["allow read /", *others])
    assert done.stdout == "plain" and denials(done) == 1 and "busy" in done.stderr
