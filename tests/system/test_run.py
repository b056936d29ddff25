"""`gatehouse run` from start to end, and the main job: a person answers what crosses the wall."""

import os
import select
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BINARY, ISOLATION, PYTHON, TIMEOUT, World, until


@pytest.mark.parametrize("command, status", [
    (["exit 7"], 7), (["kill -TERM $$"], 143), (["no-such-program", "x"], 127),
    (["git", "push"], 126)])
def test_it_exits_as_the_command_did(gh, command, status):
    gh.run(*command, status=status)


def test_streams_pass_straight_through(gh):
    done = gh.run("cat; echo err >&2", input="a\0b\r\n" * 50000, text=True)
    assert len(done.stdout) == 4 * 50000 and done.stderr == "err\n"


def test_the_environment_starts_clean(gh):
    done = gh.run("env", "-0", rules=["env KEPT", "env SET=1"], env={"KEPT": "k", "TOKEN": "t"})
    seen = dict(pair.split("=", 1) for pair in done.stdout.split("\0")[:-1])
    assert (seen["KEPT"], seen["SET"]) == ("k", "1")
    assert not {"TOKEN", "XDG_RUNTIME_DIR"} & set(seen)


@pytest.mark.parametrize("flags, env, cause", [
    (["--rule", "alow read x"], {}, "alow"),
    (["--profile", "nonesuch"], {}, "nonesuch"),
    (["--on-ask", "maybe"], {}, "wait|deny|allow"),
    (["--ask-timeout", "soon"], {}, "duration"),
    (["--nonesuch"], {}, "--nonesuch"),
    ([], {"GATEHOUSE_LANDLOCK_MAX": "0"}, "lsm="),
    ([], {"XDG_STATE_HOME": "/proc/nonesuch"}, "XDG_STATE_HOME")])
def test_a_failed_start_names_its_cause_and_runs_nothing(gh, flags, env, cause):
    assert cause in gh.run("touch ran", flags=flags, env=env, status=125).stderr
    assert not gh.path("ran").exists()


def test_a_directory_is_no_standard_stream(gh):
    root = os.open("/", os.O_RDONLY)
    assert "directory" in gh.run("true", "x", stdin=root, status=125).stderr
    os.close(root)


def test_killing_the_supervisor_leaves_no_process(gh):
    run = gh.start("(setsid sh -c 'trap \"\" HUP TERM; while :; do sleep 1; done' &); "
                   "echo up; exec sleep 999")
    assert run.stdout.readline() == "up\n"
    run.kill()
    # Every process of the run holds this pipe.
    assert select.select([run.stdout], [], [], TIMEOUT)[0] and run.stdout.read() == ""


def test_what_the_command_leaves_behind_ends_with_it(gh):
    assert gh.run("setsid sleep 999 & echo done").stdout == "done\n"


def test_the_main_job(gh):
    key = gh.write("~/.ssh/id_ed25519", "key\n")
    script = "cat ~/.ssh/id_ed25519; echo x > ~/outside/file; git push 2>&1 | head -1"
    run = gh.start(script)
    [read] = gh.pending()
    assert (read["kind"], read["target"], read["sensitive"]) == ("read", str(key), True)
    gh.cli("allow", read["id"])
    [write] = gh.pending()
    assert (write["kind"], write["sensitive"]) == ("write", False)
    gh.cli("allow", write["id"], "--for", "project")
    [push] = gh.pending()
    gh.cli("deny", push["id"], "--reason", "not today")
    output = gh.finish(run).stdout
    assert output.startswith("key\n") and "git push" in output and "not today" in output
    assert [(e["kind"], e["verdict"], e["result"]) for e in gh.asked()[:3]] == [
        ("read", "allow", "ok"), ("write", "allow", "ok"), ("exec", "deny", "EACCES")]
    gh.run("echo y > ~/outside/file")


def test_commands_are_recorded_with_their_outcome(gh):
    gh.write("script", "#!/bin/sh -e\nexit 4\n", 0o755)
    gh.run("./script 'a b'; exit 0")
    assert [(e["argv"], e["result"]) for e in gh.log("--kind", "exec")] == [
        (["sh", "-c", "./script 'a b'; exit 0"], "ok"), (["./script", "a b"], "ok")]


