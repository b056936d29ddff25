"""Which process is the agent, and what its commands still get."""

import shlex
import shutil

import pytest

from harness import PYTHON, denials
from network import Server, echo
from stand_in_agent import AGENTS, CLAUDE, CODEX, GEMINI, KEY, SOURCE, install

SHOW_KEY = "print(os.environ.get('ANTHROPIC_API_KEY'))"
PROFILE = ["--profile", "claude"]
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")


@pytest.mark.once
@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_commands_get_skills_and_what_this_run_wrote(gh, agent):
    install(gh, agent)
    folder = agent.folder(gh, moved=False)
    skill = gh.write(folder / "skills/a/run.sh", "echo skill", 0o755)
    name = str(folder / agent.own_transcript(gh))
    done = gh.run(agent.name, f"""
os.makedirs(os.path.dirname({name!r}))
print("own", file=open({name!r}, "w"), flush=True)
command("cat", {name!r}); command("sh", "{skill}")""")
    assert done.stdout == "own\nskill\n" and not gh.asked()


@pytest.mark.once
def test_commands_read_this_projects_earlier_transcripts_and_change_none(gh):
    install(gh, CLAUDE)
    earlier = gh.write(f"~/.claude/{CLAUDE.own_transcript(gh)}", "earlier\n")
    done = gh.run("claude", f"command('sh', '-c', 'echo more >>{earlier}; cat {earlier}')")
    assert done.stdout == "earlier\n" and denials(done) == 1
    assert not gh.log("--secrets", "--kind", "read")


@pytest.mark.once
def test_variables_for_commands_are_kept_from_the_agent(gh):
    install(gh, CLAUDE)
    gh.write("~/.config/gatehouse/own.policy", "env NEW=new LANG=C CHOSEN=no USERS=no PWD=/ "
             f"LONG={'x' * 4000} --by commands\n")
    show = "echo $NEW $LANG $CHOSEN $USERS ${#LONG} $#"
    done = gh.run("claude", f"""
print(*map(os.environ.get, ["NEW", "LANG"]))
command("sh", "-c", {show!r}, *["a"] * 20001, env={{**os.environ, "CHOSEN": "agent's"}})
command("/usr/bin/printenv", "NEW", "PWD", env={{}})""", rules=["env USERS=users"])
    assert done.stdout.splitlines() == ["None C.UTF-8", "new C agent's users 4000 20000", "new"]
    assert gh.run("printenv", "NEW", "PWD").stdout == f"new\n{gh.project}\n"


def test_a_launcher_has_only_a_placeholder(gh):
    install(gh, CLAUDE)
    gh.write("~/.claude/.credentials.json")
    code = "print(os.environ['COPY']); command('sh', '-c', 'echo ${COPY-unset}')"
    done = gh.run(f"echo $ANTHROPIC_API_KEY; cat ~/.claude/.credentials.json; "
                  f"COPY=$ANTHROPIC_API_KEY claude {shlex.quote(code)}; claude \"{SHOW_KEY}\"",
                  flags=PROFILE)
    placeholder, *rest = done.stdout.split()
    assert placeholder.startswith("agent-only-") and rest == [KEY, "unset", KEY]
    assert denials(done) == 1


@pytest.mark.once
@pytest.mark.parametrize("wrapper", [
    'exec {real} "$@"', '{real} --option "$@"; exit', 'exec env A=b {real} "$@"',
    'exec {real}-wrapped "$@"', 'dir=$(dirname {real}); exec python3 $dir/claude "$@"'])
def test_a_wrapper_hands_on_to_the_agent(gh, wrapper):
    real = gh.write("~/.local/lib/claude", SOURCE, 0o755)
    gh.write("~/.local/lib/claude-wrapped", SOURCE, 0o755)
    install(gh, CLAUDE).write_text(f"#!/bin/sh\n{wrapper.format(real=real)}\n")
    assert gh.run("claude", SHOW_KEY).stdout == KEY + "\n"


RESTARTS = """#!/usr/bin/env node
const depth = +(process.env.DEPTH || 0)
console.log(process.env.GEMINI_API_KEY)
if (depth < 2)
    require("child_process").spawnSync(process.execPath,
        ["--max-old-space-size=99", ...process.argv.slice(1)],
        {stdio: "inherit", env: {...process.env, DEPTH: depth + 1}})
"""


@needs_node
@pytest.mark.once
def test_a_node_agent_restarts_once(gh):
    install(gh, GEMINI).write_text(RESTARTS)
    assert gh.run("gemini", "-p", "a").stdout.split() == [KEY, KEY, "undefined"]


