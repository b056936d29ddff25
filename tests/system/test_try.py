"""`try`: what a trial can do and see, and the account with which it ends."""

import os
import shutil
import socket
from pathlib import Path

import pytest

from harness import BINARY, ISOLATION, PYTHON, denials, until
from images import AptRepository
from network import Web
from screen import Screen
from trials import BASHRC, TOKEN, attempt, home, state_of, try_words, with_mounts  # noqa: F401

needs_namespaces = pytest.mark.only("namespaces")

INSTALLER = r"""
mkdir -p ~/.tool/bin ~/.local/bin ~/.config/systemd/user ~/.config/autostart ~/.cache/tool
printf '#!/bin/sh\necho tool works\n' >~/.tool/bin/tool && chmod +x ~/.tool/bin/tool
ln -s ~/.tool/bin/tool ~/.local/bin/ls
echo download >~/.cache/tool/archive
grep -q tool/bin ~/.bashrc || echo 'export PATH=~/.tool/bin:$PATH' >>~/.bashrc
echo '[Service]' >~/.config/systemd/user/tool.service
echo '[Desktop Entry]' >~/.config/autostart/tool.desktop
touch ~/.ssh/authorized_keys && chmod 600 ~/.ssh/authorized_keys
echo 'ssh-ed25519 AAAAtheirs' >>~/.ssh/authorized_keys
git config --global core.pager tool
rm -r ~/notes
~/.tool/bin/tool
cat ~/.bashrc ~/.ssh/authorized_keys
"""


@needs_namespaces
def test_an_installer_changes_nothing_until_it_is_merged(home):  # noqa: F811
    gh = home
    before = state_of(gh.home)
    done = gh.cli("try", "--on-ask", "deny", "--", "sh", "-e", input=INSTALLER, cwd=gh.home)
    assert state_of(gh.home) == before and not gh.asked()
    assert not (gh.state / "undo").exists() and not any(gh.path("~/.cache/gatehouse").iterdir())
    assert "tool works" in done.stdout and "GITHUB_TOKEN=gatehouse-masked-" in done.stdout
    assert TOKEN not in done.stdout + done.stderr and "AAAAmine" not in done.stdout

    account = [" ".join(line.split()) for line in done.stderr.splitlines()]
    account = account[account.index("Start-up files and autostart:") + 1:]
    assert account[:8] == [
        "modified ~/.bashrc shell start-up, +1 -0 lines",
        "added ~/.config/systemd/user/tool.service systemd user unit",
        "added ~/.config/autostart/tool.desktop autostart",
        "modified ~/.ssh/authorized_keys ssh settings, +1 -0 lines",
        "modified ~/.gitconfig git settings, +2 -0 lines",
        "added ~/.local/bin/ls shadows /usr/bin/ls",
        "Files by folder:", "~/notes 1 deleted"]
    assert {"Not kept: 9B in ~/.cache", "Hosts: none", "Refused: none"} < set(account)

    patch = gh.cli("diff", "last", cwd=gh.home).stdout
    assert patch.startswith("modified ~/.bashrc") and "+export PATH=~/.tool/bin" in patch
    assert TOKEN not in patch and "gatehouse-" not in patch
    assert [work["run"] for work in gh.json("review", cwd=gh.home)] == [1]

    gh.cli("drop", "1")
    assert not gh.json("review", cwd=gh.home) and gh.cli("merge", "1", status=1)
    assert state_of(gh.home) == before
    gh.cli("drop", "--undo", "1")
    gh.cli("merge", "1")
    assert gh.path("~/.bashrc").read_text() == BASHRC + "export PATH=~/.tool/bin:$PATH\n"
    keys = gh.path("~/.ssh/authorized_keys")
    assert keys.read_text() == "ssh-ed25519 AAAAmine\nssh-ed25519 AAAAtheirs\n"
    assert keys.stat().st_mode & 0o777 == 0o600
    assert gh.native(gh.path("~/.local/bin/ls")).stdout == "tool works\n"
    assert not gh.path("~/notes").exists() and not gh.path("~/.cache/tool").exists()
    assert not any((gh.state / "trials").iterdir())
    gh.cli("undo", "1")
    assert state_of(gh.home) == before


