"""`setup --always` and `service` lines, and the postgres profile."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BINARY, ISOLATION, PYTHON, denials, until
from network import free_port
from screen import Screen
from stand_in_agent import CLAUDE, CODEX, KEY, SOURCE, install

# Listens once `go` exists, and answers each client with the file `data`.
SERVER = """
import os, socket, sys, time
print("loading", flush=True)
while not os.path.exists("go"):
    time.sleep(0.01)
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while True:
    with server.accept()[0] as client:
        client.sendall(open("data", "rb").read())
"""


def serve(gh, port, options=""):
    gh.write("server.py", SERVER)
    return f"service {options} exec {PYTHON} -IS server.py {port}"


def fetch(port):
    return f"bash -c 'cat </dev/tcp/127.0.0.1/{port}'"


def notes(gh, op):
    return [row["target"] for row in gh.log() if row.get("op") == op]


def test_lines_start_in_order_and_the_command_waits_for_the_service(gh):
    port = free_port()
    script = f"cat fetched; {fetch(port)}; read go; echo $WAITED"
    child = gh.start(script, stdin=subprocess.PIPE, rules=[
        "setup echo only-in-a-worktree >data",
        "setup --always echo one >>data; echo noise",
        serve(gh, port),
        f"setup --always {fetch(port)} >fetched && echo $WAITED >>data  # a comment",
        "env WAITED=two"])
    assert "running `setup echo one" in child.stderr.readline()
    assert "starting `service exec" in child.stderr.readline()
    late = Screen(gh, BINARY, "exec", "last", "--", "test", "-e", "fetched")
    late.wait("waiting for")
    assert not gh.path("fetched").exists()
    gh.write("go")
    assert late.wait_exit() == 0
    assert gh.finish(child).stdout == "one\none\ntwo\ntwo\n"
    steps = gh.json("timeline")
    assert [step["tool"] for step in steps if step.get("step")][:3] == ["setup", "service", "setup"]
    assert not notes(gh, "service")
    gh.native("pgrep", "-f", f"server.py {port}", status=1)


@pytest.mark.once
def test_a_setup_line_may_fail_or_run_in_the_background(gh):
    os.mkfifo(gh.project / "go")
    child = gh.spawn(BINARY, "run", *(f"--rule=setup --always {line}" for line in [
        "--may-fail echo first; exit 3", "--background true", "--background sleep 600",
        "--background cat go; exit 4"]), "--", "sh", "-c", "echo second >go; echo ran; cat",
        stdin=subprocess.PIPE)
    assert child.stdout.readline() == "ran\n"
    until(lambda: len(notes(gh, "setup")) == 2)
    done = gh.finish(child)
    assert "exited with status 3; its last output:\n  | first\n" in done.stderr
    assert "exited with status 4; its last output:\n  | second\n" in done.stderr
    assert done.stderr.count("exited with") == 2


def test_a_failing_setup_line_stops_the_run(gh):
    token = "ghp_" + "aB3dE6" * 6
    gh.write("fail", f"seq 100; printf '\\033[2J {token}\\n'; echo x >{gh.outside}/a; exit 3")
    done = gh.run("touch ran", rules=["setup --always sh fail", "setup --always touch ran"],
                  status=125)
    assert "`setup sh fail` (command line) exited with status 3, so the command was not started" \
        in done.stderr
    assert "  | 100\n" in done.stderr and "  | 50\n" not in done.stderr and denials(done) == 1
    assert "\x1b" not in done.stderr and token not in done.stderr
    assert not gh.path("ran").exists() and done.stdout == ""
    assert [row["target"] for row in gh.asked()] == [str(gh.outside / "a")]
    assert gh.json("ps", "--all")[0]["state"] == "failed" and "| 100" in notes(gh, "setup")[0]


@pytest.mark.once
@pytest.mark.parametrize("line, message", [
    ("echo broken; exit 2", "exited with status 2 before it was ready"),
    ("true", "must stay in the foreground"),
    ("--timeout 50ms sleep 600", "was not listening on any socket after 50ms"),
    ("--ready no-such-check sleep 600", "has a --ready check that exited with status 127"),
])
def test_a_service_that_does_not_get_ready_stops_the_run(gh, line, message):
    assert message in gh.run("touch ran", rules=[f"service {line}"], status=125).stderr
    assert not gh.path("ran").exists()


def test_a_service_that_dies_is_reported_and_the_run_goes_on(gh):
    child = gh.start("kill $(cat pid); read go; echo alive", stdin=subprocess.PIPE, rules=[
        "service --name worker --ready 'test -s pid' "
        "echo last words; echo $$ >pid; exec sleep 600"])
    child.stderr.readline()
    assert "the service worker (command line) was killed by SIGTERM" in child.stderr.readline()
    assert child.stderr.readline() == "  | last words\n"
    assert gh.finish(child).stdout == "alive\n"
    assert "last words" in notes(gh, "service")[0] and "last words" in gh.cli("report").stdout


def test_a_service_can_save_its_data_when_the_command_ends(gh):
    gh.write("store", "trap 'sleep 0.05; echo data >saved; exit' TERM; : >ready; sleep 600 & wait")
    done = gh.run("exit 3", rules=["service --ready 'test -e ready' sh store; echo"], status=3)
    assert gh.path("saved").read_text() == "data\n" and "killed" not in done.stderr
    assert gh.json("ps", "--all")[0]["state"] == "exited"


@pytest.mark.heavy
def test_a_service_that_will_not_end_is_killed(gh):
    gh.run("exit 3", status=3,
           rules=["service --ready 'test -e ready' trap '' TERM; : >ready; sleep 600"])


def test_the_command_still_signals_nothing_outside(gh):
    bystander = gh.spawn("sleep", "600")
    gh.run(f"kill -0 {bystander.pid}", rules=["setup --always true"], status=1)


def test_runs_on_one_port_do_not_meet(gh):
    port = free_port()
    gh.write("go")
    rules = [serve(gh, port, f"--ready {port}")]
    gh.write("data", "first\n")
    first = gh.start(f"{fetch(port)}; read go", rules=rules, stdin=subprocess.PIPE)
    assert first.stdout.readline() == "first\n"
    second = gh.root / "second"
    shutil.copytree(gh.project, second)
    (second / "data").write_text("second\n")
    done = gh.run(fetch(port), rules=rules, cwd=second, status=125 if ISOLATION == "flat" else 0)
    assert done.stdout == "second\n" or "Address already in use" in done.stderr


@pytest.mark.once
def test_they_are_commands_and_the_agent_is_still_the_agent(gh):
    install(gh, CLAUDE)
    gh.write("~/.claude/.credentials.json", "login")
    spy = ("claude \"print(os.environ.get('ANTHROPIC_API_KEY'))\"; "
           "cat ~/.claude/.credentials.json /proc/[0-9]*/environ; echo done")
    done = gh.run("claude", "print(os.environ['ANTHROPIC_API_KEY'])", rules=[
        f"setup --always ({spy}) >by-setup",
        f"service --ready 'grep -q done$ by-service' ({spy}) >by-service; sleep 600"])
    assert done.stdout == KEY + "\n"
    for name in ("by-setup", "by-service"):
        seen = gh.path(name).read_text()
        assert seen.startswith("None\n") and KEY not in seen and "login" not in seen


@pytest.mark.once
def test_an_agent_in_a_runners_cache_is_the_agent_unless_a_line_has_changed_it(gh):
    gh.env[CODEX.key] = KEY
    gh.write("codex.js", SOURCE, 0o755)
    cache = f"/tmp/bunx-{gh.root.name}"
    package = f"{cache}/1/node_modules/@openai/codex"
    script = (f"mkdir -p {package}; cp codex.js {package}; "
              f"exec {package}/codex.js \"print(os.environ['OPENAI_API_KEY'])\"")
    for folder, gets_key in [(f"{cache}/2/node_modules/a", True), (f"{package}/a", False)]:
        done = gh.run(script, flags=["--profile", "codex"],
                      rules=[f"setup --always mkdir -p {folder}"])
        gh.native("rm", "-rf", cache)  # flat isolation shares the host's /tmp
        assert (done.stdout == KEY + "\n") == gets_key


@pytest.mark.once
def test_an_untrusted_policy_starts_nothing(gh):
    gh.write(".gatehouse.policy", "\ufeffSetup\t--always touch ran\r\nservice touch ran\r\n")
    assert "2 of its lines are left out" in gh.run("true").stderr and not gh.path("ran").exists()


@pytest.mark.once
def test_saved_lines_keep_their_order_and_a_name_replaces_a_service(gh):
    gh.cli("rules", "add", "setup", "--always", "echo", "one", ">>order")
    gh.cli("rules", "add", "service --name a false")
    gh.cli("rules", "add", "setup --always echo ${PWD##*/} '# kept' >>order # dropped")
    done = gh.run("cat order", rules=["service --name a --ready none sleep 600",
                                      "setup --always --no-shell sed -i $'$ a it\\'s $X' order"])
    assert done.stdout == "one\nproject # kept\nit's $X\n"


@pytest.mark.heavy
@pytest.mark.once
def test_a_services_timeout_stands_still_while_it_waits_for_an_answer(gh):
    asked = gh.write("~/outside/asked")
    child = gh.start("true", rules=[
        f"service --timeout 2s --ready 'test -e ready' cat {asked} && touch ready; sleep 600"])
    request, = gh.pending()
    until(lambda: sum(row.get("target") == "sleep 0.25" for row in gh.log()) > 8)
    gh.cli("allow", request["id"])
    gh.finish(child)


@pytest.mark.once
def test_a_malformed_line_is_refused_with_its_place(gh):
    for line, message in [("setup --always", "write `setup"), ("setup echo 'a", "never closed"),
                          ("service --ready 70000 a", "write `service"),
                          ("service --timeout soon a", "write `service"),
                          ("service --name", "write `service"), ("copy .", "inside the project"),
                          ("setup true\n" * 101, "at most 100")]:
        done = gh.cli("rules", "check", gh.write("a.policy", f"\n{line}\n"), status=1)
        assert message in done.stderr and f"a.policy:{1 + len(line.splitlines())}" in done.stderr


@pytest.mark.once
def test_a_signal_ends_the_wait(gh):
    child = gh.start("touch ran", rules=["setup --always sleep 600"])
    child.stderr.readline()
    child.send_signal(signal.SIGINT)
    assert gh.finish(child, status=130).stderr == "" and not gh.path("ran").exists()


@pytest.mark.once
def test_on_a_terminal_they_leave_the_screen_to_the_command(gh):
    screen = Screen(gh, *gh.run_words(["kill $(cat pid); echo started; read go"], rules=[
        "service --name noisy --ready 'test -s pid' "
        "seq -f scribble%0190g 50; echo scribble >/dev/tty; echo $$ >pid; exec sleep 600"]))
    screen.wait("started")
    until(lambda: notes(gh, "service"))
    assert "starting the service noisy" in screen.text() and "scribble" not in screen.text()
    screen.keys("Enter")
    screen.wait("0050")
    assert screen.wait_exit() == 0


POSTGRES = ["--profile", "postgres"]


@pytest.mark.once
@pytest.mark.skipif(Path("/usr/bin/initdb").exists(), reason="cannot hide a server in /usr/bin")
@pytest.mark.skipif(ISOLATION == "flat", reason="hiding the server needs namespaces")
def test_a_missing_postgres_is_named(gh):
    hidden = [f"private {folder}" for folder in Path("/usr/lib").glob("postgresql")]
    done = gh.run("true", flags=POSTGRES, rules=hidden, status=125, env={"PATH": "/usr/bin"})
    assert "PostgreSQL's server is not installed" in done.stderr


@pytest.mark.heavy
def test_each_run_has_an_empty_database_of_its_own(gh):
    gh.write("~/.pgpass", "*:*:*:*:hunter2\n", 0o600)
    gh.write("~/.psqlrc", "\\set QUIET on\n")
    script = ("""psql "$DATABASE_URL" -qc "insert into t values ('{}')"; echo $PGDATA; read go; """
              "psql -Atc 'select * from t'")
    rules = ["setup --always psql -c 'create table t (name text)'", "env DATABASE_URL"]
    for names in (["a", "b", "é"], ["d"]):
        runs = {name: gh.start(script.format(name), rules=rules, stdin=subprocess.PIPE,
                               flags=[*POSTGRES, "--on-ask", "deny"],
                               env={"DATABASE_URL": "postgres://db.example.com/real"})
                for name in names}
        folders = [child.stdout.readline().strip() for child in runs.values()]
        for name, child in runs.items():
            assert gh.finish(child).stdout == name + "\n"
        assert not any(Path(folder).exists() for folder in folders)
    assert not [row for run in range(1, 5) for row in gh.log("--run", run)
                if row.get("by") == "unattended"]


@pytest.mark.heavy
def test_the_database_takes_names_and_wants_its_password_from_outside(gh):
    child = gh.start("""echo $PGPORT $PGPASSWORD; PGPASSWORD=any psql -c ''; echo $?; read go; """
                     """psql "$DATABASE_URL" -Atc 'select user, current_database()'""",
                     flags=POSTGRES, stdin=subprocess.PIPE,
                     rules=["env PGUSER=me@home 'PGDATABASE=a \"b'"])
    port, password = child.stdout.readline().split()
    assert child.stdout.readline() == ("2\n" if ISOLATION == "flat" else "0\n")
    outer = free_port()
    gh.cli("publish", "last", f"{outer}:{port}")
    for tried, status in [("postgres", 2), (password, 0)]:
        gh.native("env", f"PGPASSWORD={tried}", "psql", "-h", "127.0.0.1", "-p", str(outer),
                  "-U", "me@home", "-c", "", "postgres", status=status)
    assert gh.finish(child).stdout == 'me@home|a "b\n'


@pytest.mark.heavy
def test_the_database_starts_in_a_home_with_a_space(gh):
    home = gh.root / "my home"
    home.mkdir()
    gh.run("psql -c ''", flags=POSTGRES, env={"HOME": str(home)})


@pytest.mark.heavy
def test_redis(gh):
    port = free_port()
    done = gh.run(f"redis-cli -p {port} get a", rules=[
        f"service redis-server --port {port}", f"setup --always redis-cli -p {port} set a 42"])
    assert done.stdout == "42\n" and not gh.asked() and gh.path("dump.rdb").exists()


@pytest.mark.heavy
@pytest.mark.once
def test_a_worker_counts_as_ready_once_it_is_idle(gh):
    assert "listens on no socket" in gh.run("true", rules=["service sleep 600"]).stderr
