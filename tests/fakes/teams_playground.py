"""Microsoft's Agents Playground, in place of the stand-in's own connector.

The playground cannot sign as Microsoft. So its activities pass through here, unchanged, to get a
token made with our keys, and the bot's calls have theirs checked on the way back.
"""

import asyncio
import os
from contextlib import asynccontextmanager, suppress

import yaml
from aiohttp import ClientError, web

from tests.fakes.teams import FakeTeams
from tests.site import CHECKOUT, free_port
from tests.waiting import until

PROGRAM = CHECKOUT / ".venv/playground/node_modules/.bin/agentsplayground"
PERSONAL, GROUP, CHANNEL = "a:personal", "19:group@thread.v2", "19:team@thread.tacv2"
JSON = {"Content-Type": "application/json"}


class Playground:
    def __init__(self, teams, url):
        self._teams, self._url = teams, url
        self.shown = {}
        """The bot's messages as the playground's page is told of them, by id."""

    async def type(self, conversation, text, mention=False):
        """Return the playground's record of the message."""
        message = {"from": {"id": "29:1"}, "text": text, "textFormat": "plain"}
        if mention:
            message["mentions"] = [{"mentioned": {"id": self._teams.bot}, "text": "<at>Pulse</at>"}]
            message["text"] = f"<at>Pulse</at> {text}"
        return await self._post(f"conversations/{conversation}/messages", message)

    async def press(self, conversation, message, label):
        actions = message["attachments"][0]["content"]["actions"]
        [data] = (action["data"] for action in actions if action["title"] == label)
        place = {"conversation": {"id": conversation}, "replyToId": message["messageId"]}
        await self._post("submit", place | {"from": {"id": "29:1"}, "value": data})

    async def shows(self, words):
        """Wait for a message of the bot's that has these words, in its text or its card."""
        found = await until(lambda: [m for m in self.shown.values() if words in str(m)])
        return found[-1]

    async def watch(self, socket):
        async for frame in socket:
            action = frame.json()
            message = action.get("message", {})
            if message and message["from"]["id"] == self._teams.bot:
                place = message.get("postConversationId") or action["actionConversationId"]
                self.shown[message["messageId"]] = message | {"place": place}

    async def is_up(self):
        with suppress(ClientError):
            async with self._teams.http.get(f"{self._url}/_debug/ping") as response:
                return response.ok

    async def _post(self, path, body):
        async with self._teams.http.post(f"{self._url}/_conversation/v1/{path}", json=body) as sent:
            assert sent.ok, await sent.text()
            return await sent.json(content_type=None)


class Relay(FakeTeams):
    def __init__(self):
        super().__init__()
        self.service, self.port = "https://playground.invalid/_connector", free_port()

    def add_connector(self, router):
        router.add_route("*", "/messages", self._to_bot)
        router.add_route("*", "/{region}/v3/{path:.*}", self._to_playground)

    async def _to_bot(self, request):
        if request.method != "POST":  # It waits for its endpoint to answer.
            return web.Response()
        self.require(await self.post(await request.read()) == 200, "the bot refused an activity")
        return web.Response()

    async def _to_playground(self, request):
        self.authorize(request)
        url, body = f"http://127.0.0.1:{self.port}{request.raw_path}", await request.read()
        async with self.http.request(request.method, url, data=body, headers=JSON) as answer:
            self.require(answer.ok, f"{request.method} {request.path}: {await answer.text()}")
            return web.Response(status=answer.status, body=await answer.read(), headers=JSON)

    @asynccontextmanager
    async def playground(self, folder):
        (folder / ".m365agentsplayground.yml").write_text(yaml.safe_dump(self._organisation()))
        process = await asyncio.create_subprocess_exec(
            *(PROGRAM, "--disable-telemetry", "--channel-id=msteams", f"--port={self.port}"),
            *(f"--app-endpoint={self.url}/messages", f"--service-url={self.service}"),
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": str(folder), "BROWSER": "none"},
        )
        try:
            url = f"http://127.0.0.1:{self.port}"
            page = Playground(self, url)
            await until(page.is_up, 60)
            async with self.http.ws_connect(
                f"{url}/_ws_conversation/v1/conversations/stream"
            ) as ws:
                watching = asyncio.create_task(page.watch(ws))
                yield page
            await watching
        finally:
            process.kill()
            await process.wait()

    def _organisation(self):
        ada, *others = (
            {"id": f"29:{n}", "aadObjectId": self.user(n), "name": f"Person {n}"}
            | {"givenName": "Person", "surname": str(n)}
            | dict.fromkeys(("email", "userPrincipleName"), f"{n}@example.com")
            for n in range(1, 7)
        )
        return {
            "version": "0.1.1",
            "tenantId": self.tenant_id,
            "bot": {"id": self.bot, "name": "Pulse"},
            "currentUser": ada,
            "users": others,
            "personalChat": {"id": PERSONAL},
            "groupChat": {"id": GROUP, "name": "Group"},
            "team": {"id": CHANNEL, "name": "Team", "aadGroupId": self.user(9), "channels": []},
        }
