"""Discord's gateway: one socket, whose session outlives it and the process.

Discord replays a session from any sequence number that we give it. So the only number that it ever
hears, in a heartbeat or a resume, is that of the last event which is stored.
"""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable

from yarl import URL

from channels.discord.api import Api
from channels.errors import BadCredentials, RetryLater
from channels.messages import Value
from channels.payloads import Json
from channels.protocol import Host
from channels.sockets import Socket, SocketClosed, open_socket

log = logging.getLogger(__name__)

DISPATCH, HEARTBEAT, IDENTIFY, RESUME = 0, 1, 2, 6
RECONNECT, INVALID_SESSION, HELLO, ACK = 7, 9, 10, 11
INTENTS = 1 << 0 | 1 << 9 | 1 << 12  # Servers, their messages, and direct messages.
MESSAGE_CONTENT = 1 << 15
KEEP_SESSION = 4000  # Closing with the usual 1000 would end it.
SESSION_ENDED = (4003, 4007, 4009)
REFUSALS = {
    4004: "Discord refuses the bot: check token",
    4011: "The bot is in more servers than one connection may have",
    4014: "Discord refuses the Message Content intent: turn it on, on the app's Bot page",
}
SPARE_STARTS = 10
"""Discord resets the token of a bot that uses up a day's 1,000 new sessions."""
TRIES_AT_OWN_URL = 3
STEADY_SECONDS = 60
"""Discord closes sockets as a matter of course. Only one that lasts less is a fault."""
MOST_WAITING = 10_000

Inbox = asyncio.Queue[Json | Exception]


class Session(Value):
    id: str = ""
    url: str = ""
    intents: int = 0
    sequence: int | None = None
    unread_guilds: tuple[str, ...] | None = None
    """Set until what came before this session has been caught up on."""
    latest: float = 0
    """The date of a message up to which all are stored."""


def reads_content(application: Json) -> bool:
    """Whether the app has the Message Content intent. Asking for it otherwise is refused."""
    return bool(application.get("flags", 0) & (1 << 18 | 1 << 19))


class Gateway:
    def __init__(
        self,
        host: Host,
        api: Api,
        bot: str,
        take: Callable[[str, Json], Awaitable[float | None]],
        catch_up: Callable[[tuple[str, ...], float], Awaitable[None]],
    ) -> None:
        """`take` stores an event, and returns its date if it is a new message."""
        self._host, self._api, self._key = host, api, f"session:v1:{bot}"
        self._take, self._catch_up = take, catch_up
        self._session = self._saved = Session()
        self._failed_opens, self._is_answered = 0, True

    async def run(self) -> None:
        stored = Session.model_validate_json(await self._host.recall(self._key) or "{}")
        if stored != self._saved:  # Another process has had it since.
            self._session = self._saved = stored
        while True:
            began = time.monotonic()
            try:
                await self._connect()
            except SocketClosed as closed:
                if closed.code in (*SESSION_ENDED, *REFUSALS):
                    self._change(id="", sequence=None)
                if closed.code in REFUSALS:
                    raise BadCredentials(REFUSALS[closed.code]) from None
                if time.monotonic() - began < STEADY_SECONDS:
                    raise
            finally:
                await self._save()

    async def _connect(self) -> None:
        """Returns when Discord asks for another connection."""
        settings, (url, greeting) = self._api.settings, await self._greeting()
        url = str(URL(settings.locate(url)).update_query(v=10, encoding="json"))
        self._failed_opens += 1
        async with open_socket(self._host, url, settings.timeout, KEEP_SESSION) as socket:
            if (hello := await anext(socket)).get("op") != HELLO:
                raise RetryLater("Discord's gateway takes no connection now")
            self._failed_opens, self._is_answered = 0, True
            await socket.send(greeting)
            # Events wait in line, so that a slow store or a catch-up holds up no heartbeat.
            inbox, interval = Inbox(MOST_WAITING), hello["d"]["heartbeat_interval"] / 1000
            work = self._read(socket, inbox), self._beat(socket, inbox, interval)
            tasks = [asyncio.create_task(each) for each in work]
            try:
                while await self._handle(await inbox.get()):
                    pass
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def _greeting(self) -> tuple[str, Json]:
        """Where to connect, and the first thing to say there."""
        intents = INTENTS | (MESSAGE_CONTENT if reads_content(await self._api.application()) else 0)
        if intents != self._session.intents:  # A session keeps those that it began with.
            self._change(id="", sequence=None, intents=intents)
        session, token = self._session, self._api.token
        if session.id:
            is_gone = self._failed_opens >= TRIES_AT_OWN_URL
            url = (await self._api.get("/gateway/bot"))["url"] if is_gone else session.url
            place = {"token": token, "session_id": session.id, "seq": session.sequence}
            return url, {"op": RESUME, "d": place}
        gateway = await self._api.get("/gateway/bot")
        starts = gateway.get("session_start_limit")
        if starts and starts["remaining"] <= SPARE_STARTS:
            raise RetryLater("the day's Discord sessions are used up", starts["reset_after"] / 1000)
        properties = {"os": "linux", "browser": "pulsegate", "device": "pulsegate"}
        identity = {"token": token, "intents": intents, "properties": properties}
        return gateway["url"], {"op": IDENTIFY, "d": identity}

    async def _read(self, socket: Socket, inbox: Inbox) -> None:
        try:
            async for frame in socket:
                self._is_answered |= frame.get("op") == ACK
                if frame.get("op") == HEARTBEAT:
                    await socket.send({"op": HEARTBEAT, "d": self._session.sequence})
                await inbox.put(frame)
        except Exception as error:
            await inbox.put(error)

    async def _beat(self, socket: Socket, inbox: Inbox, interval: float) -> None:
        await asyncio.sleep(interval * random.random())
        while self._is_answered:
            self._is_answered = False
            await socket.send({"op": HEARTBEAT, "d": self._session.sequence})
            await asyncio.sleep(interval)
        await inbox.put(RetryLater("Discord's gateway has stopped answering"))

    async def _handle(self, frame: Json | Exception) -> bool:
        """Whether this connection goes on."""
        if isinstance(frame, Exception):
            raise frame
        if (op := frame.get("op")) == DISPATCH:
            await self._dispatch(frame["t"], frame["d"], frame["s"])
        elif op == ACK:
            await self._save()
        elif op == INVALID_SESSION and not self._session.id:
            raise RetryLater("Discord would not start a session", wait=5)
        elif op == INVALID_SESSION and not frame.get("d"):
            self._change(id="", sequence=None)
        return op not in (RECONNECT, INVALID_SESSION)

    async def _dispatch(self, kind: str, event: Json, sequence: int) -> None:
        if kind == "READY":
            guilds = tuple(guild["id"] for guild in event.get("guilds", ()))
            session, url = event["session_id"], event["resume_gateway_url"]
            self._change(id=session, url=url, sequence=sequence, unread_guilds=guilds)
            await self._save()
        if self._session.unread_guilds is not None:
            await self._catch_up(self._session.unread_guilds, self._session.latest)
            self._change(unread_guilds=None)
            await self._save()
        date = await self._take(kind, event)
        self._change(sequence=sequence, latest=date or self._session.latest)

    def _change(self, **fields: object) -> None:
        self._session = self._session.model_copy(update=fields)

    async def _save(self) -> None:
        """Not after each message, since an older number only brings repeats, which are dropped."""
        if (session := self._session) != self._saved:
            try:
                await self._host.remember(self._key, session.model_dump_json())
                self._saved = session
            except Exception as error:
                log.warning("Discord's session was not saved: %s", error)
