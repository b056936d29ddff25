"""What was decided is what is done, whatever another thread changes meanwhile."""

import socket
import threading

import pytest

from harness import probe


def flip(gh, *arguments, rules=()):
    output = gh.run(probe("flip"), *arguments, rules=[*rules, "refusals quiet"]).stdout
    allowed, refused = map(int, output.split())
    assert allowed > 0 and refused == 0


@pytest.mark.parametrize("mode", ["read", "write", "symlink"])
def test_a_flipped_path_never_gives_the_refused_file(gh, mode):
    flip(gh, mode, gh.write("file", "A"), gh.write("~/outside/file", "R"), 2000)


def test_a_swapped_directory_is_never_moved_into_a_guarded_name(gh):
    gh.write("plain")
    gh.write("folder/tasks.json")
    flip(gh, "rename", "plain", "folder", 500)


def test_flipped_argv_never_runs_the_refused_command(gh):
    flip(gh, "exec", "exit 65", "exit 82", 150, rules=["deny exec sh -c 'exit 82'"])


def serve(letter):
    server = socket.create_server(("127.0.0.1", 0))

    def answer():
        while True:
            with server.accept()[0] as client:
                client.send(letter)
    threading.Thread(target=answer, daemon=True).start()
    return server.getsockname()[1]


def test_a_flipped_address_never_reaches_the_refused_server(gh):
    allowed = serve(b"A")
    flip(gh, "connect", allowed, serve(b"R"), 300, rules=[f"allow connect localhost:{allowed}"])
