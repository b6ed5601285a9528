"""Plain text and CSV, which are safe to read in this process."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import islice

from agent.documents.content import Content, DocumentError, Section
from agent.readers.reading import one_line, row_of

_UNKNOWN = "it is not text in a known encoding. Save it as UTF-8"
_ENCODINGS = {
    "utf-8": "UTF-8",
    "cp1252": "Western (Windows-1252)",
    "cp1250": "Central European (Windows-1250)",
    "cp1251": "Cyrillic (Windows-1251)",
    "cp1253": "Greek (Windows-1253)",
    "cp1254": "Turkish (Windows-1254)",
    "cp1255": "Hebrew (Windows-1255)",
    "cp1256": "Arabic (Windows-1256)",
    "cp1257": "Baltic (Windows-1257)",
    "cp874": "Thai (Windows-874)",
    "cp932": "Japanese (Shift JIS)",
    "cp949": "Korean (Windows-949)",
    "gb18030": "Chinese (GBK)",
    "big5hkscs": "Chinese (Big5)",
    "iso8859-2": "Central European (ISO 8859-2)",
    "euc_jis_2004": "Japanese (EUC-JP)",
}
"""What people's programs save text as. Given all that it knows, the library errs more often."""
_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CLOSE, _SLIGHT = 2, 0.01
"""A guess is sure if it beats all that read otherwise by this factor, and by this much."""
_SAMPLE_BYTES = 200_000
_SIGNS = re.compile("[£€½©] ?(?![a-z])|(?<=\\d) ?(?:[°µ×]|m[²³])".encode("cp1252"))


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


def _decoded(data: bytes, charset: str) -> tuple[str, tuple[str, ...]]:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or data[:200].count(0) > 5
    for known in () if wide else ("utf-8", charset):
        with suppress(ValueError, LookupError):
            # Whoever says Latin-1 writes Windows-1252, as every browser knows.
            return data.decode("cp1252" if codecs.lookup(known).name == "iso8859-1" else known), ()
    # Lines of plain ASCII say nothing, and would drown the few that do.
    lines = (line for line in io.BytesIO(data) if not line.isascii())
    sample = (data if wide else b"".join(islice(lines, 2_000)))[:_SAMPLE_BYTES]
    best, *others = _likely(sample, _WIDE if wide else _ENCODINGS)
    text = data.decode(best, "replace")
    start = sample.decode(best, "replace")
    rivals = set(others) - {"iso8859-2"}  # It is always close to Windows-1250, and far rarer.
    if "\ufffd" not in text and all(sample.decode(each, "replace") == start for each in rivals):
        return text, ()
    return text, (
        f"Its encoding is not certain, and was taken to be {_ENCODINGS.get(best, best)}. "
        "If some letters are wrong, save it as UTF-8.",
    )


def _likely(sample: bytes, among: Collection[str]) -> list[str]:
    """The library's best guess, and those that come close to it."""
    import chardet

    accents = re.sub(r"[\0-\x7f]+", "", sample.decode(errors="replace"))
    if accents.startswith("\ufeff") or accents.count("\ufffd") < len(accents) / 5:
        return ["utf-8"]  # With a few damaged bytes, for which the library would rule it out.
    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        include_encodings=among,
        no_match_encoding=None,
        compat_names=False,
    )
    least = min(guesses[0]["confidence"] / _CLOSE, guesses[0]["confidence"] - _SLIGHT)
    likely = [name for g in guesses if g["confidence"] >= least and (name := g["encoding"])]
    if not likely:
        raise DocumentError(_UNKNOWN)
    # It knows only letters, and deems all languages equally common.
    if _SIGNS.sub(b"", sample).isascii() and "cp1252" in among:
        return ["cp1252", *likely]
    return ["cp1254", *likely] if guesses[0]["language"] == "is" and "cp1254" in likely else likely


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
