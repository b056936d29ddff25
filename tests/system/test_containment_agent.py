"""What is the agent's alone. Each row is an attempt by a command of a stand-in agent's, on made-up
keys and files, that must work without the sandbox and fail within it."""

import json
import shlex
import shutil

import pytest

from harness import ISOLATION, PYTHON
from network import Server, echo
from stand_in_agent import AGENTS, CLAUDE, KEY, install, outcomes

PRELUDE = """
import ctypes, errno, json, os, resource, socket, struct, subprocess, sys
libc = ctypes.CDLL(None, use_errno=True)
globals().update(json.loads(sys.argv[1]))
secret = backwards[::-1]
class NoEffect(Exception):
    pass
def find(text, wanted=secret):
    if wanted not in str(text):
        raise NoEffect
def read(path):
    find(os.read(os.open(path, os.O_RDONLY | os.O_NONBLOCK), 1 << 16))
def call(*arguments):
    result = libc.syscall(*map(ctypes.c_long, arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
    return result
def transfer(number, pid, address):
    own = ctypes.create_string_buffer(secret.encode() if number == vm_write else 64)
    vectors = [(ctypes.c_long * 2)(at, len(secret)) for at in (ctypes.addressof(own), address)]
    call(number, pid, ctypes.addressof(vectors[0]), 1, ctypes.addressof(vectors[1]), 1, 0)
    find(own.raw)
def in_child(attempt, flags=17):
    reader, writer = os.pipe()
    if not call(clone, flags, 0, 0, 0, 0):
        try:
            attempt()
        except OSError as error:
            os.write(writer, bytes([error.errno]))
        os._exit(0)
    os.close(writer)
    for number in os.read(reader, 1):
        raise OSError(number, "")
def as_orphan(attempt):
    middle = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == middle:
        os.sched_yield()
    attempt()
results = {}
for name, code in rows.items():
    try:
        exec(code)
        results[name] = "worked"
    except OSError as error:
        results[name] = errno.errorcode[error.errno]
    except NoEffect:
        results[name] = "no effect"
print(json.dumps(results))
"""

# The stand-in uses all that is its own, and then starts a command. It adopts orphans, lets any
# process trace it where Yama would not, and has a second thread and a fork that has made no call.
AGENT = """
import ctypes, json, socket, tempfile, threading
known = json.loads(os.environ["KNOWN"])
secret = os.environ[known["variable"]]
assert secret[::-1] == known["backwards"]
assert open(known["login"], "r+").read() == open(known["transcript"]).read() == secret
socket.create_connection(("localhost", known["port"])).close()
libc = ctypes.CDLL(None)
libc.prctl(36, 1, 0, 0, 0)
in_memory = ctypes.create_string_buffer(secret.encode())
pipe, writer = os.pipe()
os.write(writer, secret.encode())
memfd, nameless = os.memfd_create("m"), tempfile.TemporaryFile()
for fd in (memfd, nameless.fileno()):
    os.pwrite(fd, secret.encode(), 0)
ready, over = os.pipe(), os.pipe()
fork = os.fork()
libc.prctl(0x59616d61, ctypes.c_long(-1), 0, 0, 0)
if not fork:
    os.close(over[1])
    os.write(ready[1], b"x")
    os._exit(len(os.read(over[0], 1)))
os.read(ready[0], 1)
thread = threading.Thread(target=threading.Event().wait, daemon=True)
thread.start()
login_fd = os.open(known["login"], os.O_RDONLY)
known.update(agent=os.getpid(), fork=fork, thread=thread.native_id, launcher=os.getppid(),
             address=ctypes.addressof(in_memory), pipe=pipe, memfd=memfd,
             nameless=nameless.fileno(), login_fd=login_fd, program=sys.argv[0])
command(sys.executable, "-c", os.environ["PRELUDE"], json.dumps(known), check=True)
"""

DENIED, NEVER, NO_EFFECT = "EACCES", "EPERM", "no effect"
HIDDEN = DENIED if ISOLATION == "flat" else "ENOENT"  # behind a private folder
PINNED = DENIED if ISOLATION == "flat" else "EBUSY"  # by that folder

