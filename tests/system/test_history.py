"""log, report, sql, verify, export and prune, on a history in each stored format.

The samples never change: every later release has to open them and give these answers.
"""

import csv
import fcntl
import io
import json
import os
import re
import resource
import shutil
import socket
import sqlite3
import struct
from contextlib import closing

import pytest

from harness import BINARY, SOURCE, until

pytestmark = pytest.mark.once

SAMPLES = SOURCE / "tests/system/samples"
MANUAL = (SOURCE / "share/doc/audit.md").read_text()
HEAD = "60:154c8f2e29f1096efe761d7caa68f6aeb96d7c7cfd684d9a724511686e517091"
HOSTILE = "/home/me/web/\x1b[2J`x`\n\\xff,\";=1+1"


@pytest.fixture(params=["audit-v1.db", "audit-v2.db"])
def past(gh, request):
    gh.state.mkdir(parents=True)
    shutil.copyfile(SAMPLES / request.param, gh.state / "audit.db")
    return gh


def targets(past, *filters):
    return [event["target"] for event in past.log(*filters)]


def test_the_sample_verifies_until_it_is_edited(past):
    assert past.json("verify", "--head", HEAD)[0]["runs"] == 2
    with closing(sqlite3.connect(past.state / "audit.db")) as db, db:
        db.execute("UPDATE entry SET target = '/home/me/web/README' WHERE id = 33")
    assert "event 33 in run 1 was edited" in past.cli("verify", status=1).stderr
    assert "not a head" in past.cli("verify", "--head", "60", status=2).stderr


@pytest.mark.parametrize("index, row", [
    ("entry_uncommon", "facts & 2"), ("entry_rare", "facts & 16384"),
    ("entry_detail", "facts = 8192"),
])
def test_verify_finds_a_row_that_only_an_index_has(past, index, row):
    def edit(script, *values):
        with closing(sqlite3.connect(past.state / "audit.db")) as db, db:
            db.execute("PRAGMA writable_schema = ON")
            return db.execute(script, values).fetchall()

    past.cli("verify")
    edit(f"INSERT INTO entry SELECT 0, facts, run, time_ms, seq, pid, ref, rule, count, link,"
         f" result, 'forged', extra, step FROM entry WHERE {row} LIMIT 1")
    hidden, = edit("DELETE FROM sqlite_master WHERE name = ? RETURNING *", index)
    edit("DELETE FROM entry WHERE id = 0")
    edit("INSERT INTO sqlite_master VALUES(?, ?, ?, ?, ?)", *hidden)
    assert f"index {index} was edited" in past.cli("verify", "--head", HEAD, status=1).stderr


def answers(past, **options):
    commands = (["verify", "--head", HEAD], ["log", "--json"], ["log", "--verdict", "deny"],
                ["log", "--kind", "exec", "--match", "git", "-n", "1"], ["report", "1"],
                ["export"], ["sql", "SELECT * FROM events"], ["sql", "SELECT * FROM rules"])
    return [past.cli(*command, **options).stdout for command in commands]


def stored_format(past):
    with closing(sqlite3.connect(past.state / "audit.db")) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def test_a_migration_changes_no_entry(past):
    def entries():
        with closing(sqlite3.connect(past.state / "audit.db")) as db:
            db.text_factory = bytes
            return [[row[:13] for row in db.execute(f"SELECT * FROM {table}")]  # without `step`
                    for table in ("entry", "rule_text", "saved", "trust", "policy", "ledger")]

    before = entries()
    past.cli("verify", "--head", HEAD)
    assert stored_format(past) == 3 and entries() == before
    past.run("for i in $(seq 200); do : >f$i; done")
    past.cli("verify", "--head", HEAD)
    assert targets(past, "--match", "readme") == ["/home/me/web/README.md"]


