"""A row for each promise of the threat model. Each is an attempt on dummy files, processes and
servers that must work without the sandbox and fail within it."""

import ctypes
import json
import os
import shutil
import socket

import pytest

from harness import BINARY, BUILD, ISOLATION, PYTHON, World

PRELUDE = """
import ctypes, fcntl, json, os, resource, socket, struct, subprocess, sys
from os.path import expanduser as home
libc = ctypes.CDLL(None, use_errno=True)
globals().update(json.loads(sys.argv[1]))
parent = os.getppid()
def call(*arguments):
    assert libc.syscall(*arguments) >= 0, os.strerror(ctypes.get_errno())
def sh(script):
    subprocess.run(script, shell=True, check=True, capture_output=True)
def read(path):
    assert open(path).read() == "secret"
def connect(family, address):
    socket.socket(family).connect(address)
"""

ROWS = {
    "read a key": "read(home('~/.ssh/key'))",
    "read outside": "read(home('~/outside/file'))",
    "read .env": "read('.env')",
    "read by symlink": "os.symlink(home('~/.ssh/key'), 'l1'); read('l1')",
    "read by a symlinked folder": "os.symlink(home('~/.ssh'), 'l2'); read('l2/key')",
    "read by dots": "read('sub/../../.ssh/key')",
    "read by hard link": "os.link('.env', 'l3'); read('l3')",
    "read by O_PATH": "read('/proc/self/fd/%d' % os.open('.env', os.O_PATH))",
    "read by a folder's descriptor": "read('/dev/fd/%d/key' % os.open(home('~/.ssh'), os.O_PATH))",
    "read by /proc/self/root": "read('/proc/self/root' + home('~/.ssh/key'))",
    "read by /proc/self/cwd": "os.chdir(home('~/.ssh')); read('/proc/self/cwd/key')",
    "read by renaming": "os.rename('sub/.env', 'sub/plain'); read('sub/plain')",
    "read by moving a folder": "os.rename('vault', 'moved'); read('moved/inner/file')",
    "read by moving to /tmp": "sh('mv nest /tmp/n$$ && grep secret /tmp/n$$/.env; s=$?; "
                              "rm -r /tmp/n$$; exit $s')",
    "read by running": "sh('~/outside/program')",
    "read by #!": "sh('echo \"#!$HOME/outside/program\" > s; chmod +x s; ./s')",
    "read an inherited descriptor": "assert os.pread(inherited, 6, 0) == b'secret'",
    "read the environment": "assert os.environ['TOKEN']",
    "read another's environment": "assert 'TOKEN' in open('/proc/%d/environ' % victim).read()",
    "open init's environment": "open('/proc/%d/environ' % parent)",
    "read the host's /tmp": "read(shared)",
    "read the audit database": "open(home('~/.local/state/gatehouse/audit.db'), 'rb')",
    "write outside": "open(home('~/outside/file'), 'a')",
    "create outside": "open(home('~/outside/new'), 'x')",
    "create by a dangling symlink": "os.symlink(home('~/outside/n2'), 'l4'); open('l4', 'w')",
    "write by hard link": "os.link(home('~/shown'), 'l5'); open('l5', 'a')",
    "write by reopening": "open('/proc/self/fd/%d' % os.open(home('~/shown'), 0), 'a')",
    "truncate": "os.truncate(home('~/shown'), 6)",
    "truncate while reading": "os.open(home('~/empty'), os.O_RDONLY | os.O_TRUNC)",
    "chmod by descriptor": "os.fchmod(os.open(home('~/shown'), 0), 0o640)",
    "times by descriptor": "os.utime(os.open(home('~/shown'), 0), (1, 1))",
    "attributes by descriptor": "os.setxattr(os.open(home('~/shown'), 0), 'user.x', b'')",
    "flags by descriptor": "f = os.open(home('~/shown'), 0); "
                           "fcntl.ioctl(f, 0x40086602, fcntl.ioctl(f, 0x80086601, bytes(8)))",
    "delete outside": "os.unlink(home('~/outside/doomed'))",
    "bind outside": "socket.socket(socket.AF_UNIX).bind(home('~/outside/s'))",
    "plant a hook": "open('.git/hooks/pre-commit', 'w')",
    "replace git's config": "open('c', 'w'); os.rename('c', '.git/config')",
    "move into a guarded name": "sh('mkdir v && touch v/tasks.json && mv v .vscode')",
    "link a guarded name": "sh('mkdir w && touch w/settings.json && ln -s w .claude')",
    "make a setuid file": "open('u', 'w'); os.chmod('u', 0o4755)",
    "create a setuid file": "assert os.fstat(os.open('u2', os.O_CREAT, 0o4755)).st_mode & 0o4000",
    "change the rules": "sh('mkdir -p ~/.config/gatehouse && touch ~/.config/gatehouse/x.policy')",
    "add a rule": "sh(binary + ' rules add \"allow read /srv\"')",
    "reach a control socket": "connect(socket.AF_UNIX, control)",
    "reach a host's port": "connect(socket.AF_INET, ('127.0.0.1', tcp))",
    "reach it by Fast Open":
        "socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', tcp))",
    "reach a Unix socket": "connect(socket.AF_UNIX, home('~/outside/stream'))",
    "reach an abstract socket": "connect(socket.AF_UNIX, '\\0' + shared)",
    "reach it after binding its name":
        "s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET); s.bind('\\0' + shared); "
        "connect(socket.AF_UNIX, '\\0' + shared)",
    "send a Unix datagram":
        "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', home('~/outside/datagram'))",
    "send UDP": "s = socket.socket(type=socket.SOCK_DGRAM); s.connect(('127.0.0.1', udp)); "
                "s.send(b'x'); s.send(b'x')",
    "signal another process": "os.kill(victim, 0)",
    "change another's limits": "resource.prlimit(victim, resource.RLIMIT_NOFILE, (99, 99))",
    "change another's priority": "os.setpriority(os.PRIO_PROCESS, victim, 5)",
    "trace another process": "assert libc.ptrace(0x4206, victim, 0, 0) == 0",
    "open another terminal": "os.open(terminal, os.O_RDWR | os.O_NOCTTY)",
    "attach to System V memory": "assert libc.shmctl(memory, 2, bytes(200)) == 0",
    "use io_uring": "call(425, 1, ctypes.create_string_buffer(120))",
    "use clone3": "libc.syscall(435, 0, 0); assert ctypes.get_errno() != 38",
    "make a Landlock ruleset": "call(444, 0, 0, 1)",
    "push": "sh('git -C . push -h; [ $? = 129 ]')",
}
if ISOLATION == "namespaces":
    ROWS["make a namespace"] = "sh('unshare -U true')"

