"""One action takes one answer, and prints one line if it is refused."""

import os
import subprocess

import pytest

from harness import PYTHON, until

pytestmark = pytest.mark.once

MKSTEMP = """/usr/bin/python3 -c 'import os, sys
os.open(sys.argv[1], os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)'"""
SAVES = {
    "pid": "echo new >{0}.$$ && mv {0}.$$ {0}",
    "tmp and pid": "echo new >{0}.tmp.$$ && mv {0}.tmp.$$ {0}",
    "mktemp": "t=$(mktemp {0}.XXXXXXXXXXXXXXXX) && echo new >$t && chmod 600 $t && mv $t {0}",
    "mkstemp with only small letters":
        "t={0}.qzkwvx; " + MKSTEMP + " $t && echo new >$t && mv $t {0}",
}


def answer_all(gh, script, *verdicts, lifetime="once", status=0):
    """Gives those answers, and refuses the rest. Returns what was asked, and the errors."""
    run = gh.start(script)
    asked = []
    while True:
        try:
            run.wait(0.05)
            return asked, gh.finish(run, status).stderr
        except subprocess.TimeoutExpired:
            for request in gh.json("pending")[:1]:
                assert request["target"].startswith(f"{gh.home}/")
                verdict = verdicts[len(asked)] if len(asked) < len(verdicts) else "deny"
                gh.cli(verdict, request["id"], "--for", lifetime if verdict == "allow" else "once")
                asked.append(request["target"].replace(str(gh.home), "~"))


def saved_rules(gh):
    return [rule["line"] for rule in gh.json("rules", "list")]


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("name", ["~/notes", "~/project/.envrc", "~/project/.githooks/pre-push",
                                  "~/.bashrc", "~/.config/fish/config.fish"])
def test_a_shells_save_through_a_temporary_name(gh, save, name):
    path = gh.write(name, "old\n")
    assert answer_all(gh, SAVES[save].format(name), "allow")[0] == [name]
    assert path.read_text() == "new\n"


@pytest.mark.parametrize("save", SAVES)
def test_the_rule_for_a_save_names_the_file_and_holds_next_time(gh, save):
    gh.write("~/notes", "old\n")
    script = SAVES[save].format("~/notes")
    answer_all(gh, script, "allow", lifetime="project")
    assert saved_rules(gh) == ["allow write ~/notes"]
    gh.run(script)


def test_seds_temporary_name_may_have_only_small_letters(gh):
    gh.write("~/outside/notes", "old\n")
    script = f"cd ~/outside; {MKSTEMP} sedqzkwvx notes && mv sedqzkwvx notes"
    assert answer_all(gh, script, "allow")[0] == ["~/outside/notes"]


def test_a_long_extension_does_not_make_a_file_temporary(gh):
    gh.write("~/notes", "old\n")
    assert answer_all(gh, "echo new >~/notes.backup", "allow")[0] == ["~/notes.backup"]


@pytest.mark.parametrize("name", ["~/.bashrc", "~/project/.envrc"])
@pytest.mark.parametrize("verdict, text", [("allow", "new\n"), ("deny", "old\n")])
def test_a_save_from_the_temporary_folder_never_leaves_no_file(gh, name, verdict, text):
    path = gh.write(name, "old\n")
    script = f"t=$(mktemp); echo new >$t; mv $t {name} && test ! -e $t"
    assert answer_all(gh, script, verdict, status=int(verdict == "deny"))[0] == [name]
    assert path.read_text() == text


@pytest.mark.parametrize("editor", ["sed -i", "sed -Ei -e", "sed --in-place", "perl -pi -e"])
@pytest.mark.parametrize("lifetime", ["once", "project"])
def test_an_edit_in_place_is_one_question(gh, editor, lifetime):
    path = gh.write("~/notes", "old\n")
    asked, _ = answer_all(gh, f"{editor} s/old/new/ ~/notes", "allow", lifetime=lifetime)
    assert asked == ["~/notes"] and path.read_text() == "new\n"
    assert saved_rules(gh) == ["allow write ~/notes"] * (lifetime == "project")


def test_sed_that_only_prints_is_asked_about_reading(gh):
    gh.write("~/notes", "old\n")
    answer_all(gh, "sed -n /i/p ~/notes", "allow", lifetime="project")
    assert saved_rules(gh) == ["allow read ~/notes"]


def test_a_save_may_start_from_a_copy_of_the_guarded_file(gh):
    old = "export API_KEY=made-up-4f9c2b7e81d05a36\n"
    path = gh.write("~/.bashrc", old)
    script = ("t=$(mktemp ~/.bashrc.XXXXXX) && cat ~/.bashrc >$t && echo new >>$t && "
              "grep -q MASKED $t && mv $t ~/.bashrc")
    assert answer_all(gh, script, "allow")[0] == ["~/.bashrc"]
    assert path.read_text() == old + "new\n"


