"""Container images, a registry and an apt repository, all made here with no network.

Run as a program, it writes the Debian image to the folder that is named. The tests use such a
folder if GATEHOUSE_IMAGE names one, and otherwise build the image once."""

import contextlib
import functools
import hashlib
import http.server
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import pytest

OCI = "application/vnd.oci.image."
PATH = "/opt/image/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]


def entry(name, content=b"", **fields):
    """A member of a layer. The fields are those of tarfile.TarInfo."""
    info = tarfile.TarInfo(name)
    info.size = len(content)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def folder(name, mode=0o755):
    return entry(name, type=tarfile.DIRTYPE, mode=mode)


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=str(target))


def layer(entries):
    """The bytes of a tar file, with the names exactly as given."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for info, content in entries:
            tar.addfile(info, io.BytesIO(content))
    return out.getvalue()


def write_layout(place, layers, config=None, tag="latest", architecture=ARCHITECTURE):
    """Adds an image to an OCI layout. config has such keys as Env and Labels."""
    blobs = place / "blobs/sha256"
    blobs.mkdir(parents=True, exist_ok=True)

    def blob(kind, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(content).hexdigest()
        (blobs / digest).write_bytes(content)
        return {"mediaType": OCI + kind, "digest": f"sha256:{digest}", "size": len(content)}

    stored = [blob("layer.v1.tar", content) for content in layers]
    described = blob("config.v1+json", {
        "architecture": architecture, "os": "linux", "config": config or {},
        "history": [{"created": "2020-01-01T00:00:00Z"} for _ in stored],
        "rootfs": {"type": "layers", "diff_ids": [each["digest"] for each in stored]}})
    manifest = blob("manifest.v1+json", {"schemaVersion": 2, "config": described, "layers": stored,
                                         "mediaType": OCI + "manifest.v1+json"})
    index = place / "index.json"
    others = json.loads(index.read_text())["manifests"] if index.exists() else []
    manifest["annotations"] = {"org.opencontainers.image.ref.name": tag}
    index.write_text(json.dumps({"schemaVersion": 2, "manifests": [*others, manifest]}))
    (place / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return place


def host_entry(path):
    """A file of this machine as a member, under the real path of its folder."""
    name = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))[1:]
    if os.path.islink(path):
        return symlink(name, os.readlink(path))
    status = os.stat(path)
    if os.path.isdir(path):
        return folder(name, status.st_mode & 0o7777)
    return entry(name, Path(path).read_bytes(), mode=status.st_mode & 0o7777,
                 mtime=int(status.st_mtime))


def with_folders(entries):
    """Each name once, after the folders that lead to it."""
    named = {info.name: (info, content) for info, content in entries}
    for name in list(named):
        for parent in map(str, Path(name).parents[:-1]):
            named.setdefault(parent, folder(parent))
    return [named[name] for name in sorted(named)]


def usr_links():
    return [host_entry(path) for path in ("/bin", "/sbin", "/lib", "/lib64")
            if os.path.islink(path)]


@functools.cache
def shell_layer():
    """A small system: this machine's sh, a few tools and their libraries."""
    programs = [f"/bin/{name}" for name in ("sh", "cat", "env", "ls", "mkdir", "sleep", "id")]
    listing = subprocess.check_output(["ldd", *programs], text=True)
    entries = usr_links() + [folder("etc"), folder("tmp", 0o1777)]
    for path in {*programs, *re.findall(r"(/\S+) \(0x", listing)}:
        name = host_entry(path)[0].name
        entries.append(entry(name, Path(path).read_bytes(), mode=0o755))
    return layer(with_folders(entries))


def base_packages():
    """The paragraphs of dpkg's status for the essential packages, apt, and all that they need."""
    installed, providers = {}, {}
    for paragraph in Path("/var/lib/dpkg/status").read_text().strip().split("\n\n"):
        fields = dict(re.findall(r"^(\S+): (.*)", paragraph, re.M))
        if fields["Status"].endswith(" installed") and \
                fields["Architecture"] in ("all", ARCHITECTURE):
            installed[fields["Package"]] = (fields, paragraph)
            for name in re.findall(r"(?:^|, )([^ ,]+)", fields.get("Provides", "")):
                providers.setdefault(name, fields["Package"])
    wanted = ["apt", "mawk", "passwd",
              *(name for name, (fields, _) in installed.items() if "Essential" in fields)]
    for name in wanted:
        fields = installed[name][0]
        for need in re.split(", ", f"{fields.get('Depends', '')}, {fields.get('Pre-Depends', '')}"):
            choices = re.findall(r"(?:^|\| )([^ :]+)", need)
            found = [choice for choice in choices if choice in installed] or \
                [providers[choice] for choice in choices if choice in providers]
            if found and not set(found) & set(wanted) and "awk" not in choices:
                wanted.append(found[0])
    return {name: installed[name][1] for name in sorted(set(wanted))}


