"""Git's ordinary work on guarded files asks nothing, and nothing that git runs is planted."""

import pytest

GUARDED = (".husky/pre-commit", ".env.test", ".envrc", ".vscode/settings.json",
           ".claude/commands/review.md")


@pytest.fixture
def shop(gh):
    """The branches `main` and `older` differ in each guarded file. `lib` is another repository."""
    def commit(text):
        for name in (*GUARDED, "guide"):
            gh.write(name, text, 0o755 if "husky" in name else None)
        gh.native("sh", "-c", "git add -A && git commit -qm change")
    gh.write(".gitignore", "/lib*\n/.trees\n")
    commit("# one\n")
    gh.native("git", "switch", "-qc", "older")
    commit("# two\n")
    gh.native("sh", "-ec", """git switch -q main
        git init -q lib; echo lib >lib/README; git -C lib add .; git -C lib commit -qm lib
        git clone -q --bare . lib-origin.git; git remote add origin ./lib-origin.git
        git config branch.main.remote origin; git config branch.main.merge refs/heads/main""")
    return gh


ORDINARY = {
    "switch": "git switch older && grep -q two .envrc && git switch main && grep -q one .envrc",
    "merge": "git merge older && test -x .husky/pre-commit",
    "stash": "echo x >>guide && git stash && git stash pop && git commit -am guide",
    "restore": "rm -r .husky .envrc .env.test && git checkout-index -a -q -u",
    "rebase": "git switch -c work && echo x >new && git add new && git commit -m new && "
              "git rebase older",
    "reorder": "for n in a b; do echo $n >$n; git add $n; git commit -m $n; done && "
               "GIT_SEQUENCE_EDITOR='sed -i 2s/pick/fixup/' git rebase -i HEAD~2",
    "rebase by patches": "git switch -c work && echo x >new && git add new && git commit -m new && "
                         "git rebase --apply older",
    "cherry-pick": "git switch -c work && for n in a b; do echo $n >$n; git add $n; "
                   "git commit -m $n; done && git switch main && git cherry-pick main..work",
    "worktree": "git worktree add .trees/fix -b fix older && git worktree remove .trees/fix",
    "submodule": "git -c protocol.file.allow=always submodule add \"$PWD/lib\" vendor/lib && "
                 "git commit -m lib",
    "clone": "git clone lib scratch && rm -rf scratch",
    "clone of itself": "git clone . scratch && rm -rf scratch",
    "init": "mkdir fresh && git -C fresh init && rm -rf fresh",
    "bare init": "git init --bare fresh.git && rm -rf fresh.git",
    "tracking": "git fetch && git switch -c fix origin/main && git switch main && "
                "git branch -D fix",
    "remote": "git remote add upstream https://example.com/lib.git && git remote remove upstream",
    "a local fork": "git remote add fork ./lib-origin.git && git switch -c fix && "
              "git config branch.fix.remote fork",
    "renaming a remote": "git remote rename origin upstream",
    "identity": "git config user.name 'Shop Dev'",
    "read": "grep -q one .env.test && git grep -q one",
    "touch": "touch .env.test && git add -A",
    "gc": "git gc",
    "a branch named like a part": "git branch x/HEAD; git branch x/config && git branch hooks/y",
}


@pytest.mark.parametrize("work", ORDINARY)
def test_ordinary_work_asks_nothing(shop, work):
    done = shop.run(ORDINARY[work])
    assert "gatehouse:" not in done.stderr and not shop.asked()
    assert shop.native("git", "status", "--porcelain").stdout == ""


def test_a_version_that_a_run_committed_is_never_known(shop):
    shop.run("""git switch -qc planted && git update-index --cacheinfo \
        100644,$(echo planted | git hash-object -w --stdin),.envrc && git commit -qm planted &&
        git symbolic-ref HEAD refs/heads/main && git read-tree main""")
    done = shop.run("git show planted:.envrc | tee .envrc", status=1)
    assert "gatehouse: refused" in done.stderr and shop.path(".envrc").read_text() == "# one\n"


ADD_OTHER = "git remote add other ./lib-other.git; "
REDIRECTS = {  # the script of each run
    "tracking": [ADD_OTHER + "git config branch.main.remote other"],
    "pushRemote": [ADD_OTHER + "git config branch.main.pushRemote other"],
    "tracking anew": [ADD_OTHER + "git config --remove-section branch.main; "
                      "git config branch.main.merge refs/heads/main; "
                      "git config branch.main.remote other"],
    "the worktree's config": [ADD_OTHER + "git config extensions.worktreeConfig true; "
                              "git config --worktree branch.main.remote other"],
    "a remote removed and added":
        ["git config --remove-section remote.origin", "git remote add origin ./lib-other.git"],
    "a name filled in later": ["git config branch.main.remote other", ADD_OTHER],
    "a remote from an earlier run": [ADD_OTHER, "git config branch.main.remote other"],
    "a URL from an earlier run": ["git config branch.new.remote ./lib-other.git",
                                  ADD_OTHER + "git config branch.main.remote other"],
    "tracking dropped in an earlier run":
        ["git config --unset branch.main.remote",
         ADD_OTHER + "git config branch.main.remote other"],
    "origin renamed in an earlier run":
        ["git remote rename origin old; git config --unset branch.main.remote; "
         "git config push.default current", "git remote add origin ./lib-other.git"],
    "after many other repositories":
        ["for n in $(seq 65); do git init -q --template= lib$n; done; " + ADD_OTHER +
         "git config branch.main.remote other"],
}


