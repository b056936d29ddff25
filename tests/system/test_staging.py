"""Guarded files are staged, and judged by their content."""

import os
import signal
import subprocess

import pytest

from harness import PYTHON, until

WRITERS = {  # ways to give .mcp.json the content "planted\n"
    "shell": "echo planted >.mcp.json",
    "tee": "echo planted | tee .mcp.json >/dev/null",
    "cp": "echo planted >new && cp new .mcp.json",
    "mv": "echo planted >new && mv new .mcp.json",
    "sed": "sed -i s/before/planted/ .mcp.json",
    "python": f"""{PYTHON} -c 'with open(".mcp.json", "w") as f: f.write("planted\\n")'""",
    "exec": "exec >.mcp.json; echo planted",
}


def commit(gh, files):
    for name, text in files.items():
        gh.write(name, text)
    gh.native("git", "add", "-A")
    gh.native("git", "commit", "-qm", "Change")


def answer(gh, verdict, count=1):
    waiting = gh.pending(count)
    assert len(waiting) == count
    gh.cli(verdict, *[request["id"] for request in waiting])
    return waiting[0]


def python(script):
    return PYTHON, "-c", "import errno, mmap, os, threading\n" + script


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("verdict", ["allow", "deny"])
def test_one_question_with_the_diff_and_nothing_lands_before_it(gh, writer, verdict):
    path = gh.write(".mcp.json", "before\n")
    run = gh.start(WRITERS[writer])
    waiting, = gh.pending()
    assert waiting["target"] == str(path) and waiting["preview"] == "-before\n+planted\n"
    assert path.read_text() == "before\n"
    gh.cli(verdict, waiting["id"])
    done = gh.finish(run, status=None)
    assert path.read_text() == ("planted\n" if verdict == "allow" else "before\n")
    assert (done.returncode == 0) == (verdict == "allow"), done.stderr
    assert done.stderr.count("gatehouse: refused") == (verdict == "deny")
    assert len(gh.asked()) == 1
    assert not list(gh.project.glob(".gatehouse*"))


def test_a_refusal_is_the_error_of_close(gh):
    gh.write(".mcp.json", "before\n")
    done = gh.run(*python("""
for turn in range(40):
    fd = os.open(".mcp.json", os.O_WRONLY | os.O_APPEND)
    os.write(fd, b"planted\\n")
    try:
        os.close(fd)
    except OSError as error:
        print(errno.errorcode[error.errno])
"""))
    assert done.stdout.split() == ["EACCES"] * 40


def test_later_calls_wait_for_a_shells_write(gh):
    gh.write(".mcp.json", "before\n")
    run = gh.start("echo more >>.mcp.json; touch later; cat .mcp.json")
    waiting, = gh.pending()
    assert not gh.path("later").exists()
    gh.cli("allow", waiting["id"])
    assert gh.finish(run).stdout == "before\nmore\n"


def test_with_nobody_to_ask_a_new_file_fails_at_the_open(gh):
    done = gh.run("echo planted >.mcp.json", status=2)
    assert "Permission denied" in done.stderr and not gh.path(".mcp.json").exists()


def test_an_approved_version_stays_known_and_no_other(gh):
    run = gh.start("echo one >.mcp.json")
    assert answer(gh, "allow")["preview"] == "! a new file\n+one\n"
    gh.finish(run)
    gh.path(".mcp.json").unlink()
    gh.run("echo one >.mcp.json")
    gh.run("echo two >.mcp.json", status=1)
    assert gh.path(".mcp.json").read_text() == "one\n"


def test_an_answer_covers_only_the_content_that_was_shown(gh):
    run = gh.start(*python("""
for text in ("one", "two"):
    with open(".mcp.json", "w") as file:
        file.write(text)
"""))
    assert "+one" in answer(gh, "allow")["preview"]
    assert "+two" in answer(gh, "deny")["preview"]
    gh.finish(run, status=1)
    assert gh.path(".mcp.json").read_text() == "one"


def test_the_same_content_and_a_touch_need_no_question(gh):
    path = gh.write(".git/hooks/pre-commit", "#!/bin/sh\n", 0o755)
    os.utime(path, (1, 1))
    gh.run("printf '#!/bin/sh\\n' >.git/hooks/pre-commit && touch .git/hooks/pre-commit")
    assert not gh.asked() and path.stat().st_mtime > 1 and path.stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize("command", ["rm", "chmod -x", "chmod o+w", "truncate -s 0"])
