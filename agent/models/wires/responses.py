"""OpenAI's Responses API. Nothing is stored there, so reasoning comes and goes back encrypted."""

import hashlib
from collections.abc import Iterator

from agent.models.base import Json
from agent.models.failures import ProviderFault
from agent.models.layout import replay
from agent.models.prompt import Prompt, Utterance
from agent.models.wires.base import Take, chunk, merged

PATH = "/responses"
FEWEST_TOKENS = 16
"""The lowest output limit that the API takes."""


def body(prompt: Prompt, model: str, options: Json) -> Json:
    may_reason = prompt.listing.supports("reasoning", not prompt.listing.provider)
    includes = may_reason and "include" not in prompt.avoid
    sent: Json = {
        "model": model,
        "input": [item for each in prompt.utterances for item in _items(each)],
        "instructions": prompt.instructions or None,
        "store": False,
        "include": ["reasoning.encrypted_content"] if includes else None,
        "temperature": prompt.temperature,
        "max_output_tokens": prompt.max_tokens and max(prompt.max_tokens, FEWEST_TOKENS),
        "reasoning": {"effort": prompt.effort} if prompt.effort else None,
        "tool_choice": prompt.tool_choice,
        # Strict is the default here, and would make every optional argument required.
        "tools": [{"type": "function", **tool, "strict": False} for tool in prompt.tools] or None,
        "stream": prompt.stream or None,
    }
    if schema := prompt.json_schema:
        shape = {"type": "json_schema", "name": "answer", "schema": schema, "strict": False}
        sent["text"] = {"format": shape}
    if prompt.listing.supports("prompt_cache_breakpoint") and "cache_control" not in prompt.avoid:
        _place_breakpoints(sent, prompt)
    return merged(sent, options)


def _place_breakpoints(sent: Json, prompt: Prompt) -> None:
    """These models cache only up to a breakpoint, and put one on the latest message themselves."""
    if not prompt.utterances[-1].ends_cache:
        # No call will continue this one, so writing it would only cost more.
        sent["prompt_cache_options"] = {"mode": "explicit"}
    elif prompt.cache.history_ttl:
        sent["prompt_cache_options"] = {"ttl": prompt.cache.history_ttl}
    if instructions := sent.pop("instructions"):
        # All of a tenant's chats share this much. Only a message can hold a breakpoint.
        mark = merged({"mode": "explicit", "ttl": prompt.cache.start_ttl}, {})
        content = [{"type": "input_text", "text": instructions, "prompt_cache_breakpoint": mark}]
        sent["input"].insert(0, {"type": "message", "role": "developer", "content": content})
        sent["prompt_cache_key"] = hashlib.sha256(instructions.encode()).hexdigest()[:32]


def _items(said: Utterance) -> Iterator[Json]:
    if said.role == "tool":
        yield {"type": "function_call_output", "call_id": said.call_id, "output": said.text}
    elif said.role == "user":
        text = [{"type": "input_text", "text": said.text}] if said.text else []
        shown = [{"type": "input_image", "image_url": i.url, "detail": "auto"} for i in said.images]
        yield {"type": "message", "role": "user", "content": text + shown}
    else:
        yield from _answer(said)


def _answer(said: Utterance) -> Iterator[Json]:
    placed = replay(said, {"reasoning"})
    if len(placed) < len(said.reasoning.get("layout", ())):
        placed = replay(said, ())  # Reasoning is refused without the very item that followed it.
    # An item's id ties it to the reasoning before it. Without that, the id would be refused.
    has_reasoned = False
    for part, content in placed:
        known = _pick(part, "id") if has_reasoned else {}
        if content is None:
            has_reasoned = True
            yield part
        elif isinstance(content, str):
            item: Json = {"type": "message", "role": "assistant", "content": content}
            if known:
                text = {"type": "output_text", "text": content, "annotations": []}
                item |= known | {"status": "completed", "content": [text]}
            yield item | _pick(part, "phase")
        else:
            call = {"call_id": content.id, "name": content.name, "arguments": content.arguments}
            yield {"type": "function_call", **call, **known}


def reader(take: Take) -> Take:
    return _Reader(take).read


class _Reader:
    """Streams a message's text. All else is taken when its item is done, and so is whole."""

    def __init__(self, take: Take) -> None:
        self._take = take
        self._passage: Json = {}
        """The layout's part for the message whose text is coming."""
        self._done = 0

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._write(event["delta"])
            case (
                "response.function_call_arguments.delta"
                | "response.reasoning_text.delta"
                | "response.reasoning_summary_text.delta"
            ):
                self._take(chunk({"draft": event["delta"]}))
            case "response.output_item.added":
                self._take(chunk({}))
            case "response.output_item.done":
                self._finish(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._end(event["response"])
            case "error":
                raise ProviderFault.within(event.get("error") or event)
            case None if "output" in event or event.get("error"):
                self._end(event)

    def _write(self, text: str) -> None:
        if not self._passage:
            self._passage = {"type": "text", "id": None}
            self._take(chunk({"part": self._passage}))
        self._take(chunk({"content": text}))

    def _finish(self, item: Json) -> None:
        self._done += 1
        match item.get("type"):
            case "message":
                if not self._passage:
                    parts = item.get("content") or ()
                    self._write("".join(p.get("text") or p.get("refusal") or "" for p in parts))
                self._passage |= _pick(item, "id", "phase")
                self._passage = {}
            case "function_call":
                call = {"index": self._done, "id": item.get("call_id"), "function": item}
                part = {"type": "call", **_pick(item, "id")}
                self._take(chunk({"part": part, "tool_calls": [call]}))
            # With its id alone, the provider would look for it among what it has stored.
            case "reasoning" if item.get("encrypted_content") or item.get("content"):
                kept = _pick(item, "type", "id", "summary", "content", "encrypted_content")
                self._take(chunk({"part": {"summary": []} | kept}))

    def _end(self, response: Json) -> None:
        if response.get("error") or response.get("status") in ("failed", "cancelled"):
            raise ProviderFault.within(response.get("error") or "The response failed.")
        for item in (response.get("output") or [])[self._done :]:
            self._finish(item)
        reason = "stop"
        if response.get("status") == "incomplete":
            cause = (response.get("incomplete_details") or {}).get("reason")
            reason = "content_filter" if cause == "content_filter" else "length"
        usage = response.get("usage") or {}
        counted = {
            "prompt_tokens": usage.get("input_tokens"),
            "completion_tokens": usage.get("output_tokens"),
            "prompt_tokens_details": usage.get("input_tokens_details"),
        }
        self._take(chunk({}, reason) | {"usage": counted})


def _pick(item: Json, *keys: str) -> Json:
    return {key: item[key] for key in keys if item.get(key)}