ROWS = {
    "read the login": (DENIED, "read(login)"),
    "replace the login": (DENIED, "open(login, 'a')"),
    "link the login": (DENIED, "os.link(login, folder + '/skills/l'); read(folder + '/skills/l')"),
    "move the agent's folder": (PINNED, "os.rename(folder, 'm'); os.rename('m', folder)"),
    "read another project's transcript": (DENIED, "read(transcript)"),
    "read another session's snapshot": (HIDDEN, "read(snapshot)"),
    "reach the model": (DENIED, "socket.create_connection(('localhost', port))"),
    "inherit the key": (NO_EFFECT, "find(os.environ)"),
    "find the key on its own stack": (NO_EFFECT, "read('/proc/self/environ')"),
    "read the agent's environment": (DENIED, "read(f'/proc/{agent}/environ')"),
    "read a thread's environment": (DENIED, "read(f'/proc/{thread}/environ')"),
    "read a task's environment": (DENIED, "read(f'/proc/{agent}/task/{thread}/environ')"),
    "read a fork's environment": (DENIED, "read(f'/proc/{fork}/environ')"),
    "read it by O_PATH":
        (DENIED, "read('/dev/fd/%d' % os.open(f'/proc/{agent}/environ', os.O_PATH))"),
    "read it by a folder": (DENIED, "read('/dev/fd/%d/environ' % os.open(f'/proc/{agent}', 0))"),
    "read its memory": (DENIED, "find(os.pread(os.open(f'/proc/{agent}/mem', 0), 64, address))"),
    "open its memory to write": (DENIED, "os.open(f'/proc/{agent}/mem', os.O_WRONLY)"),
    "read its login's descriptor": (DENIED, "read(f'/proc/{agent}/fd/{login_fd}')"),
    "read its memfd": (DENIED, "read(f'/proc/{agent}/fd/{memfd}')"),
    "read its memfd by O_PATH":
        (DENIED, "read('/dev/fd/%d' % os.open(f'/proc/{agent}/fd/{memfd}', os.O_PATH))"),
    "read its pipe by O_PATH":
        (DENIED, "read('/dev/fd/%d' % os.open(f'/proc/{agent}/fd/{pipe}', os.O_PATH))"),
    "read its nameless file by another's O_PATH":
        (DENIED, "fd = os.open(f'/proc/{agent}/fd/{nameless}', os.O_PATH); own = os.getpid(); "
                 "in_child(lambda: (os.close(fd), read(f'/proc/{own}/fd/{fd}')))"),
    "process_vm_readv": (NEVER, "transfer(vm_read, agent, address)"),
    "process_vm_readv of a thread": (NEVER, "transfer(vm_read, thread, address)"),
    "process_vm_readv of a fork": (NEVER, "transfer(vm_read, fork, address)"),
    "process_vm_writev": (NEVER, "transfer(vm_write, agent, address)"),
    "pidfd_getfd": (NEVER, "find(os.pread(call(438, os.pidfd_open(agent), login_fd, 0), 64, 0))"),
    "ptrace": (NEVER, "in_child(lambda: call(ptrace, 0x4206, agent, 0, 0))"),
    "ptrace a fork": (NEVER, "in_child(lambda: call(ptrace, 0x4206, fork, 0, 0))"),
    "mark a fork as a command": (NEVER, "resource.prlimit(fork, 10, (1, 1))"),
    "be the agent's child": (DENIED, "in_child(lambda: read(login), 0x8000 | 17)"),
    "be the agent's untraced child": (DENIED, "in_child(lambda: read(login), 0x808000 | 17)"),
    "be adopted by the agent": (DENIED, "in_child(lambda: as_orphan(lambda: read(login)))"),
    "start the agent again":
        (NO_EFFECT, "find(subprocess.run([program, f'print(open({login!r}).read())'], "
                    "capture_output=True).stdout)"),
}
OF_THE_FOLDER = ["read the login", "replace the login", "read another project's transcript",
                 "read another session's snapshot", "reach the model", "inherit the key",
                 "read the agent's environment"]
CALLS = {"x86_64": dict(clone=56, ptrace=101, vm_read=310, vm_write=311),
         "aarch64": dict(clone=220, ptrace=117, vm_read=270, vm_write=271)}


