"""What cannot work in a run says why, and what to do."""

import os
import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from harness import BINARY, ISOLATION, PYTHON, denials
from screen import Screen


def own_lines(done):
    return [line for line in done.stderr.splitlines() if line.startswith("gatehouse: ")]


@pytest.mark.once
def test_one_line_names_the_dropped_variables_that_look_like_the_projects(gh):
    gh.write(".env.example", "\ufeffSHOP_KEY=\r\n# export MODE = x\r\nNOT_OTHER=1\r\n")
    named = ["DATABASE_URL", "MODE", "NODE_ENV", "PROJECT_FLAVOUR", "PYTHONPATH", "SHOP_KEY"]
    others = ["GITHUB_TOKEN", "DB_PASSWORD", "OTHER", "SSH_TTY", "DISPLAY", "PORT", "RUST_LOG"]
    env = dict.fromkeys(named + others, "a-value")
    done = gh.run("echo started >&2", env=env, rules=["env PORT", "env RUST_LOG=info"])
    line, started = done.stderr.splitlines()
    assert f"your {', '.join(named)};" in line and "a-value" not in line and started == "started"

    gh.native("sh", "-c", line.split("`")[1])
    done = gh.run("echo $DATABASE_URL", env={"DATABASE_URL": "a-value"})
    assert (done.stdout, done.stderr) == ("a-value\n", "")


@pytest.mark.once
def test_an_example_file_that_is_a_fifo_does_not_hold_the_start(gh):
    os.mkfifo(gh.path(".env.example"))
    assert "NODE_ENV" in gh.run("true", env={"NODE_ENV": "test"}).stderr


@pytest.fixture
def pasted():
    """A file in the host's /tmp."""
    with tempfile.NamedTemporaryFile("w", dir="/tmp", prefix="shot ", suffix=".png") as file:
        file.write("pixels")
        file.flush()
        yield Path(file.name)


@pytest.mark.parametrize("command", [
    'cat "$F"', 'cp "$F" copy && cat copy', 'cd /tmp; cat <"${F#/tmp/}"',
    'env test -s "$F" && cat "$F"'])
def test_a_file_in_the_hosts_tmp_is_one_question(gh, pasted, command):
    run = gh.start(command, rules=["env F"], env={"F": str(pasted)})
    request, = gh.pending()
    assert (request["kind"], request["target"]) == ("read", str(pasted))
    gh.cli("allow", request["id"])
    assert gh.finish(run).stdout == "pixels"


@pytest.mark.parametrize("form", ["typed", "quoted", "escaped", "url"])
def test_a_path_from_the_terminal_is_there_for_a_program_that_checks_first(gh, pasted, form):
    """As an agent's own tool for reading does."""
    script = 'echo ready; read line; test -s "$F" && cat "$F"'
    screen = Screen(gh, *gh.run_words([script], ["env F"]), env={"F": str(pasted)})
    screen.wait("ready")
    if form == "typed":
        screen.keys(*str(pasted), "x", "BSpace")
    else:
        screen.paste({"quoted": f"look at '{pasted}' ", "escaped": str(pasted).replace(" ", "\\ "),
                      "url": pasted.as_uri()}[form])
    screen.keys("Enter")
    request, = gh.pending()
    assert request["target"] == str(pasted)
    gh.cli("allow", request["id"])
    screen.wait("pixels")


def test_a_refused_file_in_the_hosts_tmp_gives_nothing(gh, pasted):
    done = gh.run(f"cat '{pasted}'; cp '{pasted}' copy; cat /tmp/{gh.root.name}.absent", status=1)
    assert done.stdout == "" and denials(done) == 2 and not gh.path("copy").exists()
    assert {event["target"] for event in gh.asked()} == {str(pasted)}


def test_a_file_that_appears_in_a_folder_of_the_hosts_tmp_is_a_question(gh):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        run = gh.start('echo; read -r name; cat <"$name"', stdin=-1)
        run.stdout.readline()
        Path(folder, "late").write_text("pixels")
        print(f"{folder}/late", file=run.stdin, flush=True)
        gh.cli("allow", gh.pending()[0]["id"])
        assert gh.finish(run).stdout == "pixels"


@pytest.mark.only("namespaces")
@pytest.mark.parametrize("command, output", [
    ("echo own >{0}; cat {0}", "own\n"), ("echo own >>{0}; cat {0}", "own\n"),
    (PYTHON + " -c \"open('{0}', 'x').write('own')\"; cat {0}", "own"),
    ("rm {0}; cat {0} || echo gone", "gone\n")])
