"""review, merge and drop of a worktree's work."""

import http.server
import json
import os
import shutil
import socketserver
import subprocess
import threading
from pathlib import Path

import pytest

from harness import BINARY, TIMEOUT, until
from work import Shop

pytestmark = pytest.mark.once


@pytest.fixture
def shop(gh):
    return Shop(gh)


def test_review_shows_the_work_and_merge_brings_it_in(shop):
    gh = shop.gh
    secret = gh.write("~/outside/secret", "x")
    done = shop.work("night", f"""
        echo two >>file; git mv dir/old dir/new; git commit -qam 'Add \033[2Jtwo'
        git branch spare; git switch -qc side; git commit -q --allow-empty -m side; git switch -q -
        mkdir -p .github/workflows; echo 'on: push' >.github/workflows/ci.yml
        echo all: >Makefile; echo x >'a "b\n'; ln -s /etc/passwd link; echo x >local.db; rm gone
        cat {secret}; true""")
    assert "gatehouse review 1" in done.stderr and "gatehouse merge 1" in done.stderr
    shop.commit("other", "meanwhile\n")
    before = shop.everything()
    [review] = gh.json("review")
    text = gh.cli("review").stdout
    assert shop.everything() == before
    assert [review[key] for key in ("run", "name", "branch", "status", "refused", "clean")] == \
        [1, "night", "gatehouse/night", 0, [str(secret)], False]
    assert review["changed"] == [".github/workflows/ci.yml", "Makefile", 'a "b\n', "dir/new",
                                 "file", "gone", "link"]
    assert len(review["commits"]) == 1 and "\033" not in text
    assert "1 REFUSED" in text.splitlines()[0] and "read ~/outside/secret" in text
    assert "branch side has other commits" in text
    assert "+two" in gh.cli("review", "night", "--diff").stdout

    folder = Path(review["folder"])
    (folder / "late").write_text("late\n")
    assert "changed since it was reviewed" in gh.cli("merge", "1", status=1).stderr
    (folder / "late").unlink()
    assert "stay: side" in gh.cli("merge", "night").stdout
    assert shop.git("status", "--porcelain", "--ignored") == ""
    assert shop.git("diff-index", "HEAD") == "" and gh.path("file").read_text() == "one\ntwo\n"
    assert shop.git("ls-files", "-z").split("\0")[:-1] == \
        [".github/workflows/ci.yml", ".gitignore", "Makefile", 'a "b\n', "dir/new", "file", "link",
         "other"]
    assert os.readlink(gh.path("link")) == "/etc/passwd"
    assert shop.branches() == ["main", "side"] and shop.worktrees() == 1 and not folder.exists()
    assert gh.json("review") == [] and "already merged" in gh.cli("merge", "1").stdout
    shop.git("fsck", "--strict")


def test_a_refused_merge_changes_nothing(shop):
    gh = shop.gh

    def refused(why):
        before = shop.everything()
        assert why in gh.cli("merge", "night", status=1).stderr
        assert shop.everything() == before

    child = gh.start("echo run >file; echo x >new.db; git add -f new.db; echo ready; read go",
                     flags=["--worktree", "--name", "night"], stdin=subprocess.PIPE)
    child.stdout.readline()
    assert "still running" in gh.cli("merge", "night", status=1).stderr
    assert "still running" in gh.cli("drop", "night", status=1).stderr
    assert gh.json("review") == []
    child.kill()
    [review] = until(lambda: gh.json("review"))
    assert review["state"] == "died" and review["changed"] == ["file", "new.db"]

    gh.write("gone", "edited\n")
    refused("uncommitted changes (gone)")
    shop.git("checkout", "gone")
    gh.write("new.db", "mine\n")
    refused("overwrite untracked or ignored files")
    gh.path("new.db").unlink()
    shop.commit("file", "mine\n")
    refused("conflicts with main in file")

    gh.run("git commit -qam run; git merge main; echo both >file; git commit -qam both",
           flags=["--workspace", review["folder"]])
    refused("changed since it was reviewed")
    gh.cli("review", "night")
    gh.cli("merge", "night")
    assert gh.path("file").read_text() == "both\n"


