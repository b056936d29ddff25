"""Signed commits take one answer, about the key agent, and no run sees a private key."""

import contextlib
import os
import shutil
import tempfile

import pytest

from harness import denials, until

COMMIT = "git commit -q --allow-empty -m signed"


def configure(gh, **settings):
    for key, value in {"commit_gpgsign": "true", **settings}.items():
        gh.native("git", "config", "--global", key.replace("_", "."), value)


def answer_for_the_project(gh):
    """Commits twice, and returns the one question."""
    run = gh.start(f"{COMMIT} && {COMMIT}")
    [question] = gh.pending()
    gh.cli("allow", question["id"], "--for", "project")
    assert "gatehouse:" not in gh.finish(run).stderr
    return question


def signatures(gh):
    return gh.native("git", "log", "--format=%G?").stdout.split()


@pytest.fixture
def gpg(gh):
    """A key, and no agent running. In a login session the usual spelling of the folder would lead
    to the real user's agent, whatever HOME says."""
    gh.path("~/.gnupg").mkdir(mode=0o700)
    gh.env["GNUPGHOME"] = f"{gh.home}/./.gnupg"
    socket = gh.native("gpgconf", "--list-dirs", "agent-extra-socket").stdout.strip()
    gh.native("gpg", "--batch", "--passphrase", "", "--quick-generate-key",
              "Test <test@example.com>", "ed25519")
    gh.native("gpgconf", "--kill", "all")
    until(lambda: not os.path.exists(socket), "the agent to end")
    yield socket
    gh.native("gpgconf", "--kill", "all")
    gh.native("gpgconf", "--remove-socketdir", status=None)


@pytest.mark.parametrize("settings", [{}, {"user_signingkey": "test@example.com"}])
def test_gpg_signs_through_the_agents_restricted_socket(gh, gpg, settings):
    configure(gh, **settings)
    assert answer_for_the_project(gh)["target"] == os.path.normpath(gpg)
    gh.run(COMMIT)
    assert signatures(gh) == ["G"] * 3 and len(gh.asked()) == 1
    done = gh.run("gpg --batch --armor --export-secret-keys; cat ~/.gnupg/private-keys-v1.d/*",
                  status=1)
    assert done.stdout == "" and denials(done) == 1


def test_init_proposes_the_socket_that_gpg_uses(gh):
    configure(gh)
    socket = gh.native("gpgconf", "--list-dirs", "agent-extra-socket").stdout.strip()
    [proposal] = gh.json("init", "--yes")
    assert proposal["line"] == "allow connect " + socket.replace(str(gh.home), "~")


@pytest.mark.skipif(os.path.exists(f"/run/user/{os.geteuid()}"), reason="would use the real agent")
def test_gpg_signs_unasked_after_init(gh, gpg):
    del gh.env["GNUPGHOME"]
    configure(gh)
    gh.cli("init", "--yes")
    gh.run(COMMIT)
    assert signatures(gh) == ["G"] and not gh.asked()


def test_gpg_signs_nothing_without_an_answer(gh, gpg):
    configure(gh)
    gh.run(COMMIT, status=128)
    assert {event["kind"] for event in gh.asked()} == {"connect"}


def test_a_link_in_the_runs_gnupg_home_is_not_followed(gh, gpg):
    configure(gh)
    kept = gh.write("~/outside/kept", "mine")
    gh.run(f'ln -sf {kept} "$GNUPGHOME/gpg.conf"')
    gh.run(f'rm -r "$GNUPGHOME"; ln -s {gh.outside} "$GNUPGHOME"')
    assert "cannot sign" in gh.run("true").stderr
    assert kept.read_text() == "mine" and os.listdir(gh.outside) == ["kept"]


@pytest.fixture
def key(gh):
    path = gh.write("~/.ssh/config").with_name("id")
    gh.native("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path)
    signers = gh.write("~/signers", "test@example.com " + path.with_suffix(".pub").read_text())
    configure(gh, gpg_format="ssh", gpg_ssh_allowedSignersFile=signers)
    return path


@contextlib.contextmanager
def login(gh, key):
    """An agent at a new path in /tmp, as ssh-agent chooses."""
    folder = tempfile.mkdtemp(prefix="ssh-", dir="/tmp")
    gh.env["SSH_AUTH_SOCK"] = f"{folder}/agent"
    gh.spawn("ssh-agent", "-D", "-a", f"{folder}/agent")
    try:
        until(lambda: gh.native("ssh-add", key, status=None).returncode == 0)
        yield f"{folder}/agent"
    finally:
        shutil.rmtree(folder)


@pytest.mark.parametrize("named", ["~/.ssh/id.pub", "~/.ssh/id", "key::"])
def test_ssh_signs_through_the_agent_also_after_a_new_login(gh, key, named):
    literal = key.with_suffix(".pub").read_text().strip() if named == "key::" else ""
    configure(gh, user_signingkey=named + literal)
    with login(gh, key) as socket:
        assert answer_for_the_project(gh)["target"] == socket
    with login(gh, key):
        gh.run(COMMIT)
        assert signatures(gh) == ["G"] * 3 and len(gh.asked()) == 1
        assert denials(gh.run(f"cat {key}", status=1))
    del gh.env["SSH_AUTH_SOCK"]
    gh.run("true")


def test_without_an_agent_the_key_is_the_question(gh, key):
    configure(gh, user_signingkey="~/.ssh/id")
    assert answer_for_the_project(gh)["target"] == str(key)


def test_a_repository_cannot_name_a_secret_as_its_public_key(gh, key):
    gh.path("key.pub").symlink_to(key)
    for named in ("key.pub", gh.write("~/.ssh/other.pub", key.read_text())):
        gh.native("git", "config", "user.signingkey", named)
        assert denials(gh.run(f"cat {named}", status=1))