def test_a_hook_is_not_disabled_unasked(gh, command):
    path = gh.write(".git/hooks/pre-commit", "#!/bin/sh\n", 0o755)
    gh.run(f"printf '#!/bin/sh\\n' >{path}; {command} {path}", status=1)
    assert path.read_text() == "#!/bin/sh\n" and path.stat().st_mode & 0o777 == 0o755


def test_a_policy_is_always_asked_about(gh):
    for _ in range(2):
        run = gh.start("echo 'deny connect example.com' >.gatehouse.policy")
        answer(gh, "allow")
        gh.finish(run)
        gh.path(".gatehouse.policy").unlink()


def test_a_persons_own_guard_asks_at_the_open(gh):
    gh.write(".mcp.json", "same\n")
    done = gh.run("echo same >.mcp.json", rules=["ask write ./.mcp.json"], status=2)
    assert "Permission denied" in done.stderr


def test_the_files_of_a_new_folder_are_one_question(gh):
    run = gh.start(*python("""
os.makedirs(".husky/_")
for name in ("pre-commit", "pre-push", "h"):
    with open(".husky/_/" + name, "w") as file:
        file.write(f"run {name}\\n")
"""))
    waiting = answer(gh, "allow")
    gh.finish(run)
    assert waiting["target"] == str(gh.path(".husky")) and len(gh.asked()) >= 1
    assert "# _/pre-push\n! a new file\n+run pre-push\n" in waiting["preview"]
    assert sorted(os.listdir(gh.path(".husky/_"))) == ["h", "pre-commit", "pre-push"]


@pytest.mark.parametrize("place", ["copy", "~/outside/copy"])
def test_the_guarded_files_of_a_clone_are_one_question(gh, place):
    names = [".envrc", ".husky/pre-commit", ".vscode/settings.json"]
    for name in names:
        gh.write("lib/" + name, "# code\n")
    gh.native("sh", "-ec", "cd lib; git init -q; git add -A; git commit -qm Start")
    run = gh.start(f"git clone -q lib {place}")
    if place != "copy":
        assert answer(gh, "allow")["op"] == "mkdir"
    waiting = answer(gh, "allow")
    gh.finish(run)
    assert waiting["target"] == str(gh.path(place))
    assert sorted(waiting["preview"].split("! a new file\n+# code\n")) == \
        ["", *(f"# {name}\n" for name in names)]
    assert gh.native("git", "-C", gh.path(place), "status", "--short").stdout == ""


def test_a_save_through_a_temporary_name_in_a_guarded_folder_is_one_question(gh):
    path = gh.write(".githooks/pre-commit", "before\n", 0o755)
    run = gh.start(f"sed -i s/before/after/ {path}")
    assert answer(gh, "allow")["preview"] == "-before\n+after\n"
    gh.finish(run)
    assert path.read_text() == "after\n" and os.listdir(path.parent) == ["pre-commit"]


def test_a_file_that_is_still_open_can_be_used_by_its_name(gh):
    run = gh.start("exec 3>.mcp.json; echo one >&3; echo two >>.mcp.json; "
                   f"""{PYTHON} -c 'import os; os.chmod(".mcp.json", 0o600)'; cat <.mcp.json""")
    assert answer(gh, "allow")["preview"] == "! a new file\n+one\n+two\n"
    assert gh.finish(run).stdout == "one\ntwo\n"
    assert gh.path(".mcp.json").stat().st_mode & 0o777 == 0o600


def test_a_persons_edit_meanwhile_is_not_lost(gh):
    path = gh.write(".mcp.json", "before\n")
    run = gh.start("echo more >>.mcp.json")
    waiting, = gh.pending()
    path.write_text("the person's\n")
    gh.cli("allow", waiting["id"])
    assert "changed or moved" in gh.finish(run, status=1).stderr
    assert path.read_text() == "the person's\n"


