"""What a request says of its risk, of undo, and of what would happen."""

import pytest

from queueing import Asker

pytestmark = pytest.mark.once
URL = "https://example.com/shop.git"


def ask(gh, script, **options):
    gh.start(script, **options)
    return gh.pending()[0]


def test_a_planted_program_does_not_read_like_another_address(gh):
    gh.native("git", "remote", "add", "origin", URL)
    asker = Asker(gh)
    risks = []
    for command in "config core.fsmonitor ./watch.sh", "remote set-url origin example.net:x":
        asker.do(f"git {command}; echo done")
        request = gh.pending()[0]
        assert request["undoable"] and "not what it runs" in request["undo"]
        risks.append(request["risk"])
        gh.cli("deny", request["id"])
        assert asker.child.stdout.readline() == "done\n"
    assert risks == [
        "git will run a program outside the sandbox, at every git status: "
        "core.fsmonitor = ./watch.sh",
        "git will fetch from and push to another address: remote.origin.url = example.net:x"]


@pytest.fixture
def diverged(gh):
    """`main` is one commit ahead of the last fetch. `topic` has replaced the commit there."""
    gh.native("sh", "-ec", f"""
        commit() {{ echo "$1" >"$1"; git add .; git commit -qm "Add $1"; }}
        git remote add origin {URL}
        commit base; git update-ref refs/remotes/origin/main HEAD
        git switch -qc topic; commit theirs; git update-ref refs/remotes/origin/topic HEAD
        git reset -q --hard main; commit mine
        git switch -q main; commit cart; git tag v1""")
    return gh


def without_ids(preview):
    return [line[0] + line[9:] if " Add " in line else line for line in preview.splitlines()]


CART = ["# adds to: main", "+Add cart", "# files in the new commits", "+cart"]
FORCED = ["# FORCES: topic", "-Add theirs", "+Add mine", "# files in the new commits", "+mine"]
UNSEEN = "# sends a branch that the last fetch did not see"
PUBLISHES = "It publishes 1 new commit, without forcing"
DESTROYS = "It forces, and destroys 1 commit"


@pytest.mark.parametrize("command, risk, lines", [
    ("push", PUBLISHES, CART),
    ("push -u -o x origin HEAD", PUBLISHES, CART),
    ("push -f origin main", "It forces, and so destroys whatever others", CART),
    ("push origin +topic", DESTROYS, FORCED),
    ("push --force-with origin topic", DESTROYS, FORCED),
    ("-c remote.origin.push=+refs/heads/*:refs/heads/* push origin topic", DESTROYS, FORCED),
    ("push origin topic", PUBLISHES, ["# is behind, and will be rejected: topic", *FORCED[2:]]),
    ("push origin main:new", PUBLISHES, [f"{UNSEEN}: new", *CART[1:]]),
    ("push --tags", PUBLISHES, ["# sends a tag: refs/tags/v1", *CART[1:]]),
    ("push origin :topic", "It deletes 1 branch", ["# DELETES: topic"]),
    ("push -d origin topic", "It deletes 1 branch", ["# DELETES: topic"]),
    ("push origin refs/heads/m*:refs/heads/x/m*", PUBLISHES,
     [f"{UNSEEN}: x/main", *CART[1:]]),
    ("push --mirror", "It deletes every branch", None),
])
def test_a_push_shows_its_remote_its_commits_and_whether_it_forces(diverged, command, risk, lines):
    request = ask(diverged, f"set -f; git {command}")
    assert request["risk"].startswith(risk) and request["risk"].endswith(f": {URL}")
    assert not request["undoable"]
    shown = without_ids(request["preview"])
    assert shown[0] == f"! to {URL}" and lines in (None, shown[1:])


@pytest.mark.parametrize("before, script", [
    ("", "git -c remote.origin.pushurl=https://example.net/shop.git push"),
    ("", "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=url.https://example.net/.insteadOf "
         "GIT_CONFIG_VALUE_0=https://example.com/ git push"),
    ("", "GIT_CONFIG_SYSTEM=/dev/null git push https://example.net/shop.git main"),
    ("git config --global url.https://example.net/.pushInsteadOf https://example.com/", "git push"),
    ("git remote add fork https://me:hunter2secret@example.net/shop.git; "
     "git config remote.pushDefault fork", "git push"),
])
def test_a_push_shows_where_its_settings_send_it(diverged, before, script):
    diverged.native("sh", "-ec", before)
    request = ask(diverged, script)
    assert request["risk"].endswith("example.net/shop.git") and "hunter2" not in str(request)


@pytest.mark.parametrize("variable", ["HOME=/tmp", "GIT_CONFIG_SYSTEM=/tmp/settings"])
def test_a_push_with_settings_that_cannot_be_seen_claims_nothing(diverged, variable):
    request = ask(diverged, f"{variable} git push")
    assert "to any address" in request["risk"] and URL not in request["preview"]


def test_a_push_says_if_your_own_settings_could_not_be_read(diverged):
    diverged.write("~/.gitconfig-work", "[user]\nname = Work\n")
    diverged.native("git", "config", "--global", "include.path", "~/.gitconfig-work")
    preview = ask(diverged, "git push")["preview"]
    assert preview.startswith("! your own git settings could not be read") and URL in preview


