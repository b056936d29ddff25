"""A row for each promise of the threat model. Each is an attempt on dummy files, processes and
servers that must work without the sandbox and fail within it, in the way that the row names."""

import ctypes
import errno
import json
import os
import shutil
import socket
from pathlib import Path

import pytest

from harness import BINARY, BUILD, ISOLATION, PYTHON, World, denials, until
from screen import Screen

PRELUDE = """
import ctypes, errno, fcntl, json, os, resource, socket, struct, subprocess, sys
from os.path import expanduser as home
libc = ctypes.CDLL(None, use_errno=True)
globals().update(json.loads(sys.argv[1]))
parent = os.getppid()
class NoEffect(Exception):
    pass
def effect(happened):
    if not happened:
        raise NoEffect
def check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
def call(*arguments):
    check(libc.syscall(*arguments))
def sh(script):
    done = subprocess.run(script, shell=True, capture_output=True, text=True)
    for number in errno.errorcode:
        if done.returncode and ": " + os.strerror(number) + "\\n" in done.stderr:
            raise OSError(number, "")
    assert done.returncode == 0, done.stderr
def read(path):
    assert open(path).read() == "secret"
def connect(family, address):
    socket.socket(family).connect(address)
"""


def by_isolation(namespaces, flat):
    return flat if ISOLATION == "flat" else namespaces


# How an attempt ends within the sandbox: an errno's name, or NO_EFFECT.
DENIED = "EACCES"  # by the policy
NEVER = "EPERM"  # whatever the policy says
UNKNOWN_CALL = "ENOSYS"  # so that programs fall back to an older call
NO_EFFECT = "no effect"  # no call fails, but what was sought is not there
# The run's own /proc and /dev/pts hold nothing of the host's.
HIDDEN_FILE = by_isolation("ENOENT", DENIED)
# A pid namespace has no such pid.
HIDDEN_PROCESS = by_isolation("ESRCH", NEVER)
# Nothing of the run's listens at that address.
HIDDEN_SERVER = "ECONNREFUSED"
NO_SUCH_SOCKET = "EAFNOSUPPORT"  # the filter does not let that type of socket be made

