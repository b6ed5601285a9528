"""`openai/…` models, at OpenAI or at any server that speaks one of its two wires."""

import os
import re
from collections.abc import Sequence
from urllib.parse import quote

import httpx2
import openai

from agent.models import realtime
from agent.models.base import Json
from agent.models.endpoint import MOST_SEARCHES, SEARCH_ANSWER_TOKENS, Speech, Upload
from agent.models.failures import ProviderFault
from agent.models.prompt import Prompt
from agent.models.settings import ModelSettings
from agent.models.transport import client_options, exchange, parse
from agent.models.wires import chat, responses
from agent.models.wires.base import Pace, Take, Wire

OPENAI = "https://api.openai.com/v1"
WIRES: dict[str, Wire] = {"chat": chat, "responses": responses}
_NAMES_RESPONSES = re.compile(r"v1/responses|responses api", re.I)
_ONLY_ON_CHAT = re.compile(r"model.{0,80} not supported (with|in) the responses api", re.I)


class _ElsewhereClient(openai.AsyncOpenAI):
    """Leaves out the organisation, project and headers that the environment holds for OpenAI."""

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        kind = "application/json"
        return {"Accept": kind, "Content-Type": kind, "User-Agent": "pulsegate"}


class OpenAiSdk:
    def __init__(self, settings: ModelSettings) -> None:
        self._model = settings.model.removeprefix("openai/")
        self._options, self._headers = settings.body_options, settings.sent_headers
        key = settings.key or os.environ.get("OPENAI_API_KEY", "").strip()
        if not key:
            raise ProviderFault("No key is given, and OPENAI_API_KEY is not set.", 401)
        url = settings.api_base or os.environ.get("OPENAI_BASE_URL", "").strip() or OPENAI
        self._client = (_ElsewhereClient if settings.api_base else openai.AsyncOpenAI)(
            api_key=key,
            admin_api_key="",
            **client_options(settings, url, openai.DefaultAioHttpClient),
        )
        self._wire = WIRES[settings.first_api]
        self._may_switch = settings.api is None
        self._is_elsewhere = url != OPENAI
        self._url, self._key, self._timeout = url.rstrip("/"), key, settings.timeout

    async def chat(self, prompt: Prompt, take: Take, pace: Pace) -> None:
        wire = self._wire
        try:
            await self._ask(wire, prompt, take, pace)
        except openai.APIStatusError as refusal:
            if not (self._may_switch and self._needs_other_wire(wire, refusal)):
                raise
            other = self._wire = WIRES["responses" if wire is chat else "chat"]
            try:
                await self._ask(other, prompt, take, pace)
            except openai.APIStatusError as second:
                if not self._needs_other_wire(other, second):
                    raise
                self._wire = wire
                raise refusal from None

    async def embed(self, texts: Sequence[str]) -> Json:
        return parse(await self._post("/embeddings", {"input": texts} | self._options))

    async def transcribe(self, file: Upload) -> Json:
        response = await self._client.post(
            "/audio/transcriptions",
            cast_to=httpx2.Response,
            body={"model": self._model} | self._options,
            files=[("file", file)],
            options={"headers": self._headers | {"Content-Type": "multipart/form-data"}},
        )
        return parse(response.content)

    async def speak(self, text: str, kind: str) -> Speech:
        options = {"voice": "alloy"} | self._options
        if "realtime" not in self._model:
            body = options | {"input": text, "response_format": kind}
            return Speech(await self._post("/audio/speech", body))
        url = f"{self._url}/realtime?model={quote(self._model)}"
        headers = {"authorization": f"Bearer {self._key}"} | self._headers
        samples, usage = await realtime.read_aloud(url, headers, text, options, self._timeout)
        return Speech(samples, realtime.RATE, usage)

    async def draw(self, prompt: str) -> Json:
        body = self._options | {"prompt": prompt, "n": 1}
        return parse(await self._post("/images/generations", body))

    async def search(self, prompt: str, opens_pages: bool) -> Json:
        # With no location at all, it would take the user to be in the United States.
        search = {"type": "web_search", "user_location": {"type": "approximate"}}
        body = {
            "input": prompt,
            "tools": [search | {"external_web_access": opens_pages}],
            "tool_choice": "required",
            "include": ["web_search_call.action.sources"],
            "max_tool_calls": MOST_SEARCHES,
            "max_output_tokens": SEARCH_ANSWER_TOKENS,
            "store": False,
        }
        return parse(await self._post(responses.PATH, body))

    async def close(self) -> None:
        await self._client.close()

    async def _post(self, path: str, body: Json) -> bytes:
        response = await self._client.post(
            path,
            cast_to=httpx2.Response,
            body={"model": self._model} | body,
            options={"headers": self._headers},
        )
        return response.content

    async def _ask(self, wire: Wire, prompt: Prompt, take: Take, pace: Pace) -> None:
        body = wire.body(prompt, self._model, self._options)
        await exchange(self._client, wire.PATH, body, self._headers, wire.reader(take), pace)

    def _needs_other_wire(self, wire: Wire, refusal: openai.APIStatusError) -> bool:
        said = refusal.message
        if wire is chat:
            return bool(_NAMES_RESPONSES.search(said))
        # OPENAI_BASE_URL may name a server that lacks the route. An unknown item is a 404 too.
        lacks_route = refusal.status_code in (404, 405, 501) and "rs_" not in said
        return (self._is_elsewhere and lacks_route) or bool(_ONLY_ON_CHAT.search(said))
