"""What `run --detach` tells about a command that cannot start."""

import pytest

from harness import ISOLATION, until

SCRIPT = "#!/bin/sh\ntouch ran\n"


def detach(gh, program, rules=(), flags=(), **options):
    return gh.native(*gh.run_words([program, "x"], rules, ["--detach", *flags]), **options)


def await_success(gh):
    until(lambda: "status" in gh.json("ps", "--all")[-1], "the run's end")
    assert gh.json("ps", "--all")[-1]["status"] == 0 and gh.path("ran").exists()


@pytest.mark.parametrize("program, status", [
    ("nope", 127), ("./nope", 127), ("", 127), ("./plain", 126), ("/usr", 126)])
def test_it_fails_as_an_attached_run_does(gh, program, status):
    gh.write("plain", SCRIPT)
    attached = gh.run(program, "x", status=status)
    done = detach(gh, program, status=status)
    assert done.stdout == "" and done.stderr == attached.stderr


def test_the_runs_own_path_counts(gh):
    gh.write("tools/mine", SCRIPT, 0o755)
    detach(gh, "true", ["env PATH=tools"], status=127)
    detach(gh, "mine", ["env PATH=/usr/bin:tools"])
    await_success(gh)


@pytest.mark.skipif(ISOLATION == "flat", reason="it mounts nothing")
@pytest.mark.parametrize("program", ["~/.cache/tools/mine", "link/mine"])
def test_a_program_in_a_private_folder_starts(gh, program):
    gh.write("mine", SCRIPT, 0o755)
    gh.run('mkdir ~/.cache/tools && cp mine ~/.cache/tools && ln -s ~/.cache/tools link')
    detach(gh, gh.path(program))
    await_success(gh)


@pytest.mark.once
def test_no_worktree_is_left_behind(gh):
    gh.native("git", "commit", "-q", "--allow-empty", "-m", "First")
    gh.write("untracked", SCRIPT, 0o755)
    detach(gh, "./untracked", flags=["--worktree"], status=127)
    assert len(gh.native("git", "worktree", "list").stdout.splitlines()) == 1