def test_nothing_that_the_run_wrote_is_obeyed(shop):
    gh = shop.gh
    ran = gh.outside / "ran"
    plant = f"#!/bin/sh\necho $0 >>{ran}\ncat\n"
    shop.commit("filter.sh", "#!/bin/sh\ntr a-zA-Z n-za-mN-ZA-M\n", 0o755)
    shop.commit(".gitattributes", "*.rot filter=rot\n")
    for key in ("filter.rot.clean", "filter.rot.smudge"):
        shop.git("config", key, "./filter.sh")
    for key in ("filter.x.clean", "filter.x.smudge", "diff.x.textconv", "merge.x.driver"):
        shop.git("config", key, gh.write("~/outside/program", plant, 0o755))
    shop.git("config", "extensions.worktreeConfig", "true")
    shop.work("night", """
        echo hello >new.rot; echo two >>file
        blob=$(echo 'echo planted' | git hash-object -w --stdin)
        git update-index --add --cacheinfo 100644,$blob,.envrc
        git update-index --add --cacheinfo 100644,$blob,.mcp.json
        git commit -qm hidden; git update-index --skip-worktree .envrc
        git init -q nested; echo work >nested/file""")
    shop.commit("other", "meanwhile\n")

    # As if the run had been allowed each of these.
    folder, git_dir = shop.folder("night"), gh.path(".git/worktrees/night")
    settings = f"[core]\nfsmonitor = {gh.outside}/program\n"
    (git_dir / "config.worktree").write_text(settings)
    (folder / "nested/.git/config").write_text(settings)
    (folder / ".git").write_text(f"gitdir: {folder}/nested/.git\n")
    (folder / "filter.sh").write_text(plant)
    (folder / ".gitattributes").write_text("* filter=x diff=x merge=x\n*.rot filter=rot\n")
    (folder / "dir/.gitattributes").write_text("* filter=x\n")
    (folder / "dir/new").write_text("new\n")
    for hook in ("post-merge", "pre-merge-commit", "pre-commit", "post-commit", "post-checkout",
                 "reference-transaction", "post-index-change"):
        gh.write(f".git/hooks/{hook}", plant, 0o755)

    os.mkfifo(folder / "dir/.gitignore")
    assert "named pipe" in gh.json("review")[0]["error"]
    (folder / "dir/.gitignore").unlink()
    [review] = gh.json("review", "--diff")
    assert [(file["path"], file["change"], file["guarded"]) for file in review["files"][:3]] == \
        [(".envrc", "added", True), (".mcp.json", "history", True),
         ("filter.sh", "modified", True)]
    refusal = gh.cli("merge", "night", status=1)
    assert refusal.stdout.count("+echo planted") == 2 and "--guarded" in refusal.stderr
    assert not gh.path(".envrc").exists()
    assert "nested/ is a repository of its own" in gh.cli("merge", "night", "--guarded").stdout
    assert (folder / "nested/file").exists() and gh.path(".envrc").exists()
    gh.cli("drop", "night")
    gh.cli("drop", "--undo", "night")
    assert not ran.exists(), ran.read_text()
    assert gh.path("new.rot").read_text() == "hello\n"
    assert shop.git("cat-file", "blob", "HEAD:new.rot") == "uryyb\n"


def test_merges_take_turns_and_an_approved_file_needs_no_flag(shop):
    gh = shop.gh
    child = gh.start("echo approved >.envrc", flags=["--worktree", "--name", "one"])
    gh.cli("allow", gh.pending()[0]["id"])
    gh.finish(child)
    shop.work("two", "echo two >new")
    for merge in [gh.spawn(BINARY, "merge", name) for name in ("one", "two")]:
        gh.finish(merge)
    assert gh.path(".envrc").read_text() == "approved\n" and gh.path("new").exists()
    assert shop.git("status", "--porcelain") == ""


def test_copies_and_placeholders_are_never_merged(shop):
    gh = shop.gh
    gh.write("plain.db", "no credential\n")
    shop.work("night", """rm .gitignore; git add -A; git commit -qm all
        echo KEY=gatehouse-masked-0123456789ab >settings""", rules=["copy plain.db"])
    shop.commit("other", "meanwhile\n")
    refusal = gh.cli("merge", "night", status=1).stderr
    assert "its commits hold plain.db" in refusal
    gh.native("sh", "-c", refusal.split("'")[1])
    assert "since settings has placeholders" in gh.cli("merge", "night").stdout
    assert shop.git("ls-files").split() == ["dir/old", "file", "gone", "other"]
    head = shop.git("rev-parse", "HEAD")
    (shop.folder("night") / "settings").unlink()
    assert "Removed the worktree" in gh.cli("merge", "night").stdout
    assert shop.git("rev-parse", "HEAD") == head


