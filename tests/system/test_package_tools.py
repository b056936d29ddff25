"""Package managers' stores and settings. The registry is a server of the test's own."""

import base64
import hashlib
import io
import json
import os
import shutil
import tarfile
import zipfile

import pytest

from harness import ISOLATION, denials
from network import Server, read_until

STORE = "~/.local/share/pnpm/store"


def need(gh, *tools):
    for tool in tools:
        found = shutil.which(tool) or pytest.skip(f"needs {tool}")
        gh.env["PATH"] = f"{os.path.dirname(found)}:{gh.env['PATH']}"
    return [f"allow read {os.path.dirname(os.path.dirname(os.path.realpath(found)))}"]


def tarball(name):
    files = {"package.json": json.dumps({"name": name, "version": "1.0.0"}),
             "index.js": f"module.exports = '{name}'\n"}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


class Registry(Server):
    """Has the packages a, b and c."""

    def __init__(self):
        super().__init__(self._handle)
        self.url = f"http://127.0.0.1:{self.port}/"
        self.files = {}
        for name in "abc":
            packed = self.files[f"/{name}.tgz"] = tarball(name)
            digest = base64.b64encode(hashlib.sha512(packed).digest()).decode()
            dist = {"tarball": f"{self.url}{name}.tgz", "integrity": f"sha512-{digest}"}
            self.files[f"/{name}"] = json.dumps({
                "name": name, "dist-tags": {"latest": "1.0.0"},
                "time": {"1.0.0": "2020-01-01T00:00:00Z"},
                "versions": {"1.0.0": {"name": name, "version": "1.0.0", "dist": dist}}}).encode()

    def _handle(self, stream):
        body = self.files.get(read_until(stream, b"\r\n\r\n").split()[1].decode(), b"")
        stream.sendall(b"HTTP/1.1 %d X\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s"
                       % (200 if body else 404, len(body), body))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.heavy
@pytest.mark.parametrize("settings", [{}, {"PNPM_HOME": "~/tools/pnpm"}], ids=["plain", "moved"])
def test_pnpm_installs_on_both_sides_and_leaves_the_users_store_alone(gh, settings):
    rules = need(gh, "node", "pnpm")
    gh.env.update({name: str(gh.path(value)) for name, value in settings.items()})
    store = gh.path("~/tools/pnpm/store" if settings else STORE)
    with Registry() as registry:
        gh.write("package.json", "{}")
        gh.write(".npmrc", f"registry={registry.url}\n")
        gh.native("pnpm", "add", "a")
        before = contents(store)
        if ISOLATION == "flat":
            shutil.rmtree(gh.path("node_modules"))
        done = gh.run("pnpm add b && echo // >>node_modules/a/index.js",
                      rules=[*rules, f"allow connect localhost:{registry.port}"])
        assert before and contents(store) == before
        if ISOLATION == "flat":
            shutil.rmtree(gh.path("node_modules"))
        gh.native("pnpm", "add", "c")
    gh.native("node", "-e", "for (const name of 'abc') require(name)")
    assert gh.asked() == [] and "gatehouse:" not in done.stderr
    assert not list(gh.home.rglob(".pnpm-store"))


@pytest.mark.only("namespaces")
@pytest.mark.parametrize("files, store", [
    ({}, STORE),
    ({"~/.npmrc": "\ufeffstore-dir = ~/my store \r\n"}, "~/my store"),
    ({"~/.config/pnpm/config.yaml": "storeDir: '${HOME}/kept' # here\n"}, "~/kept"),
])
def test_pnpms_store_is_the_projects_own_at_the_users_path(gh, files, store):
    for name, text in files.items():
        gh.write(name, text)
    users = gh.write(f"{store}/users", "mine").parent
    done = gh.run('cd "$pnpm_config_store_dir"; pwd; ls; touch runs; cat ~/.config/pnpm/rc')
    assert done.stdout == f"{users}\n\nstore-dir={users}\n"
    assert os.listdir(users) == ["users"] and gh.asked() == []


def test_a_home_without_pnpm_gets_no_folder_for_it(gh):
    gh.run('mkdir -p "$pnpm_config_store_dir"')
    assert not gh.path("~/.local/share/pnpm").exists() and not gh.path("~/.config/pnpm").exists()


def test_pnpms_check_for_updates_asks_nothing(gh):
    gh.run("mkdir -p ~/.local/state/pnpm; echo {} >~/.local/state/pnpm/pnpm-state.json; true")
    assert not gh.asked()


