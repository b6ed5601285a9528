"""Making one request fit when no summary can. What is stored does not change."""

from collections.abc import Sequence

from agent.messages import Message
from agent.models.tokens import estimate_tokens
from agent.sessions.modes import in_hand, is_request, suffix, tokens_of
from agent.sessions.rows import SUMMARY

SHORTEST = 32


def shorten(text: str, tokens: int) -> str:
    """Keep the start and the end, and say that the middle is missing."""
    data = text.encode(errors="replace")
    if len(data) <= tokens * 4:
        return data.decode()
    gap = b"\n[too long: the middle is left out]\n"
    room = max(tokens * 4 - len(gap), 3)
    return (data[: room * 2 // 3] + gap + data[-(room // 3) :]).decode(errors="ignore")


def gist(text: str, length: int = 120) -> str:
    """Its start, on one line."""
    line = " ".join(text.split(maxsplit=length)[:length])
    return line if len(line) <= length else f"{line[: length - 1]}…"


def pinned(messages: Sequence[Message]) -> set[str]:
    """The ids of what is never summarised or dropped: the work in hand, and standing rules."""
    rules = (
        m for m in messages if m.kind == "procedural" and m.role != "tool" and not m.tool_calls
    )
    return {message.id for message in (*in_hand(messages), *rules)}


def trim(messages: Sequence[Message], limit: int, *, whole_request: bool) -> list[Message]:
    """Drop the oldest messages, then shorten the longest, until `limit` tokens hold the rest."""
    keep = pinned(messages) | {message.id for message in messages if message.origin == SUMMARY}
    whole = {m.id for m in in_hand(messages) if is_request(m)} if whole_request else set()
    # A request that fills the limit alone still leaves room for some of its context.
    room = max(limit - estimate_tokens(m for m in messages if m.id in whole), limit // 2)
    needed = [message for message in messages if message.id in keep and message.id not in whole]
    spare = room - estimate_tokens(needed)
    others = [message for message in messages if message.id not in keep]
    keep |= {message.id for message in suffix(others, spare, tokens_of)}
    cap = room
    while cap > SHORTEST and estimate_tokens(needed) > room:
        cap = cap * 9 // 10
        needed = [m.model_copy(update={"content": shorten(m.content, cap)}) for m in needed]
    shortened = {message.id: message for message in needed}
    return [shortened.get(message.id, message) for message in messages if message.id in keep]