def debian_layer():
    """A Debian system with dpkg and apt, from the files of this machine's installed packages."""
    packages = base_packages()
    paths = subprocess.check_output(["dpkg-query", "--listfiles", *packages], text=True).split("\n")
    paths += [str(path) for path in Path("/var/lib/dpkg/info").iterdir()
              if re.split(":", path.stem)[0] in packages or path.name == "format"]
    paths += ["/etc/ld.so.cache", "/var/lib/dpkg/triggers/ldconfig", "/etc/profile",
              *map(str, Path("/etc/pam.d").glob("common-*"))]
    unwanted = re.compile(r"/\.$|/usr/share/(doc|man|info|locale|lintian)/|/usr/lib/.*/gconv/")
    entries = [host_entry(path) for path in paths if path.startswith("/") and
               not unwanted.match(path) and (os.path.islink(path) or os.access(path, os.R_OK))]
    masters = Path("/usr/share/base-passwd")
    entries += [
        *usr_links(), symlink("usr/bin/awk", "mawk"), folder("tmp", 0o1777), folder("root", 0o700),
        *(folder(name) for name in (
            "opt", "home", "usr/local/bin", "var/lib/dpkg/updates", "var/lib/apt/lists/partial",
            "var/cache/apt/archives/partial")),
        entry("etc/passwd", (masters / "passwd.master").read_bytes()),
        entry("etc/group", (masters / "group.master").read_bytes()),
        entry("etc/nsswitch.conf", b"passwd: files\ngroup: files\nhosts: files dns\n"),
        entry("opt/image/bin/image-tool", b"#!/bin/sh\necho found on the image\\'s PATH\n",
              mode=0o755),
        entry("etc/image-release", b"built by the tests\n"),
        entry("var/lib/dpkg/status", "".join(f"{text}\n\n" for text in packages.values()).encode())]
    return layer(with_folders(entries))


def write_debian(place):
    return write_layout(place, [debian_layer()], {"Env": [f"PATH={PATH}", "IMAGE_NAME=debian"]})


@pytest.fixture(scope="session")
def debian_image(tmp_path_factory):
    """An OCI layout of the Debian image, tagged `latest`. Its apt has no sources."""
    made = os.environ.get("GATEHOUSE_IMAGE")
    return Path(made) if made else write_debian(tmp_path_factory.mktemp("debian"))


def only_tools(gh, *names):
    """Leaves the world's PATH just ~/tools, with these programs and tar, until the context that is
    returned ends. An engine keeps its images in the world. `docker` is podman under that name."""
    usual = gh.env["PATH"]
    shutil.rmtree(gh.home / "tools", ignore_errors=True)
    (gh.home / "tools").mkdir()
    for name in [*names, "tar", "newuidmap", "newgidmap"]:
        program = shutil.which("podman" if name == "docker" else name, path=usual)
        assert program or name not in names, f"{name} is not installed"
        if program:
            (gh.home / "tools" / name).symlink_to(program)
    settings = gh.write("~/storage.conf", f"""[storage]
driver = "vfs"
graphroot = "{gh.root}/engine"
runroot = "{gh.root}/run/engine"
""")
    gh.env.update(PATH=str(gh.home / "tools"), CONTAINERS_STORAGE_CONF=str(settings))

    def end():
        gh.env["PATH"] = usual
        # Rootless podman leaves a process that holds its namespaces.
        for holder in gh.root.glob("run/libpod/tmp/pause.pid"):
            os.kill(int(holder.read_text()), signal.SIGKILL)
            holder.unlink()

    context = contextlib.ExitStack()
    context.callback(end)
    return context


class Registry:
    """A registry on loopback, which the world's skopeo and podman may use without TLS."""

    def __init__(self, gh):
        self.gh = gh
        settings = gh.root / "registry.yml"
        settings.write_text(json.dumps({
            "version": "0.1", "log": {"accesslog": {"disabled": True}},
            "storage": {"filesystem": {"rootdirectory": str(gh.root / "registry")}},
            "http": {"addr": "127.0.0.1:0"}}))
        server = gh.spawn("docker-registry", "serve", settings, stdout=subprocess.DEVNULL)
        self.host = next(found[1] for line in server.stderr
                         if (found := re.search(r"listening on ([\d.:]+)", line)))
        threading.Thread(target=os.fdopen(os.dup(server.stderr.fileno())).read, daemon=True).start()
        gh.write("~/.config/containers/registries.conf",
                 f'[[registry]]\nlocation = "{self.host}"\ninsecure = true\n')

    def push(self, layout, name):
        """Returns the image's reference."""
        self.gh.native("skopeo", "copy", "--quiet", "--dest-compress-level=1", f"oci:{layout}",
                       f"docker://{self.host}/{name}", timeout=240)
        return f"{self.host}/{name}"


class QuietFiles(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


class AptRepository:
    """A flat, unsigned repository on loopback. `source` is its line for sources.list."""

    def __init__(self, gh):
        self.gh = gh
        self.folder = gh.root / "apt"
        self.folder.mkdir()
        handler = functools.partial(QuietFiles, directory=self.folder)
        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self.port = self.server.server_port
        self.source = f"deb [trusted=yes] http://apt.example.com:{self.port}/ ./"
        self.rules = ["host apt.example.com 127.0.0.1",
                      f"allow connect apt.example.com:{self.port}"]
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def add(self, name, files, version="1.0"):
        """files maps a path, such as usr/bin/hello or DEBIAN/postinst, to a script's text."""
        control = (f"Package: {name}\nVersion: {version}\nArchitecture: all\n"
                   "Maintainer: Test <test@example.com>\nDescription: for the tests\n")
        tree, package = self.gh.root / f"{name}_{version}", self.folder / f"{name}_{version}.deb"
        for path, text in {"DEBIAN/control": control, **files}.items():
            self.gh.write(tree / path, text, 0o755)
        self.gh.native("dpkg-deb", "--root-owner-group", "-Zgzip", "--build", tree, package)
        content = package.read_bytes()
        with open(self.folder / "Packages", "a") as index:
            index.write(f"{control}Filename: ./{package.name}\nSize: {len(content)}\n"
                        f"SHA256: {hashlib.sha256(content).hexdigest()}\n\n")

    def install_command(self, name):
        return (f"echo '{self.source}' | sudo tee /etc/apt/sources.list && sudo apt-get update && "
                f"sudo apt-get install -y {name}")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.server.shutdown()
        self.server.server_close()


if __name__ == "__main__":
    write_debian(Path(sys.argv[1]))
