"""Discord's REST API, with its failures as channel errors.

discord.py keeps Discord's addresses in class attributes, which tenants would share, and repeats a
failed send on its own. So these are plain calls.
"""

from typing import Any

from aiohttp import ClientSession

from channels.discord.settings import Settings
from channels.errors import BadCredentials, RetryLater, Undeliverable
from channels.payloads import Json, Malformed, parse_json
from channels.transport import call, retry_after

BASE = "https://discord.com/api/v10"
USER_AGENT = "DiscordBot (pulsegate, 1)"
OPENING_TOO_FAST = 40003


class Refused(Undeliverable):
    def __init__(self, reason: str, status: int, code: object) -> None:
        super().__init__(reason)
        self.status, self.code = status, code


class Api:
    def __init__(self, settings: Settings, http: ClientSession) -> None:
        self.settings, self._http, self._base = settings, http, settings.locate(BASE)
        self.token = settings.token.get_secret_value().removeprefix("Bot ")
        self._headers = {"Authorization": f"Bot {self.token}", "User-Agent": USER_AGENT}

    async def application(self) -> Json:
        return dict(await self.get("/oauth2/applications/@me"))

    async def get(self, path: str, **query: str | int) -> Any:
        return await self.call("GET", path, params=query)

    async def call(self, method: str, path: str, **options: Any) -> Any:
        """The answer's object or list. No error quotes `path`, which may hold a token."""
        options = {"timeout": self.settings.timeout, "headers": self._headers, **options}
        answer = await call(self._http, method, self._base + path, **options)
        if 200 <= answer.status < 300:
            try:
                return parse_json(b'{"it":%s}' % (answer.body or b"{}"))["it"]
            except Malformed:
                raise RetryLater("Discord's answer is not JSON") from None
        fault: Json = answer.json()
        reason = f"Discord answered HTTP {answer.status} {fault.get('message', '')}".strip()
        if answer.status == 401:
            raise BadCredentials(f"{reason}: check token")
        # What has no JSON comes from a proxy, or from the firewall in front of Discord.
        is_blocked = answer.status == 403 and not fault
        if answer.may_pass or is_blocked or fault.get("code") == OPENING_TOO_FAST:
            raise RetryLater(reason, fault.get("retry_after") or retry_after(answer.headers))
        raise Refused(reason, answer.status, fault.get("code"))
