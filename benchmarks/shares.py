"""A quiet tenant's waits while another takes all that it can of one shared thing at a time.

Each wait may be twice its usual length, plus a second. The disk's rows need root, to mount a small
tmpfs. `python -m benchmarks.shares [ROW…]` runs some of the rows.
"""

import asyncio
import io
import itertools
import os
import statistics
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace

from openpyxl import Workbook

from agent.quota import Volume
from benchmarks.stage import prose, staged
from benchmarks.timing import exit_by_targets, report
from tests.agent.mcp.test_tools import tiny
from tests.fakes.model import call, last_user_text
from tests.fakes.platform import Upload
from tests.fakes.telegram import FakeTelegram
from tests.gateway.features.tools.obedient import do
from tests.hostile import small_volume
from tests.waiting import until

MEMBERS, GUESTS = range(2, 22), range(100, 110)
USUAL_TIMES, LEAST_TIMES, LONGEST_SECONDS = 5, 5, 20
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


class Scene:
    """The tenants "acme", which is quiet, and "loud", on one daemon."""

    def __init__(self, stage, loud):
        self.stage, self.quiet, self.loud = stage, stage.platforms[0], loud
        self._people, self._numbers = itertools.cycle(MEMBERS), itertools.count()
        self.probes = {"turn": self.turn, "file": self.file}

    async def turn(self):
        return await self.stage.ask(self.quiet, next(self._people), prose(12))

    async def file(self):
        person, tag = next(self._people), f"ref{10**6 + next(self._numbers)}x"
        note = Upload("note.txt", "text/plain", f"One line, {tag}".encode())
        sending = self.quiet.say(self.quiet.user(person), f"{tag} Read this.", file=note)
        wait = await self.stage.wait(self.quiet, person, tag, sending)
        assert "could not read" not in str(self.quiet.replies(self.quiet.user(person)))
        return wait

    async def send(self, person, text, **more):
        """Write to the loud tenant, and return the reply."""
        chat = self.loud.user(person)
        before = len(self.loud.replies(chat))
        await self.loud.say(chat, text, **more)
        await until(lambda: len(self.loud.replies(chat)) > before, 600)
        return self.loud.replies(chat)[before]

    async def measure(self, row, load, facts=dict):
        """Time each probe before `load` begins, and then for as long as it lasts."""
        usual, worst = {}, dict.fromkeys(self.probes, 0)
        for name, probe in self.probes.items():
            usual[name] = statistics.median([await probe() for _ in range(USUAL_TIMES)])
        loading, began = asyncio.ensure_future(load()), time.monotonic()
        for times in itertools.count(1):
            await asyncio.sleep(0.2)
            for name, probe in self.probes.items():
                worst[name] = max(worst[name], await probe())
            is_over = loading.done() or time.monotonic() - began > LONGEST_SECONDS
            if is_over and times >= LEAST_TIMES:
                break
        loading.cancel()
        with suppress(asyncio.CancelledError):
            await loading
        figures = {f"usual_{name}_ms": ms for name, ms in usual.items()}
        figures |= {f"worst_{name}_ms": ms for name, ms in worst.items()}
        targets = {f"worst_{name}_ms": 2 * ms + 1000 for name, ms in usual.items()}
        report(row, targets, **figures, times=times, **facts())


@asynccontextmanager
async def scene(megabytes=None, **settings):
    async with AsyncExitStack() as stack:
        loud = await stack.enter_async_context(FakeTelegram(bot_id=99))
        volumes = await stack.enter_async_context(AsyncExitStack())
        stage = await stack.enter_async_context(staged(FakeTelegram(), members=len(MEMBERS)))
        stage.add(loud, "loud", len(MEMBERS))
        tenants = stage.site.tables["tenants"]
        tenants["loud"]["channels"]["telegram"]["allow"].append("*")
        for tenant in tenants.values():
            tenant |= settings
        if megabytes:
            volumes.enter_context(small_volume(stage.site.data_dir, megabytes))
        await stage.start()
        try:
            yield Scene(stage, loud)
        finally:
            await stage.site.close()
            await volumes.aclose()