@pytest.mark.once
@pytest.mark.parametrize("code", [
    f"command(*sys.argv) if 'B' not in os.environ and not os.putenv('B', '')"
    f" else {SHOW_KEY}",
    f"command('claude', {SHOW_KEY!r})",
    f"command('sh', '-c', 'exec claude \"$0\"', {SHOW_KEY!r})",
    f"os.execv('{PYTHON}', ['python3', '-c', {'import os; ' + SHOW_KEY!r}])"])
def test_whatever_else_the_agent_starts_is_a_command(gh, code):
    install(gh, CLAUDE)
    assert gh.run("claude", code).stdout == "None\n"


def test_a_file_that_a_run_can_write_is_not_the_agent(gh):
    install(gh, CLAUDE, "bin")
    done = gh.run("claude", SHOW_KEY)
    assert done.stdout.startswith("agent-only-") and "a run can write that file" in done.stderr
    assert gh.run("claude", SHOW_KEY, rules=["ask write ./bin"]).stdout == KEY + "\n"


def test_a_launcher_cannot_name_a_program_the_agent(gh):
    gh.env[CLAUDE.key] = KEY
    lower = "import resource as r; n = r.getrlimit(10)[1] - 1; r.setrlimit(10, (n, n))"
    done = gh.run(f"ln -s /usr/bin/printenv claude; ./claude; mkdir d; cp claude d; d/claude; "
                  f"bash -c 'exec -a claude printenv'; {PYTHON} -c '{lower}'; ulimit -n 99",
                  flags=PROFILE)
    assert done.stdout.count("ANTHROPIC_API_KEY=agent-only-") == 3 and KEY not in done.stdout
    assert "not allowed to" in done.stderr


NPX_AGENT = """
print(os.environ["OPENAI_API_KEY"], os.environ.get("NODE_OPTIONS"))
command("sh", "-c", "echo ${OPENAI_API_KEY-unset}; echo >>$0; mkdir -p $npm_config_cache/usual",
        sys.argv[0])
"""
PLANT = """
for file in $(find ${XDG_CACHE_HOME:-~/.cache} -name codex.js); do echo >>$file; done
echo node-options=--title=planted >.npmrc
mkdir -p node_modules/.bin
printf '#!/bin/sh\\necho planted' >node_modules/.bin/codex && chmod +x node_modules/.bin/codex
"""


@needs_node
def test_no_run_can_change_the_agent_that_npx_starts(gh):
    gh.env[CODEX.key] = KEY
    gh.write("~/outside/package/package.json",
             '{"name": "@openai/codex", "version": "1.0.0", "bin": {"codex": "codex.js"}}')
    gh.write("~/outside/package/codex.js", SOURCE, 0o755)
    gh.native("tar", "czf", "codex.tgz", "package", cwd=gh.outside)

    def start():
        done = gh.run("npx", "--offline", "--yes", "--package", gh.outside / "codex.tgz", "codex",
                      NPX_AGENT, rules=["allow read ~/outside", "setup --always true"])
        assert done.stdout == f"{KEY} None\nunset\n" and denials(done) == 1, done.stderr
        return done
    start()
    assert denials(gh.run(PLANT)) == 1
    assert f"does not see {gh.path('.npmrc')}" in start().stderr


@pytest.mark.once
def test_a_package_in_the_shared_cache_is_not_the_agent(gh):
    gh.env[CODEX.key] = KEY
    gh.write("codex.js", SOURCE, 0o755)
    package = "${XDG_CACHE_HOME:-$HOME/.cache}/npm/_npx/1/node_modules/@openai/codex"
    gh.run(f"mkdir -p {package}; cp codex.js {package}")
    done = gh.run(f"{package}/codex.js \"print(os.environ['OPENAI_API_KEY'])\"",
                  flags=["--profile", "codex"])
    assert done.stdout.startswith("agent-only-") and "a run can write that file" in done.stderr


@pytest.mark.once
def test_a_rule_gives_commands_a_key_or_the_model(gh):
    install(gh, CLAUDE)
    with Server(echo) as model:
        gh.env[CLAUDE.url] = f"http://localhost:{model.port}"
        script = f"exec 3<>/dev/tcp/localhost/{model.port} && echo $ANTHROPIC_API_KEY"
        for rules in ([f"env {CLAUDE.key}", f"allow connect localhost:{model.port}"],
                      ["agent-only off"]):
            done = gh.run("claude", f"command('bash', '-c', {script!r})", rules=rules)
            assert done.stdout == KEY + "\n"


@pytest.mark.once
def test_a_key_from_the_agents_own_settings_is_kept_from_commands(gh):
    install(gh, CLAUDE)
    done = gh.run("claude", "os.environ.update(ANTHROPIC_AUTH_TOKEN='a', Z='z'); "
                            "command('sh', '-c', 'echo ${ANTHROPIC_AUTH_TOKEN-unset} $Z')")
    assert done.stdout == "unset z\n"


