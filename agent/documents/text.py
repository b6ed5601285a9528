"""Plain text and CSV, which are safe to read in this process."""

import codecs
import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import filterfalse, islice

from agent.documents.content import Content, DocumentError, Section
from agent.readers.reading import one_line, row_of

_UNKNOWN = "it is not text in a known encoding. Save it as UTF-8"
_MARKS = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "UTF-32",
    rb"\xff\xfe|\xfe\xff": "UTF-16",
    rb"\xef\xbb\xbf": "UTF-8",
    rb"[\0-\x1a\x1c-\x7f]{0,50000}+\x1b\$[@B]": "ISO-2022-JP-EXT",
}
_WESTERN = "cp1252", "Western (Windows-1252)"
_GUESSES = {
    "windows-1250": ("cp1250", "Central European (Windows-1250)"),
    "windows-1251": ("cp1251", "Cyrillic (Windows-1251)"),
    "windows-1253": ("cp1253", "Greek (Windows-1253)"),
    "windows-1254": ("cp1254", "Turkish (Windows-1254)"),
    "windows-1255": ("cp1255", "Hebrew (Windows-1255)"),
    "windows-1256": ("cp1256", "Arabic (Windows-1256)"),
    "windows-1257": ("cp1257", "Baltic (Windows-1257)"),
    "windows-1258": ("cp1258", "Vietnamese (Windows-1258)"),
    "windows-874": ("cp874", "Thai (Windows-874)"),
    "Shift_JIS": ("cp932", "Japanese (Shift JIS)"),
    "EUC-JP": ("euc_jis_2004", "Japanese (EUC-JP)"),
    "EUC-KR": ("cp949", "Korean (Windows-949)"),
    "GBK": ("gb18030", "Chinese (GBK)"),
    "Big5": ("cp950", "Chinese (Big5)"),
    "ISO-8859-2": ("iso8859-2", "Central European (ISO 8859-2)"),
    "ISO-8859-7": ("iso8859-7", "Greek (ISO 8859-7)"),
    "ISO-8859-13": ("iso8859-13", "Baltic (ISO 8859-13)"),
    "KOI8-U": ("koi8-u", "Cyrillic (KOI8)"),
    "IBM866": ("cp866", "Cyrillic (DOS)"),
}
"""The library's names for what people's programs save text as. Any other is taken for Western."""
_WORD = re.compile(rb"[@-\xff]{2,}")
_MOST_WORDS = 5_000
_ENOUGH = 24
"""A guess is unsure if its different words have fewer bytes beyond ASCII than this."""


def decode(data: bytes, charset: str = "") -> str:
    return read_text(data, charset).text


def read_text(data: bytes, charset: str) -> Content:
    """As UTF-8, by the charset that came with it, or in the encoding that it most looks like."""
    text, caveats = _decoded(data, charset)
    if len(re.findall(r"[\0-\x08\x0e-\x1a]", text[:4_000])) > len(text[:4_000]) / 20:
        raise DocumentError(_UNKNOWN)
    text = re.sub(r"\r\n?", "\n", text.replace("\0", "").removeprefix("\ufeff"))
    return Content(sections=(Section(text=text),), caveats=caveats)


def read_page(data: bytes, charset: str) -> Content:
    """HTML and XML have a place of their own to name their charset."""
    from bs4.dammit import EncodingDetector

    declared = EncodingDetector.find_declared_encoding(data[:4096], is_html=True)
    return read_text(data, charset or declared or "")


def marked_encoding(data: bytes) -> str:
    """The one that the file names by its own bytes, if any."""
    return next((name for mark, name in _MARKS.items() if re.match(mark, data)), "")


def _decoded(data: bytes, charset: str) -> tuple[str, tuple[str, ...]]:
    marked = marked_encoding(data)
    for stated in (marked,) if marked else ("UTF-8", charset):
        with suppress(ValueError, LookupError):
            # Whoever says Latin-1 writes Windows-1252, as every browser knows.
            return data.decode(
                "cp1252" if codecs.lookup(stated).name == "iso8859-1" else stated
            ), ()
    text = data.decode(marked or "UTF-8", "replace")
    # A few damaged bytes, as in a log that was cut off, do not make it another encoding.
    if marked or text.count("\ufffd") < _beyond_ascii(text) / 5:
        return text, _assumed(marked or "UTF-8")
    return _guessed(data)


def _guessed(data: bytes) -> tuple[str, tuple[str, ...]]:
    """By Firefox's detector. It judges spelling, so it gets words: it takes a lone £ for an Ł."""
    from rs_chardet import detect_rs_enc_name

    found = (word[0] for word in _WORD.finditer(data))
    words = list(islice(filterfalse(bytes.isascii, found), _MOST_WORDS))
    codec, name = _GUESSES.get(detect_rs_enc_name(b" ".join([*words, b""])), _WESTERN)
    text = data.decode(codec, "replace")
    evidence = _beyond_ascii(b"".join(set(words)).decode("latin-1"))
    return text, () if evidence >= _ENOUGH and "\ufffd" not in text else _assumed(name)


def _beyond_ascii(text: str) -> int:
    return len(text) - len(text.encode("ascii", "ignore"))


def _assumed(name: str) -> tuple[str]:
    return (
        f"Its encoding is not certain, and was taken to be {name}. "
        "If some letters are wrong, save it as UTF-8.",
    )


def read_csv(data: bytes, charset: str) -> Content:
    text = (content := read_text(data, charset)).text
    try:
        if declared := re.match(r'"?sep=(.)"?\n', text):
            text, delimiter = text[declared.end() :], declared[1]
        else:
            sample = text[:50_000]
            delimiter = max("\t;,|", key=lambda candidate: _regularity(sample, candidate))
        rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        lines = [row_of(map(one_line, row)) for row in rows]
    except csv.Error as error:
        raise DocumentError(f"it is not valid CSV ({error}). Look for an unclosed quote") from None
    table = Section(text="\n".join(filter(None, lines)), table=True)
    return Content(sections=(table,), caveats=content.caveats)


def _regularity(sample: str, delimiter: str) -> int:
    """How many rows this cuts into the same number of cells. `csv.Sniffer` trips on a title."""
    rows = csv.reader(io.StringIO(sample), delimiter=delimiter, skipinitialspace=True)
    widths = Counter(len(row) for row in islice(rows, 200) if len(row) > 1)
    return max(widths.values(), default=0)
