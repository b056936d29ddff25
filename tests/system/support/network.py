"""Servers for the network tests, and a network of their own to put them in."""

import contextlib
import os
import socket
import struct
import subprocess
import sys
import textwrap
import threading

import pytest

from harness import PYTHON, TIMEOUT

PRELUDE = """
import errno, os, select, signal, socket, sys, time
def failure(action):
    try:
        action()
    except OSError as error:
        return errno.errorcode.get(error.errno, repr(error))
def everything(stream):
    return b"".join(iter(lambda: stream.recv(1 << 20), b""))
"""


def script(text):
    """The command for a Python client, with a few helpers."""
    return [PYTHON, "-SIc", PRELUDE + textwrap.dedent(text)]


def named(name, address="127.0.0.1"):
    """Rules that allow a name, and place it."""
    return [f"host {name} {address}", f"allow connect {name}"]


def connects(gh):
    return [event for event in gh.log() if event.get("kind") == "connect"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def read_until(stream, end):
    data = b""
    while not data.endswith(end) and (byte := stream.recv(1)):
        data += byte
    return data


def everything(stream):
    return b"".join(iter(lambda: stream.recv(1 << 20), b""))


def echo(stream):
    while data := stream.recv(1 << 20):
        stream.sendall(data)


def greet(stream):
    stream.sendall(b"hello\n")


def reset(stream):
    stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


class Server:
    """Calls handle, in a thread, with each connection."""

    def __init__(self, handle, listener=None):
        self.listener = listener or socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port = self.listener.getsockname()[1]
        self.visits = 0
        threading.Thread(target=self._accept, args=[handle], daemon=True).start()

    def _accept(self, handle):
        def serve(stream):
            with stream, contextlib.suppress(OSError):
                handle(stream)

        with contextlib.suppress(OSError):
            while True:
                stream, _ = self.listener.accept()
                self.visits += 1
                threading.Thread(target=serve, args=[stream], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


class Web(Server):
    """Answers each HTTP request with "ok", and keeps the heads that it saw."""

    def __init__(self, listener=None, tls=None):
        self.heads = []
        self.tls = tls
        super().__init__(self._handle, listener)

    def _handle(self, stream):
        with self.tls.wrap_socket(stream, server_side=True) if self.tls else stream as stream:
            while (head := read_until(stream, b"\r\n\r\n")).endswith(b"\r\n\r\n"):
                self.heads.append(head.decode())
                stream.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")


class Island:
    """Namespaces with their own /etc/hosts, where 198.51.100.0/24 stands for the internet and
    203.0.113.1 is the machine's own address. From now on the world's runs start there."""

    def __init__(self, gh, hosts=""):
        files = {"hosts": hosts, "resolv.conf": "nameserver 198.51.100.53\n",
                 "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n"}
        mounts = [f"mount --bind {gh.write(f'~/island/{name}', text)} /etc/{name}"
                  for name, text in files.items()]
        steps = [*mounts, "ip link set lo up", "ip address add 203.0.113.1/32 dev lo",
                 "ip route add local 198.51.100.0/24 dev lo",
                 "ip route add local 10.0.0.0/8 dev lo",
                 "echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start", "echo ready", "exec cat"]
        if gh.native("unshare", "--user", "true", status=None).returncode != 0:
            pytest.skip("no user namespace can be made here")
        holder = gh.spawn("unshare", "--map-current-user", "--keep-caps", "--mount", "--net",
                          "sh", "-ec", "\n".join(steps), stdin=-1,
                          env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})
        assert holder.stdout.readline() == "ready\n", holder.stderr.read()
        self.gh = gh
        self.enter = ["nsenter", "--preserve-credentials", "-U", "-m", "-n", "-t", holder.pid]
        plain = gh.run_words
        gh.run_words = lambda *given: [*self.enter, "env", "-C", gh.project, *plain(*given)]

    def bound(self, address, port, kind=socket.SOCK_STREAM):
        """A socket of the island; a stream one listens."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.gh.native(*self.enter, sys.executable, "-SIc", textwrap.dedent(f"""
                import socket
                made = socket.socket(type={int(kind)})
                made.bind(({address!r}, {port}))
                socket.send_fds(socket.socket(fileno=0), [b"."], [made.fileno()])
                """), stdin=theirs)
            ours.settimeout(TIMEOUT)
            made = socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])
        if kind == socket.SOCK_STREAM:
            made.listen()
        return made


def ssh_server(gh, host_key, authorized_keys):
    """A real sshd. Its sessions get the test's home, and so none of the user's own settings."""
    if os.getuid() == 0 and not os.path.isdir("/run/sshd"):
        pytest.skip("as root, sshd needs /run/sshd")
    sshd = ["/usr/sbin/sshd", "-i", "-e", "-f", "/dev/null", "-h", host_key,
            "-o", f"AuthorizedKeysFile={authorized_keys}", "-o", "StrictModes=no",
            "-o", "PermitUserRC=no", "-o", f"SetEnv=HOME={gh.home}"]
    return Server(lambda stream: subprocess.run(sshd, stdin=stream, stdout=stream))
