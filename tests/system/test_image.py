"""Systems that are made from images."""

import os
import shutil
import signal
import stat
import tarfile
from pathlib import Path

import pytest

import images
from harness import BINARY, PYTHON, until
from images import AptRepository, Registry, entry, folder, layer, shell_layer, symlink, write_layout
from network import Server, greet
from stand_in_agent import CLAUDE, KEY, install

pytestmark = pytest.mark.only("namespaces")
systems = pytest.mark.systems
debian_image = images.debian_image


def small_image(gh, name="image", entries=(), config=None, **options):
    marked = layer([entry("etc/name", name.encode()), *entries])
    return write_layout(gh.root / name, [shell_layer(), marked], config, **options)


def create(gh, source, name="dev", **options):
    return gh.cli("system", "create", name, "--from", source, **options)


def inside(gh, *command, name="dev", **options):
    return gh.run(*command, flags=["--system", name], **options)


def stored_files(gh):
    return [path for path in (gh.state / "systems").rglob("*") if not path.is_dir()]


def stored_tree(gh):
    [tree] = (gh.state / "systems").glob("**/base")
    return tree


def describe(folder):
    """All that a change to the files there would show in."""
    return {path: (status.st_mode, status.st_nlink, status.st_size, status.st_ctime_ns)
            for path in [folder, *folder.rglob("*")] for status in [path.lstat()]}


@pytest.mark.once
def test_what_is_missing_or_wrong_is_named(gh):
    layout = write_layout(gh.root / "image", [layer([])])
    images.only_tools(gh)
    assert "apt-get install skopeo umoci" in create(gh, "debian:12", status=1).stderr
    gh.write("~/tools/skopeo", "", 0o755)
    assert "podman or buildah; on Debian and Ubuntu, `sudo apt-get install umoci`" in \
        create(gh, layout, status=1).stderr
    for source, message in [("./none", "cannot read ./none"), ("none.tar", "cannot read none.tar"),
                            (gh.outside, "neither an OCI layout nor an archive"),
                            ("a b", "not the name of an image"),
                            ("dir:/etc", "not the name of an image")]:
        assert message in create(gh, source, status=1).stderr

    planted = gh.write("bin/podman", "#!/bin/sh\n: >ran\n", 0o755)
    done = create(gh, "debian", status=1, env={"PATH": str(planted.parent)})
    assert f"a run can write {planted}" in done.stderr
    gh.cli("system", "create", "dev", "--from", layout, "--devcontainer", status=2)
    assert not gh.json("system", "list") and not stored_files(gh)


@systems
@pytest.mark.parametrize("tools", [["skopeo", "umoci"], ["podman"], ["buildah"], ["docker"]],
                         ids="+".join)
def test_each_tool_takes_each_kind_of_source(gh, tools):
    """The docker here is podman under that name."""
    def copied(name, target, *options):
        layout = small_image(gh, name, config={"Env": [f"KIND={name}"]})
        gh.native("skopeo", "copy", *options, f"oci:{layout}", target)

    registry = Registry(gh)
    copied("saved", f"docker-archive:{gh.project}/saved.tar:example.com/saved:1")
    copied("packed", f"oci-archive:{gh.project}/packed.tar")
    copied("pulled", f"docker://{registry.host}/pulled:1", "--digestfile", gh.root / "digest")
    copied("zstd", f"docker://{registry.host}/zstd", "--dest-compress-format=zstd")
    both = small_image(gh, "tagged", config={"Env": ["KIND=tagged"]}, tag="second")
    write_layout(both, [shell_layer()], tag="first")
    sources = {
        "saved": "saved.tar", "packed": "./packed.tar",
        "pulled": f"{registry.host}/pulled:1@{(gh.root / 'digest').read_text()}",
        "zstd": f"docker://{registry.host}/zstd"}
    if tools != ["docker"]:
        sources["tagged"] = f"{both.rename(gh.outside / 'Odd: name')}:second"
        sources["layout"] = small_image(gh, "layout", config={"Env": ["KIND=layout"]})

    with images.only_tools(gh, *tools):
        for name, source in sources.items():
            create(gh, source, name)
        done = create(gh, f"{registry.host}/none", status=1)
        assert "manifest unknown" in done.stderr
        if tools != ["skopeo", "umoci"]:
            listing = ["containers"] if tools == ["buildah"] else ["ps", "--all"]
            assert not gh.native(*tools, *listing, "--quiet").stdout
    for name in sources:
        assert inside(gh, "cat /etc/name; echo :$KIND", name=name).stdout == f"{name}:{name}\n"
    assert len(gh.json("system", "list")) == len(sources)
    assert not list(gh.state.glob("systems/**/unpacking"))


