"""A strict stand-in for Discord: its gateway, with sessions that can be resumed or lapse."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from tests.fakes.discord_api import APPLICATION, BOT, GUILD, DiscordApi, stamp
from tests.fakes.platform import FakePlatform
from tests.waiting import until

GUILD_MESSAGES, DIRECT_MESSAGES, MESSAGE_CONTENT = 1 << 9, 1 << 12, 1 << 15


@dataclass
class Session:
    id: str
    intents: int
    events: list = field(default_factory=list)
    grown: asyncio.Event = field(default_factory=asyncio.Event)

    def add(self, kind, payload):
        self.events.append({"op": 0, "t": kind, "s": len(self.events) + 1, "d": payload})
        self.grown.set()


class FakeDiscord(DiscordApi, FakePlatform):
    name = "discord"
    has_webhook = False

    def __init__(self, token="fake-discord-token"):
        super().__init__()
        self.token = token
        self.session = self.socket = None
        self.greetings = []
        """Each "identify", and the sequence number of each resume."""
        self.heartbeats = []
        self.heartbeat_ms = 41_250
        self.answers_heartbeats = self.has_resume_url = True

    @property
    def settings(self):
        return {"token": self.token, "api_base": self.url}

    def user(self, n):
        return f"1{n:017}"

    def room(self, n):
        return self.add_channel(f"2{n:017}", 0, guild_id=GUILD)["id"]

    def is_room(self, chat):
        return chat.startswith("2")

    def thread(self, n):
        return f"3{n:017}"

    def add_routes(self, router):
        super().add_routes(router)
        router.add_get("/", self.serve_socket)
        router.add_get("/resume", self.serve_socket)

    # Events

    def author(self, person, **fields):
        return {"id": person, "username": f"user{int(person[1:])}", "global_name": None, **fields}

    def channel_of(self, event):
        if event.thread:
            return self.add_channel(event.thread, 11, guild_id=GUILD, parent_id=event.room)
        return self.channels[event.room] if event.room else self.direct_channel(event.sender)

    def message_payload(self, event):
        mentions = [{"id": BOT, "username": "Pulse"}] if event.room and event.mention else []
        return self.add_message(
            self.channel_of(event),
            self.author(event.sender, bot=event.from_bot),
            f"<@{BOT}> " * len(mentions) + event.text,
            mentions=mentions,
            attachments=[self.store(event.file)] if event.file else [],
        )

    def press_payload(self, event, message, label):
        return self.interaction(event, 3, {"custom_id": event.text, "component_type": 2})

    def interaction(self, event, kind, data):
        channel, user = self.channel_of(event), self.author(event.sender)
        key, token = self.snowflake(), f"interaction-token-{event.number}"
        self.interactions[key, token] = {"type": kind, "response": None}
        who = {"member": {"user": user}, "guild_id": GUILD} if event.room else {"user": user}
        return who | {
            "id": key,
            "application_id": APPLICATION,
            "type": kind,
            "token": token,
            "data": data,
            "channel_id": channel["id"],
            "locale": self.languages.get(event.sender, "en-US"),
        }

    async def say_with(self, sender, text, room=None, thread=None, mention=True, **fields):
        """As `say`, with more of a message's fields."""
        event = self.write(sender, text, room, thread, mention)
        event.payload.update(fields)
        return await self.redeliver(event)

    def change(self, event, text, at=None):
        event.payload.update(content=text, edited_timestamp=stamp(at))
        self.announce("MESSAGE_UPDATE", event.payload)

    async def deliver(self, event):
        await until(lambda: self.greetings)  # People write once they have seen the bot online.
        if "token" not in event.payload:
            self.announce("MESSAGE_CREATE", event.payload)
        elif self.session:
            self.session.add("INTERACTION_CREATE", event.payload)

    def announce(self, kind, message):
        """A message's event, which is lost unless a session has the intent for it."""
        guild = self.channels[message["channel_id"]].get("guild_id")
        intents = self.session.intents if self.session else 0
        if intents & (GUILD_MESSAGES if guild else DIRECT_MESSAGES):
            seen = self.as_seen(message, intents & MESSAGE_CONTENT)
            self.session.add(kind, seen | ({"guild_id": guild, "member": {}} if guild else {}))

    # The gateway

    async def hang_up(self, code=4000, lapse=False):
        """With `lapse`, the session is over before the bot is back."""
        if lapse:
            self.session = None
        if self.socket is not None:
            await self.socket.close(code=code)

    async def serve_socket(self, request):
        self.require(dict(request.query) == {"v": "10", "encoding": "json"}, "version 10, as JSON")
        if request.path == "/resume" and not self.has_resume_url:
            raise web.HTTPBadGateway
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": self.heartbeat_ms}})
        self.socket, session, sending = socket, None, None
        try:
            while (frame := await socket.receive()).type is WSMsgType.TEXT:
                self.require(len(frame.data) <= 4096, "a payload has up to 4,096 bytes")
                op, data = frame.json()["op"], frame.json()["d"]
                if op == 1:
                    self.heartbeats.append(data)
                    if self.answers_heartbeats:
                        await socket.send_json({"op": 11})
                    continue
                self.require(op in (2, 6) and not sending, "one identify or resume a connection")
                if op == 6 and self.has_resume_url:
                    self.require(request.path == "/resume", "a resume goes to the session's URL")
                if session := await self._greet(socket, op, data):
                    sending = asyncio.create_task(self._send(socket, session, data.get("seq", 0)))
            is_farewell = frame.type is WSMsgType.CLOSE and frame.data in (1000, 1001)
            if is_farewell and session is self.session:
                self.session = None
        finally:
            if sending:
                sending.cancel()
            if self.socket is socket:
                self.socket = None
        return socket

    async def _greet(self, socket, op, data):
        self.greetings.append(data.get("seq", "identify"))
        if self.revoked or data["token"] != self.token:
            await socket.close(code=4004)
        elif op == 2 and data["intents"] & MESSAGE_CONTENT and not self.application["flags"]:
            await socket.close(code=4014)
        elif op == 2:
            self.require(data["properties"].keys() == {"os", "browser", "device"}, "properties")
            self.starts_left -= 1
            self.session = session = Session(f"session-{next(self.numbers)}", data["intents"])
            ready = {"session_id": session.id, "resume_gateway_url": "wss://b.discord.gg/resume"}
            session.add("READY", ready | {"guilds": [{"id": GUILD, "unavailable": True}]})
            guild = {"id": GUILD, "channels": self.of_type(0, 15), "threads": self.of_type(11)}
            session.add("GUILD_CREATE", guild)
            return session
        elif self.session is None or self.session.id != data["session_id"]:
            await socket.send_json({"op": 9, "d": False})
        else:
            self.require(0 < data["seq"] <= len(self.session.events), "a number that was sent")
            self.session.add("RESUMED", {})
            return self.session
        return None

    async def _send(self, socket, session, sent):
        with suppress(ConnectionError):
            while True:
                session.grown.clear()
                for event in session.events[sent:]:
                    await socket.send_json(event)
                    sent += 1
                await session.grown.wait()
