"""Visitors of a website's chat, who speak to the listener as its script does."""

import asyncio
import json
import time
from contextlib import suppress

import jwt
from aiohttp import ClientError, FormData

from agent.messages import new_id
from tests.waiting import until

ORIGIN = "https://shop.example.com"
SECRET = "the-shops-own-secret-0123456789abcdef"


def add_site(site, origin=ORIGIN, tenant="acme"):
    """Return the channel's table."""
    table = {"origins": [origin], "secret": SECRET}
    site.tables["tenants"].setdefault(tenant, {}).setdefault("channels", {})["site"] = table
    return table


def signed(subject, secret=SECRET, **claims):
    return jwt.encode({"sub": subject, "exp": time.time() + 7 * 24 * 3600} | claims, secret)


class Guest:
    def __init__(self, http, url, headers):
        self.url, self.headers = url, {"Origin": ORIGIN} | headers
        self.lines, self.events = [], []
        self._http, self._listening = http, None

    def post(self, action, **options):
        return self._http.post(f"{self.url}/{action}", headers=self.headers, **options)

    async def get_an_id(self):
        async with self.post("visitor") as response:
            self.headers["Authorization"] = f"Anonymous {(await response.json())['token']}"

    async def send(self, text, files=(), message_id=None):
        """The status, and the sentence of a refusal."""
        form = FormData({"id": message_id or new_id(), "text": text})
        for name, data in files:
            form.add_field("file", data, filename=name)
        async with self.post("message", data=form) as response:
            is_json = response.content_type == "application/json"
            return response.status, (await response.json())["text"] if is_json else ""

    async def open(self):
        """As after a reload. Return once the conversation so far has come."""
        await self.close()
        self.lines, self.events = [], []
        self._listening = asyncio.create_task(self._listen())
        await until(lambda: self.events)

    async def close(self):
        if self._listening:
            self._listening.cancel()
            await asyncio.wait([self._listening])

    @property
    def replies(self):
        return [line["html"] for line in self.lines if not line["own"]]

    async def hears(self, words):
        return await until(
            lambda: next((e for e in self.lines if not e["own"] and words in e["html"]), None)
        )

    async def ask(self, text, files=()):
        before = len(self.replies)
        assert await self.send(text, files) == (204, "")
        return (await until(lambda: self.replies[before:]))[0]

    def heard(self, event):
        self.events.append(event)
        self.lines += event.get("lines", ())

    async def _listen(self):
        with suppress(ClientError):
            async with self.post("listen", read_bufsize=1 << 22, timeout=None) as response:
                assert response.status == 200
                async for row in response.content:
                    self.heard(json.loads(row))
