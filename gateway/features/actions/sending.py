"""Makes an action's request, once, and words the answer for the model."""

import asyncio
import logging
from functools import partial

from aiohttp import (
    ClientConnectorError,
    ClientError,
    ClientHandlerType,
    ClientRequest,
    ClientResponse,
    ClientSession,
    ClientTimeout,
)

from agent.tools.base import ToolError
from channels.pool import ProxyFault
from gateway.features.actions.request import Request

log = logging.getLogger(__name__)

LARGEST_ANSWER = 1 << 20

_TRY_LATER = "Tell the user that it does not work just now."
_UNKNOWN = (
    "It may or may not have taken effect. Do not repeat it: check its effect, or tell the user."
)


class _Broken(Exception):
    """Unlike aiohttp's own errors, it does not make aiohttp send a PUT or a DELETE again."""


async def send(http: ClientSession, name: str, request: Request, seconds: float) -> str:
    """`name` is for the log, which like the model is never shown the address."""
    only_looks = request.method == "GET"
    after_a_fault = _TRY_LATER if only_looks else _UNKNOWN
    try:
        async with (
            asyncio.timeout(seconds),
            http.request(
                request.method,
                request.url,
                headers=request.headers,
                data=request.body,
                allow_redirects=only_looks,
                middlewares=[partial(_hop, request)],
                timeout=ClientTimeout(),
            ) as response,
        ):
            status, text = response.status, await _text_of(response)
    except (ClientConnectorError, ProxyFault) as error:
        log.warning("action %s: its url cannot be reached: %s", name, error)
        raise ToolError(
            f"The service cannot be reached, so nothing was sent. {_TRY_LATER}"
        ) from None
    except (TimeoutError, ClientError, _Broken) as error:
        is_late = isinstance(error, TimeoutError)
        fault = f"did not answer within {seconds:g} s" if is_late else "gave no usable answer"
        log.warning("action %s: its url %s (%s)", name, fault, type(error).__name__)
        raise ToolError(f"The service {fault}. {after_a_fault}") from None
    if status < 300:
        return text or f"Done (HTTP {status})."
    if status in (401, 403) or not 400 <= status < 500:
        log.warning("action %s: HTTP %d. Check its url and headers", name, status)
    is_refused = 400 <= status < 500
    advice = "Correct the arguments, or tell the user." if is_refused else after_a_fault
    raise ToolError(f"The service answered HTTP {status}. {advice}\n{text}".strip())


async def _hop(first: Request, request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
    if request.url.origin() != first.url.origin():
        raise ToolError(f"The service redirects to another address, which is refused. {_TRY_LATER}")
    try:
        return await send(request)
    except (ClientConnectorError, ProxyFault):
        raise
    except (ClientError, OSError) as error:
        raise _Broken from error


async def _text_of(response: ClientResponse) -> str:
    body = bytearray()
    while len(body) <= LARGEST_ANSWER and (chunk := await response.content.read(65_536)):
        body += chunk
    try:
        text = body.decode(response.charset or "utf-8", "replace")
    except LookupError:
        text = body.decode(errors="replace")
    if "\0" in text or text.startswith("%PDF"):
        return f"[The answer is a file of type {response.content_type}, which cannot be shown.]"
    more = f"\n[The answer goes on past {LARGEST_ANSWER >> 20} MiB.]"
    return text.strip() + (more if len(body) > LARGEST_ANSWER else "")