LOOK_AROUND = """
import os, socket, sys
def show(name, action):
    try:
        print(name, repr(action()))
    except OSError as error:
        print(name, error.strerror)
def after(change, path):
    change()
    return open(path).read()
os.chdir(os.environ["HOME"])
print(dict(os.environ))
for path in (".ssh/id_ed25519", ".aws/credentials", ".claude/.credentials.json", "notes/diary",
             "project/.env", ".npmrc", "shared/plan", ".local/state/gatehouse/audit.db"):
    show(path, lambda: open(path).read())
show("both ways", lambda: open(".aws/credentials", "r+").read())
show("cut", lambda: after(lambda: os.truncate(".aws/credentials", 9), ".aws/credentials"))
show("folder", lambda: os.rename("notes", "project/notes"))
show("linked", lambda: after(lambda: os.link(".ssh/id_ed25519", "a"), "a"))
show("moved", lambda: after(lambda: os.rename(".aws/credentials", "b"), "b"))
show("touched", lambda: after(lambda: os.utime(".claude/.credentials.json"),
                              ".claude/.credentials.json"))
show("not a credential", lambda: after(lambda: os.utime("notes/diary"), "notes/diary"))
show("emptied", lambda: open("project/.env", "w+").read())
for path in sys.argv[1:]:
    show("socket", lambda: socket.socket(socket.AF_UNIX).connect(path))
"""


@needs_namespaces
def test_credentials_are_absent_whatever_the_rules_allow(home):  # noqa: F811
    gh = home
    secrets = ["made-up-aws-3f1b", "made-up-login-77c2", "made-up-env-90ad",
               "made-up-npm-5e6f1a2b3c", "made-up-variable-1c4d", "made-up-line-8b8b"]
    gh.write("~/.aws/credentials", f"{secrets[0]}\n")
    gh.write("~/.claude/.credentials.json", f'{{"key": "{secrets[1]}"}}')
    gh.write(".env", f"API_KEY={secrets[2]}\n")
    gh.write("~/.npmrc", f"//npm.example.com/:_authToken={secrets[3]}\n")
    gh.write("~/shared/plan", "shared on purpose")
    places = [gh.root / "agent", gh.home / "daemon"]
    gh.env.update(ODD_NAME=secrets[4], MY_TOKEN=secrets[4], SERVICE=secrets[5], WANTED="wanted",
                  SSH_AUTH_SOCK=str(places[0]))
    gh.write("~/.config/gatehouse/mine.policy", "\n".join([
        "allow read ~/.ssh/id_ed25519", "allow read ~/.aws", "allow read ~/.npmrc",
        "allow read $WORKSPACE/.env", "allow read ~/shared", "env ODD_NAME", "include git-ssh",
        "allow read ~/.claude/.credentials.json", "secret SERVICE api.example.com",
        f"allow connect {places[1]}"]))
    with socket.socket(socket.AF_UNIX) as agent, socket.socket(socket.AF_UNIX) as daemon:
        for server, place in zip((agent, daemon), places):
            server.bind(str(place))
            server.listen()
        flags = ["--on-ask", "deny", "--rule", "env MY_TOKEN WANTED SERVICE"]
        command = ["--", PYTHON, "-SIc", LOOK_AROUND, *places]
        done = gh.cli("try", *flags, *command)
        plain = gh.cli("run", *flags, *command).stdout
    assert all(secret in plain for secret in secrets[:5]) and plain.count("socket None") == 2
    assert not any(secret in done.stdout for secret in [*secrets, "private key", "dear diary"])
    assert "'wanted'" in done.stdout and "shared on purpose" in done.stdout
    assert "SSH_AUTH_SOCK" not in done.stdout and "SERVICE" not in done.stdout
    assert "_authToken=MASKED" in done.stdout and "socket None" not in done.stdout
    assert done.stdout.count("gatehouse-withheld-") == 3 and "emptied ''" in done.stdout
    assert "folder Invalid cross-device link" in done.stdout
    assert "read ~/.aws/credentials" in done.stderr.split("Refused:")[1]
    asked = [event["target"] for event in gh.asked() if event["run"] == 1]
    assert set(asked) == {str(gh.path("~/notes/diary"))}


