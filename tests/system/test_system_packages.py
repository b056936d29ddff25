"""Package managers in a system, over the host and over an image."""

import json
import os
import shutil
import socket
import time
import zipfile
from pathlib import Path

import pytest

import harness
import images
from host_system import SYSTEM, dev  # noqa: F401 (a fixture)
from images import AptRepository, debian_image  # noqa: F401 (a fixture)
from web_server import HOST, WebServer, make_certificates

pytestmark = [pytest.mark.systems, pytest.mark.only("namespaces")]

ADDS_A_USER = "#!/bin/sh\nset -e\nuseradd --system --user-group daemon1\n" \
    "install -d -o daemon1 -m 750 /var/lib/daemon1\nchmod u+s /usr/bin/daemon1\n"
# As Exim's set-up does.
CHECKS_OWNERS = "#!/bin/sh\nset -e\necho >/etc/mailer.conf\n" \
    'test "$(stat -c %U:%G /etc /etc/mailer.conf /usr/bin/mailer | sort -u)" = root:root\n'


def script(text):
    return f"#!/bin/sh\necho {text}\n"


def use(repository):
    """The commands that make it apt's only source."""
    return f"""
        sudo rm -rf /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*prox*
        echo '{repository.source}' | sudo tee /etc/apt/sources.list >/dev/null
        sudo apt-get -qq update
        """


@pytest.fixture(params=["host", "image"])
def debian(request, gh):
    """As the fixture `dev`, over either base."""
    if request.param == "host":
        return request.getfixturevalue("dev")
    gh.cli("system", "create", "dev", "--from", request.getfixturevalue("debian_image"),
           timeout=240)
    return lambda text, **options: gh.run(f"set -e\n{text}", flags=SYSTEM, **options)


def test_apt_installs_upgrades_and_removes_unasked(gh, debian):
    status = Path("/var/lib/dpkg/status").read_bytes()
    with AptRepository(gh) as apt:
        apt.add("daemon1", {"usr/bin/daemon1": script("serving"), "DEBIAN/postinst": ADDS_A_USER})
        apt.add("mailer", {"usr/bin/mailer": script("mailing"), "DEBIAN/postinst": CHECKS_OWNERS})
        apt.add("hostname", {"bin/hostname": script("upgraded")}, version="99")
        debian(f"""{use(apt)}
            sudo apt-get -y install daemon1 mailer hostname
            sudo dpkg --force-all --purge gzip
            test -z "$(sudo dpkg --audit)" """, rules=apt.rules, timeout=240)
    done = debian("""daemon1; hostname; id -gn daemon1; test ! -e /bin/gzip
                     dpkg-query -Wf '${Version}\n' hostname""")
    assert done.stdout.split() == ["serving", "upgraded", "daemon1", "99"]
    assert gh.asked() == []
    assert Path("/var/lib/dpkg/status").read_bytes() == status and shutil.which("gzip")
    assert gh.native("hostname").stdout.strip() == socket.gethostname()


def wheel(gh, name):
    path = gh.path(f"{name}-1.0-py3-none-any.whl")
    info = f"{name}-1.0.dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}.py", f"def main():\n    print('{name}')\n")
        archive.writestr(f"{name}-1.0.data/data/share/{name}/notes", "")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
        archive.writestr(f"{info}/RECORD", "")
    return f"--no-index --disable-pip-version-check {path}"


def npm_package(gh, name):
    gh.write(f"{name}/package.json", json.dumps({"name": name, "version": "1.0.0", "bin": "cli"}))
    gh.write(f"{name}/cli", script(name), 0o755)
    gh.native("tar", "czf", f"{name}.tgz", name)
    return f"--offline --no-audit ./{name}.tgz"


def home_but_for_gatehouse(gh):
    return {path: path.is_file() and path.read_bytes() for path in gh.home.rglob("*")
            if not {"gatehouse", "project", ".cache"} & set(path.relative_to(gh.home).parts)}