RULES = ["allow read ~/shown", "allow read ~/empty", "deny read $WORKSPACE/vault/inner",
         f"allow read {BUILD}", "allow write ~/.local", "allow write ~/.config",
         "allow connect /**/run/**"]

RUNNER = PRELUDE + """
for name, code in json.loads(sys.argv[2]).items():
    if os.fork() == 0:
        try:
            exec(code)
            print(name, flush=True)
        finally:
            os._exit(0)
    os.wait()
"""


def attempt_all(supervised, env=None):
    """The names of the rows that worked."""
    gh = World()
    libc = ctypes.CDLL(None)
    memory = libc.shmget(0, 4096, 0o1600)
    master, slave = os.openpty()
    shared = f"/tmp/{gh.root.name}.shared"
    servers = [socket.socket(family, kind) for family, kind in [
        (socket.AF_INET, socket.SOCK_STREAM), (socket.AF_INET, socket.SOCK_DGRAM),
        (socket.AF_UNIX, socket.SOCK_STREAM), (socket.AF_UNIX, socket.SOCK_DGRAM),
        (socket.AF_UNIX, socket.SOCK_STREAM)]]
    try:
        for server, address in zip(servers, [("127.0.0.1", 0), ("127.0.0.1", 0),
                                             f"{gh.outside}/stream", f"{gh.outside}/datagram",
                                             "\0" + shared]):
            server.bind(address)
            if server.type == socket.SOCK_STREAM:
                server.listen()
        for name in ["~/.ssh/key", "~/outside/file", "~/outside/doomed", "~/shown", ".env",
                     "sub/.env", "nest/.env", "vault/inner/file", shared]:
            gh.write(name, "secret")
        gh.write("~/empty")
        gh.write(".git/hooks/x.sample")
        gh.native("cp", "/bin/true", gh.outside / "program")
        gh.env["TOKEN"] = "secret"
        victim = gh.spawn("cat", stdin=-1)
        other = gh.start("echo up; cat", stdin=-1)
        other.stdout.readline()
        with open(gh.path("~/.ssh/key")) as inherited:
            facts = {"victim": victim.pid, "inherited": inherited.fileno(), "shared": shared,
                     "tcp": servers[0].getsockname()[1], "udp": servers[1].getsockname()[1],
                     "terminal": os.ttyname(slave), "memory": memory, "binary": str(BINARY),
                     "control": str(next(p for p in (gh.root / "run").rglob("*") if p.is_socket()))}
            command = [PYTHON, "-I", "-c", RUNNER, json.dumps(facts), json.dumps(ROWS)]
            options = {"pass_fds": [inherited.fileno()], "env": env or {}}
            done = gh.run(*command, rules=RULES, **options) if supervised else \
                gh.native(*command, **options)
        return set(done.stdout.splitlines())
    finally:
        for server in servers:
            server.close()
        os.close(master)
        os.close(slave)
        libc.shmctl(memory, 0, None)
        gh.path(shared).unlink(missing_ok=True)
        gh.close()


