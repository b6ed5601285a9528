"""What an erasure is to take from one session, and which messages and lines those are."""

import re
from collections.abc import Callable, Collection
from typing import Literal

from agent.messages import Message, Record
from agent.sessions.erasure import texts_of, with_answers
from gateway.core.run_kinds import SCHEDULE
from gateway.features.history.speakers import speaker
from gateway.features.privacy.words import having
from gateway.features.schedules.personal_data import texts_scheduled
from gateway.features.tasks.personal_data import tasks_started
from gateway.transcript import TranscriptLine, with_letters

_WORD = re.compile(r"[0-9A-Za-z]+")


class Order(Record):
    what: Literal["everything", "speaker", "words", "own words", "expired"]
    person: str = ""
    """Whose session it is or, for "speaker" and "own words" in a room, whose messages go."""
    words: str = ""
    before: float | None = None
    team: bool = False
    """Whether whoever asks may delete team memories that others saved."""
    request: str = ""
    """The message that asked, which is answered when all of its orders are carried out."""


def chosen_messages(
    messages: list[Message], order: Order, assets: Collection[str] = ()
) -> list[Message]:
    """`assets` are the attachments that have the order's words."""
    if order.what in ("everything", "expired"):
        return [each for each in messages if order.before is None or each.created_at < order.before]
    has = having(order.words)

    def is_chosen(message: Message) -> bool:
        if order.what != "words" and speaker(message) != order.person:
            return False
        is_attached = any(media.asset in assets for media in message.media)
        return not order.words or is_attached or any(map(has, texts_of(message)))

    return _with_work(messages, is_chosen)


def chosen_lines(
    lines: list[TranscriptLine], order: Order, erased: list[Message]
) -> list[TranscriptLine]:
    if order.what in ("everything", "expired"):
        return [line for line in lines if order.before is None or line.at < order.before]
    has = having(order.words)

    def is_chosen(line: TranscriptLine) -> bool:
        is_theirs = order.what == "words" or line.person == order.person
        return is_theirs and (not order.words or any(map(has, line.texts)))

    return with_letters(lines, is_chosen, erased)


def _with_work(messages: list[Message], chosen: Callable[[Message], bool]) -> list[Message]:
    """With the answers, and what later came of the tasks and schedules that those started."""
    found = with_answers(messages, chosen)
    tasks, texts = tasks_started(found), texts_scheduled(found)
    ids = {message.id for message in found}

    def follows(message: Message) -> bool:
        if message.origin == "note":
            return message.content in texts or not tasks.isdisjoint(_WORD.findall(message.content))
        return message.origin == SCHEDULE.name and message.content.partition("\n")[2] in texts

    return with_answers(messages, lambda each: each.id in ids or follows(each))
