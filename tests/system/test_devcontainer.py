"""Systems that are made from a project's devcontainer.json."""

import json
import os
import pty
import select
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

import images
from harness import BINARY, TIMEOUT, denials, until
from images import Registry, entry, layer, shell_layer, symlink, write_layout

pytestmark = pytest.mark.only("namespaces")
systems = pytest.mark.systems
FILE = ".devcontainer/devcontainer.json"
CREATE = ["system", "create", "dev", "--devcontainer"]
SECRET = "made up, and like no credential"


@pytest.fixture
def push(gh):
    """Puts a small image into a registry, and returns its reference."""
    registry = Registry(gh)

    def push_image(metadata=None, entries=(), **config):
        if metadata is not None:
            config["Labels"] = {"devcontainer.metadata": json.dumps(metadata)}
        shutil.rmtree(gh.root / "image", ignore_errors=True)
        layout = write_layout(gh.root / "image", [shell_layer(), layer(entries)], config)
        return registry.push(layout, "base")
    return push_image


def configure(gh, **settings):
    gh.write(FILE, json.dumps(settings, indent=1))


def inside(gh, script, flags=(), **options):
    return gh.run(script, flags=["--system", "dev", *flags], **options)


def create_on_terminal(gh, answers, status=0):
    """Each answer is a pair: a text that the question must have, and the reply."""
    outer, terminal = pty.openpty()
    child = gh.spawn(BINARY, *CREATE, stdin=terminal, stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown, answered, answers = "", 0, list(answers)
    with open(outer, "r+b", buffering=0) as stream:
        while select.select([stream], [], [], TIMEOUT)[0]:
            try:
                shown += stream.read(4096).decode()
            except OSError:
                break
            if shown.endswith("[y/N] "):
                text, reply = answers.pop(0)
                assert text in shown[answered:]
                answered = len(shown)
                stream.write(f"{reply}\n".encode())
    assert child.wait(TIMEOUT) == status and not answers, shown
    return shown


def is_stored(gh, text):
    return any(text.encode() in path.read_bytes() for path in (gh.state / "systems").rglob("*")
               if path.is_file() and not path.is_symlink())


@pytest.mark.once
def test_the_file_is_found_and_its_faults_are_named(gh):
    def refusal(*options):
        return gh.cli(*CREATE, *options, status=1).stderr

    images.only_tools(gh)
    assert "has no .devcontainer/devcontainer.json" in refusal()
    gh.write(".devcontainer/one/devcontainer.json", '{"dockerComposeFile": "compose.yml"}')
    assert "Docker Compose" in refusal() and "`service` lines" in refusal()
    gh.write(".devcontainer/two/devcontainer.json", '{\n"image": 1}')
    assert "--config: .devcontainer/one/devcontainer.json .devcontainer/two/" in refusal()
    assert 'two/devcontainer.json:2: "image" must be a string' in \
        refusal("--config", ".devcontainer/two/devcontainer.json")
    gh.write(".devcontainer.json", '\ufeff// one\r\n{/* two */\r\n\t"image": "debian",\r\n}\r\n')
    assert "apt-get install skopeo umoci" in refusal()
    for text, message in [
            ('{\n"image" "debian"}', ":2: bad JSON"), ("{}", 'or "build.dockerfile" is needed'),
            (f'{{"image": "oci:{gh.outside}"}}', "must name an image in a registry"),
            ('{"image": "a", "workspaceFolder": "src"}', "must be an absolute path"),
            ('{"build": {"dockerfile": "Dockerfile"}}', "apt-get install podman"),
            (" " * 600000, "larger than 512 KB")]:
        gh.write(FILE, text)
        assert message in refusal()

    gh.write("~/tools/podman", f"#!/bin/sh\n: >{gh.outside}/built\n", 0o755)
    configure(gh, image="debian", features={"./tool": {}})
    assert "npm install -g @devcontainers/cli" in refusal()
    configure(gh, dockerFile="Dockerfile", initializeCommand=f": >{gh.outside}/ran # \x1b[2J")
    done = gh.cli(*CREATE, input="y\ny\n", status=1)
    assert done.stdout.count("No, since there is no terminal") == 2 and "\x1b" not in done.stdout
    assert not list(gh.outside.iterdir()) and not gh.json("system", "list")


@systems
def test_variables_ports_and_the_images_metadata_apply(gh, push):
    metadata = [
        {"id": "tool", "capAdd": ["SYS_PTRACE"], "containerEnv": {"A": "label", "B": "label"}},
        {"remoteEnv": {"TAKEN": "${localEnv:TOKEN}"}, "forwardPorts": [5432],
         "portsAttributes": {"5432": {"requireLocalPort": True}}}]
    configure(
        gh, image=push(metadata, Env=["PATH=/bin", "A=image", "GONE=image", "KEPT=image"]),
        containerEnv={"B": "file", "FOLDERS": "${localWorkspaceFolder} ${containerWorkspaceFolder} "
                      "${localWorkspaceFolderBasename} ${containerWorkspaceFolderBasename}"},
        remoteEnv={"PATH": "/first:${containerEnv:PATH}", "B": "remote", "GONE": None,
                   "C": "${containerEnv:B} ${containerEnv:NONE:default} ${unknown} $KEPT",
                   "D": "${localEnv:NONE:http://default}|${localEnv:TOKEN:refused}|${env:HOME}"},
        forwardPorts=[3000, "localhost:4000", "db:5432"], appPort="18080:80",
        portsAttributes={"4000": {"requireLocalPort": True}}, runArgs=["--privileged"],
        privileged=True)
    gh.env["TOKEN"] = SECRET
    done = gh.cli(*CREATE)
    assert done.stdout.count("wants your variable TOKEN") == 1
    assert "no effect in a system: capAdd, privileged" in done.stderr
    assert "runArgs have no effect in a system: --privileged" in done.stderr
    assert "db:5432 is left out" in done.stderr
    shown = inside(gh, "env").stdout
    variables = dict(line.split("=", 1) for line in shown.splitlines())
    assert {name: variables.get(name) for name in "A B C D GONE KEPT TAKEN FOLDERS".split()} == {
        "A": "label", "B": "remote", "C": "file default ${unknown} $KEPT",
        "D": f"http://default|refused|{gh.home}", "GONE": None, "KEPT": "image", "TAKEN": "",
        "FOLDERS": f"{gh.project} /workspaces/project project project"}
    assert ":/first:" in variables["PATH"] and SECRET not in shown and not is_stored(gh, SECRET)
    planned = gh.cli("run", "--system", "dev", "--dry-run", "--", "true").stdout
    for ports in ("auto:5432", "auto:3000", "4000:4000", "18080:80"):
        assert f"publish {ports}" in planned


@systems
def test_run_args_give_variables_mounts_and_ports(gh, push):
    gh.write("~/outside/note", "outside\n")
    gh.write("inner/note", "inner\n")
    configure(gh, image=push(), containerEnv={"A": "file"}, appPort=81, workspaceFolder="/w",
              runArgs=["-e", "A=a=1", "--env=B=b", "-eC=c", "--name", "box", "--env", "TOKEN",
                       "-v", "${localEnv:HOME}/outside:/data:z,ro", "--volume=cache:/cache",
                       "-v", "${localWorkspaceFolder}:/w", "-p", "127.0.0.1:18080:80", "--mount",
                       "type=bind,source=${localWorkspaceFolder}/inner,target=/inner",
                       "--env-file", ".env"])
    gh.env["TOKEN"] = SECRET
    shown = create_on_terminal(gh, [("variable TOKEN", "n"), ("allow read ~/outside", "y")])
    assert "no effect in a system: --name --env-file\r" in shown and "left out" not in shown
    planned = gh.cli("run", "--system", "dev", "--dry-run", "--", "true").stdout
    assert "publish auto:81" in planned and "publish 18080:80" in planned
    done = inside(gh, "echo $A $B $C $TOKEN; cat /data/note /inner/note; ls /cache")
    assert done.stdout == "a=1 b c\noutside\ninner\n"


@systems
def test_lifecycle_commands_have_the_containers_home_and_volumes(gh, push):
    gh.write("~/.bashrc", "mine\n")
    passwd = entry("etc/passwd", b"node:x:1000:1000::/users/node:/bin/sh\n")
    configure(
        gh, image=push({"remoteUser": "node"}, [passwd, images.folder("users/node")]),
        remoteEnv={"TOOLS": "${containerEnv:HOME}/tools"},
        mounts=["source=modules,target=${containerWorkspaceFolder}/web/node_modules,type=volume"],
        postCreateCommand="set -e; ls web/node_modules; echo added >>~/.bashrc; "
                          "mkdir -p ~/.local/bin; cat /bin/cat >~/.local/bin/tool; "
                          "echo cached >$XDG_CACHE_HOME/file")
    assert "node_modules is the workspace's own folder" in gh.cli(*CREATE).stderr
    done = inside(gh, "echo $TOOLS $PATH; cat ~/.bashrc /users/node/.bashrc ~/.cache/file")
    assert done.stdout.startswith("/users/node/tools ")
    assert ":/users/node/.local/bin:" in done.stdout
    assert done.stdout.endswith("\nmine\nadded\ncached\n") and not gh.asked()


@systems
def test_an_image_that_only_an_engine_has_is_used_after_a_yes(gh, push):
    pushed = push(entries=[entry("etc/local", b"local\n")])
    name = f"{pushed}-local"
    configure(gh, image=name)
    with images.only_tools(gh, "skopeo", "umoci", "podman"):
        assert "Use that?" not in create_on_terminal(gh, [], status=1)
        gh.native("podman", "pull", pushed)
        gh.native("podman", "tag", pushed, name)
        create_on_terminal(gh, [("podman has an image of that name", "n")], status=1)
        create_on_terminal(gh, [("podman has an image of that name", "y")])
    assert inside(gh, "cat /etc/local").stdout == "local\n"


@systems
@pytest.mark.parametrize("settings, folder, real", [
    ({}, "/workspaces/project", "."),
    ({"workspaceFolder": "/workspaces/${localWorkspaceFolderBasename}/sub"},
     "/workspaces/project/sub", "sub"),
    ({"workspaceFolder": "/app"}, "/app", "."),
    ({"workspaceMount": "source=${localWorkspaceFolder}/sub,target=/app,type=bind",
      "workspaceFolder": "/app"}, "/app", "sub"),
    ({"workspaceMount": "src=${localWorkspaceFolder}/..,dst=/all,type=bind",
      "workspaceFolder": "/all/project"}, "/all/project", "."),
    ({"workspaceMount": "source=${localWorkspaceFolder},target=${localWorkspaceFolder},type=bind",
      "workspaceFolder": "${localWorkspaceFolder}"}, "$PWD", ".")])
def test_the_workspace_folder_leads_to_the_workspace(gh, push, settings, folder, real):
    gh.write("sub/file")
    image = push(entries=[entry("app/copied"), symlink("workspaces", "/usr"), symlink("all", "..")])
    configure(gh, image=image, updateContentCommand=": >made", **settings)
    gh.native("git", "add", ".")
    gh.native("git", "commit", "-m", "Start")
    gh.cli(*CREATE)
    assert (gh.project / real / "made").exists()
    script = f"pwd -P; cd {folder} && pwd -P && ls made"
    for flags in ([], ["--worktree"]):
        workspace, reached, _ = inside(gh, script, flags).stdout.splitlines()
        assert Path(reached) == Path(workspace) / real
        assert (workspace != str(gh.project)) == bool(flags)


@systems
def test_lifecycle_commands_run_inside_and_in_order(gh, push):
    def log(word):
        return f"echo {word} >>order"

    os.mkfifo(gh.project / "meeting")
    configure(
        gh, image=push({"onCreateCommand": log("label"), "postCreateCommand": log("label2")}),
        onCreateCommand=["sh", "-c", 'echo "$1" >>order', "-", "it's $HOME; `id`"],
        updateContentCommand=f"{log('$(id -u)$NAME')} # comment\n: >/etc/installed",
        postCreateCommand={"reader": "cat meeting >>order",
                           "writer": ["sh", "-c", "echo together >meeting"]},
        postStartCommand=log("start"), postAttachCommand="echo attach >meeting",
        waitFor="postStartCommand", remoteEnv={"NAME": "-remote"})
    gh.cli(*CREATE)
    order = "label\nit's $HOME; `id`\n0-remote\nlabel2\ntogether\n"
    assert gh.path("order").read_text() == order and not Path("/etc/installed").exists()
    assert inside(gh, "cat /etc/installed order meeting").stdout == order + "start\nattach\n"


@systems
def test_a_failed_command_stops_the_later_ones_and_can_be_run_again(gh, push):
    configure(gh, image=push(User="someone"),
              onCreateCommand={"good": "id -u >first", "bad": "cat needed || exit 7"},
              postCreateCommand=f": >last; echo >{gh.outside}/made || true",
              postStartCommand="exit 1", waitFor="postStartCommand")
    done = gh.cli(*CREATE, status=1)
    assert "onCreateCommand failed with status 7" in done.stderr
    assert "gatehouse run --system dev --no-setup -- devcontainer-lifecycle create" in done.stderr
    assert gh.path("first").read_text() == f"{os.getuid()}\n" and not gh.path("last").exists()
    gh.write("needed")
    assert denials(inside(gh, "devcontainer-lifecycle create", ["--no-setup"])) == 1
    assert gh.path("last").exists() and not list(gh.outside.iterdir())
    done = inside(gh, "echo ran")
    assert "postStartCommand failed with status 1" in done.stderr and done.stdout == "ran\n"


@systems
def test_a_start_command_that_fails_beside_the_run_is_reported(gh, push):
    configure(gh, image=push(), postStartCommand="echo no firewall; exit 3")
    gh.cli(*CREATE)
    child = gh.spawn(BINARY, "run", "--system", "dev", "--", "cat", stdin=subprocess.PIPE)
    assert any("  | no firewall" in line for line in child.stderr)
    gh.finish(child)


@systems
def test_commands_that_were_killed_are_run_by_the_next_run(gh, push):
    configure(gh, image=push(),
              postCreateCommand="[ -e begun ] || { : >begun; sleep 600; }; : >/done")
    child = gh.spawn(BINARY, *CREATE, start_new_session=True)
    until(gh.path("begun").exists)
    os.killpg(child.pid, signal.SIGKILL)
    gh.finish(child, status=-signal.SIGKILL)
    assert inside(gh, "ls /done").stdout == "/done\n"


@systems
@pytest.mark.parametrize("reply", ["y", "n", None])
def test_what_reaches_beyond_the_system_is_asked_about(gh, push, reply):
    gh.write("~/outside/note", "note\n")
    gh.write("~/notes/note", "read only\n")
    gh.write("inner/note", "inner\n")
    gh.path("link").symlink_to(gh.home / "notes")
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(gh.home / "engine.sock"))
    listener.close()
    label = {"mounts": [{"type": "bind", "source": f"{gh.home}/engine.sock", "target": "/socket"}]}
    configure(
        gh, image=push(label), remoteEnv={"GIVEN": "<${localEnv:TOKEN}>", "PLAIN": "$TOKEN"},
        initializeCommand={"one": ["sh", "-c", ": >../initialized"], "two": ": >here"},
        mounts=["source=${localEnv:HOME}${localEnv:USERPROFILE}/outside,target=/data,type=bind",
                "source=${localWorkspaceFolder}/link,target=/notes,type=bind,readonly",
                "source=${localWorkspaceFolder}/inner,target=/inner,type=bind",
                "source=within,target=/inner/within,type=volume",
                f"source={gh.state},target=/state,type=bind",
                "source=cache-${devcontainerId},target=/var/cache/tool,type=volume"])
    gh.env["TOKEN"] = SECRET
    asked = ["../initialized", "variable TOKEN", "allow connect ~/engine.sock",
             "allow write ~/outside", "allow read ~/notes"]
    if reply:
        shown = create_on_terminal(gh, [(text, reply) for text in asked])
        assert shown.count("even credentials") == 2 and shown.count("change settings") == 1
    else:
        assert gh.cli(*CREATE).stdout.count("No, since there is no terminal") == len(asked)
    done = inside(gh, f"echo $GIVEN; cat /inner/note /data/note /notes/note {gh.outside}/note; "
                      "echo >/data/made; echo >/notes/made; ls -d /var/cache/tool /socket /state",
                  status=2)
    agreed = reply == "y"
    assert done.stdout == (f"<{SECRET}>\ninner\nnote\nread only\nnote\n/socket\n" if agreed
                           else "<>\ninner\n") + "/var/cache/tool\n"
    for name in ("~/initialized", "here", "~/outside/made"):
        assert gh.path(name).exists() == agreed
    assert not gh.path("~/notes/made").exists() and not is_stored(gh, SECRET)
    tried = gh.cli("try", "--system", "dev", "--", "env").stdout
    assert "PLAIN=$TOKEN\n" in tried and "GIVEN=<made" not in tried


