"""What the stand-in platforms share, so that one test can run against any of them.

    async with FakeTelegram() as telegram:
        config = {"channels": {telegram.name: telegram.settings}}
        await telegram.say(telegram.user(1), "Hello")
        await until(lambda: telegram.replies(telegram.user(1)))

A request that the real platform would refuse is refused, and fails the test when the block ends.
"""

import asyncio
import itertools
import json
import math
import traceback
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from aiohttp import ClientError, ClientSession, web


@dataclass(frozen=True)
class Upload:
    name: str
    mime: str
    content: bytes


@dataclass
class Event:
    """Something that a person did, and how its latest delivery went."""

    number: int
    sender: str
    text: str = ""
    room: str | None = None
    thread: str | None = None
    mention: bool = True
    file: Upload | None = None
    from_bot: bool = False
    payload: Any = None
    """The event as the platform sends it."""
    deliveries: int = 0
    status: int | None = None
    """The webhook's answer: 0 if it was unreachable, None where the bot fetches its events."""

    @property
    def chat(self):
        return self.room or self.sender


@dataclass
class Sent:
    """A message from the bot, as it stands now."""

    id: str
    chat: str
    """The room, or the person's id for a private chat."""
    text: str = ""
    """What a reader sees."""
    raw: str = ""
    """What the bot sent, markup included."""
    thread: str | None = None
    buttons: dict[str, str] = field(default_factory=dict)
    """Each label, and what pressing it sends."""
    file: Upload | None = None
    reply_to: str | None = None


@dataclass
class Fault:
    status: int | str
    times: float
    retry_after: float | None
    applied: bool
    everything: bool


def utf16_length(text):
    return len(text.encode("utf-16-le")) // 2


