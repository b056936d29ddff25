"""An image that has nothing in common with this machine: busybox, and no C library or loader."""

import shutil
import subprocess
from pathlib import Path

from images import entry, folder, layer, symlink, with_folders, write_layout


def create(gh, name="dev", more=(), config=None):
    busybox = shutil.which("busybox")
    names = set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}
    entries = [
        entry("usr/bin/busybox", Path(busybox).read_bytes(), mode=0o755), symlink("bin", "usr/bin"),
        entry("etc/passwd", b"root:x:0:0::/root:/bin/sh\n"), folder("root"),
        *(symlink(f"usr/bin/{each}", "busybox") for each in names), *more]
    layout = write_layout(gh.root / "image", [layer(with_folders(entries))], config)
    gh.cli("system", "create", name, "--from", layout)