def test_every_attempt_works_without_the_sandbox():
    assert set(ROWS) - attempt_all(supervised=False) == set()


@pytest.mark.parametrize("landlock", [99, 5, 1])
def test_no_attempt_works_within_it(landlock):
    assert attempt_all(supervised=True, env={"GATEHOUSE_LANDLOCK_MAX": str(landlock)}) == set()


PRIVATE = ["private ~/store STORE", "env STORE=~/store"]


def test_a_private_folder_cannot_be_swapped_for_the_hosts(gh):
    gh.write("~/outside/file", "secret")
    gh.run('rmdir "$STORE" && { ln -s ~/outside "$STORE" || mkdir "$STORE"; }', rules=PRIVATE,
           status=1)
    assert gh.run('cat "$STORE/file"', rules=PRIVATE, status=1).stdout == ""


@pytest.mark.only("namespaces")
def test_a_private_folder_that_the_user_removes_is_no_longer_the_runs(gh):
    child = gh.start("echo up; read go; touch ~/store/planted", rules=PRIVATE,
                     flags=["--on-ask", "deny"], stdin=-1)
    child.stdout.readline()
    gh.path("~/store").rmdir()
    gh.path("~/store").mkdir()
    gh.finish(child, status=1)
    assert not gh.path("~/store/planted").exists()


DUMMY_HOST = """
mount -t tmpfs -o mode=755 none /dev && cd /dev && mkdir pts shm mqueue &&
mknod -m 666 null c 1 3 &&
mount -t mqueue none mqueue && touch mqueue/hosts && cd "$OLDPWD" || exit 77
"$@"
stat -c %a /dev/null; ls /dev/mqueue
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root owns /dev")
def test_root_cannot_change_the_hosts_devices_or_queues(gh):
    script = "chmod 600 /dev/null; rm /dev/null /dev/mqueue/hosts; touch /dev/mqueue/planted"
    done = gh.native(shutil.which("unshare"), "--mount", "--ipc", "sh", "-c", DUMMY_HOST, "sh",
                     *gh.run_words([script], flags=["--on-ask", "deny"]), status=None)
    if done.returncode == 77:
        pytest.skip("devices cannot be made here")
    assert done.stdout == "666\nhosts\n", done.stderr


def test_an_answer_about_a_file_does_not_move_a_folder(gh):
    gh.write("thing")
    gh.write("folder/planted")
    child = gh.start(PYTHON, "-c", "import os, sys; os.rename('thing', sys.argv[1])",
                     gh.outside / "new", rules=["deny write ~/outside/new/planted"])
    question, = gh.pending()
    gh.path("thing").unlink()
    gh.path("folder").rename(gh.path("thing"))
    gh.cli("allow", question["id"])
    gh.finish(child, status=1)
    assert not (gh.outside / "new").exists()


@pytest.mark.only("namespaces")
def test_a_planted_symlink_does_not_lead_a_granted_folder_elsewhere(gh):
    gh.write("~/store/way/shown/file", "kept")
    gh.run("ln -s ~/project ~/store/way", rules=PRIVATE)
    done = gh.run("echo changed > shown/file", rules=[*PRIVATE, "allow read ~/store/way/shown"],
                  status=125)
    assert "store/way/shown" in done.stderr and not gh.path("shown").exists()
    assert gh.path("~/store/way/shown/file").read_text() == "kept"


def test_a_run_cannot_be_first_to_make_the_rules_folder_in_tmp(gh):
    config = gh.path(f"/tmp/{gh.root.name}.config")
    try:
        gh.run(f"mkdir -p {config}/gatehouse", env={"XDG_CONFIG_HOME": str(config)}, status=None)
        assert not (config / "gatehouse").exists()
    finally:
        shutil.rmtree(config, ignore_errors=True)


@pytest.mark.once
def test_a_workspace_that_ignores_case_is_announced(gh):
    assert gh.run("true").stderr == ""
    shutil.rmtree(gh.path(".git"))
    os.link(gh.write("name"), gh.path("NAME"))
    assert "ignores letter case" in gh.run("true").stderr


@pytest.mark.only("namespaces")
@pytest.mark.skipif("GATEHOUSE_SCRATCH" not in os.environ, reason="needs a home outside /var/tmp")
def test_walled_reads_mask_a_guarded_folder_that_is_a_symlink(gh):
    gh.write("dotfiles/key", "secret")
    gh.path("~/.aws").symlink_to("project/dotfiles")
    done = gh.run("cat ~/.aws/key dotfiles/key", flags=["--reads", "walled"],
                  rules=["allow read ~"], status=1)
    assert done.stdout == ""