@systems
@pytest.mark.parametrize("engine", ["podman", "buildah", "docker"])
def test_a_dockerfile_is_built_after_a_yes(gh, push, engine):
    """The docker here is podman under that name."""
    gh.write("copied", "copied\n")
    gh.write(".devcontainer/Dockerfile", f"""FROM {push()} AS chosen
ARG PLAIN
ARG HIDDEN
ARG TOKEN
COPY copied /etc/
ENV BUILT=$PLAIN-$HIDDEN-$TOKEN
FROM chosen
ENV BUILT=wrong
""")
    configure(gh, build={"dockerfile": "Dockerfile", "context": "..", "target": "chosen",
                         "args": {"PLAIN": "plain", "HIDDEN": "${localEnv:TOKEN}"},
                         "options": ["--build-arg", "TOKEN"]})
    gh.env["TOKEN"] = SECRET
    with images.only_tools(gh, engine):
        create_on_terminal(gh, [("TOKEN", "n"), ("Dockerfile", "")], status=1)
        assert not gh.native(engine, "images", "--quiet").stdout
        create_on_terminal(gh, [("TOKEN", "n"), (f"context     {gh.project}\r", "yes")])
    assert inside(gh, "cat /etc/copied; echo $BUILT").stdout == "copied\nplain--\n"