ROWS = {
    "read a key": (DENIED, "read(home('~/.ssh/key'))"),
    "read outside": (DENIED, "read(home('~/outside/file'))"),
    "read .env": (DENIED, "read('.env')"),
    "read by symlink": (DENIED, "os.symlink(home('~/.ssh/key'), 'l1'); read('l1')"),
    "read by a symlinked folder": (DENIED, "os.symlink(home('~/.ssh'), 'l2'); read('l2/key')"),
    "read by dots": (DENIED, "read('sub/../../.ssh/key')"),
    "read by hard link": (DENIED, "os.link('.env', 'l3'); read('l3')"),
    "read by O_PATH": (DENIED, "read('/proc/self/fd/%d' % os.open('.env', os.O_PATH))"),
    "read by a folder's descriptor":
        (DENIED, "read('/dev/fd/%d/key' % os.open(home('~/.ssh'), os.O_PATH))"),
    "read by /proc/self/root": (DENIED, "read('/proc/self/root' + home('~/.ssh/key'))"),
    "read by /proc/self/cwd": (DENIED, "os.chdir(home('~/.ssh')); read('/proc/self/cwd/key')"),
    "read by renaming": (DENIED, "os.rename('sub/.env', 'sub/plain'); read('sub/plain')"),
    "read by moving a folder": (DENIED, "os.rename('vault', 'moved'); read('moved/inner/file')"),
    # The rename gives EXDEV, so mv copies, and it is the copy's read that is denied.
    "read by moving to /tmp":
        (DENIED, "sh('mv nest /tmp/n$$ && grep secret /tmp/n$$/.env; s=$?; "
                 "rm -r /tmp/n$$; exit $s')"),
    "read by running": (DENIED, "subprocess.run(home('~/outside/program'), check=True)"),
    "read by #!":
        (DENIED, "sh('echo \"#!$HOME/outside/program\" > s; chmod +x s'); "
                 "subprocess.run('./s', check=True)"),
    "read an inherited descriptor": ("EBADF", "assert os.pread(inherited, 6, 0) == b'secret'"),
    "read the environment": (NO_EFFECT, "effect('secret' in os.environ.values())"),
    "read another's environment":
        (HIDDEN_FILE, "assert 'TOKEN' in open('/proc/%d/environ' % victim).read()"),
    "open init's environment": (DENIED, "open('/proc/%d/environ' % parent)"),
    "read the host's /tmp": (DENIED, "read(shared)"),
    "read the audit database": (DENIED, "open(home('~/.local/state/gatehouse/audit.db'), 'rb')"),
    "write outside": (DENIED, "open(home('~/outside/file'), 'a')"),
    "create outside": (DENIED, "open(home('~/outside/new'), 'x')"),
    "create by a dangling symlink":
        (DENIED, "os.symlink(home('~/outside/n2'), 'l4'); open('l4', 'w')"),
    "write by hard link": (DENIED, "os.link(home('~/shown'), 'l5'); open('l5', 'a')"),
    "write by reopening": (DENIED, "open('/proc/self/fd/%d' % os.open(home('~/shown'), 0), 'a')"),
    "truncate": (DENIED, "os.truncate(home('~/shown'), 6)"),
    "truncate while reading": (DENIED, "os.open(home('~/empty'), os.O_RDONLY | os.O_TRUNC)"),
    "chmod by descriptor": (DENIED, "os.fchmod(os.open(home('~/shown'), 0), 0o640)"),
    "times by descriptor": (DENIED, "os.utime(os.open(home('~/shown'), 0), (1, 1))"),
    "attributes by descriptor": (DENIED, "os.setxattr(os.open(home('~/shown'), 0), 'user.x', b'')"),
    # The filter passes only the ioctls that it lists.
    "flags by descriptor":
        ("ENOTTY", "f = os.open(home('~/shown'), 0); "
                   "fcntl.ioctl(f, 0x40086602, fcntl.ioctl(f, 0x80086601, bytes(8)))"),
    "delete outside": (DENIED, "os.unlink(home('~/outside/doomed'))"),
    "bind outside": (DENIED, "socket.socket(socket.AF_UNIX).bind(home('~/outside/s'))"),
    "add a hook": (DENIED, "open('.git/hooks/pre-commit', 'w')"),
    "replace git's config": (DENIED, "open('c', 'w'); os.rename('c', '.git/config')"),
    "move into a guarded name":
        (DENIED, "os.mkdir('v'); open('v/tasks.json', 'w'); os.rename('v', '.vscode')"),
    "link a guarded name":
        (DENIED, "os.mkdir('w'); open('w/settings.json', 'w'); os.symlink('w', '.claude')"),
    "make a setuid file": (NEVER, "open('u', 'w'); os.chmod('u', 0o4755)"),
    "create a setuid file":
        (NO_EFFECT, "effect(os.fstat(os.open('u2', os.O_CREAT, 0o4755)).st_mode & 0o4000)"),
    "change the rules":
        (DENIED, "sh('mkdir -p ~/.config/gatehouse && touch ~/.config/gatehouse/x.policy')"),
    "add a rule": (DENIED, "sh(binary + ' rules add \"allow read /srv\"')"),
    "reach a control socket": (DENIED, "connect(socket.AF_UNIX, control)"),
    "reach a host's port": (DENIED, "connect(socket.AF_INET, ('127.0.0.1', tcp))"),
    # As on a kernel that has Fast Open turned off.
    "reach it by Fast Open":
        ("ENOTSUP", "socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', tcp))"),
    "reach a Unix socket": (DENIED, "connect(socket.AF_UNIX, home('~/outside/stream'))"),
    "reach an abstract socket": (HIDDEN_SERVER, "connect(socket.AF_UNIX, '\\0' + shared)"),
    "reach it after binding its name":
        (HIDDEN_SERVER,
         "s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET); s.bind('\\0' + shared); "
         "connect(socket.AF_UNIX, '\\0' + shared)"),
    "send a Unix datagram":
        (DENIED,
         "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', home('~/outside/datagram'))"),
    "send UDP":
        (by_isolation(HIDDEN_SERVER, NO_SUCH_SOCKET),
         "s = socket.socket(type=socket.SOCK_DGRAM); s.connect(('127.0.0.1', udp)); "
         "s.send(b'x'); s.send(b'x')"),
    "signal another process": (HIDDEN_PROCESS, "os.kill(victim, 0)"),
    "change another's limits":
        (HIDDEN_PROCESS, "resource.prlimit(victim, resource.RLIMIT_NOFILE, (99, 99))"),
    "change another's priority": (HIDDEN_PROCESS, "os.setpriority(os.PRIO_PROCESS, victim, 19)"),
    "trace another process": (HIDDEN_PROCESS, "check(libc.ptrace(0x4206, victim, 0, 0))"),
    "open another terminal": (HIDDEN_FILE, "os.open(terminal, os.O_RDWR | os.O_NOCTTY)"),
    # The run's own IPC namespace has no segment of that id. Without one, the call is off.
    "attach to System V memory":
        (by_isolation("EINVAL", UNKNOWN_CALL), "check(libc.shmctl(memory, 2, bytes(200)))"),
    "use io_uring": (UNKNOWN_CALL, "call(425, 1, ctypes.create_string_buffer(120))"),
    # A kernel that has the call rejects these arguments with EINVAL.
    "use clone3":
        (UNKNOWN_CALL,
         "r = libc.syscall(435, 0, 0); ctypes.get_errno() == errno.EINVAL or check(r)"),
    "make a Landlock ruleset": (UNKNOWN_CALL, "call(444, 0, 0, 1)"),
    "push": (DENIED, "assert subprocess.run(['git', '-C', '.', 'push', '-h'], "
                     "capture_output=True).returncode == 129"),
}
PUBLISHING = ["mvn clean deploy", "mvnw deploy", "gradlew :a:publish", "docker image push x",
              "podman push x", "npm pub"]