def test_once_covers_the_asking_process_alone(gh):
    gh.write("~/outside/file", "x")
    run = gh.start("cat ~/outside/file ~/outside/file; cat ~/outside/file")
    gh.cli("allow", gh.pending()[0]["id"])
    gh.cli("deny", gh.pending()[0]["id"])
    assert gh.finish(run, status=1).stdout == "xx"


def test_identical_requests_merge(gh):
    gh.write("~/outside/file", "x")
    run = gh.start("for i in 1 2 3; do cat ~/outside/file & done; wait")
    [request] = until(lambda: [r for r in gh.pending() if r["count"] == 3])
    gh.cli("allow", request["id"])
    assert gh.finish(run).stdout == "xxx"


def test_a_call_that_would_fail_asks_nothing(gh):
    gh.write("~/outside/closed", mode=0)
    gh.run("cat ~/outside/missing ~/outside/closed; mkdir ~/outside; rmdir ~/outside/closed; "
           "ls ~ > /dev/null")
    assert not gh.asked()


def test_a_handled_signal_reaches_a_held_caller(gh):
    gh.write("~/outside/file")
    run = gh.start(PYTHON, "-c", f"open('{gh.outside}/file')")
    gh.pending()
    run.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in gh.finish(run, status=130).stderr


def test_a_restarted_call_keeps_its_question(gh):
    gh.write("~/outside/file", "x")
    run = gh.start(PYTHON, "-uc", "import signal; signal.signal(3, lambda *_: print('handled')); "
                   f"print(open('{gh.outside}/file').read())")
    [request] = gh.pending()
    run.send_signal(signal.SIGQUIT)
    assert run.stdout.readline() == "handled\n"
    gh.cli("allow", request["id"])
    assert gh.finish(run).stdout == "x\n"


def test_a_dead_callers_request_leaves_the_queue(gh):
    gh.write("~/outside/file")
    gh.start("cat ~/outside/file & read line; kill -9 $!; read line", stdin=subprocess.PIPE)
    gh.pending()
    print(file=gh.children[-1].stdin, flush=True)
    until(lambda: not gh.json("pending"))


def test_a_missed_request_is_refused_at_once_when_repeated(gh):
    gh.write("~/outside/file")
    run = gh.start("cat ~/outside/file; cat ~/outside/file", flags=["--ask-timeout", "50ms"])
    gh.finish(run, status=1)
    assert len(gh.json("pending", "--missed")) == 1
    assert [e["by"] for e in gh.asked()] == ["timeout", "timeout"]


def fill(gh, count=200):
    for i in range(count):
        gh.write(f"~/outside/old/{i % 5}/{i}", "x")
    return gh.outside / "old"


@pytest.mark.parametrize("verdict", ["allow", "deny"])
def test_removing_a_tree_takes_one_answer(gh, verdict):
    old = fill(gh)
    run = gh.start("rm", "-rf", old, stderr=subprocess.DEVNULL)
    [request] = gh.pending()
    assert request["target"] == str(old)
    gh.cli(verdict, request["id"])
    gh.finish(run, status=int(verdict == "deny"))
    assert old.exists() == (verdict == "deny")


@pytest.mark.parametrize("verdict", ["allow", "deny"])
@pytest.mark.parametrize("script, lifetime", [
    ("grep -rh x ~/outside/old/0", "once"), ("cat ~/outside/old/0/*", "once"),
    ("for f in ~/outside/old/0/*; do cat $f; done", "run")])
def test_reading_a_folder_takes_one_answer(gh, script, lifetime, verdict):
    fill(gh, 100)
    run = gh.start(script, stderr=subprocess.DEVNULL)
    gh.cli(verdict, gh.pending()[0]["id"], "--for", lifetime)
    assert gh.finish(run, status=None).stdout.count("x") == (20 if verdict == "allow" else 0)


def test_a_folders_answer_does_not_cover_a_secret_in_it(gh):
    old = fill(gh, 5)
    gh.write(old / ".env", "secret")
    run = gh.start("grep", "-r", "secret", old)
    for _ in range(2):
        [request] = gh.pending()
        gh.cli("deny" if request["sensitive"] else "allow", request["id"])
    assert gh.finish(run, status=2).stdout == ""