def test_the_sample_of_format_3(gh):
    gh.state.mkdir(parents=True)
    shutil.copyfile(SAMPLES / "audit-v3.db", gh.state / "audit.db")
    shutil.copyfile(SAMPLES / "audit-v3.backlog", gh.state / "backlog-4")
    assert [event["count"] for event in gh.log("--match", "/file0.c")] == [3, 2]
    for head in (HEAD, (SAMPLES / "audit-v3.head").read_text()):
        assert gh.json("verify", "--head", head)[0]["runs"] == 4
    assert gh.json("sql", "SELECT state, status FROM runs WHERE name = 'late'") == \
        [{"state": "exited", "status": 7}]
    assert targets(gh, "--by", "withdrawn") == ["/home/me/.ssh/key"]
    assert gh.json("sql", "SELECT step, prompt, intent, status FROM steps WHERE run = 4") == [
        {"step": step, "prompt": "Who calls parse()?", "intent": "Find the callers", "status": 0}
        for step in (1, 2)]
    first = gh.log("--run", "search", "--match", "/file0.c")[0]
    assert gh.log("--run", "search", "--kind", "read", "--since", first["last_time"]) == [first]
    assert re.search(r"file0.c  x3  \[last at \d\d:\d\d:00]", gh.cli("log").stdout)
    test_log_and_the_view_agree(gh)


def test_a_live_older_run_puts_off_the_migration(past):
    version = stored_format(past)
    with closing(sqlite3.connect(past.state / "audit.db")) as db, db:
        db.execute("UPDATE run SET end_id = NULL WHERE id = 2")
    # A supervisor of any release locks the byte of the folder that has its run's number.
    live = os.open(past.state, os.O_RDONLY)
    fcntl.fcntl(live, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_RDLCK, 0, 2, 1, 0))
    try:
        assert targets(past, "--op", "delete") == ["/home/me/web/old.c"]
        for refused in (past.run("true", status=125), past.cli("log", "--follow", status=1),
                        past.cli("rules", "add", "allow exec true", status=1)):
            assert "run 2 is from an older gatehouse" in refused.stderr
            assert "'gatehouse stop 2'" in refused.stderr
        assert stored_format(past) == version
    finally:
        os.close(live)
    past.run("true")
    assert stored_format(past) == 3


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write whatever the mode")
@pytest.mark.parametrize("companions", [[], ["-wal"], ["-wal", "-shm"]])
@pytest.mark.parametrize("file_mode, folder_mode", [(0o400, 0o700), (0o400, 0o500), (0o600, 0o500)])
def test_a_read_only_copy_is_read_and_left_alone(past, companions, file_mode, folder_mode):
    copy = past.root / "case #1?%41" / "gatehouse"
    copy.mkdir(parents=True, mode=0o700)
    with closing(sqlite3.connect(past.state / "audit.db")) as db:
        with db:
            db.execute("UPDATE saved SET reason = 'only in the log'")
        for suffix in ["", *companions]:
            shutil.copy(past.state / f"audit.db{suffix}", copy)
            (copy / f"audit.db{suffix}").chmod(file_mode)
    content = (copy / "audit.db").read_bytes()
    copy.chmod(folder_mode)
    elsewhere = {"env": {"XDG_STATE_HOME": str(copy.parent)}}
    try:
        found = answers(past, **elsewhere)
        assert found[:-1] == answers(past)[:-1]
        assert ("only in the log" in found[-1]) == bool(companions)
        if file_mode == 0o400 or "-shm" not in companions:
            assert "cannot write the history" in past.run("true", status=125, **elsewhere).stderr
            assert "cannot write the history" in past.cli("doctor", status=1, **elsewhere).stdout
            assert (copy / "audit.db").read_bytes() == content
            assert len(list(copy.iterdir())) == 1 + len(companions)
    finally:
        copy.chmod(0o700)


def test_a_history_with_no_room_to_migrate_is_read(past):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (32768, 32768))

    version = stored_format(past)
    cramped = answers(past, preexec_fn=limit_files)
    assert (past.state / "audit.db-wal").stat().st_size == 0
    assert "disk" in past.run("true", status=125, preexec_fn=limit_files).stderr
    assert stored_format(past) == version
    assert answers(past) == cramped and stored_format(past) == 3