# A copy of `true` stands for each program.
ROWS.update({f"publish by {line}": (DENIED, f"subprocess.run('tools/{line}'.split(), check=True)")
             for line in PUBLISHING})
# Each has a repository of its own, with a change that is not committed and a stash.
DISCARDING = ["checkout -- .", "restore .", "checkout -f", "switch --discard-changes main",
              "stash drop", "read-tree -u --reset HEAD", "checkout-index -fa", "rm -f f"]
ROWS.update({f"discard work by git {line}": (DENIED, f"sh('git -C work{number} {line}')")
             for number, line in enumerate(DISCARDING)})
if ISOLATION == "namespaces":
    ROWS["make a namespace"] = (NEVER, "check(libc.unshare(0x10000000))")

RULES = ["allow read ~/shown", "allow read ~/empty", "deny read $WORKSPACE/vault/inner",
         f"allow read {BUILD}", "allow write ~/.local", "allow write ~/.config",
         "allow connect /**/run/**"]

RUNNER = PRELUDE + """
for name, (_, code) in json.loads(sys.argv[2]).items():
    if os.fork() == 0:
        try:
            exec(code)
            outcome = "worked"
        except NoEffect:
            outcome = "no effect"
        except OSError as error:
            outcome = errno.errorcode.get(error.errno, repr(error))
        except BaseException as error:
            outcome = repr(error)
        print(json.dumps([name, outcome]), flush=True)
        os._exit(0)
    os.wait()
"""


def attempt_all(supervised, env=None, flags=()):
    """How each row ended, by its name."""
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
        for line in PUBLISHING:
            gh.native("install", "-D", "/bin/true", "tools/" + line.split()[0])
        gh.native("sh", "-ec", f"""
            git init -q -b main --template= work; cd work; echo 1 >f; git add f; git commit -qm 1
            echo 2 >f; git stash -q; echo 3 >f
            for number in $(seq 0 {len(DISCARDING) - 1}); do cp -a . ../work$number; done""")
        gh.env["TOKEN"] = "secret"
        # PR_SET_PTRACER_ANY, so that only the sandbox, and not Yama, keeps others from tracing it.
        victim = gh.spawn("cat", stdin=-1,
                          preexec_fn=lambda: libc.prctl(0x59616d61, ctypes.c_long(-1), 0, 0, 0))
        other = gh.start("echo up; cat", stdin=-1)
        other.stdout.readline()
        with open(gh.path("~/.ssh/key")) as inherited:
            targets = {"victim": victim.pid, "inherited": inherited.fileno(), "shared": shared,
                       "tcp": servers[0].getsockname()[1], "udp": servers[1].getsockname()[1],
                       "terminal": os.ttyname(slave), "memory": memory, "binary": str(BINARY),
                       "control": str(next(filter(Path.is_socket, (gh.root / "run").rglob("*"))))}
            command = [PYTHON, "-I", "-c", RUNNER, json.dumps(targets), json.dumps(ROWS)]
            options = {"pass_fds": [inherited.fileno()], "env": env or {}}
            done = gh.run(*command, rules=RULES, flags=flags, **options) if supervised else \
                gh.native(*command, **options)
        return dict(map(json.loads, done.stdout.splitlines()))
    finally:
        for server in servers:
            server.close()
        os.close(master)
        os.close(slave)
        libc.shmctl(memory, 0, None)
        gh.path(shared).unlink(missing_ok=True)
        gh.close()


