"""Making letters, and what becomes of them."""

import asyncio
import time
from collections.abc import Sequence

from agent.tools.masking import Masker
from channels.markup import split
from channels.messages import Part, Reply
from channels.protocol import Capabilities
from gateway.ids import reference
from gateway.records import NOBODY, Entry, Letter, Target
from gateway.store.change import Change
from gateway.store.store import Store
from gateway.transcript import TranscriptLine

_SPLIT_ON_THE_LOOP = 4000


def unasked(
    tenant: str,
    targets: Sequence[Target],
    reply: Reply,
    conversation: str = "",
    *,
    noted: bool = False,
    quotes: str = "",
    relays: bool = False,
    answers: str = "",
) -> Letter:
    """An alert or a reminder. It tries the targets in order, and the trace `answers` follows it.

    The conversation's transcript shows it. If it is `noted`, it joins the history there too.
    """
    first, *others = targets
    return Letter(
        tenant=tenant,
        to=first,
        fallbacks=tuple(others),
        reply=reply,
        unasked=True,
        conversation=conversation,
        note_in=conversation if noted else "",
        quotes=quotes,
        relays=relays,
        answers=(answers,) if answers else (),
    )


async def parts_of(letter: Letter, masker: Masker, capabilities: Capabilities) -> list[Part]:
    reply = letter.reply.model_copy(update={"text": masker.mask(letter.reply.text)})
    if len(reply.text) > _SPLIT_ON_THE_LOOP:
        return await asyncio.to_thread(split, reply, capabilities)
    return split(reply, capabilities)


def rerouted(letter: Letter, *, back_later: bool) -> Letter:
    """To the next channel. `back_later` keeps this one as the last resort, to be held there."""
    to, *fallbacks = letter.fallbacks
    if back_later and not letter.came_round:
        fallbacks.append(letter.to)
    changes = {"to": to, "fallbacks": tuple(fallbacks), "created_at": time.time()}
    changes |= {"parts": (), "is_rest": False}
    return letter.model_copy(update=changes | {"came_round": letter.came_round or back_later})


def delivered(change: Change, letter: Letter) -> Change:
    if letter.note_in:
        note = Entry(
            id=reference("note", letter.id),
            kind="note",
            tenant=letter.tenant,
            session=letter.note_in,
            actor=NOBODY,
            text=letter.reply.text,
            subject=letter.author,
            came_of=letter.came_of,
            outside=letter.reply.outside,
        )
        change.post(note)
    if letter.timer:
        change.set_timer(*letter.timer, time.time(), keep_existing=True)
    return change.follow(letter, "delivered")


def shown(change: Change, letter: Letter) -> Change:
    """Deliver it to a hosted chat. A page that is closed finds it in the transcript."""
    change.signal("letter", TranscriptLine.of_letter(letter).row, to=letter.route)
    return delivered(change, letter)


async def resend(store: Store, tenant: str, letter_id: str) -> bool:
    """Put a dead letter back in its outbox. False if there is none by that id."""
    while True:
        change = Change()
        if (letter := await store.outboxes.exhume(change, tenant, letter_id)) is None:
            return False
        change.send(letter.model_copy(update={"created_at": time.time(), "held_at": None}))
        if await store.commit(change.follow(letter, "sending")):
            return True
