"""The twilio SDK's client on the shared connection pool, with its failures as channel errors."""

from base64 import b64encode
from typing import Any, Literal

from aiohttp import ClientSession
from twilio.http.response import Response
from twilio.rest import Client

from channels.errors import BadCredentials, RetryLater, Undeliverable, WindowClosed
from channels.payloads import parse_json
from channels.transport import call, retry_after
from channels.whatsapp.settings import Settings

FAILURES: dict[str, Literal["retry", "window_closed"]]
FAILURES = {"20429": "retry", "30001": "retry", "63018": "retry", "63016": "window_closed"}
TRIAL = "A Twilio trial account cannot send free text, so it cannot reply. Upgrade the account."


def explained(code: str) -> str:
    """Twilio's own words for 21654 ask for a ContentSid, and do not say why."""
    return f"{code} ({TRIAL})" if code == "21654" else code


class Transport:
    """Stands in for the SDK's own, which ignores its timeout and hides Retry-After."""

    is_async = True

    def __init__(self, settings: Settings, http: ClientSession) -> None:
        self.settings, self.http = settings, http
        sid, token = settings.account_sid, settings.auth_token.get_secret_value()
        self.authorization = "Basic " + b64encode(f"{sid}:{token}".encode()).decode()
        # An empty environment would be replaced by the process's, and TWILIO_REGION with it.
        self.client = Client(sid, token, http_client=self, environment={"TWILIO_REGION": ""})

    async def post(self, url: str, **body: Any) -> Any:
        """For the two calls that are not worth loading another of the SDK's domains for."""
        return parse_json((await self.request("POST", url, **body)).text)

    async def request(self, method: str, url: str, **options: Any) -> Response:
        answer = await call(
            self.http,
            method,
            self.settings.locate(url),
            timeout=self.settings.timeout,
            headers={"Authorization": self.authorization},
            **{key: options[key] for key in ("params", "data", "json") if options.get(key)},
        )
        body = answer.json()
        if answer.status < 300 and body:
            return Response(answer.status, answer.body.decode(), answer.headers)
        code = str(body.get("code", f"HTTP {answer.status}"))
        reason = f"Twilio answered {explained(code)} {body.get('message', '')}".strip()
        if FAILURES.get(code) == "retry" or answer.status == 429 or not 400 <= answer.status < 500:
            raise RetryLater(reason, retry_after(answer.headers))
        if answer.status == 401:
            raise BadCredentials(f"Twilio answered {code}: check account_sid and auth_token")
        raise (WindowClosed if FAILURES.get(code) == "window_closed" else Undeliverable)(reason)
