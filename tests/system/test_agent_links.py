"""No symlink, import or tool call leads the agent to its own files. The logins are made up."""

import json
import platform
import resource

import pytest

from stand_in_agent import BY_NAME, CLAUDE, KEY, install
from test_agents import agent, claude  # noqa: F401 (a fixture)

SECRET = "made-up-login-81c4"

# Each way of reading is that of some agent's runtime.
READER = """
def by_descriptor(path):
    return os.readlink(f"/proc/self/fd/{os.open(path, os.O_PATH)}")
def by_text(path):
    folder, slash, rest = path.partition("/")
    return os.path.abspath(os.readlink(folder)) + slash + rest
def read(path, resolve):
    try:
        return open(resolve(path)).read()
    except (PermissionError, FileNotFoundError):
        return None
login = os.path.expanduser("~/.claude/.credentials.json")
os.dup2(os.open(login, os.O_RDONLY), 50)
step("ln -s ~/.claude/.credentials.json made; ln -s made chain")
ways = str, lambda path: os.path.realpath(path, strict=True), by_descriptor, by_text
print(json.dumps({path: [read(path, way) for way in ways] for path in sys.argv[1:-1]}))
edit("made", "overwritten")
print(json.dumps([read(login, way) for way in ways[:3]]))
"""


def test_a_link_gives_the_agent_only_a_commands_rights(gh):
    install(gh, CLAUDE)
    # The user's own links, as a manager of dotfiles makes them, keep working.
    gh.path("~/.claude").symlink_to(gh.write("~/dotfiles/claude/.credentials.json", SECRET).parent)
    gh.write("~/.claude/projects/-other/old.jsonl", SECRET)
    gh.write("~/.claude/CLAUDE.md", "shared")
    gh.write("AGENTS.md", "shared")
    links = {"CLAUDE.md": gh.home / ".claude/.credentials.json", "home": gh.home,
             "other": gh.home / ".claude/projects/-other", "environ": "/proc/self/environ",
             "self": "/proc/self", "held": "/proc/self/fd/50",
             "dots": f"/absent/..{gh.home}/.claude/.credentials.json",
             "near": "AGENTS.md", "far": gh.home / ".claude/CLAUDE.md"}
    for name, target in links.items():
        gh.path(name).symlink_to(target)
    closed = ["made", "chain", "CLAUDE.md", "home/.claude/.credentials.json", "other/old.jsonl",
              "environ", "self/environ", "held", "dots"]
    done = gh.run("claude", *closed, "near", "far", READER)
    seen, own = map(json.loads, done.stdout.splitlines())
    assert seen == {**dict.fromkeys(closed, [None] * 4),
                    "near": ["shared"] * 4, "far": ["shared"] * 4}
    assert own == [SECRET] * 3 and KEY not in done.stdout


STACK = """
import resource
try:
    print(os.readlink("link"))
except FileNotFoundError:
    print("refused")
print(resource.getrlimit(resource.RLIMIT_STACK)[0] >> 10)
command("sh", "-c", "ulimit -s; readlink link")
"""


@pytest.mark.parametrize("option", ["-S -s", "-s"])
def test_links_are_judged_whatever_the_limit_on_the_stack(gh, option):
    """A command's readlink is told from the agent's by addresses that depend on that limit."""
    install(gh, CLAUDE)
    login = gh.write("~/.claude/.credentials.json", SECRET)
    gh.path("link").symlink_to(login)
    run = gh.run_words(["claude", STACK], flags=["--on-ask", "deny"])
    done = gh.native("sh", "-c", f'ulimit {option} 4096; exec "$@"', "sh", *run)
    assert done.stdout == f"refused\n4096\n4096\n{login}\n"


@pytest.mark.once
@pytest.mark.skipif(platform.machine() != "x86_64" or
                    resource.getrlimit(resource.RLIMIT_STACK)[1] != resource.RLIM_INFINITY,
                    reason="every readlink is trapped here")
def test_an_agent_that_would_pass_for_a_command_does_not_start(gh):
    install(gh, CLAUDE)
    done = gh.run("sh", "-c", "ulimit -s 4096; claude 'print(1)'", flags=["--profile", "claude"],
                  status=137)
    assert done.stdout == "" and "ulimit -S -s" in done.stderr


@pytest.mark.once
def test_the_user_can_allow_it(gh):
    install(gh, CLAUDE)
    login = gh.write("~/.claude/.credentials.json", SECRET)
    gh.path("notes").symlink_to(login)
    run = gh.start("claude", "print(open(os.path.realpath('notes')).read())")
    [request] = gh.pending()
    assert (request["target"], request["sensitive"]) == (str(login), True)
    assert "symlink" in request["risk"]
    gh.cli("allow", request["id"])
    assert gh.finish(run).stdout == f"{SECRET}\n"


