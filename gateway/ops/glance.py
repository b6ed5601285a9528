"""Lets `status` ask the daemon on this host, instead of loading the config and every library.

The socket has a name in Linux's abstract space, so it needs no folder and leaves nothing behind.
Anyone may take or call such a name, so each end checks who is at the other.
"""

import hashlib
import json
import os
import socket
import struct
import sys
from pathlib import Path
from typing import Any

from gateway.config.paths import OVERRIDES

_PATIENCE = 3


def address(config: Path) -> str | None:
    """None where there is no abstract space."""
    identity = repr([config.resolve(), *map(os.environ.get, OVERRIDES.values())])
    name = hashlib.sha256(identity.encode()).hexdigest()
    return f"\0pulsegate/{name}" if sys.platform == "linux" else None


def user_at_other_end(connection: socket.socket) -> int:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return int(struct.unpack("iII", credentials)[1])


def ask_daemon(config: Path) -> Any:
    """Its status, or None if no daemon that we can trust answers."""
    if (name := address(config)) is None:
        return None
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_PATIENCE)
        try:
            connection.connect(name)
            if user_at_other_end(connection) not in (0, os.geteuid(), config.stat().st_uid):
                return None
            with connection.makefile("rb") as answer:
                return json.load(answer)
        except (OSError, ValueError):
            return None