def test_pnpms_settings_are_shown_only_without_a_credential(gh):
    gh.write("~/.config/pnpm/rc", "fund=false\n")
    assert gh.run("cat ~/.config/pnpm/rc").stdout.startswith("fund=false\n\nstore-dir=/")
    gh.write("~/.config/pnpm/rc", "//example.com/:_authToken=made-up\n")
    done = gh.run("echo $npm_config_store_dir; cat ~/.config/pnpm/rc", status=None)
    assert done.stdout.startswith("/") and "made-up" not in done.stdout


def install(gh, name, text="original\n"):
    """Links a file from the user's store, as pnpm does."""
    digest = hashlib.sha512(text.encode()).hexdigest()
    stored = gh.write(f"{STORE}/v10/files/{digest[:2]}/{digest[2:]}-exec", text, 0o755)
    gh.path(name).parent.mkdir(parents=True)
    os.link(stored, gh.path(name))
    return stored


@pytest.mark.parametrize("script, name, text", [
    ("echo more >>node_modules/a/f", "node_modules/a/f", "original\nmore\n"),
    ("echo new >node_modules/a/f", "node_modules/a/f", "new\n"),
    ("perl -e 'truncate \"node_modules/a/f\", 4'", "node_modules/a/f", "orig"),
    ("mv node_modules old; echo new >old/a/f", "old/a/f", "new\n"),
    ("ln node_modules/a/f twin; echo new >twin", "twin", "new\n"),
])
def test_a_write_to_an_installed_file_leaves_the_store_alone(gh, script, name, text):
    stored = install(gh, "node_modules/a/f")
    gh.run(script)
    assert (stored.read_text(), gh.path(name).read_text()) == ("original\n", text)
    assert gh.path(name).stat().st_mode & 0o777 == 0o755
    gh.cli("undo", "last")
    assert gh.path("node_modules/a/f").read_text() == stored.read_text() == "original\n"


@pytest.mark.parametrize("step", ["rm node_modules/a/f", "chmod a-w node_modules/a"])
def test_a_stores_file_that_cannot_be_copied_is_not_written(gh, step):
    stored = install(gh, "node_modules/a/f")
    done = gh.run(f"exec 3<node_modules/a/f; {step}; echo new >/proc/self/fd/3", status=2)
    assert denials(done) == 1 and stored.read_text() == "original\n"


@pytest.mark.parametrize("script", [
    "echo new >.venv/site-packages/a.py",
    "mv .venv/site-packages/a.py b.py; echo new >b.py",
    "mv .venv/site-packages moved; ln moved/a.py twin; echo new >twin",
    "mv .venv/site-packages/a.py ~/data; echo new >~/data/a.py",
    "echo new >.venv/bin/tool",
    "chmod 700 .venv/site-packages/a.py .venv/bin/tool",
])
def test_no_change_reaches_a_cache_through_a_hard_link(gh, script):
    cached = [gh.write(f"~/outside/{name}", "old\n", 0o644) for name in ("a.py", "tool")]
    for file, folder in zip(cached, ("site-packages", "bin")):
        os.link(file, gh.write(f".venv/{folder}/x").with_name(file.name))
    gh.path("~/data").mkdir()
    gh.run(script, rules=["allow write ~/data"])
    assert [(f.read_text(), f.stat().st_mode & 0o777) for f in cached] == [("old\n", 0o644)] * 2


def test_hard_links_within_the_workspace_are_kept_and_a_copy_is_announced(gh):
    os.link(gh.write("a/one", "old\n"), gh.write("b/c/x").with_name("two"))
    os.link(gh.write("~/outside/backup", "old\n"), gh.path("saved"))
    done = gh.run("echo new | tee a/one saved")
    texts = [gh.path(name).read_text() for name in ("b/c/two", "saved", "~/outside/backup")]
    assert texts == ["new\n", "new\n", "old\n"]
    assert done.stderr.count("separate copy") == 1 and "saved was a hard link" in done.stderr


@pytest.mark.heavy
def test_uvx_asks_nothing_on_its_first_run_or_its_second(gh):
    need(gh, "uvx")
    with zipfile.ZipFile(gh.path("hello-1-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("hello.py", "def main(): print('hello')")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: hello\nVersion: 1\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\nhello = hello:main\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"hello-1.dist-info/{name}", text)
    for _ in range(2):
        assert gh.run("uvx --offline --no-index --find-links . hello").stdout == "hello\n"
    assert gh.asked() == []


@pytest.mark.heavy
def test_npm_has_no_setting_to_warn_of(gh):
    need(gh, "npm")
    gh.write("pnpm-lock.yaml")
    assert gh.run("npm config get fund").stderr == ""
