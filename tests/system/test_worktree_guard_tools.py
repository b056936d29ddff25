"""Git LFS, rerere and git's less common commands in a --worktree run."""

import hashlib
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from test_worktree_guard import PRELUDE, WORKTREE, make_repository, shell, try_each


def lfs_path(content):
    oid = hashlib.sha256(content.encode()).hexdigest()
    return f"lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}"


@pytest.mark.once
def test_lfs_objects_and_resolutions_cannot_be_forged_or_lost(gh):
    shell(gh, "git commit -q --allow-empty -m one")
    old, new, forged = lfs_path("old\n"), lfs_path("new\n"), lfs_path("true\n")
    theirs = {old: "old\n", "lfs/tmp/theirs": "theirs", "rr-cache/a/preimage": "conflict",
              "rr-cache/a/postimage": "resolved"}
    for name, text in theirs.items():
        gh.write(f".git/{name}", text)
    store = "mkdir -p $(dirname $G/{0}); echo {1} >$G/lfs/tmp/x; mv -f $G/lfs/tmp/x $G/{0}"
    attempts = [
        (store.format(new, "new"), None),
        (store.format(old, "odd"), None),
        ("rm $G/lfs/tmp/theirs", None),
        ("mkdir $G/rr-cache/b; cd $G/rr-cache/b; echo >preimage; echo >postimage; echo >preimage",
         None),
        (store.format(forged, "fake"), "not what its name stands for"),
        (f"echo fake >$G/{forged}", "Git LFS"),
        (f"echo fake >mine; mv mine $G/{forged}", "Git LFS"),
        (f"rm $G/{old}", "Git LFS"),
        ("echo evil >$G/rr-cache/a/postimage", "resolutions of conflicts"),
        ("rm $G/rr-cache/a/preimage", "resolutions of conflicts"),
        ("mv $G/rr-cache taken", "resolutions of conflicts"),
    ]
    said = try_each(gh, [command for command, _ in attempts])
    for (command, words), lines in zip(attempts, said, strict=True):
        assert (lines and words in lines[0]) if words else not lines, (command, lines)
    git = gh.path(".git")
    assert {str(path.relative_to(git)): path.read_text() for folder in ("lfs", "rr-cache")
            for path in (git / folder).rglob("*") if path.is_file()} == \
        {**theirs, new: "new\n", "rr-cache/b/preimage": "\n"}


@pytest.mark.once
@pytest.mark.parametrize("branch", ["gatehouse/own", "feature"])
def test_a_later_run_in_the_worktree_is_guarded_too(gh, branch):
    shell(gh, "git commit -q --allow-empty -m one")
    gh.run(f"git switch -qC {branch}; git commit -q --allow-empty -m two", flags=WORKTREE)
    [folder] = gh.path("~/.local/share/gatehouse/worktrees").glob("*/own")
    done = gh.run("git commit -q --allow-empty -m three && ! git update-ref refs/heads/main HEAD",
                  flags=["--workspace", folder])
    assert "moves the branch main forward by 2 commits" in done.stderr
    assert shell(gh, f"git log --no-walk=unsorted --format=%s main {branch}") == "one\nthree\n"


