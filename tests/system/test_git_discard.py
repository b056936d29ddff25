"""git commands that discard work ask only if some of it was there before the run."""

import pytest

from harness import denials


@pytest.fixture
def repository(gh):
    """Has a clean file, and `dirty` with a line that is not committed. The branch `other` has
    another `clean`, and a file `notes`, which is untracked here."""
    gh.native("sh", "-ec", """
        mkdir sub; echo 1 >clean; echo 1 >dirty; echo 1 >sub/file; git add .; git commit -qm one
        git switch -qc other; echo 2 >clean; echo theirs >notes; git add .; git commit -qm two
        git switch -q main; echo mine >>dirty""")
    return gh


def is_lost(gh):
    """Whether no file, index entry, commit or stash has the person's line."""
    search = ("grep -rqs --exclude-dir=.git mine . || git grep -q --cached mine || "
              "git grep -q mine $(git rev-list --all; git stash list --format=%H)")
    return gh.native("sh", "-c", search, status=None).returncode != 0


UNTRACKED = "git checkout -q dirty; echo mine >notes"
CONFLICT = "git checkout -q dirty; echo 3 >clean; git commit -qam three; "
RESOLVED = " other || :; echo mine >clean"
WORKTREE = "git checkout -q dirty; git worktree add -q trees/a; "
SUBMODULE = ("git checkout -q dirty; git clone -q . ~/lib; "
             "git -c protocol.file.allow=always submodule -q add ~/lib lib; git commit -qm lib; ")

# What the person did before the run, and what the run does.
DESTROYING = [
    ("", "git checkout -- ."),
    ("", "git checkout dirty"),
    ("", "git checkout other -- dirty"),
    ("", "git checkout -f"),
    ("", "git checkout --forc other"),
    ("", "git checkout -fb new"),
    ("", "git restore ."),
    ("", "git restore -SW --source other ':(glob)d*'"),
    ("", "git switch --discard-changes other"),
    ("", "cd sub && git switch -f other"),
    ("", "cd / && git -C ~/project -C sub checkout ../dirty"),
    ("", "cd / && GIT_DIR=~/project/.git GIT_WORK_TREE=~/project git checkout -f"),
    ("", "git -c alias.co=checkout co ."),
    ("", "$(git --exec-path)/git-restore ."),
    ("", "echo run >>dirty && git checkout dirty"),
    ("", "sed -i s/1/2/ dirty && git restore dirty"),
    ("", "git mv dirty moved && git checkout -f"),
    ("", "git stash -q && git stash pop -q && git restore ."),
    ("", "git stash -q && git stash drop"),
    ("git add dirty", "git checkout HEAD ."),
    ("git add dirty; echo 1 >dirty", "git restore --staged dirty"),
    ("git update-index --assume-unchanged dirty", "git checkout -- dirty"),
    ("git update-ref refs/remotes/up/far other; git remote add up .", "git checkout -f far"),
    ("git stash -q", "git stash drop"),
    ("git stash -q", "echo run >clean && git stash -q && git stash drop 1"),
    ("git stash -q", "git stash clear"),
    (UNTRACKED, "git checkout -f other"),
    (UNTRACKED, "git stash -qu && git stash drop"),
    (UNTRACKED, "git clean -f -e -n"),
    (UNTRACKED, "git clean -fn --no-dry-run"),
    ("", "git read-tree -u --reset HEAD"),
    (UNTRACKED, "git read-tree --reset -u other"),
    ("", "git checkout-index -fa"),
    ("", "echo dirty | git checkout-index --force --stdin"),
    ("", "git checkout-index -f --prefix=./ dirty"),
    ("", "git rm -qf dirty"),
    ("git add dirty; echo 1 >dirty", "git rm -qf --cached dirty"),
    ("", "git mv -f clean dirty"),
    ("git checkout -q dirty; echo mine >sub/clean", "git mv -f clean sub"),
    ("", "git reset -q --har"),
    ("", "git reset --hard -q --no-recurse-submodules"),
    ("git add dirty", "git reset --merge"),
    (CONFLICT + "git merge" + RESOLVED, "git merge --abort"),
    (CONFLICT + "git rebase" + RESOLVED, "git rebase --abort"),
    (CONFLICT + "git rebase" + RESOLVED, "git rebase --skip"),
    (CONFLICT + "git cherry-pick" + RESOLVED, "git cherry-pick --abort"),
    (WORKTREE + "echo mine >trees/a/notes", "git worktree remove -f trees/a"),
    (WORKTREE + "echo mine >trees/a/clean", "git worktree remove --force a"),
    (SUBMODULE + "echo mine >lib/notes", "git submodule deinit -f lib"),
    (SUBMODULE + "echo mine >lib/clean", "git rm -f lib"),
    (SUBMODULE + "echo mine >lib/clean", "git checkout -f --recurse-submodules"),
    ("git stash -q", "git update-ref -d refs/stash"),
    ("git stash -q; echo 2 >clean; git stash -q", "git reflog expire --expire=now --all"),
]

