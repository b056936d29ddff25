import os
import pwd
import shutil
import signal
import tempfile

import pytest

import harness

# A shell's background job ignores these, and so would every command that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)


def pytest_configure(config):
    """The tests' homes cannot be in /tmp or /var/tmp, since a run has its own of both. The user's
    home is the only other place that an ordinary user can write. Workers inherit the variable."""
    if "GATEHOUSE_SCRATCH" not in os.environ:
        scratch = tempfile.mkdtemp(prefix="tmp-tests-", dir=pwd.getpwuid(os.getuid()).pw_dir)
        os.environ["GATEHOUSE_SCRATCH"] = scratch
        config.add_cleanup(lambda: shutil.rmtree(scratch, ignore_errors=True))


@pytest.fixture
def gh():
    world = harness.World()
    yield world
    world.close()


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        only = item.get_closest_marker("only")
        if only and only.args[0] != harness.ISOLATION:
            return False
        return not (item.get_closest_marker("once") and os.environ.get("GATEHOUSE_REPEAT"))

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)