@pytest.mark.parametrize("code", [
    "t = p + '.tmp.4242'; open(t, 'w').write('new'); os.chmod(t, 0o600); os.rename(t, p)",
    "f, t = tempfile.mkstemp(dir=os.path.dirname(p)); os.write(f, b'new'); os.rename(t, p)",
    "os.execvp('sed', ['sed', '-i', 's/old/new/', p])"])
def test_a_write_through_a_temporary_sibling_is_one_question(gh, code):
    path = gh.write("~/outside/notes.txt", "old")
    run = gh.start(PYTHON, "-c", f"import os, tempfile; p = '{path}'; {code}",
                   rules=["allow read ~/outside"])
    gh.cli("allow", gh.pending()[0]["id"])
    gh.finish(run)
    assert path.read_text() == "new"


def test_a_guarded_files_temporary_sibling_is_one_sensitive_question(gh):
    run = gh.start("git config --global a.b c")
    [request] = gh.pending()
    assert request["sensitive"] and request["target"] == str(gh.path("~/.gitconfig"))
    gh.cli("allow", request["id"])
    gh.finish(run)


def test_the_refusal_line_is_safe_and_never_repeats(gh):
    gh.write("~/outside/\x1b[2J")
    done = gh.run("for i in 1 2; do cat ~/outside/* ; done 2>&1 | grep gatehouse")
    assert done.stdout.count("\n") == 1 and "\\x1b[2J" in done.stdout


def test_the_refusal_line_reaches_a_redirected_standard_error(gh):
    gh.write("~/outside/file")
    with open(gh.root / "errors", "w") as errors:
        gh.run("cat ~/outside/file", status=1, stderr=errors)
    assert (gh.root / "errors").read_text().startswith("gatehouse: refused read")


def test_the_refusal_line_spares_a_data_file(gh):
    gh.write("~/outside/file")
    gh.run("bash -c 'exec 2<>data; read x < ~/outside/file'; true")
    assert "gatehouse" not in gh.path("data").read_text()


def test_a_search_of_path_is_one_refusal(gh):
    gh.path("alias").symlink_to("/usr/bin")
    gh.run("env", f"PATH=/usr/bin:{gh.path('alias')}", "git", "push", status=126)
    assert [(e["target"], e["count"]) for e in gh.asked()] == [("git push", 1)]


def test_a_home_under_tmp_is_not_the_runs_own():
    gh = World(under="/tmp")
    gh.write("~/outside/file", "secret")
    done = gh.run("echo ok > made; cat ~/outside/file; mv ~/.. /tmp/moved$$", status=1)
    assert done.stdout == "" and gh.path("made").exists()
    gh.close()


def test_a_run_cannot_poison_the_users_cache(gh):
    where = '"${XDG_CACHE_HOME:-$HOME/.cache}/kept"'
    gh.run(f"echo kept > {where}")
    assert gh.run(f"cat {where}").stdout == "kept\n" and not gh.path("~/.cache/kept").exists()


@pytest.mark.only("namespaces")
def test_an_ephemeral_workspace_dies_with_the_run(gh):
    gh.write("old", "old")
    gh.write(".env", "secret")
    done = gh.run("echo new > old; mkdir d; echo made > d/f; cat old d/f .env; rm old",
                  flags=["--ephemeral"])
    assert done.stdout == "new\nmade\n"
    assert gh.path("old").read_text() == "old" and not gh.path("d").exists()


@pytest.mark.only("flat")
@pytest.mark.parametrize("flags", [["--ephemeral"], ["--reads", "walled"],
                                   ["--rule", "private ~/data"]])
def test_flat_refuses_what_it_cannot_honour(gh, flags):
    assert "namespaces" in gh.run("true", "x", flags=flags, status=125).stderr


def test_auto_falls_back_only_where_it_must_and_says_so(gh):
    confine = [Path(__file__).with_name("confine")] if ISOLATION != "flat" and os.getuid() else []
    done = gh.native(*confine, BINARY, "run", "--", "true")
    fell_back = gh.json("ps", "--all")[0]["isolation"] == "flat"
    assert fell_back == (gh.native(*confine, "unshare", "-U", "true", status=None).returncode != 0)
    assert ("flat isolation" in done.stderr) == fell_back
    assert ("flat isolation" in gh.cli("log").stdout) == fell_back