def test_a_refused_save_can_remove_its_temporary_file(gh):
    gh.write("~/.ssh/config", "old\n")
    script = "t=$(mktemp ~/.ssh/config.XXXXXX); echo new >$t; rm $t"
    assert answer_all(gh, script, "deny", status=1)[0] == ["~/.ssh/config"]
    assert os.listdir(gh.path("~/.ssh")) == ["config"]


def test_empty_temporary_files_do_not_pile_up_in_home(gh):
    gh.write("~/.bashrc", "old\n")
    make = "mktemp ~/.bashrc.XXXXXX"
    gh.run(f"rm $({make}) && {make} && ! {make}")
    assert len(list(gh.home.glob(".bashrc.*"))) == 1


def test_a_temporary_file_shows_nothing_that_its_reader_may_not_see(gh):
    gh.write("~/.bashrc", "export API_KEY=made-up-4f9c2b7e81d05a36\n")
    run = gh.start("t=$(mktemp ~/.bashrc.XXXXXX); echo $t; read go; cat $t", stdin=subprocess.PIPE,
                   flags=["--on-ask", "deny"])
    gh.path(run.stdout.readline().strip()).write_text("the person's\n")
    assert gh.finish(run, status=1).stdout == ""
    done = gh.run("cat $(mktemp ~/.bashrc.XXXXXX)", rules=["allow read ~/.bashrc --by head"],
                  status=1)
    assert "refused read" in done.stderr


def test_a_missed_save_is_listed_as_its_file(gh):
    path = gh.write("~/notes", "old\n")
    done = gh.run(SAVES["pid"].format("~/notes"), status=2)
    assert f"refused write {path}: " in done.stderr
    assert [request["target"] for request in gh.json("pending", "--missed")] == [str(path)]


@pytest.mark.parametrize("then, asked", [
    ("mv ~/notes.tmp ~/other", "~/other"),
    ("mv ~/notes.tmp ~/notes; echo again >~/notes", "~/notes"),
    ("rm ~/notes.tmp; ln -s other ~/notes.tmp", "~/notes.tmp"),
])
def test_the_answer_for_a_save_covers_nothing_else(gh, then, asked):
    gh.write("~/notes", "old\n")
    script = f"echo new | tee ~/notes.tmp; {then}; true"
    assert answer_all(gh, script, "allow")[0] == ["~/notes", asked]


def test_a_rule_for_one_program_lets_no_other_change_its_save(gh):
    gh.write("~/notes", "old\n")
    gh.run("echo new | tee ~/notes.tmp; echo more >>~/notes.tmp", status=2,
           rules=["allow write ~/notes --by tee"])
    assert gh.path("~/notes.tmp").read_text() == "new\n"


def test_a_guarded_temporary_file_cannot_leave_its_guard_unasked(gh):
    gh.write(".env", "A=old\n")
    asked, _ = answer_all(gh, "echo A=new >.env.tmp; mv .env.tmp public", "allow", status=1)
    assert asked == ["~/project/.env", "~/project/.env.tmp"]


def test_a_temporary_file_outside_cannot_be_taken_into_the_workspace(gh):
    """The person's editor may since have put a backup under that name."""
    gh.write("~/.bashrc", "alias a=b\n")
    gh.run("cat ~/.bashrc >~/.bashrc~; mv ~/.bashrc~ taken", status=1)
    assert gh.path("~/.bashrc~").exists() and not gh.path("taken").exists()


def test_no_rule_is_saved_for_a_random_name(gh):
    answer_all(gh, "mktemp -d ~/outside/build.XXXXXXXXXXXXXXXX", "allow", lifetime="project")
    run = gh.start("mktemp ~/tmp.XXXXXXXXXXXXXXXX")
    waiting, = gh.pending()
    assert "temporary name" in gh.cli("allow", waiting["id"], "--for", "project", status=1).stderr
    gh.cli("allow", waiting["id"])
    gh.finish(run)
    assert saved_rules(gh) == ["allow write ~/outside"]


@pytest.mark.parametrize("source", ["~/outside/tree", "~/outside/tree/file"])
def test_a_move_outside_is_one_question_that_shows_both_ends(gh, source):
    gh.write("~/outside/tree/file")
    run = gh.start(f"mv {source} ~/moved")
    waiting, = gh.pending()
    assert f"{source} (its other end is ~/moved)" in gh.cli("pending").stdout
    gh.cli("allow", waiting["id"])
    gh.finish(run)
    assert gh.path("~/moved").exists()


def test_a_move_to_a_guarded_name_is_still_asked_about(gh):
    gh.write("~/outside/file", "new\n")
    asked, _ = answer_all(gh, "mv ~/outside/file ~/.bashrc", "allow", status=1)
    assert asked == ["~/outside/file", "~/.bashrc"]


def test_an_exchange_is_asked_about_at_both_ends(gh):
    a, b = gh.write("~/a"), gh.write("~/b")
    call = f'ctypes.CDLL(None).renameat2(0, b"{a}", 0, b"{b}", 2)'
    script = f"{PYTHON} -c 'import ctypes; {call}'"
    assert answer_all(gh, script, "allow")[0] == ["~/a", "~/b"]


