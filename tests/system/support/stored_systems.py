"""Small systems that take no time to make, and a look at how they are stored."""

import functools
import hashlib
import json
import re
import shutil
import subprocess
from pathlib import Path

PROGRAMS = "sh cat chmod head ln ls mkdir mkfifo mv rm".split()


@functools.cache
def base_files():
    programs = [f"/bin/{name}" for name in PROGRAMS]
    listing = subprocess.check_output(["ldd", *programs], text=True)
    return sorted({*programs, *re.findall(r"(/\S+) \(0x", listing)})


def fill_base(base):
    """A shell and a few tools from this machine, and /etc/motd."""
    for path in base_files():
        (base / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, base / path[1:])
    for folder in ("etc", "opt", "var/log", "var/cache", "var/lib/dpkg/info", "usr/bin"):
        (base / folder).mkdir(parents=True, exist_ok=True)
    (base / "etc/motd").write_text("base\n")


def folder_of(gh, name="dev", project=None):
    key = hashlib.sha256(bytes(project or gh.project)).hexdigest()[:16]
    return gh.state / "systems" / f"{key}-{name}"


def depth_of(gh, name="dev"):
    """How many trees a run in the system has to mount."""
    layers = map(str.split, json.loads((folder_of(gh, name) / "state.json").read_text())["layers"])
    return len({own if squashed == "-" else squashed for own, *_, squashed in layers})


class Stored:
    """A system over such a base. It is written by hand, since `system create --from` needs tools
    that not every machine has."""

    def __init__(self, gh, name="dev", project=None):
        self.gh, self.name, self.folder = gh, name, folder_of(gh, name, project)
        for part in ("layers", "pending", "changes"):
            (self.folder / part).mkdir(parents=True)
        fill_base(self.folder / "base")
        state = json.dumps({
            "format": 1, "name": name, "project": str(project or gh.project), "base": "image",
            "description": "small", "policy": [], "created_ms": 1, "layers": [],
            "snapshots": []})
        for file in ("state.json", "state.spare"):
            (self.folder / file).write_text(state + "\n")

    def run(self, script, **options):
        return self.gh.run(script, flags=["--system", self.name], **options)

    def start(self, script):
        """Runs the script, and leaves the run waiting until it is finished."""
        child = self.gh.start(f"{script}; echo ready; read line; true",
                              flags=["--system", self.name], stdin=subprocess.PIPE)
        assert child.stdout.readline() == "ready\n", child.stderr.read()
        return child

    def cli(self, action, *operands, **options):
        return self.gh.cli("system", action, self.name, *operands, **options)

    def listed(self):
        return self.gh.json("system", "list", self.name)[0]

    def labels(self):
        return [snapshot["label"] for snapshot in self.listed()["snapshots"]]

    def layers(self):
        """The folders of layers that take space."""
        return sorted(path.name for path in Path(self.folder, "layers").iterdir())