@systems
@pytest.mark.parametrize("program", ["gzip", "zstd", "xz", "bzip2"])
def test_a_compressed_archive_is_read(gh, program):
    gh.native("skopeo", "copy", f"oci:{small_image(gh)}", "docker-archive:app.tar:app:1")
    gh.native("sh", "-c", f"{program} -1 <app.tar >app.tgz")
    create(gh, "app.tgz:app:1")
    assert inside(gh, "cat /etc/name").stdout == "image"
    os.truncate(gh.path("app.tgz"), 1000)
    assert f"{program} failed" in create(gh, "app.tgz", "cut", status=1).stderr
    assert not list(gh.state.glob("systems/**/archive.tar"))


@systems
def test_the_images_tools_are_used_and_not_the_hosts(gh):
    script = b"#!/bin/sh\necho $0\n"
    covered = f"{gh.home}/bin"
    done = create(gh, small_image(gh, config={
        "User": "1000:1000", "Env": [f"PATH=/bin:{covered}", "GOROOT=/go", "NVM_DIR=/nvm"]
    }, entries=[
        entry("etc/passwd", b"root:x:0:0::/root:/bin/sh\ndev:x:1000:1000::/users/dev:/bin/sh\n"),
        entry("users/dev/.cargo/bin/cargo", script, mode=0o755), entry(f"{covered[1:]}/tool"),
        entry("users/dev/.local/bin/uv", script, mode=0o755),
        *(folder(f"users/dev/{name}") for name in (".rustup", ".local/lib", ".nvm"))]))
    assert f"the image's {covered} cannot be used" in done.stderr
    names = "GOROOT NVM_DIR RUSTUP_HOME PYTHONUSERBASE JAVA_HOME LC_TIME CC CXX LANG".split()
    shown = inside(gh, "cargo; uv; echo " + " ".join(f"${{{name}-none}}" for name in names),
                   env=dict.fromkeys(names, "host"), rules=["env CXX=$CXX"]).stdout
    assert shown == ("/users/dev/.cargo/bin/cargo\n/users/dev/.local/bin/uv\n"
                     "/go /nvm /users/dev/.rustup /users/dev/.local none none none host C.UTF-8\n")


@systems
def test_the_environment_is_for_commands_and_not_for_the_agent(gh):
    odd = "a b\n'$HOME' ${X} ~ * \x1b[2J\\ # --by agent\nallow write /"
    tool = entry("opt/bin/tool", b"#!/bin/sh\necho tool\n", mode=0o755)
    create(gh, small_image(gh, entries=[tool], config={"Env": [
        "PATH=/opt/bin:/bin", f"ODD={odd}", "EMPTY=", "HOME=/root", "USERS=no", "PWD=/",
        "ANTHROPIC_BASE_URL=http://example.com", "ANTHROPIC_API_KEY=planted",
        "NODE_OPTIONS=--require=/planted", "PIPX_HOME=/opt/pipx", "LONG=" + "\x01" * 40000,
        "GATEHOUSE_X=1"]}))
    script = 'tool; echo "$ODD|${EMPTY-unset}|$HOME|$USERS|$NODE_OPTIONS|$PWD"; ' \
        'echo $PIPX_HOME ${#LONG} $GATEHOUSE_X'
    expected = (f"tool\n{odd}||{gh.home}|users|--require=/planted|{gh.project}\n"
                "/opt/pipx 40000\n")
    assert inside(gh, script, rules=["env USERS=users"]).stdout == expected

    install(gh, CLAUDE).write_text("""#!/bin/sh
echo "$ANTHROPIC_API_KEY|$ANTHROPIC_BASE_URL|$NODE_OPTIONS|$ODD"
/bin/sh -c "$SCRIPT"
true
""")
    done = inside(gh, "claude", "-p", rules=["env USERS=users SCRIPT"], env={"SCRIPT": script})
    assert done.stdout == f"{KEY}|||\n{expected}"
    assert "Permission denied" in inside(gh, ": >~/outside/made", status=2).stderr


