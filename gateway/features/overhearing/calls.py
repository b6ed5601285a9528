"""Whether a line calls on someone by name, and does not just speak of them."""

import re
import unicodedata

_UNSPACED = "\u0e00-\u0eff\u2e80-\u9fff\uac00-\ud7af"
"""Scripts in which a name runs straight into the next word."""
_LETTER = rf"[^\W{_UNSPACED}]"
_ADDRESS = re.compile(r"\S(?:://|@)\S+|(?<!\S)/\w+")
_CLAUSE_END = re.compile(r"[.!?;:,](?!\w)|[\n。、]")
_MOST_CHARS = 4000


def calls_on(name: str, text: str) -> bool:
    """It does if the name is among the first two words of a clause, ends the line or has an @."""
    if not (words := _plain(name).split()):
        return False
    own = r"\s+".join(map(re.escape, words)) + rf"(?!{_LETTER}|['\u2019./-]\w)"
    text = _ADDRESS.sub(" link ", _plain(text[:_MOST_CHARS]))
    if re.search(rf"@{own}|(?<!{_LETTER})(?<![./-]){own}\W*\Z", text):
        return True
    opening = re.compile(rf"\W*+(?:\w++\s++)?{own}")
    return any(opening.match(clause) for clause in _CLAUSE_END.split(text))


def _plain(text: str) -> str:
    """People leave out capitals and accents."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", letters))
