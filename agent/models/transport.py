"""How requests travel through OpenAI's and Anthropic's SDKs: by their low-level `post`.

Their typed methods walk every message and build a pydantic object for every chunk, which costs
several times the rest of the call.
"""

import json
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import aiohttp
import httpx2
from pydantic_core import from_json, to_json

from agent.models.base import Json
from agent.models.failures import ProviderFault, causes_of
from agent.models.settings import CONNECT_SECONDS, ModelSettings
from agent.models.wires.base import Pace, Take
from agent.proxies import proxy_for

AT_ONCE_SECONDS = 2
"""A server that hangs up later than this may have worked on the request."""
_BYTES_A_PACE = 2048


def client_options(
    settings: ModelSettings, url: str, aiohttp_client: Callable[..., httpx2.AsyncClient]
) -> Json:
    """The arguments that both SDKs' clients take."""
    proxy = proxy_for(url)
    is_socks = proxy is not None and proxy.startswith("socks")
    # aiohttp is faster, but knows no SOCKS.
    http = (httpx2.AsyncClient if is_socks else aiohttp_client)(
        proxy=proxy,
        trust_env=False,
        follow_redirects=True,
        # aiohttp reads 0 as no limit.
        limits=httpx2.Limits(max_connections=None if is_socks else 0, keepalive_expiry=30),
        verify=_trust(url, proxy or ""),
    )
    return {
        "base_url": url,
        "timeout": httpx2.Timeout(settings.timeout, connect=CONNECT_SECONDS),
        "max_retries": 0,
        "http_client": http,
    }


def _trust(*urls: str) -> ssl.SSLContext:
    """Plain HTTP need not load the trusted certificates. An empty context trusts nobody."""
    if any(url.lower().startswith("https:") for url in urls):
        return httpx2.create_ssl_context()
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


async def exchange(
    client: Any, path: str, body: Json, headers: dict[str, str], take: Take, pace: Pace
) -> None:
    """Pass each event of the response to `take`. One that is not streamed is a single event."""
    post = partial(
        client.post,
        path,
        cast_to=httpx2.Response,
        content=to_json(body, fallback=dict),
        options={"headers": headers},
        stream=True,
    )
    began = time.monotonic()
    try:
        response = await post()
    except Exception as error:
        # A kept connection may close just as it is used again: llama.cpp's does after each stream.
        is_late = time.monotonic() - began > AT_ONCE_SECONDS
        if is_late or not any(map(_is_hang_up, causes_of(error))):
            raise
        response = await post()
    try:
        if "text/event-stream" in response.headers.get("content-type", ""):
            await _read_events(response, take, pace)
        else:
            take(parse(await response.aread()))
    finally:
        await response.aclose()


def _is_hang_up(error: BaseException) -> bool:
    is_lost = isinstance(error, aiohttp.ServerDisconnectedError | aiohttp.ClientOSError)
    is_lost |= isinstance(error, aiohttp.ClientConnectionResetError)
    return is_lost and not isinstance(error, aiohttp.ClientConnectorError)


async def _read_events(response: httpx2.Response, take: Take, pace: Pace) -> None:
    def read(line: bytes) -> None:
        if line.startswith(b"data:") and (data := line[5:].strip()):
            take({"done": True} if data == b"[DONE]" else parse(data))

    unfinished = b""
    async for received in response.aiter_bytes():
        *lines, unfinished = (unfinished + received).split(b"\n")
        unpaced = 0
        for line in lines:
            read(line)
            if (unpaced := unpaced + len(line)) > _BYTES_A_PACE:
                unpaced = 0
                await pace()
        await pace()
    if unfinished.endswith((b"}", b"[DONE]")):
        read(unfinished)


def parse(data: bytes) -> Json:
    try:
        parsed = from_json(data)
    except ValueError:
        parsed = None
        with suppress(ValueError, RecursionError):  # Only this slower parser takes half an emoji.
            parsed = json.loads(data)
    if not isinstance(parsed, dict):
        raise ProviderFault(f"The answer is not a JSON object; check api_base. {data[:200]!r}")
    return parsed