def hostile_layers(gh):
    """Each case is an image's layers, aimed at ~/outside."""
    outside = str(gh.outside)
    climbing = "../" * 30 + outside[1:]
    return {
        "dots": [[entry(f"{climbing}/made"), entry(f"{outside}/kept", b"changed")]],
        "absolute-link": [[symlink("link", outside), entry("link/kept", b"changed")],
                          [entry("link/made"), folder("link/", 0o777)]],
        "relative-link": [[symlink("link", climbing)], [entry("link/kept", b"new", mode=0o777)]],
        "file-link": [[symlink("link", f"{outside}/kept")], [entry("link", b"new", mode=0o777)]],
        "hard-link": [[entry("link", type=tarfile.LNKTYPE, linkname=f"{climbing}/kept")]],
        "hard-link-by-link": [[symlink("way", outside),
                               entry("link", type=tarfile.LNKTYPE, linkname="way/kept")]],
        "whiteout": [[symlink("link", outside)],
                     [entry("link/.wh.kept"), entry("link/.wh..wh..opq"),
                      entry(f"{climbing}/.wh.kept")]],
        "whiteout-of-dots": [[entry(".wh..."), entry("etc/.wh...")]],
        "root-link": [[symlink(".", outside), entry("made")]],
        "mount-points": [[symlink(name, outside) for name in (
            "proc", "dev", "sys", "run", "var", "home", "mnt", "etc/passwd", "etc/hosts",
            "etc/resolv.conf", gh.home.parts[1])]],
    }


@systems
@pytest.mark.parametrize("tools", [["skopeo", "umoci"], ["podman"]], ids="+".join)
def test_nothing_in_an_image_lands_outside_it(gh, tools):
    gh.write("~/outside/kept", "the host's")
    before = describe(gh.outside)
    made = []
    for name, layers in hostile_layers(gh).items():
        layout = write_layout(gh.root / name, [shell_layer(), *map(layer, layers)])
        with images.only_tools(gh, *tools):
            done = create(gh, layout, name, status=None)
        assert done.returncode == 0 or "no system was made" in done.stderr
        if done.returncode == 0:
            made.append(name)
            inside(gh, ": >/link; : >/link/kept; : >/run/made", name=name, status=None)
        assert describe(gh.outside) == before, name
    assert "file-link" in made
    assert sorted(each["name"] for each in gh.json("system", "list")) == sorted(made)
    assert not list(gh.state.glob("systems/**/unpacking"))


@systems
def test_devices_privileges_and_overlay_attributes_are_removed(gh):
    attributes = {f"SCHILY.xattr.user.overlay.{name}": "y" for name in ("opaque", "redirect")}
    layout = small_image(gh, entries=[
        entry("disk", type=tarfile.BLKTYPE, devmajor=8), entry("whiteout", type=tarfile.CHRTYPE),
        entry("etc/group", type=tarfile.FIFOTYPE), entry("setuid", b"x", mode=0o6755, uid=7),
        entry("marked", type=tarfile.DIRTYPE, mode=0o2000, pax_headers=attributes),
        entry("marked/closed", b"inside", mode=0o4000), entry("etc/gone"),
        entry("twin", type=tarfile.LNKTYPE, linkname="setuid")])
    write_layout(gh.root / "whole", [shell_layer(), layer([entry("etc/gone")]),
                                     layer([entry("etc/.wh.gone")])])
    create(gh, layout)
    for path in stored_tree(gh).rglob("*"):
        mode = path.lstat().st_mode
        assert stat.S_IFMT(mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK), path
        assert not mode & 0o6000 and not os.listxattr(path, follow_symlinks=False), path
    assert inside(gh, "cat /marked/closed /twin").stdout == "insidex"
    create(gh, gh.root / "whole", "whole")
    assert "No such file" in inside(gh, "cat /etc/gone", name="whole", status=1).stderr


@systems
def test_a_faulty_unpacker_cannot_reach_the_host(gh):
    gh.write("~/outside/kept", "the host's")
    before = describe(gh.outside)
    with Server(greet) as server, images.only_tools(gh, "skopeo"):
        gh.write("~/tools/umoci", f"""#!{PYTHON} -SI
import errno, os, socket
kept = "{gh.outside}/kept"
for action in [lambda: open(kept), lambda: open(kept, "w"), lambda: os.chmod(kept, 0o777),
               lambda: os.utime(kept), lambda: os.unlink(kept), lambda: os.link(kept, "link"),
               lambda: open("../made", "w"), lambda: os.mknod("disk", 0o60000, 8 << 8),
               lambda: socket.create_connection(("127.0.0.1", {server.port})),
               lambda: open("own", "w")]:
    try:
        action()
        print("done", end=" ")
    except OSError as error:
        print(errno.errorcode[error.errno], end=" ")
raise SystemExit(1)
""", 0o755)
        done = create(gh, small_image(gh), status=1)
    assert "EACCES EROFS EROFS EROFS EROFS EXDEV EROFS EACCES ENETUNREACH done" in done.stderr
    assert describe(gh.outside) == before and not server.visits