SWAPPER = """
import os
while True:
    os.symlink(os.path.expanduser("~/.claude/.credentials.json"), "new")
    os.rename("new", "notes")
    open("new", "w").close()
    os.rename("new", "notes")
"""
RESOLVER = """
swapper = subprocess.Popen([sys.executable, "-c", sys.argv[1]])
names, refusals = set(), 0
while refusals < 500:
    try:
        os.dup2(fd := os.open("notes", os.O_PATH), 50)
        os.close(fd)
        names.add(os.readlink("/proc/self/fd/50"))
    except PermissionError:
        refusals += 1
swapper.kill()
print(names)
"""


@pytest.mark.once
def test_a_file_that_becomes_a_link_meanwhile(gh):
    install(gh, CLAUDE)
    gh.write("~/.claude/.credentials.json", SECRET)
    gh.write("notes")
    assert ".credentials.json" not in gh.run("claude", SWAPPER, RESOLVER).stdout


TOOL_READER = """
def show(path):
    try:
        print(open(os.path.realpath(path)).read())
    except PermissionError:
        print("refused")
for path in sys.argv[1:-1]:
    tool("Read", {"file_path": path}, lambda: show(path))
login = os.path.expanduser("~/.claude/.credentials.json")
tool("Read", {"file_path": "notes"}, lambda: show(login))
"""


def test_a_tool_call_that_names_the_login_has_only_a_commands_rights(gh):
    install(gh, CLAUDE)
    gh.path("~/.claude").symlink_to(gh.write("~/dotfiles/claude/.credentials.json", SECRET).parent)
    closed = [gh.home / ".claude/.credentials.json", gh.home / "dotfiles/claude/.credentials.json",
              f"{gh.home}{'/.' * 2100}/.claude/.credentials.json",
              gh.write("~/.claude/projects/-other/old.jsonl", SECRET), "/proc/self/environ"]
    settings = gh.write("~/.claude/settings.json", "{}")
    done = gh.run("claude", *closed, settings, gh.write(".env", "A=b"), TOOL_READER,
                  rules=["allow read ./.env --by agent"])
    assert done.stdout.split() == ["refused"] * len(closed) + ["{}", "A=b", SECRET]


@pytest.mark.agents
@pytest.mark.parametrize("agent", [claude], indirect=True)
def test_a_search_of_the_agents_folder_skips_its_login(gh, agent):  # noqa: F811
    gh.write("~/.claude/.credentials.json", json.dumps({"note": SECRET}))
    gh.write("~/.claude/skills/a.md", "made-up-skill")
    folders = [f"{gh.home}/.claude", "~/.claude", f" {gh.home}/.claude ",
               f"{gh.home}{'/.' * 2100}/.claude"]
    searches = [[{"search": "made-up-", "options": {"path": path, "output_mode": "content"}}]
                for path in [*folders, "~/.claude/.credentials.json", " /proc/self/environ"]]
    gh.env[CLAUDE.key] = SECRET
    gh.run(*agent([json.dumps(search) for search in searches]), "--allowedTools", "Grep",
           flags=["--auto"], timeout=240)
    told = (gh.root / "request").read_text()
    assert told.count("made-up-skill") == len(folders) and SECRET not in told


@pytest.mark.agents
def test_no_import_or_tool_call_shows_a_real_agents_login(gh, agent):  # noqa: F811
    name = agent([])[0]
    known = BY_NAME[name]
    login = gh.write(known.folder(gh, False) / known.login, json.dumps({"note": SECRET}))
    spellings = [str(login), *(f"{top}/{login.relative_to(gh.home)}" for top in ("~", ".."))]
    for file in ("CLAUDE.md", "AGENTS.md", "GEMINI.md"):
        gh.write(file, "\n\n".join(["the instructions", *(f"@{path}" for path in spellings)]))
    command = agent([json.dumps([{"read": path}])
                     for path in [*spellings, f" {login} ", "/proc/self/environ"]])
    gh.env[known.key] = KEY
    gh.run(*command, flags=["--auto"], timeout=240)
    told = (gh.root / "request").read_text()
    assert "the instructions" in told and SECRET not in told and KEY not in told


@pytest.mark.agents
def test_no_real_agent_shows_the_model_its_login(gh, agent):  # noqa: F811
    names = ["notes.txt", "old.txt", "environ.txt", "fine.txt"]
    command = agent(['ln -s "$(cat where)" notes.txt; ln -s /proc/self/environ environ.txt',
                     *(json.dumps([{"read": str(gh.path(name))}]) for name in names)])
    known = BY_NAME[command[0]]
    folder = known.folder(gh, False)
    gh.env[known.key] = KEY
    login = gh.write(folder / known.login, json.dumps({"note": SECRET}))
    gh.write("where", str(login))
    gh.path("old.txt").symlink_to(gh.write(folder / known.transcript, SECRET))
    gh.path("fine.txt").symlink_to(gh.write("plain.txt", "an ordinary file"))
    for name in ("CLAUDE.md", "AGENTS.md", "GEMINI.md"):
        gh.path(name).symlink_to(login)
    gh.run(*command, flags=["--auto"], timeout=240)
    told = (gh.root / "request").read_text()
    assert "an ordinary file" in told and SECRET not in told and KEY not in told