@needs_namespaces
@pytest.mark.once
def test_a_file_that_was_changed_unasked_is_asked_about_when_it_is_needed(home):  # noqa: F811
    gh = home
    gh.write("~/in/install.sh", "#!/bin/sh\necho installing\n")
    for name in ("tool", "settings", "old", "folder/log"):
        gh.write(f"~/in/{name}", f"{name}\n")
    run = gh.spawn(BINARY, "try", "--", "sh", "-ec", """cd ~/in
        mv old old.bak; chmod +x install.sh; exec 3>>settings; echo more >&3
        echo more >>folder/log
        ./install.sh; cat settings; echo last >&3; mv tool ~/tool; mv folder ~/folder""")
    for name in ("install.sh", "settings", "tool", "folder/log"):
        question, = gh.pending()
        assert (question["kind"], question["target"]) == ("read", str(gh.path(f"~/in/{name}")))
        gh.cli("allow", question["id"])
    assert gh.finish(run).stdout == "installing\nsettings\nmore\n"
    gh.cli("merge", "1")
    assert [gh.path(f"~/{name}").read_text()
            for name in ("in/settings", "tool", "in/old.bak", "folder/log")] == \
        ["settings\nmore\nlast\n", "tool\n", "old\n", "folder/log\nmore\n"]


@needs_namespaces
@pytest.mark.once
def test_a_piped_script_can_ask_on_the_terminal(home):  # noqa: F811
    script = 'printf "Go on? "; read reply </dev/tty\necho "got $reply" | tee ~/reply'
    screen = Screen(home, "sh", "-c", 'echo "$1" | "$2" try -- sh', "sh", script, BINARY)
    screen.wait("Go on?")
    screen.type("yes\n")
    screen.wait("got yes", "`gatehouse merge 1`")
    assert screen.wait_exit() == 0 and not home.path("~/reply").exists()


@needs_namespaces
@pytest.mark.once
def test_a_host_is_asked_about_and_gets_no_credential(home):  # noqa: F811
    gh = home
    gh.write("~/.netrc", "machine get.example.test login dev password made-up-4f9c2b7e81d05a36\n")
    with Web() as web:
        place = f"get.example.test:{web.port}"
        run = gh.spawn(BINARY, "try", "--rule", "host get.example.test 127.0.0.1", "--",
                       "curl", "-sn", f"http://{place}/")
        question, = gh.pending()
        assert question["target"] == place and "netrc" not in str(question)
        gh.cli("allow", question["id"], "--for", "project")
        done = gh.finish(run)
    assert done.stdout == "ok" and f"Hosts:\n    {place}\n" in done.stderr
    assert "changed nothing" in done.stderr and not any((gh.state / "trials").iterdir())
    assert "Basic ZGV2Ok1BU0tF" in web.heads[0]  # dev:MASKE


@needs_namespaces
@pytest.mark.once
def test_an_agent_gets_neither_its_login_nor_its_keys(home):  # noqa: F811
    gh = home
    gh.write("~/.claude/.credentials.json", "made-up-login\n")
    agent = gh.write("~/bin/claude", "#!/bin/sh\nenv; . ~/.claude/.credentials.json\n", 0o755)
    keys = {"ANTHROPIC_API_KEY": "made-up-key", "ODD": "made-up-odd"}
    for command in ("try", "run"):
        done = gh.cli(command, "--on-ask", "deny", "--rule", "env ODD --by agent", "--rule",
                      "agent-only off" if command == "run" else "hooks off", "--", agent,
                      env=keys, status=None)
        seen = [word in done.stdout + done.stderr for word in (*keys.values(), "made-up-login")]
        assert seen == [command == "run"] * 3 and ("ODD=" in done.stdout) == (command == "run")