@systems
def test_hostile_text_stays_text_and_bad_images_are_refused(gh):
    escape = "\x1b]0;title\x07"
    done = create(gh, small_image(gh, config={"Env": [f"{escape}=1", "A B=1", "NO_VALUE"]}))
    assert done.stderr.count("is left out") == 2 and "\x1b" not in done.stderr
    bad_link = entry(escape, type=tarfile.LNKTYPE, linkname=escape * 2)
    not_an_image = gh.path("files.tar")
    not_an_image.write_bytes(shell_layer())
    for source, message in [
            (small_image(gh, "other", architecture=f"s390x{escape}"), "is for linux/s390x"),
            (small_image(gh, "large", config={"Env": ["A=" + "x" * 50000]}), "48 KB"),
            (small_image(gh, "many", config={"Env": ["A=1"] * 1001}), "1000 variables"),
            (small_image(gh, "link", [bad_link]), "umoci failed"),
            (write_layout(gh.root / "empty", []), "has no files"),
            (gh.write("text.tar", "text" * 1000), "no tar file"),
            (not_an_image, "no archive from `docker save`")]:
        done = create(gh, source, "bad", status=1)
        assert message in done.stderr and "\x1b" not in done.stderr
    assert [each["name"] for each in gh.json("system", "list")] == ["dev"]


@systems
@pytest.mark.parametrize("entries, message", [
    ([entry("large", bytes(64 << 20))], "would leave less than 3.1M"),
    ([entry(f"file{number}") for number in range(3000)], "too many files")], ids=["bytes", "files"])
def test_an_image_that_does_not_fit_leaves_nothing(gh, entries, message):
    large, small = small_image(gh, "large", entries), small_image(gh, "small")
    gh.state.mkdir(parents=True)
    done = gh.native("unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec", f"""
        mount -t tmpfs -o size=32m,nr_inodes=2000,mode=700 tmpfs {gh.state}
        create='setpriv --inh-caps=-all --ambient-caps=-all {BINARY} system create dev --from'
        $create {large} || find {gh.state}/systems -type f -size +0
        $create {small}""")
    assert "the image does not fit" in done.stderr and message in done.stderr
    assert done.stdout.startswith("Created system dev")


@systems
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_creation_stops_the_tool_and_leaves_no_system(gh, number):
    layout = small_image(gh)
    with images.only_tools(gh, "skopeo"):
        gh.write("~/tools/umoci", "#!/bin/sh\necho $$ >pid\nexec /bin/sleep 600\n", 0o755)
        child = gh.spawn(BINARY, "system", "create", "dev", "--from", layout)
    tool = until(lambda: "".join(path.read_text() for path in gh.state.glob("systems/**/pid")))
    child.send_signal(number)
    gh.finish(child, status=1 if number == signal.SIGINT else -number)
    until(lambda: not Path(f"/proc/{int(tool)}/cwd").exists(), "the tool's end")
    assert number == signal.SIGKILL or not stored_files(gh)
    assert not gh.json("system", "list")
    create(gh, layout)
    assert not list(gh.state.glob("systems/**/pid"))


@systems
def test_a_package_is_installed_in_a_debian_image_from_a_registry(gh, debian_image):
    create(gh, Registry(gh).push(debian_image, "debian:12"), timeout=240)
    gh.cli("system", "snapshot", "dev", "clean")
    with AptRepository(gh) as apt:
        apt.add("greeter", {"usr/bin/greeter": "#!/bin/sh\necho hello from $IMAGE_NAME\n"})
        inside(gh, apt.install_command("greeter"), rules=apt.rules, timeout=240)
    assert inside(gh, "greeter").stdout == "hello from debian\n"
    assert inside(gh, "bash", "-lc", "image-tool").stdout == "found on the image's PATH\n"
    gh.cli("system", "restore", "dev", "clean")
    inside(gh, "greeter", status=127)
    assert not gh.asked() and not shutil.which("greeter")
    assert "/debian:12" in gh.cli("system", "list").stdout
