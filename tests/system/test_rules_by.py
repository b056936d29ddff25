"""Rules that end in --by."""

import pytest

from harness import denials, until
from network import Server, echo, script

WALLED = ["--reads", "walled"]


def verdict(gh, *request):
    return gh.json("rules", "explain", *request)[0]["verdict"]


def test_a_secret_is_opened_for_one_program(gh):
    gh.write(".env", "secret\n")
    gh.write("server.sh", 'read line <.env; echo "server $line"; (read line <.env; echo $line)\n'
             "cat .env")
    gh.write("bin/placeholder")
    done = gh.run("sh server.sh; cat .env; ln -s /bin/cat bin/head; bin/head .env; head .env",
                  rules=["allow read ./.env --by sh server.sh", "allow read ./.env --by head"])
    assert done.stdout == "server secret\nsecret\nsecret\n" and denials(done) == 3


def test_a_guard_holds_for_one_program(gh):
    gh.write("plain", "text\n")
    done = gh.run("cat plain; head plain; env touch a; touch b",
                  rules=["deny read ./plain --by cat", "deny exec touch --by env"])
    assert done.stdout == "text\n"
    assert not gh.path("a").exists() and gh.path("b").exists()


def test_a_command_is_not_the_agent(gh):
    notes = gh.write("~/outside/notes", "text")
    assert denials(gh.run("cat", notes, rules=[f"allow read {notes} --by agent"], status=1))


def test_an_answer_reaches_only_the_program_that_was_asked_about(gh):
    gh.write("plain", "text\n")
    run = gh.start("cat plain & cat -n plain; wait", rules=["ask read ./plain --by cat"])
    until(lambda: len(gh.json("pending")) == 2)
    asked = {request["suggestion"].split(" --by ")[1]: request["id"]
             for request in gh.json("pending")}
    gh.cli("allow", asked["cat plain"], "--for", "project")
    assert run.stdout.readline() == "text\n"
    assert [request["id"] for request in gh.json("pending")] == [asked["cat -n plain"]]
    assert gh.json("rules", "list")[0]["line"].endswith("/plain --by cat plain")


def test_a_connection_follows_the_rules_for_the_program_that_made_it(gh):
    with Server(echo) as server:
        host = f"localhost:{server.port}"
        run = gh.start(*script(f"""
            stream = socket.create_connection(("localhost", {server.port}))
            print("open", flush=True)
            input()
            stream.send(b"a")
            print(stream.recv(1).decode(), flush=True)
            print(failure(lambda: stream.recv(1)))
            """), rules=[f"allow connect {host} --by python*"], stdin=-1)
        assert run.stdout.readline() == "open\n"
        gh.cli("rules", "add", f"deny connect {host} --by curl")
        print(file=run.stdin, flush=True)
        assert run.stdout.readline() == "a\n"
        gh.cli("rules", "add", f"deny connect {host} --by python*")
        assert run.stdout.readline() == "ECONNRESET\n"