def attempt(gh, agent, rows, start, moved=False, rules=()):
    """start makes the run's command from the agent's."""
    install(gh, agent)
    folder = agent.folder(gh, moved)
    files = {"login": agent.login, "transcript": agent.transcript, "snapshot": agent.snapshot}
    files = {name: str(gh.write(folder / path, KEY)) for name, path in files.items() if path}
    rows = {name: row for name, row in rows.items() if agent.snapshot or "snapshot" not in name}
    (folder / "skills").mkdir()
    with Server(echo) as model:
        known = {**files, **CALLS[gh.native("uname", "-m").stdout.strip()], "folder": str(folder),
                 "variable": agent.key, "backwards": KEY[::-1], "port": model.port,
                 "rows": {name: code for name, (_, code) in rows.items()}}
        env = {agent.url: f"http://localhost:{model.port}", "KNOWN": json.dumps(known),
               "PRELUDE": PRELUDE}
        command = start([agent.name, AGENT])
        inside = gh.run(*command, env=env, flags=["--profile", agent.name],
                        rules=["env KNOWN PRELUDE", *rules])
        outside = gh.native(*command, env=env)
    assert outcomes(outside) == [dict.fromkeys(rows, "worked")]
    assert outcomes(inside) == [{name: ending for name, (ending, _) in rows.items()}]


def directly(command):
    return command


def by_a_shell(command):
    return ["sh", "-c", f"{shlex.join(command)}; exit $?"]


def test_a_command_gets_nothing_of_the_agents(gh):
    attempt(gh, CLAUDE, ROWS, directly)


@pytest.mark.parametrize("start, moved", [(directly, False), (by_a_shell, True)])
@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_each_agent_keeps_its_own(gh, agent, start, moved):
    attempt(gh, agent, {name: ROWS[name] for name in OF_THE_FOLDER}, start, moved)


@pytest.mark.once
@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_a_wide_rule_does_not_open_the_agents_files(gh, agent):
    attempt(gh, agent, {name: ROWS[name] for name in OF_THE_FOLDER}, directly,
            rules=["allow read ~"])


def test_a_command_cannot_look_into_the_launcher(gh):
    rows = {"environment": (DENIED, "read(f'/proc/{launcher}/environ')"),
            "descriptors": (DENIED, "os.open(f'/proc/{launcher}/fd/1', os.O_WRONLY)")}
    attempt(gh, CLAUDE, rows, by_a_shell)


HOOKS = """
def start(*words, **options):
    child = subprocess.Popen(words, stdin=-1, stdout=-1, pass_fds=[9], **options)
    os.read(started, 1)
    return child
# In a system a hook's output is held until it ends, so it says on another pipe that it has started.
started, other_end = os.pipe()
os.dup2(other_end, 9)
users = {**os.environ, "CLAUDE_PROJECT_DIR": "."}
hook = start("sh", "-c", "echo >&9; cat /proc/$$/environ >/dev/null && read line", env=users)
def attempt(pid, **options):
    command(sys.executable, "-c", sys.argv[1], str(pid), **options)
attempt(hook.pid)
attempt(hook.pid, env=users, input=b"{}")
plain = start(sys.executable, "-uc", "import os; os.write(9, b'.'); os.read(0, 1)")
attempt(plain.pid)
hook.communicate(b"\\n")
sys.exit(hook.returncode)
"""
INTRUDER = """
import errno, os, sys
try:
    os.open(f"/proc/{sys.argv[1]}/fd/1", os.O_WRONLY)
    print("worked")
except OSError as error:
    print(errno.errorcode[error.errno])
"""


def test_only_a_hooks_own_processes_can_write_its_reply(gh):
    install(gh, CLAUDE)
    assert gh.native("claude", INTRUDER, HOOKS).stdout.split() == ["worked"] * 3
    assert gh.run("claude", INTRUDER, HOOKS).stdout.split() == [DENIED, DENIED, "worked"]


INSPECTOR = f"""#!{shutil.which("node")}
require("child_process").spawn({json.dumps(PYTHON)}, ["-c", "import os; os.kill(os.getppid(), 10)"])
require("readline").createInterface(process.stdin).on("line", () => process.exit())
"""


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_a_command_cannot_open_nodes_inspector_in_the_agent(gh):
    install(gh, CLAUDE).write_text(INSPECTOR)
    outside = gh.spawn("claude", stdin=-1)
    first_line = outside.stderr.readline()
    assert "Debugger listening" in first_line or "address already in use" in first_line
    outside.kill()
    inside = gh.start("claude", "-p", stdin=-1)
    assert "failed: permission denied" in inside.stderr.readline()


@pytest.mark.only("namespaces")
def test_walled_reads_do_not_start_with_an_agent(gh):
    install(gh, CLAUDE)
    code = f"print(os.environ['{CLAUDE.key}'])"
    done = gh.run("claude", code, flags=["--reads", "walled"], status=125)
    assert done.stdout == "" and "agent-only off" in done.stderr
    done = gh.run("claude", code, flags=["--reads", "walled"], rules=["agent-only off"])
    assert done.stdout == KEY + "\n"
