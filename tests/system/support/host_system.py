"""Systems over the host, without each test walking the host's folders anew."""

import os
import tempfile
from pathlib import Path

import pytest

SYSTEM = ["--system", "dev"]


def share_folders(gh):
    """Gives the world the layer of the host's folders that all this user's tests share."""
    scratch = os.environ.get("GATEHOUSE_SCRATCH", tempfile.gettempdir())
    shared = Path(scratch) / f"gatehouse-host-folders-{os.getuid()}"
    shared.mkdir(mode=0o700, exist_ok=True)
    assert shared.lstat().st_uid == os.getuid()
    gh.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    (gh.state / "host-folders").symlink_to(shared)


@pytest.fixture
def dev(gh):
    """Makes the system `dev`. Returns a function that runs a script in it."""
    share_folders(gh)
    gh.cli("system", "create", "dev", timeout=240)

    def run(script, flags=(), **options):
        return gh.run(f"set -e\n{script}", flags=[*SYSTEM, *flags], **options)

    return run
