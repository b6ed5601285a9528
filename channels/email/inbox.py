"""Takes each new mail once, and finds it again for its files."""

import asyncio
import json
import logging
from datetime import UTC, datetime

from channels.email.content import Content, Enclosure
from channels.email.headers import Headers
from channels.email.identity import Unanswerable, sender_of
from channels.email.imap import Fetched, Imap, connected
from channels.email.incoming import LARGEST_MAIL, read_mail
from channels.email.login import Login
from channels.email.settings import IDLE_SECONDS, Settings
from channels.errors import Unreadable
from channels.messages import InboundMessage, Value
from channels.protocol import Host

log = logging.getLogger(__name__)

FIRST_BYTES = 256 << 10
"""More of a mail is fetched only once its sender is proven."""
SAMPLED = 10
_READ_ON_THE_LOOP = 8 << 10
_OPEN_SECONDS = 30
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


class Tide(Value):
    """A point in the order of arrival, which outlasts the server's numbering."""

    at: float = 0
    marks: frozenset[str] = frozenset()
    """Of the mails that had come within that very second."""

    def covers(self, at: float, mark: str) -> bool:
        return at < self.at or (at == self.at and mark in self.marks)

    def after(self, at: float, mark: str) -> "Tide":
        if at < self.at:
            return self
        return Tide(at=at, marks=(self.marks if at == self.at else frozenset()) | {mark})


class Cursor(Value):
    validity: int
    uid: int = 0
    """Of the last mail that was dealt with."""
    latest: Tide = Tide()
    old: Tide = Tide()
    """What had been dealt with when the server last numbered the mails anew."""


class Inbox:
    def __init__(self, host: Host, settings: Settings, login: Login) -> None:
        self._host, self._settings, self._login = host, settings, login
        self._key = f"inbox:v1:{settings.address}"
        self._opened: dict[str, list[Enclosure]] = {}

    async def open(self) -> None:
        """Note where the backlog ends, in case this is the first start."""
        async with connected(self._settings, self._login) as imap:
            if stored := await self._host.recall(self._key):
                self._start = Cursor.model_validate_json(stored)
                return
            uids, latest = await imap.latest(SAMPLED), Tide()
            for uid in uids:
                if fetched := await imap.fetch(uid, FIRST_BYTES):
                    latest = latest.after(*_arrival(fetched, Headers(fetched.raw)))
            self._start = Cursor(validity=imap.validity, uid=max(uids, default=0), latest=latest)

    async def watch(self) -> None:
        stored = await self._host.recall(self._key)
        cursor = Cursor.model_validate_json(stored) if stored else await self._keep(self._start)
        async with connected(self._settings, self._login) as imap:
            if imap.validity != cursor.validity:
                log.warning("The mail of %s has been numbered anew", self._settings.address)
                cursor = Cursor(validity=imap.validity, latest=cursor.latest, old=cursor.latest)
            while True:
                for uid in await imap.search(_unseen(cursor)):
                    if uid > cursor.uid:  # "9:*" has the last mail, even if its UID is 5.
                        cursor = await self._keep(await self._take(imap, uid, cursor))
                        self._host.heard()
                self._host.heard()
                await imap.idle(IDLE_SECONDS)

    async def file(self, ref: str) -> bytes:
        """A mail stays open for a moment, since its files are asked for one by one."""
        uid, mark, mail_id, index = json.loads(ref)
        if (files := self._opened.get(mark)) is None:
            files = (await asyncio.to_thread(Content, await self._find(uid, mark, mail_id))).files
            self._opened = {mark: files}
            asyncio.get_running_loop().call_later(_OPEN_SECONDS, self._opened.clear)
        data: bytes = files[index].data
        return data

    async def refusals(self) -> list[str]:
        """Why the latest mails would get no answer, unless one of them would."""
        found = []
        async with connected(self._settings, self._login) as imap:
            for uid in await imap.latest(SAMPLED):
                if fetched := await imap.fetch(uid, FIRST_BYTES):
                    try:
                        sender_of(Headers(fetched.raw), self._settings)
                    except Unanswerable as reason:
                        found.append(str(reason))
                    else:
                        return []
        return list(dict.fromkeys(found))

    async def _keep(self, cursor: Cursor) -> Cursor:
        await self._host.remember(self._key, cursor.model_dump_json())
        return cursor

    async def _take(self, imap: Imap, uid: int, cursor: Cursor) -> Cursor:
        latest = cursor.latest
        if fetched := await imap.fetch(uid, FIRST_BYTES):
            arrival = _arrival(fetched, headers := Headers(fetched.raw))
            latest = latest.after(*arrival)
            is_old = cursor.old.covers(*arrival)
            if not is_old and (message := await self._read(imap, uid, fetched.raw, headers)):
                await self._host.accept(message)
        return cursor.model_copy(update={"uid": uid, "latest": latest})

    async def _read(
        self, imap: Imap, uid: int, raw: bytes, headers: Headers
    ) -> InboundMessage | None:
        us = self._settings.address
        try:
            if len(raw) >= FIRST_BYTES and b"\r\n\r\n" not in raw:
                raise Unanswerable("its headers are too long")
            sender = sender_of(headers, self._settings)
        except Unanswerable as reason:
            log.warning("Mail %d to %s gets no answer: %s", uid, us, reason)
            return None
        if len(raw) <= _READ_ON_THE_LOOP:
            return read_mail(raw, headers, uid, sender, us)
        if len(raw) >= FIRST_BYTES:
            if (whole := await imap.fetch(uid, LARGEST_MAIL)) is None:
                return None
            raw = whole.raw
        return await asyncio.to_thread(read_mail, raw, headers, uid, sender, us)

    async def _find(self, uid: int, mark: str, mail_id: str) -> bytes:
        """Under a new numbering, that UID may be someone else's mail."""
        async with connected(self._settings, self._login) as imap:
            if raw := await _fetch_marked(imap, uid, mark):
                return raw
            for other in await imap.search(f"HEADER Message-ID {json.dumps(mail_id or '<>')}"):
                if raw := await _fetch_marked(imap, other, mark):
                    return raw
        raise Unreadable("the download did not finish")


async def _fetch_marked(imap: Imap, uid: int, mark: str) -> bytes | None:
    fetched = await imap.fetch(uid, LARGEST_MAIL)
    return fetched.raw if fetched and Headers(fetched.raw).mark == mark else None


def _arrival(fetched: Fetched, headers: Headers) -> tuple[float, str]:
    """A mailbox that is copied may be stored with new dates, but keeps its `Received` lines."""
    return min(fetched.stored_at, headers.received_at or fetched.stored_at), headers.mark


def _unseen(cursor: Cursor) -> str:
    if not cursor.old.at:
        return f"UID {cursor.uid + 1}:*"
    day = datetime.fromtimestamp(cursor.old.at - 24 * 3600, UTC)  # The server has its own zone.
    return f"UID {cursor.uid + 1}:* SINCE {day.day}-{_MONTHS[day.month - 1]}-{day.year}"
