"""Calls to a homeserver, and what its refusals mean."""

import json
import re
from typing import Any
from urllib.parse import quote

from aiohttp import ClientSession

from channels.errors import BadCredentials, MarkupRefused, RetryLater, Undeliverable, Unreadable
from channels.matrix.settings import Settings
from channels.payloads import Json, Malformed, parse_json
from channels.transport import TRANSFER_SECONDS, Answer, call, download, retry_after

_MEDIA = re.compile(r"mxc://([\w\[][\w.:\[\]-]*)/([\w-]+)", re.ASCII)
_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[][{}]')  # A string comes first, to be stepped over.
_DEEPEST, _LONGEST_ID = 50, 255


class NotFound(Undeliverable):
    pass


def canonical(value: Json) -> bytes:
    """The one spelling that signatures cover. It is also the shortest."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    return text.encode(errors="replace")


class Api:
    def __init__(self, http: ClientSession, settings: Settings) -> None:
        self._http, self._timeout = http, settings.timeout
        self._base = f"{settings.locate(settings.homeserver)}/_matrix"
        self._authorization = f"Bearer {settings.access_token.get_secret_value()}"
        self.user = self.device = ""

    async def log_in(self) -> None:
        """Learn whose token this is."""
        try:
            me = (await self._request("GET", "client/v3/account/whoami")).json()
        except Undeliverable:
            me = {}
        if "user_id" not in me:
            raise BadCredentials(
                "`homeserver` is not the address of a Matrix server's API. "
                "https://<your domain>/.well-known/matrix/client gives that as `base_url`"
            )
        self.user, self.device = me["user_id"], me.get("device_id", "")

    async def get(self, *path: str, **query: str | int) -> Json:
        return _whole((await self._request("GET", _client(path), params=query)).body)

    async def find(self, *path: str) -> Json | None:
        try:
            return await self.get(*path)
        except NotFound:
            return None

    async def put(self, *path: str, body: Json) -> Json:
        return (await self._request("PUT", _client(path), canonical(body))).json()

    async def post(self, *path: str, body: Json) -> Json:
        return (await self._request("POST", _client(path), canonical(body))).json()

    async def sync(self, hold: float, **query: str) -> Json:
        params = query | {"timeout": str(int(hold * 1000))}
        answer = await self._request("GET", "client/v3/sync", params=params, extra=hold)
        return _whole(answer.body)

    async def state(self, room: str) -> list[Json]:
        body = (await self._request("GET", _client(("rooms", room, "state")))).body
        events: list[Json] = _whole(b'{"events":%b}' % body)["events"]
        return events

    async def thread(self, room: str, root: str, limit: int) -> Json:
        """Newest first."""
        path = _client(("rooms", room, "relations", root, "m.thread"), version="v1")
        return _whole((await self._request("GET", path, params={"limit": limit})).body)

    async def upload(self, content: bytes, mime: str) -> str:
        path = "media/v3/upload"
        answer = await self._request("POST", path, content, mime=mime, extra=TRANSFER_SECONDS)
        return str(answer.json()["content_uri"])

    async def download(self, uri: str, max_bytes: int) -> bytes:
        if not (found := _MEDIA.fullmatch(uri)):
            raise Unreadable("it is kept outside Matrix")
        url = f"{self._base}/{_client(('media', 'download', *found.groups()), version='v1')}"
        return (await download(self._http, url, max_bytes, authorization=self._authorization)).body

    async def _request(
        self,
        method: str,
        path: str,
        data: bytes | None = None,
        *,
        mime: str = "application/json",
        extra: float = 0,
        **options: Any,
    ) -> Answer:
        options |= {"headers": {"Authorization": self._authorization, "Content-Type": mime}}
        url, timeout = f"{self._base}/{path}", self._timeout + extra
        answer = await call(self._http, method, url, timeout=timeout, data=data, **options)
        if answer.status == 200:
            return answer
        error = answer.json()
        reason = f"the homeserver answered {answer.status} {error.get('error', '')!s:.200}".strip()
        if answer.may_pass:
            stated = error.get("retry_after_ms")
            raise RetryLater(reason, stated / 1000 if stated else retry_after(answer.headers))
        if answer.status == 401:
            raise BadCredentials("the homeserver refuses `access_token`. Log the bot in again")
        if answer.status == 413:
            raise MarkupRefused(reason)  # Without its HTML an event may be small enough.
        # A proxy's page says nothing about a room or an event, once the address has proved right.
        if self.user and "errcode" not in error:
            raise RetryLater(reason)
        raise (NotFound if answer.status == 404 else Undeliverable)(reason)


def _client(path: tuple[str, ...], version: str = "v3") -> str:
    # Anyone can name any event. An id that broke the request would look like an outage, for ever.
    if not all(len(part) <= _LONGEST_ID and part.isprintable() for part in path):
        raise NotFound("that is not a Matrix id")
    return "/".join(["client", version, *(quote(part, safe="") for part in path)])


def _whole(body: bytes) -> Json:
    """Anyone can nest an event deeper than a parser goes, which must not hold up all others."""
    try:
        return parse_json(body)
    except Malformed:
        kept, depth, start = [], 0, 0
    for token in _BRACKET.finditer(body):
        depth += token[0] in b"[{"
        if depth == _DEEPEST and token[0] in b"[{":
            kept.append(body[start : token.start()] + b"null")
        elif depth == _DEEPEST and token[0] in b"]}":
            start = token.end()
        depth -= token[0] in b"]}"
    try:
        return parse_json(b"".join([*kept, body[start:]]))
    except Malformed:
        raise RetryLater("the homeserver's answer is not JSON") from None
