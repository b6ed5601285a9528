"""What it costs a daemon to refuse a request that is past a limit, or the worst that is within it.

The daemon is a process of its own. `peak_growth_mb` is how far its peak memory rose, on Linux.
"""

import asyncio
import gzip
import re
import tempfile
from functools import partial
from pathlib import Path

import psutil
from aiohttp import ClientError

from benchmarks.timing import exit_by_targets, measure, report
from tests.admin import TOKENS, give_tokens
from tests.fakes.model import FakeModel
from tests.fakes.platform import Upload
from tests.fakes.slack import FakeSlack
from tests.fakes.whatsapp import FakeWhatsApp
from tests.redis_server import RedisServer
from tests.site import ADA, MEMBER, STRANGER, Site
from tests.waiting import until

MIB = 1 << 20
TARGETS = {"daemon_cpu_ms": 250, "peak_growth_mb": 64}


class Meter:
    def __init__(self, pid):
        self.process, self.folder = psutil.Process(pid), Path(f"/proc/{pid}")

    def peak_mb(self):
        return int(re.search(r"VmHWM:\s*(\d+)", (self.folder / "status").read_text())[1]) / 1024

    async def take(self, name, work, repeats=5):
        peak, cpu = self.peak_mb(), sum(self.process.cpu_times()[:2])
        wall = (await measure(work, repeats))["p50_ms"]
        cpu = (sum(self.process.cpu_times()[:2]) - cpu) / repeats * 1000
        report(name, TARGETS, p50_ms=wall, daemon_cpu_ms=cpu, peak_growth_mb=self.peak_mb() - peak)


async def refused(http, url, status, body, **headers):
    async def chunks():
        for start in range(0, len(body), MIB):
            yield body[start : start + MIB]

    try:
        async with http.post(url, data=chunks(), headers=headers) as response:
            assert response.status == status, (response.status, await response.text())
    except ClientError:
        assert status in (413, 415), "only a body that is too large may be hung up on"


async def bodies(meter, site, slack, whatsapp):
    hook = partial(refused, slack.http, slack.webhook_url)
    token = {"Authorization": f"Bearer {TOKENS['ada']}"}
    api = partial(refused, slack.http, f"{site.admin_url}/v1/chat/completions", **token)
    packed = {"Content-Encoding": "gzip"}
    for megabytes in (10, 100):
        body = bytes(megabytes * MIB)
        bomb = gzip.compress(body)
        await meter.take(f"webhook_{megabytes}_mb", partial(hook, 413, body))
        await meter.take(f"webhook_unpacks_to_{megabytes}_mb", partial(hook, 415, bomb, **packed))
        await meter.take(f"api_{megabytes}_mb", partial(api, 413, body))
        await meter.take(f"api_unpacks_to_{megabytes}_mb", partial(api, 415, bomb, **packed))
    await meter.take("api_nested", partial(api, 400, b"[" * 200_000))
    for count, status in ((199_000, 400), (2_000_000, 413)):
        wrong = b'{"model":"acme","messages":[' + b"1," * count + b"1]}"
        await meter.take(f"api_{count}_wrong_items", partial(api, status, wrong))
    await meter.take("forged_json", partial(hook, 401, b" " * MIB))
    form = partial(refused, whatsapp.http, whatsapp.webhook_url, 401)
    await meter.take("forged_form", partial(form, b"a=" + b"%41" * 43_000))

    async def signed(body):
        assert await slack.post(body) == 400

    await meter.take("signed_nested", partial(signed, b"[" * MIB))
    await meter.take("signed_escapes", partial(signed, b'"' + b"\\\\" * (MIB // 2 - 1)))


async def messages(meter, site, slack, whatsapp):
    async def told(words, *arguments, **options):
        assert words in await site.ask(*arguments, **options)

    await meter.take("message_too_long", partial(told, "too long", ADA, "x" * 1_000_000), 1)
    film = Upload("film.mp4", "video/mp4", bytes(60 * MIB))
    await meter.take("file_of_stated_size", partial(told, "25 MB", ADA, "", file=film))
    await meter.take(
        "file_of_unstated_size", partial(told, "25 MB", ADA, "", on=whatsapp, file=film)
    )

    site.model.hold()
    for name, person, limit in (("guest_rate", STRANGER, 10), ("mailbox_full", MEMBER, 1000)):
        write = partial(slack.say, slack.user(person), "Hello")
        for _ in range(limit):
            await write()
        await meter.take(name, write, 200)
        await until(lambda p=person: "oo many" in "".join(slack.replies(slack.user(p))))


async def main():
    with tempfile.TemporaryDirectory() as folder, RedisServer() as redis:
        async with FakeModel() as model, FakeSlack() as slack, FakeWhatsApp() as whatsapp:
            site = Site(Path(folder), model, redis.url)
            site.add_channel(slack)["allow"].append("*")
            site.add_channel(whatsapp)
            give_tokens(site)
            try:
                meter = Meter((await site.spawn()).process.pid)
                await until(lambda: whatsapp.listings)
                await site.ask(ADA, "Hello")
                await bodies(meter, site, slack, whatsapp)
                await messages(meter, site, slack, whatsapp)
            finally:
                await site.close()


if __name__ == "__main__":
    asyncio.run(main())
    exit_by_targets()
