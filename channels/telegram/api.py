"""python-telegram-bot over the host's connections. The token stays here, out of the SDK's logs."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from aiohttp import ClientSession, FormData
from telegram import Bot, error
from telegram.request import BaseRequest, RequestData

from channels import transport
from channels.errors import BadCredentials, MarkupRefused, RetryLater, Undeliverable
from channels.payloads import Json
from channels.telegram.settings import Settings

# `Api.call` passes over the SDK's typed methods on purpose.
warnings.filterwarnings("ignore", r"Please use 'Bot\.\w+' instead of 'Bot\.do_api_request")


class Api(BaseRequest):
    def __init__(self, http: ClientSession, settings: Settings) -> None:
        self._http, self._timeout = http, settings.timeout
        self._base = settings.api_base or "https://api.telegram.org"
        self._token = settings.token.get_secret_value()
        if not re.fullmatch(r"[0-9]+:[A-Za-z0-9_-]+", self._token):
            raise BadCredentials("`token` should be as @BotFather gave it: 123456:ABC-def…")
        self.bot = Bot("-", lambda _: "", lambda _: "", request=self, get_updates_request=self)

    @property
    def read_timeout(self) -> float:
        return self._timeout

    async def initialize(self) -> None: ...

    async def shutdown(self) -> None: ...

    async def call(self, method: str, parameters: Json, deadline: float | None = None) -> Any:
        """Returns raw JSON. The SDK's parser is slow, and fails over one unfamiliar field."""
        return await self.bot.do_api_request(method, parameters, read_timeout=deadline)

    async def do_request(
        self, url: str, method: str, request_data: RequestData | None = None, *_: Any, **limits: Any
    ) -> tuple[int, bytes]:
        timeout = limits["read_timeout"] or self._timeout
        body: dict[str, Any] = {"json": request_data.parameters if request_data else None}
        if request_data and request_data.contains_files:
            form = FormData(request_data.json_parameters, quote_fields=False)
            for field, (name, content, mime) in request_data.multipart_data.items():
                form.add_field(field, content, filename=name, content_type=mime)
            body, timeout = {"data": form}, transport.TRANSFER_SECONDS
        url = f"{self._base}/bot{self._token}{url}"
        answer = await transport.call(self._http, method, url, timeout=timeout, **body)
        if answer.status == 413:
            raise error.BadRequest("the request is too large")
        # What is not JSON is a proxy's page, which may quote the address and so the token.
        if answer.may_pass or not answer.body.startswith(b"{"):
            stated = answer.json().get("parameters", {}).get("retry_after")
            wait = transport.retry_after(answer.headers) if stated is None else stated
            raise RetryLater(f"Telegram answered HTTP {answer.status}", wait)
        return answer.status, answer.body

    async def download(self, path: str, max_bytes: int) -> bytes:
        url = f"{self._base}/file/bot{self._token}{path}"
        return (await transport.download(self._http, url, max_bytes)).body


@contextmanager
def explained() -> Iterator[None]:
    """Turn the SDK's errors into a channel's."""
    try:
        yield
    except error.InvalidToken:
        raise BadCredentials("Telegram refuses `token`. Copy it again from @BotFather") from None
    except (error.BadRequest, error.Forbidden) as refusal:
        markup = re.search("entit|url|empty", refusal.message, re.IGNORECASE)
        raise (MarkupRefused if markup else Undeliverable)(f"Telegram: {refusal}") from None
    except error.Conflict:
        raise RetryLater("another program is polling with this bot's token; stop it") from None
    except error.TelegramError as fault:
        cause = fault.__cause__
        raise cause if isinstance(cause, RetryLater) else RetryLater(f"Telegram: {fault}") from None
