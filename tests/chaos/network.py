"""Three hosts in network namespaces, on a switch in an outer one that has no route out."""

import ctypes
import itertools
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

SWITCH = "10.77.0.254"
"""The harness's address, and so the platforms' and the model's. No partition cuts it off."""

_OWN = ("--net", "--mount", "--pid", "--mount-proc")
_NOBODY = "02:00:00:00:00:ff"
_CLONE_NEWNET = 0x40000000


@dataclass(frozen=True)
class Host:
    name: str
    address: str

    @property
    def prefix(self):
        """For a command that is to run there."""
        return ["nsenter", f"--net=/run/netns/{self.name}"]

    def enter(self):
        with Path("/run/netns", self.name).open() as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), f"cannot enter {self.name}")


HOSTS = [Host(f"host{number}", f"10.77.0.{number}") for number in (1, 2, 3)]


def isolate():
    """Run this program anew in the outer namespace, whose end takes all in it along.

    It needs root. In a user namespace the sandbox would have no second user to become.
    """
    if sys.argv[-1] != "--isolated":
        os.execvp("unshare", ["unshare", *_OWN, "--kill-child", *sys.orig_argv, "--isolated"])
    assert not _ip("-brief address show up"), "this is not a namespace of our own"
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
    _ip("link set lo up")
    _ip("link add switch up type bridge")
    _ip(f"address add {SWITCH}/24 dev switch")
    for host in HOSTS:
        _ip(f"netns add {host.name}")
        _ip(f"link add {host.name} up master switch type veth peer name eth0 netns {host.name}")
        _ip(f"-n {host.name} address add {host.address}/24 dev eth0")
        _ip(f"-n {host.name} link set eth0 up")
        _ip(f"-n {host.name} link set lo up")


@contextmanager
def partition(host):
    """Packets between it and the other hosts vanish, with no error to tell the sender."""
    pairs = [pair for pair in itertools.permutations(HOSTS, 2) if host in pair]
    for one, other in pairs:
        _ip(f"-n {one.name} neighbour replace {other.address} dev eth0 lladdr {_NOBODY}")
    try:
        yield
    finally:
        for one, other in pairs:
            _ip(f"-n {one.name} neighbour delete {other.address} dev eth0")


def _ip(words):
    return subprocess.run(["ip", *words.split()], check=True, stdout=subprocess.PIPE).stdout
