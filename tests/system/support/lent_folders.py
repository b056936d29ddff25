"""A system over the host needs a copy of the host's folders, which takes seconds to make. Each
test has a new home, so they pass one copy on."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest


class LentFolders:
    def __init__(self, store):
        self.spare = Path(store) / "host-folders"

    def create_system(self, gh, name):
        gh.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            self.spare.rename(gh.state / self.spare.name)
        gh.cli("system", "create", name, timeout=240)

    def take_back(self, gh):
        with contextlib.suppress(OSError):
            (gh.state / self.spare.name).rename(self.spare)


@pytest.fixture(scope="session")
def lent_folders():
    store = tempfile.mkdtemp(dir=os.environ.get("GATEHOUSE_SCRATCH", "/var/tmp"))
    yield LentFolders(store)
    shutil.rmtree(store)


@pytest.fixture
def over_host(gh, lent_folders):
    """The flags of a run in a new system over the host."""
    lent_folders.create_system(gh, "dev")
    yield ["--system", "dev"]
    lent_folders.take_back(gh)
