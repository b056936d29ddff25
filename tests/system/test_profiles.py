"""The shipped profiles: ordinary work asks nothing, and what matters is held."""

import getpass

import pytest

from harness import denials, until
from network import Server, ssh_server
from tasks import TASKS, prepare


def asked(gh):
    return [(event["kind"], event["target"]) for event in gh.asked()]


@pytest.fixture
def port():
    """Of a server on the host that greets and hangs up."""
    def greet(stream):
        stream.recv(4096)
        stream.sendall(b"HTTP/1.0 200 OK\r\n\r\nhello")

    with Server(greet) as server:
        yield server.port


@pytest.mark.parametrize("task", [
    pytest.param(task, id=task.name, marks=[pytest.mark.heavy] * task.heavy) for task in TASKS])
def test_everyday_work_asks_nothing(gh, task):
    script = prepare(gh, task) or pytest.skip(f"needs {task.tools}")
    done = gh.run(script, status=None, timeout=300)
    assert asked(gh) == []
    assert done.returncode == 0, done.stdout + done.stderr
    assert "gatehouse:" not in done.stderr


def test_a_linked_worktree_commits_and_shares_the_projects_rules(gh):
    gh.native("git", "commit", "-q", "--allow-empty", "-m", "one")
    gh.native("git", "worktree", "add", "-q", gh.path("~/tree"))
    notes = gh.write("~/outside/notes", "shared")
    gh.cli("rules", "add", f"allow read {notes}")
    done = gh.run(f"cat {notes} | tee a; git add a; git commit -qm two", cwd=gh.path("~/tree"))
    assert (done.stdout, asked(gh)) == ("shared", [])
    assert denials(gh.run(f"mkdir -p {gh.project}/.git/hooks; touch {gh.project}/.git/hooks/x",
                          cwd=gh.path("~/tree"), status=1))


def test_a_forged_git_file_opens_no_other_repository(gh):
    gh.write("~/forged/.git", f"gitdir: {gh.project}/.git\n")
    assert denials(gh.run(f"touch {gh.project}/.git/a", cwd=gh.path("~/forged"), status=1))


def test_symlinked_dotfiles_and_tools_on_path(gh):
    gh.path("~/.gitconfig").rename(gh.write("~/dotfiles/gitconfig"))
    gh.path("~/.gitconfig").symlink_to("dotfiles/gitconfig")
    gh.write("~/kit/lib/data", "data\n")
    gh.write("~/kit/notes", "private")
    gh.write("~/kit/bin/tool", "#!/bin/sh\ncat ~/kit/lib/data", 0o755)
    gh.env["PATH"] += f":{gh.home}/kit/bin:{gh.home}"
    done = gh.run("git config user.name; tool; cat ~/kit/notes", status=1)
    assert done.stdout == "Test\ndata\n" and denials(done) == 1
    assert asked(gh) == [("read", f"{gh.home}/kit/notes")]


def test_caches_are_the_projects_own_and_last(gh):
    gh.run('mkdir -p "$CARGO_HOME" && echo kept >"$CARGO_HOME/a"')
    assert gh.run('cat "$CARGO_HOME/a"').stdout == "kept\n"
    assert not gh.path("~/.cache/cargo").exists()
    gh.run('test ! -e "$CARGO_HOME/a"', cwd=gh.outside)


def test_no_move_frees_a_secret_or_plants_a_hook(gh):
    gh.write("app/.env", "canary")
    gh.write("x/tasks.json")
    done = gh.run("""mkdir -p node_modules/a; mv app node_modules/a; cat node_modules/a/app/.env
        mv node_modules/a/app "${TMPDIR:-/tmp}"; cat "${TMPDIR:-/tmp}/app/.env"
        mv x .vscode; ln -s x .vscode; mv .git y; true""")
    assert "canary" not in done.stdout
    assert not gh.path(".vscode/tasks.json").exists() and not gh.path("y").exists()


@pytest.mark.parametrize("on_path", [True, False])
def test_a_package_reads_the_manifest_of_its_installation(gh, on_path):
    tool = gh.write("~/kit/node_modules/.bin/tool", "#!/bin/sh\ncat ~/kit/package.json ~/kit/notes",
                    0o755)
    gh.write("~/kit/package.json", "{}")
    gh.write("~/kit/notes", "private")
    if on_path:
        gh.env["PATH"] = f"{tool.parent}:{gh.env['PATH']}"
    command = ["sh", "-c", "tool"] if on_path else [str(tool), "now"]
    assert gh.run(*command, status=1).stdout == "{}"


