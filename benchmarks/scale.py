"""What a large installation of idle chats costs.

python -m benchmarks.scale [CHATS…]               100,000 and a million, unless you give numbers
python -m benchmarks.scale CHATS --keep FOLDER    fills it once, and measures it at each run
python -m benchmarks.scale --channels             only Redis's memory, on each channel
python -m benchmarks.scale --backlogs             only learning and retention, of every chat

A chat takes seven inodes, and 35 KB of disk with its backup.
"""

import argparse
import asyncio
import random
import shutil
import signal
import sys
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil

from benchmarks import crowd
from benchmarks.stage import PATIENCE, PLATFORMS, prose, spread, staged
from benchmarks.timing import LINEAR, exit_by_targets, growth, percentile, report
from gateway.config.load import load_config
from gateway.features.memory.learning import LEARN
from gateway.ids import in_tenant
from gateway.store import background_jobs
from gateway.store.change import Change
from gateway.store.open import open_store
from tests.admin import ADMIN
from tests.fakes.discord import FakeDiscord
from tests.fakes.email import FakeEmail
from tests.fakes.matrix import FakeMatrix
from tests.fakes.teams import FakeTeams
from tests.fakes.telegram import FakeTelegram
from tests.gateway.web.console.visitors import Visitor
from tests.waiting import until

SIZES = (100_000, 1_000_000)
CHANNELS = (*PLATFORMS, FakeDiscord, FakeEmail, FakeMatrix, FakeTeams)
BYTES_A_CHAT = {"bytes_a_chat": 950}
SAMPLES = 40
PAGES = ("", "conversations", "people", "spend")
SEARCHES = ("conversations?q=nobody", "people?q=nobody")
HELD_UP_MS = 100
BACKLOGS = (300, 1500)


class Installation:
    def __init__(self, stage, count):
        self.stage, self.count, (self.platform,) = stage, count, stage.platforms
        first = crowd.first_of(self.platform)
        # Others at each run, as those who were measured are no longer idle.
        self.people = iter(random.sample(range(first + 2, first + count), SAMPLES + 3))

    def allowing(self, fixed, for_a_million):
        """A target for what has to go through every chat."""
        return fixed + for_a_million * self.count / 1e6

    @asynccontextmanager
    async def timed(self, name, most_ms, **targets):
        """With the CPU of the daemon and of Redis, and Redis's longest command."""
        stage, figures = self.stage, {}
        stage.redis.slowlog_reset()
        cpu, began = self._cpu_ms(), time.perf_counter()
        yield figures
        ms, cpu = (time.perf_counter() - began) * 1000, self._cpu_ms() - cpu
        slow = stage.redis.execute_command("SLOWLOG", "GET", 128)
        held_up = max((entry[2] for entry in slow), default=0) / 1000
        targets |= {"ms": most_ms, "redis_held_up_ms": HELD_UP_MS}
        report(
            name, targets, chats=self.count, ms=ms, cpu_ms=cpu, redis_held_up_ms=held_up, **figures
        )

    def _cpu_ms(self):
        used = self.stage.redis.info("cpu")
        return self.stage.cpu_ms() + (used["used_cpu_user"] + used["used_cpu_sys"]) * 1000

    async def start(self):
        began = time.perf_counter()
        await self.stage.start()
        seconds, client = time.perf_counter() - began, self.stage.redis
        targets = {"seconds": self.allowing(2, 15), "redis_mb": self.allowing(5, 950)}
        used = {"cpu_ms": self._cpu_ms(), "redis_mb": client.info("memory")["used_memory"] / 1e6}
        report("start", targets, chats=self.count, seconds=seconds, **used)
        client.config_set("slowlog-log-slower-than", 2000)

    async def turns(self):
        stage, waits, cpu = self.stage, ([], []), [0, 0]
        await stage.ask(self.platform, next(self.people), "Hello")
        for _ in range(SAMPLES):
            person = next(self.people)
            for is_awake in (False, True):
                before = self._cpu_ms()
                waits[is_awake].append(await stage.ask(self.platform, person, prose(12)))
                await asyncio.sleep(0.1)
                cpu[is_awake] += (self._cpu_ms() - before) / SAMPLES
        waking, awake = waits
        report("a turn", {"p50_ms": 20}, chats=self.count, **spread(awake), cpu_ms=cpu[True])
        adds = {"adds_ms": percentile(waking, 0.5) - percentile(awake, 0.5)}
        adds["adds_cpu_ms"] = cpu[False] - cpu[True]
        report("a waking turn", {"adds_ms": 20}, chats=self.count, **adds, **spread(waking))

    async def console(self):
        chat = crowd.Chat(self.platform, next(self.people))
        targets = dict.fromkeys([*PAGES, f"conversations/{chat.session}"], 300)
        targets |= dict.fromkeys(SEARCHES, self.allowing(100, 3000))
        async with (operator := Visitor(self.stage.site.admin_url)).http:
            await operator.post("/login", token=ADMIN)
            for path, most_ms in targets.items():
                await operator.get(f"/t/acme/{path}")
                async with self.timed(f"console /{path}", most_ms):
                    assert (await operator.get(f"/t/acme/{path}")).status == 200
            async with self.timed("ranking everyone's spend", self.allowing(500, 20_000)):
                assert "more." in (await operator.get("/t/acme/spend?rank=yes")).text
            async with self.timed("/metrics", 300):
                bearer = {"Authorization": f"Bearer {ADMIN}"}
                async with operator.http.get("/metrics", headers=bearer) as response:
                    assert "pulsegate_" in await response.text()

    async def commands(self):
        daemon = self.stage.daemon
        for command in ("status", "usage"):
            async with self.timed(command, 2000):
                done = await self.stage.site.run(command)
                assert done.status == 0, done.err
        before = daemon.output.count("reloaded")
        async with self.timed("a reload", 1000):
            daemon.process.send_signal(signal.SIGHUP)
            await until(lambda: daemon.output.count("reloaded") > before, PATIENCE)

    async def erasure(self):
        platform, person, client = self.platform, next(self.people), self.stage.redis

        def say(text, answer):
            sending = platform.say(platform.user(person), text)
            return self.stage.wait(platform, person, answer, sending)

        await say("/forget", "cannot be undone")
        client.config_resetstat()
        # "Erased" waits for Redis to write its file anew.
        async with self.timed("erasure", self.allowing(1000, 15_000), scripts=100) as figures:
            await say("/forget yes", "Erased")
            figures["scripts"] = scripts_run(client)

    async def backup(self):
        target, peak_mb, cpu_s = self.stage.site.folder / "backup.zip", 0, 0
        began, others = time.perf_counter(), set(psutil.Process().children())
        running = asyncio.ensure_future(self.stage.site.run("backup", target))
        while not (await asyncio.wait([running], timeout=0.2))[0]:
            for own in set(psutil.Process().children()) - others:
                with suppress(psutil.Error):
                    peak_mb = max(peak_mb, own.memory_info().rss / 1e6)
                    cpu_s = max(cpu_s, sum(own.cpu_times()[:4]))
        assert running.result().status == 0, running.result().err
        seconds, mb = time.perf_counter() - began, target.stat().st_size / 1e6
        targets = {"seconds": self.allowing(5, 600), "peak_mb": 150}
        report(
            "backup",
            targets,
            chats=self.count,
            seconds=seconds,
            cpu_s=cpu_s,
            peak_mb=peak_mb,
            mb=mb,
        )


