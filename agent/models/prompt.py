"""What one call says to one model, before a wire puts it in the provider's form.

A longer list of messages gives a prompt that begins with the whole of the shorter one's: caches
and signed reasoning hold only while nothing before them changes.
"""

import base64
import re
from collections.abc import Container, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from pydantic_core import from_json, to_json

from agent.messages import Media, Message, Role
from agent.models.base import Json, Request
from agent.models.caching import CachePlan
from agent.models.history import MISTRAL_ID, PORTABLE_ID, Exchange, repair
from agent.models.prices import Listing
from agent.models.settings import ModelSettings
from agent.notes import as_sent

IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


class Picture(NamedTuple):
    mime: str
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.mime};base64,{self.base64}"


class SentCall(NamedTuple):
    id: str
    name: str
    arguments: str
    """Always a JSON object."""
    signature: Json


@dataclass(slots=True)
class Utterance:
    role: Role
    text: str = ""
    images: list[Picture] = field(default_factory=list)
    calls: list[SentCall] = field(default_factory=list)
    reasoning: Json = field(default_factory=dict)
    """The `provider_data` of an answer that this very model gave."""
    call_id: str = ""
    failed: bool = False
    ends_cache: bool = False
    """A later call will begin with all that comes up to here, or an earlier one ended here."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Prompt:
    instructions: str
    utterances: list[Utterance]
    tools: list[Json]
    """Each has a name, a description and parameters."""
    tool_choice: Literal["none", "required"] | None
    json_schema: Json | None
    temperature: float | None
    max_tokens: int | None
    effort: str | None
    stream: bool
    listing: Listing
    cache: CachePlan
    needs_reasoning: bool
    """The provider wants reasoning with every earlier answer, not only with tool calls."""
    avoid: Set[str]
    """What the provider refuses; `refusals.py` lists the names."""


def build_prompt(
    request: Request,
    settings: ModelSettings,
    listing: Listing,
    *,
    stream: bool,
    cache: CachePlan,
    avoid: Set[str],
    stale: Container[str],
) -> Prompt:
    """`stale` holds the ids of answers whose reasoning the provider no longer takes."""
    effort = None if "effort" in avoid else settings.reasoning
    temperature = settings.temperature if request.temperature is None else request.temperature
    if "temperature" in avoid or not listing.takes_temperature(effort):
        temperature = None
    tools = _tools(request)
    may_choose = request.tool_choice != "required" or listing.supports("forced_tool_use", True)
    has_choice = tools and may_choose and "tool_choice" not in avoid
    has_schema = request.json_schema and "response_format" not in avoid
    # llama.cpp ignores a schema on these two wires, without a word.
    is_newer_wire = settings.api == "responses" or settings.model.startswith("anthropic/")
    notes = list(request.notes)
    if request.json_schema and (not has_schema or (is_newer_wire and not listing.provider)):
        schema = to_json(request.json_schema, fallback=dict).decode()
        notes.append(f"Answer with nothing but JSON that fits this schema: {schema}")
    is_deepseek = "deepseek" in f"{settings.model} {settings.api_base}".lower()
    wants_reasoning = is_deepseek or "missing_reasoning" in avoid
    return Prompt(
        instructions=_encodable(request.instructions) if request.instructions.strip() else "",
        utterances=_utterances(request, notes, settings.model, avoid, stale),
        tools=tools,
        tool_choice=request.tool_choice if has_choice else None,
        json_schema=dict(request.json_schema or {}) if has_schema else None,
        temperature=temperature,
        max_tokens=request.max_tokens or settings.max_tokens,
        effort=effort,
        stream=stream,
        listing=listing,
        cache=cache,
        needs_reasoning=wants_reasoning and "reasoning" not in avoid,
        avoid=avoid,
    )


def _tools(request: Request) -> list[Json]:
    return [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in request.tools
    ]


def _utterances(
    request: Request, notes: list[str], model: str, avoid: Set[str], stale: Container[str]
) -> list[Utterance]:
    sent = list(_history(as_sent(request.messages, notes), model, avoid, stale))
    if not sent or sent[0].role != "user":
        sent.insert(0, Utterance("user", "(The conversation begins.)"))
    if sent[-1].role == "assistant":
        sent.append(Utterance("user", "(Go on.)"))
    # Writing to a cache costs more, and nobody will continue a summary or an extraction.
    if request.tools or request.purpose == "chat":
        _mark_cache_ends(sent)
    return _taking_turns(sent) if "repeated_roles" in avoid else sent


def _history(
    messages: Sequence[Message], model: str, avoid: Set[str], stale: Container[str]
) -> Iterator[Utterance]:
    valid_id = MISTRAL_ID if "mistral" in model else PORTABLE_ID
    newest = next((m for m in reversed(messages) if m.media), None)

    def content(message: Message) -> tuple[str, list[Picture]]:
        hidden = "images" in avoid or ("earlier_images" in avoid and message is not newest)
        return _content(message, hidden)

    follows_answer = False
    for message, exchanges in repair(messages, valid_id):
        if message.role == "user":
            follows_answer = False
            yield Utterance("user", *content(message))
            continue
        if follows_answer and message.model:
            yield Utterance("user", "(Go on.)")  # As when the model was asked for this answer.
        follows_answer = not exchanges
        own = message.model == model and "reasoning" not in avoid and message.id not in stale
        yield _answer(message, exchanges, (own and message.provider_data) or {})
        shown = []
        for exchange in exchanges:
            text, images = content(exchange.result)
            failed = exchange.result.status == "error"
            yield Utterance("tool", text or "(no output)", call_id=exchange.id, failed=failed)
            shown += images
        # Most providers take images only from a user.
        if shown:
            yield Utterance("user", "(Images from the tools above.)", shown)


def _answer(message: Message, exchanges: list[Exchange], reasoning: Json) -> Utterance:
    signatures = reasoning.get("calls", {})
    calls = [
        SentCall(
            exchange.id,
            _NOT_IN_A_NAME.sub("_", exchange.call.name)[:64] or "unnamed",
            _an_object(exchange.call.arguments),
            signatures.get(exchange.call.id, {}),
        )
        for exchange in exchanges
    ]
    text = _encodable(message.content) if message.content.strip() else ""
    return Utterance("assistant", text, calls=calls, reasoning=reasoning)


def _content(message: Message, hide_images: bool) -> tuple[str, list[Picture]]:
    """The text, with a note for each file that the model cannot be shown, and the images."""
    text, images = message.content, []
    for media in message.media:
        if media.data and media.mime in IMAGE_TYPES and not hide_images:
            images.append(Picture(media.mime, base64.b64encode(media.data).decode()))
        else:
            text += f"\n{_in_place_of(media)}"
    return (_encodable(text) if text.strip() else ""), images


def _in_place_of(media: Media) -> str:
    return f"[Attached, but you cannot see it: {media.name or 'a file'} ({media.mime})]"


def _encodable(text: str) -> str:
    """Half of a surrogate pair would make this request fail, and every later one."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _an_object(arguments: str) -> str:
    arguments = _encodable(arguments)
    try:
        return arguments if isinstance(from_json(arguments, allow_inf_nan=False), dict) else "{}"
    except ValueError:
        return "{}"


def _mark_cache_ends(sent: list[Utterance]) -> None:
    """Mark where the last call ended as well: Anthropic looks only 20 blocks back from a mark."""
    sent[-1].ends_cache = True
    for at in range(len(sent) - 1, 0, -1):
        if sent[at].role == "assistant":
            sent[at - 1].ends_cache = True
            return


def _taking_turns(utterances: list[Utterance]) -> list[Utterance]:
    turns = utterances[:1]
    for each in utterances[1:]:
        last = turns[-1]
        if last.role == "tool" and each.role == "user":
            turns += [Utterance("assistant", "(Done.)"), each]
        elif last.role == each.role != "tool":
            text = "\n\n".join(filter(None, [last.text, each.text]))
            turns[-1] = replace(each, text=text, images=last.images + each.images)
        else:
            turns.append(each)
    return turns
