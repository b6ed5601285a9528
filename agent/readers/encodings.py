"""Which encoding bytes are in, when nothing says so."""

import re
from itertools import filterfalse, islice
from typing import NamedTuple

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
_WORD = re.compile(rb"[@-\xff]{3,}")
_MOST_WORDS = 5_000


class Guess(NamedTuple):
    codec: str
    name: str
    evidence: int
    """How many bytes beyond ASCII its different words have."""


def guess(data: bytes) -> Guess:
    """By Firefox's detector. It judges spelling, so it gets words: it takes a lone £ for an Ł."""
    from rs_chardet import detect_rs_enc_name

    found = (word[0] for word in _WORD.finditer(data))
    words = list(islice(filterfalse(bytes.isascii, found), _MOST_WORDS))
    codec, name = _GUESSES.get(detect_rs_enc_name(b" ".join([*words, b""])), _WESTERN)
    return Guess(codec, name, sum(byte > 0x7F for word in set(words) for byte in word))