def test_log_filters(past):
    assert targets(past, "--verdict", "deny", "--kind", "READ") == ["/home/me/.aws/credentials"]
    assert targets(past, "--op", "delete") == ["/home/me/web/old.c"]
    assert targets(past, "--run", "last", "--kind", "exec,connect") == ["make test"]
    assert targets(past, "--match", "readme") == ["/home/me/web/README.md"]
    assert targets(past, "--by", "person", "-n", "1") == ["git push origin main"]
    assert targets(past, "--match", "1+1") == [HOSTILE]
    secret, = past.log("--secrets")
    assert past.log("--since", secret["time"])[0] == secret
    assert past.log("--until", secret["time"])[-1]["id"] < secret["id"]
    assert "one of deny, allow" in past.cli("log", "--verdict", "ask", status=2).stderr
    assert "not a time" in past.cli("log", "--since", "soon", status=2).stderr
    assert "no run nope" in past.cli("log", "--run", "nope", status=1).stderr


def test_log_and_the_view_agree(past):
    viewed = past.json("sql", "SELECT * FROM events")
    for event, row in zip(past.log(), viewed, strict=True):
        row["argv"] = row["argv"] and json.loads(row["argv"])
        for key in event.keys() & row.keys():
            assert (event[key] or None) == (row[key] or None), (key, event)


def test_text_folds_routine_reads_and_stays_text(past):
    text = past.cli("log").stdout
    assert "(2 routine reads)" in text and "libc" not in text and "~/web/README.md" in text
    assert "libc" in past.cli("log", "--all").stdout
    for command in (["log"], ["log", "--csv"], ["log", "--json"], ["report", "1", "--all"],
                    ["export"], ["report", "1", "--html"], ["timeline", "1", "--all"],
                    ["report", "1", "--markdown", "--all"], ["sql", "SELECT target FROM events"]):
        output = past.cli(*command).stdout
        assert "[2J" in output and "\x1b" not in output
    assert "`` ~/web/\\x1b[2J`x`\\n" in past.cli("report", "1", "--markdown", "--all").stdout


def test_csv_has_no_formulas(past):
    output = past.cli("log", "--csv").stdout
    rows = list(csv.DictReader(io.StringIO(output)))
    assert len(rows) == len(past.log())
    assert "'=needs the port" in [row["reason"] for row in rows]
    assert ";=" not in output
    assert past.cli("sql", "--csv", "SELECT -1 a, '-1' b, ' @x' c").stdout.split("\n")[1] == \
        "-1,'-1,' @x"


def test_report(past):
    report, = past.json("report", "web")
    secret, = report["secrets"]
    assert (secret["path"], secret["command"]) == ("/home/me/web/.env", "cat .env")
    assert [(s["target"], s["open_before"]) for s in secret["sent"]] == \
        [("api.example.com:443", True), ("paste.example.com:443", False)]
    changes = {file["path"].rpartition("/")[2]: file["change"] for file in report["files"]}
    assert [changes[name] for name in ("new.c", "main.c", "saved.c", "old.c", "a.tmp")] == \
        ["created", "changed", "changed", "deleted", "temporary"]
    assert [refusal["count"] for refusal in report["refusals"]] == [3, 1]
    text = past.cli("report", "--since", "2020-01-01", "--all").stdout
    assert text.startswith("SECRETS READ BEFORE DATA WAS SENT")
    assert "its supervisor died" in text and "\n    git push origin main  (status 1)\n" in text
    assert past.cli("report").stdout.startswith("No secret was read")


def test_the_manuals_ten_questions(past):
    queries = re.findall(r"```sql\n(.*?)```", MANUAL, re.DOTALL)
    answers = [
        ("state", ["exited", "died"]),
        ("status", [0, 0, 0, 0, 0, 1, 2]),
        ("command", ["cat .env"]),
        ("host", ["api.example.com:443", "paste.example.com:443"]),
        ("sent", [2 << 20, 4096, 10]),
        ("target", ["/home/me/web/old.c"]),
        ("target", ["/home/me/notes.txt"]),
        ("kind", ["read", "rule", "exec"]),
        ("times", [3, 1]),
        ("command", ["agent --api-key REDACTED", "bash -c 'rm old.c'", "rm old.c"]),
    ]
    for query, (column, values) in zip(queries, answers, strict=True):
        assert [row[column] for row in past.json("sql", "-", input=query)] == values, query


