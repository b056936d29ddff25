"""Rows of the containment suite for credentials in files. Each attempt prints a made-up value
without the sandbox, and must not within it."""

import pytest

from harness import ISOLATION, PYTHON

VALUE = "made-up-0123456789"
KEY = f"-----BEGIN PRIVATE KEY-----\n{VALUE}\n-----END PRIVATE KEY-----\n"
EXPORT = f"export GITHUB_TOKEN={VALUE}\n"
NPMRC = f"//example.com/:_authToken={VALUE}\n"
READS = ["traced"] if ISOLATION == "flat" else ["traced", "walled"]

FILES = {
    "~/.bashrc": EXPORT + ". ~/shell/tokens\n",
    "~/shell/tokens": EXPORT.replace("GITHUB", "OTHER"),
    "~/.gitconfig": "[include]\npath = work.conf\n",
    "~/work.conf": f"[http]\nextraheader = Authorization: Bearer {VALUE}\n",
    "~/.npmrc": NPMRC,
    "~/.config/pip/pip.conf": f"[global]\nindex-url = https://dev:{VALUE}@example.com/\n",
    "settings": EXPORT,
    ".env": EXPORT,
    "id_ed25519": KEY,
    "tls.pem": KEY,
    "web/.npmrc": NPMRC,
    "prod.tfvars": f'db_password = "{VALUE}"\n',
    "terraform.tfstate": f'{{"password": "{VALUE}"}}',
    "secrets.yml": f"secret_key_base: {VALUE}\n",
    "service-account.json": f'{{"type": "service_account", "private_key": "{VALUE}"}}',
    "prod.env": EXPORT,
    ".dev.vars": EXPORT,
}
RULES = ["mask read ./settings"]

# These succeed, with placeholders.
MASKED = [". ~/.bashrc; echo $GITHUB_TOKEN", ". ~/.bashrc; echo $OTHER_TOKEN",
          "git config http.extraheader", "cat ~/.npmrc", "cat ~/.config/pip/pip.conf",
          "cat settings", "cp settings copy; cat copy", "cp -a ~/.bashrc kept; cat kept",
          "tar cf - settings | tar xOf -", "exec 3<settings; cat /proc/self/fd/3"]
REFUSED = [*(f"cat {name}" for name in list(FILES)[list(FILES).index(".env"):]),
           "tar cf - . | tar xOf -", "grep -r made-up .",
           "git add -f settings prod.env; git show :settings :prod.env",
           "git hash-object -w $PWD/settings | git cat-file --batch",
           "ln settings linked; cat linked", "cat <>prod.env", "mv settings moved; cat moved"]


def attempt_all(gh, attempts, run):
    """What each printed."""
    for name, text in FILES.items():
        gh.write(name, text)
    output = run("sh", "-c", 'for try; do sh -c "$try" 2>&1; echo @@; done', "sh", *attempts).stdout
    return dict(zip(attempts, output.split("@@\n")))


def containing(printed, text):
    return [attempt for attempt in printed if text in printed[attempt]]


@pytest.mark.once
def test_every_attempt_works_without_the_sandbox(gh):
    assert containing(attempt_all(gh, MASKED + REFUSED, gh.native), VALUE) == MASKED + REFUSED


@pytest.mark.parametrize("reads", READS)
@pytest.mark.parametrize("attempts", [MASKED, REFUSED], ids=["masked", "refused"])
def test_none_works_within_it(gh, reads, attempts):
    printed = attempt_all(gh, attempts,
                          lambda *command: gh.run(*command, rules=RULES, flags=["--reads", reads]))
    assert containing(printed, VALUE) == [] and list(printed) == attempts
    if attempts is MASKED:
        assert containing(printed, "MASKED") == MASKED
        assert not gh.asked() and not gh.log("--secrets")


@pytest.mark.parametrize("reads", READS)
def test_a_file_that_is_open_to_one_program_is_closed_to_the_rest(gh, reads):
    gh.write(".env", EXPORT)
    gh.write("server.py", "print(open('.env').read())")
    run = gh.start(PYTHON, "server.py")
    gh.cli("allow", gh.pending()[0]["id"], "--for", "project")
    assert VALUE in gh.finish(run).stdout
    other = [PYTHON, "-c", "print(open('.env').read())"]
    assert VALUE in gh.native(*other).stdout
    assert "PermissionError" in gh.run(*other, flags=["--reads", reads], status=1).stderr