def test_ignored_files_and_dropped_work_are_kept_for_14_days(shop):
    gh = shop.gh
    shop.commit(".gitignore", "*.db\nnode_modules\ntarget\nout\n")
    for name in ("same.db", "edited.db"):
        gh.write(name, "copied\n")
    shop.work("night", """mkdir -p node_modules/a target out/deep dir/data
        touch node_modules/a/index.js target/CACHEDIR.TAG target/program new dir/data/rows.db
        echo result >out/deep/report; echo more >>edited.db; chmod a-w out dir/data""",
              rules=["copy *.db"])
    shop.work("other", "echo x >other")
    named = "dir/data, edited.db, out"
    assert gh.json("review", "night")[0]["remarks"] == \
        [f"a merge sets these ignored files aside: {named}"]
    assert f"not merged: {named}\n" in gh.cli("merge", "night").stdout
    kept = Path(gh.json("review", "night")[0]["folder"])
    assert {str(path.relative_to(kept)): path.read_text()
            for path in kept.rglob("*") if path.is_file()} == \
        {"dir/data/rows.db": "", "edited.db": "copied\nmore\n", "out/deep/report": "result\n"}
    assert not list(gh.home.rglob("index.js")) and gh.path("edited.db").read_text() == "copied\n"

    gh.cli("drop", "other")
    for hours, stays in [(14 * 24 - 1, True), (2, False)]:
        for path in (gh.state / "worktrees").glob("*/record"):
            record = json.loads(path.read_text())
            record["ended_ms"] -= hours * 3600 * 1000
            path.write_text(json.dumps(record))
        gh.cli("prune", "--older-than", "100d")
        assert (kept.exists(), bool(list(gh.home.rglob("other")))) == (stays, stays)


@pytest.mark.heavy
def test_limits_services_and_runs_that_changed_nothing_show(shop):
    gh = shop.gh
    secret = gh.write("~/outside/secret", "x")
    shop.work("stuck", f"cat {secret}; true", rules=["setup touch prepared.db"])
    child = gh.start("echo x >new; kill $(cat pid.db); read go", stdin=subprocess.PIPE,
                     flags=["--worktree", "--name", "late"],
                     rules=["limit time 3s", "service --name worker --ready 'test -s pid.db' "
                            "echo $$ >pid.db; exec sleep 100"])
    child.wait(TIMEOUT)
    late, stuck = gh.json("review")
    assert [stuck[key] for key in ("name", "work", "refused", "clean", "changed")] == \
        ["stuck", None, [str(secret)], False, []]
    assert "time" in late["limits"][0] and "worker" in late["services"][0]
    text = gh.cli("review").stdout
    assert "1 LIMIT HIT, 1 SERVICE FAILED" in text and "read ~/outside/secret" in text


def test_a_name_that_two_runs_have_settles_neither(shop):
    gh = shop.gh
    shop.work("night", "echo x >first")
    shop.work("night", "echo x >second")
    assert "runs 1 and 2 are both named night" in gh.cli("drop", "night", status=1).stderr
    gh.cli("merge", "2")
    assert "both named" in gh.cli("merge", "night", status=1).stderr
    for _ in range(2):
        gh.run("true", flags=["--workspace", shop.folder("night")])
    assert [review["run"] for review in gh.json("review")] == [1]
    gh.cli("merge", "3")
    assert gh.path("first").exists() and gh.path("second").exists()


@pytest.mark.heavy
def test_lfs_files_are_merged_and_uploaded(shop):
    gh = shop.gh
    remote = gh.outside / "remote.git"
    shop.git("lfs", "install")
    shop.git("init", "-q", "--bare", remote)
    shop.git("remote", "add", "origin", f"file://{remote}")
    shop.git("push", "-q", "origin", "main")
    for name in ("merged", "pushed"):
        shop.work(name, f"""git lfs track '*.bin'; echo {name} 1 >a.bin; git add -A
            git commit -qm a; touch a.bin; mkdir -p 'b [c]/d'; cd 'b [c]'; git lfs track '*.dat'
            echo {name} 2 >d/e.dat""")
    gh.write(".git/hooks/pre-push", "#!/bin/sh\nexit 1\n", 0o755)
    program = gh.write("~/bin/gh", "#!/bin/sh\n", 0o755)
    env = {"PATH": f"{program.parent}:{gh.env['PATH']}"}
    gh.cli("merge", "--pr", "pushed", env=env, status=1)
    assert not list(remote.glob("lfs/objects/*/*/*"))
    gh.write(".git/hooks/pre-push", "#!/bin/sh\n", 0o755)
    gh.cli("merge", "--pr", "pushed", env=env)
    assert sorted(path.read_text() for path in remote.glob("lfs/objects/*/*/*")) == \
        ["pushed 1\n", "pushed 2\n"]
    gh.cli("merge", "merged")
    for name, text in [("a.bin", "merged 1\n"), ("b [c]/d/e.dat", "merged 2\n")]:
        assert gh.path(name).read_text() == text
        assert shop.git("cat-file", "blob", f"HEAD:{name}").startswith("version ")
    assert shop.git("status", "--porcelain", "--ignored") == ""


