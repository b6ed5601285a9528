"""Cheap readings of what a model wrote, in the most used languages.

Each is only a trigger. A false alarm costs one call or one more line, and the model has the last
word. The patterns that it goes by are in `agent.wordings`.
"""

import re
from collections.abc import Iterator
from functools import cache

from agent import wordings

_READ_CHARS = 4000
"""Of a long text, so many characters from each end are read."""
_SHORT = 140
"""The most characters in an announcement, or in a report that names nobody who acted."""

_SENTENCE = r"(?:[^.!?。！？।؟۔\n]|\.(?=\w))+[.!?。！？।؟۔]*"
_CLAUSE_END = r"[,;:](?!\d)|[—–，、；：،…]| - "
_COMMAS = ",，、،"
_CODE = r"(?s)```.*?(?:```|\Z)"
_QUOTE = r"(?m)^ *>.*|\"[^\"\n]{0,300}\"|“[^”\n]{0,300}”|«[^»\n]{0,300}»|「[^」\n]{0,300}」"
_DRAFT = r"(?s)[:：]\n[\s-]{0,10}(?:subject:|[^\n]{2,40}[,，،：]\s{0,3}\n).*"
"""A letter for the person to send: after a colon, a subject or a salutation, and all the rest."""
_VOWEL_MARKS = "[\u064b-\u0652]"


def claims_to_have_acted(text: str) -> bool:
    """Whether it says that something was saved, sent, set or the like. Quotations do not count."""
    own = re.sub(_DRAFT, "", re.sub(_QUOTE, " ", re.sub(_CODE, "\n", _ends(text))))
    sentences = list(_sentences(own))
    # Further inside an answer, "the file is saved" explains how something works.
    outermost = {*sentences[:2], *sentences[-2:]} if len(sentences) < 7 else sentences[:2]
    return any(map(_is_claim, sentences)) or any(map(_is_report, outermost))


def opens_with_done(text: str) -> bool:
    """Whether it is a "Done", with too little after it to be the work itself."""
    if len(text) > _SHORT or re.search(r"[\n：\"“«`]|: ", text.strip()):
        return False
    opening = rf"\W*(?:{wordings.FILLER}\W+)?{wordings.DONE}(?:\W*$| ?[^\w\s?'-])"
    return re.match(opening, _ends(text)) is not None


def explains_itself(text: str) -> bool:
    """Whether it says why something is not done, or asks a question, and claims nothing."""
    sentences = list(_sentences(_ends(text)))
    says_why = any(_is_real_question(each) or _find(wordings.INABILITY, each) for each in sentences)
    return says_why and not claims_to_have_acted(text)


def substance(text: str) -> tuple[str, bool]:
    """What a text beside a tool call says apart from that call, and whether it announces one.

    It is read by clauses, as an answer may share a sentence with "Let me save that".
    """
    kept, announces = [], False
    for sentence in _sentences(_ends(text)):
        is_announcing = False
        parts = ["", *re.split(f"({_CLAUSE_END})", sentence)]
        for mark, clause in zip(parts[::2], parts[1::2], strict=True):
            rest = re.sub(rf"^\W*(?:{wordings.FILLER}(?:\W+|$))*", "", clause)
            is_short = len(rest) <= _SHORT
            runs_on = is_announcing and mark in _COMMAS and not re.search(wordings.STATEMENT, rest)
            begins = _any_of(wordings.ANNOUNCEMENTS).match(rest) is not None
            if is_announcing := is_short and (runs_on or begins):
                announces = True
            elif rest and not (is_short and (_is_claim(rest) or _is_bare_report(rest))):
                kept.append(clause.strip())
    return " ".join(kept), announces


def _ends(text: str) -> str:
    if len(text) > 2 * _READ_CHARS:
        text = f"{text[:_READ_CHARS]}\n{text[-_READ_CHARS:]}"
    return re.sub(_VOWEL_MARKS, "", text.lower().replace("’", "'").replace("*", ""))


def _sentences(text: str) -> Iterator[str]:
    return filter(None, (found[0].strip() for found in re.finditer(_SENTENCE, text)))


def _is_claim(sentence: str) -> bool:
    return _affirms(wordings.CLAIMS, sentence)


def _is_report(sentence: str) -> bool:
    if len(sentence) > _SHORT or not _affirms(wordings.REPORTS, sentence):
        return False
    return not _find(wordings.GENERALITIES, sentence)


def _is_bare_report(clause: str) -> bool:
    """Such as "Saved.", but not "Your meeting is scheduled for 3 pm": that may be the answer."""
    return len(clause.split()) <= 2 and len(clause) < 20 and _is_report(clause)


def _affirms(patterns: tuple[str, ...], sentence: str) -> bool:
    if not (found := _find(patterns, sentence)):
        return False
    # Only its own clause can deny it: "No problem, I have set it" is a claim.
    clause = re.split(_CLAUSE_END, sentence[: found.start()])[-1] + found[0]
    is_asked = _is_question(sentence) and not re.search(_CLAUSE_END, sentence[found.end() :])
    return not (is_asked or _find(wordings.DENIALS, clause))


def _is_question(sentence: str) -> bool:
    return sentence.endswith(("?", "？", "؟"))


def _is_real_question(sentence: str) -> bool:
    return _is_question(sentence) and not re.search(wordings.COURTESY, sentence)


def _find(patterns: tuple[str, ...], sentence: str) -> re.Match[str] | None:
    return _any_of(patterns).search(sentence)


@cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(patterns))