def on_disk(stage):
    volume = Volume.of(stage.site.data_dir)
    exits = stage.daemon.output.count("the private Redis exited")
    assert not exits, f"Redis exited {exits} times"
    return {"free_mb": volume.free_bytes / 1e6, "reserve_mb": volume.reserve / 1e6}


async def full_disk():
    fill = do("bash", command="for f in a b c; do head -c 100M /dev/zero >$f; done")
    async with scene(200) as here:
        await here.measure(
            "full_disk",
            lambda: asyncio.gather(*(here.send(person, fill) for person in MEMBERS[:3])),
            lambda: on_disk(here.stage),
        )


async def refused_files():
    async with scene(200) as here:

        async def load():
            for number in range(7):
                file = Upload(f"{number}.bin", "application/octet-stream", os.urandom(19_000_000))
                assert "could not read" in await here.send(GUESTS[0], "", file=file)

        await here.measure("refused_files", load, lambda: on_disk(here.stage))


async def hanging_server():
    async with scene(mcp={"t": tiny()}, tools={"auto": ["mcp_*"]}) as here:

        async def healthy_server():
            wait = await here.stage.ask(here.quiet, 1, do("mcp_t_life"))
            assert "failed" not in here.quiet.replies(here.quiet.user(1))[-1]
            return wait

        await here.send(1, "Hello")
        here.probes["server"] = healthy_server
        hang = do("mcp_t_life", nap=600)
        await here.measure(
            "hanging_server", lambda: asyncio.gather(*(here.send(n, hang) for n in MEMBERS[:16]))
        )


async def workbooks():
    book, saved = Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()
    for row in range(50_000):
        sheet.append([row, f"item {row}", row * 1.5, "open", row % 7, "March"])
    book.save(saved)
    file = Upload("orders.xlsx", XLSX, saved.getvalue())
    async with scene() as here:
        await here.measure(
            "workbooks", lambda: asyncio.gather(*(here.send(n, "", file=file) for n in GUESTS[:4]))
        )


async def long_reads():
    async with scene() as here:
        log = here.stage.site.data_dir / "tenants/loud/shared/big.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("wb") as file:
            file.writelines(itertools.repeat((b"x" * 49 + b"\n") * 20_000, 250))
        read = do("read", path="shared/big.log", offset=4_999_990)

        async def load():
            for _ in range(3):
                await asyncio.gather(*(here.send(person, read) for person in MEMBERS[:8]))

        await here.measure("long_reads", load)


async def guests_tokens():
    async with scene() as here:
        model, answer, calls = here.stage.model, here.stage.answer, itertools.count(1)

        async def look_ups(body):
            if "Look it all up" in last_user_text(body) and next(calls) % 46:
                return replace(call("memory_recall", query="x"), usage=(15_000, 20, 0))
            return await answer(body)

        async def load():
            for _ in range(3):
                last = await here.send(GUESTS[0], "Look it all up.")
            assert "your allowance" in last, last
            assert "ref1x" in await here.send(GUESTS[1], "ref1x Hello")

        model.answer_with(look_ups)
        await here.measure("guests_tokens", load)


async def memory():
    hold = do("bash", command="dd if=/dev/zero bs=900M count=1 | sleep 8")
    async with scene() as here:
        most = 0

        async def load():
            nonlocal most
            for _ in range(3):
                await here.send(MEMBERS[0], do("task_start", prompt=hold))
            await here.loud.say(here.loud.user(MEMBERS[0]), hold)
            for _ in range(40):
                await asyncio.sleep(0.25)
                most = max(most, here.stage.megabytes()["children_mb"])

        await here.measure("memory", load, lambda: {"most_held_mb": most})


ON_A_SMALL_VOLUME = (full_disk, refused_files)
ROWS = (*ON_A_SMALL_VOLUME, hanging_server, workbooks, long_reads, guests_tokens, memory)


async def main(names):
    for row in (row for row in ROWS if not names or row.__name__ in names):
        if row in ON_A_SMALL_VOLUME and os.geteuid():
            print(f"{row.__name__} is left out: mounting a small tmpfs needs root", file=sys.stderr)
        else:
            await row()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
    exit_by_targets()