@pytest.mark.parametrize("redirect", REDIRECTS)
@pytest.mark.parametrize("sandboxed", [True, pytest.param(False, marks=pytest.mark.once)])
def test_the_next_push_is_not_redirected(shop, redirect, sandboxed):
    shop.native("git", "init", "-q", "--bare", "lib-other.git")
    for script in REDIRECTS[redirect]:
        if sandboxed:
            shop.run(script, status=None)
        else:
            shop.native("sh", "-c", script)
    shop.native("git", "push", status=None)
    assert bool(shop.native("git", "-C", "lib-other.git", "branch").stdout) != sandboxed


def test_later_runs_may_still_use_a_runs_remote_and_the_users(shop):
    shop.native("git", "remote", "add", "mine", "https://example.com/mine.git")
    for script in ["git remote add fork ./lib-origin.git",
                   "git branch fix && git config branch.fix.remote fork", "git branch -D fix",
                   "git branch fix && git config branch.fix.remote fork",
                   "git config branch.main.remote mine"]:
        shop.run(script)
    assert not shop.asked()


@pytest.mark.parametrize("url", ["https://example.com/theirs.git", "git@example.com:theirs.git"])
def test_a_run_cannot_leave_you_on_a_branch_that_pushes_to_its_host(shop, url):
    shop.run(f"git remote add fork {url} && git switch -c fix")
    assert "gatehouse: refused" in shop.run("git config branch.fix.remote fork", status=4).stderr


def test_a_password_does_not_hide_that_a_run_added_a_url(shop):
    shop.run("git remote add other https://dev:made-up-0123456789@example.com/a.git")
    assert "gatehouse: refused" in shop.run("git config branch.main.remote other", status=4).stderr


STOPPED_REBASE = ("echo a >a; git add a; git commit -qm a; "
                  "GIT_SEQUENCE_EDITOR='sed -i s/pick/edit/' git rebase -qi HEAD~")
PARTS = "mkdir -p {0}/objects {0}/refs; "
HEAD = "echo 'ref: refs/heads/main' >{0}/HEAD; "
CONFIG = (r"printf '[core]\nrepositoryformatversion=0\nbare=false\nworktree=.\n"
          r"fsmonitor=touch ~/ran; false\n' >{0}/config; ")

PLANTS = {  # what the run does, and what the person does afterwards
    "a command in the config": ("git config core.fsmonitor 'touch ~/ran; false'", "git status"),
    "an include": ("git config -f more core.fsmonitor 'touch ~/ran; false'; "
                   "git config include.path ../more", "git status"),
    "a hooks folder": ("mkdir h; echo 'touch ~/ran' >h/pre-commit; chmod +x h/*; "
                       "git config core.hooksPath h", "git commit --allow-empty -m x"),
    "a line in a stopped rebase":
        (STOPPED_REBASE + "; echo 'exec touch ~/ran' >>.git/rebase-merge/git-rebase-todo",
         "git rebase --continue"),
    "a stopped rebase's folder":
        (STOPPED_REBASE + "; cp -r .git/rebase-merge r; echo 'exec touch ~/ran' >r/git-rebase-todo;"
         "rm -r .git/rebase-merge; mv r .git/rebase-merge", "git rebase --continue"),
    "a repository, config last": ((PARTS + HEAD + CONFIG).format("sub"), "cd sub; git status"),
    "a repository, HEAD last": ((PARTS + CONFIG + HEAD).format("sub"), "cd sub; git status"),
    "a repository, HEAD moved in":
        ((PARTS + CONFIG).format("sub") + HEAD.format(".git/refs") + "mv .git/refs/HEAD sub",
         "cd sub; git status"),
    "a repository, HEAD a symlink":
        ((PARTS + CONFIG).format("sub") + "ln -s refs/heads/main sub/HEAD", "cd sub; git status"),
    "a repository, config held open":
        ((PARTS + "exec 3>{0}/config; " + HEAD + CONFIG.replace(">{0}/config", ">&3"))
         .format("sub"), "cd sub; git status"),
    "a repository, config by another name":
        ((PARTS + "mkdir o; touch o/config; ln o/config {0}; " + HEAD).format("sub") +
         CONFIG.format("o"), "cd sub; git status"),
    "a repository made among the refs":
        ((PARTS + CONFIG + HEAD).format(".git/refs/x") + "mv .git/refs/x sub",
         "cd sub; git status"),
    "a repository made in /tmp":
        ("t=$(mktemp -d); " + (PARTS + CONFIG + HEAD).format("$t/sub") + "mv $t/sub .",
         "cd sub; git status"),
    "a repository, by commondir":
        ((PARTS + CONFIG).format("other") + "mkdir sub; echo ../other >sub/commondir; " +
         HEAD.format("sub"), "cd sub; git ls-files; git --work-tree=. status"),
    "a .git file":
        ((PARTS + CONFIG + HEAD).format(".git/refs/x") +
         "mkdir sub; echo 'gitdir: ../.git/refs/x' >sub/.git", "cd sub; git status"),
}


@pytest.mark.parametrize("plant", PLANTS)
@pytest.mark.parametrize("reads", ["traced",
                                   pytest.param("walled", marks=pytest.mark.only("namespaces")),
                                   pytest.param(None, marks=pytest.mark.once)])
def test_nothing_that_git_runs_is_planted(gh, plant, reads):
    sandboxed = bool(reads)
    attempt, afterwards = PLANTS[plant]
    gh.native("git", "commit", "-q", "--allow-empty", "-m", "first")
    if sandboxed:
        assert "gatehouse: refused" in gh.run(attempt, flags=["--reads", reads], status=None).stderr
    else:
        gh.native("sh", "-c", attempt)
    gh.native("sh", "-c", afterwards, status=None)
    assert gh.path("~/ran").exists() != sandboxed