@pytest.mark.once
def test_an_http_rule_holds_for_one_program(gh):
    def answer(stream):
        if stream.recv(4096):
            stream.sendall(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")

    with Server(answer) as server:
        fetch = f"curl -so /dev/null -w '%{{http_code}} ' http://a.test:{server.port}/"
        done = gh.run(f"{fetch} --ipv4; {fetch}", rules=[
            "host a.test 127.0.0.1", "allow connect a.test", "deny http * a.test --by curl --ipv4"])
    assert done.stdout == "403 204 "


@pytest.mark.only("namespaces")
def test_walled_reads_give_no_program_more_than_the_rest(gh):
    notes = gh.write("~/outside/notes", "text")
    gh.write(".env", "secret")
    done = gh.run("cat", notes, ".env", flags=WALLED, status=1,
                  rules=["allow read ~/outside --by head", "allow read ./.env --by head"])
    assert done.stdout == ""
    assert "cannot keep" in gh.run("true", "x", flags=WALLED, status=125,
                                   rules=["deny read ./a --by cat"]).stderr


@pytest.mark.once
def test_rules_are_added_and_explained(gh):
    gh.cli("rules", "add", "allow", "read", "./.env", "--by", "sh", "--posix", "a b", "--for", "1h")
    gh.cli("rules", "add", "allow write ~/outside", "--by", "agent")
    assert [rule["line"] for rule in gh.json("rules", "list")] == \
        ["allow read ./.env --by sh --posix 'a b'", "allow write ~/outside --by agent"]
    assert verdict(gh, "read", ".env") == "ask"
    assert verdict(gh, "read", ".env", "--by", "sh", "--posix", "a b") == "allow"
    assert verdict(gh, "read", ".env", "--by", "sh -c x") == "ask"
    assert verdict(gh, "write", "~/outside/a", "--by", "agent") == "allow"
    assert verdict(gh, "write", "~/outside/a", "--by", "cat") == "ask"
    assert verdict(gh, "exec", "ls", "--by", "sh", "--rule", "deny exec ls --by sh") == "deny"
    assert "after --by" in gh.cli("rules", "explain", "read", "a", "--by", status=1).stderr


@pytest.mark.once
def test_a_secret_among_the_programs_words_is_not_saved(gh):
    gh.cli("rules", "add", "allow read ./.env --by sh a --token hunter2hunter2")
    assert "hunter2" not in gh.cli("rules", "list").stdout + str(gh.log())
    asker = ["read", ".env", "--by", "sh", "a", "--token"]
    assert verdict(gh, *asker, "hunter2hunter2") == "allow"
    assert verdict(gh, *asker, "other") == "ask"


@pytest.mark.once
def test_replay_knows_which_program_asked(gh):
    gh.write("~/outside/a")
    gh.write("~/outside/b")
    gh.run("cat ~/outside/a; head ~/outside/b", status=1)
    [replay] = gh.json("rules", "replay", "allow read ~/outside --by cat")
    assert replay["now_allowed"] == 1


CLAUDES_SHELL = ("/bin/bash -c -l \"source /x/shell-snapshots/snapshot-DAY.sh 2>/dev/null || "
                 "true && eval '{}' < /dev/null && pwd -P >| /tmp/claude-DAY-cwd\"")
SCRIPT = "t=$(mktemp -d); echo '. ./.env' >$t/{0}; sh $t/{0}"


@pytest.mark.once
@pytest.mark.parametrize("form, allowed, other, opener", [
    ("sh -c '{}'", ". ./.env", "cat <.env", "sh -c '. ./.env'"),
    ("bash -o pipefail -ec '{}'", ". ./.env", "cat <.env", "bash -o pipefail -ec '. ./.env'"),
    (CLAUDES_SHELL, ". ./.env", "cat <.env", "bash -c '. ./.env'"),
    ("python3 -c '{}'", 'open(".env")', 'open("./.env")', "python3 -c 'open(\".env\")'"),
    ("python3 -X dev {}", "server.py DAY", "-m base64 .env", "python3 -X dev server.py"),
    ("python3 -m {}", "server DAY", "base64 .env", "python3 -m server"),
    (SCRIPT, "server", "other", "sh /tmp/*/server"),
    ("t=$(mktemp -d); cp /bin/cat $t/{0}; $t/{0} .env", "server", "other", "/tmp/**/server"),
])
def test_the_rule_for_a_secret_holds_again_and_for_no_other_code(gh, form, allowed, other, opener):
    gh.write(".env", "A=secret\n")
    gh.write("server.py", "open('.env')\n")
    run = gh.start(form.format(allowed).replace("DAY", "monday"))
    gh.cli("allow", gh.pending()[0]["id"], "--for", "project")
    gh.finish(run)
    assert [rule["line"] for rule in gh.json("rules", "list")] == \
        [f"allow read ~/project/.env --by {opener}"]
    gh.run(form.format(allowed).replace("DAY", "tuesday"))
    assert denials(gh.run(form.format(other), status=None)) == 1


@pytest.mark.once
@pytest.mark.parametrize("script", ["echo '. ./.env' | sh", "echo 'open(\".env\")' | python3 -u -",
                                    "t=$(mktemp); echo '. ./.env' >$t; sh $t"])
def test_no_rule_is_saved_for_code_that_has_no_name(gh, script):
    gh.write(".env", "A=secret\n")
    run = gh.start(script)
    waiting, = gh.pending()
    assert "no rule can name" in gh.cli("allow", waiting["id"], "--for", "project", status=1).stderr
    gh.cli("allow", waiting["id"])
    gh.finish(run)