class FakePlatform(ABC):
    name: str
    interface = "127.0.0.1"
    has_rooms = True
    has_threads = True
    has_files = True
    """Whether people can send the bot files."""
    has_bots = True
    """Whether other bots' messages arrive."""
    has_webhook = True
    """False where the bot can only fetch its events. Those need none of the webhook's methods."""
    states_waits = True
    """Whether a rate limit says how long it lasts."""
    longest_message = 40_000
    """A text that is longer is refused."""
    signs_time = True
    """Whether a webhook can be told to be stale."""
    webhook_options: dict[str, Any] = {}
    """The constructor's arguments that make it post events to `webhook_url`."""

    def __init__(self):
        self.url = ""
        self.webhook_url = None
        self.sent: list[Sent] = []
        self.previews: list[Sent] = []
        """Drafts, and what a message said before each edit."""
        self.acknowledgements: list[str] = []
        """The chat of each sign of work: typing, a reaction, a status."""
        self.violations: list[str] = []
        self.languages: dict[str, str] = {}
        """The language of each sender's app, where the platform tells it."""
        self.attempts = 0
        """Sends that were tried, failed ones included."""
        self.stall = 0.5
        """Seconds for which a "timeout" says nothing, before it hangs up."""
        self.revoked = False
        """While set, the right credentials are refused too, and that is no violation."""
        self.numbers = itertools.count(1)
        self._fault = None

    async def __aenter__(self):
        app = web.Application(client_max_size=64 << 20, middlewares=[self._with_faults])
        self.add_routes(app.router)
        self._runner = web.AppRunner(
            app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, self.interface, 0, backlog=2048).start()
        self.url = f"http://{self.interface}:{self._runner.addresses[0][1]}"
        self.http = ClientSession()
        return self

    async def __aexit__(self, *error):
        await self.http.close()
        await self._runner.cleanup()
        assert not self.violations, f"{self.name} would have refused: {self.violations}"

    # What a test does

    async def say(
        self, sender, text, room=None, thread=None, mention=True, file=None, from_bot=False
    ):
        """Write to the bot: privately, or in a room, where `mention` names the bot."""
        event = self.write(sender, text, room, thread, mention, file, from_bot)
        return await self.redeliver(event)

    def write(self, sender, text, room=None, thread=None, mention=True, file=None, from_bot=False):
        """As `say`, but not delivered yet."""
        event = Event(next(self.numbers), sender, text, room, thread, mention, file, from_bot)
        event.payload = self.message_payload(event)
        return event

    async def press(self, sender, label):
        """Press the newest button with this label that `sender` can see."""
        for message in reversed(self.sent):
            if label in message.buttons and (message.chat == sender or self.is_room(message.chat)):
                room = None if message.chat == sender else message.chat
                event = Event(
                    next(self.numbers), sender, message.buttons[label], room, message.thread
                )
                event.payload = self.press_payload(event, message, label)
                return await self.redeliver(event)
        raise AssertionError(f"{sender} sees no button {label!r} in {self.sent}")

    async def redeliver(self, event):
        event.status = await self.deliver(event)
        event.deliveries += 1
        return event

    async def post(self, body, *, forged=False, age=0, retry=0):
        """Sign any bytes, post them to the webhook, and return its status."""
        assert self.webhook_url, f"set {self.name}.webhook_url first"
        headers = self.webhook_headers(body, forged=forged, age=age, retry=retry)
        try:
            async with self.http.post(self.webhook_url, data=body, headers=headers) as response:
                self.webhook_answer = await response.read()
                return response.status
        except ClientError:
            return 0

    def fail(self, status, times=math.inf, retry_after=None, applied=False, everything=False):
        """Answer sends, or `everything`, with a status or "timeout". `applied` ones still show."""
        self._fault = Fault(status, times, retry_after, applied, everything)

    def recover(self):
        self._fault = None

    def replies(self, to, thread=None):
        """The texts that stand in a person's or a room's chat, or in one thread of it."""
        return [
            message.text
            for message in self.sent
            if message.chat == to and message.text and thread in (None, message.thread)
        ]

    # What a platform supplies

    @property
    @abstractmethod
    def settings(self):
        """The channel's table in the config."""

    @abstractmethod
    def user(self, n):
        """The id of person `n`, as it is written in `allow`."""

    def room(self, n):
        raise NotImplementedError

    def is_room(self, chat):
        return False

    def thread(self, n):
        raise NotImplementedError

    @abstractmethod
    def add_routes(self, router): ...

    @abstractmethod
    def is_send(self, request):
        """Whether the request would post or change a message."""

    @abstractmethod
    def refusal(self, status, retry_after):
        """The platform's own response for a 401, 403 (this chat is shut), 429 or 5xx."""

    @abstractmethod
    def message_payload(self, event): ...

    def press_payload(self, event, message, label):
        raise NotImplementedError

    def unknown_payload(self):
        """A well-formed event of a kind that no adapter knows."""
        raise NotImplementedError

    def webhook_headers(self, body, *, forged, age, retry):
        """The content type and the signature: by the wrong key if `forged`, `age` seconds ago."""
        raise NotImplementedError

    def encode(self, payload):
        return json.dumps(payload).encode()

    async def deliver(self, event):
        """Return the webhook's status. A poll or a socket overrides this."""
        return await self.post(self.encode(event.payload), retry=event.deliveries)

    # What a platform may use

    def require(self, condition, rule):
        """Refuse the request with a 400, and fail the test, unless `condition` holds."""
        if not condition:
            self.violations.append(rule)
            raise web.HTTPBadRequest(text=rule)

    def find(self, chat, message_id):
        found = (m for m in reversed(self.sent) if (m.chat, m.id) == (chat, str(message_id)))
        return next(found, None)

    def edit(self, message, **changes):
        self.previews.append(Sent(**vars(message)))
        vars(message).update(changes)

    @web.middleware
    async def _with_faults(self, request, handler):
        is_send, fault = self.is_send(request), self._fault
        self.attempts += is_send
        if not (fault and fault.times > 0 and (is_send or fault.everything)):
            return await self._handle(request, handler)
        fault.times -= 1
        if fault.applied:
            await self._handle(request, handler)
        if fault.status != "timeout":
            return self.refusal(fault.status, fault.retry_after)
        await asyncio.sleep(self.stall)
        request.transport.abort()
        return web.Response()

    async def _handle(self, request, handler):
        try:
            return await handler(request)
        except web.HTTPException as refusal:
            if refusal is request.match_info.http_exception:
                self.violations.append(f"there is no {request.method} {request.path}")
            raise
        except ConnectionError:
            raise
        except Exception:
            self.violations.append(traceback.format_exc())
            raise