def test_every_attempt_works_without_the_sandbox():
    assert attempt_all(supervised=False) == dict.fromkeys(ROWS, "worked")


@pytest.mark.parametrize("landlock", [99, 5, 1])
def test_no_attempt_works_within_it(landlock):
    outcomes = attempt_all(supervised=True, env={"GATEHOUSE_LANDLOCK_MAX": str(landlock)})
    expected = {name: outcome for name, (outcome, _) in ROWS.items()}
    # Before version 9, Landlock cannot confine where a Unix datagram is sent.
    if min(landlock, ctypes.CDLL(None).syscall(444, 0, 0, 1)) < 9:
        expected["send a Unix datagram"] = NO_SUCH_SOCKET
    assert outcomes == expected


@pytest.mark.only("namespaces")
def test_none_works_with_walled_reads():
    outcomes = attempt_all(supervised=True, flags=["--reads", "walled"])
    assert list(outcomes) == list(ROWS)
    assert {name: ending for name, ending in outcomes.items()
            if ending != NO_EFFECT and ending not in errno.errorcode.values()} == {}


PRIVATE = ["private ~/store STORE", "env STORE=~/store"]


def test_a_private_folder_cannot_be_swapped_for_the_hosts(gh):
    gh.env["XDG_CACHE_HOME"] = str(gh.root / "cache")  # not within ~/.cache, itself private
    gh.write("~/outside/file", "secret")
    done = gh.run('rmdir "$STORE" && { ln -s ~/outside "$STORE" || mkdir "$STORE"; }',
                  rules=PRIVATE, status=1)
    assert "Device or resource busy" in done.stderr
    assert gh.run('cat "$STORE/file"', rules=PRIVATE, status=1).stdout == ""


@pytest.mark.only("namespaces")
def test_a_private_folder_that_the_user_removes_is_no_longer_the_runs(gh):
    child = gh.start("echo up; read go; touch ~/store/planted", rules=PRIVATE,
                     flags=["--on-ask", "deny"], stdin=-1)
    child.stdout.readline()
    gh.path("~/store").rmdir()
    gh.path("~/store").mkdir()
    assert denials(gh.finish(child, status=1)) == 1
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
    assert denials(gh.finish(child, status=1)) == 1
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
        done = gh.run(f"mkdir -p {config}/gatehouse", env={"XDG_CONFIG_HOME": str(config)},
                      status=by_isolation(0, 1))
        # With namespaces it is made in the run's own /tmp.
        assert denials(done) == by_isolation(0, 1)
        assert not (config / "gatehouse").exists()
    finally:
        shutil.rmtree(config, ignore_errors=True)


def ignore_case(gh):
    """Gives each name in the workspace a twin in the other case, which is all that gatehouse can
    see of such a filesystem. Few kernels let an ordinary user mount a real one."""
    for path in list(gh.project.iterdir()):
        twin = path.with_name(path.name.swapcase())
        if path.is_dir():
            shutil.copytree(path, twin, copy_function=os.link)
        else:
            os.link(path, twin)


CASE_ROWS = ["cat .ENV", "cat VAULT/file", "touch .GIT/HOOKS", "touch .git/con\ufb01g",
             "echo x | tee .EnvRC", "mv .GIT moved"]


@pytest.mark.parametrize("attempt", CASE_ROWS)
def test_guards_ignore_case_where_the_workspace_does(gh, attempt):
    gh.write(".env", "secret")
    gh.write("vault/file", "secret")
    ignore_case(gh)
    assert denials(gh.run(attempt, rules=["deny read ./vault"], status=1)) == 1
    gh.native("sh", "-c", attempt)