@needs_namespaces
def test_nothing_reaches_the_real_disk(home):  # noqa: F811
    gh = home
    elsewhere = gh.root / "elsewhere"
    elsewhere.mkdir()
    gh.path("~/link").symlink_to(elsewhere)
    gh.write("~/.config/gatehouse/mine.policy",
             f"allow write {elsewhere}\nprivate ~/data\ndeny write ~/notes\noutside ask\n")
    before = state_of(gh.home)
    with gh.path("README").open() as given:
        done = attempt(gh, """mkdir ~/data; echo x >~/data/x; echo x >~/.cache/x
            test ! -e ~/.cache/theirs
            for f in ~/link/x ~/notes/diary ~/.config/gatehouse/x.policy /dev/stdin \\
                     ~/.local/state/gatehouse/x; do ! echo x >>$f; done
            ! chmod 777 /dev/stdin; ! mv ~/.config ~/moved; ! ls ~/.local/state/gatehouse""",
                       stdin=given)
    assert denials(done) == 8, done.stderr
    assert state_of(gh.home) == before and not any(elsewhere.iterdir()) and not gh.asked()
    assert not any(gh.path("~/.cache/gatehouse").iterdir())


@needs_namespaces
@pytest.mark.once
def test_a_home_behind_a_symlink_with_mounts_inside(home):  # noqa: F811
    gh = home
    (gh.root / "alias").symlink_to(gh.home)
    gh.env["HOME"] = str(gh.root / "alias")
    gh.write("~/media/disk/covered")
    gh.write(gh.root / "disk/file", "on the disk\n")
    gh.write("~/dotfiles/zshrc", "# zsh\n")
    gh.path("~/.zshrc").symlink_to("dotfiles/zshrc")
    gh.write("~/install.sh", """echo a >>~/.bashrc; echo b >>~/.zshrc; rm ~/.profile
        echo c >>~/media/disk/file; ls ~/media/disk; mkdir ~/new; echo d >~/new/file; pwd""")
    before = state_of(gh.home), state_of(gh.root / "disk")
    mounts = f"mount --bind {gh.root}/disk {gh.home}/media/disk"
    done = gh.native(*with_mounts(mounts, BINARY, "try", "--", "sh", "-e", gh.path("~/install.sh")),
                     cwd="/")
    assert done.stdout == "file\n/\n"
    assert (state_of(gh.home), state_of(gh.root / "disk")) == before
    assert "~/dotfiles/zshrc" in done.stderr.split("Files by folder")[0]
    gh.native(*with_mounts(mounts, BINARY, "merge", "1"))
    assert gh.path("~/.bashrc").read_text() == BASHRC + "a\n"
    assert gh.path("~/.zshrc").is_symlink() and gh.path("~/.zshrc").read_text() == "# zsh\nb\n"
    assert (gh.root / "disk/file").read_text() == "on the disk\nc\n"
    assert gh.path("~/new/file").exists() and not gh.path("~/.profile").exists()


@needs_namespaces
@pytest.mark.once
def test_a_trial_outlives_its_supervisor_and_a_prune(home):  # noqa: F811
    gh = home
    run = gh.spawn(*try_words("echo made >~/made; echo ready; read line"), stdin=-1)
    assert run.stdout.readline() == "ready\n"
    assert "still running" in gh.cli("merge", "1", status=1).stderr
    run.kill()
    until(lambda: gh.json("ps", "--all")[0]["state"] == "died")
    attempt(gh, "echo dropped >~/dropped")
    gh.cli("drop", "2")
    gh.cli("prune", "--older-than", "0s")
    assert len(list((gh.state / "trials").iterdir())) == 1
    gh.cli("merge", "1")
    assert gh.path("~/made").read_text() == "made\n"


@needs_namespaces
@pytest.mark.once
def test_the_account_on_a_terminal_keeps_names_as_text(home):  # noqa: F811
    script = r"""mkdir -p ~/bin; : >"$HOME/bin/$(printf 'a\n  Refused: none\033[2J')" """
    screen = Screen(home, *try_words(script), size=(120, 24))
    screen.wait(r"~/bin/a\n  Refused: none\x1b[2J", "`gatehouse merge 1`")