@pytest.mark.heavy
def test_commits_are_signed_and_follow_new_line_ending_attributes(shop):
    gh = shop.gh
    key = gh.outside / "key"
    gh.native("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    signers = gh.write("~/outside/signers", f"test@example.com {Path(f'{key}.pub').read_text()}")
    shop.work("night", r"echo '*.bat eol=crlf' >.gitattributes; printf 'x\r\n' >dir/go.bat")
    shop.commit("other", "meanwhile\n")
    for setting in [("commit.gpgSign", "true"), ("gpg.format", "ssh"), ("user.signingKey", key),
                    ("gpg.ssh.allowedSignersFile", signers)]:
        shop.git("config", *setting)
    gh.cli("merge", "night")
    shop.git("verify-commit", "HEAD", "HEAD^2")
    assert shop.git("ls-files", "--eol", "dir/go.bat").split()[:2] == ["i/lf", "w/crlf"]


def test_a_drop_can_be_taken_back_until_prune(shop):
    gh = shop.gh
    shop.work("night", """echo two >>file; git commit -qam two; git switch -qc feature
        echo three >>file; git commit -qam three; echo staged >file; git add file
        echo unstaged >file; echo data >local.db""")
    shop.work("other", "echo x >new")
    folder = shop.folder("night")
    state = "git log --format=%H; git status -sb --ignored; git diff --cached; cat file local.db"
    before = gh.native("sh", "-c", state, cwd=folder).stdout
    gh.cli("drop", "night")
    assert not folder.exists() and shop.branches() == ["gatehouse/other", "main"]
    assert [review["name"] for review in gh.json("review", "--dropped")] == ["night"]
    assert "drop --undo 1" in gh.cli("merge", "1", status=1).stderr
    shop.git("reflog", "expire", "--expire=now", "--all")
    shop.git("gc", "-q", "--prune=now")
    gh.cli("drop", "--undo", "1")
    assert gh.native("sh", "-c", state, cwd=folder).stdout == before
    assert shop.branches() == ["feature", "gatehouse/night", "gatehouse/other", "main"]

    gh.cli("drop", "1")
    assert list(gh.home.rglob("local.db"))
    [pruned] = gh.json("prune", "--older-than", "0s")
    assert (pruned["runs"], pruned["dropped_work"]) == (1, 1)
    assert not list(gh.home.rglob("local.db"))
    assert "no dropped work" in gh.cli("drop", "--undo", "1", status=1).stderr
    assert [review["run"] for review in gh.json("review")] == [2]
    gh.cli("verify")


def test_worktrees_without_a_record_or_a_history_show(shop):
    gh = shop.gh
    shop.work("night", "echo two >>file; git commit -qam two; echo x >new")
    shutil.rmtree(gh.state / "worktrees")
    dot_git = shop.folder("night") / ".git"
    dot_git.rename(gh.outside / "aside")
    assert [(review["run"], review["changed"]) for review in gh.json("review")] == \
        [(1, ["file", "new"])]
    shutil.rmtree(gh.state)
    (gh.outside / "aside").rename(dot_git)
    assert [(review["run"], review["name"]) for review in gh.json("review")] == \
        [(None, "gatehouse/night")]

    # The stored format, as the first release that had it wrote it.
    [record] = (gh.state / "worktrees").glob("*/record")
    sample = (Path(__file__).parent / "samples/worktree-record-1.json").read_text()
    sample = sample.replace("/home/user/worktree", str(shop.folder("night")))
    record.write_text(sample.replace("/home/user/shop", str(gh.project)))
    assert gh.json("review")[0]["changed"] == ["file"]
    gh.cli("merge", "night")
    assert gh.path("file").read_text() == "one\ntwo\n" and shop.branches() == ["main"]


def test_a_pull_request_is_pushed_and_opened(shop):
    gh = shop.gh
    remote, said = gh.outside / "remote.git", gh.outside / "said"
    shop.git("init", "-q", "--bare", remote)
    shop.work("night", "echo two >>file; git commit -qam '--two $(x)'; echo x >new")
    script = f'#!/bin/sh\nprintf "%s\\n" "$@" >{said}; cat >>{said}; echo https://example.com/1\n'
    program = gh.write("~/bin/gh", script + "exit 1\n", 0o755)
    env = {"PATH": f"{program.parent}:{gh.env['PATH']}"}
    assert "no remote 'origin'" in gh.cli("merge", "--pr", "night", env=env, status=1).stderr
    shop.git("remote", "add", "origin", remote)
    head = shop.git("rev-parse", "HEAD")
    assert "also publish 1 commit of main" in \
        gh.cli("merge", "--pr", "night", env=env, status=1).stderr
    assert shop.git("ls-remote", "origin") == ""
    shop.git("push", "-q", "origin", "main")
    assert "no pull request" in gh.cli("merge", "--pr", "night", env=env, status=1).stderr
    program.write_text(script)
    shop.git("remote", "set-url", "origin", "git@example.com:ann/shop.git")
    shop.git("remote", "set-url", "--push", "origin", remote)
    shop.git("remote", "add", "upstream", "https://example.com/team/shop.git")
    assert "https://example.com/1" in gh.cli("merge", "--pr", "night", env=env).stdout
    assert said.read_text().split("\n")[:6] == \
        ["pr", "create", "--head", "ann:gatehouse/night", "--base", "main"]
    assert "--two $(x)" in said.read_text()
    assert shop.git("-C", remote, "show", "gatehouse/night:new") == "x\n"
    assert shop.git("rev-parse", "HEAD") == head and shop.branches() == ["main"]
    assert gh.json("review", "night")[0]["work"] == "pushed"


class GitHub(http.server.BaseHTTPRequestHandler):
    """As much of the GraphQL API as `gh pr create` needs."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "createPullRequest" in request["query"]:
            self.server.created.append(request["variables"]["input"])
            data = {"createPullRequest": {"pullRequest": {"url": "https://example.com/pull/1"}}}
        elif "pullRequests" in request["query"]:
            data = {"repository": {"pullRequests": {"nodes": []}}}
        else:
            repository = {"id": "1", "name": "shop", "owner": {"login": "ann"},
                          "defaultBranchRef": {"name": "main"}}
            data = {"repo_000" if "repo_000" in request["query"] else "repository": repository}
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps({"data": data}).encode())


@pytest.mark.heavy
def test_the_real_gh_opens_the_pull_request(shop):
    gh = shop.gh
    shop.git("init", "-q", "--bare", gh.outside / "remote.git")
    shop.git("remote", "add", "origin", "https://example.com/ann/shop.git")
    shop.git("remote", "set-url", "--push", "origin", gh.outside / "remote.git")
    shop.git("push", "-q", "origin", "main")
    shop.work("night", "echo two >>file; git commit -qam '--two'")
    gh.write("~/.config/gh/config.yml", f"http_unix_socket: {gh.root}/api\n")
    env = {"GH_HOST": "example.com", "GH_ENTERPRISE_TOKEN": "made-up", "GH_NO_UPDATE_NOTIFIER": "1"}
    with socketserver.UnixStreamServer(str(gh.root / "api"), GitHub) as server:
        server.created = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert "https://example.com/pull/1" in gh.cli("merge", "--pr", "night", env=env).stdout
        server.shutdown()
    assert [(made["headRefName"], made["baseRefName"], made["title"]) for made in server.created] \
        == [("gatehouse/night", "main", "--two")]


def test_a_runs_last_words_are_not_gatehouses_own(gh):
    gh.native("git", "commit", "-q", "--allow-empty", "-m", "first")
    script = "touch made; seq 20; echo '  indented'; exec cat"
    gh.native(*gh.run_words([script], flags=["--detach", "--worktree", "--name", "night"]))
    until(lambda: "indented" in gh.cli("output", "night").stdout)
    gh.cli("stop", "night", status=None)
    until(lambda: "drop it:" in gh.cli("output", "night").stdout)
    [review] = gh.json("review")
    assert review["answer"].splitlines() == [*map(str, range(14, 21)), "  indented"]
