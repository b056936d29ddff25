"""The broker makes files for the run. They must get the mode and times that they would outside."""

import pytest

from harness import PYTHON, probe


@pytest.mark.parametrize("kind", ["", "thread", "shared", "thread shared"])
def test_a_umask_applies_to_whoever_shares_it(gh, kind):
    command = ["env", probe("umasks"), *kind.split()]
    expected = "644 600 600\n" if "shared" in kind else "644 600 644\n"
    assert gh.native(*command).stdout == expected
    assert gh.run(*command).stdout == expected


def test_a_umask_is_inherited_and_never_passed_back(gh):
    gh.run("umask 027; touch a; (umask 077; mkdir b; sh -c ': >c'); : >d")
    assert [gh.path(name).stat().st_mode & 0o777 for name in "abcd"] == [0o640, 0o700, 0o600, 0o640]


TIMES = """
import os, sys
new = os.open("new", os.O_WRONLY | os.O_CREAT)
os.utime(new, (1, 2))
os.dup2(os.open(sys.argv[1], os.O_RDONLY), new)
try:
    os.utime(new, (1, 2))
except PermissionError:
    print("refused")
"""


def test_only_the_new_files_own_times_go_unjudged(gh):
    other = gh.write("~/outside/file")
    done = gh.run(PYTHON, "-c", TIMES, other, rules=[f"allow read {other}"])
    assert done.stdout == "refused\n" and other.stat().st_mtime != 2
    assert gh.path("new").stat().st_mtime == 2
