"""Makes a batch of seeded random changes below the current folder for each line that it reads."""

import mmap
import os
import random
import sys

rolls = random.Random(sys.argv[1])
descriptors = []
mappings = []


def path():
    return "/".join(rolls.choice("abcd") for _ in range(rolls.choice((1, 1, 2, 2, 3))))


def write():
    fd = os.open(path(), os.O_RDWR | os.O_CREAT | rolls.choice((0, os.O_TRUNC)), 0o644)
    os.write(fd, rolls.randbytes(64))
    if rolls.random() < 0.3:
        mappings.append(mmap.mmap(fd, 64))
    if rolls.random() < 0.3:
        descriptors.append(fd)
    else:
        os.close(fd)


def write_again():
    if descriptors:
        os.pwrite(rolls.choice(descriptors), rolls.randbytes(8), rolls.randrange(99))
    if mappings:
        rolls.choice(mappings)[rolls.randrange(64)] = rolls.randrange(256)


CHANGES = [
    write, write, write_again, write_again,
    lambda: os.mkdir(path()),
    lambda: os.mkdir(path()),
    lambda: os.rmdir(path()),
    lambda: os.unlink(path()),
    lambda: os.rename(path(), path()),
    lambda: os.rename(path(), path()),
    lambda: os.link(path(), path(), follow_symlinks=False),
    lambda: os.symlink(path(), path()),
    lambda: os.chmod(path(), 0o700 | rolls.randrange(0o100)),
    lambda: os.truncate(path(), rolls.randrange(64, 99)),
    lambda: descriptors and os.fchmod(rolls.choice(descriptors), 0o600 | rolls.randrange(0o100)),
    lambda: descriptors and os.close(descriptors.pop(0)),
]

for _ in sys.stdin:
    for _ in range(80):
        try:
            rolls.choice(CHANGES)()
        except OSError:
            pass
    print("done", flush=True)
