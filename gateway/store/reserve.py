"""Whether the store can write, and disk space that it holds in advance so that it can."""

import asyncio
import subprocess
from contextlib import suppress
from pathlib import Path

from agent.quota import Volume
from gateway.store.clients import StoreError
from gateway.store.store import Store

_MOST_AHEAD = 4 << 20
_LEAST_ROOM = 64 << 10
_PATIENCE = 5


async def write_fault(store: Store) -> str:
    """Why Redis would not take a write now, or "". The trial changes nothing, so costs no sync."""
    try:
        async with asyncio.timeout(_PATIENCE):
            await store.client.set("pg:never-set", "", xx=True)
    except (StoreError, TimeoutError) as error:
        return str(error).rstrip(".") or "Redis does not answer"
    return ""


def hold_room(data_dir: Path, volume: Volume) -> bool:
    """Allot the private Redis's log its next blocks. Return whether it has room. It blocks.

    Redis exits when a write fails. With these, it outlasts whatever fills the volume for a while.
    """
    folder, wanted = data_dir / "redis", min(volume.reserve // 2, _MOST_AHEAD)
    ahead = 0
    for log in (*folder.glob("appendonlydir/*.incr.aof"), *folder.glob("appendonly.aof")):
        with suppress(OSError):  # A rewrite may remove it, and not every host has the program.
            found = log.stat()
            ahead = max(ahead, its := found.st_blocks * 512 - found.st_size)
            if its < wanted // 2 and volume.free_bytes > wanted:
                span = [f"--offset={found.st_size}", f"--length={wanted}"]
                subprocess.run(["fallocate", "--keep-size", *span, log], capture_output=True)
    return ahead + volume.free_bytes > _LEAST_ROOM