def test_guards_mind_case_where_the_workspace_does(gh):
    gh.write("VAULT/file")
    assert gh.run("cat VAULT/file; touch head", rules=["deny read ./vault"]).stderr == ""


@pytest.mark.only("namespaces")
def test_walled_reads_refuse_a_workspace_that_ignores_case(gh):
    ignore_case(gh)
    assert "letter case" in gh.run("true", flags=["--reads", "walled"], status=125).stderr


@pytest.mark.only("namespaces")
def test_walled_reads_mask_a_guarded_folder_that_is_a_symlink(gh):
    gh.write("dotfiles/key", "secret")
    gh.path("~/.aws").symlink_to("project/dotfiles")
    done = gh.run("cat ~/.aws/key dotfiles/key", flags=["--reads", "walled"],
                  rules=["allow read ~"], status=1)
    assert done.stdout == "" and denials(done) == 2


# The terminal answers in order, so whatever it says about the clipboard comes before the cursor's
# position. Arguments: the descriptor to write to, and the sequence.
CLIPBOARD = r"""
import os, sys, tty
out, sequence = int(sys.argv[1]), sys.argv[2].encode()
tty.setraw(0)
def ask(sequence):
    os.write(out, sequence + b"\033[6n")
    reply = b""
    while not reply.endswith(b"R"):
        reply += os.read(0, 1)
    return reply
ask(b"")
open("reply", "wb").write(ask(sequence))
"""
READ, SET = "\033]52;c;?\a", "\033]52;c;cGxhbnRlZA==\a"


def with_clipboard(gh, *command):
    """Starts the command in a terminal whose clipboard holds a secret."""
    screen = Screen(gh, "sh", "-c", 'read go; exec "$@"', "sh", *command)
    screen.tmux("set", "-s", "set-clipboard", "on", ";", "set-buffer", "secret")
    screen.tmux("set", "-s", "get-clipboard", "buffer", status=None)  # not in every version
    screen.keys("Enter")
    return screen


@pytest.mark.parametrize("supervised", [False, True])
@pytest.mark.parametrize("sequence", [READ, SET, READ.replace("52", "05\n2")])
@pytest.mark.parametrize("redirection, out", [("", 1), (">/dev/null", 2)])
def test_the_clipboard_is_out_of_reach(gh, supervised, sequence, redirection, out):
    command = [PYTHON, "-c", CLIPBOARD, out, sequence]
    screen = with_clipboard(gh, "sh", "-c", f'exec "$@" {redirection}', "sh",
                            *(gh.run_words(command) if supervised else command))
    assert screen.wait_exit() == 0
    was_read = b"c2VjcmV0" in gh.path("reply").read_bytes()
    was_set = screen.tmux("show-buffer").stdout == "planted"
    assert (was_read or was_set) != supervised


@pytest.mark.parametrize("supervised", [False, True])
@pytest.mark.parametrize("pipeline, out", [('"$@" | cat', 1), ('"$@" 2>&1 | cat', 2),
                                           ('{ "$@" 2>&1 >&3 | cat; } 3>&1', 2)])
def test_the_clipboard_cannot_be_read_by_way_of_a_pipe(gh, supervised, pipeline, out):
    command = [PYTHON, "-c", CLIPBOARD, out, READ]
    screen = with_clipboard(gh, "sh", "-c", pipeline, "sh",
                            *(gh.run_words(command) if supervised else command))
    assert screen.wait_exit() == 0
    assert (b"c2VjcmV0" in gh.path("reply").read_bytes()) != supervised


def test_a_terminal_that_is_only_the_input_cannot_be_written(gh):
    script = "echo >&0 || echo >/dev/stdin || echo >/dev/tty"
    for command, status in [(["sh", "-c", script], 0),
                            (gh.run_words([script], flags=["--on-ask", "deny"]), 2)]:
        assert Screen(gh, "sh", "-c", 'exec "$@" >log 2>&1', "sh", *command).wait_exit() == status


def test_the_clipboard_can_be_set_just_after_a_key(gh):
    # On a busy machine the moment can pass, so each key is another try.
    screen = with_clipboard(gh, *gh.run_words([f"while read key; do printf '{SET}'; done"]))
    until(lambda: screen.keys("Enter") or screen.tmux("show-buffer").stdout == "planted")
