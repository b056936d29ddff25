"""One queue over several machines. The other machine is a second home on this one."""

import json
import os
import pwd
import re
import shlex
import signal
import socket

import pytest

import harness
from harness import BUILD, PYTHON, until
from queueing import Asker, children, cursor_on, dashboard, dashboard_pid, waiting, written

pytestmark = pytest.mark.once


@pytest.fixture
def far():
    world = harness.World()
    yield world
    world.close()


def environment(world):
    return [f"{name}={world.env[name]}" for name in ("HOME", "XDG_RUNTIME_DIR", "PATH")]


class Sshd:
    """A real sshd on loopback, for this user alone, whose sessions get the far world."""

    def __init__(self, gh, far, passphrase=""):
        self.gh = gh
        root = gh.root
        for key, phrase in ("host_key", ""), ("user_key", passphrase):
            gh.native("ssh-keygen", "-qt", "ed25519", "-a1", "-N", phrase, "-f", root / key)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        (root / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {root}/host_key\nPidFile none\n"
            f"AuthorizedKeysFile {root}/user_key.pub\nStrictModes no\nUsePAM no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            f"PermitUserRC no\nSetEnv HOME={far.home}\n"
            f"ForceCommand exec env {' '.join(environment(far))} sh -c \"$SSH_ORIGINAL_COMMAND\"\n")
        (root / "known").write_text(f"far {(root / 'host_key.pub').read_text()}")
        (root / "ssh_config").write_text(
            f"HostName 127.0.0.1\nPort {port}\nUser {pwd.getpwuid(os.getuid()).pw_name}\n"
            f"IdentityFile {root}/user_key\nIdentitiesOnly yes\nHostKeyAlias far\n"
            f"UserKnownHostsFile {root}/known\nKexAlgorithms curve25519-sha256\n")
        self.command = f"ssh -F {root}/ssh_config far"
        self.start()

    def start(self):
        command = ["/usr/sbin/sshd", "-D", "-e", "-f", self.gh.root / "sshd_config"]
        if os.getuid() == 0:
            # As root it wants an empty /run/sshd, which it gets in a mount namespace of its own.
            command = ["unshare", "--mount", "sh", "-c",
                       'mount -t tmpfs none /run && mkdir -m 755 /run/sshd && exec "$@"', "sh",
                       *command]
        self.server = self.gh.spawn(*command)
        assert "Server listening" in self.server.stderr.readline()

    def kill(self):
        """The listener, and the sessions that it has started."""
        doomed = [self.server.pid]
        for pid in doomed:
            doomed += children(pid)
        for pid in doomed:
            os.kill(pid, signal.SIGKILL)
        self.server.wait()


def test_a_request_is_answered_through_sshd_and_the_link_may_die(gh, far):
    sshd = Sshd(gh, far)
    Asker(gh).write("near/file")
    asker = Asker(far)
    asker.write("first/file", "second/file")
    assert gh.pending()[0]["id"] == far.pending()[0]["id"]
    screen = dashboard(gh, "--remote", sshd.command)
    screen.wait("Queue 3", "web@far")
    screen.keys("j")
    screen.wait(cursor_on("first/file"), "a allow 1")
    screen.keys("a")
    written(far, "first/file")
    assert waiting(gh) == ["near/file"]

    sshd.kill()
    screen.wait("far LINK DOWN", "Queue 1")
    asker.write("third/file")
    sshd.start()
    screen.wait("Queue 3", "third/file")
    screen.keys("G")
    screen.wait(cursor_on("third/file"), "a allow 1")
    screen.keys("a")
    written(far, "third/file")
    screen.keys("e", "M")
    screen.wait("Events on far", "first/file")


def test_ssh_asks_for_a_passphrase_only_when_given_the_terminal(gh, far):
    sshd = Sshd(gh, far, passphrase="sesame")
    Asker(far).write("first/file")
    screen = dashboard(gh, "--remote", sshd.command)
    assert "passphrase" not in screen.wait("LINK DOWN", "publickey", "L log in")
    screen.keys("L")
    screen.wait("Enter passphrase")
    screen.type("sesame\r")
    screen.wait(cursor_on("first/file"), "web@far")