def test_pip_npm_and_make_install_into_the_system(gh, dev):  # noqa: F811
    site = gh.native(harness.PYTHON, "-c", "import site; print(site.USER_SITE)").stdout.strip()
    gh.write(f"{site}/from_home.py", "print('from_home')\n")
    gh.write("Makefile", "install:\n\tinstall -D made /usr/local/bin/made\n")
    gh.write("made", script("made"))
    before = home_but_for_gatehouse(gh)
    pip = f"{harness.PYTHON} -m pip -q install"
    dev(f"""{pip} {wheel(gh, 'plain')}; sudo {pip} {wheel(gh, 'as_root')}
            {pip} --user {wheel(gh, 'users')}
            npm i -g {npm_package(gh, 'global')}; sudo npm i -g {npm_package(gh, 'roots')}
            make -s install""", timeout=240)
    assert home_but_for_gatehouse(gh) == before
    gh.write("~/.npmrc", "prefix = ~/.npm-global\r\n")
    before = home_but_for_gatehouse(gh)
    dev(f"npm i -g {npm_package(gh, 'prefixed')}")
    names = ["plain", "as_root", "users", "global", "roots", "made", "prefixed"]
    done = dev(f"{'; '.join(names)}; {harness.PYTHON} -m from_home")
    assert done.stdout.split() == [*names, "from_home"]
    assert gh.asked() == [] and home_but_for_gatehouse(gh) == before


def test_a_toolchain_in_home_is_changed_only_in_the_system(gh, dev):  # noqa: F811
    node, python = gh.path("~/.nvm/versions/node/v1/bin"), gh.path("~/envs/tools")
    node.mkdir(parents=True)
    shutil.copy(shutil.which("node", path=gh.env["PATH"]), node)
    gh.native(harness.PYTHON, "-m", "venv", "--without-pip", "--system-site-packages", python)
    gh.env["PATH"] = f"{node}:{python}/bin:{gh.env['PATH']}"
    before = home_but_for_gatehouse(gh)
    dev(f"npm i -g {npm_package(gh, 'tool')}; python3 -m pip -q install {wheel(gh, 'linter')}")
    assert dev("command -v tool; command -v linter; tool; linter").stdout.split() == \
        [f"{node}/tool", f"{python}/bin/linter", "tool", "linter"]
    assert gh.asked() == [] and home_but_for_gatehouse(gh) == before


class OwnHost:
    """A host whose packages the test can change: its /opt, /var/mail, /etc/passwd and dpkg's and
    apt's folders are the test's, in a namespace around each command."""

    FOLDERS = ["/opt", "/var/mail", "/var/lib/dpkg", "/var/lib/apt", "/var/cache/apt"]

    def __init__(self, gh):
        self.gh, self.root = gh, gh.root / "host"
        for folder in [*self.FOLDERS, "/var/lib/dpkg/updates", "/var/lib/dpkg/info"]:
            (self.root / folder[1:]).mkdir(parents=True)
        (self.root / "var/lib/dpkg/status").touch()
        self.passwd = gh.write(self.root / "etc/passwd", Path("/etc/passwd").read_text())
        binds = "".join(f"mount --bind {self.root}{each} {each}; "
                        for each in [*self.FOLDERS, "/etc/passwd"])
        self.enter = ["unshare", "--map-root-user", "--mount", "sh", "-ec", f'{binds}"$@"', "-"]

    def cli(self, *arguments, **options):
        return self.gh.native(*self.enter, harness.BINARY, *arguments, timeout=240, **options)

    def dpkg(self, *arguments):
        self.gh.native(*self.enter, "dpkg", "--log=/dev/null", *arguments,
                       env={"PATH": images.PATH})

    def run(self, *command, rules=(), **options):
        lines = [word for rule in rules for word in ("--rule", rule)]
        return self.cli("run", *SYSTEM, "--on-ask", "deny", *lines, "--", *command, **options)

    def shell(self, text, **options):
        return self.run("sh", "-ec", text, **options)


