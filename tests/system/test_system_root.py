"""A run in a system over the host: what it can change, and what stays as in any run."""

import json
import os
from pathlib import Path

import pytest

import harness
from host_system import SYSTEM, dev  # noqa: F401 (a fixture)

pytestmark = pytest.mark.only("namespaces")


def assert_all_refused(run, attempts, **options):
    done = run("\n".join(f"if ({each}); then echo '{each}'; fi" for each in attempts), **options)
    assert done.stdout == "" and harness.denials(done) == len(attempts), done.stderr


def a_log_of_roots():
    """A file that this user may read, but that no rule allows."""
    for path in sorted(Path("/var/log").glob("*.log")):
        if not path.is_symlink() and path.stat().st_mode & 0o004 and path.stat().st_size:
            return path
    pytest.skip("this host has no readable log")


def test_it_changes_roots_files_unasked_but_not_the_hosts(gh, dev):  # noqa: F811
    watched = [Path(name) for name in ("/etc/passwd", "/usr/bin/tac", "/usr/bin/yes", "/bin/nl")]
    before = [(path.read_bytes(), path.stat().st_mode) for path in watched]
    dev("""
        test -w /usr/bin/tac
        echo '# appended' >>/usr/bin/tac
        echo 'added:x:4999:4999::/:/bin/sh' >>/etc/passwd
        mv /usr/bin/yes /usr/bin/moved
        ln /usr/bin/seq /usr/bin/linked
        chmod 700 /bin/nl
        rm /usr/bin/tsort
        mv /bin/sh /bin/sh.old && /bin/sh.old -c 'ln -s sh.old /bin/sh'
        mkdir -p /srv2/a /opt/app/.git/hooks /var/lib/app /run/app
        for file in /srv2/a/f /opt/app/.env /var/lib/app/f /run/app/f; do echo kept >$file; done
        install -D /bin/echo /usr/local/user/bin/users-own
        echo work >result""")
    assert dev("""
        tail -c 11 /usr/bin/tac; id -u added; moved | head -1; linked 1; stat -c %a /bin/nl
        cat /srv2/a/f /opt/app/.env /var/lib/app/f
        sh -lc 'users-own found'
        test ! -e /usr/bin/yes -a ! -e /usr/bin/tsort -a ! -e /run/app""").stdout.split() == \
        ["#", "appended", "4999", "y", "1", "700", "kept", "kept", "kept", "found"]
    assert gh.asked() == []
    assert [(path.read_bytes(), path.stat().st_mode) for path in watched] == before
    assert not any(map(os.path.lexists, ["/srv2", "/opt/app", "/usr/bin/moved", "/run/app"]))
    assert gh.path("result").read_text() == "work\n"


@pytest.mark.once
def test_a_name_that_is_added_to_etc_hosts_resolves(gh, dev):  # noqa: F811
    look_up = "for name in app.example.com localhost; do getent ahostsv4 $name | head -1; done"
    for script in (f"echo 127.0.0.7 app.example.com | sudo tee -a /etc/hosts >&2; {look_up}",
                   look_up):
        assert dev(script).stdout.split()[::3] == ["127.0.0.7", "127.0.0.1"]
    assert gh.asked() == []


def test_a_closed_file_of_the_host_is_not_copied_into_it(gh, dev):  # noqa: F811
    log = a_log_of_roots()
    key = gh.write("~/.nvm/.env", "TOKEN=host's own\n")
    attempts = [f"cat {log}", f"mv {log} {log}.1", f"ln {log} {log}.1", f"cat {key}",
                f"chmod 644 {key}", f"touch {key}", f"echo >>{key}", f"truncate -s 99 {key}",
                f"mv {key} ~/.nvm/plain", f"ln {key} ~/.nvm/plain"]
    assert_all_refused(dev, attempts)
    assert {(event["op"], event["target"]) for event in gh.asked()} == \
        {("read", str(log)), ("read", str(key))}

    # A descriptor from before the replacement still leads to the host's file.
    gh.write("swap.py", f"""if True:
        import os
        pinned = os.open("{key}", os.O_PATH)
        os.unlink("{key}")
        open("{key}", "w").write("TOKEN=the run's!\\n")
        try:
            print(open(f"/proc/self/fd/{{pinned}}").read())
        except PermissionError:
            print("refused")""")
    done = dev(f"""
        {harness.PYTHON} swap.py; echo fresh >>{log}; cat {key} {log}
        test ! -e /etc/shadow || cut -d: -f2 /etc/shadow | sort -u >passwords""")
    assert done.stdout == "refused\nTOKEN=the run's!\nfresh\n"
    assert key.read_text() == "TOKEN=host's own\n"
    assert not os.path.exists("/etc/shadow") or gh.path("passwords").read_text() == "*\n"


