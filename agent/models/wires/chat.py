"""Chat Completions, which compatible servers speak and litellm translates for all the rest."""

from agent.models.base import Json
from agent.models.prompt import Prompt, Utterance
from agent.models.wires.base import Take, cache_mark, merged

PATH = "/chat/completions"


def body(prompt: Prompt, model: str, options: Json, *, marks_cache: bool = False) -> Json:
    """`marks_cache` is for Claude behind litellm, which caches a prompt only up to a mark."""
    messages = [_message(each, prompt.needs_reasoning) for each in prompt.utterances]
    said = zip(messages, prompt.utterances, strict=True)
    ends = [(message, prompt.cache.history_ttl) for message, each in said if each.ends_cache]
    if prompt.instructions:
        messages.insert(0, {"role": "system", "content": prompt.instructions})
        ends.append((messages[0], prompt.cache.start_ttl))
    if marks_cache and "cache_control" not in prompt.avoid:
        for message, ttl in ends:
            _mark_for_cache(message, cache_mark(ttl))
    is_renamed = "max_tokens" in prompt.avoid or prompt.listing.thinks_silently
    sent: Json = {
        "model": model,
        "messages": messages,
        "temperature": prompt.temperature,
        "max_completion_tokens" if is_renamed else "max_tokens": prompt.max_tokens,
        "reasoning_effort": prompt.effort,
        "tool_choice": prompt.tool_choice,
        "tools": [{"type": "function", "function": tool} for tool in prompt.tools] or None,
    }
    if prompt.json_schema:
        schema = {"name": "answer", "schema": prompt.json_schema}
        sent["response_format"] = {"type": "json_schema", "json_schema": schema}
    if prompt.stream:
        sent["stream"] = True
        if "stream_options" not in prompt.avoid:
            sent["stream_options"] = {"include_usage": True}
    return merged(sent, options)


def reader(take: Take) -> Take:
    return take


def _message(said: Utterance, needs_reasoning: bool) -> Json:
    if said.role == "tool":
        return {"role": "tool", "tool_call_id": said.call_id, "content": said.text}
    if said.role == "user":
        images = [{"type": "image_url", "image_url": {"url": image.url}} for image in said.images]
        return {"role": "user", "content": _parts(said.text) + images if images else said.text}
    sent: Json = {"role": "assistant", "content": said.text or None}
    sent |= said.reasoning.get("message", {})
    if needs_reasoning and not sent.keys() & {"reasoning", "reasoning_content"}:
        sent["reasoning_content"] = " "  # The least that DeepSeek takes for another's answer.
    if said.calls:
        sent["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
                **call.signature,
            }
            for call in said.calls
        ]
    return sent


def _parts(content: str | list[Json] | None) -> list[Json]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def _mark_for_cache(message: Json, mark: Json) -> None:
    if message["role"] == "tool":
        message |= mark
    else:
        message["content"] = _parts(message["content"])
        message["content"][-1] |= mark
