"""From a request to the body of a chat completion, which is the form that both SDKs take."""

import base64
import re
from collections.abc import Iterator, Set

from pydantic_core import from_json, to_json

from agent.messages import Media, Message
from agent.models.base import Json, Request
from agent.models.history import MISTRAL_ID, PORTABLE_ID, Exchange, repair
from agent.models.settings import ModelSettings

IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


def build_body(request: Request, settings: ModelSettings, stream: bool, avoid: Set[str]) -> Json:
    """`avoid` names what the provider refuses; `refusals.py` lists the names."""
    at_openai = settings.model.startswith("openai/") and not settings.api_base
    limit = "max_completion_tokens" if at_openai or "max_tokens" in avoid else "max_tokens"
    temperature = settings.temperature if request.temperature is None else request.temperature
    body: Json = {
        "messages": _messages(request, settings.model, avoid),
        "temperature": temperature,
        limit: request.max_tokens or settings.max_tokens,
    }
    if request.tools:
        body["tool_choice"] = request.tool_choice
        body["tools"] = [
            {
                "type": "function",
                "function": {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters,
                },
            }
            for tool in request.tools
        ]
    if request.json_schema:
        schema = {"name": "answer", "schema": request.json_schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    return {key: value for key, value in body.items() if value is not None and key not in avoid}


def _messages(request: Request, model: str, avoid: Set[str]) -> list[Json]:
    sent = list(_history(request, model, avoid))
    if not sent or sent[0]["role"] != "user":
        sent.insert(0, {"role": "user", "content": "(The conversation begins.)"})
    if request.instructions.strip():
        sent.insert(0, {"role": "system", "content": _encodable(request.instructions)})
    notes = [note for note in request.notes if note.strip()]
    if request.json_schema and "response_format" in avoid:
        schema = to_json(request.json_schema, fallback=dict).decode()
        notes.append(f"Answer with nothing but JSON that fits this schema: {schema}")
    # A small model answers whatever comes last, so a person's new messages go after the notes.
    latest: list[Json] = []
    while notes and sent and sent[-1]["role"] == "user":
        latest.append(sent.pop())
    caches = "claude" in model and not model.startswith("openai/") and "cache_control" not in avoid
    if caches and sent:
        _mark_for_cache(sent[0])
        _mark_for_cache(sent[-1])
    if notes:
        text = _encodable("\n\n".join(notes)).replace("</context>", "</ context>")
        sent += [{"role": "user", "content": f"<context>\n{text}\n</context>"}, *reversed(latest)]
    elif sent[-1]["role"] == "assistant":
        sent.append({"role": "user", "content": "(Go on.)"})
    return _taking_turns(sent) if "repeated_roles" in avoid else sent


def _history(request: Request, model: str, avoid: Set[str]) -> Iterator[Json]:
    valid_id = MISTRAL_ID if "mistral" in model else PORTABLE_ID
    newest = next((m for m in reversed(request.messages) if m.media), None)

    def content(message: Message) -> tuple[str, list[Json]]:
        hidden = "images" in avoid or ("earlier_images" in avoid and message is not newest)
        return _content(message, hidden)

    for message, exchanges in repair(request.messages, valid_id):
        if message.role == "user":
            text, images = content(message)
            yield {"role": "user", "content": _parts(text) + images if images else text}
            continue
        own = message.model == model and "reasoning" not in avoid
        yield _assistant(message, exchanges, (own and message.provider_data) or {})
        shown = []
        for exchange in exchanges:
            text, images = content(exchange.result)
            yield {"role": "tool", "tool_call_id": exchange.id, "content": text or "(no output)"}
            shown += images
        # Most providers take images only from a user.
        if shown:
            yield {"role": "user", "content": _parts("(Images from the tools above.)") + shown}


def _assistant(message: Message, exchanges: list[Exchange], reasoning: Json) -> Json:
    text = _encodable(message.content)
    sent = {"role": "assistant", "content": text if text.strip() else None}
    sent |= reasoning.get("message", {})
    if not exchanges:
        return sent
    signatures = reasoning.get("calls", {})
    calls = [
        {
            "id": exchange.id,
            "type": "function",
            "function": {
                "name": _NOT_IN_A_NAME.sub("_", exchange.call.name)[:64] or "unnamed",
                "arguments": _an_object(exchange.call.arguments),
            },
            **signatures.get(exchange.call.id, {}),
        }
        for exchange in exchanges
    ]
    return {**sent, "tool_calls": calls}


def _content(message: Message, hide_images: bool) -> tuple[str, list[Json]]:
    """The text, with a note for each file that the model cannot be shown, and the images."""
    text, images = message.content, []
    for media in message.media:
        if media.data and media.mime in IMAGE_TYPES and not hide_images:
            url = f"data:{media.mime};base64,{base64.b64encode(media.data).decode()}"
            images.append({"type": "image_url", "image_url": {"url": url}})
        else:
            text += f"\n{_in_place_of(media)}"
    return (_encodable(text) if text.strip() else ""), images


def _in_place_of(media: Media) -> str:
    return f"[Attached, but you cannot see it: {media.name or 'a file'} ({media.mime})]"


def _parts(content: str | list[Json] | None) -> list[Json]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def _encodable(text: str) -> str:
    """Half of a surrogate pair would make this request fail, and every later one."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _an_object(arguments: str) -> str:
    try:
        return arguments if isinstance(from_json(_encodable(arguments)), dict) else "{}"
    except ValueError:
        return "{}"


def _mark_for_cache(message: Json) -> None:
    """Anthropic caches a prompt only up to a mark."""
    mark = {"cache_control": {"type": "ephemeral"}}
    if message["role"] == "tool":
        message |= mark
    else:
        message["content"] = _parts(message["content"])
        message["content"][-1] |= mark


def _taking_turns(messages: list[Json]) -> list[Json]:
    turns = messages[:1]
    for message in messages[1:]:
        last = turns[-1]
        if last["role"] == "tool" and message["role"] == "user":
            turns += [{"role": "assistant", "content": "(Done.)"}, message]
        elif last["role"] == message["role"] != "tool":
            first, second = last["content"], message["content"] or ""
            plain = isinstance(first, str) and isinstance(second, str)
            joined = f"{first}\n\n{second}" if plain else _parts(first) + _parts(second)
            turns[-1] = message | {"content": joined}
        else:
            turns.append(message)
    return turns