def scripts_run(client):
    return client.info("commandstats").get("cmdstat_evalsha", {}).get("calls", 0)


async def learn_from_all(stage, count):
    (platform,), client, change = stage.platforms, stage.redis, Change()
    first, learnt = crowd.first_of(platform), stage.side_calls["learning"]
    stage.model.hold()
    async with open_store(load_config(stage.site.path).gateway) as store:
        for number in range(first, first + count):
            session = crowd.Chat(platform, number).session
            store.mailboxes.set(change, "acme", session, "learnt", "0")
            background_jobs.ask(change, LEARN, in_tenant("acme", session))
        await store.commit(change)
    await until(lambda: client.zcard("pg:line:acme/learn") > count - 20, PATIENCE)
    client.config_resetstat()
    await asyncio.sleep(5)
    waiting = client.info("stats")["total_commands_processed"] / 5
    began, cpu = time.perf_counter(), stage.cpu_ms()
    stage.model.release()
    await until(lambda: stage.side_calls["learning"] - learnt >= count, count)
    report(
        "learning",
        {"commands_a_second_waiting": 200},
        chats=count,
        commands_a_second_waiting=waiting,
        chats_a_second=count / (time.perf_counter() - began),
        cpu_ms_a_chat=(stage.cpu_ms() - cpu) / count,
    )


async def expire_all(stage, count):
    """Return how many scripts it took."""
    client, stage.site.tenant["retention"] = stage.redis, {"history": "60s"}
    load_config(stage.site.write())  # A reload that is refused would only be logged.
    client.config_resetstat()
    stage.daemon.process.send_signal(signal.SIGHUP)
    await until(lambda: not client.exists("pg:oldest:acme"), PATIENCE + count)
    scripts = scripts_run(client)
    report("retention", chats=count, scripts_a_chat=scripts / count)
    return scripts


async def measure_backlogs():
    scripts = {}
    for count in BACKLOGS:
        async with open_to_all(FakeTelegram()) as stage:
            await crowd.fill(stage, count)
            await stage.start()
            await learn_from_all(stage, count)
            scripts[count] = await expire_all(stage, count)
    report("retention", LINEAR, growth=growth(scripts))


@asynccontextmanager
async def open_to_all(platform):
    async with staged(platform) as stage:
        stage.site.settings["admin_token"] = ADMIN
        stage.site.tenant["channels"][platform.name]["allow"] = ["*"]
        yield stage


async def measure(count, kept, backs_up):
    async with open_to_all(FakeTelegram()) as stage:
        site = stage.site
        if kept:
            site.data_dir, site.settings["data_dir"] = kept.absolute(), str(kept.absolute())
        if not site.data_dir.exists():
            if shutil.disk_usage(site.data_dir.parent).free < (needed := count * 35_000):
                sys.exit(f"{count} chats need {needed / 1e9:.0f} GB. Set TMPDIR.")
            each = await crowd.fill(stage, count)
            report("redis", BYTES_A_CHAT, chats=count, bytes_a_chat=each)
        own = Installation(stage, count)
        for part in (own.start, own.turns, own.console, own.commands, own.erasure):
            await part()
        if backs_up:
            await own.backup()


async def measure_channel(platform, count=9000):
    async with open_to_all(platform) as stage:
        each = await crowd.fill(stage, count, with_files=False)
        report("redis", BYTES_A_CHAT, channel=platform.name, chats=count, bytes_a_chat=each)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("chats", nargs="*", type=int, default=SIZES)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--no-backup", action="store_true")
    parser.add_argument("--channels", action="store_true")
    parser.add_argument("--backlogs", action="store_true")
    asked = parser.parse_args()
    if asked.keep and len(asked.chats) > 1:
        parser.error("--keep takes one number of chats")
    if asked.channels:
        for each in CHANNELS:
            asyncio.run(measure_channel(each()))
    elif asked.backlogs:
        asyncio.run(measure_backlogs())
    else:
        for size in asked.chats:
            asyncio.run(measure(size, asked.keep, not asked.no_backup))
    exit_by_targets()
