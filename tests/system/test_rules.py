"""`rules`, `trust` and `run --dry-run`."""

import json
import random

import pytest

from harness import denials


def verdict(gh, *request):
    return gh.json("rules", "explain", *request)[0]["verdict"]


def test_a_rule_is_added_used_listed_and_removed(gh):
    notes = gh.write("~/outside/my notes", "text")
    run = gh.start("cat", notes)
    gh.pending()
    saved = gh.json("rules", "add", "allow", "read", notes)[0]
    assert gh.finish(run).stdout == "text"
    gh.run("cat", notes)
    [rule] = gh.json("rules", "list")
    assert (rule["id"], rule["origin"], rule["for"]) == (saved["id"], "added", "project")
    assert rule["hits"] >= 1 and rule["last_used"]
    assert gh.json("rules", "list", "--workspace", gh.outside) == []
    gh.cli("rules", "remove", rule["id"])
    assert denials(gh.run("cat", notes, status=1))


@pytest.mark.once
def test_a_bad_operand_does_not_stop_the_others(gh):
    ids = [gh.json("rules", "add", f"deny read /{name}")[0]["id"] for name in "ab"]
    done = gh.cli("rules", "remove", ids[0], 98, 99, ids[1], status=1)
    assert "rule 98" in done.stderr and "rule 99" in done.stderr
    assert gh.json("rules", "list") == []
    good = gh.write("good.policy", "env A=1\n")
    assert "good.policy: ok" in gh.cli("rules", "check", "missing", good, status=1).stdout
    explained = gh.json("rules", "explain", "connect", "a/b", "FD00::1", status=1)
    assert [each["target"] for each in explained] == ["[fd00::1]:443"]


@pytest.mark.once
@pytest.mark.parametrize("typed, saved", [
    ("git push --all", "git push --all"), ("git checkout -- .", "git checkout -- ."),
    ("cargo build --profile x --for 1h", "cargo build --profile x"),
    ("rm -- -rf", "rm -rf"), ("git -- push --all", "git push --all"),
    ("make --help", "make --help"), ("-- gh pr list --json id", "gh pr list --json id")])
def test_a_commands_options_stay_in_its_rule(gh, typed, saved):
    gh.cli("rules", "add", "allow", "exec", *typed.split())
    assert [rule["line"] for rule in gh.json("rules", "list")] == [f"allow exec {saved}"]


@pytest.mark.once
@pytest.mark.parametrize("folder", ["my keys", "it's", "two\nlines"])
def test_a_guard_given_as_several_words_keeps_its_wildcard(gh, folder):
    gh.cli("rules", "add", "deny", "read", f"./{folder}/*.pem")
    assert verdict(gh, "read", f"{folder}/a.pem") == "deny"
    assert verdict(gh, "read", f"{folder}/a.txt") == "allow"


@pytest.mark.once
@pytest.mark.parametrize("word", ['"$PARENTS/my notes"', "${PARENTS}/'my notes'"])
def test_parents_can_be_quoted(gh, word):
    assert verdict(gh, "read", "~/my notes", "--rule", f"optional deny read {word}") == "deny"


@pytest.mark.once
def test_showing_trust_never_revokes_it(gh):
    gh.write(".gatehouse.policy", "env A=1\n")
    gh.cli("trust")
    gh.cli("trust", "--show", "--revoke", status=2)
    assert "are trusted" in gh.cli("trust", "--show").stdout


@pytest.mark.once
def test_explain(gh):
    [key] = gh.json("rules", "explain", "read", "../.ssh/id")
    assert (key["verdict"], key["rule"], key["sensitive"]) == ("ask", "ask read ~/.ssh", True)
    assert verdict(gh, "exec", "git", "-C", "x", "reset", "--hard") == "ask"
    assert verdict(gh, "exec", "git stash push") == "allow"
    assert verdict(gh, "write", "/tmp/a") == "allow"
    assert verdict(gh, "write", gh.outside / "a") == "ask"
    assert verdict(gh, "read", gh.state / "audit.db") == "deny"
    assert verdict(gh, "connect", "Example.com:443", "--profile", "offline") == "deny"


@pytest.mark.once
def test_bad_lines_change_and_start_nothing(gh):
    assert "not raed" in gh.cli("rules", "add", "allow raed /a", status=1).stderr
    assert "$TERM" in gh.cli("rules", "add", "allow read /$TERM", status=1).stderr
    assert gh.json("rules", "list") == []
    assert "git-ssh" in gh.run("touch ran", flags=["--profile", "none"], status=125).stderr
    file = gh.write("~/.config/gatehouse/a.policy", "include git-ssh\n\ndeny read\n")
    assert f"{file}:3: " in gh.cli("rules", "check", file, status=1).stderr
    assert f"{file}:3: " in gh.run("touch ran", status=125).stderr
    assert not gh.path("ran").exists()