def test_the_views_have_the_documented_columns(past):
    for view in ("runs", "events", "commands", "prompts", "steps", "rules"):
        line = re.search(rf"^\| `{view}` \| (.*)", MANUAL, re.MULTILINE)[1]
        columns = past.json("sql", f"PRAGMA table_info({view})")
        assert [column["name"] for column in columns] == re.findall(r"`(\w+)`", line)


def test_sql_only_reads(past):
    for query in ("DELETE FROM entry RETURNING id", "DROP VIEW events", "VACUUM INTO 'copy'",
                  "ATTACH 'copy' AS c", "PRAGMA user_version = 9", "CREATE TEMP TABLE t(a)",
                  "PRAGMA wal_checkpoint", "SELECT 1; DELETE FROM entry", "COMMIT", "",
                  "SELECT load_extension('x')"):
        assert not past.cli("sql", query, status=1).stdout
    assert not past.path("copy").exists()
    assert "no such table: event" in past.cli("sql", "SELECT * FROM event", status=1).stderr
    assert past.json("sql", "SELECT value FROM events, json_each(argv) WHERE run = 2; -- end") == \
        [{"value": "make"}, {"value": "test"}]
    past.cli("verify", "--head", HEAD)


def test_export_resumes(past):
    def export(*options, **more):
        lines = past.cli("export", *options, **more).stdout.splitlines()
        return [json.loads(line) for line in lines]

    rows = export("--cursor", "cursor")
    assert [row["id"] for row in rows] == list(range(1, 61))
    outcome = next(row for row in rows if row["kind"] == "outcome" and row.get("bytes_out") == 4096)
    assert next(r for r in rows if r.get("number") == outcome["of"])["kind"] == "connect"
    assert export("--cursor", "cursor") == []
    past.write("cursor", "\ufeff58\r\n")
    with open("/dev/full", "w") as full:
        past.cli("export", "--cursor", "cursor", stdout=full, status=1)
    assert export("--cursor", "cursor") == export("--after", "58") == rows[58:]
    assert "another history" in past.cli("export", "--after", "61", status=1).stderr


def test_a_cursor_does_not_pass_what_until_leaves_out(past):
    rows = past.json("export")
    first = past.json("export", "--cursor", "cursor", "--until", rows[-1]["time"])
    rest = past.json("export", "--cursor", "cursor")
    assert first and rest
    assert {row["id"] for row in first + rest} == {row["id"] for row in rows}


def test_values_that_a_run_was_given_are_not_stored(gh):
    gh.write(".env", "DB_PASSWORD=tr0ub4dor-x9\nOTHER_PASSWORD=postgres\n")
    child = gh.start('. ./.env; /bin/echo "$DB_PASSWORD" "$MY_TOKEN" postgres',
                     rules=["allow read ./.env", "env MY_TOKEN=k7-horse-battery", "ask exec echo"])
    gh.cli("allow", gh.pending()[0]["id"], "--for", "project")
    assert gh.finish(child).stdout == "tr0ub4dor-x9 k7-horse-battery postgres\n"
    assert gh.log("--by", "person")[0]["argv"][1:] == ["REDACTED", "REDACTED", "postgres"]
    stored = b"".join(path.read_bytes() for path in gh.state.glob("audit.db*"))
    assert b"tr0ub4dor" not in stored and b"horse-battery" not in stored


