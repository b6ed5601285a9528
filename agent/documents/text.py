"""Plain text and CSV, which are safe to read in this process."""

import csv
import encodings
import io
import pkgutil
import re
from collections import Counter
from encodings.aliases import aliases
from functools import cache
from itertools import islice

from agent.documents.content import DocumentError, Section

_UNKNOWN = "it is not text in a known encoding. Save it as UTF-8"
_UNICODE = ("utf-8", "utf-16le", "utf-16be", "utf-32le", "utf-32be")
_DISTINCT = (
    "windows-1251",
    "windows-1252",
    "windows-1253",
    "windows-1255",
    "windows-1256",
    "gb18030",
)
"""The library guesses the others for Western text too, such as Shift JIS for "Price: £12"."""


def decode(data: bytes, charset: str = "") -> str:
    """By its BOM, as UTF-8, by the charset that came with it, or as a Windows code page."""
    from bs4 import UnicodeDammit

    doubtful = _encodings() - {*_UNICODE, *_DISTINCT, charset.lower()}
    read = UnicodeDammit(data, user_encodings=["utf-8", charset], exclude_encodings=doubtful)
    text = read.unicode_markup or ""
    if text and read.contains_replacement_characters:
        raise DocumentError(_UNKNOWN)
    _refuse_binary(text[:4_000])
    return re.sub(r"\r\n?", "\n", text.replace("\0", ""))


def decode_page(data: bytes, charset: str) -> str:
    """HTML has a place of its own to name its charset."""
    from bs4.dammit import EncodingDetector

    declared = EncodingDetector.find_declared_encoding(data[:4096], is_html=True)
    return decode(data, charset or declared or "")


@cache
def _encodings() -> set[str]:
    """Python's, under each spelling that a guess may have."""
    names = {*aliases, *(codec.name for codec in pkgutil.iter_modules(encodings.__path__))}
    return names | {name.replace("_", "-") for name in names}


def _refuse_binary(sample: str) -> None:
    if len(re.findall(r"[\0-\x08\x0e-\x1a]", sample)) > len(sample) / 20:
        raise DocumentError(_UNKNOWN)


def read_text(data: bytes, charset: str) -> Section:
    return Section(text=decode(data, charset))


def read_csv(data: bytes, charset: str) -> Section:
    text = decode(data, charset)
    try:
        if declared := re.match(r'"?sep=(.)"?\n', text):
            text, delimiter = text[declared.end() :], declared[1]
        else:
            sample = text[:50_000]
            delimiter = max("\t;,|", key=lambda candidate: _regularity(sample, candidate))
        rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        lines = ["\t".join(" ".join(cell.split()) for cell in row).rstrip("\t") for row in rows]
    except csv.Error as error:
        raise DocumentError(f"it is not valid CSV ({error}). Look for an unclosed quote") from None
    return Section(text="\n".join(filter(None, lines)), table=True)


def _regularity(sample: str, delimiter: str) -> int:
    """How many rows this cuts into the same number of cells. `csv.Sniffer` trips on a title."""
    rows = csv.reader(io.StringIO(sample), delimiter=delimiter, skipinitialspace=True)
    widths = Counter(len(row) for row in islice(rows, 200) if len(row) > 1)
    return max(widths.values(), default=0)
