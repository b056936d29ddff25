"""A stand-in for Claude Code, Codex or Gemini CLI, with a login, a key and transcripts."""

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

    def folder(self, gh, moved):
        """Where its state is, after setting the variable if that is to be moved."""
        if not moved:
            return gh.home / f".{self.name}"
        gh.env[self.home] = str(gh.home / "moved")
        return gh.home / ("moved/.gemini" if self.name == "gemini" else "moved")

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
               None)
AGENTS = [CLAUDE, CODEX, GEMINI]

# Its last argument is Python code, which it runs as its own.
SOURCE = f"""#!{PYTHON}
import os, subprocess, sys
def command(*words, **options):
    sys.stdout.flush()
    return subprocess.run(words, **options)
exec(sys.argv[-1])
"""


def install(gh, agent, folder="~/.local/bin"):
    """Puts it on PATH, and its key in the environment."""
    program = gh.write(f"{folder}/{agent.name}", SOURCE, 0o755)
    gh.env.update({"PATH": f"{program.parent}:{gh.env['PATH']}", agent.key: KEY})
    return program


def outcomes(done):
    return [json.loads(line) for line in done.stdout.splitlines()]
