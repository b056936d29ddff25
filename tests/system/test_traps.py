"""Ways in which a brokered call could differ from the kernel's own, and ordinary tools."""

import ctypes
import errno
import os
import struct

import pytest

from harness import ISOLATION, PYTHON, probe

IN_OPEN = 0x20
PIDFD_THREAD = os.O_EXCL
TRAPS = ["write_then_exec", "closed_lock", "no_descriptors", "openat2_path", "fifo_signals",
         "killed_fifo_reader", "leases", "callers_limits",  "unix_names",
         "own_terminal", "not_dumpable", "killed_in_calls", "leader_gone", "unnamed_temporary",
         "shared_temporary_folder", "killed_fifo_writer", "many_fifo_readers", "moving_folder",
         "closed_ancestor", "self_by_symlink", "threads_with_own_folders"]
if ISOLATION != "flat":
    TRAPS += ["message_queue", "other_name_removed"]


@pytest.mark.parametrize("trap", TRAPS)
def test_trap(gh, trap):
    done = gh.run(probe("traps"), trap, status=None)
    assert done.stdout == "ok\n", done.stderr


LISTENS_AFTER_MAIN = """
import ctypes, os, socket, threading
libc = ctypes.CDLL(None)
def listen():
    libc.pthread_join(ctypes.c_ulong(threading.main_thread().ident), None)
    try:
        socket.create_server(("127.0.0.1", 0))
        os._exit(0)
    except OSError as error:
        os._exit(error.errno)
threading.Thread(target=listen).start()
libc.syscall({"x86_64": 60, "aarch64": 93}[os.uname().machine], 0)  # exit, for this thread alone
"""


@pytest.mark.once
def test_a_socket_works_after_the_main_thread_or_the_user_is_told_why_not(gh):
    try:
        os.close(os.pidfd_open(os.getpid(), PIDFD_THREAD))
    except OSError:
        done = gh.run(PYTHON, "-c", LISTENS_AFTER_MAIN, status=errno.EOPNOTSUPP)
        assert "needs Linux 6.9" in done.stderr
    else:
        gh.run(PYTHON, "-c", LISTENS_AFTER_MAIN)


def test_a_refused_file_is_not_even_opened(gh):
    """A FIFO's writer would be let go, and a lease broken."""
    gh.write("~/outside/file")
    gh.write("plain")
    libc = ctypes.CDLL(None)
    watcher = libc.inotify_init1(os.O_NONBLOCK)
    watches = [libc.inotify_add_watch(watcher, bytes(gh.path(name)), IN_OPEN)
               for name in ("~/outside/file", "plain")]
    gh.run("cat ~/outside/file; cd ~/outside; cat file; cat ~/project/plain")
    events = os.read(watcher, 4096)
    os.close(watcher)
    assert {watch for watch, *_ in struct.iter_unpack("iIII", events)} == {watches[1]}


def test_a_group_can_be_signalled_after_its_leader_has_gone(gh):
    done = gh.run(probe("traps"), "leaderless_group", env={"GATEHOUSE_LANDLOCK_MAX": "4"})
    assert done.stdout == "ok\n"


def test_tar_unpacks_files_of_another_owner(gh):
    gh.write("file")
    gh.native("tar", "cf", "files.tar", "--owner=1234", "--group=1234", "--remove-files", "file")
    gh.run("tar xf files.tar && tar cf again.tar file")
    assert gh.path("file").stat().st_uid == os.geteuid()


def test_standard_streams_open_again_by_name(gh):
    with open(gh.outside / "out", "w") as out:
        gh.run("cat /dev/stdin > /dev/stdout; bash -c 'cat <(echo two)' >> /dev/stdout",
               input="one\n", stdout=out)
    assert (gh.outside / "out").read_text() == "one\ntwo\n"
    assert not gh.asked()


def test_a_build_and_commit_ask_nothing(gh):
    gh.write("main.c", "int main(void) { return 0; }\n")
    gh.write("Makefile", "main: main.o\n")
    gh.run("make && ./main && git add -A && git commit -qm Build && tar cf /tmp/t$$.tar main && "
           "tar xf /tmp/t$$.tar && rm /tmp/t$$.tar && cp -a main copy && sed -i s/0/1/ main.c")
    assert not gh.asked()


def test_a_search_reads_the_ignore_files_of_a_repository_above(gh):
    gh.write("~/.git/info/exclude")
    gh.write("~/.rgignore")
    gh.run("cat ../.git/info/exclude ../.rgignore")


@pytest.mark.parametrize("name", ["hosts", "resolv.conf", "nsswitch.conf"])
def test_a_replaced_file_can_be_copied(gh, name):
    if not os.path.exists(f"/etc/{name}"):
        pytest.skip(f"this machine has no /etc/{name}")
    gh.run(f"cp /etc/{name} copy && install /etc/{name} installed && cat /etc/{name} >read")
    expected = gh.path("read")
    assert gh.path("copy").read_text() == gh.path("installed").read_text() == expected.read_text()
    assert os.access(gh.path("copy"), os.W_OK) and not gh.asked()


NEST = """
import errno, os
depth = os.getcwd().count("/")
try:
    while True:
        os.mkdir("d")
        os.chdir("d")
        depth += 1
except OSError as error:
    print(errno.errorcode[error.errno], depth)
"""


@pytest.mark.heavy
def test_folders_nest_up_to_the_limit_within_the_timeout(gh):
    try:
        assert gh.run(PYTHON, "-c", NEST, rules=["undo off"]).stdout == "ENAMETOOLONG 4097\n"
    finally:
        gh.native("rm", "-rf", "d")


def test_a_path_beyond_path_max_is_decided_by_its_true_name(gh):
    assert gh.run(probe("traps"), "deep_paths").stdout == "ok\n"
    made = [event["target"] for event in gh.log() if event.get("op") == "mkdir"]
    assert str(gh.path(f"{'d' * 200}/" * 30 + "two/moved")) in made
