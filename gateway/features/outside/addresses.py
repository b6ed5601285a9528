"""Web addresses in text, compared as a server would get them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from yarl import URL

from channels.markup import split
from channels.messages import Reply
from channels.protocol import Capabilities

_WORD = re.compile(r"[^\s<>\"`\[\]|]+")
_START = re.compile(r"https?://", re.IGNORECASE)
_STOPS = ".,;:!?)*_'”’»。，？！"
_TARGET = re.compile(r"]\(([^\s\[]+)")
_PAGE = re.compile(r"\[From (\S+?)(?:, [^\n]*)?]\n")


def host_of(address: str) -> str:
    """In ASCII, so that no other script's letters can pass for a known name."""
    with suppress(ValueError):
        return (_url(address).raw_host or "").removesuffix(".")
    return ""


def port_of(address: str) -> int:
    return _url(address).port or 0


def is_same(address: str, other: str) -> bool:
    return _sent(address) is not None and _sent(address) == _sent(other)


def is_written(address: str, text: str) -> bool:
    """Whether the text has this very address, with or without its scheme."""
    url = _url(address)
    names, lower = {url.raw_host or ""}, text.lower()
    with suppress(UnicodeError):
        names.add(url.host or "")
    if not any(name in lower for name in names):
        return False
    words = (word for word in set(_WORD.findall(text)) if any(n in word.lower() for n in names))
    return _sent(address) in {_sent(each) for word in words for each in _readings(word)}


def is_linked(address: str, page: str) -> bool:
    """Whether a result of `web_fetch` gives this very address."""
    if not (head := _PAGE.match(page)):
        return False
    source, text, host = URL(head[1]), page[head.end() :], host_of(address)
    if host != host_of(head[1]):
        # A page can be made to repeat what it was sent, and that is the model's own address.
        return host not in unquote(source.raw_path_qs).lower() and is_written(address, text)
    targets = {each for word in _TARGET.findall(text) for each in _endings(word)}
    return is_written(address, text) or _sent(address) in {_sent(t, source) for t in targets}


def shown_addresses(markdown: str) -> set[str]:
    """Those with a scheme, once no markup or escape can hide them."""
    whole = Capabilities(max_reply_chars=2 * len(markdown) + 100)
    text = "\n".join(part.plain for part in split(Reply(text=markdown), whole))
    return {word.rstrip(_STOPS) for word in re.findall(r"(?i)https?://\S*", text)}


def _url(address: str) -> URL:
    return URL(address if "://" in address else f"https://{address}")


def _sent(address: str, base: URL | None = None) -> tuple[object, ...] | None:
    """All that a request for it tells the server. None if it is no address."""
    with suppress(ValueError):
        url = base.join(URL(address)) if base else _url(address)
        port, path = None if url.is_default_port() else url.port, url.raw_path.removesuffix("/")
        return url.user, url.password, url.raw_host, port, path, url.raw_query_string
    return None


def _readings(word: str) -> Iterator[str]:
    """Without the brackets and stops of the sentence around it."""
    start = _START.search(word)
    return _endings(word[start.start() :] if start else word.lstrip("(*_'“‘«"))


def _endings(word: str) -> Iterator[str]:
    closed = word.rpartition(")")[0]
    yield from filter(None, (word, closed, word.partition(")")[0]))
    yield word.rstrip(_STOPS)
