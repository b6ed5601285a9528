"""A real Synapse on loopback, and people who use it through matrix-nio, with its encryption."""

import asyncio
import io
import itertools
import json
import logging
import sys
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import nio
from aiohttp import ClientError, ClientSession
from nio.crypto.attachments import decrypt_attachment
from nio.store import SqliteMemoryStore

from tests.fakes.matrix import shown, text_content
from tests.fakes.platform import Sent
from tests.site import free_port
from tests.waiting import until

PYTHON = Path(sys.prefix, "synapse/bin/python")
_UNLIMITED = {"per_second": 10_000, "burst_count": 10_000}
_NUMBERS = itertools.count(1)

logging.getLogger("nio").setLevel(logging.ERROR)


def _config(folder, port):
    listener = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http"}
    return {
        "server_name": "hs.test",
        "report_stats": False,
        "listeners": [listener | {"resources": [{"names": ["client"]}]}],
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "media_store_path": f"{folder}/media",
        "signing_key": f"ed25519 test {'A' * 43}",
        "macaroon_secret_key": "test",
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "presence": {"enabled": False},
        "enable_registration": True,
        "enable_registration_without_verification": True,
        "bcrypt_rounds": 4,
        **dict.fromkeys(("rc_message", "rc_registration", "rc_room_creation"), _UNLIMITED),
        "rc_login": dict.fromkeys(("address", "account"), _UNLIMITED),
        "rc_joins": {"local": _UNLIMITED},
        "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), _UNLIMITED),
    }


@asynccontextmanager
async def synapse():
    """Yield the address of a new homeserver."""
    assert PYTHON.exists(), "run `make .venv/synapse` first"
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("wb") as log:
        port, config = free_port(), Path(folder, "config.yaml")
        config.write_text(json.dumps(_config(folder, port)))
        command = PYTHON, "-m", "synapse.app.homeserver", "-c", config
        server = await asyncio.create_subprocess_exec(*command, cwd=folder, stdout=log, stderr=log)

        async def is_up():
            assert server.returncode is None, Path(log.name).read_text()
            with suppress(ClientError):
                async with ClientSession() as http, http.get(f"{url}/health"):
                    return True
            return await asyncio.sleep(0.2, False)

        try:
            url = f"http://127.0.0.1:{port}"
            await until(is_up, 120)
            yield url
        finally:
            with suppress(ProcessLookupError):
                server.kill()
            await server.wait()


class Accounts(AsyncExitStack):
    """A bot's account, and people who write to it."""

    def __init__(self, url):
        super().__init__()
        self.url = url

    async def __aenter__(self):
        self.http = await self.enter_async_context(ClientSession())
        self.bot = await self._register("bot")
        await self.log_bot_in()
        return self

    @property
    def settings(self):
        return {"homeserver": self.url, "access_token": self.token}

    async def log_bot_in(self):
        """As the guide does."""
        identifier = {"type": "m.id.user", "user": self.bot}
        login = {"type": "m.login.password", "identifier": identifier, "password": "secret"}
        self.token = (await self._post("login", login))["access_token"]

    async def person(self, user=None):
        """Someone new, or another device of theirs."""
        person = Person(self.url, user or await self._register("user"), self.bot)
        return await self.enter_async_context(person.running())

    async def _register(self, kind):
        account = {"username": f"{kind}{next(_NUMBERS)}", "password": "secret"}
        how = {"auth": {"type": "m.login.dummy"}, "inhibit_login": True}
        return (await self._post("register", account | how))["user_id"]

    async def _post(self, path, body):
        url = f"{self.url}/_matrix/client/v3/{path}"
        async with self.http.post(url, json=body, raise_for_status=True) as response:
            return await response.json()


class Person:
    def __init__(self, url, user, bot):
        self.id, self.bot = user, bot
        config = nio.AsyncClientConfig(store=SqliteMemoryStore, encryption_enabled=True)
        self.client = nio.AsyncClient(url, user, config=config)
        self.seen = {}
        """The bot's messages as they stand, by id, each with its content as `raw`."""
        self.locked = []
        """The bot's events that this device could not decrypt."""
        self.on_change = lambda sent: None

    @asynccontextmanager
    async def running(self):
        client = self.client
        await client.login("secret")
        await client.keys_upload()
        client.add_event_callback(self._note, nio.Event)
        everything = {"room": {"timeline": {"limit": 1000}, "ephemeral": {"not_types": ["*"]}}}
        syncing = asyncio.create_task(client.sync_forever(30_000, everything))
        try:
            yield self
        finally:
            syncing.cancel()
            await asyncio.gather(syncing, return_exceptions=True)
            await client.close()

    async def start_chat(self, *guests, encrypted=True, name=None):
        """A direct chat, or with a name a group."""
        state = [nio.EnableEncryptionBuilder().as_dict()] if encrypted else []
        made = await self.client.room_create(
            name=name, is_direct=not name, invite=guests, initial_state=state
        )
        await until(lambda: self.members(made.room_id).keys() >= {self.id, *guests}, 60)
        return made.room_id

    def members(self, room):
        return self.client.rooms[room].users if room in self.client.rooms else {}

    def has_joined(self, room, user):
        return user in self.members(room) and not self.members(room)[user].invited

    async def meet_bot(self, room):
        """Wait until the bot is in the room, and learn its device."""
        await until(lambda: self.has_joined(room, self.bot), 60)
        self.client.olm.users_for_key_query.add(self.bot)
        await self.client.keys_query()

    async def join(self, room):
        await self.client.join(room)
        await until(lambda: self.has_joined(room, self.id), 60)

    async def send(self, room, content):
        sent = await self.client.room_send(
            room, "m.room.message", content, ignore_unverified_devices=True
        )
        return sent.event_id

    async def say(self, room, text, thread=None, mention=False):
        return await self.send(room, text_content(text, thread, mention and self.bot))

    async def send_file(self, room, file, caption=None):
        size = len(file.content)
        uploaded, key = await self.client.upload(
            io.BytesIO(file.content), encrypt=True, filesize=size
        )
        content = {"msgtype": "m.file", "body": caption or file.name, "filename": file.name}
        content |= {"file": key | {"url": uploaded.content_uri}}
        return await self.send(room, content | {"info": {"mimetype": file.mime, "size": size}})

    async def open_file(self, sent):
        file = sent.raw["file"]
        sealed = (await self.client.download(file["url"])).body
        return decrypt_attachment(sealed, file["key"]["k"], file["hashes"]["sha256"], file["iv"])

    def replies(self, room):
        return [sent.text for sent in self.seen.values() if sent.chat == room]

    async def ask(self, room, text, **how):
        """Return the bot's next message there."""
        before = len(self.replies(room))
        await self.say(room, text, **how)
        await until(lambda: len(self.replies(room)) > before, 60)
        return self.replies(room)[before]

    def _note(self, room, event):
        if event.sender != self.bot:
            return
        content = event.source["content"]
        related = content.get("m.relates_to", {})
        if isinstance(event, nio.MegolmEvent):
            self.locked.append(event)
        elif isinstance(event, nio.RedactionEvent):
            if sent := self.seen.pop(event.redacts, None):
                sent.text = ""
                self.on_change(sent)
        elif related.get("rel_type") == "m.replace":
            if sent := self.seen.get(related["event_id"]):
                sent.text = shown(content["m.new_content"])
                self.on_change(sent)
        elif "msgtype" in content and event.event_id not in self.seen:
            sent = Sent(
                event.event_id, room.room_id, shown(content), content, related.get("event_id")
            )
            self.seen[sent.id] = sent
            self.on_change(sent)
