"""Whether a reply admits to having no answer, in the languages of the bot's own sentences."""

import re
from functools import cache

_LOOKED_AT = 2_000
_FEW = r"(?:[\w'-]+ ){0,4}?"
_PHRASES = (
    # English
    r"(?:I|we) (?:\w+ )?(?:do not|don't) (?:\w+ )?know",
    rf"(?:I|we) (?:\w+ )?(?:(?:do not|don't) (?:\w+ )?(?:have|see)|have no) {_FEW}"
    r"(?:info|information|details?|answer|data|idea|record|access|mention)",
    r"(?:I|we)(?: am|'m| are|'re| was)? (?:cannot|can't|could not|couldn't|did not|didn't|"
    r"wasn't able to|not able to|unable to) (?:find|answer|say|tell|confirm|help with)",
    r"I(?: am|'m) (?:not (?:\w+ )?(?:sure|certain)|unsure)",
    r"(?:is|are)(?: not|n't) (?:covered|mentioned|listed|specified|stated) in",
    rf"(?:FAQ|documents?|documentation|knowledge|information) {_FEW}(?:does|do)(?: not|n't) "
    r"(?:say|mention|cover|specify|include|contain)",
    r"no information (?:on|about|regarding)",
    # Spanish
    r"no (?:lo )?sé|no estoy segur[oa]",
    r"no (?:puedo|pude|he podido) (?:responder|encontrar|confirmar)",
    rf"no (?:tengo|tenemos|dispongo de|cuento con|encuentro|encontré) {_FEW}"
    r"(?:información|datos?|detalles|respuesta)",
    # Portuguese
    r"não sei|não (?:consigo|consegui|posso) (?:responder|encontrar|confirmar)",
    rf"não (?:tenho|temos|disponho de|encontrei) {_FEW}"
    r"(?:informação|informações|dados|detalhes|resposta|certeza)",
    # French
    r"je ne (?:le )?sais pas|je ne suis pas (?:sûre?|certaine?)|je ne peux pas (?:\w+ )?répondre",
    rf"(?:je n'ai|nous n'avons|je ne dispose|je ne trouve) (?:\w+ )?(?:pas|aucune?) {_FEW}"
    r"(?:[dl]')?(?:informations?|renseignements?|détails?|réponse)",
    # German
    rf"(?:ich weiß|weiß ich) {_FEW}nicht|(?:ich bin|bin ich) {_FEW}nicht sicher",
    rf"keine {_FEW}(?:Informationen|Information|Angaben|Antwort)|nicht beantworten",
)


def admits_ignorance(reply: str) -> bool:
    plain = re.sub(r"[*_]", "", reply[:_LOOKED_AT]).replace("\u2019", "'")
    return _pattern().search(plain) is not None


@cache
def _pattern() -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(_PHRASES)})\b", re.IGNORECASE)
