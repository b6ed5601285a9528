"""HTML from templates, the headers that confine it, and failures in plain words."""

import asyncio
import logging
import re
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING

from aiohttp import web
from aiohttp.typedefs import Handler

from agent.sessions.ledger import LedgerError
from gateway.core.client_folder import DamagedChanges
from gateway.core.clients import ChangeLocked, ChangeRefused
from gateway.features.files.inbound import LARGEST_FILE_MB
from gateway.store.clients import StoreError
from gateway.store.replicas import NotReplicated
from gateway.web.console import formats

if TYPE_CHECKING:
    from jinja2 import Environment

log = logging.getLogger(__name__)

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; frame-src 'self'; frame-ancestors 'self'; form-action 'self'; "
        "base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Trouble(Exception):
    """Why a request came to nothing, and what to do about it."""

    def __init__(self, status: int, title: str, advice: str) -> None:
        super().__init__(title)
        self.status, self.title, self.advice = status, title, advice


def not_found() -> Trouble:
    """The same for what is another tenant's as for what is nobody's."""
    return Trouble(404, "There is no such page", "Check the address, or start from the overview.")


async def render(template: str, /, **values: object) -> str:
    return await asyncio.to_thread(
        lambda: _templates().get_template(f"{template}.html").render(values)
    )


async def html(template: str, status: int = 200, /, **values: object) -> web.Response:
    body = (await render(template, **values)).encode(errors="replace")
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")


def is_own_path(written: str) -> bool:
    """Whether a redirect to it stays on this site."""
    return bool(re.fullmatch(r"/(?!/)[\w/%.~:@+=&?-]*", written, re.ASCII))


def redirect(to: str) -> web.Response:
    return web.Response(status=303, headers={"Location": to})


@web.middleware
async def allow_uploads(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A tenant's routes all need a login, so no stranger's form is read."""
    if request.content_type == "multipart/form-data" and request.path.startswith("/t/"):
        request = request.clone(client_max_size=(LARGEST_FILE_MB + 1) << 20)
    return await handler(request)


async def uploads(request: web.Request) -> list[web.FileField]:
    """The files of the form that was posted."""
    return [each for each in (await _form(request)).values() if isinstance(each, web.FileField)]


async def field(request: web.Request, name: str) -> str:
    """Of the form that was posted."""
    value = (await _form(request)).get(name)
    return value.replace("\r\n", "\n") if isinstance(value, str) else ""


async def _form(request: web.Request) -> Mapping[str, object]:
    try:
        return await request.post()
    except (ValueError, LookupError):
        raise Trouble(400, "The form could not be read", "Go back and send it again.") from None
    except web.HTTPRequestEntityTooLarge:
        advice = (
            f"Go back, and send it in smaller parts. Files may have {LARGEST_FILE_MB} MB in all."
        )
        raise Trouble(413, "That is too long", advice) from None


async def protect(request: web.Request, response: web.StreamResponse) -> None:
    caching = "no-cache" if request.path.startswith("/static/") else "no-store"
    for name, value in (_HEADERS | {"Cache-Control": caching}).items():
        response.headers.setdefault(name, value)


@web.middleware
async def explain_trouble(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.path.startswith(("/v1", "/metrics")):
        return await handler(request)
    try:
        return await handler(request)
    except Trouble as raised:
        trouble = raised
    except web.HTTPNotFound:
        trouble = not_found()
    except ChangeRefused as refusal:
        status = 403 if isinstance(refusal, ChangeLocked) else 409
        trouble = Trouble(status, "Nothing was changed", str(refusal))
    except DamagedChanges as error:
        log.error("%s", error)
        advice = "Nothing was changed. The operator's log names the file, and what to do."
        trouble = Trouble(500, "The saved settings cannot be read", advice)
    except NotReplicated as error:
        advice = f"Replicas did not confirm it: {error}. Check in a moment whether it holds."
        trouble = Trouble(503, "That may not have been done", advice)
    except StoreError as error:
        log.warning("a console page could not be served: %r", error)
        advice = "Try again in a moment. If it lasts, `pulsegate doctor` says what is wrong."
        trouble = Trouble(503, "Redis is not answering", advice)
    except LedgerError as error:
        log.error("a history cannot be read: %s", error)
        advice = "The log names the cause. `pulsegate restore` brings back a backup."
        trouble = Trouble(500, "This history cannot be read", advice)
    return await html("trouble", trouble.status, trouble=trouble)


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= formats.FILTERS
    return templates