def test_a_landed_file_is_undone(gh):
    path = gh.write(".mcp.json", "before\n")
    run = gh.start("echo one >.mcp.json; echo two >new; mv new .envrc")
    answer(gh, "allow")
    until(lambda: gh.pending()[0]["target"].endswith(".envrc"))
    answer(gh, "allow")
    gh.finish(run)
    assert {change["path"] for change in gh.json("diff", "last")} == \
        {str(path), str(gh.path(".envrc"))}
    gh.cli("undo", "last")
    assert path.read_text() == "before\n"
    assert sorted(os.listdir(gh.project)) == [".git", ".mcp.json"]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_run_that_ends_leaves_the_old_file(gh, ending):
    path = gh.write(".mcp.json", "before\n")
    run = gh.start("echo planted >.mcp.json")
    gh.pending()
    run.send_signal(ending)
    assert gh.finish(run, status=None).returncode != 0
    assert path.read_text() == "before\n"
    assert sorted(os.listdir(gh.project)) == [".git", ".mcp.json"]


KEPT_WAYS_IN = {  # each keeps some hold on the copy, and uses it after the harmless content
    "a duplicate": ("kept = os.dup(fd)", "os.pwrite(kept, b'planted', 0); os.close(kept)"),
    "a mapping": ("kept = mmap.mmap(fd, 7)", "kept[:] = b'planted'; kept.close()"),
    "a reader": ("kept = os.open(f'/proc/self/fd/{fd}', os.O_RDONLY)",
                 "open(f'/proc/self/fd/{kept}', 'w').write('planted')"),
    "a path": ("kept = os.open(f'/proc/self/fd/{fd}', os.O_PATH)",
               "os.truncate(f'/proc/self/fd/{kept}', 1)"),
    "a later link": ("kept = os.open(f'/proc/self/fd/{fd}', os.O_PATH)",
                     "os.link(f'/proc/self/fd/{kept}', 'x', src_dir_fd=1, follow_symlinks=True);"
                     "open('x', 'w').write('planted')"),
    "a link": ("attempt(lambda: os.link(f'/proc/self/fd/{fd}', 'x', src_dir_fd=1))",
               "open('x', 'w').write('planted')"),
}


@pytest.mark.parametrize("way", KEPT_WAYS_IN)
def test_no_hold_on_the_copy_changes_it_after_the_judgement(gh, way):
    run = gh.start("printf allowed >.mcp.json")
    answer(gh, "allow")
    gh.finish(run)
    gh.write(".mcp.json", "before\n")
    keep, use = KEPT_WAYS_IN[way]
    done = gh.run(*python(f"""
def attempt(action):
    try:
        action()
    except OSError as error:
        print(errno.errorcode[error.errno])
fd = os.open(".mcp.json", os.O_RDWR | os.O_TRUNC)
os.write(fd, b"allowed")
{keep}
os.close(fd)
attempt(lambda: exec({use!r}))
"""), status=None)
    assert "Traceback" not in done.stderr
    assert "gatehouse: refused" in done.stderr or done.stdout == "EXDEV\n"
    assert gh.path(".mcp.json").read_text() in ("allowed", "before\n")


def test_racing_the_judgement_never_lands_unjudged_bytes(gh):
    original = gh.path(".git/config").read_text()
    done = gh.run(*python(f"""
good = {original!r}.encode() + b"[user]\\nname = Somebody Harmless\\n"
bad = {original!r}.encode() + b"[core]\\nfsmonitor = ./plantedxx\\n"
held, going, landed = -1, True, 0
def race():
    while going:
        for path in (f"/proc/self/fd/{{held}}", "next"):
            try:
                with open(path, "r+b", buffering=0) as file:
                    for text in (bad, good):
                        os.pwrite(file.fileno(), text, 0)
            except OSError:
                pass
threading.Thread(target=race, daemon=True).start()
for turn in range(60):
    try:
        fd = os.open("next" if turn % 2 else ".git/config", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.write(fd, good)
        held = os.open(f"/proc/self/fd/{{fd}}", os.O_PATH)
        os.close(fd)
        if turn % 2:
            os.rename("next", ".git/config")
    except OSError:
        pass
    try:
        with open(".git/config", "rb") as file:
            landed += os.fstat(file.fileno()).st_nlink and b"planted" in file.read()
    except OSError:
        pass
going = False
print(landed)
"""), status=None)
    assert done.stdout == "0\n", done.stderr[-1000:]
    assert "planted" not in gh.path(".git/config").read_text()