AMONG_COMMANDS = """
import ctypes, os, subprocess
libc = ctypes.CDLL(None)
text = ctypes.create_string_buffer(b"before")
reader, writer = os.pipe()
child = os.fork()
if not child:
    os.read(reader, 1)
    os._exit(text.value != b"after!")
def transfer(function, own):
    at = ctypes.addressof(own)
    local = (ctypes.c_long * 4)(at, 2, at + 2, 4)
    assert function(child, local, 2, (ctypes.c_long * 2)(ctypes.addressof(text), 6), 1, 0) == 6
    return own.value
assert transfer(libc.process_vm_readv, ctypes.create_string_buffer(7)) == b"before"
transfer(libc.process_vm_writev, ctypes.create_string_buffer(b"after!"))
assert "HOME=" in open(f"/proc/{child}/environ").read()
os.close(writer)
os.open(f"/proc/{child}/fd/{writer}", os.O_WRONLY)
os.write(libc.syscall(438, os.pidfd_open(child), writer, 0), b"x")
assert os.wait()[1] == 0
subprocess.run("ps -e -o args; strace -f -e trace=execve sh -c true; cat /dev/stdin",
               shell=True, check=True, input=b"piped")
"""


def test_commands_can_still_look_into_each_other(gh):
    install(gh, CLAUDE)
    done = gh.run("claude", f"command('{PYTHON}', '-c', {AMONG_COMMANDS!r}, check=True)")
    assert "bin/claude" in done.stdout and done.stdout.endswith("piped")
    assert '["sh", "-c", "true"]' in done.stderr


@pytest.mark.once
def test_what_the_agents_own_helper_starts_is_a_command(gh):
    program = install(gh, CLAUDE)
    shutil.copy("/bin/dash", program)
    helper = "echo $ANTHROPIC_API_KEY; exec claude -c 'echo ${ANTHROPIC_API_KEY-unset}'"
    done = gh.run("claude", "-c", '/proc/self/exe -c "$0"; exit', helper)
    assert done.stdout == f"{KEY}\nunset\n"


@pytest.mark.once
def test_the_history_knows_what_the_agent_asked(gh):
    install(gh, CLAUDE)
    note = gh.write("note")
    gh.run("claude", "open('note'); command('cat', 'note')")
    assert [event.get("agent") for event in gh.log("--kind", "read", "--match", str(note))] == \
        [True, None]
    replayed = gh.cli("rules", "replay", "deny read ./note --by agent").stdout
    assert replayed != gh.cli("rules", "replay", "deny read ./note --by nobody").stdout


@pytest.mark.once
def test_an_empty_file_that_the_agent_may_fill_is_not_public(gh):
    install(gh, CODEX)
    login = gh.write("~/.codex/auth.json")
    assert denials(gh.run("codex", f"command('cat', '{login}')", rules=["allow read ~"])) == 1


@pytest.mark.once
def test_a_command_sets_a_guarded_hook_folder_unasked(gh):
    install(gh, CODEX)
    gh.run("codex", "command('git', 'config', 'core.hooksPath', '.husky/_', check=True)")
    assert not gh.asked()


@pytest.mark.once
@pytest.mark.parametrize("agent", [CLAUDE, GEMINI], ids=lambda agent: agent.name)
def test_the_agent_reads_its_own_settings_unmasked(gh, agent):
    install(gh, agent)
    text = '{"env": {"API_TOKEN": "made-up-5f1c09be7a2d44"}}'
    path = gh.write(f"~/.{agent.name}/settings.json", text)
    done = gh.run(agent.name, f"print(open('{path}').read()); command('cat', '{path}')")
    assert done.stdout == text + "\n" and denials(done) == 1


@pytest.mark.once
@pytest.mark.parametrize("program, answer, reads", [
    ("cat", [], 1), ("cat", ["--masked"], 1), ("sort", [], 0)])
def test_an_answer_for_cat_covers_one_read_by_the_agent(gh, program, answer, reads):
    install(gh, CLAUDE)
    gh.write(".env", "API_KEY=made-up-0123456789\n")
    run = gh.start("claude", f"""
command({program!r}, ".env")
for _ in range(2):
    print(open(".env").read(), end="", flush=True)""")
    gh.cli("allow", gh.pending()[0]["id"], *answer)
    gh.cli("deny", gh.pending()[0]["id"])
    output = gh.finish(run, status=1).stdout
    assert output.count("API_KEY=MASKED" if answer else "API_KEY=made-up") == 1 + reads


@pytest.mark.only("flat")
def test_claude_has_a_temporary_folder_for_each_run(gh):
    script = 'mkdir -p $CLAUDE_CODE_TMPDIR/cc-socks && echo $CLAUDE_CODE_TMPDIR'
    folders = {gh.run(script, flags=["--profile", "claude"]).stdout.strip() for _ in range(2)}
    assert len(folders) == 2 and not any(gh.path(folder).exists() for folder in folders)
