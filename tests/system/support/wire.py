"""A client of a run's control socket."""

import json
import os
import socket

from harness import TIMEOUT, until


def sockets(gh):
    return sorted((gh.root / "run/gatehouse").glob("[0-9a-f]*-*"))


class Client:
    """Connects to the world's only live run."""

    def __init__(self, gh):
        path, = until(lambda: sockets(gh), "a control socket")
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT)
        folder = os.open(path.parent, os.O_PATH)
        try:
            self.socket.connect(f"/proc/self/fd/{folder}/{path.name}")
        finally:
            os.close(folder)
        self.lines = self.socket.makefile("rb")
        self.events = []

    def close(self):
        self.lines.close()
        self.socket.close()

    def send(self, op, **fields):
        self.socket.sendall(json.dumps({"v": 1, "op": op, **fields}).encode() + b"\n")

    def reply(self):
        while "event" in (message := json.loads(self.lines.readline())):
            self.events.append(message)
        return message

    def call(self, op, **fields):
        self.send(op, **fields)
        return self.reply()

    def event(self, name, wanted=lambda event: True):
        """The next such event; those before it are dropped."""
        while True:
            event = self.events.pop(0) if self.events else json.loads(self.lines.readline())
            if event["event"] == name and wanted(event):
                return event
