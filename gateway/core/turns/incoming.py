"""What the model is shown of a person's message."""

import logging

from agent.messages import Message
from channels.errors import ChannelError
from channels.messages import InboundMessage
from channels.notes import lines, quotation, unread
from gateway.core.turns.turn import Turn
from gateway.records import Entry

log = logging.getLogger(__name__)

OUTSIDE = "outside"
"""Marks, in its `details`, a message or a tool's result whose text came from outside."""
TYPED_LINES = "typed_lines"
"""In the details of a message with files: how many of its lines came before those about them."""
CAME_OF = "came_of"
"""In a note's details: the id of the watch whose alert it is."""
AUTHOR = "author"
"""In the `details` of words that someone did not say to the bot here: whose erasure takes them."""

_QUOTE_CHARS = 40_000
_THREAD_CHARS = 12_000
_BARE_MENTION = "[Mentions you, and says no more.]"


async def message_of(turn: Turn, entry: Entry) -> Message:
    """A resumed turn gets the saved message, and fetches or transcribes nothing again."""
    if saved := next((each for each in await turn.history.load() if each.id == entry.id), None):
        return saved
    inbound = entry.message
    assert inbound
    text = f"(edited) {inbound.text}" if inbound.edited else inbound.text
    if not inbound.private:
        text = f"{_name(inbound)}: {text or ('' if inbound.attachments else _BARE_MENTION)}"
    if inbound.quoted:
        text = f"{quotation(_start_of(inbound.quoted, _QUOTE_CHARS))}\n\n{text}"
    if (thread := await _thread_so_far(turn, inbound) if entry is turn.entries[0] else []) is None:
        text = f"{unread('the thread so far')}\n\n{text}"
    elif thread:
        text = f"The thread so far, as context only:\n{quotation(_transcript(thread))}\n\n{text}"
        entry = entry.model_copy(update={"message": _with_files_of(thread, inbound)})
    message = Message(id=entry.id, role="user", origin=inbound.address.channel, content=text)
    for feature in turn.gateway.features:
        message = await feature.compose(turn, entry, message)
    return message


def marked(message: Message) -> Message:
    return message.model_copy(update={"details": (message.details or {}) | {OUTSIDE: True}})


def credited(message: Message, person: str) -> Message:
    return message.model_copy(update={"details": (message.details or {}) | {AUTHOR: person}})


def words_of(message: InboundMessage) -> str:
    """With the names of its files."""
    files = (f"[{one_line(file.name) or file.kind}]" for file in message.attachments)
    return " ".join(filter(None, [message.text, message.quoted, *files]))


def one_line(name: str) -> str:
    """A display name that cannot pass for more than a name."""
    return " ".join(name.replace('"', "'").split())[:64]


async def _thread_so_far(turn: Turn, inbound: InboundMessage) -> list[InboundMessage] | None:
    """What has been said in the thread since the bot last took part. None if it is not known."""
    bot = turn.gateway.bots.get(turn.tenant.name, inbound.address.channel)
    if bot is None or not inbound.address.thread:
        return []
    try:
        earlier = list(await (await bot.ready()).thread_so_far(inbound))
    except ChannelError as error:
        log.warning("a thread could not be read: %s", error, extra={"bot": bot.id})
        return None
    seen = turn.claim.settings.get("thread_seen")
    turn.set("thread_seen", turn.entry.message.platform_id if turn.entry.message else None)
    ids = [each.platform_id for each in earlier]
    if seen in ids:
        earlier = [each for each in earlier[ids.index(seen) + 1 :] if not each.sender.is_self]
    own = {entry.message.platform_id for entry in turn.entries if entry.message}
    return [each for each in earlier if each.platform_id not in own]


def _transcript(thread: list[InboundMessage]) -> str:
    """The first message says what the thread is about, so it is the others that make room."""
    first, *others = map(_line, thread)
    first, rest = _start_of(first, _THREAD_CHARS // 2 if others else _THREAD_CHARS), lines(*others)
    cut = max(0, len(first) + len(rest) - _THREAD_CHARS) if rest else 0
    return lines(first, unread(f"{cut:,} characters") if cut else "", rest[cut:])


def _start_of(text: str, limit: int) -> str:
    cut = len(text) - limit
    return lines(text[:limit], unread(f"{cut:,} more characters")) if cut > 0 else text


def _line(message: InboundMessage) -> str:
    return f"{_name(message)}: {words_of(message)}".rstrip()


def _with_files_of(thread: list[InboundMessage], inbound: InboundMessage) -> InboundMessage:
    """A question under a post is about that post's files, unless it brings its own."""
    readable = (
        tuple(file for file in each.attachments if file.kind in ("image", "document"))
        for each in reversed(thread)
        if not each.sender.is_self
    )
    files = inbound.attachments or next(filter(None, readable), ())
    return inbound.model_copy(update={"attachments": files})


def _name(message: InboundMessage) -> str:
    return one_line(message.sender.name) or message.sender.id
