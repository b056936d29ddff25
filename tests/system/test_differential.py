"""Random file calls give the same results, errno and tree under supervision as without it."""

import os

import pytest

from harness import probe

# Root in a run has no capabilities, so it is compared with root that has none outside.
PLAIN = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []


def compare(gh, seed, count):
    folders = [gh.path(f"{name}{seed}") for name in ("n", "s")]
    for folder in folders:
        folder.mkdir()
    # A run has its own /var/tmp, so an absolute path to the project may cross a mount only there.
    # RESOLVE_NO_XDEV is comparable if that path crosses a mount outside the run too.
    on_root_mount = gh.native("findmnt", "-no", "TARGET", "-T", gh.project).stdout == "/\n"
    command = [probe("differ"), seed, count, *([] if on_root_mount else ["no-xdev"])]
    native = gh.native(*PLAIN, *command, cwd=folders[0]).stdout
    supervised = gh.run(*command, cwd=folders[1]).stdout
    assert native.count("= ok") > count / 10
    for expected, got in zip(native.splitlines(), supervised.splitlines(), strict=False):
        assert got == expected, f"seed {seed}"
    assert supervised == native


def test_random_calls_match_the_kernel(gh):
    for seed in [*range(7), 108]:
        compare(gh, seed, 1500)


@pytest.mark.heavy
def test_many_random_calls_match_the_kernel(gh):
    for seed in range(100, 300):
        compare(gh, seed, 1500)