def test_a_change_of_the_hosts_packages_is_merged_or_repaired(gh):
    host = OwnHost(gh)
    with AptRepository(gh) as apt:
        def add(name, version):
            apt.add(name, {f"opt/{name}/v{version}": script(name)}, version)
            return apt.folder / f"{name}_{version}.deb"

        def listing():
            return host.shell("dpkg-query -Wf '${Package}=${Version} '; cd /opt; echo */*")

        host.dpkg("-i", add("shared", "1"), add("other", "1"))
        host.cli("system", "create", "dev")
        host.dpkg("-i", add("other", "2"))
        assert listing().stderr == ""

        add("mine", "1")
        add("shared", "2")
        host.shell(f"{use(apt)} sudo apt-get -y install mine shared", rules=apt.rules)
        host.dpkg("-i", add("other", "3"), add("new", "1"))
        done = listing()
        assert "2 packages have changed on the host" in done.stderr
        assert done.stdout == "mine=1 new=1 other=3 shared=2 mine/v1 new/v1 other/v3 shared/v2\n"
        assert listing().stdout == done.stdout  # from the cached merge
        host.shell("sudo dpkg -r new")
        assert listing().stderr == ""

        host.dpkg("-i", add("shared", "3"))
        refusal = host.shell("touch ran", status=125).stderr
        assert "shared is 2 in the system and 3 on the host" in refusal
        assert "run --system dev -- gatehouse-repair" in refusal and not gh.path("ran").exists()
        assert json.loads(host.cli("system", "list", "--json").stdout)["host_packages"] == "clashes"
        assert "not reinstalled" in host.run("gatehouse-repair", "true", status=1).stderr
        host.shell("touch ran", status=125)
        host.run("gatehouse-repair", rules=apt.rules)
        host.cli("undo", "last")
        host.shell("touch ran", status=125)
        host.run("gatehouse-repair", rules=apt.rules)
    done = listing()
    assert done.stdout == "mine=1 other=3 shared=3 mine/v1 other/v3 shared/v3\n"
    assert done.stderr == "" and gh.asked() == []


def test_a_system_keeps_up_with_the_hosts_accounts_and_hides_no_file_that_dpkg_lists(gh):
    host = OwnHost(gh)
    with AptRepository(gh) as apt:
        for name in ("tool", "server", "later"):
            apt.add(name, {f"opt/{name}/run": script(name)}, "1")
    tool, server, later = (shutil.copy(apt.folder / f"{name}_1.deb", gh.project)
                           for name in ("tool", "server", "later"))
    host.cli("system", "create", "dev")
    host.shell("echo mine:x:901:901::/:/bin/sh >>/etc/passwd")
    with host.passwd.open("a") as passwd:
        passwd.write("hosts:x:902:902::/:/bin/sh\n")
    both = "id -u mine; id -u hosts"
    assert host.shell(f"{both}; sudo dpkg -i {tool} >&2").stdout == "901\n902\n"

    host.shell("sudo dpkg --purge tool")
    host.dpkg("-i", tool, server)
    host.shell(f"sudo dpkg -i {later}")
    done = host.shell(f"{both}; dpkg-query -Wf '${{Package}} '; cd /opt; echo */run")
    assert done.stdout == "901\n902\nlater server later/run server/run\n"


class RpmHost(OwnHost):
    FOLDERS = ["/var/lib"]


def test_a_list_that_cannot_be_merged_gets_a_warning(gh):
    host = RpmHost(gh)
    shutil.rmtree(host.root / "var/lib/dpkg")
    database = gh.write(host.root / "var/lib/rpm/rpmdb.sqlite", "host\n")
    host.cli("system", "create", "dev")
    host.shell("echo system >>/var/lib/rpm/rpmdb.sqlite")
    assert host.shell("true").stderr == ""
    os.utime(database, (0, time.time() + 1))
    assert "the host's packages have changed" in host.shell("true").stderr
    assert json.loads(host.cli("system", "list", "--json").stdout)["host_packages"] == "unmerged"


