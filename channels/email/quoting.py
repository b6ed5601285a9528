"""Sets what a sender wrote apart from the history and the signature that their program added."""

import re
from itertools import chain, groupby, zip_longest
from typing import NamedTuple

from channels.notes import quotation

_FORWARDED = (
    "forwarded message|mensaje reenviado|mensagem (?:re)?encaminhada|messaggio inoltrato"
    "|message (?:transféré|réexpédié)|weitergeleiteten? nachricht|doorgestuurd bericht"
)
_ORIGINAL = (
    "original message|mensaje original|mensagem original|message d'origine"
    "|ursprüngliche nachricht|messaggio originale|oorspronkelijk bericht"
)
_FORWARD = re.compile(
    # Most programs put it between rules. Mutt and Notes name someone there too.
    rf"(?im)^>? {{0,8}}(?:[-=]{{2,20}} ?(?:{_FORWARDED}|forwarded by).{{0,200}}?[-=]{{2}}"
    rf"|(?:begin|inicio del|início da|début du|anfang der|inizio) (?:{_FORWARDED}) ?: *$)"  # Apple
)
_FROM = "from|de|von|da|van|från|fra|od|от|差出人|发件人|寄件者|보낸 사람"
_OUTLOOK = re.compile(
    rf"(?im)^(?:-{{2,20}} ?(?:{_ORIGINAL}) ?-{{2,20}} *$"
    rf"|(?:[_-]{{3,80}}\n{{1,3}})?\*{{0,2}}(?:{_FROM})\s?[:：]"
    r"(?=.{1,300}(?:@|\n.{0,100}\d{4})).{1,300}\n(?:[^:：\n]{1,20}[:：].*+\n){3})"
)
"""It marks no line as quoted. Its history begins with a sender's address, or their name and a
date, and more such fields."""
_DATE = re.compile(r"(?<![\w@.-])(20\d\d(?![\w.-]*@)|\d\d?[./]\d\d?[./]\d\d)")
_WROTE = re.compile(r"(?i)@|wrote|escribió|escreveu|a écrit|schrieb|ha scritto|schreef|\d:\d\d")
_SIGNATURE = re.compile(
    r"(?im)^(?:-- ?$|(?:sent from (?:my|outlook|mail for|yahoo|proton)|get outlook for"
    r"|enviado (?:desde mi|do meu)|envoyé de mon|von meinem \w+ gesendet).{0,80}\s*+\Z)"
)


class Writing(NamedTuple):
    own: str
    history: str
    signature: str
    is_forward: bool


def set_apart(text: str) -> Writing:
    forward, outlook = _FORWARD.search(text), _OUTLOOK.search(text)
    if forward and forward[0].startswith(">") and re.search(r"(?m)^>.*\w", text[: forward.start()]):
        forward = None  # An earlier forward, within the history.
    first = min(filter(None, (forward, outlook)), key=re.Match.start, default=None)
    cut = first.start() if first else len(text)
    own, quotes = _without_quotes(text[:cut])
    signed = found.start() if (found := _SIGNATURE.search(own)) else len(own)
    history = "\n".join([*quotes, _unmarked(text[cut:])]).strip()
    signature = own[signed:].removeprefix("--").strip()
    return Writing(own[:signed].strip(), history, signature, bool(forward) and first is forward)


def _without_quotes(text: str) -> tuple[str, list[str]]:
    """Quotes that are answered one by one stay, since the answers mean nothing without them."""
    own, quotes = [""], []
    for is_quote, run in groupby(text.split("\n"), key=lambda line: line.startswith(">")):
        if is_quote:
            own[-1], heading = _without_attribution(own[-1])
            # A host knows a quotation by its mark, which mail programs write in several ways.
            marked = quotation(_unmarked("\n".join(run)))
            quotes.append(f"{heading}\n{marked}".strip())
            own.append("")
        else:
            own[-1] = "\n".join(run)
    written = [n for n, run in enumerate(own) if run.strip() and not _SIGNATURE.match(run.strip())]
    kept = written[-1] if len(written) > 1 else 0
    woven = chain.from_iterable(zip_longest(own, quotes[:kept], fillvalue=""))
    paragraphs = filter(None, (run.strip("\n") for run in woven))
    return "\n\n".join(paragraphs), [_unmarked(quote) for quote in quotes[kept:]]


def _without_attribution(text: str) -> tuple[str, str]:
    """Such as "On 2 Jan 2027, Ada wrote:", in any language. Gmail may wrap it."""
    lines = text.rstrip().rsplit("\n", 2)
    for count in (1, 2):
        tail = "\n".join(lines[-count:])
        is_heading = len(tail) < 300 and tail.endswith((":", "："))
        if is_heading and _DATE.search(tail) and _WROTE.search(tail):
            return "\n".join(lines[:-count]), tail
    return text, ""


def _unmarked(quote: str) -> str:
    return re.sub("(?m)^> ?", "", quote)
