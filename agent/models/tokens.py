"""Token counts that need no tokenizer: good enough to trim a history or reserve a budget."""

from collections.abc import Iterable

from pydantic_core import to_json

from agent.messages import Message, Usage
from agent.models.base import Request

BYTES_A_TOKEN = 4
PER_MESSAGE = 5
PER_IMAGE = 1_500
USUAL_LONGEST_ANSWER = 4_096


def estimate_tokens(subject: Request | Iterable[Message] | str) -> int:
    if isinstance(subject, str):
        return _in_text(subject)
    if not isinstance(subject, Request):
        return sum(map(_in_message, subject))
    schemas = [(tool.name, tool.description, tool.parameters) for tool in subject.tools]
    return (
        estimate_tokens(subject.messages)
        + sum(map(_in_text, (subject.instructions, *subject.notes)))
        + len(to_json([schemas, subject.json_schema], fallback=dict)) // BYTES_A_TOKEN
    )


def estimate_usage(request: Request, answer: Message) -> Usage:
    return Usage(
        input_tokens=estimate_tokens(request),
        output_tokens=_in_message(answer),
        estimated=True,
    )


def upper_estimate(request: Request, max_tokens: int | None = None) -> Usage:
    return Usage(
        input_tokens=estimate_tokens(request) * 5 // 4,
        output_tokens=request.max_tokens or max_tokens or USUAL_LONGEST_ANSWER,
        estimated=True,
    )


def size_of(text: str) -> int:
    """Counting bytes keeps other scripts, which take more tokens a letter, from looking cheap."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def _in_text(text: str) -> int:
    return -(-size_of(text) // BYTES_A_TOKEN)


def _in_message(message: Message) -> int:
    tokens = PER_MESSAGE + _in_text(message.content)
    for call in message.tool_calls:
        tokens += PER_MESSAGE + _in_text(call.name) + _in_text(call.arguments)
    for media in message.media:
        tokens += PER_IMAGE if media.mime.startswith("image/") else PER_MESSAGE
    return tokens
