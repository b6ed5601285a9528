"""A real daemon with default settings and its private Redis, among fake platforms and a model.

async with staged(FakeTelegram()) as stage:
    await stage.start()
    milliseconds = await stage.ask(stage.platforms[0], person=2, text="Hello")
"""

import asyncio
import gc
import itertools
import random
import re
import tempfile
import time
from collections import Counter, deque
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import psutil
import redis

from agent.lints import extraction as constraints
from agent.memory import extraction as learning
from agent.sessions import summaries
from benchmarks.timing import percentile
from gateway.store.private_redis import PrivateRedis
from tests.fakes.model import FakeModel, last_user_text, text_of
from tests.fakes.model_server import CONSTRAINTS, LEARNING
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.fakes.whatsapp import FakeWhatsApp
from tests.fakes.zoom import FakeZoom
from tests.gateway.features.tools.obedient import obey
from tests.site import Site
from tests.waiting import until

PLATFORMS = (FakeTelegram, FakeSlack, FakeWhatsApp, FakeZoom)
PATIENCE = 120

_WORDS = re.findall(
    r"\w+",
    "the invoice for March is late and our supplier asks when we can pay it so please check "
    "which orders are open what they cost who signed them and whether anything was returned",
)
_SIDE_CALLS = {
    "constraints": (constraints.INSTRUCTIONS, "{}"),
    "learning": (learning.INSTRUCTIONS, '{"memories": ["They like short answers."]}'),
    "summaries": (summaries.INSTRUCTIONS[:40], "Standing rules: none. They ask about invoices."),
    "heartbeats": ("HEARTBEAT_OK", "HEARTBEAT_OK"),
}
_dice = random.Random(1)


def prose(words):
    """Sentences and paragraphs, with the markup that a model would use."""
    marks = {5: "**{}**", 11: "{}.", 17: "`{}`", 23: "{}.", 35: "{}.\n\n"}
    chosen = enumerate(_dice.choices(_WORDS, k=words))
    return " ".join(marks.get(n % 36, "{}").format(word) for n, word in chosen).strip()


def spread(waits):
    return {"p50_ms": percentile(waits, 0.5), "p95_ms": percentile(waits, 0.95)}


class _Watched(list):
    """A platform's sent messages. Waiting for one costs nothing, however many there are."""

    def __init__(self):
        super().__init__()
        self.awaited = {}

    def append(self, message):
        super().append(message)
        words, arrival = self.awaited.get(message.chat, ("", None))
        if arrival and words in message.text and not arrival.done():
            arrival.set_result(time.perf_counter())


class Stage:
    def __init__(self, site):
        self.site, self.model, self.platforms = site, site.model, []
        self.model_seconds, self.reply_words = 0, 60
        self.daemon = self.process = self.redis = None
        self.side_calls = Counter()
        """Model calls that answer nobody's message, by purpose."""
        self._numbers = itertools.count()
        self.model.attend_to(LEARNING, CONSTRAINTS)
        self.model.requests, self.model.headers = deque(maxlen=1), deque(maxlen=1)
        self.model.answer_with(self.answer)

    def add(self, platform, tenant="acme", members=10):
        """Person 1 is an owner there, and those from 2 on are members."""
        platform.sent = _Watched()
        allowed = [platform.user(n) for n in range(2, 2 + members)]
        self.site.add_channel(platform, tenant)["allow"] = allowed
        self.platforms.append(platform)
        return platform

    async def start(self):
        """Return once every bot is set up."""
        self.daemon = await self.site.spawn()
        self.process = psutil.Process(self.daemon.process.pid)
        url = PrivateRedis(self.site.data_dir).url
        self.redis = redis.Redis.from_url(url, decode_responses=True)
        bots = sum(len(each.get("channels", ())) for each in self.site.tables["tenants"].values())
        await until(lambda: self.daemon.output.count("bot ready") >= bots, PATIENCE)
        # A full collection in this process would be timed as the daemon's delay.
        gc.freeze()

    async def ask(self, platform, person, text):
        """Milliseconds until the whole of the model's answer to this message stands in the chat."""
        tag = f"ref{next(self._numbers)}x"
        sender = platform.user(person)
        return await self.wait(platform, person, tag, platform.say(sender, f"{tag} {text}"))

    async def wait(self, platform, person, words, action):
        return await self.wait_in(platform, platform.user(person), words, action)

    async def wait_in(self, platform, chat, words, action):
        """Milliseconds from the start of `action` until a message with these words is sent."""
        arrival = asyncio.get_running_loop().create_future()
        platform.sent.awaited[chat] = (words, arrival)
        began = time.perf_counter()
        await action
        try:
            return (await asyncio.wait_for(arrival, PATIENCE) - began) * 1000
        except TimeoutError:
            raise AssertionError(f"no {words!r} in {platform.replies(chat)[-3:]}") from None

    def cpu_ms(self):
        """The daemon's own, without its Redis or its tools."""
        return sum(self.process.cpu_times()[:2]) * 1000

    def megabytes(self):
        """The daemon's resident memory, and that of its Redis and its tools."""
        others = 0
        for child in self.daemon.children():
            with suppress(psutil.NoSuchProcess):
                others += child.memory_info().rss
        own = self.process.memory_info().rss
        return {
            "daemon_mb": own / 1e6,
            "children_mb": others / 1e6,
            "total_mb": (own + others) / 1e6,
        }

    async def answer(self, body):
        """Make the call that a message spells out with `do`. End an answer with its tag."""
        instructions = text_of(body["messages"][0])
        for purpose, (sign, answer) in _SIDE_CALLS.items():
            if sign in instructions or sign in last_user_text(body):
                self.side_calls[purpose] += 1
                return answer
        await asyncio.sleep(self.model_seconds)
        if not isinstance(reply := obey(body), str):
            return reply
        tags = " ".join(re.findall(r"\bref\d+x", last_user_text(body))[-1:])
        return f"{prose(self.reply_words) if reply.startswith('echo') else reply}\n\n{tags}"


@asynccontextmanager
async def staged(*platforms, members=10):
    """A stage that is not started yet. `platforms` go to the tenant "acme"."""
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stage = Stage(Site(folder, await stack.enter_async_context(FakeModel())))
        for platform in platforms:
            stage.add(await stack.enter_async_context(platform), members=members)
        stack.push_async_callback(stage.site.close)
        yield stage
