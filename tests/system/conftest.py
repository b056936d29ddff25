import os
import signal

import pytest

import harness

# A shell's background job ignores these, and so would every command that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)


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