def test_a_name_that_the_run_takes_in_tmp_is_its_own(gh, command, output):
    with tempfile.NamedTemporaryFile("w", dir="/tmp") as file:
        Path(file.name).write_text("the host's")
        assert gh.run(command.format(file.name)).stdout == output
        assert Path(file.name).read_text() == "the host's" and not gh.asked()


@pytest.mark.only("namespaces")
def test_a_cache_with_the_same_name_in_the_hosts_tmp_asks_nothing(gh):
    with tempfile.TemporaryDirectory(dir="/tmp") as cache:
        Path(cache, "entry").write_text("the host's")
        Path(cache + "-link").symlink_to(Path(cache, "entry"))
        done = gh.run("mkdir $C; cat $C/entry $C-link", rules=[f"env C={cache}"], status=1)
        os.unlink(cache + "-link")
    assert done.stderr.count("No such file") == 2 and not gh.asked()


@pytest.mark.parametrize("program, words", [
    ("sudo", "never gains privileges"), ("bwrap", "own sandbox switched off"),
    ("podman", "start the containers"), ("xclip", "headless")])
def test_a_program_that_cannot_work_gets_a_line(gh, program, words):
    shutil.copy("/bin/true", gh.path(program))
    line, = own_lines(gh.run(f"./{program} --version; ./{program} x; ./{program} y"))
    assert line.startswith(f"gatehouse: {program} ") and words in line and "outside ask" in line
    assert gh.run(f"./{program} --version").stderr == ""
    assert gh.run(f"./{program} x", rules=["refusals quiet"]).stderr == ""


@pytest.mark.once
def test_a_display_of_the_runs_own_needs_no_line(gh):
    shutil.copy("/bin/true", gh.path("xclip"))
    assert gh.run("DISPLAY=:99 ./xclip -o").stderr == ""


@pytest.mark.parametrize("name, listens, words", [
    ("docker.sock", True, "start the containers"), ("docker.sock", False, "start the containers"),
    (".X11-unix/X0", False, "headless"), ("wayland-0", True, "headless")])
def test_a_socket_that_is_out_of_reach_gets_a_line(gh, name, listens, words):
    path = gh.outside / name
    with socket.socket(socket.AF_UNIX) as server:
        if listens:
            server.bind(str(path))
            server.listen()
        done = gh.run(PYTHON, "-c", f"import socket; socket.socket(1).connect_ex('{path}')")
    assert words in own_lines(done)[-1]


def test_a_run_that_fails_lists_what_it_was_refused(gh):
    gh.write("~/outside/a\x1b[2J")
    script = "(cat ~/outside/a*; cat ~/outside/a*; touch ~/outside/b) 2>/dev/null; exit "
    heading, *listed = gh.run(script + "3", status=3).stderr.splitlines()
    assert "the run failed" in heading
    assert [line.split(":")[0] for line in listed] == \
        [f"  read {gh.outside}/a\\x1b[2J", f"  write {gh.outside}/b"]
    assert gh.run(script + "0").stderr == gh.run("exit 3", status=3).stderr == ""


@pytest.mark.once
def test_the_list_has_the_latest_and_says_where_the_rest_is(gh):
    done = gh.run("for n in $(seq 30); do touch ~/outside/$n; done 2>/dev/null", status=1)
    lines = done.stderr.splitlines()
    assert len(lines) == 10 and f"{gh.outside}/30:" in lines[-1]
    assert f"{gh.outside}/1" in gh.native("sh", "-c", lines[1].split("`")[1]).stdout.replace(
        "~", str(gh.home))


@pytest.mark.once
def test_a_terminal_shows_the_variables_first_and_the_list_last(gh):
    run = f"{BINARY} run --isolation {ISOLATION} --on-ask deny"
    script = "touch ~/outside/b 2>/dev/null; echo started; read line; exit 1"
    screen = Screen(gh, "sh", "-c", f"NODE_ENV=x {run} -- sh -c '{script}'; read line")
    screen.wait("NODE_ENV", "started")
    screen.keys("Enter")
    text = screen.wait("the run failed", "outside/b")
    assert "\ngatehouse: the run failed. It had been denied:\n  write " in text


@pytest.mark.once
def test_a_run_that_is_stopped_has_not_failed(gh):
    run = gh.start("touch ~/outside/b; echo ready; sleep 100", flags=["--on-ask", "deny"])
    run.stdout.readline()
    gh.cli("stop", "last")
    assert "the run was stopped. It had been denied:" in gh.finish(run, status=None).stderr
