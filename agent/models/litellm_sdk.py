"""Every other provider, through litellm. Importing this module takes seconds."""

import base64
import logging
import os
from collections.abc import Sequence
from typing import Any, ClassVar
from weakref import WeakSet

import httpx

from agent.models.base import Json
from agent.models.endpoint import SEARCH_ANSWER_TOKENS, Speech, Upload
from agent.models.prompt import Prompt
from agent.models.settings import CONNECT_SECONDS, ModelSettings
from agent.models.wires import chat
from agent.models.wires.base import Pace, Take
from agent.proxies import proxy_for, spell_out_proxies

# litellm reads these as it is imported. Without them it downloads lists, loads any `.env` file
# that it finds, and caps connections (at 100, if given 0).
for _name, _value in {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
    "AIOHTTP_CONNECTOR_LIMIT": "100000",
    "AIOHTTP_CONNECTOR_LIMIT_PER_HOST": "100000",
}.items():
    os.environ.setdefault(_name, _value)

import litellm  # noqa: E402

litellm.telemetry = False
litellm.suppress_debug_info = True
litellm.disable_hf_tokenizer_download = True
# Its log lines quote requests, and every error reaches us as an exception anyway.
logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)

GEMINI_RATE = 24_000
ANY_PROVIDER = "https://provider.invalid"
READ_DIRECTLY = {"anthropic", "gemini", "hosted_vllm", "openrouter", "groq", "deepseek"}
"""Providers whose chunks litellm has translated before its stream wrapper sees them."""


class LiteLlmSdk:
    _open: ClassVar[WeakSet["LiteLlmSdk"]] = WeakSet()
    """These share litellm's cache of connections, so the last one to close empties it."""

    def __init__(self, settings: ModelSettings) -> None:
        spell_out_proxies(settings.api_base)
        if (proxy_for(settings.api_base or ANY_PROVIDER) or "").startswith("socks"):
            litellm.disable_aiohttp_transport = True  # aiohttp knows no SOCKS.
        self._model, self._options = settings.model, settings.options
        self._target: Json = {
            "model": settings.model,
            "api_key": settings.key,
            "api_base": settings.api_base,
            "timeout": httpx.Timeout(settings.timeout, connect=CONNECT_SECONDS),
            "max_retries": 0,
        }
        if settings.headers:
            # It would send a header twice, were it spelt otherwise than its own.
            self._target["extra_headers"] = {
                name: value.get_secret_value() for name, value in settings.headers.items()
            }
        self._open.add(self)

    async def chat(self, prompt: Prompt, take: Take, pace: Pace) -> None:
        body = chat.body(prompt, self._model, self._options, marks_cache="claude" in self._model)
        response = await litellm.acompletion(**self._target | body)
        if not body.get("stream"):
            take(_plain(response))
            return
        try:
            if response.custom_llm_provider in READ_DIRECTLY:
                await _read_directly(response, take, pace)
            else:
                await _read_wrapped(response, take, pace)
        finally:
            await response.aclose()

    async def embed(self, texts: Sequence[str]) -> Json:
        return _plain(await litellm.aembedding(input=list(texts), **self._target | self._options))

    async def transcribe(self, file: Upload) -> Json:
        return _plain(await litellm.atranscription(file=file, **self._target | self._options))

    async def speak(self, text: str, kind: str) -> Speech:
        if "gemini" not in self._model:
            options = {"voice": "alloy"} | self._options | {"response_format": kind}
            return Speech((await litellm.aspeech(input=text, **self._target | options)).content)
        # For Gemini, `aspeech` leaves out `api_base` and the usage.
        options = dict(self._options)
        response = await litellm.acompletion(
            messages=[{"role": "user", "content": text}],
            modalities=["audio"],
            audio={"voice": options.pop("voice", "Kore"), "format": "pcm16"},
            **self._target | options,
        )
        sound, used = getattr(response.choices[0].message, "audio", None), response.usage
        usage = {"input_tokens": used.prompt_tokens, "output_tokens": used.completion_tokens}
        return Speech(base64.b64decode(sound.data) if sound else b"", GEMINI_RATE, usage)

    async def draw(self, prompt: str) -> Json:
        return _plain(
            await litellm.aimage_generation(prompt=prompt, **self._target | self._options)
        )

    async def search(self, prompt: str, opens_pages: bool) -> Json:
        response = await litellm.acompletion(
            messages=[{"role": "user", "content": prompt}],
            tools=[{"googleSearch": {}}],
            max_tokens=SEARCH_ANSWER_TOKENS,
            **self._target,
        )
        return _plain(response)

    async def close(self) -> None:
        self._open.discard(self)
        if not self._open:
            await litellm.close_litellm_async_clients()


async def _read_directly(wrapper: Any, take: Take, pace: Pace) -> None:
    """The wrapper would build each chunk a second time, which triples the cost of a call."""
    if wrapper.completion_stream is None:
        await wrapper.fetch_stream()
    async for chunk in wrapper.completion_stream:
        # Blank lines and keep-alives come as dictionaries.
        if isinstance(chunk, litellm.ModelResponseStream):
            take(_plain(chunk))
            await pace()


async def _read_wrapped(wrapper: Any, take: Take, pace: Pace) -> None:
    """Leave out the finish reason and the usage that the wrapper makes up when it got none."""
    async for chunk in wrapper:
        plain = _plain(chunk)
        if not (wrapper.received_finish_reason or wrapper.intermittent_finish_reason):
            for choice in plain["choices"]:
                choice["finish_reason"] = None
        if plain.get("usage") and not any(getattr(c, "usage", None) for c in wrapper.chunks):
            del plain["usage"]
        take(plain)
        await pace()


def _plain(response: Any) -> Json:
    return dict(response.model_dump(warnings=False))
