"""Plain text and CSV, which are safe to read in this process."""

import codecs
import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice

from agent.documents.content import Content, DocumentError, Section
from agent.readers.encodings import guess
from agent.readers.reading import one_line, row_of

_UNKNOWN = "it is not text in a known encoding. Save it as UTF-8"
_MARKS = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "UTF-32",
    rb"\xff\xfe|\xfe\xff": "UTF-16",
    rb"\xef\xbb\xbf": "UTF-8",
    rb"[\0-\x1a\x1c-\x7f]{0,50000}+\x1b\$[@B]": "ISO-2022-JP-EXT",
}
_ENOUGH = 24
"""A guess is unsure if its different words have fewer bytes beyond ASCII than this."""


def decode(data: bytes, charset: str = "") -> str:
    return read_text(data, charset).text


def read_text(data: bytes, charset: str) -> Content:
    """As UTF-8, by the charset that came with it, or in the encoding that it most looks like."""
    text, doubts = _decoded(data, charset)
    if len(re.findall(r"[\0-\x08\x0e-\x1a]", text[:4_000])) > len(text[:4_000]) / 20:
        raise DocumentError(_UNKNOWN)
    text = re.sub(r"\r\n?", "\n", text.replace("\0", "").removeprefix("\ufeff"))
    return doubts.model_copy(update={"sections": (Section(text=text),)})


def read_page(data: bytes, charset: str) -> Content:
    """HTML and XML have a place of their own to name their charset."""
    from bs4.dammit import EncodingDetector

    declared = EncodingDetector.find_declared_encoding(data[:4096], is_html=True)
    return read_text(data, charset or declared or "")


def marked_encoding(data: bytes) -> str:
    """The one that the file names by its own bytes, if any."""
    return next((name for mark, name in _MARKS.items() if re.match(mark, data)), "")


def _decoded(data: bytes, charset: str) -> tuple[str, Content]:
    """The text, and a `Content` that holds only what must be said of it."""
    marked = marked_encoding(data)
    for stated in (marked,) if marked else ("UTF-8", charset):
        with suppress(ValueError, LookupError):
            # Whoever says Latin-1 writes Windows-1252, as every browser knows.
            return data.decode(
                "cp1252" if codecs.lookup(stated).name == "iso8859-1" else stated
            ), Content()
    text = data.decode(marked or "UTF-8", "replace")
    # A few damaged bytes, as in a log that was cut off, do not make it another encoding.
    if marked or text.count("\ufffd") < _beyond_ascii(text) / 5:
        return text, _assumed(marked or "UTF-8")
    return _guessed(data)


def _guessed(data: bytes) -> tuple[str, Content]:
    codec, name, evidence = guess(data)
    text = data.decode(codec, "replace")
    if evidence < _ENOUGH or "\ufffd" in text:
        return text, _assumed(name)
    # Even a long file can be taken for a neighbour's, as Latvian is for Western.
    aside = f"Its encoding was guessed to be {name}. If some letters look wrong, say so."
    return text, Content(asides=(aside,))


def _beyond_ascii(text: str) -> int:
    return len(text) - len(text.encode("ascii", "ignore"))


def _assumed(name: str) -> Content:
    caveat = (
        f"Its encoding is not certain, and was taken to be {name}. "
        "If some letters are wrong, save it as UTF-8."
    )
    return Content(caveats=(caveat,))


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
    return content.model_copy(update={"sections": (table,)})


def _regularity(sample: str, delimiter: str) -> int:
    """How many rows this cuts into the same number of cells. `csv.Sniffer` trips on a title."""
    rows = csv.reader(io.StringIO(sample), delimiter=delimiter, skipinitialspace=True)
    widths = Counter(len(row) for row in islice(rows, 200) if len(row) > 1)
    return max(widths.values(), default=0)
