"""A lived-in home to try commands in, and the ways to look at it."""

import pytest

from harness import BINARY
from snapshot import snapshot

TOKEN = "ghp_" + "m4deUp9Z" * 4 + "abcd"
BASHRC = f"# mine\nalias ll='ls -l'\nexport GITHUB_TOKEN={TOKEN}\nPS1='$ '\n"
OWN_FOLDERS = (".local/state/gatehouse", ".cache/gatehouse")


@pytest.fixture
def home(gh):
    gh.write("~/.bashrc", BASHRC)
    gh.write("~/.profile", "umask 022\n")
    gh.write("~/.ssh/id_ed25519", "made-up private key\n", 0o600)
    gh.write("~/.ssh/authorized_keys", "ssh-ed25519 AAAAmine\n", 0o600)
    gh.write("~/notes/diary", "dear diary\n")
    gh.write("~/.cache/theirs", "cached\n")
    gh.write("~/.local/state/other", "state\n")
    gh.write("README", "hello\n")
    return gh


def state_of(folder):
    """A home's snapshot, less gatehouse's own folders."""
    return {name: facts for name, facts in snapshot(folder).items()
            if not name.startswith(OWN_FOLDERS)}


def try_words(script, *flags):
    return [BINARY, "try", "--on-ask", "deny", *flags, "--", "sh", "-ec", script]


def attempt(gh, script, *flags, **options):
    """Tries a script. Whatever would be asked is refused."""
    return gh.native(*try_words(script, *flags), **options)


def with_mounts(script, *command):
    """Words that run the command after the script has mounted things, in namespaces of its own."""
    return ["unshare", "--mount", "--map-current-user", "--keep-caps", "sh", "-ec",
            f'{script}\nexec setpriv --inh-caps=-all --ambient-caps=-all "$@"', "sh", *command]
