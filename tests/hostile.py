"""What a member's commands can leave in a workspace, and small volumes to leave it on."""

import os
import subprocess
from contextlib import contextmanager

import pytest

DEPTH = 1100
ODD_NAMES = (b"new\nline", b"\xff\xfe", b"back\\slash", b"%41", b"-rf", b" ", b"x" * 255)


def nest(root, depth=DEPTH, name="d"):
    """Folders in folders, with the file "bottom" in the last."""
    folder = os.open(root, os.O_DIRECTORY)
    for _ in range(depth):
        os.mkdir(name, dir_fd=folder)
        above, folder = folder, os.open(name, os.O_DIRECTORY, dir_fd=folder)
        os.close(above)
    file = os.open("bottom", os.O_WRONLY | os.O_CREAT, 0o644, dir_fd=folder)
    os.write(file, b"deep down")
    os.close(file)
    os.close(folder)


def litter(root, outside):
    """One of everything. Links lead to `outside`, a folder."""
    root.mkdir(parents=True, exist_ok=True)
    nest(root)
    nest(root, 300, "long" * 60)
    for name in ODD_NAMES:
        (root / os.fsdecode(name)).write_bytes(name)
    (root / "out").symlink_to(outside)
    (root / "loop").symlink_to("loop")
    os.mkfifo(root / "fifo")
    with (root / "sparse").open("wb") as file:
        file.seek(500 << 20)
        file.write(b"middle")
        file.truncate(1 << 30)
    (root / "twin").write_bytes(os.urandom(1 << 20))
    (root / "twins").mkdir()
    for number in range(300):
        (root / "twins" / str(number)).hardlink_to(root / "twin")
    (root / "shut" / "inner").mkdir(parents=True)
    (root / "shut" / "inner" / "secret").write_text("kept")
    for path in ("shut/inner/secret", "shut/inner", "shut"):
        (root / path).chmod(0)


@contextmanager
def small_volume(folder, megabytes, inodes=100_000):
    folder.mkdir(parents=True, exist_ok=True)
    options = f"size={megabytes}m,nr_inodes={inodes},mode=0700"
    mount = ["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small tmpfs needs root")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