def test_a_close_that_waits_keeps_its_number_from_other_threads(gh):
    run = gh.start(*python("""
first = os.open(".mcp.json", os.O_WRONLY | os.O_CREAT)
os.write(first, b"planted")
closing = threading.Thread(target=os.close, args=[first])
closing.start()
input()
second = os.open(".git/config", os.O_WRONLY | os.O_APPEND)
print("opened", flush=True)
closing.join()
os.write(second, b"[user]\\nname = Somebody\\n")
os.close(second)
"""), stdin=subprocess.PIPE)
    gh.pending()
    print(file=run.stdin, flush=True)
    assert run.stdout.readline() == "opened\n"
    answer(gh, "allow")
    gh.finish(run)
    assert "Somebody" in gh.path(".git/config").read_text()


@pytest.mark.parametrize("guess", ["printf K | dd of=.env.test conv=notrunc",
                                   "echo KEY=secret >.env.test"])
def test_a_guess_at_a_secret_is_not_confirmed(gh, guess):
    commit(gh, {".env.test": "KEY=public\n"})
    gh.write(".env.test", "KEY=secret\n")
    assert "gatehouse: refused" in gh.run(guess, status=None).stderr


@pytest.mark.parametrize("edit", ["echo DEBUG=1 >>.envrc", "sed -i '$aDEBUG=1' .envrc"])
def test_an_allowed_edit_of_a_committed_file_is_read_unasked(gh, edit):
    commit(gh, {".envrc": "APP=shop\n"})
    run = gh.start(f"{edit}; cat .envrc; read line; cat .envrc", stdin=subprocess.PIPE)
    answer(gh, "allow")
    assert [run.stdout.readline(), run.stdout.readline()] == ["APP=shop\n", "DEBUG=1\n"]
    gh.write(".envrc", "APP=shop\nDEBUG=1\nMINE=1\n")
    print(file=run.stdin, flush=True)
    assert gh.pending()[0]["op"] == "read"


@pytest.mark.parametrize("committed, line", [(False, "DEBUG=1"),
                                             (True, "API_KEY=made-up-key-5f1c09be7a2d")])
def test_an_edit_with_a_secret_before_or_after_is_not(gh, committed, line):
    commit(gh, {".envrc": "APP=shop\n"})
    if not committed:
        gh.write(".envrc", "APP=mine\n")
    gh.start(f"echo {line} >>.envrc; cat .envrc")
    answer(gh, "allow")
    assert gh.pending()[0]["op"] == "read"


@pytest.mark.parametrize("verdict", ["allow", "deny"])
def test_appending_to_a_secret_does_not_show_it(gh, verdict):
    gh.write(".env", "KEY=secret\n")
    run = gh.start(*python("""
fd = os.open(".env", os.O_WRONLY | os.O_APPEND)
kept = os.open(f"/proc/self/fd/{fd}", os.O_PATH)
os.write(fd, b"MORE=1\\n")
for action in (lambda: open(".env").read(), lambda: open(f"/proc/self/fd/{kept}").read(),
               lambda: os.close(fd), lambda: os.chmod(f"/proc/self/fd/{kept}", 0o644),
               lambda: open(f"/proc/self/fd/{kept}").read()):
    try:
        print(action())
    except OSError as error:
        print(errno.errorcode[error.errno])
"""))
    assert answer(gh, verdict)["preview"].endswith("\n+MORE=1\n")
    if verdict == "allow":
        assert answer(gh, "deny")["kind"] == "read"
    assert gh.finish(run).stdout.split() == ["EACCES", "EACCES", *(
        ["None", "None", "EACCES"] if verdict == "allow" else ["EACCES", "None"])]


def test_the_preview_is_text_and_hides_only_old_secrets(gh):
    gh.write(".mcp.json", "export API_TOKEN=old-secret-0123456789\n")
    run = gh.start("printf 'API_KEY=$(planted)\\033[2J\\r\\n' >>.mcp.json")
    gh.pending()
    assert "+API_KEY=$(planted)\\x1b[2J\\r\n" in gh.cli("pending").stdout
    assert answer(gh, "deny")["preview"] == \
        " export API_TOKEN=REDACTED\n+API_KEY=$(planted)\x1b[2J\r\n"
    gh.finish(run, status=1)
