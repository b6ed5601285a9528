"""Runs a command under the system-call filters that systemd would make of a unit.

    python confined.py UNIT COMMAND…

The call lists are systemd's own. The rules for each other setting are those of systemd.exec(5).
"""

import ctypes
import errno
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

ALLOW, REFUSE = 0x7FFF0000, 0x00050000
EQUAL, MASKED = 4, 7
NAMESPACES = {"mnt": 17, "cgroup": 25, "uts": 26, "ipc": 27, "user": 28, "pid": 29, "net": 30}
REFUSED_BY = {
    "ProtectClock": "@clock",
    "ProtectKernelModules": "@module",
    "PrivateDevices": "@raw-io",
    "ProtectKernelLogs": "syslog",
    "ProtectHostname": "sethostname setdomainname",
    "RestrictRealtime": "sched_setattr",
}
MODE_ARGUMENT = {"chmod": 1, "fchmod": 1, "fchmodat": 2, "mkdir": 1, "mkdirat": 2, "mknodat": 2}

seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p


class Test(ctypes.Structure):
    _fields_ = [
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("first", ctypes.c_uint64),
        ("second", ctypes.c_uint64),
    ]


def calls(names):
    for name in names.split():
        if name.startswith("@"):
            listing = subprocess.check_output(
                ["systemd-analyze", "syscall-filter", name], text=True
            )
            yield from calls(" ".join(re.findall(r"(?m)^ +([@\w-]+)$", listing)))
        else:
            yield name


def refusals(unit):
    """Each is a call, its error, and the tests of its arguments."""
    for setting, names in REFUSED_BY.items():
        if unit.get(setting) == "yes":
            yield from ((name, errno.EPERM) for name in calls(names))
    if unit.get("RestrictSUIDSGID") == "yes":
        yield "openat2", errno.ENOSYS  # Its mode is behind a pointer, where no filter can look.
        for name, place in MODE_ARGUMENT.items():
            yield from ((name, errno.EPERM, Test(place, MASKED, b, b)) for b in (0o4000, 0o2000))
    if "RestrictNamespaces" in unit:
        yield "clone3", errno.ENOSYS
        for kind in NAMESPACES.keys() - unit["RestrictNamespaces"].split():
            flag = 1 << NAMESPACES[kind]
            yield from ((n, errno.EPERM, Test(0, MASKED, flag, flag)) for n in ("clone", "unshare"))
    if families := unit.get("RestrictAddressFamilies"):
        for family in set(range(1, 46)) - {getattr(socket, name) for name in families.split()}:
            yield "socket", errno.EAFNOSUPPORT, Test(0, EQUAL, family, 0)


def make(otherwise, rules):
    rule_set = ctypes.c_void_p(seccomp.seccomp_init(otherwise))
    for action, name, *tests in rules:
        if (number := seccomp.seccomp_syscall_resolve_name(name.encode())) >= 0:
            given = (Test * len(tests))(*tests)
            seccomp.seccomp_rule_add_array(rule_set, action, number, len(tests), given)
    return rule_set


if __name__ == "__main__":
    unit = dict(re.findall(r"(?m)^(\w+)=(.*)$", Path(sys.argv[1]).read_text()))
    refused = ((REFUSE | error, name, *tests) for name, error, *tests in refusals(unit))
    allowed = ((ALLOW, name) for name in set(calls(f"@default {unit['SystemCallFilter']}")))
    otherwise = REFUSE | getattr(errno, unit["SystemCallErrorNumber"])
    # Loading one also sets NoNewPrivileges.
    for rule_set in [make(ALLOW, refused), make(otherwise, allowed)]:
        assert seccomp.seccomp_load(rule_set) == 0
    os.execvp(sys.argv[2], sys.argv[2:])