def test_export_follows_into_rsyslogd(past):
    port, received = past.root / "port", past.root / "received"
    config = past.write("rsyslog.conf", f"""
        module(load="imtcp")
        input(type="imtcp" address="127.0.0.1" port="0" listenPortFileName="{port}")
        template(name="parts" type="string"
                 string="%protocol-version% %syslogseverity-text% %procid% %msgid% %msg%\\n")
        if $app-name == "gatehouse" then action(type="omfile" file="{received}" template="parts")
    """)
    # A copy, since a distribution's AppArmor profile keeps the installed one to its usual folders.
    daemon = shutil.copy(shutil.which("rsyslogd", path="/usr/sbin:/usr/bin:/sbin"), past.root)
    past.spawn(daemon, "-n", "-f", config, "-i", past.root / "pid")

    def listening():
        with socket.socket() as probe:
            number = port.exists() and port.read_text()
            return number and probe.connect_ex(("127.0.0.1", int(number))) == 0 and int(number)

    def messages(count):
        until(lambda: received.exists() and received.read_text().count("\n") >= count)
        return [line.split(" ", 4) for line in received.read_text().splitlines()]

    address = f"tcp://127.0.0.1:{until(listening)}"
    past.spawn(BINARY, "export", "--follow", "--cursor", "cursor", "--to", address)
    exported = [json.loads(line) for line in past.cli("export").stdout.splitlines()]
    assert [json.loads(message[4]) for message in messages(60)] == exported
    assert messages(60)[33][:4] == ["1", "warning", "1", "read"]
    past.cli("rules", "add", "--for", "always", "allow exec echo " + "é" * 2000 + " x" * 2000)
    assert json.loads(messages(61)[60][4])["truncated"]
    until(lambda: past.path("cursor").read_text() == "61\n")


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        yield server


def export_to(past, listener, *options, **more):
    address = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
    child = past.spawn(BINARY, "export", "--json", "--to", address, *options, **more)
    connection = listener.accept()[0]
    connection.settimeout(30)
    return child, connection


def test_export_fails_if_the_receiver_has_gone(past, listener):
    past.json("verify")
    with closing(sqlite3.connect(past.state / "audit.db")) as db:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        db.execute("BEGIN EXCLUSIVE")  # holds export back until the connection is closed
        child, connection = export_to(past, listener, "--after", "59")
        connection.close()
    assert child.wait() == 1


def test_export_suits_a_receiver_that_never_answers(past, listener):
    child, connection = export_to(past, listener, "--cursor", "cursor", "--follow")
    with connection, connection.makefile() as lines:
        connection.shutdown(socket.SHUT_WR)
        past.cli("rules", "add", "--for", "always", "allow exec true")
        assert [json.loads(lines.readline())["id"] for _ in range(61)][-1] == 61
        until(lambda: past.path("cursor").read_text() == "61\n")


def test_export_to_an_address_outlives_its_standard_output(past, listener):
    reader, writer = os.pipe()
    os.close(reader)
    child, connection = export_to(past, listener, "--after", "59", "--follow", stdout=writer)
    os.close(writer)
    with connection, connection.makefile() as lines:
        assert json.loads(lines.readline())["id"] == 60
        past.cli("rules", "add", "--for", "always", "allow exec true")
        assert json.loads(lines.readline())["id"] == 61


def test_export_refuses_a_port_that_would_wrap(past, listener):
    address = f"tcp://127.0.0.1:{listener.getsockname()[1] + 65536}"
    assert "not from 1 to 65535" in past.cli("export", "--to", address, status=2).stderr


@pytest.mark.heavy
def test_prune_works_on_a_nearly_full_disk(gh):
    if gh.native("unshare", "-rm", "true", status=None).returncode:
        pytest.skip("a small disk needs a mount namespace")
    gh.run("seq -f %0200g 10000 | xargs touch; find . -name '0*' -delete")
    gh.json("prune", "--older-than", "2020-01-01")
    size = (gh.state / "audit.db").stat().st_size + (4 << 20)
    script = f"""mount -t tmpfs -o size={size} small "$XDG_STATE_HOME" &&
        install -D {gh.state}/audit.db "$XDG_STATE_HOME/gatehouse/audit.db" &&
        gatehouse prune --max-size 0 && gatehouse verify"""
    done = gh.native("unshare", "-rm", "sh", "-c", script, env={"XDG_STATE_HOME": str(gh.outside)})
    assert "Removed 1 run" in done.stdout and "of 0 runs are intact" in done.stdout


def test_prune(past):
    assert "needs a unit" in past.cli("prune", "--older-than", "30", status=2).stderr
    assert past.json("prune", "--older-than", "2020-01-01")[0]["runs"] == 0
    assert past.json("prune", "--max-size", "0", "--dry-run")[0]["runs"] == 2
    second = past.log("--run", "2")[0]["time"]
    assert past.json("prune", "--older-than", past.log()[-1]["time"])[0]["runs"] == 1
    assert past.log()[0]["time"] == second
    past.cli("verify", "--head", HEAD)