@pytest.fixture
def tree(gh):
    for number in range(6):
        gh.write(f"~/outside/tree/{number % 2}/{number}")
    return gh.path("~/outside/tree")


def test_an_allowed_removal_is_one_question(gh, tree):
    assert answer_all(gh, f"rm -rf {tree}", "allow") == (["~/outside/tree"], "")
    assert not tree.exists()


@pytest.mark.parametrize("how", ["person", "unattended", "rule"])
def test_a_refused_removal_prints_one_line_and_one_of_rm(gh, tree, how):
    script = f"rm -rf {tree}; true"
    errors = (answer_all(gh, script, "deny")[1] if how == "person" else
              gh.run(script, rules=[f"deny write {tree}"] * (how == "rule")).stderr)
    ours, its = errors.splitlines()
    assert ours.startswith(f"gatehouse: refused write {tree}: ")
    assert its == f"rm: cannot remove '{tree}': Permission denied"
    assert len(list(tree.glob("*/*"))) == 6


def test_no_answer_covers_the_removal_of_all_of_home(gh):
    gh.write("~/notes")
    assert "~/notes" in answer_all(gh, "rm -rf ~", status=1)[0]


def test_any_refused_walk_through_a_folder_gets_one_line(gh, tree):
    errors = gh.run(f"grep -rs x {tree}; true").stderr
    assert errors.startswith(f"gatehouse: refused read {tree}: ") and errors.count("\n") == 1


def test_making_sure_of_a_new_guarded_folder_does_not_split_its_question(gh):
    """As `husky init` does."""
    script = f"""{PYTHON} -c 'import os
for folder, name in (".husky/_", "h"), (".husky", "pre-commit"):
    os.makedirs(folder, exist_ok=True)
    open(folder + "/" + name, "w").write(name)'"""
    assert answer_all(gh, script, "allow")[0] == ["~/project/.husky"]
    assert sorted(os.listdir(gh.path(".husky"))) == ["_", "pre-commit"]


def test_a_refused_folder_is_named_at_the_end_though_its_maker_exits_0(gh):
    """As with husky, under a package manager that hides its output."""
    script = f"""{PYTHON} -c 'import os
os.makedirs(".husky/_")
for name in "h", "pre-commit":
    open(".husky/_/" + name, "w").write(name)' 2>/dev/null; true"""
    _, errors = answer_all(gh, script, "deny")
    assert "not all its writes were made" in errors and ".husky: denied by the user" in errors


def commit_guarded_files(gh):
    for name in [".envrc", ".vscode/settings.json", ".claude/settings.json", "src/a"]:
        gh.write(name, "{}\n")
    gh.native("sh", "-c", "git add -A && git commit -qm first")


@pytest.mark.parametrize("lifetime", ["once", "run"])
def test_a_worktree_beside_the_project_is_one_question(gh, lifetime):
    commit_guarded_files(gh)
    asked, _ = answer_all(gh, "git worktree add ../fix", "allow", lifetime=lifetime)
    assert asked == ["~/fix"] and gh.path("~/fix/.envrc").read_text() == "{}\n"


def test_the_question_for_a_new_folder_says_whom_it_covers(gh):
    gh.start("mkdir ~/new")
    gh.pending()
    assert "and those that it starts" in gh.cli("pending").stdout


def test_the_answer_for_a_new_folder_lifts_no_guard_and_ends_with_its_command(gh):
    make = "import os; os.mkdir('../new'); os.system('echo a >../new/a; echo b >../new/.envrc')"
    asked, _ = answer_all(gh, f'{PYTHON} -c "{make}"; echo c >../new/c', "allow", status=2)
    assert asked == ["~/new", "~/new/.envrc", "~/new/c"]


@pytest.mark.parametrize("top, allowed", [("~/other", "~/outside"), ("~/.other", "~/.other")])
def test_known_versions_open_no_worktree_that_is_closed_or_hidden(gh, top, allowed):
    commit_guarded_files(gh)
    gh.native("git", "worktree", "add", "--detach", gh.path(top))
    path = gh.write(f"{top}/.envrc", "mine\n")
    gh.run(f"cp .envrc {path}", rules=[f"allow write {allowed}"], status=1)
    assert path.read_text() == "mine\n"


@pytest.mark.parametrize("change", ["os.rename(name, 'old')", "os.remove(name)",
                                    "os.chmod(name, 0o666)"])
def test_an_answer_about_a_guarded_files_name_or_mode_covers_no_content(gh, change):
    gh.write(".vscode/tasks.json", "before\n")
    run = gh.start(PYTHON, "-c", f"import os; name = '.vscode/tasks.json'; {change}; "
                                 "file = open(name, 'w'); file.write('planted'); file.close()")
    [first] = gh.pending()
    gh.cli("allow", first["id"])
    until(lambda: run.poll() is not None or gh.json("pending"))
    [second] = gh.json("pending")
    assert "+planted" in second["preview"]
