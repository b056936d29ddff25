"""A folder's state, for comparing one moment with another."""

import os
import stat


def snapshot(folder):
    """Maps each path to its mode, its content, and the first name of the same file."""
    paths = sorted(os.path.join(root, name) for root, folders, files in os.walk(folder)
                   for name in folders + files)
    first_names = {}
    state = {}
    for path in paths:
        facts = os.lstat(path)
        name = os.path.relpath(path, folder)
        content = os.readlink(path) if stat.S_ISLNK(facts.st_mode) else None
        if stat.S_ISREG(facts.st_mode):
            with open(path, "rb") as file:
                content = file.read()
        state[name] = (oct(facts.st_mode), content, first_names.setdefault(facts.st_ino, name))
    return state
