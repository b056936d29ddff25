"""The relay against direct loopback: throughput, time to connect, and memory for many streams."""

import resource
import statistics

from harness import World, proportional_mb
from network import named, script

STREAMS = 5000
ROUNDS = 5
RULES = named("bench.test")

SERVER = """
    import threading
    def send_gigabyte(server):
        block = bytes(1 << 20)
        while True:
            with server.accept()[0] as stream:
                for _ in range(1024):
                    stream.sendall(block)
    def drop(server):
        while True:
            server.accept()[0].close()
    def hold(server):
        held = []
        while True:
            held.append(server.accept()[0])
            held[-1].send(b".")
    for work in (send_gigabyte, drop, hold):
        server = socket.create_server(("127.0.0.1", 0), backlog=4096)
        threading.Thread(target=work, args=[server]).start()
        print(server.getsockname()[1], flush=True)
"""

DOWNLOAD = """
    stream, room, total = socket.create_connection(address), bytearray(1 << 20), 0
    started = time.perf_counter()
    while size := stream.recv_into(room):
        total += size
    print(total / (time.perf_counter() - started) / 1e6)
"""

CONNECT = """
    times = []
    for _ in range(1000):
        with socket.socket() as stream:
            started = time.perf_counter()
            stream.connect(address)
            times.append(time.perf_counter() - started)
            stream.recv(1)
    print(sorted(times)[len(times) // 2] * 1000)
"""

HOLD = f"""
    import resource
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    streams = [socket.create_connection(address) for _ in range({STREAMS})]
    for stream in streams:
        stream.send(stream.recv(1))
    print(flush=True)
    input()
"""


def client(text, host, port):
    return script(f"\n    address = (socket.gethostbyname({host!r}), {port}){text}")


def compare(world, text, port):
    rounds = [(float(world.native(*client(text, "127.0.0.1", port)).stdout),
               float(world.run(*client(text, "bench.test", port), rules=RULES).stdout))
              for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*rounds)]


def measure(world):
    server = world.spawn(*script(SERVER))
    download, drop, hold = [int(server.stdout.readline()) for _ in range(3)]

    direct, relayed = compare(world, DOWNLOAD, download)
    print(f"throughput: {relayed:.0f} MB/s relayed, {direct:.0f} MB/s direct: "
          f"{relayed / direct:.2f} of it (target: at least 0.5)")

    direct, relayed = compare(world, CONNECT, drop)
    print(f"connect: {relayed:.3f} ms relayed, {direct:.3f} ms direct: "
          f"{relayed - direct:.3f} ms added (target: under 0.5)")

    run = world.start(*client(HOLD, "bench.test", hold), rules=RULES, stdin=-1)
    assert run.stdout.readline(), run.stderr.read()
    used = proportional_mb(world.own_processes(run.pid))
    print(f"{STREAMS} open connections: {used:.1f} MB, helpers included (target: under 50)")


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    world = World()
    try:
        measure(world)
    finally:
        world.close()


main()