def test_a_script_behind_env_is_one_question(gh):
    gh.write("~/kit/bin/npm", "#!/usr/bin/env sh\necho published", 0o755)
    gh.env["PATH"] = f"{gh.home}/kit/bin:{gh.env['PATH']}"
    run = gh.start("env npm publish", flags=["--ask-timeout", "20s"])
    gh.cli("allow", gh.pending()[0]["id"])
    assert gh.finish(run).stdout == "published\n"


def fetch(host, port):
    return f"curl -s http://{host}:{port}/; echo \" {host}\""


def hosts(port):
    return ["host model.test 127.0.0.1", "host other.test 127.0.0.1", f"model model.test:{port}",
            f"allow connect other.test:{port}"]


def test_offline_reaches_the_model_alone(gh, port):
    done = gh.run(f"{fetch('model.test', port)}; {fetch('other.test', port)}", rules=hosts(port),
                  flags=["--profile", "offline"])
    assert (done.stdout, asked(gh)) == ("hello model.test\n other.test\n", [])


def test_strict_asks_of_commands_and_of_hosts_after_a_secret(gh, port):
    gh.write(".env", "A=1\n")
    other, model = fetch("other.test", port), fetch("model.test", port)
    done = gh.run(f"id; {other}; read a <.env; {other}; {model}", flags=["--profile", "strict"],
                  rules=[*hosts(port), "allow exec curl ...", "allow read ./.env"])
    assert done.stdout == "hello other.test\n other.test\nhello model.test\n"
    assert set(asked(gh)) == {("exec", "id"), ("connect", f"other.test:{port}")}


def test_git_ssh_pushes_through_the_agent_and_shows_no_key(gh):
    key, host, known = gh.path("~/.ssh/id"), gh.outside / "host", gh.path("~/.ssh/known_hosts")
    gh.write("~/.ssh/config", f"IdentityFile {key}\nUserKnownHostsFile {known}\nHostKeyAlias a\n")
    for path in (key, host):
        gh.native("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path)
    known.write_text("a " + host.with_suffix(".pub").read_text())
    agent = gh.env["SSH_AUTH_SOCK"] = str(gh.root / "run/agent")
    gh.spawn("ssh-agent", "-D", "-a", agent)
    until(lambda: gh.native("ssh-add", key, status=None).returncode == 0)
    origin = gh.outside / "origin.git"
    gh.native("git", "init", "-q", "--bare", origin)
    gh.native("git", "commit", "-q", "--allow-empty", "-m", "one")
    with ssh_server(gh, host, f"{key}.pub") as server:
        gh.run(f"git push -q ssh://{getpass.getuser()}@git.test:{server.port}{origin} main "
               f"&& ! cat {key}", flags=["--profile", "git-ssh"],
               rules=["host git.test 127.0.0.1", "allow connect git.test",
                      "allow exec git push ..."])
    assert asked(gh) == []
    assert gh.native("git", "-C", origin, "log", "--format=%s", "main").stdout == "one\n"


@pytest.mark.once
@pytest.mark.parametrize("profile, names", [
    ("claude", "CLAUDE_CODE_USE_BEDROCK AWS_REGION AWS_PROFILE CLAUDE_CODE_USE_VERTEX "
               "CLOUD_ML_REGION VERTEX_REGION_CLAUDE_4_0_OPUS ANTHROPIC_VERTEX_PROJECT_ID"),
    ("codex", "AWS_REGION AWS_PROFILE"),
    ("gemini", "GOOGLE_GENAI_USE_VERTEXAI GOOGLE_CLOUD_LOCATION"),
    ("offline", ""),
])
def test_a_clouds_switches_pass_and_its_credentials_do_not(gh, profile, names):
    kept = {"DO_NOT_TRACK", *names.split()}
    given = dict.fromkeys([*kept, "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"], "1")
    lines = gh.run("env", flags=["--profile", profile], env=given).stdout.splitlines()
    assert {name for name in given if f"{name}=1" in lines} == kept
