"""`limit` lines. Every hog here stops by itself if the limit does not stop it."""

import pytest

from harness import PYTHON

MIB = 1 << 20

FLOOD = """
import os, signal, sys, threading
made, done = 0, threading.Event()
try:
    while made < 100:
        if sys.argv[1] == "threads":
            threading.Thread(target=done.wait, daemon=True).start()
        elif os.fork() == 0:
            os.close(1)
            signal.pause()
        made += 1
except (BlockingIOError, RuntimeError):
    pass
print(made)
"""

# Four forkers at once; each of them and of their children writes one byte.
RACE = """
import os, signal
hold, release = os.pipe()
done, finished = os.pipe()
def flood():
    try:
        for _ in range(25):
            if os.fork() == 0:
                break
    except BlockingIOError:
        pass
for _ in range(4):
    if os.fork() == 0:
        os.close(release)
        os.read(hold, 1)
        flood()
        os.write(finished, b"x")
        os.close(finished)
        signal.pause()
os.close(release)
os.close(finished)
print(len(os.fdopen(done).read()) + 1)
"""

# Either of the two fits in 100M.
HOGS = """
import subprocess, sys
held = b"x" * (30 << 20)
larger = "import time; held = b'x' * (75 << 20); time.sleep(20)"
print(subprocess.run([sys.executable, "-c", larger]).returncode)
"""

SHARERS = """
import mmap, os, time
reserved = mmap.mmap(-1, 1 << 30, flags=mmap.MAP_PRIVATE)
held = b"x" * (40 << 20)
children = [os.fork() or time.sleep(0.3) or os._exit(0) for _ in range(5)]
print([os.waitpid(child, 0)[1] for child in children])
"""

SPIN = """
import time
wall, cpu = time.monotonic(), time.process_time()
while time.process_time() - cpu < 0.6:
    pass
print(0.6 / (time.monotonic() - wall))
"""


def reached(gh):
    return [event["target"] for event in gh.log() if event["op"] == "limit"]


@pytest.mark.parametrize("kind", ["processes", "threads"])
def test_a_flood_ends_at_the_limit(gh, kind):
    done = gh.run(PYTHON, "-c", FLOOD, kind, rules=["limit processes 20"])
    assert int(done.stdout) == 19
    assert "limit processes 20 was reached" in done.stderr and len(reached(gh)) == 1


def test_racing_forks_share_the_limit(gh):
    assert int(gh.run(PYTHON, "-c", RACE, rules=["limit processes 30"]).stdout) == 30


@pytest.mark.once
def test_ended_processes_make_room(gh):
    script = "for i in $(seq 40); do /bin/true | /bin/true || exit; done"
    gh.run(script, rules=["limit processes 4"])
    assert not reached(gh)


def test_memory_is_summed_and_the_largest_process_goes(gh):
    assert gh.run(PYTHON, "-c", HOGS, rules=["limit memory 100M"]).stdout == "-9\n"
    assert "limit memory 100M was reached" in reached(gh)[0]


@pytest.mark.only("namespaces")
def test_temporary_files_count_as_memory(gh):
    done = gh.run("head -c 100M /dev/zero >/dev/shm/x; sleep 20", rules=["limit memory 40M"],
                  status=None)
    assert done.returncode in (137, 143) and "limit memory 40M was reached" in reached(gh)[0]


@pytest.mark.once
def test_shared_and_untouched_memory_is_not_held_against_a_run(gh):
    assert gh.run(PYTHON, "-c", SHARERS, rules=["limit memory 100M"]).stdout == f"{[0] * 5}\n"


@pytest.mark.once
def test_cpu_is_held_to_its_share(gh):
    assert float(gh.run(PYTHON, "-c", SPIN, rules=["limit cpu 0.3"]).stdout) < 0.5


def test_time_ends_the_run(gh):
    done = gh.run("sleep", "50", rules=["limit time 100ms"], status=143)
    assert "limit time 100ms" in done.stderr and reached(gh)


def test_one_file_cannot_pass_the_disk_limit(gh):
    gh.run("head -c 20M /dev/zero >big", rules=["limit disk 4M"], status=153)
    assert gh.path("big").stat().st_size == 4 * MIB and reached(gh)


def test_files_are_summed_and_deleting_makes_room(gh):
    gh.write("precious", "kept")
    script = """
        i=0; while [ $i -lt 30 ] && head -c 1M /dev/zero >f$i; do i=$((i+1)); done; echo $i
        true | tee precious; rm f0; mv f1 f2; echo again >after"""
    done = gh.run(script, rules=["limit disk 4M"])
    assert int(done.stdout) == 4 and "quota" in done.stderr
    assert (gh.path("after").read_text(), gh.path("precious").read_text()) == ("again\n", "kept")


@pytest.mark.once
def test_a_writer_of_open_files_is_killed(gh):
    script = """
import time
files = [open(f"f{i}", "wb", 0) for i in range(20)]
for file in files * 16:
    file.write(bytes(1 << 18))
    time.sleep(0.01)
"""
    gh.run(PYTHON, "-c", script, rules=["limit disk 5M"], status=137)
    assert sum(path.stat().st_size for path in gh.project.glob("f*")) < 40 * MIB


@pytest.mark.once
def test_a_dry_run_says_what_enforces_each_limit(gh):
    rules = ["limit memory 1G", "limit cpu 1.5", "limit time 1h"]
    said = gh.run("true", rules=rules, flags=["--dry-run"]).stdout
    assert "limit cpu 1.5: by " in said and "by the supervisor's timer" in said