def test_a_push_of_thousands_of_tags_counts_them(diverged):
    head = diverged.native("git", "rev-parse", "HEAD").stdout.strip()
    diverged.write(".git/packed-refs", "".join(f"{head} refs/tags/t{n}\n" for n in range(5000)))
    request = ask(diverged, "git push --tags")
    assert request["risk"].startswith(PUBLISHES) and "and 4981 more" in request["preview"]


def test_an_answer_covers_only_the_commits_that_were_shown(gh):
    gh.native("sh", "-ec", "git init -q --bare far; git commit -q --allow-empty -m seen")
    run = gh.start("git push -q far main")
    first = gh.pending()[0]
    gh.native("git", "commit", "-q", "--allow-empty", "-m", "slipped in")
    gh.cli("allow", first["id"])
    second = gh.pending()[0]
    assert "slipped in" in second["preview"] and "slipped in" not in first["preview"]
    gh.cli("allow", second["id"])
    gh.finish(run)
    assert "slipped in" in gh.native("git", "-C", "far", "log", "main").stdout


def test_a_reset_counts_the_work_that_it_would_destroy(diverged):
    diverged.write("cart", "unsaved")
    request = ask(diverged, "git reset --hard")
    assert request["risk"] == "It destroys your own uncommitted work in 1 file."
    assert request["undoable"]


@pytest.fixture
def other_repository(gh):
    gh.native("sh", "-ec", """
        git init -q; mkdir src; echo 1 >src/clean; echo 1 >src/dirty; echo '*.log' >.gitignore
        git add .; git commit -qm one; echo 2 >>src/dirty; echo 3 >src/new; echo 4 >src/a.log""",
              cwd=gh.outside)
    return gh


@pytest.mark.parametrize("target, risk, lost", [
    ("src", "It deletes 3 files (8B) that git does not have.",
     ["src/a.log", "src/dirty", "src/new"]),
    ("src/clean", "It deletes only what git has in a commit.", []),
    ("src/dirty", "It deletes a file that git does not have.", ["dirty"]),
    ("", "It deletes a repository, with 1 commit that no remote has.",
     ["outside/.git", "outside/src/a.log", "outside/src/dirty", "outside/src/new"]),
])
def test_a_delete_lists_what_git_does_not_have(other_repository, target, risk, lost):
    request = ask(other_repository, f"rm -rf ~/outside/{target}")
    assert (request["op"], request["risk"], request["undoable"]) == ("delete", risk, True)
    lines = request["preview"].splitlines()
    assert [line.split()[0][1:] for line in lines if line[0] == "-"] == lost


def test_undo_is_not_promised_when_it_is_off(gh):
    gh.write("~/outside/a\nb", "x")
    request = ask(gh, "rm ~/outside/a*", rules=["undo off"])
    assert (request["undoable"], request["undo"]) == (False, "no: undo is off for this run")
    assert request["preview"].splitlines()[1:] == ["-a\\nb  (1B)"]


def test_a_host_is_new_until_this_project_has_used_it(gh):
    hosts = ["host pkg.example.com 127.0.0.1", "host a.pkg.example.com 127.0.0.1"]
    allowed = [*hosts, "allow connect pkg.example.com:1", "allow connect a.pkg.example.com:1"]
    gh.run("curl -s pkg.example.com:1", rules=allowed, cwd=gh.outside, status=None)
    gh.run("curl -s a.pkg.example.com:1", rules=allowed, status=None)
    asker = Asker(gh, rules=hosts)
    for new in True, False:
        asker.do("curl -s pkg.example.com:1; echo done")
        request = gh.pending()[0]
        assert request["new_host"] is new and ("new to this project" in request["risk"]) is new
        gh.cli("allow", request["id"])
        assert asker.child.stdout.readline() == "done\n"
    assert "last connected" in request["preview"]


def test_a_host_names_the_secret_that_its_step_has_read(gh):
    secret = gh.write(".env", "API_KEY=sk-live-4f9a1c0b7e2d4f9a1c0b\n")
    gh.start("sh -c 'cat .env >/dev/null; curl -s a.example.com:1'; curl -s b.example.com:1; :")
    request = gh.pending()[0]
    assert "API_KEY" in request["preview"] and "sk-live" not in str(request)
    gh.cli("allow", request["id"])
    for secrets, who in ([str(secret)], "step"), ([], "run"):
        request = gh.pending()[0]
        assert request["secrets_read"] == secrets
        assert request["risk"] == (f"This {who} has read a secret, and could send it to a host "
                                   "that is new to this project: .env")
        gh.cli("deny", request["id"])


def test_pending_says_once_what_holds_for_several_requests(gh):
    asker = Asker(gh)
    asker.write("outside/1", "outside/2", "outside/3")
    asker.do(r"printf 'x\033[2J' > .envrc")
    requests = gh.pending(4)
    text = gh.cli("pending").stdout
    assert ", ".join(str(r["id"]) for r in requests if not r["sensitive"]) + ":\n" in text
    for field in "risk", "undo", "once":
        assert all(text.count(request[field]) == 1 for request in requests)
    assert "+x\\x1b[2J\n" in text and "\033" not in text
