"""Anthropic's Messages API."""

from pydantic_core import from_json

from agent.models.base import Json
from agent.models.failures import ProviderFault
from agent.models.layout import replay
from agent.models.prompt import Prompt, Utterance
from agent.models.wires.base import Take, cache_mark, chunk, merged

PATH = "/v1/messages"
BINDING_BETA = "thinking-binding-controls-2026-08-01"
"""The `anthropic-beta` without which `thinking.block_binding` is refused."""
UNLISTED_MAX_TOKENS = 16_384
"""The API requires a limit. This one is for a model whose own we do not know."""
BUDGETS = {"low": 1024, "medium": 4096, "high": 16_384, "xhigh": 24_576, "max": 32_000}
"""Tokens to think in, for a model that takes no effort. The first is the least allowed."""
THINKING = ("thinking", "redacted_thinking")
ENDINGS = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}


def body(prompt: Prompt, model: str, options: Json) -> Json:
    listing, marks_cache = prompt.listing, "cache_control" not in prompt.avoid
    unlisted = min(UNLISTED_MAX_TOKENS, (listing.context_window or 4 * UNLISTED_MAX_TOKENS) // 4)
    max_tokens = prompt.max_tokens or listing.longest_answer or unlisted
    thinking, effort = _thinking(prompt, max_tokens)
    thinking = thinking | options["thinking"] if "thinking" in options else thinking
    mode = thinking.get("type")
    thinks = mode in ("adaptive", "enabled")
    if thinks and "block_binding" not in prompt.avoid:
        # Compaction, erasure or a new config changes what earlier thinking was bound to.
        thinking |= {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    choice = {"none": "none", "required": None if mode == "enabled" else "any", None: None}
    output: Json = {"effort": effort} if effort else {}
    if prompt.json_schema:
        output["format"] = {"type": "json_schema", "schema": prompt.json_schema}
    system = {"type": "text", "text": prompt.instructions}
    system |= cache_mark(prompt.cache.start_ttl) if marks_cache else {}
    sent = {
        "model": model,
        "max_tokens": max_tokens,
        "system": [system] if prompt.instructions else None,
        # The other modes cannot ask for stale blocks to be dropped.
        "messages": _messages(prompt, marks_cache, THINKING if thinks or not mode else ()),
        "thinking": thinking or None,
        "output_config": output or None,
        "temperature": None if thinks else prompt.temperature,
        "tool_choice": {"type": kind} if (kind := choice[prompt.tool_choice]) else None,
        "tools": [_tool(**tool) for tool in prompt.tools] or None,
        "stream": prompt.stream or None,
    }
    return merged(sent, options)


def _thinking(prompt: Prompt, max_tokens: int) -> tuple[Json, str | None]:
    """The `thinking` parameter and the effort. With no effort asked for, the model's own way."""
    listing, effort = prompt.listing, "low" if prompt.effort == "minimal" else prompt.effort
    always = listing.supports("thinking_always_on")
    if effort == "none":
        if not always:
            return {"type": "disabled"}, None
        effort = "low"
    if listing.provider and not listing.supports("adaptive_thinking"):
        budget = min(BUDGETS.get(effort or "", 0), max_tokens // 2)
        fits = budget >= BUDGETS["low"]
        return {"type": "enabled", "budget_tokens": budget} if fits else {}, None
    if listing.provider:
        thinks_unasked = always or listing.supports("thinking_on_by_default")
    else:
        thinks_unasked = any("layout" in each.reasoning for each in prompt.utterances)
    is_stated = (effort or thinks_unasked) and "adaptive" not in prompt.avoid
    return {"type": "adaptive"} if is_stated else {}, effort


def _tool(name: str, description: str, parameters: Json) -> Json:
    return {"name": name, "description": description, "input_schema": parameters}


def _messages(prompt: Prompt, marks_cache: bool, thinking: tuple[str, ...]) -> list[Json]:
    messages: list[Json] = []
    last_role = None
    for said in prompt.utterances:
        blocks = _blocks(said, thinking)
        if marks_cache and said.ends_cache:
            blocks[-1] |= cache_mark(prompt.cache.history_ttl)
        if said.role == last_role == "tool":
            messages[-1]["content"] += blocks
        else:
            role = "assistant" if said.role == "assistant" else "user"
            messages.append({"role": role, "content": blocks})
        last_role = said.role
    return messages


def _blocks(said: Utterance, thinking: tuple[str, ...]) -> list[Json]:
    if said.role == "tool":
        result: Json = {"type": "tool_result", "tool_use_id": said.call_id, "content": said.text}
        return [result | {"is_error": True} if said.failed else result]
    blocks: list[Json] = []
    if said.role == "user":
        blocks += [{"type": "text", "text": said.text}] if said.text else []
        sources = ({"type": "base64", "media_type": i.mime, "data": i.base64} for i in said.images)
        return blocks + [{"type": "image", "source": source} for source in sources]
    for part, content in replay(said, thinking):
        if content is None:
            blocks.append(part)
        elif isinstance(content, str):
            blocks.append({"type": "text", "text": content})
        else:
            call = {"id": content.id, "name": content.name, "input": from_json(content.arguments)}
            blocks.append({"type": "tool_use", **call})
    return blocks


def reader(take: Take) -> Take:
    return _Reader(take).read


class _Reader:
    def __init__(self, take: Take) -> None:
        self._take = take
        self._thought: Json = {}
        """The layout's part for the latest block of thinking."""
        self._thinking: list[str] = []
        self._usage: Json = {}

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._continue(event["delta"], event.get("index"))
            case "content_block_start":
                self._start(event["content_block"], event.get("index"))
            case "message_start":
                self._count(event["message"])
            case "message_delta":
                self._close_thought()
                self._count(event, event["delta"].get("stop_reason"))
            case "message":
                for index, block in enumerate(event.get("content") or ()):
                    self._start(block, index)
                self._count(event, event.get("stop_reason") or "end_turn")
            case "error" | None if event.get("error"):
                raise ProviderFault.within(event["error"])

    def _start(self, block: Json, index: int | None) -> None:
        match block["type"]:
            case "text":
                self._take(chunk({"part": {"type": "text"}, "content": block.get("text")}))
            case "tool_use":
                function = {"name": block["name"], "arguments": block.get("input") or ""}
                call = {"index": index, "id": block.get("id"), "function": function}
                self._take(chunk({"part": {"type": "call"}, "tool_calls": [call]}))
            case "thinking" | "redacted_thinking":
                self._close_thought()
                self._thought = block
                self._take(chunk({"part": block}))

    def _continue(self, delta: Json, index: int | None) -> None:
        match delta.get("type"):
            case "text_delta":
                self._take(chunk({"content": delta["text"]}))
            case "input_json_delta":
                call = {"index": index, "function": {"arguments": delta["partial_json"]}}
                self._take(chunk({"tool_calls": [call]}))
            case "thinking_delta":
                self._thinking.append(delta["thinking"])
                self._take(chunk({"draft": delta["thinking"]}))
            case "signature_delta":
                self._thought["signature"] = delta["signature"]

    def _close_thought(self) -> None:
        if self._thinking:
            self._thought["thinking"] = self._thought.get("thinking", "") + "".join(self._thinking)
            self._thinking = []

    def _count(self, holder: Json, stop_reason: str | None = None) -> None:
        """Counts are running totals, and an event may leave some of them out."""
        usage = self._usage
        usage |= {key: value for key, value in (holder.get("usage") or {}).items() if value}
        read = usage.get("cache_read_input_tokens", 0)
        written = usage.get("cache_creation_input_tokens", 0)
        counted = {
            "prompt_tokens": usage.get("input_tokens", 0) + read + written,
            "completion_tokens": usage.get("output_tokens", 0),
            "prompt_tokens_details": {
                "cached_tokens": read,
                "cache_write_tokens": written,
                "cache_write_tokens_details": usage.get("cache_creation"),
            },
        }
        self._take(chunk({}, stop_reason and ENDINGS.get(stop_reason, "stop")) | {"usage": counted})