@pytest.mark.once
def test_a_rule_that_cannot_win_is_warned_of(gh):
    gh.cli("rules", "add", "deny read ~/a", "--for", "always", cwd=gh.home)
    assert "can never win" in gh.cli("rules", "add", "allow read ~/a/b").stderr


@pytest.mark.once
def test_a_pasted_no_break_space_is_refused(gh):
    file = gh.write("pasted.policy", "deny exec git\u00a0push\n")
    assert "no-break space" in gh.cli("rules", "check", file, status=1).stderr


def test_a_projects_policy_tightens_at_once_and_loosens_once_trusted(gh):
    gh.write("~/outside/notes", "notes ")
    gh.write("closed", "closed ")
    lines = "deny read ./closed\nallow read ~/outside\nenv A=set\n"
    gh.write(".gatehouse.policy", lines)
    script = "cat closed ~/outside/notes; echo $A; echo '#' >>.gatehouse.policy; true"
    done = gh.run(script)
    assert done.stdout == "\n" and "gatehouse trust" in done.stderr
    assert "allow read ~/outside" in gh.cli("trust").stdout
    assert gh.run(script).stdout == "notes set\n"
    assert gh.path(".gatehouse.policy").read_text() == lines
    gh.write(".gatehouse.policy", lines + "env B=1\n")
    assert gh.run(script).stdout == "\n"


@pytest.mark.once
def test_an_untrusted_ask_makes_no_question_of_a_refusal(gh):
    gh.write(".gatehouse.policy", "ask connect *.example.com\nask write ./a\n"
             "ask write ~/outside/__pycache__/b\n")
    closed = ["connect", "a.example.com", "--rule", "default connect deny"]
    declined = ["write", "~/outside/__pycache__/b"]
    assert (verdict(gh, *closed), verdict(gh, *declined)) == ("deny", "deny")
    assert verdict(gh, *closed, "--rule", "allow connect *") == "ask"
    assert verdict(gh, "write", "a", "--rule", "default write deny") == "ask"
    gh.cli("trust")
    assert (verdict(gh, *closed), verdict(gh, *declined)) == ("ask", "ask")


@pytest.mark.once
def test_a_mistyped_guard_in_an_untrusted_policy_stops_the_start(gh):
    gh.write(".gatehouse.policy", "# ours\n\nenv A=$UNSET\ndney read ./closed\n")
    assert ".gatehouse.policy:4: unknown word" in gh.run("touch ran", status=125).stderr
    gh.write(".gatehouse.policy", "$WORD read ~\n")
    gh.run("touch ran", status=125, env={"WORD": "allow"})
    assert not gh.path("ran").exists()


def test_a_policy_file_in_use_is_not_the_runs_to_edit(gh):
    gh.write("team.policy", "env A=1\n")
    assert denials(gh.run("echo 'allow read /' >>team.policy", flags=["--profile", "team.policy"],
                          status=2))


@pytest.mark.once
def test_dry_run_shows_rules_and_only_the_names_of_dropped_variables(gh):
    done = gh.run("touch ran", rules=["deny read ~/a"], flags=["--dry-run"],
                  env={"TOKEN": "value9"})
    assert "deny read ~/a" in done.stdout and "value9" not in done.stdout
    assert "TOKEN" in done.stdout.split("dropped:")[1]
    assert not gh.path("ran").exists()


@pytest.mark.once
def test_suggestions_are_few_and_spare_what_was_refused(gh):
    for name in "data/a data/b data/c mixed/a mixed/b mixed/no .ssh/id top".split():
        gh.write(f"~/{name}")
    run = gh.start("cat ~/mixed/no")
    gh.cli("deny", gh.pending()[0]["id"])
    gh.finish(run, status=1)
    gh.run("cat ~/data/* ~/mixed/* ~/top ~/.ssh/id", flags=["--on-ask", "allow"], status=1)
    suggested = {s["line"]: s["questions"] for s in gh.json("rules", "suggest", "--apply")}
    assert suggested == {"allow read ~/data": 3, "allow read ~/mixed/a": 1,
                         "allow read ~/mixed/b": 1, "allow read ~/top": 1}
    gh.run("cat ~/data/* ~/top")
    assert gh.json("rules", "suggest") == []


