"""Clients send one act as several messages: a long paste, an album, a comment and its forwards."""

from typing import NamedTuple

from channels.markup import units
from channels.messages import InboundMessage

MOMENT_SECONDS = 1.0
"""The parts that a client makes come within this of each other."""
TYPING_SECONDS = 10.0
"""A question that is typed under a file or a forward takes longer."""
FULL_ALBUM = 10
"""More files than that go as several albums."""
MOST_PARTS = 100
"""As many as Telegram forwards at once."""

_SHORTEST_CUT = 0.5
"""Of the length at which an app splits. It cuts at a paragraph's end, if one is past the half."""
_USUAL_CUT = 0.75


class Shape(NamedTuple):
    """All that tells whether two messages belong together. It has none of their words."""

    sent_at: float
    album: str
    place_in_album: int
    is_partial: bool
    """More may follow."""
    lacks_question: bool

    @classmethod
    def of(
        cls, message: InboundMessage, splits_at: int | None = None, after: "Shape | None" = None
    ) -> "Shape":
        has_file = any(file.kind != "audio" for file in message.attachments)
        lacks_question = message.forwarded or (has_file and not message.text)
        may_be_cut = _fills(message, _SHORTEST_CUT, splits_at)
        is_partial = lacks_question or bool(message.album) or may_be_cut
        album = "" if message.forwarded else message.album
        place = after.place_in_album + 1 if after and album and after.album == album else 1
        return cls(message.sent_at or 0, album, place, is_partial, lacks_question)

    def leads_to(self, later: "Shape", *, is_addressed: bool) -> bool:
        """For one sender's next message in a room, where not all that they write is for the bot."""
        if self.album and later.album and self.place_in_album < FULL_ALBUM:
            return self.album == later.album
        is_question = is_addressed and self.lacks_question
        longest = TYPING_SECONDS if is_question else MOMENT_SECONDS + 1  # Dates are whole seconds.
        is_soon = abs(later.sent_at - self.sent_at) <= longest
        return is_soon and (self.is_partial or later.is_partial)


def is_worth_a_wait(message: InboundMessage, splits_at: int | None) -> bool:
    """After a shorter cut, which is rare, the turn begins again when the rest arrives."""
    return Shape.of(message).is_partial or _fills(message, _USUAL_CUT, splits_at)


def _fills(message: InboundMessage, share: float, splits_at: int | None) -> bool:
    return splits_at is not None and units(message.text) >= share * splits_at
