"""xdg-open and $BROWSER within a run, and the port that a login comes back to."""

import errno
import socket
from urllib.parse import quote

import pytest

from harness import BINARY, PYTHON, TIMEOUT, until
from network import Server, free_port, greet, script
from screen import Screen

URL = "https://login.example.com/start?a=1&b=2"


@pytest.fixture
def opened(gh):
    """Gives the user a browser that notes its arguments, and returns the file of those."""
    notes = gh.outside / "opened"
    gh.write("~/tools/xdg-open", f'#!/bin/sh\necho "$@" >>{notes}\n', mode=0o755)
    gh.env["PATH"] = f"{gh.path('~/tools')}:{gh.env['PATH']}"
    return notes


def allow_next(gh):
    request, = gh.pending()
    gh.cli("allow", request["id"])
    return request


def is_refused(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == errno.ECONNREFUSED


def login(port, listens_first=True):
    """A client that waits for one callback, and then for the end of its input."""
    url = "https://login.example.com/?redirect_uri=" + quote(f"http://localhost:{port}/cb", "")
    listen = f"server = socket.create_server(('127.0.0.1', {port}))"
    return script(f"""
        import subprocess
        {listen if listens_first else ""}
        status = subprocess.call([os.environ["BROWSER"], {url!r}])
        {"" if listens_first else listen}
        print(status, flush=True)
        with server, server.accept()[0] as stream:
            stream.sendall(b"logged in")
        sys.stdin.read()
        """)


@pytest.mark.parametrize("command", [
    ["xdg-open", URL], [f"$BROWSER '{URL}'"],
    [PYTHON, "-c", f"import webbrowser; assert webbrowser.open('{URL}')"]])
def test_a_page_is_one_question_and_opens_outside(gh, opened, command):
    run = gh.start(*command)
    request, = gh.pending()
    assert URL in request["target"] and request["sensitive"] and "browser" in request["warning"]
    assert "only ever" in gh.cli("allow", request["id"], "--for", "run", status=1).stderr
    assert not opened.exists()
    allow_next(gh)
    gh.finish(run)
    assert until(lambda: opened.exists() and opened.read_text()) == URL + "\n"
    assert len(gh.asked()) == 1


@pytest.mark.only("namespaces")
def test_it_works_where_reads_are_walled(gh, opened):
    done = gh.run("xdg-open", URL, flags=["--reads", "walled"], rules=["allow read ~/tools"],
                  status=None)
    assert done.returncode == 1 and URL in done.stderr


def test_only_a_person_opens_a_page(gh, opened):
    run = gh.start("xdg-open", URL)
    gh.cli("deny", gh.pending()[0]["id"])
    assert "denied by the user" in gh.finish(run, status=1).stderr
    gh.finish(gh.start("xdg-open", URL, rules=["allow exec xdg-open ..."],
                       flags=["--on-ask", "allow"]), status=1)
    ruled = gh.finish(gh.start(f"$BROWSER '{URL}'", rules=["deny exec xdg-open"]), status=1)
    assert "denied by the rule" in ruled.stderr and not opened.exists()


@pytest.mark.once
@pytest.mark.parametrize("text", [
    "file:///etc/passwd", "notes.html", "javascript:alert(1)", "vscode://x", "", "https://",
    " https://example.com", "https://example.com@other.example.com/", "http:///x"])
def test_anything_but_a_web_page_is_refused_without_a_question(gh, opened, text):
    assert "only http and https" in gh.run("xdg-open", text, status=1).stderr
    assert not gh.asked() and not opened.exists()


@pytest.mark.once
def test_a_url_has_a_limit(gh, opened):
    assert "at most" in gh.run("xdg-open", URL + "x" * 9000, status=1).stderr


@pytest.mark.once
def test_the_users_browser_gets_the_url_that_was_shown(gh, opened):
    gh.write("planted", f"#!/bin/sh\necho planted >{opened}\n", mode=0o755)
    browsers = f"absent:{gh.path('planted')}:xdg-open --new %s --tab"
    run = gh.start("xdg-open", "HTTP://example.com/a b\n\u202e`", env={"BROWSER": browsers})
    escaped = "HTTP://example.com/a%20b%0A%E2%80%AE%60"
    assert allow_next(gh)["argv"] == ["xdg-open", escaped]
    gh.finish(run)
    assert until(lambda: opened.exists() and opened.read_text()) == f"--new {escaped} --tab\n"


@pytest.mark.once
def test_a_browser_that_stays_holds_nothing_up_and_one_that_fails_is_reported(gh):
    wait = gh.write("~/tools/wait", f"#!/bin/sh\ncat {gh.outside}/fifo\n", mode=0o755)
    gh.native("mkfifo", gh.outside / "fifo")
    run = gh.start("xdg-open", URL, env={"BROWSER": str(wait)})
    allow_next(gh)
    gh.finish(run)
    gh.native("sh", "-c", f"echo >{gh.outside}/fifo")
    run = gh.start("xdg-open", URL, env={"BROWSER": "false"})
    allow_next(gh)
    assert f"ask the user to open {URL}" in gh.finish(run, status=1).stderr


def test_a_run_cannot_put_programs_beside_its_opener(gh):
    done = gh.run('d=${BROWSER%/*}; touch $d/git; rm $d/xdg-open; mv $d $d.old; ls $d')
    assert done.stdout.split() == ["gatehouse-open", "xdg-open"]
    assert gh.run("echo $BROWSER", rules=["env BROWSER=none"]).stdout == "none\n"


@pytest.mark.parametrize("listens_first", [True, False])
def test_the_callback_port_is_forwarded_while_the_run_listens(gh, opened, listens_first):
    port = free_port()
    run = gh.start(*login(port, listens_first), stdin=-1)
    assert f"localhost:{port}" in allow_next(gh)["preview"]
    assert run.stdout.readline() == "0\n"

    def visit():
        with socket.socket() as client:
            client.settimeout(TIMEOUT)
            return client.connect_ex(("127.0.0.1", port)) == 0 and client.recv(20)
    assert (visit() if listens_first else until(visit)) == b"logged in"
    until(lambda: is_refused(port), "the port to close")
    assert gh.json("ps")[0]["ports"] == []
    gh.finish(run)


@pytest.mark.only("namespaces")
def test_no_port_is_forwarded_without_a_yes(gh, opened):
    port = free_port()
    run = gh.start(*login(port))
    request, = gh.pending()
    assert is_refused(port)
    gh.cli("deny", request["id"])
    assert run.stdout.readline() == "1\n" and is_refused(port)


@pytest.mark.only("namespaces")
def test_no_page_opens_if_another_program_has_its_callback_port(gh, opened):
    with Server(greet) as host:
        run = gh.start(*login(host.port))
        allow_next(gh)
        assert run.stdout.readline() == "1\n" and "is taken" in run.stderr.readline()
    assert not opened.exists()


def test_a_page_is_not_shown_as_a_command_outside_the_sandbox(gh, opened):
    run = gh.start("xdg-open", URL)
    request, = gh.pending()
    shown = Screen(gh, BINARY).wait("BROWSE")
    assert "ESCAPE" not in shown and "outside the sandbox" not in shown
    gh.cli("deny", request["id"])
    gh.finish(run, status=1)
    assert [entry["op"] for entry in gh.asked()] == ["browse"]
    assert gh.json("sql", "SELECT op FROM events WHERE sensitive") == [{"op": "browse"}]
