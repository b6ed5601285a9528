"""`anthropic/…` models, at Anthropic or at any server that speaks its wire."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

import anthropic
import httpx2

from agent.models.base import Json
from agent.models.endpoint import MOST_SEARCHES, SEARCH_ANSWER_TOKENS, Upload
from agent.models.failures import ProviderFault
from agent.models.prompt import Prompt
from agent.models.settings import ModelSettings
from agent.models.transport import client_options, exchange, parse
from agent.models.wires import messages
from agent.models.wires.base import Pace, Take

ANTHROPIC = "https://api.anthropic.com"


class _ElsewhereClient(anthropic.AsyncAnthropic):
    """Leaves out the headers that the environment holds for Anthropic."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._custom_headers = {}


class AnthropicSdk:
    def __init__(self, settings: ModelSettings) -> None:
        self._model = settings.model.removeprefix("anthropic/")
        self._options, self._headers = settings.body_options, settings.sent_headers
        key = settings.key or _from_environment("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
        if not key:
            raise ProviderFault("No key is given, and ANTHROPIC_API_KEY is not set.", 401)
        url = settings.api_base or _from_environment("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL")
        if url:
            # The SDK sends a bearer token, but many compatible servers read only this.
            self._headers = {"x-api-key": key} | self._headers
        url = re.sub(r"/v1(/messages)?/?$", "", url or ANTHROPIC)
        self._client = (_ElsewhereClient if settings.api_base else anthropic.AsyncAnthropic)(
            api_key=key,
            open_telemetry=False,
            **client_options(settings, url, anthropic.DefaultAioHttpClient),
        )

    async def chat(self, prompt: Prompt, take: Take, pace: Pace) -> None:
        if prompt.json_schema:
            prompt = replace(prompt, json_schema=_enforceable(prompt.json_schema))
        body, headers = messages.body(prompt, self._model, self._options), self._headers
        if "block_binding" in body.get("thinking", ()):
            betas = filter(None, [headers.get("anthropic-beta"), messages.BINDING_BETA])
            headers = headers | {"anthropic-beta": ",".join(betas)}
        await exchange(self._client, messages.PATH, body, headers, messages.reader(take), pace)

    async def embed(self, texts: Sequence[str]) -> NoReturn:
        raise ProviderFault("Anthropic has no embedding models.", 400)

    async def transcribe(self, file: Upload) -> NoReturn:
        raise ProviderFault("Anthropic has no models that transcribe.", 400)

    async def speak(self, text: str, kind: str) -> NoReturn:
        raise ProviderFault("Anthropic has no models that speak.", 400)

    async def draw(self, prompt: str) -> NoReturn:
        raise ProviderFault("Anthropic has no models that draw.", 400)

    async def search(self, prompt: str, opens_pages: bool) -> Json:
        search = {"type": "web_search_20250305", "name": "web_search", "max_uses": MOST_SEARCHES}
        body = {
            "model": self._model,
            "max_tokens": SEARCH_ANSWER_TOKENS,
            "messages": [{"role": "user", "content": prompt}],
            "tools": [search],
        }
        response = await self._client.post(
            messages.PATH, cast_to=httpx2.Response, body=body, options={"headers": self._headers}
        )
        return parse(response.content)

    async def close(self) -> None:
        await self._client.close()


def _from_environment(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def _enforceable(schema: Json) -> Json:
    """Anthropic takes a part of JSON Schema. Its SDK moves the rest into descriptions."""
    try:
        return anthropic.transform_schema(schema)
    except ValueError as error:
        raise ProviderFault(f"Invalid schema for json_schema: {error}", 400) from None
