"""The sudo of a system, and gatehouse's other programs there."""

import os

import pytest

import bare_image
from harness import PYTHON, denials
from host_system import SYSTEM, dev  # noqa: F401 (a fixture)
from test_browser import URL, allow_next, opened  # noqa: F401 (a fixture)

pytestmark = pytest.mark.only("namespaces")

ME = str(os.getuid())
# Files are the real user's, so a program that any other user starts is told that id.
OTHER = ME if os.getuid() else "1"

OPTIONS = {
    "sudo id -u; /usr/bin/sudo id -g; sudo id -G; id -u": f"0 0 0 {ME}",
    "sudo sh -c 'echo $HOME $USER $LOGNAME $SUDO_UID'": f"/root root root {ME}",
    "sudo sudo printenv SUDO_UID SUDO_COMMAND": f"{ME} printenv SUDO_UID SUDO_COMMAND",
    "test $(sudo -E printenv HOME) = $HOME; sudo -EH printenv HOME": "/root",
    "echo kept | sudo -n -S -p prompt -k cat": "kept",
    "sudo A=1 -n B='2 3' -- printenv A B": "1 2 3",
    "sudo -u daemon sh -c 'echo $USER; id -u'": f"daemon {OTHER}",
    "sudo -u '#0' -g daemon id -g": "1",
    "A=1 sudo -s echo '$A' 'a;b' \"it's\"; echo id -u | sudo -s": "1 a;b it's 0",
    "sudo -i pwd; sudo -D /usr pwd": "/root /usr",
    "sudo -v; sudo -k; sudo -K; sudo -l | grep -c NOPASSWD; sudo -l /bin/ls -l": "1 /bin/ls -l",
    "sudo sh -c 'exit 7' || echo $?": "7",
    "sudo missing 2>&1 || echo $?": "sudo: missing: command not found 1",
    "sudo -u missing id 2>&1 || echo $?": "sudo: unknown user missing 1",
    "sudo 2>/dev/null || echo $?; sudo -Z id 2>/dev/null || echo $?": "1 1",
    # The ids outlast a parent's end, and an attempt to reset every limit.
    "sudo sh -c '(setsid sh -c \"ulimit -m unlimited; id -u\" &) | cat'": "0",
    "sudo su daemon -s /bin/sh -c 'echo $USER'; sudo -b id -u | cat": "daemon 0",
    "sudo setpriv --reuid daemon --regid daemon --init-groups id -u": OTHER,
    "sudo install -o daemon -g daemon -m 6755 /bin/true /usr/bin/made; stat -c %a /usr/bin/made":
        "755",
    # Root ignores modes, but only in the system.
    "install -m 444 /dev/null /etc/r; sudo test -w /etc/r; sudo sh -c 'echo a >/etc/r'; cat /etc/r":
        "a",
    "mkdir -p /opt/r/s; : >/opt/r/s/f; chmod -R a-w /opt/r; sudo rm -r /opt/r && echo gone": "gone",
    "chmod 444 /etc/r; tee /etc/r 2>/dev/null </dev/null || stat -c %a /etc/r": "444",
    "install -m 444 /dev/null r; sudo tee r 2>/dev/null </dev/null || stat -c %a r; rm -f r": "444",
    "sudo chown -R daemon: /etc/passwd .; sudo git status --short && echo trusted": "trusted",
}

IDS = """
import os
def refused(call, *ids):
    try:
        call(*ids)
    except PermissionError:
        return True
assert os.getresuid() == os.getresgid() == (0, 0, 0)
os.setxattr("/usr/bin/made", "security.capability", bytes(20))
os.seteuid(5)
assert os.getresuid() == (0, 5, 0) and refused(os.setgroups, []) and refused(os.setuid, 6)
os.seteuid(0)
os.setgroups([7])
os.setgid(7)
os.setreuid(8, 8)
assert (os.getresuid(), os.getresgid(), os.getgroups()) == ((8, 8, 8), (7, 7, 7), [7])
assert refused(os.setuid, 0) and refused(os.setegid, 0)
os.chown("/usr/bin/made", 8, 7)
print("dropped")
"""


def test_options_and_ids(gh, dev):  # noqa: F811
    gh.write("~/ids.py", IDS)
    rows = {**OPTIONS, f"sudo {PYTHON} -I {gh.path('~/ids.py')}": "dropped"}
    done = dev("\n".join(f"{script}\necho @" for script in rows), rules=["allow read ~/ids.py"])
    outputs = [" ".join(part.split()) for part in done.stdout.split("@")]
    assert dict(zip(rows, outputs)) == rows
    assert not gh.asked() and "never gains" not in done.stderr


