"""A stand-in for an agent that has a profile, with a login, a key and transcripts."""

import json
import re
from dataclasses import dataclass

from harness import PYTHON

KEY = "made-up-key-5f1c09be7a2d"


@dataclass
class Agent:
    name: str
    package: str
    key: str  # the variable
    url: str  # the variable that names the model
    home: str  # the variable that moves its folder
    login: str
    transcript: str  # of another project
    snapshot: str  # of another session's shell
    usual: str = ""  # its folder in home, unless that is .NAME
    below: str = ""  # its folder within the one that the variable names

    def folder(self, gh, moved):
        """Where its state is, after setting the variable if that is to be moved."""
        if not moved:
            return gh.home / (self.usual or f".{self.name}")
        gh.env[self.home] = str(gh.home / "moved")
        return gh.home / "moved" / self.below

    def own_transcript(self, gh):
        dashed = re.sub("[^A-Za-z0-9]", "-", str(gh.project))
        return {"claude": f"projects/{dashed}/new.jsonl", "codex": "sessions/2026/01/02/new.jsonl",
                "gemini": "tmp/project/chats/new.jsonl"}[self.name]


CLAUDE = Agent("claude", "@anthropic-ai/claude-code", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL",
               "CLAUDE_CONFIG_DIR", ".credentials.json", "projects/-other/old.jsonl",
               "shell-snapshots/old.sh")
CODEX = Agent("codex", "@openai/codex", "OPENAI_API_KEY", "OPENAI_BASE_URL", "CODEX_HOME",
              "auth.json", "sessions/2026/01/01/old.jsonl", "shell_snapshots/old.sh")
GEMINI = Agent("gemini", "@google/gemini-cli", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL",
               "GEMINI_CLI_HOME", "oauth_creds.json", "tmp/other/chats/old.jsonl",
               None, below=".gemini")
AGENTS = [CLAUDE, CODEX, GEMINI]
OTHER_AGENTS = [
    Agent("opencode", "opencode-ai", "OPENAI_API_KEY", "OPENAI_BASE_URL", "XDG_DATA_HOME",
          "auth.json", "storage/old.json", None, ".local/share/opencode", "opencode"),
    Agent("copilot", "@github/copilot", "COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BASE_URL",
          "COPILOT_HOME", "config.json", "session-state/old/events.jsonl", None),
    Agent("qwen", "@qwen-code/qwen-code", "OPENAI_API_KEY", "OPENAI_BASE_URL", "QWEN_HOME",
          "oauth_creds.json", "projects/-other/chats/old.jsonl", None),
    Agent("amp", "@ampcode/cli", "AMP_API_KEY", "AMP_URL", "XDG_DATA_HOME", "secrets.json",
          "history.jsonl", None, ".local/share/amp", "amp"),
]
BY_NAME = {agent.name: agent for agent in AGENTS + OTHER_AGENTS}

# Its last argument is Python code, which it runs as its own. That code can report as Claude Code
# does, with prompt, step, edit and answer. step and edit return what the hook tells the model.
SOURCE = f"#!{PYTHON}" + """
import itertools, json, os, subprocess, sys
def command(*words, **options):
    sys.stdout.flush()
    return subprocess.run(words, **options)

def hook(event, **fields):
    message = json.dumps({"hook_event_name": event, "cwd": os.getcwd(), **fields})
    reply = command("/bin/sh", "-c", ": 3>/dev/gatehouse-hook", input=message.encode(),
                    stdout=subprocess.PIPE).stdout
    return json.loads(reply)["hookSpecificOutput"]["additionalContext"] if reply else None

def prompt(text):
    hook("UserPromptSubmit", prompt=text)

def answer(text):
    hook("Stop", last_assistant_message=text)

call_ids = itertools.count(1)
def tool(name, arguments, act, **fields):
    fields.update(tool_name=name, tool_input=arguments, tool_use_id=str(next(call_ids)))
    hook("PreToolUse", **fields)
    try:
        act()
    except OSError as error:
        return hook("PostToolUseFailure", error=str(error), **fields)
    return hook("PostToolUse", **fields)

def step(script, why=None, **fields):
    return tool("Bash", {"command": script, "description": why},
                lambda: command("/bin/sh", "-c", script), **fields)

def edit(path, text, **fields):
    def write():
        with open(path, "w") as file:
            file.write(text)
    return tool("Write", {"file_path": os.path.abspath(path), "content": text}, write, **fields)

exec(sys.argv[-1])
"""


def install(gh, agent, folder="~/.local/bin"):
    """Puts it on PATH, and its key in the environment."""
    program = gh.write(f"{folder}/{agent.name}", SOURCE, 0o755)
    gh.env.update({"PATH": f"{program.parent}:{gh.env['PATH']}", agent.key: KEY})
    return program


def outcomes(done):
    return [json.loads(line) for line in done.stdout.splitlines()]
