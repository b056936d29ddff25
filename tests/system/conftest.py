import os

import pytest

import harness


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
