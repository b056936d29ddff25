"""`gatehouse doctor`, and what it says a run can reach."""

import os
import re
import socket

import pytest

from harness import BINARY, ISOLATION, SOURCE


def findings(gh, **options):
    return {row["check"]: row for row in gh.json("doctor", **options)}


def test_a_healthy_machine_passes_and_no_run_is_recorded(gh):
    found = findings(gh)
    assert {found[name]["state"] for name in ("seccomp", "landlock", "ptrace", "run")} == {"ok"}
    assert gh.json("ps", "--all") == []


@pytest.mark.only("namespaces")
def test_without_namespaces_it_gives_the_mend_and_what_flat_cannot_promise(gh):
    output = gh.native(SOURCE / "tests/system/confine", BINARY, "doctor").stdout
    assert "sysctl user.max_user_namespaces" in output and "host's loopback" in output
    assert "Runs can start" in output


@pytest.mark.once
def test_it_tells_of_a_kernel_that_may_repeat_an_answered_call(gh):
    version = [int(number) for number in re.findall(r"\d+", os.uname().release)[:2]]
    assert ("signals" in findings(gh)) == (version < [6, 18])


@pytest.mark.once
def test_the_first_landlock_will_do(gh):
    found = findings(gh, env={"GATEHOUSE_LANDLOCK_MAX": "1"})
    assert (found["landlock"]["state"], found["run"]["state"]) == ("ok", "ok")


@pytest.mark.once
def test_a_kernel_without_landlock_fails_with_the_mend(gh):
    found = findings(gh, env={"GATEHOUSE_LANDLOCK_MAX": "0"}, status=1)
    assert found["landlock"]["state"] == "failed" and "lsm=" in found["landlock"]["mend"]


@pytest.mark.once
def test_a_bad_rule_and_a_bad_state_folder_are_named(gh):
    gh.write("~/.config/gatehouse/mine.policy", "\nallow nonsense\n")
    assert "mine.policy:2" in findings(gh, status=1)["rules"]["detail"]
    found = findings(gh, env={"XDG_STATE_HOME": str(gh.write("file"))}, status=1)
    assert "XDG_STATE_HOME" in found["state"]["mend"]


@pytest.mark.once
def test_the_apparmor_profile_names_this_program(gh):
    profile = gh.cli("doctor", "--apparmor").stdout
    assert f'profile gatehouse "{BINARY.resolve()}"' in profile and "userns," in profile


def test_reach_follows_the_rules_and_touches_nothing(gh):
    for name in ("~/.ssh/id_test", "~/.aws/credentials", "~/.pgpass", "~/.bashrc", ".env"):
        gh.write(name, "precious")
    gh.cli("rules", "add", "allow read ~/.pgpass")
    gh.write("~/.config/gatehouse/mine.policy",
             "deny read ~/.aws\nenv SHOWN_TOKEN\nallow connect github.com:443\n")

    def files():
        return {path: path.stat().st_ctime_ns for path in gh.home.rglob("*")
                if gh.state not in (path, *path.parents)}

    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(gh.root / "agent"))
        agent.listen()
        agent.setblocking(False)
        before = files()
        rows = gh.json("doctor", "--reach", "--isolation", ISOLATION, env={
            "SHOWN_TOKEN": "x", "HIDDEN_TOKEN": "x", "SSH_AUTH_SOCK": str(gh.root / "agent")})
        with pytest.raises(BlockingIOError):
            agent.accept()
    assert files() == before and gh.json("ps", "--all") == []

    reach = {f"{r['kind']} {r['target']}".replace(str(gh.home), "~"): r["reach"] for r in rows}
    assert {
        "read ~/.ssh/id_test": "asks",
        "read ~/.aws/credentials": "no",
        "read ~/.pgpass": "yes",
        "read ~/project/.env": "asks",
        "read ~/.local/state/gatehouse/audit.db": "no",
        "write ~/project": "yes",
        "write ~/project/.git/config": "asks",
        "write ~": "asks",
        "write ~/.bashrc": "asks",
        "write ~/.config/gatehouse": "no",
        "env SHOWN_TOKEN": "yes",
        "env HIDDEN_TOKEN": "no",
        "connect github.com:443": "yes",
        "connect example.com:443": "asks",
        f"connect {gh.root}/agent": "asks",
        "exec git push": "asks",
    }.items() <= reach.items(), reach
    assert [r["reach"] for r in rows if r["kind"] == "signal"] == ["no"]


def test_reach_works_where_no_command_may_run(gh):
    rows = gh.json("doctor", "--reach", "--rule", "deny exec *")
    assert {row["reach"] for row in rows if row["kind"] == "exec"} == {"no"}
    assert [row["reach"] for row in rows if row["target"] == str(gh.project)] == ["yes"]
