#!/usr/bin/python3
"""Checks that folders include one way, and that no file name or type name is used twice."""

import collections
import pathlib
import re
import sys

# Each folder's children, lowest first. A file may include only what is in its own child or in an
# earlier one. "." stands for the files that lie in the folder itself.
ORDER = {
    "": "share policies audit supervisor tui",
    "share": "base vt postgres",
    "policies": ". redact content match risk parse suggest import",
    "audit": "store write query undo report",
    "supervisor": "core helpers process system rules known sandbox decide limit undo outside "
                  "hooks net terminal broker startup control .",
    "supervisor/helpers": "dns git hook http relay review screen setup",
    "supervisor/sandbox": "plan .",
    "supervisor/net": "dns loopback inspect connect .",
    "supervisor/broker": "resolve serve stage calls .",
    "tui": "client work image hub dashboard terminal doctor init cli",
    "tui/dashboard": "widgets link model answers views .",
    "tui/cli": "options print commands .",
}

# Libraries that only these folders may use. The parsers among them read hostile bytes.
LIBRARIES = {
    "vterm.h": "supervisor/helpers/",
    "http_parser.h": "supervisor/helpers/",
    "resolv.h": ("supervisor/helpers/", "supervisor/net/dns/record_lookup.c"),
    "sqlite3.h": "audit/",
}


def children(path):
    """Each folder above the file, with the child of it that leads there."""
    parts = [*path.parent.parts, "."]
    return [("/".join(parts[:depth]), child) for depth, child in enumerate(parts)]


def check_place(path):
    for folder, child in children(path):
        if child not in ORDER.get(folder, ".").split():
            yield f"{path}: give {folder}/{child} a place in {sys.argv[0]}"


def check_includes(path, text):
    for header in re.findall(r'^#include "(.*)"', text, re.M):
        for (folder, own), (_, other) in zip(children(path), children(pathlib.Path(header))):
            if own == other:
                continue
            order = ORDER.get(folder, "").split()
            if own in order and other in order and order.index(other) > order.index(own):
                yield f"{path}: includes {header}, which is above it"
            break
    for header in re.findall(r"^#include <(.*)>", text, re.M):
        if not str(path).startswith(LIBRARIES.get(header, "")):
            yield f"{path}: only {LIBRARIES[header]} may include {header}"


def find_faults():
    users = collections.defaultdict(list)
    for top in ORDER[""].split():
        for path in sorted(pathlib.Path(top).rglob("*.[ch]")):
            text = path.read_text()
            yield from check_place(path)
            yield from check_includes(path, text)
            users[path.name].append(path)
            for name in re.findall(r"\b(?:struct|enum|union) (\w+) \{", text):
                users[f"the type {name}"].append(path)
    for name, paths in users.items():
        if len(paths) > 1:
            yield f"{name} is used more than once: {' '.join(map(str, paths))}"


if __name__ == "__main__":
    sys.exit("\n".join(find_faults()) or None)