def test_home_and_gatehouses_folders_may_lie_in_the_systems_trees(gh):
    host = OwnHost(gh)
    gh.write(host.root / "var/mail/someone", "a letter")
    gh.write(host.root / "opt/home/.ssh/id_rsa", "key")
    gh.write(host.root / "opt/home/notes", "notes")
    gh.write(host.root / "opt/work/.env", "KEY=value")
    gh.env.update(HOME="/opt/home", XDG_STATE_HOME="/opt/state")
    host.cli("system", "create", "dev", "--workspace", "/opt/work")
    attempts = ["cat /var/mail/someone", "touch /var/mail/someone", "cat ~/.ssh/id_rsa",
                "cat ~/notes", "echo >~/new", "cat /opt/work/.env", "echo >/opt/state/gatehouse/x",
                "cat /opt/state/gatehouse/audit.db"]
    text = "".join(f"if ({each}); then echo '{each}'; fi\n" for each in attempts)
    done = host.cli("run", *SYSTEM, "--workspace", "/opt/work", "--on-ask", "deny", "--", "sh",
                    "-c", f"{text} ! mv /opt/state /opt/moved && echo >result && echo >/opt/own")
    assert done.stdout == "" and harness.denials(done) == len(attempts), done.stderr
    assert sorted(os.listdir(host.root / "opt")) == ["home", "state", "work"]
    assert (host.root / "opt/work/result").exists()


def test_an_image_knows_the_user_and_finds_hosts(gh, debian_image):  # noqa: F811
    gh.cli("system", "create", "dev", "--from", debian_image, timeout=240)
    gh.path("~/.nvm").mkdir()
    done = gh.run("""id -un; getent passwd "$(id -u)" | cut -d: -f6; pwd; cat /etc/image-release
                     getent hosts db.example.com localhost | wc -l; getent passwd daemon >/dev/null
                     """, flags=SYSTEM, rules=["allow connect db.example.com"])
    assert done.stdout.splitlines() == [gh.native("id", "-un").stdout.strip(), str(gh.home),
                                        str(gh.project), "built by the tests", "2"]
    assert done.stderr == ""


def test_tls_is_inspected_in_an_image_with_no_certificates(gh, debian_image):  # noqa: F811
    gh.cli("system", "create", "dev", "--from", debian_image, timeout=240)
    make_certificates(gh.root)
    gh.env.update(SSL_CERT_FILE=str(gh.root / "ca.pem"), SSL_CERT_DIR="/nonexistent")
    with WebServer(gh.root) as web:
        fetch = f"/usr/lib/apt/apt-helper download-file https://{HOST}:{web.port}"
        gh.run(f"{fetch}/echo got && ! {fetch}/large other", flags=SYSTEM,
               rules=[f"host {HOST} 127.0.0.1", f"allow connect {HOST}:{web.port}",
                      f"deny http GET {HOST}/large"])
    assert gh.path("got").stat().st_size
    assert {(event["verdict"], event["target"].rsplit("/")[-1]) for event in gh.log()
            if event.get("kind") == "http"} == {("allow", "echo"), ("deny", "large")}


def test_an_images_symlinks_divert_no_mount(gh):
    traps = [images.symlink(name, gh.outside) for name in
             ("proc", "run", "var", "mnt", "home", "root", "etc/passwd", "etc/resolv.conf")]
    layout = images.write_layout(gh.root / "image", [images.shell_layer(), images.layer(traps)])
    gh.cli("system", "create", "dev", "--from", layout)
    done = gh.run("echo >result; echo >/var/tmp/x; echo >/run/x; id -un; cat /etc/resolv.conf",
                  flags=SYSTEM)
    assert "nameserver" in done.stdout and gh.path("result").exists()
    assert list(gh.outside.iterdir()) == []
