"""Zoom's chatbot API, which has no Python SDK."""

from base64 import b64encode
from typing import Any

from aiohttp import ClientSession

from channels import transport
from channels.access_token import AccessToken
from channels.errors import BadCredentials, MarkupRefused, RetryLater, Undeliverable
from channels.zoom.settings import Settings

BAD_BODY, BAD_BOT, BAD_TOKEN = 7001, (7002, 7003), 7010


class NoSuchMessage(Undeliverable):
    pass


class Api:
    def __init__(self, http: ClientSession, settings: Settings) -> None:
        self._http, self._settings = http, settings
        self.token = AccessToken(self._request_token)

    async def _request_token(self) -> dict[str, Any]:
        client = f"{self._settings.client_id}:{self._settings.client_secret.get_secret_value()}"
        status, answer = await self._call(
            "POST",
            "https://zoom.us/oauth/token",
            headers={"Authorization": f"Basic {b64encode(client.encode()).decode()}"},
            params={"grant_type": "client_credentials"},
        )
        if status >= 400:
            raise BadCredentials("Zoom refuses `client_id` and `client_secret`. Copy them again")
        return answer

    async def messages(self, method: str, path: str = "", **options: Any) -> dict[str, Any]:
        url = f"https://api.zoom.us/v2/im/chat/messages{path}"
        token = ""
        for _ in range(2):
            token = await self.token.get(refused=token)
            headers = {"Authorization": f"Bearer {token}"}
            status, answer = await self._call(method, url, headers=headers, **options)
            if 200 <= status < 300:
                return answer
            code, reason = answer.get("code"), f"Zoom: {answer.get('message', status)}"
            if status != 401 and code != BAD_TOKEN:
                break
        else:
            raise BadCredentials("Zoom refuses a new token. Give the app the imchat:bot scope")
        if code in BAD_BOT:
            raise BadCredentials("Zoom knows no chatbot with this `bot_jid`")
        if status == 404 and path:
            raise NoSuchMessage(reason)
        raise (MarkupRefused if code == BAD_BODY else Undeliverable)(reason)

    async def _call(self, method: str, url: str, **options: Any) -> tuple[int, dict[str, Any]]:
        url, timeout = self._settings.locate(url), self._settings.timeout
        answer = await transport.call(self._http, method, url, timeout=timeout, **options)
        if answer.may_pass:
            wait = transport.retry_after(answer.headers)
            raise RetryLater(f"Zoom answered HTTP {answer.status}", wait)
        return answer.status, answer.json()