class LfsServer(BaseHTTPRequestHandler):
    """Has one object, and remembers the paths that were asked for."""

    CONTENT = b"from the server\n"

    def log_message(self, *arguments):
        self.server.paths.append(self.path)

    def reply(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/vnd.git-lfs+json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        wanted = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["objects"]
        action = {"download": {"href": f"http://{self.headers['Host']}/object"}}
        self.reply(json.dumps({"objects": [{**one, "actions": action} for one in wanted]}).encode())

    def do_GET(self):
        self.reply(self.CONTENT)


@pytest.mark.heavy
def test_git_lfs_downloads_only_inside_the_run(gh):
    with ThreadingHTTPServer(("127.0.0.1", 0), LfsServer) as server:
        server.paths = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        missing = lfs_path(LfsServer.CONTENT.decode())
        shell(gh, f"""git lfs install; git lfs track '*.bin'; echo here >here.bin
            echo from the server >far.bin; git config -f .lfsconfig lfs.url http://{address}/lfs
            git add .; git commit -qm large; rm .git/{missing}
            mkdir -p .git/lfs/incomplete; echo fr >.git/lfs/incomplete/{missing[-64:]}.part
            touch -d 2001-01-01 .git/lfs/tmp/old""")
        done = gh.run("cat here.bin; head -c7 far.bin; git status -s", flags=WORKTREE)
        assert done.stdout == "here\nversion" and not server.paths
        done = gh.run("git lfs pull && cat far.bin", rules=[f"allow connect {address}"],
                      flags=WORKTREE)
        server.shutdown()
    assert done.stdout == "from the server\n" and not gh.asked()
    assert gh.path(f".git/{missing}").read_bytes() == LfsServer.CONTENT


@pytest.mark.heavy
def test_ordinary_work_with_git_lfs(gh):
    shell(gh, """git lfs install; git lfs track '*.bin'; seq 100 >a.bin; git add .; git commit -qm a
        git clone -q --bare . ~/outside/up; git remote add origin file://$HOME/outside/up
        git lfs push --all origin; git clone -q file://$HOME/outside/up ~/outside/theirs
        cd ~/outside/theirs; seq 300 >c.bin; git add .; git commit -qm c; git push -q""")
    gh.run("""set -e; seq 200 >b.bin; git add .; git commit -qm b; git pull -q --rebase origin main
        seq 400 >a.bin; git stash -q; git stash pop -q; git commit -qam again
        git lfs fsck; git lfs status; git lfs push origin HEAD; git gc -q
        test $(cat *.bin | wc -l) = 900""", rules=[f"allow write {gh.outside}"], flags=WORKTREE)
    assert not gh.asked() and not gh.log("--verdict", "deny")
    assert shell(gh, "git lfs fsck gatehouse/own; find ~/outside/up/lfs/objects -type f | wc -l") \
        == "Git LFS fsck OK\n4\n"


CONFLICT = """
    git switch -qc {0}-left main; echo {0} left >file; git commit -qam left
    git switch -qc {0}-right main; echo {0} right >file; git commit -qam right
"""


@pytest.mark.heavy
def test_less_common_work_asks_nothing(gh):
    make_repository(gh)
    shell(gh, "git config rerere.enabled true; git stash -q;" + CONFLICT.format("old") + """
        git merge old-left || echo theirs >file; git commit -qam merged; git reset -q --hard HEAD~
        git switch -q main; mkdir .husky; echo 'echo hook >>ran' >.husky/pre-commit
        chmod +x .husky/pre-commit; git add .husky; git commit -qm husky
        git config core.hooksPath .husky""")
    resolutions = "cat .git/rr-cache/*/postimage*"
    done = gh.run(PRELUDE + "set -e;" + CONFLICT.format("new") + """
        git merge new-left || echo mine >file; git commit -qam merged; grep -q hook ran
        git switch -qc again HEAD~; ! git merge new-left; grep -q mine file; git merge --abort
        git switch -qc replay old-right; ! git cherry-pick old-left; grep -q theirs file
        git add file; GIT_EDITOR=true git cherry-pick --continue; git revert --no-edit HEAD
        git switch -q gatehouse/own; git bisect start HEAD $OLD; git bisect run grep -q '[12]' file
        git bisect reset; git cherry-pick gatehouse/other --allow-empty
        GIT_SEQUENCE_EDITOR=true git rebase -qi --force-rebase HEAD~2
        git format-patch -1 --stdout new-left >patch; git am -q patch
        echo x >untracked; git stash -qu; git stash branch from-stash
        git rerere gc
        for task in commit-graph prefetch loose-objects incremental-repack pack-refs gc; do
            git maintenance run --task=$task
        done""", flags=WORKTREE)
    assert not gh.asked() and not gh.log("--verdict", "deny"), done.stderr
    assert shell(gh, f"git fsck --no-dangling 2>&1; {resolutions}") == "theirs\n"


@pytest.mark.heavy
@pytest.mark.parametrize("damage", [
    "point gatehouse/own $MISSING; point made $MISSING",
    "point gatehouse/own $(git rev-parse HEAD:file)",
    "git commit -qam two; git cat-file commit HEAD | sed \"s/^parent.*/parent $MISSING/\" >text; "
    "point gatehouse/own $(git hash-object -wt commit text)",
    "echo $MISSING >$(git rev-parse --git-dir)/HEAD",
    "git update-index --add --cacheinfo 100644,$MISSING,absent",
    "echo nonsense >$(git rev-parse --git-dir)/index",
])
def test_drop_repairs_what_a_run_broke(gh, damage):
    make_repository(gh)
    gh.run(PRELUDE + """MISSING=$(printf %040d 1); echo work >file
        point() { echo $2 >$G/refs/heads/$1.lock; mv $G/refs/heads/$1.lock $G/refs/heads/$1; }
        """ + damage, flags=WORKTREE)
    said = gh.cli("review", "own", status=None).stdout
    assert ("until `gatehouse drop 1`" in " ".join(said.split())) == ("index" not in damage), said
    gh.cli("drop", "own")
    assert shell(gh, "git gc -q; git fetch -q; git branch --list made gatehouse/own") == ""
    gh.cli("drop", "--undo", "own")
    [file] = gh.path("~/.local/share/gatehouse/worktrees").glob("*/own/file")
    assert file.read_text() == "work\n"


@pytest.mark.heavy
@pytest.mark.parametrize("option", ["--template=", "--ref-format=reftable"])
def test_gc_is_no_change_outside_the_worktree(gh, option):
    make_repository(gh, option)
    child = gh.start("git commit -q --allow-empty -m mine && git gc -q && echo ready && read go",
                     flags=WORKTREE, stdin=subprocess.PIPE)
    child.stdout.readline()
    shell(gh, "git commit -qm meanwhile")
    child.stdin.write("\n")
    said = gh.finish(child).stderr
    assert "outside its worktree" not in said, said
