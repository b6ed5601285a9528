"""A reload with 1,000 tenants, and the backup and restore of a million messages."""

import asyncio
import gc
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import tomli_w

from benchmarks.timing import LINEAR, exit_by_targets, growth, measure, report
from gateway.app.reload import Reloader
from gateway.config.schema import GatewaySettings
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

            report("reload", {"p50_ms": 2000}, tenants=tenants, **await measure(change_one, 3))
            await site.stop()


async def backups(folder, messages):
    """Return the milliseconds of each."""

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
        saved = await measure(partial(back_up, old, archive, ignore), 1)
        with closing(Backup(archive)) as backup:
            restored = await measure(partial(backup.restore, new, ignore), 1)
        assert target.client.dbsize() == source.client.dbsize()
    return {"backup": saved["p50_ms"], "restore": restored["p50_ms"]}


async def in_a_folder(work, size):
    with tempfile.TemporaryDirectory() as folder:
        return await work(Path(folder), size)


async def main():
    await in_a_folder(reloads, 1000)
    few, many = [await in_a_folder(backups, messages) for messages in (10**5, 10**6)]
    for name, ms in many.items():
        report(name, LINEAR, messages=10**6, ms=ms, growth=growth({10**5: few[name], 10**6: ms}))


if __name__ == "__main__":
    asyncio.run(main())
    exit_by_targets()
