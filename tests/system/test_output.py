"""What a detached run printed."""

import pytest

from harness import BINARY, PYTHON, until
from screen import Screen

pytestmark = pytest.mark.once


def detach(gh, *command, **options):
    return gh.native(*gh.run_words(command, flags=["--detach", "--on-ask", "deny"]),
                     **options).stdout.strip()


def whole_output(gh, *command):
    return gh.cli("output", "--follow", detach(gh, *command))


def test_it_is_plain_private_text_that_goes_with_prune(gh):
    secret = gh.write("~/outside/note")
    long_line = "é" * 40000
    done = whole_output(gh, rf"""
        printf '\033[31mred\033[m\tcell\n10%%\r50%%\r\033[Kdone\nab\bc\n'
        printf '\033]52;c;eA==\a\033]0;title\a\302\233 \342\200\256 \377\n'
        cat {secret} 2>/dev/null; echo {long_line}; printf unfinished; exit 3""")
    lines = done.stdout.splitlines()
    assert lines[:6] == ["red\tcell", "done", "ac", r"\u{9b} \u{202e} \xff", long_line,
                         "unfinished"]
    assert lines[6].startswith("gatehouse: ") and "outside/note" in "".join(lines[6:])
    assert gh.cli("output").stdout == done.stdout

    part, = (gh.state / "output").glob("*/*")
    assert part.stat().st_mode & 0o777 == 0o600
    assert "Permission denied" in gh.run("cat", part, rules=["allow read ~"], status=1).stderr
    assert "only a detached run's" in gh.cli("output", "last", status=1).stderr

    gh.cli("prune", "--older-than", "1d")
    assert part.exists()
    gh.cli("prune", "--older-than", "0s")
    assert not list((gh.state / "output").iterdir())


def test_secrets_are_redacted_before_they_are_stored(gh):
    secret = "m4deUp9Z" * 5
    gh.write("say", f"""echo "cloning with ghp_{secret}"; echo DB_PASSWORD={secret}
        echo "postgres://app:{secret}@example.com/app"; echo '-----BEGIN PRIVATE KEY-----'
        echo "  2  {secret}"; echo '-----END PRIVATE KEY-----'
        echo commit {'1a' * 20}; printf 'Authorization: Bearer {secret}'""")
    assert whole_output(gh, "bash", "say").stdout.splitlines() == [
        "cloning with ghp_REDACTED", "DB_PASSWORD=REDACTED",
        "postgres://app:REDACTED@example.com/app", "-----BEGIN PRIVATE KEY-----", "  2  REDACTED",
        "-----END PRIVATE KEY-----", f"commit {'1a' * 20}", "Authorization: REDACTED"]
    part, = (gh.state / "output").glob("*/*")
    assert secret not in part.read_text()


def test_only_the_newest_megabytes_are_kept_and_none_of_those_is_missing(gh):
    run = detach(gh, PYTHON, "-c", "for n in range(14000): print(n, 'x' * 1000)")
    until(lambda: not gh.json("ps"), "the end")
    done = gh.cli("output", run)
    numbers = [int(line.split()[0]) for line in done.stdout.splitlines()]
    assert numbers == list(range(numbers[0], 14000))
    assert 4 << 20 <= len(done.stdout) < (8 << 20) + (1 << 17)
    assert "earlier output was dropped" in done.stderr


def test_a_program_that_redraws_leaves_what_a_terminal_would_have(gh):
    done = whole_output(gh, PYTHON, "-c", r"""if 1:
        print("before\nstatus: starting")
        for n in range(100):
            print(f"\033[A\033[2Kline {n}\nstatus: {n}")
        print("\033[?1049h\033[Hold\033[Hpager\033[?1049l", end="")
        for n in range(100):
            print("plain", n)
        print("x" * 300)
        print("\033[H\033[2Jafter clear")""")
    lines = done.stdout.splitlines()
    assert lines.count("pager") == 1
    lines.remove("pager")
    assert lines == ["before", "status: starting", *(f"line {n}" for n in range(100)), "status: 99",
                     *(f"plain {n}" for n in range(100)), "x" * 300, "after clear"]


def test_a_run_that_is_detached_later_is_kept_from_its_screen_on(gh):
    screen = Screen(gh, *gh.run_words(["echo first; printf 'Go on? '; read -r x; echo last"]))
    screen.wait("Go on?")
    assert not (gh.state / "output").exists()
    screen.keys("C-^")
    until(lambda: gh.cli("output", status=None).stdout == "first\nGo on?\n", "the prompt")
    follower = gh.spawn(BINARY, "output", "--follow")
    attached = Screen(gh, BINARY, "attach", "last")
    attached.wait("Go on?")
    attached.keys("y", "Enter")
    assert gh.finish(follower).stdout == "first\nGo on? y\nlast\n"
