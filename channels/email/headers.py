"""A mail's headers. They are read strictly, since a server's verdict is on what *it* read."""

import binascii
import hashlib
import re
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from channels.email.settings import ADDRESS

_FIELD = re.compile(r"([!-9;-~]+):([^\r\n]*+(?:\r\n[ \t][^\r\n]*+)*+)(?:\r\n|\Z)")
_TOKEN = re.compile(r'\\.|["()]|[^"()\\]+', re.DOTALL)
_MAILBOX = re.compile(rf"(?:[^<>@]*+|({ADDRESS}) ?)<({ADDRESS})>|({ADDRESS})")
_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,250}>")
_WORD = r"=\?([\w-]{1,40})(?:\*[\w-]+)?\?([bqBQ])\?([!->@-~ ]*+)\?="
_WORDS = re.compile(rf"{_WORD}(?:\s++(?={_WORD}))?")
_READ_AS = {
    **dict.fromkeys(("iso-8859-1", "latin1"), "cp1252"),
    **dict.fromkeys(("gb2312", "gbk"), "gb18030"),
    **dict.fromkeys(("ks_c_5601-1987", "euc-kr"), "cp949"),
    **dict.fromkeys(("shift_jis", "windows-31j"), "cp932"),
    **dict.fromkeys(("windows-874", "tis-620"), "cp874"),
    "iso-8859-8-i": "iso-8859-8",
    "iso-2022-jp": "iso-2022-jp-ext",
}
"""Mail programs use the name of a character set for a larger one."""
_NO_CHARSET = re.compile("ascii|puny|idna|escape")


class Headers:
    def __init__(self, raw: bytes) -> None:
        block = text_of(raw.partition(b"\r\n\r\n")[0])
        self._values: dict[str, list[str]] = {}
        end = 0
        while field := _FIELD.match(block, end):
            self._values.setdefault(field[1].lower(), []).append(" ".join(field[2].split()))
            end = field.end()
        self.is_sound = end == len(block)
        """False if some line is no header, so that programs may disagree on what follows it."""

    def all(self, name: str) -> list[str]:
        """From the top down, and so the latest first."""
        return self._values.get(name, [])

    def __getitem__(self, name: str) -> str:
        return next(iter(self.all(name)), "")

    def ids(self, name: str) -> list[str]:
        return _MESSAGE_ID.findall(self[name])

    def recipients(self, name: str) -> set[str]:
        return {mailbox(each) for each in re.split("[,;:]", bare(self[name]))}

    @property
    def mark(self) -> str:
        """Tells this delivery from any other, wherever it is moved."""
        return digest(*(self[name] for name in ("received", "from", "message-id", "date")))

    @property
    def received_at(self) -> float | None:
        with suppress(ValueError, OverflowError, IndexError):
            if date := parsedate_tz(self["received"].rpartition(";")[2]):
                return mktime_tz(date)
        return None


def digest(*values: str) -> str:
    return hashlib.blake2b("\n".join(values).encode(), digest_size=12).hexdigest()


def bare(value: str) -> str:
    """Without its comments and quoted strings, which may hold anything that a sender likes."""
    return "".join(_outside_comments(value, keep_quoted=False))


def unquoted(value: str) -> str:
    """Without its comments. A quoted string stays, but can no longer pass for syntax."""
    return "".join(_outside_comments(value, keep_quoted=True))


def _outside_comments(value: str, *, keep_quoted: bool) -> list[str]:
    kept, depth, in_quotes = [], 0, False
    for token in _TOKEN.findall(value):
        if token == '"' and not depth:
            in_quotes = not in_quotes
        elif in_quotes:
            kept.append(re.sub(r"[\s;=]", "_", token) if keep_quoted else "?")
        elif token == "(" or (token == ")" and depth):
            depth += 1 if token == "(" else -1
            kept.append(" ")
        elif not depth:
            kept.append(token)
    return [] if depth or in_quotes else kept


def mailbox(value: str) -> str:
    """The address in "Ada <ada@example.com>", or "" unless there is exactly one."""
    found = _MAILBOX.fullmatch(bare(value).strip())
    named = {each.lower() for each in found.groups() if each} if found else set()
    return named.pop() if len(named) == 1 else ""


def decoded(value: str) -> str:
    """A header's words as a reader sees them, on one line."""
    return " ".join(_WORDS.sub(_word, value).split())


def _word(found: re.Match[str]) -> str:
    if found[2] in "qQ":
        return text_of(binascii.a2b_qp(found[3], header=True), found[1])
    with suppress(binascii.Error):
        return text_of(binascii.a2b_base64(f"{found[3]}=="), found[1])
    return found[0]


def text_of(data: bytes, charset: str | None = None) -> str:
    if charset and not _NO_CHARSET.search(charset := charset.lower()):
        with suppress(LookupError, ValueError):
            text = data.decode(_READ_AS.get(charset, charset), "replace")
            return text.encode(errors="replace").decode()  # UTF-7 can spell half an emoji.
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")
