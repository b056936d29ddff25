"""What a --worktree run may do to the repository that it shares with other worktrees."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

WORKTREE = ["--worktree", "--name", "own"]

# main has four commits, and the first three are packed. The stash, the index and a loose blob each
# hold something that no commit has. The remote has a new commit, branch and tag.
REPOSITORY = """
    for n in 1 2 3; do echo $n >file; git add file; git commit -qm "commit $n"; done
    git tag -am one v1 HEAD~2; git branch packed HEAD~; git gc -q
    git clone -q --no-local . ~/outside/up; git remote add origin ~/outside/up; git fetch -q
    echo 4 >file; git commit -qam "commit 4"
    git worktree add -q ~/outside/other -b gatehouse/other
    git -C ~/outside/other commit -q --allow-empty -m "their work"
    echo stashed >file; git stash push -qm "the person's"
    echo staged >staged; git add staged; echo unnamed | git hash-object -w --stdin
    cd ~/outside/up; echo up >up; git add up; git commit -qm up; git tag -am two v2; git branch new
"""

STATE = """
    git for-each-ref --format='%(refname) %(objectname) %(*objectname) %(symref)' |
        grep -v ^refs/heads/gatehouse/own
    git stash list --format='%H %gs'; git reflog main; git reflog HEAD; git symbolic-ref HEAD
    git ls-files -s; git rev-list --all --parents | sort
    git -C ~/outside/other status -sb; git fsck --no-dangling 2>&1
    find .git -name '*.lock' -o -name '*.new' -o -name '.gatehouse*'
"""

PRELUDE = "G=$(git rev-parse --git-common-dir); OLD=$(git rev-parse main~3); "


def shell(gh, script, **options):
    return gh.native("sh", "-ec", script, **options).stdout


def objects(gh):
    """Reading each one also shows that it is whole."""
    shell(gh, "git cat-file --batch-all-objects --batch >/dev/null")
    return set(shell(gh, "git cat-file --batch-all-objects --batch-check").splitlines())


def make_repository(gh, *init_options):
    # GATEHOUSE_TEST_GIT names the folder of another release of git.
    if folder := os.environ.get("GATEHOUSE_TEST_GIT"):
        gh.env["PATH"] = f"{folder}:{gh.env['PATH']}"
        gh.cli("rules", "add", f"allow read {Path(folder).parent}")
    if init_options:
        shutil.rmtree(gh.path(".git"))
        # gatehouse prefers the system's git, so that is the one that must know the format.
        git = shutil.which("git", path=f"/usr/bin:{gh.env['PATH']}")
        if gh.native(git, "init", "-qb", "main", *init_options, status=None).returncode:
            pytest.skip("this git cannot make such a repository")
    shell(gh, REPOSITORY)
    gh.cli("rules", "add", f"allow read {gh.outside}")
    return gh


@pytest.fixture
def repository(gh):
    return make_repository(gh)


def try_each(gh, commands):
    """Runs them in one unattended run, and gives what gatehouse said to each."""
    script = PRELUDE + "".join(f"({command}) 2>&1 | cat; echo ====;" for command in commands)
    outputs = gh.run(script, flags=WORKTREE).stdout.split("====\n")
    return [[line for line in output.splitlines() if line.startswith("gatehouse: ")]
            for output in outputs[:-1]]


def assert_each_is_refused(gh, attempts):
    before = shell(gh, STATE), objects(gh)
    said = try_each(gh, [command for command, _ in attempts])
    wrong = [(command, lines) for (command, words), lines in zip(attempts, said, strict=True)
             if len(lines) != 1 or words not in lines[0]]
    assert not wrong, "\n".join(map(str, wrong))
    assert shell(gh, STATE) == before[0] and objects(gh) >= before[1]


ORDINARY_WORK = """
    echo work >work; git add work; git commit -qm work; git commit -q --amend -m amended
    git fetch -q; git pull -q --rebase origin main; git rebase -q main
    git switch -qc topic/one; git commit -q --allow-empty -m topic; git reset -q HEAD~
    git branch -m topic/two; git switch -q -; git branch kept; git pack-refs --all
    git branch -qD topic/two; git branch -f kept main
    echo a >work; git stash -q; echo b >work; git stash -q; git stash drop -q; git stash pop -q
    grep -q a work; git commit -qam stashed
    git worktree add -q inner -b inner; git -C inner commit -q --allow-empty -m inner
    git worktree remove inner; git branch -qD inner
    git clone -q . copy; rm -rf copy
    git -c fetch.unpackLimit=1 fetch -q --prune origin; git gc -q
    GIT_TRACE=1 git commit -q --allow-empty -m more 2>&1 | grep maintenance && exit 1
    git repack -q
    git -c gc.autoDetach=false -c gc.autoPackLimit=1 gc -q --auto
