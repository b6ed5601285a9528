"""A plain "yes" or "no" to a confirmation, in the languages of the bot's own sentences."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import takewhile

from gateway.records import Entry
from gateway.transcript import TranscriptLine

_YES = (
    "yes|y|yeah|yep|ok|okay|sure|confirm|confirmed|i confirm|approve|go ahead|do it|👍|✅|"
    "si|vale|claro|confirmo|confirmar|adelante|sim|pode|oui|d accord|je confirme|ja|bestatigen"
)
_NO = "no|n|nope|deny|👎|❌|nao|non|nein"
_COURTESY = (
    "please|thanks|thank you|por favor|gracias|obrigad[oa]|merci|s il vous plait|bitte|danke"
)
_LONGEST = 40


def answer_in(entry: Entry) -> bool | None:
    """None if it says anything more, as "yes, but the other order" and "ok?" do."""
    message = entry.message
    if not message or message.attachments or message.edited or len(message.text) > _LONGEST:
        return None
    plain = unicodedata.normalize("NFKD", message.text.casefold())
    plain = re.sub("[\u0300-\u036f\ufe0f\U0001f3fb-\U0001f3ff]", "", plain)  # Accents, skin tones.
    words = " ".join(re.sub("[.,!¡'\u2019]", " ", plain).split())
    for answer, phrases in ((True, _YES), (False, _NO)):
        if re.fullmatch(f"({phrases})( ({phrases}|{_COURTESY}))*", words):
            return answer
    return None


def offered_before(entry: Entry, transcript: Sequence[TranscriptLine]) -> set[str]:
    """The commands of the buttons in the bot's answer just before that message."""
    assert entry.address
    here = (line for line in transcript if line.address == entry.address.key)
    earlier = list(takewhile(lambda line: line.id != entry.id, here))
    answer = takewhile(lambda e: e.is_letter and e.answers == earlier[-1].answers, earlier[::-1])
    return {button.command for line in answer for button in line.reply.buttons}