@pytest.mark.systems
def test_new_homes_and_boot_are_the_systems_but_other_homes_stay_the_hosts(gh, dev):  # noqa: F811
    gh.write(gh.root / "homes/me/.ssh/id_rsa", "key")
    gh.write(gh.root / "homes/me/app/file", "")
    gh.write(gh.root / "homes/other/notes", "notes")
    gh.write(gh.root / "boot/initrd.img-1", "")
    binds = f"mount --bind {gh.root}/homes /home; mount --bind {gh.root}/boot /boot"
    attempts = ["cat ~/.ssh/id_rsa", "cat /home/other/notes", "echo >/home/other/new",
                "rm /home/other/notes", "rmdir /home/other", "mv /home/me /home/moved",
                f"{harness.PYTHON} -c \"import os; os.rename('/home', '/moved')\""]
    text = "".join(f"if ({each}); then echo leak; fi\n" for each in attempts)
    done = gh.native("unshare", "--map-root-user", "--mount", "sh", "-ec", f'{binds}; "$@"', "-",
                     harness.BINARY, "run", "--system", f"{gh.project}:dev",
                     "--workspace", "/home/me/app", "--on-ask", "deny", "--", "sh", "-ec",
                     f"{text} mkdir /home/app /srv/ftp; echo >/boot/new; ls /boot /home",
                     env={"HOME": "/home/me", "XDG_STATE_HOME": str(gh.state.parent)})
    assert done.stdout.split() == ["/boot:", "new", "/home:", "app", "me", "other"]
    assert sorted(os.listdir(gh.root / "homes")) == ["me", "other"]


@pytest.mark.systems
def test_a_change_that_cannot_succeed_is_no_question(gh, dev):  # noqa: F811
    """systemd-tmpfiles does this to logs whenever systemd is upgraded."""
    log = a_log_of_roots()
    if log.stat().st_uid == os.getuid():
        pytest.skip("the log is this user's own")
    gh.write("mode.py", f"import os; os.chmod('/proc/self/fd/%d' % os.open('{log}', os.O_PATH), 0)")
    assert "PermissionError" in dev(f"! {harness.PYTHON} mode.py").stderr
    assert gh.asked() == []


@pytest.mark.systems
def test_a_package_that_pip_removed_on_the_host_leaves_no_folder(gh, dev):  # noqa: F811
    mirrors = gh.state / "host-folders/tree"
    packages = next(mirrors.glob("usr/local/lib/python3*/*-packages"), None)
    if not packages:
        pytest.skip("this host has no folder of another user's for pip")
    (packages / "uninstalled").mkdir()
    dev(f"test ! -e /{packages.relative_to(mirrors)}/uninstalled")


@pytest.mark.once
def test_guards_and_the_rules_of_home_hold(gh, dev):  # noqa: F811
    gh.write("~/.ssh/id_ed25519", "key")
    gh.write("~/.nvm/bin/tool", "host")
    assert_all_refused(dev, [
        "cat ~/.ssh/id_ed25519", "echo >~/outside/f", f"cat {gh.state}/audit.db",
        "echo >/usr/local/denied", "echo >/usr/local/asked",
        "mkdir /usr/local/other && mv /usr/local/other /usr/local/parent",
        "ln -s ~/.ssh /usr/link && cat /usr/link/id_ed25519",
        "rm -r ~/.nvm/bin && ln -s ~/outside ~/.nvm/bin && echo >~/.nvm/bin/f",
    ], rules=["deny write /usr/local/denied", "ask write /usr/local/asked",
              "ask write /usr/local/parent/child"])
    assert gh.path("~/.nvm/bin/tool").read_text() == "host"
    assert list(gh.outside.iterdir()) == []


@pytest.mark.systems
def test_a_policy_line_names_it_and_exec_joins_it(gh, dev):  # noqa: F811
    gh.write("~/.config/gatehouse/mine.policy", "system dev\n")
    run = gh.start("echo joined >/usr/local/mark; echo ready; read line", stdin=-1)
    assert run.stdout.readline() == "ready\n"
    assert gh.cli("exec", "last", "--", "cat", "/usr/local/mark").stdout == "joined\n"
    run.stdin.write("\n")
    gh.finish(run)
    assert "no system" in gh.run("true", flags=["--system", "other"], status=125).stderr
    assert "--reads walled" in gh.run("true", flags=["--reads", "walled"], status=125).stderr


@pytest.mark.once
def test_flat_isolation_refuses_it_and_doctor_tells(gh, dev):  # noqa: F811
    def systems_check(*start):
        rows = map(json.loads, gh.native(*start, "doctor", "--json").stdout.splitlines())
        return next(row["state"] for row in rows if row["check"] == "systems")

    confined = [harness.SOURCE / "tests/system/confine", harness.BINARY]
    for start in ([harness.BINARY, "run", "--isolation", "flat"], [*confined, "run"]):
        done = gh.native(*start, *SYSTEM, "--", "touch", "ran", status=125)
        assert "a system needs namespaces" in done.stderr and not gh.path("ran").exists()
    assert (systems_check(harness.BINARY), systems_check(*confined)) == ("ok", "limited")
