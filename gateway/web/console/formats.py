"""Figures, times and names, as people read them."""

import time
from collections.abc import Callable
from datetime import datetime
from urllib.parse import quote
from zoneinfo import ZoneInfo

from agent.sessions.trimming import gist
from channels.markup import split, visible
from channels.messages import Reply
from gateway.core.budget.accounts import dollars
from gateway.features.history.speakers import speaker
from gateway.ids import SessionId
from gateway.records import Letter
from gateway.web.console.tab import CAPABILITIES

_UNITS = (("d", 86400), ("h", 3600), ("min", 60))
_REASONS = {
    "max_budget_usd": "A budget is spent, or the model's account has no credit.",
    "max_time": "It ran out of time.",
    "max_tokens": "It reached the limit of tokens.",
    "max_turns": "It reached the limit of rounds.",
    "refusal": "The model declined to answer.",
    "lint_exhausted": "The answer still failed a review after its last try.",
    "repeated_failure": "The same call kept failing.",
    "stop_hook": "A tool or a hook ended the turn.",
    "rate_minute": "The guest sent too many messages in a minute.",
    "rate_day": "The guest has used up the day's messages.",
    "mailbox_full": "Too many messages were waiting in its conversation.",
    "message_too_long": "It was too long.",
}


def usd(amount: float) -> str:
    """One message costs less than a cent, so small amounts keep more places."""
    return "<$0.0001" if 0 < amount < 0.0001 else dollars(amount)


def count(number: float) -> str:
    for suffix, size in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= max(size, 10_000):
            return f"{number / size:.1f}".removesuffix(".0") + suffix
    return f"{number:,.0f}"


def duration(seconds: float) -> str:
    for unit, size in _UNITS:
        if seconds >= size:
            return f"{seconds / size:.1f}".removesuffix(".0") + f" {unit}"
    return f"{seconds:.1f}".removesuffix(".0") + " s" if seconds >= 1 else f"{seconds * 1e3:.0f} ms"


def relative(moment: float) -> str:
    seconds = moment - time.time()
    for unit, size in _UNITS:
        if abs(seconds) >= size:
            whole = round(abs(seconds) / size)
            return f"in {whole} {unit}" if seconds > 0 else f"{whole} {unit} ago"
    return f"in {seconds:.0f} s" if seconds >= 1 else "just now"


def local(moment: float, zone: ZoneInfo, layout: str = "%Y-%m-%d %H:%M:%S %Z") -> str:
    return datetime.fromtimestamp(moment, zone).strftime(layout)


def segment(name: str) -> str:
    """As one part of a URL's path."""
    return quote(name, safe=":@+~")


def session_title(session: str) -> str:
    found = SessionId(session)
    return (found.key or found.conversation) + session_children(found)


def session_children(session: str) -> str:
    return "".join(f" › {name}" for name in SessionId(session).child_names)


def session_person(session: str) -> str:
    """The name or id of whoever it belongs to, or ""."""
    return SessionId(session).person


def reason(detail: str) -> str:
    """A trace's detail, which may be a code."""
    return _REASONS.get(detail, detail)


def addressee(letter: Letter) -> str:
    """A person's id, or a room's."""
    return letter.to.recipient or letter.to.address.key


def as_text(reply: Reply) -> str:
    """Without a model's reasoning, which no channel is sent."""
    return reply.text if reply.verbatim else visible(reply.text)


def as_html(reply: Reply) -> str:
    """All text is escaped. The only tags are those of emphasis, code, quotes and safe links."""
    words = Reply(text=reply.text, verbatim=reply.verbatim)
    return "".join(part.text for part in split(words, CAPABILITIES))


def session_kind(session: str) -> str:
    found, called = SessionId(session), {"person": "private", "room": "group"}
    return "helper" if found.is_child else called.get(found.kind, found.kind)


FILTERS: dict[str, Callable[..., str]] = {
    "usd": usd,
    "figure": count,
    "duration": duration,
    "relative": relative,
    "local": local,
    "gist": gist,
    "segment": segment,
    "speaker": speaker,
    "session_title": session_title,
    "session_children": session_children,
    "session_person": session_person,
    "reason": reason,
    "addressee": addressee,
    "as_text": as_text,
    "as_html": as_html,
    "session_kind": session_kind,
}
