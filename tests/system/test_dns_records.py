"""SRV and TXT look-ups, against a name server on an island."""

import contextlib
import shutil
import socket
import struct
import threading

import pytest

from harness import until
from network import Island, connects, script

SRV, TXT = 33, 16
SERVICE = "_mongodb._tcp.db.example.test"
CLIENT = """
import ctypes
def look_up(name, kind):
    reply = ctypes.create_string_buffer(9000)
    size = ctypes.CDLL("libresolv.so.2").res_query(name.encode(), 1, kind, reply, len(reply))
    return reply.raw[:max(size, 0)]
"""


def record(kind, data):
    return struct.pack("!HHHIH", 0xc00c, kind, 1, 60, len(data)) + data


@pytest.fixture
def seen(gh):
    """The names that have left the machine. The SRV record's target is compressed."""
    server = Island(gh).bound("198.51.100.53", 53, socket.SOCK_DGRAM)
    names = []

    def serve():
        with contextlib.suppress(OSError, TypeError, ValueError):
            while True:
                query, client = server.recvfrom(512)
                end = query.index(0, 12)
                name = "".join(chr(c) if c > 32 else "." for c in query[13:end])
                names.append(name)
                domain = struct.pack("!H", 0xc000 | query.index(b"\7example"))
                answer = record(TXT, b"\x0dreplicaSet=rs") if query[end + 2] == TXT else \
                    record(SRV, struct.pack("!HHH", 0, 0, 27017) + b"\5shard" + domain)
                flags = 0x8183 if "missing" in name else 0x8180
                server.sendto(query[:2] + struct.pack("!5H", flags, 1, 1, 0, 1) + query[12:end + 5]
                              + answer + record(1, b"REAL"), client)

    threading.Thread(target=serve, daemon=True).start()
    yield names
    with contextlib.suppress(OSError):
        server.shutdown(socket.SHUT_RDWR)
    server.close()


def client(*lines):
    return script(CLIENT + "\n".join(lines))


BOTH = client(f"print(look_up('{SERVICE}', {SRV}).endswith(b'\\5shard\\7example\\4test\\0'))",
              f"print(look_up('db.example.test', {TXT}).endswith(b'replicaSet=rs'))")


@pytest.mark.parametrize("rule", ["*.example.test:27017", "db.example.test"])
def test_a_rule_for_the_host_allows_its_records(gh, seen, rule):
    assert gh.run(*BOTH, rules=[f"allow connect {rule}"]).stdout == "True\nTrue\n"
    assert seen == [SERVICE, "db.example.test"]
    assert [event["target"] for event in connects(gh)] == [f"{name}:53" for name in seen]


@pytest.mark.parametrize("lifetime", ["once", "project"])
def test_one_answer_allows_both(gh, seen, lifetime):
    run = gh.start(*BOTH)
    [question] = gh.pending()
    assert (question["target"], seen) == ("db.example.test:53", [])
    gh.cli("allow", question["id"], "--for", lifetime)
    assert gh.finish(run).stdout == "True\nTrue\n"
    assert ("True" in gh.run(*BOTH).stdout) == (lifetime == "project")


@pytest.mark.parametrize("rules", [
    [], ["allow connect example.test"], ["allow connect *.example.test --by curl"],
    ["allow connect *.example.test:27017", "deny connect db.example.test"],
    ["allow connect *.example.test:27017", "network model-only"],
])
def test_a_name_that_is_not_allowed_stays_on_the_machine(gh, seen, rules):
    done = gh.run(*BOTH, rules=rules)
    assert (done.stdout, seen) == ("False\nFalse\n", [])
    assert f"refused connect {SERVICE}:53" in done.stderr


def test_optional_services_and_missing_names_ask_nothing(gh, seen):
    gh.run(*client(f"assert not look_up('_http._tcp.other.test', {SRV})",
                   f"assert not look_up('missing.example.test', {TXT})"),
           rules=["allow connect *.example.test"])
    assert (gh.asked(), seen) == ([], ["missing.example.test"])


def test_a_question_holds_up_no_other_look_up_and_goes_with_its_asker(gh, seen):
    run = gh.start(*client("child = os.fork() or look_up('db.example.test', 16)", "input()",
                           "socket.gethostbyname('other.test')", "os.kill(child, 9)", "input()"),
                   stdin=-1)
    gh.pending()
    run.stdin.write("\n")
    run.stdin.flush()
    until(lambda: not gh.json("pending"), "the question to be withdrawn")
    assert run.poll() is None and seen == []


@pytest.mark.heavy
@pytest.mark.only("namespaces")
def test_node_gets_both_at_once(gh, seen):
    node = shutil.which("node") or pytest.skip("needs node")
    done = gh.run(node, "-e", f"""Promise.all([dns.promises.resolveSrv('{SERVICE}'),
        dns.promises.resolveTxt('db.example.test')])
        .then(([a, b]) => console.log(a[0].name, b[0][0]))
        """, rules=["allow connect *.example.test:27017"])
    assert done.stdout == "shard.example.test replicaSet=rs\n"
