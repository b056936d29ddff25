"""Where the value of a `secret` line may come from."""

import pytest

from web_server import HOST


@pytest.mark.once
@pytest.mark.parametrize("source, message", [
    ("", "not set"),
    ("--file /nonexistent/token", "cannot read /nonexistent/token"),
    ("--command false", "false failed with status 1"),
    ("--command echo short", "has 5 bytes"),
    ("--command seq 100", "several lines"),
])
def test_an_unusable_secret_stops_the_start(gh, source, message):
    done = gh.run("echo started", rules=[f"secret KEY {HOST} {source}"], status=125)
    assert "secret KEY" in done.stderr and message in done.stderr and not done.stdout


@pytest.mark.once
def test_a_secret_command_that_a_run_could_have_planted_is_not_run(gh):
    for name in ("printf", "get-token"):
        gh.write(f"bin/{name}", f"#!/bin/sh\ntouch {gh.outside}/ran\n", 0o755)
    env = {"PATH": f"{gh.project}/bin:{gh.env['PATH']}"}
    gh.run("true", rules=[f"secret KEY {HOST} --command printf long-enough"], env=env)
    for program in ("get-token", "bin/get-token"):
        done = gh.run("true", rules=[f"secret KEY {HOST} --command {program}"], env=env, status=125)
        assert f"a run can write {gh.project}/bin/get-token" in done.stderr
    assert not (gh.outside / "ran").exists()