def test_a_shell_is_opened_through_sshd(gh, far):
    Asker(far)
    screen = dashboard(gh, "--remote", Sshd(gh, far).command)
    screen.wait("web@far")
    screen.keys("2", "!")
    screen.wait(re.compile(r"^[$#]", re.M))
    screen.type("touch inside; exit 3\r")
    screen.wait("Timeline", "The shell ended with status 3")
    assert far.path("inside").exists()


def test_a_machine_without_gatehouse_says_so(gh):
    screen = dashboard(gh, "--remote", "PATH=/nowhere")
    screen.wait("LINK DOWN", "gatehouse: not found")
    screen.keys("e", "M")
    screen.wait("The link is down")


def test_a_remote_run_shows_its_screen(gh, far):
    far.native(*far.run_words(["echo far away; sleep 1000"], flags=["--detach", "--name", "web"]))
    try:
        screen = dashboard(gh, "--remote", "echo -n motd; env " + shlex.join(environment(far)))
        screen.wait("working")
        screen.keys("2", "s")
        screen.wait("│far away")
    finally:
        far.cli("stop", "web")


def test_a_login_with_another_runtime_folder_sees_a_run_start(gh, far):
    Asker(far).write("first/file")
    login = [*environment(far), f"XDG_RUNTIME_DIR={far.root}/login"]
    screen = dashboard(gh, "--remote", "env " + shlex.join(login))
    screen.wait("Queue 1", "first/file")
    Asker(far, "api").write("second/file")
    screen.wait("Queue 2", "second/file")


def test_a_malformed_hub_harms_neither_the_screen_nor_other_machines(gh):
    nasty = "\033]2;owned\007\033[2J\u202e"
    huge = 2**63 - 1
    run = {"name": nasty, "command": 7, "home": nasty, "workspace": "/", "started_ms": -huge,
           "waiting": huge, "bytes_in": huge, "bytes_out": huge, "ports": [{}, 1] * 99}
    request = {"id": 1, "kind": nasty, "target": "far" + nasty, "asked_ms": huge, "argv": 3,
               "ancestry": [None, {"argv": [nasty, 1]}], "patterns": [1], "suggested": -huge}
    messages = [{"event": "hello", "v": 1, "now_ms": huge},
                {"event": "status", "from": 1, "run": run},
                {"event": "gone", "from": 1, "id": 1},
                {"event": "notice", "from": 1, "text": nasty * 999},
                {"event": "activity", "rows": [1, None, {"time_ms": huge, "target": nasty}]},
                {"tag": 1, "ok": True, "count": huge},
                {"event": "request", "from": 1, "request": request}]
    gh.write("hub.py", f"""
import sys
print("\\n".join({[json.dumps(message) for message in messages[:-1]]!r}))
print("[" * 100000, "x" * 20_000_000, '{{"a":[' + "{{}}," * 900000 + "1]}}", sep="\\n")
print({json.dumps(messages[-1])!r}, flush=True)
print({nasty!r}, file=sys.stderr)
sys.stdin.read()
""")
    Asker(gh).write("near/file")
    screen = dashboard(gh, "--remote", f"{PYTHON} hub.py")
    screen.wait("Queue 2", "near/file", r"far\x1b]2;owned")
    for key, shown in ("G", "saw it"), ("Enter", "Request #"), ("q", "saw it"), ("2", "Timeline"):
        screen.keys(key)
        screen.wait(shown)
    assert screen.fact("pane_title") == "(2 waiting) gatehouse"
    with open(f"/proc/{dashboard_pid(screen)}/status") as status:
        assert int(dict(line.split(":", 1) for line in status)["VmHWM"].split()[0]) < 150_000
    assert waiting(gh) == ["near/file"]


def test_serve_refuses_what_it_does_not_understand(gh):
    hub = gh.spawn(BUILD / "gatehouse", "serve", stdin=-1)
    hub.stdin.write('junk\n{"v":2,"tag":1}\n{"v":1,"tag":2,"op":"fly"}\n'
                    '{"v":1,"tag":3,"op":"stop","to":9}\n{"v":1,"tag":4,"op":"ping"}\n')
    hub.stdin.flush()
    replies = []
    while len(replies) < 5:
        message = json.loads(hub.stdout.readline().strip() or "{}")
        replies += [(message["tag"], message["ok"])] if "ok" in message else []
    assert replies == [(0, False), (1, False), (2, False), (3, False), (4, True)]
    hub.stdin.close()
    assert until(lambda: hub.poll() is not None) and hub.returncode == 0
