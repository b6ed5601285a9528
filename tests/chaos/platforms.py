"""The strict fakes, with bad weather, a load balancer, and each platform's own way to retry."""

import asyncio
import contextvars
import itertools
import time

from aiohttp import ClientSession, ClientTimeout, web

from tests.chaos.launcher import PROCESS_HEADER
from tests.chaos.record import Send
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.fakes.whatsapp import FakeWhatsApp
from tests.fakes.zoom import FakeZoom

WEBHOOK_SECONDS = 3
WEATHER = ("429", "500", "500 after sending", "dropped", "dropped after sending", "timeout")

_writer = contextvars.ContextVar("writer")


class _Stamping(list):
    def append(self, message):
        _stamp(message)
        super().append(message)


def _stamp(message):
    if writer := _writer.get(None):
        message.write = Send(time.monotonic(), *writer)


class Chaotic:
    retries = ()
    """Seconds before each new try of a webhook. Real ones are minutes."""
    drops_repeats = False
    """Whether it knows a repeated send, so that no duplicate has an excuse."""

    def __init__(self, record, dice, balancer, **options):
        super().__init__(**options)
        self.record, self.dice, self.balancer = record, dice, balancer
        self.sent = _Stamping()
        self.send_faults = self.repeats = 0.0
        """The shares of sends that meet bad weather, and of events that are delivered twice."""
        self.tasks = set()

    async def __aenter__(self):
        await super().__aenter__()
        await self.http.close()
        self.http = ClientSession(timeout=ClientTimeout(total=WEBHOOK_SECONDS))
        return self

    async def __aexit__(self, *error):
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)
        await super().__aexit__(*error)

    webhook_url = property(lambda self: self.balancer(), lambda self, url: None)

    async def prepare(self, people, rooms):
        """Before the daemons start: make so many of each, where that takes a real server."""

    async def get_ready(self):
        """Once they are up: wait until people can write."""

    async def post(self, body, **how):
        try:
            return await super().post(body, **how)
        except TimeoutError:
            return 0

    async def hand_over(self, message, text):
        """Return once the chat's next message may follow."""
        chat = message.chat
        event = self.write(chat.sender, text, chat.room, chat.thread)
        message.offered = time.monotonic()
        await self.first_try(message, event)
        if self.dice.random() < self.repeats:
            self.record.injected["event repeated"] += 1
            self.later(self._repeat(event, self.dice.random()))

    async def first_try(self, message, event):
        if not await self.offer(message, event):
            self.later(self.keep_trying(message, event))

    async def offer(self, message, event):
        await self.redeliver(event)
        if taken := event.status in (200, None):
            message.confirmed = min(message.confirmed, time.monotonic())
        return taken

    async def keep_trying(self, message, event):
        for wait in self.retries:
            await asyncio.sleep(wait)
            if await self.offer(message, event):
                return
        message.abandoned = True

    def later(self, work):
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self.tasks.discard)
        return task

    def edit(self, message, **changes):
        vars(message).update(changes, was_edited=True)
        _stamp(message)

    async def _repeat(self, event, seconds):
        await asyncio.sleep(seconds)
        await self.redeliver(event)

    async def _handle(self, request, handler):
        is_hit = self.is_send(request) and self.dice.random() < self.send_faults
        weather = self.dice.choice(WEATHER) if is_hit else ""
        _writer.set((int(request.headers.get(PROCESS_HEADER, 0)), not weather))
        if not weather:
            return await super()._handle(request, handler)
        self.record.injected[f"send: {weather}"] += 1
        if weather.endswith(("after sending", "timeout")):
            await super()._handle(request, handler)
        if weather == "timeout":
            await asyncio.Event().wait()  # Until the sender hangs up.
        if weather.startswith("dropped"):
            request.transport.abort()
            return web.Response()
        return self.refusal(int(weather[:3]), 1 if weather == "429" else None)


class Telegram(Chaotic, FakeTelegram):
    """Keeps each chat in order, and never gives up."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.pollers = []
        """The process of each poll that is open."""

    async def first_try(self, message, event):
        for tries in itertools.count():
            if await self.offer(message, event):
                return
            await asyncio.sleep(min(0.1 * 2**tries, 2))

    async def _get_updates(self, **parameters):
        self.pollers.append(process := _writer.get()[0])
        try:
            return await super()._get_updates(**parameters)
        finally:
            self.pollers.remove(process)


class Slack(Chaotic, FakeSlack):
    retries = (0, 2, 10)


class SlackSocket(Chaotic, FakeSlack):
    """Repeats an envelope until the bot confirms it."""

    def __init__(self, *arguments):
        super().__init__(*arguments, socket=True, token="xoxb-2-fake")
        self.holders = []
        """The process of each socket that is open."""

    async def first_try(self, message, event):
        await self.redeliver(event)
        envelope = next(e for e in reversed(self.waiting) if e["payload"] is event.payload)
        self.later(self._note_confirmation(message, envelope))

    async def serve_socket(self, request):
        self.holders.append(process := _writer.get()[0])
        try:
            return await super().serve_socket(request)
        finally:
            self.holders.remove(process)

    async def _note_confirmation(self, message, envelope):
        while envelope["envelope_id"] not in self.confirmed:
            await asyncio.sleep(0.02)
        message.confirmed = time.monotonic()
        self.waiting.remove(envelope)


class Zoom(Chaotic, FakeZoom):
    retries = (1, 4, 12)


class WhatsApp(Chaotic, FakeWhatsApp):
    """Never tries a message's webhook again. A missed message must be found in the listing."""

    async def first_try(self, message, event):
        if not await self.offer(message, event):
            self.record.injected["Twilio webhook missed"] += 1
        else:
            self.later(self._unlist(event.payload["MessageSid"]))

    async def report(self, sid, status, code=None):
        for _ in range(4):  # As the callback's "#rc=3" asks.
            if await super().report(sid, status, code) == 200:
                return

    async def _unlist(self, sid):
        """The fake lists a whole day, which a long run makes too slow to page through."""
        await asyncio.sleep(10)
        self.listed.discard(sid)