SPARING = [
    ("", "git checkout -q other && git checkout -q - && git switch -qc new"),
    ("", "echo run >>clean && git checkout clean"),
    ("", "cd sub && sed -i s/1/2/ file && git restore ."),
    ("", "rm -r sub && git restore sub"),
    ("", "echo run >new && git add new && echo more >>new && git restore -SW new"),
    ("", "git checkout other -- clean && git checkout HEAD -- clean"),
    ("", "git switch -q other && echo run >clean && git restore clean"),
    ("", "git add dirty && git restore --staged ."),
    ("", "git stash -q && echo run >dirty && git checkout -f"),
    ("", "git stash -q && git stash apply -q && git stash drop"),
    ("", "echo run >>dirty && git commit -qam run && echo more >>dirty && git checkout -f"),
    ("", "echo run >>clean && git stash push -q --keep-index clean && git stash drop"),
    ("", "cd $(mktemp -d) && git clone -q ~/project . && echo run >clean && git restore ."),
    ("", "git clone -q . copy && cd copy && echo run >clean && git restore ."),
    ("git add dirty", "git checkout -- ."),
    ("git rm -qf --cached dirty", "git checkout -- ."),
    ("git stash -q", "echo run >clean && git stash -q && git stash drop"),
    ("git config core.autocrlf true; rm clean; git checkout clean",
     "echo run >>clean && git restore clean"),
    (UNTRACKED, "git checkout -f"),
    (UNTRACKED, "git clean -n && git clean -fdxn && git clean --dry-run"),
    ("", "git read-tree -mu other && git read-tree -n --reset -u HEAD && git reset -q"),
    ("", "git commit -qm run --allow-empty && git reset --soft HEAD~1 && git reset -q dirty"),
    ("", "git checkout-index -fa --prefix=export/ && git checkout-index -f clean"),
    ("", "echo run >clean && git rm -qrf clean sub && git rm -qf --cached dirty"),
    ("", "git mv -f dirty clean && git mv -f clean sub"),
    ("git add dirty", "! git merge --abort && ! git rebase --abort && ! git am --abort"),
    ("echo 3 >clean; git commit -qm three clean", "! git merge other && git merge --abort"),
    ("git commit -qam three; echo mine >clean", "git merge other; grep mine clean"),
    ("echo 3 >clean; git commit -qam three", "! git rebase other && git rebase --abort"),
    ("echo 3 >clean; git commit -qam three; echo mine >clean",
     "! git rebase --autostash other && git rebase --abort && "
     "! git merge --autostash other && git merge --abort && grep mine clean"),
    ("", "git worktree add -q a && echo run | tee a/clean a/new && git worktree remove -f a"),
    ("", "a=$(mktemp -d) && git worktree add -q $a && touch $a/new && git worktree remove -f $a"),
    ("git worktree add -q a; rm -r a", "git worktree remove -f a"),
    (SUBMODULE + "echo mine >dirty", "git submodule deinit -f --all"),
    ("git stash -q", "git gc -q && git reflog && git update-ref -d refs/heads/other"),
]


