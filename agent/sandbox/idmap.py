"""Mounts a folder over itself so that its owner's files seem to be another user's, and goes on.

Root runs it by path, in a mount namespace that ends with the command, so it imports nothing of
ours: `idmap.py FOLDER USER COMMAND…`. No owner changes on disk, and new files get the folder's.
"""

import ctypes
import os
import signal
import sys

# These calls have the same numbers on all architectures but Alpha and MIPS.
OPEN_TREE, MOVE_MOUNT, MOUNT_SETATTR = 428, 429, 442
CLONE_NEWUSER, AT_FDCWD, AT_EMPTY_PATH, AT_RECURSIVE = 0x10000000, -100, 0x1000, 0x8000
OPEN_TREE_CLONE, MOVE_MOUNT_F_EMPTY_PATH, MOUNT_ATTR_IDMAP = 1, 4, 0x100000


def _call(name: str, *arguments: object) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    if (result := getattr(ctypes.CDLL(None, use_errno=True), name)(*words)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(result)


def _namespace(owner: os.stat_result, user: int) -> int:
    """A user namespace that holds the mapping. It takes a process to make one."""
    if (child := os.fork()) == 0:
        try:
            _call("unshare", CLONE_NEWUSER)
            os.kill(os.getpid(), signal.SIGSTOP)
        finally:
            os._exit(0)
    os.waitid(os.P_PID, child, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    try:
        for kind, on_disk in (("uid", owner.st_uid), ("gid", owner.st_gid)):
            with open(f"/proc/{child}/{kind}_map", "w") as mapping:  # noqa: PTH123
                mapping.write(f"{on_disk} {user} 1")
        return os.open(f"/proc/{child}/ns/user", os.O_RDONLY)
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _mount(folder: bytes, user: int) -> None:
    namespace = _namespace(os.stat(folder), user)  # noqa: PTH116
    flags = OPEN_TREE_CLONE | AT_RECURSIVE | os.O_CLOEXEC
    tree = _call("syscall", OPEN_TREE, AT_FDCWD, folder, flags)
    change = (ctypes.c_uint64 * 4)(MOUNT_ATTR_IDMAP, 0, 0, namespace)
    flags = AT_EMPTY_PATH | AT_RECURSIVE
    _call("syscall", MOUNT_SETATTR, tree, b"", flags, change, ctypes.sizeof(change))
    _call("syscall", MOVE_MOUNT, tree, b"", AT_FDCWD, folder, MOVE_MOUNT_F_EMPTY_PATH)


if __name__ == "__main__":
    folder, user, *command = sys.argv[1:]
    try:
        _mount(os.fsencode(folder), int(user))
    except OSError as error:
        sys.exit(
            f"Commands run as user {user}, and this host cannot lend them a workspace that is "
            f"another's ({error.strerror}). The operator can use a folder that does not exist "
            f"yet, or give this one away with chown -R {user}:{user}."
        )
    # Python ignores these two, which `exec` would pass on.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(command[0], command)