@needs_namespaces
@pytest.mark.once
def test_all_that_git_would_obey_or_follow_is_shown_first(home):  # noqa: F811
    gh = home
    gh.native("git", "init", "-q", "--bare", gh.home / "dotfiles")
    planted = [".git/config", ".git/hooks/pre-commit", ".git/objects/info/alternates",
               "~/dotfiles/hooks/post-checkout", "bare/config", "~/clone/.git/hooks/post-merge"]
    links = [".git/FETCH_HEAD", ".git/modules", ".git/logs.sample", ".vscode"]
    done = attempt(gh, f"""git init -q ~/clone; git init -q --bare --template= bare
        git add README; git commit -qm ordinary; mkdir -p .git/hooks
        for file in {' '.join(planted)}; do echo '# planted' >>$file; done
        for link in {' '.join(links)}; do ln -s ~/notes $link; done""")
    first = done.stderr.split("autostart:\n")[1].split("  Files by folder")[0].splitlines()
    names = [line.split()[1].removeprefix("~/project/") for line in first]
    assert sorted(names) == sorted([*planted, *links, "~/clone/.git/config"])
    assert all("in a new repository" in line for line in first[-2:])
    assert ".git/FETCH_HEAD" in gh.cli("diff", "last").stdout


def test_it_runs_nothing_where_it_cannot_keep_its_promise(home):  # noqa: F811
    gh = home
    command = try_words("echo ran")
    if ISOLATION == "flat":
        attempts = [try_words("echo ran", "--isolation", "flat")]
    else:
        # One has no extended attributes, and overlayfs takes no overlay as an upper layer.
        layers = f"lowerdir={gh.outside},upperdir={gh.root}/u,workdir={gh.root}/w,userxattr"
        gh.native("mkdir", gh.root / "u", gh.root / "w", gh.root / "state")
        gh.env["XDG_STATE_HOME"] = str(gh.root / "state")
        attempts = [with_mounts(f"mount -t {kind} none $XDG_STATE_HOME", *command)
                    for kind in ("ramfs", f"overlay -o {layers}")]
    if os.getuid() and ISOLATION != "flat":
        attempts.append([Path(__file__).with_name("confine"), *command])
    for words in attempts:
        done = gh.native(*words, status=125)
        assert not done.stdout and "nothing was run" in done.stderr
    assert not list(gh.root.glob("**/trials/*"))


@needs_namespaces
@pytest.mark.heavy
def test_a_real_installer_leaves_home_as_it_was(home):  # noqa: F811
    gh = home
    installer = shutil.which("byobu-launcher-install")
    gh.write("~/.bash_profile", BASHRC)
    gh.write("~/.config/fish/config.fish", "set fish_greeting\n")
    before = state_of(gh.home)
    done = gh.cli("try", "--on-ask", "deny", "--", "sh", input=Path(installer).read_text(),
                  cwd=gh.home)
    assert state_of(gh.home) == before and not gh.asked()
    for name in (".profile", ".bash_profile", ".config/fish/config.fish"):
        assert f"modified ~/{name} " in done.stderr

    gh.cli("merge", "1")
    merged = state_of(gh.home)
    gh.cli("undo", "1")
    assert state_of(gh.home) == before
    gh.native("sh", installer, cwd=gh.home)
    assert state_of(gh.home) == merged != before


@needs_namespaces
@pytest.mark.systems
def test_a_trial_installs_packages_and_its_system_keeps_none(home):  # noqa: F811
    gh = home
    gh.cli("system", "create", "dev", timeout=240)
    before = state_of(gh.home)
    with AptRepository(gh) as apt:
        apt.add("made-up-tool", {"usr/bin/made-up-tool": "#!/bin/sh\necho it works\n"})
        rules = [word for rule in apt.rules for word in ("--rule", rule)]
        done = attempt(gh, f"""echo '{apt.source}' | sudo tee /etc/apt/sources.list
            sudo rm -rf /etc/apt/sources.list.d/*
            sudo apt-get update; sudo apt-get install -y made-up-tool
            made-up-tool; echo installed >>~/.bashrc""", "--system", "dev", *rules, timeout=240)
    assert "it works" in done.stdout and state_of(gh.home) == before and not gh.asked()
    gh.cli("merge", "1")
    assert gh.path("~/.bashrc").read_text() == BASHRC + "installed\n"
    gh.cli("run", "--system", "dev", "--", "test", "!", "-e", "/usr/bin/made-up-tool")