@pytest.mark.once
@pytest.mark.parametrize("before, script", DESTROYING)
def test_destroying_older_work_asks(repository, before, script):
    gh = repository
    gh.native("sh", "-ec", before)
    gh.native("cp", "-a", gh.project, gh.home / "copy")
    assert gh.run(script, status=None).returncode != 0
    assert {event["kind"] for event in gh.asked()} == {"exec"} and not is_lost(gh)

    gh.native("sh", "-ec", "rm -rf project; mv copy project", cwd=gh.home)
    gh.native("sh", "-c", "git update-index -q --refresh; " + script)
    assert is_lost(gh)


@pytest.mark.once
@pytest.mark.parametrize("before, script", SPARING)
def test_all_else_goes_unasked(repository, before, script):
    gh = repository
    gh.native("sh", "-ec", before)
    gh.run(script)
    assert gh.asked() == [] and not is_lost(gh)


def test_the_question_lists_what_would_be_lost_and_is_asked_once(repository):
    gh = repository
    run = gh.start("echo run >clean; git checkout -f; echo run >dirty; git checkout -f")
    question, = gh.pending()
    assert question["sensitive"] and question["preview"].splitlines() == [
        "!uncommitted work from before the run that would be lost:", "-dirty",
        "!the run's own changes that would be lost:", "-clean"]
    gh.cli("allow", question["id"])
    gh.finish(run)
    assert is_lost(gh)


@pytest.mark.parametrize("command, listed", [
    ("git reset --hard", ["-dirty"]), ("git clean -f", ['-"new\\nline"', "-notes"]),
    ("git clean -fd -e 'n*s'", ["-folder/", '-"new\\nline"'])])
def test_reset_and_clean_show_what_they_would_destroy(repository, command, listed):
    gh = repository
    for name in ["notes", "folder/file", "new\nline"]:
        gh.write(name)
    gh.start(command)
    assert gh.pending()[0]["preview"].splitlines()[1:] == listed


def test_the_persons_edit_during_the_run_is_not_the_runs(repository):
    gh = repository
    run = gh.start("touch new; echo up; read go; git restore clean", flags=["--on-ask", "deny"],
                   stdin=-1)
    run.stdout.readline()
    gh.write("clean", "mine")
    assert denials(gh.finish(run, status=126)) == 1


def test_looking_starts_nothing_that_the_repository_names(repository):
    gh = repository
    gh.native("git", "config", "core.fsmonitor", f"touch {gh.outside}/ran")
    gh.native("git", "config", "filter.x.clean", f"touch {gh.outside}/ran")
    gh.write(".gitattributes", "* filter=x")
    gh.write("clean", "3\n")
    gh.start("git restore .")
    assert gh.pending()[0]["preview"].splitlines()[1:] == ["-clean", "-dirty"]
    assert not (gh.outside / "ran").exists()


def test_a_repository_that_cannot_be_read_asks(repository):
    repository.write(".git/index", "damaged")
    repository.start("git restore .")
    assert "could not tell" in repository.pending()[0]["preview"]


@pytest.mark.once
def test_a_persons_rule_keeps_its_meaning(repository):
    gh = repository
    assert denials(gh.run("git clean -n", rules=["deny exec git clean"], status=126)) == 1
    assert denials(gh.run("git restore clean", rules=["ask exec git restore"], status=126)) == 1
    gh.run("git restore .", rules=["allow exec git restore ..."])
    assert is_lost(gh)


@pytest.mark.only("namespaces")
def test_an_ephemeral_run_destroys_nothing(repository):
    repository.run("git restore .", flags=["--ephemeral"])
    assert not is_lost(repository)
