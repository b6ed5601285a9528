"""How much of a history is loaded. Storage keeps everything."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from agent.messages import Message
from agent.models.tokens import estimate_tokens
from agent.notes import CONTEXT, is_note
from agent.sessions.rows import SUMMARY

Mode = Callable[[Sequence[Message]], Sequence[Message]]


def tokens_of(message: Message) -> int:
    return estimate_tokens((message,))


def exchanges(messages: Iterable[Message]) -> list[list[Message]]:
    """Group each message with the tool results that answer it. Nothing may part such a group."""
    groups: list[list[Message]] = []
    for message in messages:
        if message.role == "tool" and groups:
            groups[-1].append(message)
        else:
            groups.append([message])
    return groups


def is_from_a_person(message: Message) -> bool:
    return message.role == "user" and message.origin not in ("lint", SUMMARY, CONTEXT)


def is_request(message: Message) -> bool:
    """Whether a run may have been given this message: someone's words, or an approved call."""
    return is_from_a_person(message) or any(call.resumed is not None for call in message.tool_calls)


def in_hand(messages: Sequence[Message]) -> list[Message]:
    """What a run needs in order to finish, or to resume: its request, notes and last step."""
    steps = exchanges(_unanswered(messages))
    last = next((step for step in reversed(steps) if not is_note(step[0])), None)
    needed = [step for step in steps if is_request(step[0]) or is_note(step[0]) or step is last]
    return [message for step in needed for message in step]


def _unanswered(messages: Sequence[Message]) -> Sequence[Message]:
    """Everything since the last answer that stood: the request in hand and the work on it."""
    rejected = False
    for index in reversed(range(len(messages))):
        message = messages[index]
        if message.role == "assistant" and not message.tool_calls and not rejected:
            return messages[index + 1 :]
        rejected = message.origin == "lint"
    return messages


def suffix(
    messages: Sequence[Message], budget: int, cost: Callable[[Message], int]
) -> Sequence[Message]:
    """The longest end of a history that fits the budget and starts with no tool result."""
    start = len(messages)
    for index in reversed(range(len(messages))):
        budget -= cost(messages[index])
        if budget < 0:
            break
        if messages[index].role != "tool":
            start = index
    return messages[start:]


@dataclass(frozen=True)
class SlidingWindow:
    """At most the last `n` messages, or all when `n` is not positive."""

    n: int

    def __call__(self, messages: Sequence[Message]) -> Sequence[Message]:
        return suffix(messages, self.n, lambda _: 1) if self.n > 0 else messages


@dataclass(frozen=True)
class TailEnds:
    """At most the first `n` messages and the last `n`, or all when `n` is not positive."""

    n: int

    def __call__(self, messages: Sequence[Message]) -> Sequence[Message]:
        if self.n <= 0 or len(messages) <= 2 * self.n:
            return messages
        head = self.n
        while head and messages[head].role == "tool":
            head -= 1
        return [*messages[:head], *SlidingWindow(self.n)(messages)]


@dataclass(frozen=True)
class TokenBudget:
    """The last messages that fit in `tokens`."""

    tokens: int
    cost: Callable[[Message], int] = tokens_of

    def __call__(self, messages: Sequence[Message]) -> Sequence[Message]:
        return suffix(messages, self.tokens, self.cost)
