"""The text and the files in a mail's MIME parts."""

import mimetypes
import re
from email import message_from_bytes
from email.message import Message
from email.policy import Compat32
from email.utils import collapse_rfc2231_value
from typing import NamedTuple

from channels.email.headers import decoded, text_of
from channels.notes import lines

LONGEST_TEXT = 500_000
MOST_FILES = 50

_LONGEST_HEADER = 4000
_MOST = {b"\n": 1_000_000, b"\n--": 5000, b"multipart/": 50}
"""Lines, parts, and parts that hold others. Past these, the parser would take minutes."""
_REST = "the rest of the text"
_SEALS = ("pgp-signature", "pkcs7-signature", "x-pkcs7-signature")
_TWINS = ("text/watch-html", "text/x-amp-html")
"""The same words again, for a watch or for Gmail."""


class Enclosure(NamedTuple):
    name: str
    mime: str
    data: bytes


class _Lenient(Compat32):
    """The newer policies are slow, and raise on odd headers. This one lacks only UTF-8."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return text_of(value[:_LONGEST_HEADER].encode(errors="surrogateescape"))


class Content:
    def __init__(self, raw: bytes) -> None:
        self.files: list[Enclosure] = []
        self.enclosed: list[str] = []
        """The mails that it holds, as text."""
        self.unread: list[str] = []
        self._room = LONGEST_TEXT
        try:
            self.text = self._read(_parsed(raw))
        except Exception:  # Whatever a sender can make a parser raise must not block the inbox.
            self.text = ""
            self.unread.append("a mail that is malformed or has too many parts")
        if more := self.files[MOST_FILES:]:
            self.files = self.files[:MOST_FILES]
            self.unread.append(f"{len(more)} more files")

    def _read(self, part: Message, *, wanted: bool = True) -> str:
        """Return its text if that is `wanted`, and collect the rest."""
        mime = part.get_content_type()
        if part.is_multipart():
            inner = [each for each in part.get_payload() if isinstance(each, Message)]
            if mime.startswith("message/"):
                self.enclosed += map(self._as_text, inner)
                return ""
            if mime != "multipart/alternative":
                return lines(*(self._read(each, wanted=wanted) for each in inner))
            text = ""
            for each in inner:  # The plainest is first, but Apple Mail has the files in the last.
                text = self._read(each, wanted=wanted and not text.strip()) or text
            return text
        data = part.get_payload(decode=True)
        assert isinstance(data, bytes)
        is_file = part.get_content_disposition() == "attachment" or part.get_filename()
        if mime in ("text/plain", "text/html") and not is_file:
            return self._words(part, data) if wanted else ""
        if mime.startswith("multipart/"):  # With no boundary to cut it by.
            return self._words(part, data)
        if part.get_content_subtype() not in _SEALS and mime not in _TWINS:
            self.files.append(_enclosure(part, data))
        return ""

    def _as_text(self, mail: Message) -> str:
        names = [name for name in ("From", "Date", "Subject", "To", "Cc") if name in mail]
        return lines(*(f"{name}: {decoded(mail[name])}" for name in names), self._read(mail))

    def _words(self, part: Message, data: bytes) -> str:
        whole = text_of(data, part.get_content_charset()).replace("\r\n", "\n")
        text, self._room = whole[: self._room], max(0, self._room - len(whole))
        if part.get_content_subtype() == "html":
            from channels.email.markdown import from_html  # Few mails have no plain part.

            text = from_html(text)
        elif str(part.get_param("format")).lower() == "flowed":
            text = _unflowed(text, drops_space=str(part.get_param("delsp")).lower() == "yes")
        if not self._room and _REST not in self.unread:
            self.unread.append(_REST)
        return text.replace("\ufeff", "")


def _parsed(raw: bytes) -> Message:
    lowered = raw.lower()
    if any(lowered.count(sign) > most for sign, most in _MOST.items()):
        raise ValueError("too many parts")
    return message_from_bytes(raw, policy=_Lenient())


def _enclosure(part: Message, data: bytes) -> Enclosure:
    stated = part.get_param("filename", header="content-disposition") or part.get_param("name", "")
    name = decoded(collapse_rfc2231_value(stated)).encode(errors="replace").decode()[-200:]
    mime = part.get_content_type()
    if mime == "application/octet-stream" or not re.fullmatch(r"[\w.+/-]{,100}", mime, re.ASCII):
        mime = mimetypes.guess_type(name)[0] or "application/octet-stream"
    return Enclosure(name, mime, data)


def _unflowed(text: str, *, drops_space: bool) -> str:
    """Join the lines that Thunderbird has wrapped (RFC 3676)."""
    pieces, open_at = [], None
    for line in text.split("\n"):
        depth = len(line) - len(words := line.lstrip(">"))
        words = words if line.startswith(" >") else words.removeprefix(" ")
        if depth != open_at:
            pieces.append(f"\n{'>' * depth}{' ' * bool(depth)}")
        open_at = depth if words.endswith(" ") and words != "-- " else None
        pieces.append(words[:-1] if drops_space and open_at is not None else words)
    return "".join(pieces)[1:]