@pytest.mark.once
@pytest.mark.parametrize("seed", range(3))
def test_replay_agrees_with_a_live_run(gh, seed):
    chance = random.Random(seed)
    files = [gh.write(f"{top}/{a}/{b}") for top in ("~/outside", ".") for a in "abc" for b in "xyz"]
    script = "".join(f"true <{file} && echo {file}\n" for file in files) + "true"

    def line():
        return (f"{chance.choice(['allow', 'allow', 'ask', 'deny'])} read "
                f"{chance.choice(['~/outside', '.', '**'])}/{chance.choice('abc*')}/"
                f"{chance.choice('xyz')}")

    def run(rules):
        read = set(gh.run(script, rules=rules).stdout.split())
        last = gh.log("--run", "last", "--kind", "read")
        return read, {event["target"] for event in last if event["by"] == "unattended"}

    own, proposed = [line() for _ in range(3)], [line() for _ in range(8)]
    read_before, asked_before = run(own)
    [replay] = gh.json("rules", "replay", *proposed)
    read_after, asked_after = run(own + proposed)
    assert read_before != read_after
    assert replay["questions_saved"] == len(asked_before - asked_after)
    assert replay["now_allowed"] == len(read_after - read_before)
    assert replay["now_blocked"] == len(read_before - read_after - asked_after)
    assert replay["now_asked"] == len(asked_after - asked_before)


@pytest.mark.once
def test_what_import_prints_is_a_policy(gh):
    gh.write("s.json", '{"permissions": {"deny": ["Read(./a b)", "mcp__x\\nallow read /"]}}')
    gh.write("s.policy", gh.cli("rules", "import", "s.json").stdout)
    assert verdict(gh, "read", "a b", "--profile", "s.policy") == "deny"
    assert verdict(gh, "read", "/srv/a", "--profile", "s.policy") == "ask"


@pytest.mark.once
def test_an_import_joins_the_policy_in_force(gh):
    gh.write("s.json", json.dumps({"permissions": {
        "deny": ["WebFetch(domain:*.anthropic.com)"], "allow": ["Read(~/.ssh)", "Read(~/notes)"]}}))
    gh.write("s.policy", gh.cli("rules", "import", "s.json").stdout)
    profiles = ["--profile", "s.policy", "--profile", "claude"]
    assert "deny connect" not in gh.path("s.policy").read_text()
    assert verdict(gh, "read", "~/.ssh/id", *profiles) == "ask"
    assert verdict(gh, "read", "~/notes", *profiles) == "allow"


@pytest.mark.heavy
def test_a_hundred_thousand_rules_are_imported(gh):
    rules = [f"Read(//srv/a/long/path/that/all/of/them/share/{i})" for i in range(100_000)]
    gh.write("s.json", json.dumps({"permissions": {"allow": rules}}))
    assert gh.cli("rules", "import", "s.json").stdout.count("allow read /srv") == len(rules)


def test_a_guard_with_a_shell_pattern_holds_in_a_run(gh):
    for name in ("a.p12", "id_rsa", "Secrets/x", "open"):
        gh.write(name, name)
    done = gh.run("cat", "a.p12", "id_rsa", "Secrets/x", "open", status=1, rules=[
        "deny read ./*.{key,p12}", "deny read ./id_?sa", "deny read ./[Ss]ecrets"])
    assert done.stdout == "open"


@pytest.mark.once
def test_a_new_deny_says_which_allow_it_overrides(gh):
    gh.cli("rules", "add", "allow read ~/data/public")
    assert gh.cli("rules", "add", "deny read ~/data/public/key").stderr == ""
    assert "overrides `allow read ~/data/public` (rule 1), which" in \
        gh.cli("rules", "add", "deny read ~/data").stderr
    assert "overrides `allow write $WORKSPACE` (base) and" in \
        gh.cli("rules", "add", "deny write .").stderr


def test_a_denied_hard_reset_leaves_git_stash_working(gh):
    done = gh.run("sh", "-c", """
        git() { command git -c user.name=a -c user.email=a@example.com "$@"; }
        cd "$(mktemp -d)" && git init -q && echo 1 > f && git add f && git commit -qm 1
        echo 2 > f
        git reset --hard || git reset --hard -q --no-recurse-submodules || cat f
        git stash -qu && cat f
        """, rules=["deny exec git reset --hard", "deny exec git clean"])
    assert done.stdout == "2\n1\n"
