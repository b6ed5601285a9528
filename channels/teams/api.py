"""The Bot Connector's REST API, and the two services that vouch for each side of it."""

from typing import Any

from aiohttp import ClientSession

from channels import transport
from channels.access_token import AccessToken
from channels.errors import BadCredentials, RetryLater, Undeliverable
from channels.payloads import Json
from channels.teams.settings import Settings

KEYS = "https://login.botframework.com/v1/.well-known/keys"
BUSY = 412
"""Another write to the same conversation was under way."""


class Api:
    def __init__(self, http: ClientSession, settings: Settings) -> None:
        self._http, self._settings = http, settings
        self.token = AccessToken(self._request_token)

    async def signing_keys(self) -> list[Json]:
        keys: list[Json] | None = (await self.call("GET", KEYS)).json().get("keys")
        if not keys:
            raise RetryLater("login.botframework.com listed no signing keys")
        return keys

    async def connector(self, method: str, url: str, body: Json | None = None) -> str:
        """Return the id of what was made. `url` gets our token, so its host must be vouched for."""
        token = ""
        for _ in range(2):
            token = await self.token.get(refused=token)
            headers = {"Authorization": f"Bearer {token}"}
            answer = await self.call(method, url, headers=headers, json=body)
            if 200 <= answer.status < 300:
                return str(answer.json().get("id", ""))
            if answer.status != 401:
                error = answer.json().get("error")
                code = error.get("code", "") if isinstance(error, dict) else ""
                raise Undeliverable(f"Teams answered HTTP {answer.status} {code}".rstrip())
        raise BadCredentials(
            "Teams refuses a new token. Check that an Azure Bot has this `client_id` and "
            "`tenant_id`, and that its Teams channel is on"
        )

    async def call(self, method: str, url: str, **options: Any) -> transport.Answer:
        options.setdefault("timeout", self._settings.timeout)
        answer = await transport.call(self._http, method, self._settings.locate(url), **options)
        if answer.may_pass or answer.status == BUSY:
            wait = transport.retry_after(answer.headers)
            raise RetryLater(f"Microsoft answered HTTP {answer.status}", wait)
        return answer

    async def _request_token(self) -> Json:
        settings = self._settings
        form = {
            "grant_type": "client_credentials",
            "client_id": settings.client_id,
            "client_secret": settings.client_secret.get_secret_value(),
            "scope": "https://api.botframework.com/.default",
        }
        url = f"https://login.microsoftonline.com/{settings.tenant_id}/oauth2/v2.0/token"
        answer = await self.call("POST", url, data=form)
        if answer.status >= 400:
            codes = "".join(f" (AADSTS{code})" for code in answer.json().get("error_codes", ()))
            raise BadCredentials(
                f"Microsoft refuses `client_id`, `client_secret` or `tenant_id`{codes}. "
                "Use the secret's Value, not its ID, and check that it has not expired"
            )
        return answer.json()