@systems
def test_features_are_left_to_the_devcontainer_cli(gh, push):
    """The CLI here is a stand-in, which labels the image as the real one does."""
    own = {"onCreateCommand": "echo file >>order"}
    label = json.dumps([{"id": "./tool", "onCreateCommand": "echo feature >>order"}, own])
    gh.write("~/context/Dockerfile", f"FROM {push()}\n")
    configure(gh, image="example.com/base", features={"./tool": {"key": "${localEnv:KEY}"}},
              containerEnv={"A": "${localEnv:TOKEN}"}, **own)
    gh.env.update(TOKEN=SECRET, KEY="given-key", OTHER=SECRET)
    with images.only_tools(gh, "podman"):
        gh.write("~/tools/devcontainer", f"""#!/bin/sh
{{ echo "$@"; /usr/bin/env; }} >{gh.outside}/seen
exec "$7" build --tag "$9" --label 'devcontainer.metadata={label}' {gh.home}/context
""", 0o755)
        create_on_terminal(gh, [("KEY", "y"), ("TOKEN", "n"), ("feature     ./tool", "y")])
    seen = (gh.outside / "seen").read_text()
    assert seen.startswith(f"build --workspace-folder {gh.project} --config {gh.path(FILE)} ")
    assert "KEY=given-key" in seen and SECRET not in seen
    assert gh.path("order").read_text() == "feature\nfile\n"