# Prints a file's owner and group by each call, then by stat after giving up root.
OWNERS = r"""
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#define SHOW(call) (call) ? printf("failed ") : printf("%d:%d ", info.st_uid, info.st_gid)
int main(int argc, char **argv)
{
    struct stat info;
    SHOW(stat(argv[1], &info));
    SHOW(lstat(argv[1], &info));
    SHOW(fstat(open(argv[1], O_RDONLY), &info));
    SHOW(fstatat(AT_FDCWD, argv[1], &info, 0));
    SHOW(seteuid(1) || stat(argv[1], &info));
}
"""


@pytest.mark.systems
@pytest.mark.skipif(os.getuid() == 0, reason="root's files are root's without help")
def test_the_systems_files_are_roots_only_for_root(gh, dev):  # noqa: F811
    gh.write("owners.c", OWNERS)
    gh.write("bare.c", "void _start(void) {}")
    builds = {"glibc": "cc", "large": "cc -D_FILE_OFFSET_BITS=64", "musl": "musl-gcc",
              "asan": "cc -fsanitize=address", "static": "musl-gcc -static"}
    for name, compiler in builds.items():
        gh.native(*compiler.split(), "owners.c", "-o", name)
    gh.native("cc", "-nostdlib", "-pie", "-Wl,-z,now", "bare.c", "-o", "bare")
    mine = f"{ME}:{os.getgid()}"
    rows = {
        **{f"sudo LSAN_OPTIONS=detect_leaks=0 ./{name} /etc/made": f"0:0 0:0 0:0 0:0 {mine}"
           for name in ("glibc", "large", "musl", "asan")},
        "sudo ./static /etc/made": " ".join([mine] * 5),
        "sudo LD_TRACE_LOADED_OBJECTS=1 LD_BIND_NOW=1 LD_WARN=1 ./bare | grep -c undefined || :":
            "0",
        "sudo ./glibc /etc/missing": " ".join(["failed"] * 5),
        "sudo stat -c %u /etc/made /etc /usr/bin/env /run": "0 0 0 0",
        "touch /tmp/made; sudo stat -c %u . owners.c ~ /tmp/made /var/lib/server":
            " ".join([ME] * 5),
        "sudo find . -user root; sudo stat -c %u /run/workspace /run/workspace/": f"0 {ME}",
        "stat -c %u /etc/made; sudo sudo -u daemon stat -c %u /etc/made": f"{ME} {ME}",
        "sudo LD_PRELOAD=libm.so.6 sudo printenv LD_PRELOAD":
            "libm.so.6:/dev/shm/.gatehouse/sudo.so",
    }
    done = dev("sudo touch /etc/made; sudo install -d -o daemon -m 700 /var/lib/server\n" +
               "\n".join(f"{script}\necho @" for script in rows))
    outputs = [" ".join(part.split()) for part in done.stdout.split("@")]
    assert dict(zip(rows, outputs)) == rows
    assert "preload" not in done.stderr and not gh.asked()


@pytest.mark.systems
def test_rules_see_the_command_under_it(gh, dev):  # noqa: F811
    done = dev("sudo uname -r || sudo -i uname -r || sudo env uname -r || sudo uname -s",
               rules=["deny exec uname -r"])
    assert done.stdout == "Linux\n" and denials(done) == 3


@pytest.mark.once
def test_outside_a_system_it_points_to_one(gh):
    gh.write("bin/sudo", "#!/bin/sh\nexit 1\n", 0o755)
    assert "gatehouse system create" in gh.run("bin/sudo id", status=1).stderr


def ask_for_the_hosts_programs(gh, opened):  # noqa: F811
    """The system has an xdg-open and a uname of its own, which must not be the ones to run."""
    script = f"""set -e
        for name in uname xdg-open; do
            rm -f /usr/bin/$name
            printf '#!/bin/sh\\necho planted\\n' >/usr/bin/$name
            chmod +x /usr/bin/$name
        done
        sudo gatehouse outside -- uname -s
        xdg-open '{URL}'
        cd /usr/bin
        gatehouse outside -- ./uname || echo refused"""
    run = gh.start(script, rules=["outside ask"], flags=SYSTEM)
    request = allow_next(gh)
    assert request["program"].endswith("/bin/uname") and "written" not in request["warning"]
    assert run.stdout.readline() == "Linux\n"
    allow_next(gh)
    assert run.stdout.readline() == "refused\n"
    gh.finish(run)
    assert opened.read_text() == URL + "\n"


@pytest.mark.once
def test_what_runs_outside_is_the_hosts(gh, dev, opened):  # noqa: F811
    ask_for_the_hosts_programs(gh, opened)


@pytest.mark.systems
def test_all_of_them_work_in_an_image_with_no_libraries(gh, opened):  # noqa: F811
    bare_image.create(gh)
    done = gh.run("sudo id -u; /usr/bin/sudo -i id -un; test ! -e /lib64", flags=SYSTEM)
    assert done.stdout == "0\nroot\n"
    ask_for_the_hosts_programs(gh, opened)