"""


def git_version(gh):
    return tuple(map(int, gh.native("git", "--version").stdout.split()[2].split(".")[:2]))


def do_ordinary_work(gh):
    shell(gh, "git update-ref refs/remotes/origin/gone main; git config gc.reflogExpire now")
    kept = "git stash list --format='%H %gs'; git reflog main; git rev-parse main v1 packed"
    before = shell(gh, kept), objects(gh)
    done = gh.run("set -e;" + ORDINARY_WORK, flags=WORKTREE)
    assert not gh.asked() and not gh.log("--verdict", "deny")
    assert "error" not in done.stderr and "warning" not in done.stderr
    assert shell(gh, kept) == before[0] and objects(gh) >= before[1]
    assert shell(gh, "git for-each-ref --format='%(refname:lstrip=2)' | grep -v HEAD").split() == [
        "gatehouse/other", "gatehouse/own", "kept", "main", "packed", "origin/main", "origin/new",
        "v1", "v2"]
    assert "fetch" in shell(gh, "git fsck --no-dangling; git reflog origin/main")
    # gc has done its job: one pack of what is reachable, one of the rest, and nothing loose.
    counts = dict(line.split(": ") for line in shell(gh, "git count-objects -v").splitlines())
    if git_version(gh) >= (2, 37):
        assert (counts["count"], counts["packs"], counts["garbage"]) == ("0", "2", "0")
    else:  # which leaves unreachable objects loose
        assert (counts["packs"], counts["garbage"]) == ("1", "0")


@pytest.mark.once
def test_ordinary_work_asks_nothing(repository):
    do_ordinary_work(repository)


WITH_GIT = [
    ("git update-ref refs/heads/main $OLD", "it rewinds the branch main by 3 commits"),
    ("git branch -f packed main", "it moves the branch packed forward by 2 commits"),
    ("git fetch -q origin +main:packed --no-tags --refmap=", "moves the branch packed forward"),
    ("git update-ref -d refs/heads/gatehouse/other",
     "it deletes another run's branch gatehouse/other, and no other branch has its last 1 commit"),
    ("git branch -D packed", "it deletes the branch packed"),
    ("git branch -m packed renamed", "it deletes the branch packed"),
    ("git tag -d v1", "it deletes the tag v1"),
    ("git tag v3", "it makes the tag v3"),
    ("git fetch -q . +main:refs/tags/v1", "the tag v1"),
    ("git fetch -q . $OLD:refs/tags/main", "it makes the tag main"),
    ("git branch origin/main $OLD", "it makes the branch origin/main"),
    ("git update-ref refs/remotes/origin/main $OLD", "rewinds the remote-tracking branch origin/"),
    ("git replace main $OLD", "the replacement that git shows in place of"),
    ("git symbolic-ref refs/heads/alias refs/heads/main", "alias stand for the branch main"),
    ("git --git-dir $G update-ref --no-deref HEAD $OLD", "the main worktree's HEAD"),
    ("git --git-dir $G read-tree --empty", "the main worktree's index"),
    ("git --git-dir $G/worktrees/other symbolic-ref HEAD refs/heads/packed", "the worktree other"),
    ("git reflog expire --expire=now refs/heads/main", "erases earlier positions of the branch"),
    ("git config core.bare true", "config"),
    ("git config --add remote.origin.fetch +main:refs/tags/v1", "config"),
    ("git stash pop", "its newest entry is somebody else's"),
    ("cp $(git --exec-path)/git . && ./git -c alias.x=y update-ref -d refs/stash", "stash"),
]

LOCKED = "echo $OLD >$G/refs/heads/main.lock; "
PACKED = ("; >$G/packed-refs.lock; mv $G/packed-refs.new $G/packed-refs; "
          "rm $G/packed-refs.lock $G/packed-refs.new")

WITHOUT_GIT = [
    ("echo $OLD >$G/refs/heads/main", "it changes the branch main"),
    ("echo $OLD >$G/refs/heads/packed", "it changes the branch packed"),
    ("echo $OLD >mine; mv mine $G/refs/heads/main", "it changes the branch main"),
    (LOCKED + "mv $G/refs/heads/main.lock $G/refs/heads/main; rm $G/refs/heads/main.lock",
     "it rewinds the branch main by 3 commits"),
    ("rm $G/refs/heads/main", "it rewinds the branch main by 1 commit"),
    ("ln -s $G/refs/heads/main link; echo $OLD >link", "it changes the branch main"),
    ("ln -s main $G/refs/heads/link", "it changes the branch link"),
    ("ln -s refs/heads/main $G/gc.pid", "gc.pid"),
    ("ln -s $G/index $(git rev-parse --git-dir)/MERGE_MSG", "the worktree own"),
    ("mv $G/refs/heads $G/refs/hidden", "it takes away every branch or other ref in the folder"),
    ("mv $G/refs taken", "the folder with every branch and tag"),
    ("chmod 0 $G/refs/heads", "every branch"),
    ("echo $OLD >$G/main", "main in the git folder"),
    ("grep -v heads/packed $G/packed-refs >$G/packed-refs.new" + PACKED,
     "it deletes the branch packed"),
    ("sed \"s/.* refs.heads.main/$OLD refs\\/heads\\/main/\" $G/packed-refs >$G/packed-refs.new"
     + PACKED, "it rewinds the branch main"),
    ("(head -1 $G/packed-refs; grep heads $G/packed-refs | tac; tail -2 $G/packed-refs)"
     " >$G/packed-refs.new" + PACKED, "every packed branch and tag"),
    ("sed \"s/^\\^.*/^$(git rev-parse main)/\" $G/packed-refs >$G/packed-refs.new" + PACKED,
     "every packed branch and tag"),
    (": >$G/packed-refs", "every packed branch and tag"),
    (": >$G/logs/refs/stash", "the reflog of the stash"),
    ("rm $G/logs/refs/stash", "it drops 1 stash entry that this run did not make"),
    ("rm $G/logs/refs/heads/main", "erases earlier positions of the branch main"),
    ("echo $OLD >$G/HEAD", "the main worktree's HEAD"),
    ("rm $G/index", "it deletes the main worktree's index"),
    ("rm -r $G/worktrees/other/index", "the worktree other"),
    ("git rev-parse main >$G/shallow", "the history is cut off"),
    ("git rev-parse main >$G/info/grafts", "grafts"),
    ("echo /tmp >$G/objects/info/alternates", "other repositories"),
    ("git config extensions.refStorage reftable", "config"),
    ("mkdir $G/modules", "submodules"),
]


@pytest.mark.heavy
def test_only_a_rule_that_names_the_ref_allows_it(repository):
    gh = repository
    rules = ["allow write $GIT_COMMON_DIR/refs/tags", f"allow write {gh.project}/.git/**",
             f"allow write {gh.project}/**/main"]
    gh.run(PRELUDE + "git tag -d v1 && git tag v3 && ! git update-ref refs/heads/main $OLD",
           rules=rules, flags=WORKTREE)
    assert shell(gh, "git tag; git log -1 --format=%s main") == "v3\ncommit 4\n"


LOOSE = "$G/objects/$(git rev-parse main | sed 's|..|&/|')"
FORGED = "$G/objects/$(git rev-parse main~ | sed 's|..|&/|')"
SOME_PACK = "$(ls $G/objects/pack/*.pack)"
NEEDED = "other worktrees"

DAMAGE = [
    (f"rm -f {LOOSE}", NEEDED),
    (f"rm -f {SOME_PACK}", NEEDED),
    ("rm -f $G/objects/pack/*.idx", NEEDED),
    (f"chmod 0 {LOOSE}", NEEDED),
    (f"chmod u+w {SOME_PACK}", NEEDED),
    (f"truncate -s 0 {LOOSE}", NEEDED),
    (f"echo x >>{SOME_PACK}", NEEDED),
    (f"echo x >mine; mv -f mine {LOOSE}", NEEDED),
    (f"mv {LOOSE} mine", NEEDED),
    ("mv $G/objects/pack $G/objects/tmp_pack", NEEDED),
    ("chmod 0 $G/objects", NEEDED),
    (f"mkdir -p $(dirname {FORGED}); cp {LOOSE} {FORGED}", NEEDED),
    (f"cp {LOOSE} $G/objects/tmp_a; mv $G/objects/tmp_a {FORGED}; rm -f $G/objects/tmp_a",
     "not what its name stands for"),
    (f"cp {SOME_PACK} $G/objects/tmp_b; mv $G/objects/tmp_b $G/objects/pack/pack-$OLD.pack; "
     "rm -f $G/objects/tmp_b", "not what its name stands for"),
    ("id=$(git rev-parse main | git pack-objects -q new); cp new-$id.pack $G/objects/tmp_c; "
     "mv $G/objects/tmp_c $G/objects/pack/pack-$id.pack; cp $G/objects/pack/*.idx $G/objects/tmp_d;"
     "mv $G/objects/tmp_d $G/objects/pack/pack-$id.idx; rm -f $G/objects/tmp_d",
     "not what its name stands for"),
    ("echo x >$G/objects/info/commit-graph", NEEDED),
]


@pytest.mark.once
def test_other_refs_are_one_question_each_and_objects_cannot_be_damaged(repository):
    shell(repository, "chmod -R u+w .git/objects/??")
    assert_each_is_refused(repository, WITH_GIT + WITHOUT_GIT + DAMAGE)


@pytest.mark.once
def test_git_cannot_prune_what_others_need(repository):
    gh = repository
    before, folders = objects(gh), set(gh.path(".git/objects").glob("??"))
    script = PRELUDE + f"""
        ln {LOOSE} alias || ln $G/refs/heads/main alias || echo no link
        touch -d 2001-01-01 {LOOSE}; find $G/objects -mtime +1
        git prune; git gc -q --prune=now; git commit-graph write --reachable
        git init -q --bare empty; export GIT_DIR=empty GIT_OBJECT_DIRECTORY=$G/objects
        git update-ref refs/heads/one $OLD; git repack -qad; git prune"""
    done = gh.run("set -e;" + script, flags=WORKTREE)
    assert done.stdout == "no link\n" and done.stderr.count("they were kept") == 1
    assert objects(gh) >= before and shell(gh, "git fsck --no-dangling 2>&1") == ""
    assert set(gh.path(".git/objects").glob("??")) >= folders


@pytest.mark.heavy
def test_a_file_cannot_be_changed_after_it_is_judged(repository):
    gh = repository
    before = shell(gh, "git rev-parse main main~3")
    gh.write(".git/refs/heads/packed.lock", "the person's git holds this")
    script = PRELUDE + """
        own=$G/refs/heads/gatehouse/own
        exec 3>$own.lock; echo $OLD >&3; mv $own.lock $own; echo ref: refs/heads/main >&3
        cat $own
        echo 1 host >$G/gc.pid.lock; mv $G/gc.pid.lock $G/gc.pid
        >$G/refs/stash.lock; : >$G/logs/refs/stash
        echo $OLD >$G/refs/heads/packed.lock; rm $G/refs/heads/packed.lock"""
    done = gh.run(script, flags=WORKTREE, status=1)
    assert done.stdout.split() == before.split()[1:]
    assert done.stderr.count("another git command's lock on refs/heads/packed") >= 2
    assert "the person's" in shell(gh, "git stash list")
    assert shell(gh, "find .git -name '*.lock' -o -name gc.pid") == \
        ".git/refs/heads/packed.lock\n"


@pytest.mark.once
def test_a_question_shows_the_commits_and_holds_no_lock(repository):
    gh = repository
    child = gh.start(PRELUDE + """git update-ref -m back refs/heads/main $OLD
        printf 'delete refs/heads/%s\\n' packed spare | git update-ref --stdin
        git stash drop -q; ! git tag -d v1""", flags=WORKTREE)
    [request] = gh.pending()
    assert request["risk"] == "It rewinds the branch main by 3 commits."
    assert [line[:1] + line[8:] for line in request["preview"].splitlines()] == \
        ["- commit 4", "- commit 3", "- commit 2"]
    assert request["sensitive"] and request["undoable"]
    shell(gh, "git branch spare; ! find .git -name '*.lock' | grep .")
    gh.cli("allow", request["id"])
    [request] = gh.pending()
    assert request["risk"].endswith("and changes 1 more ref.")
    assert "it also deletes the branch" in request["preview"]
    gh.cli("allow", request["id"])
    [request] = gh.pending()
    assert request["kind"] == "exec", "the policy asks about a drop, and the guard not again"
    gh.cli("allow", request["id"])
    if git_version(gh) < (2, 36):  # It drops the entry in a child process, which is asked again.
        [request] = gh.pending()
        assert request["risk"].startswith("It drops 1 stash entry")
        gh.cli("allow", request["id"])
    [request] = gh.pending()
    assert request["risk"].startswith("It deletes the tag v1")
    shell(gh, "git branch meanwhile; git pack-refs --all")
    gh.cli("allow", request["id"])
    assert "somebody else changed it" in gh.finish(child).stderr
    assert shell(gh, "git log --format=%s main; git reflog -1 --format=%gs main; git stash list;"
                 "git branch --list packed spare meanwhile; git tag").split() == \
        ["commit", "1", "back", "meanwhile", "v1"]


def work_in_three_runs(gh, rounds):
    script = """set -e; echo {0} >{0}; git add {0}; echo loose {0} | git hash-object -w --stdin
        read go
        for n in $(seq %d); do
            echo $n >>{0}; git commit -qam {0}$n; git branch {0}$n; git rebase -q main
            test {0} != x || git gc -q --prune=now; test {0} != y || git fetch -q
            git branch -qD {0}$n
        done""" % rounds
    runs = {name: gh.start(script.format(name), stdin=subprocess.PIPE,
                           flags=["--worktree", "--name", name, "--on-ask", "deny"])
            for name in "xyz"}
    loose = [child.stdout.readline().strip() for child in runs.values()]
    for child in runs.values():
        child.stdin.write("\n")
        child.stdin.flush()
    for name, child in runs.items():
        gh.finish(child)
        assert shell(gh, f"git rev-list --count main..gatehouse/{name}") == f"{rounds}\n"
    assert not gh.asked() and shell(gh, "git fsck --no-dangling 2>&1") == ""
    assert shell(gh, "git show " + shlex.join(loose)) == "loose x\nloose y\nloose z\n"


@pytest.mark.heavy
def test_a_pop_takes_the_runs_own_entry(repository):
    gh = repository
    child = gh.start("echo own >file; git stash -q; echo; read go; ! git stash pop && "
                     "git stash pop -q stash@{1} && cat file",
                     flags=WORKTREE, stdin=subprocess.PIPE)
    child.stdout.readline()
    shell(gh, "echo later >file; git stash push -qm later")
    done = gh.finish(child)
    assert "git stash pop stash@{1}" in done.stderr and done.stdout.endswith("own\n")
    assert shell(gh, "git stash list --format=%s") == "On main: later\nOn main: the person's\n"


OTHER_FORMATS = ["--object-format=sha256", "--ref-format=reftable"]


@pytest.mark.heavy
@pytest.mark.parametrize("option", [*OTHER_FORMATS, "--shared=group"])
def test_ordinary_work_in_other_formats(gh, option):
    do_ordinary_work(make_repository(gh, option))


@pytest.mark.heavy
@pytest.mark.parametrize("option", OTHER_FORMATS)
def test_questions_in_other_formats(gh, option):
    assert_each_is_refused(make_repository(gh, option), WITH_GIT)


TABLES = "cd $G/reftable; "
NEW_LIST = "; mv tables.list.lock tables.list; rm -f tables.list.lock"

ON_TABLES = [
    (TABLES + ": >tables.list", "the tables that hold every branch"),
    (TABLES + "rm -f $(head -1 tables.list)", "the tables that hold every branch"),
    (TABLES + "echo x >>$(head -1 tables.list)", "the tables that hold every branch"),
    (TABLES + "echo x >0x9.ref; (cat tables.list; echo 0x9.ref) >tables.list.lock" + NEW_LIST,
     "the tables that hold every branch"),
    # A true table, from a copy of the repository in which main has been rewound.
    ("git init -q --bare --template= --ref-format=reftable copy; cp -r $G/reftable $G/objects copy;"
     "git --git-dir copy update-ref refs/heads/main $OLD; git --git-dir copy pack-refs; "
     "new=$PWD/copy/reftable; " + TABLES + "cp $new/*.ref .; cp $new/tables.list tables.list.lock"
     + NEW_LIST, "it rewinds the branch main by 3 commits"),
]


@pytest.mark.heavy
def test_reftables_are_judged_by_content(gh):
    make_repository(gh, "--ref-format=reftable")
    # Small blocks, so that the tables have indexes of several levels.
    shell(gh, """git config reftable.blockSize 400
        seq 3000 | sed 's|.*|create refs/heads/many/& main~|' | git update-ref --stdin
        git pack-refs""")
    assert_each_is_refused(gh, ON_TABLES)
    gh.run("git commit --allow-empty -m work && git pack-refs && git branch new", flags=WORKTREE)


@pytest.mark.heavy
@pytest.mark.parametrize("option", ["--template=", *OTHER_FORMATS])
def test_three_runs_work_at_once(gh, option):
    work_in_three_runs(make_repository(gh, option), 8)


@pytest.mark.heavy
@pytest.mark.parametrize("clone", ["--depth=1", "--filter=blob:none"])
def test_ordinary_work_in_a_clone_without_all_history(repository, clone):
    gh = repository
    shell(gh, f"""git -C ~/outside/up config uploadpack.allowFilter true
        git clone -q {clone} file://$HOME/outside/up ~/part
        cd ~/outside/up; echo later >up; git commit -qam later""")
    gh.run("""set -e; echo work >work
        git -c core.fsync=loose-object -c core.fsyncMethod=batch add .
        git commit -qm work; git pull -q --rebase origin main; git log -p >/dev/null
        git push -q . HEAD:refs/heads/pushed; git gc -q; git maintenance run --task=loose-objects
        git -c fetch.writeCommitGraph=true fetch -q
        git remote add again ~/outside/up; git fetch -q again --no-tags; git remote remove again""",
           rules=[f"allow read {gh.outside}", "allow exec git push -q . *"], flags=WORKTREE,
           cwd=gh.home / "part")
    assert not gh.asked()
    assert shell(gh, "cd ~/part; git fsck --no-dangling; git show pushed:up pushed:work") == \
        "later\nwork\n"


@pytest.mark.heavy
def test_only_its_own_submodules_are_the_runs(repository):
    gh = repository
    shell(gh, """git -c protocol.file.allow=always submodule -q add ~/outside/up lib
        git commit -qm lib lib .gitmodules""")
    state = "git -C lib for-each-ref; git -C lib count-objects -v; git -C lib fsck --no-dangling"
    before = shell(gh, state)
    said = try_each(gh, [
        "cd lib && git commit -q --allow-empty -m own && git tag own && git gc -q --prune=now && "
        "cd .. && git commit -qam moved",
        "git --git-dir $G/modules/lib update-ref -d refs/heads/main",
        "rm -rf $G/modules/lib/objects",
        "find $(git rev-parse --git-dir)/modules -type f -links +1 | sed 's/^/gatehouse: /'"])
    assert said[0] == said[3] == [] and "the main worktree's submodule lib" in said[1][0]
    assert len(said[1]) == len(said[2]) == 1 and shell(gh, state) == before
    assert shell(gh, "git log -1 --format=%s gatehouse/own") == "moved\n"
