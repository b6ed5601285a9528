"""Reloads, backups and the command's start: python -m benchmarks.service"""

import asyncio
import gc
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import tomli_w

from benchmarks.timing import measure, report
from gateway.app.reload import Reloader
from gateway.config.load import load_config
from gateway.config.schema import GatewaySettings
from gateway.config.sources import stamp
from gateway.ops.backup import back_up
from gateway.ops.restore import Backup
from tests.fakes.model import FakeModel
from tests.fakes.zoom import FakeZoom
from tests.redis_server import RedisServer
from tests.site import Site


async def reloads(folder, tenants):
    """Each tenant has a file of its own, a secret file and a bot."""
    with RedisServer() as redis:
        async with FakeModel() as model, FakeZoom() as zoom:
            site = Site(folder, model, redis.url)
            site.settings |= {"tenants_dir": "tenants", "log_level": "error"}
            (folder / "tenants").mkdir()
            for number in range(tenants):
                (folder / f"secret-{number}").write_text(f"the-secret-of-tenant-{number}")
                own = {"bot_jid": f"bot{number}", "secret_token": {"file": f"secret-{number}"}}
                table = {
                    "channels": {"zoom": zoom.settings | own},
                    "people": {"ada": {"role": "owner", "ids": [zoom.user(1)]}},
                }
                (folder / "tenants" / f"t{number}.toml").write_text(tomli_w.dumps(table))
            reloader = Reloader(await site.start())
            assert len(site.gateway.config.tenants) == tenants + 1
            await site.gateway.models.connected(site.gateway.config, "default").warm_up()
            gc.freeze()  # As a daemon does.

            async def change_one():
                text = f"instructions = '{time.time()}'\n{tomli_w.dumps(table)}"
                (folder / "tenants" / f"t{tenants - 1}.toml").write_text(text)
                await reloader.reload()

            report("reload", tenants=tenants, **await measure(change_one, 3))
            files = load_config(site.path).files
            looks = await measure(lambda: [stamp(path) for path in files], 20)
            report("look for changes", files=len(files), **looks)
            await site.stop()


async def backups(folder, messages):
    def ignore(done):
        pass

    with RedisServer("--repl-diskless-sync-delay", "0") as source, RedisServer() as target:
        with source.client.pipeline(transaction=False) as writes:
            for session in range(messages // 100):
                rows = (
                    f'{{"role":"user","content":"{session} {n} {"word " * 40}"}}'
                    for n in range(100)
                )
                writes.rpush(f"pg:ledger:acme/{session}", *rows)
            writes.execute()
        old = GatewaySettings(data_dir=folder / "old", redis_url=source.url)
        new = GatewaySettings(data_dir=folder / "new", redis_url=target.url)
        archive = folder / "backup.zip"
        report(
            "backup", messages=messages, **await measure(partial(back_up, old, archive, ignore), 1)
        )
        with closing(Backup(archive)) as backup:
            report(
                "restore",
                messages=messages,
                **await measure(partial(backup.restore, new, ignore), 1),
            )
        assert target.client.dbsize() == source.client.dbsize()


async def main():
    for words in (["--help"], ["init", "--help"]):
        show = partial(subprocess.check_output, [sys.executable, "-m", "gateway", *words])
        report(" ".join(words), p50_ms=(await measure(show, 9))["p50_ms"])
    for work, size in [(reloads, 20), (reloads, 1000), (backups, 10_000), (backups, 1_000_000)]:
        with tempfile.TemporaryDirectory() as folder:
            await work(Path(folder), size)


if __name__ == "__main__":
    asyncio.run(main())
