"""A strict stand-in for Anthropic's Messages API."""

import hashlib
import json
import re
import secrets
from collections import Counter
from itertools import chain

from aiohttp import web

from tests.fakes.model_server import ModelServer, check_tools, require, subschemas, version

OPTIONS = {
    *("model", "messages", "system", "max_tokens", "stream", "tools", "tool_choice"),
    *("temperature", "thinking", "output_config", "metadata", "service_tier"),
}
ERRORS = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
BINDING_BETA = "thinking-binding-controls-2026-08-01"
STALE = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def signature(thinking, body, at):
    """From 5.5 on, thinking is bound to all that came before message `at`, bar cache marks."""

    def bare(blocks):
        said = (block for block in blocks_of(blocks) if block.get("type") != "thinking")
        return [{key: block[key] for key in block.keys() - {"cache_control"}} for block in said]

    earlier = [(m["role"], block) for m in body["messages"][:at] for block in bare(m["content"])]
    prefix = [bare(body.get("system")), bare(body.get("tools")), earlier]
    signed = [thinking, prefix if version(body["model"]) >= (5, 5) else None]
    return f"signed-{hashlib.sha256(json.dumps(signed, sort_keys=True).encode()).hexdigest()}"


class FakeAnthropic(ModelServer):
    default_model = "anthropic/claude-sonnet-5-5"

    def __init__(self):
        super().__init__()
        self.reasoning = Counter()
        """Earlier thinking that came back: "kept", or "dropped" because its prefix had changed."""

    def routes(self):
        return [web.post("/v1/messages", self.chat)]

    def key_of(self, request):
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        return request.headers.get("x-api-key") or bearer

    def last_user_text(self, body):
        blocks = blocks_of(body["messages"][-1]["content"])
        return next((block["text"] for block in blocks if "text" in block), "")

    def error_body(self, failure):
        kind = ERRORS.get(failure.status, "invalid_request_error")
        error = {"type": kind, "message": failure.message}
        details = {"details": {"error_code": failure.code}} if failure.code else {}
        return {"type": "error", "error": error | details}

    def validate_headers(self, request, body):
        require(request.headers.get("anthropic-version"), "anthropic-version: header is required")
        if "block_binding" in body.get("thinking", {}):
            has_beta = BINDING_BETA in request.headers.get("anthropic-beta", "").split(",")
            require(has_beta, "thinking.adaptive.block_binding: Extra inputs are not permitted")

    def validate(self, body):
        require(not body.keys() - OPTIONS, f"Extra inputs: {body.keys() - OPTIONS}")
        require(body.get("max_tokens"), "max_tokens: Field required")
        _validate_marks(body)
        check_tools(body.get("tools", []), "input_schema", most=10_000)
        _validate_controls(body)
        require(body["messages"][-1]["role"] == "user", "must end with a user message")
        awaited, seen = [], set()
        for message in body["messages"]:
            blocks = blocks_of(message["content"])
            require(message["role"] in ("user", "assistant") and blocks, "bad or empty message")
            results = [block.get("tool_use_id") for block in blocks]
            require(
                set(results[: len(awaited)]) == set(awaited) and not any(results[len(awaited) :]),
                "each tool_use needs its tool_result at the start of the next message",
            )
            awaited = [block["id"] for block in blocks if block["type"] == "tool_use"]
            require(len(seen | set(awaited)) == len(seen) + len(awaited), "ids must be unique")
            seen.update(awaited)
            for block in blocks:
                _validate_block(block)
            require(blocks[-1]["type"] != "thinking", "The final block cannot be `thinking`")
        self._check_thinking(body)

    def _check_thinking(self, body):
        binding = body.get("thinking", {}).get("block_binding", {})
        may_drop = binding.get("prefix_mismatch_behavior") == "drop_block"
        for at, message in enumerate(body["messages"]):
            for block in blocks_of(message["content"]):
                if block["type"] == "thinking":
                    is_valid = block["signature"] == signature(block["thinking"], body, at)
                    require(is_valid or may_drop, STALE)
                    self.reasoning["kept" if is_valid else "dropped"] += 1

    def whole(self, reply, body):
        return _message(reply, body) | {
            "content": _blocks(reply, body),
            "stop_reason": _stop(reply),
        }

    def events(self, reply, body):
        start = _message(reply, body)
        start["usage"]["output_tokens"] = 1
        yield {"type": "message_start", "message": start}
        for index, block in enumerate(_blocks(reply, body)):
            empty, deltas = _in_pieces(block, reply)
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        usage = {"output_tokens": reply.usage[1]}
        yield {"type": "message_delta", "delta": {"stop_reason": _stop(reply)}, "usage": usage}
        yield {"type": "message_stop"}


def _validate_controls(body):
    thinking, output = body.get("thinking", {}), body.get("output_config", {})
    mode, made = thinking.get("type"), version(body["model"])
    is_forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
    require(body.get("tools") or "tool_choice" not in body, "tool_choice needs tools")
    if mode in ("adaptive", "enabled") or made >= (4, 7):
        require("temperature" not in body, "`temperature` is not supported for this request")
    else:
        require(body.get("temperature", 0) <= 1, "temperature: range: 0..1")
    if mode not in ("adaptive", "enabled"):
        require("block_binding" not in thinking, "block_binding: Extra inputs are not permitted")
    if mode == "enabled":
        require(1024 <= thinking["budget_tokens"] < body["max_tokens"], "invalid budget_tokens")
        require(not is_forced, "Thinking may not be enabled when tool_choice forces tool use.")
    if made >= (5, 5):
        require(mode not in ("enabled", "disabled"), f'"thinking.type.{mode}" is not supported')
        require(not is_forced, 'tool_choice: type "any" is not supported for this model')
    if (0, 0) < made < (4, 6):
        require(mode != "adaptive", "adaptive thinking is not supported on this model")
        require("effort" not in output, "This model does not support the effort parameter.")
    require(output.get("effort", "low") in ("low", "medium", "high", "xhigh", "max"), "bad effort")
    for part in subschemas(output.get("format", {}).get("schema")):
        is_closed = part.get("type") != "object" or part.get("additionalProperties") is False
        require(is_closed, "output_config.format.schema: 'additionalProperties' must be false")
        require(not part.keys() & {"minimum", "maxLength"}, "output_config.format.schema: limits")


def _validate_block(block):
    match block["type"]:
        case "text":
            require(block["text"].strip(), "text content blocks must be non-empty")
        case "thinking":
            require(block.keys() == {"type", "thinking", "signature"}, "thinking: Extra inputs")
        case "tool_use":
            require(re.fullmatch(r"[\w-]+", block["id"]), "tool_use.id: does not match pattern")
            require(isinstance(block["input"], dict), "tool_use.input: should be a dictionary")


def marks_of(body):
    said = (blocks_of(message["content"]) for message in body["messages"])
    blocks = chain(body.get("tools", []), blocks_of(body.get("system") or []), *said)
    return [block["cache_control"] for block in blocks if "cache_control" in block]


def _validate_marks(body):
    require(json.dumps(body).count('"cache_control"') <= 4, "At most 4 blocks may be marked")
    for mark in marks_of(body):
        require(mark.get("type") == "ephemeral", "cache_control.type: Input should be 'ephemeral'")
        require(mark.keys() <= {"type", "ttl"}, "cache_control: Extra inputs are not permitted")
    ttls = [mark.get("ttl", "5m") for mark in marks_of(body)]
    require({*ttls} <= {"5m", "1h"}, "cache_control.ephemeral.ttl: Input should be '5m' or '1h'")
    require(ttls == sorted(ttls), "a 1h cache_control block must not come after a 5m one")


def _message(reply, body):
    prompt, completion, cached = reply.usage
    usage = {
        "input_tokens": prompt - cached - reply.cache_writes,
        "output_tokens": completion,
        "cache_read_input_tokens": cached,
        "cache_creation_input_tokens": reply.cache_writes,
    }
    if reply.long_writes is not None:
        usage["cache_creation"] = {
            "ephemeral_5m_input_tokens": reply.cache_writes - reply.long_writes,
            "ephemeral_1h_input_tokens": reply.long_writes,
        }
    head = {"id": "msg_fake", "type": "message", "role": "assistant", "model": body["model"]}
    return head | {"content": [], "stop_reason": None, "usage": usage}


def _stop(reply):
    if reply.cut:
        return "max_tokens"
    return reply.finish or ("tool_use" if reply.calls else "end_turn")


def _blocks(reply, body):
    blocks = []
    if thought := reply.thinking:
        signed = signature(thought, body, len(body["messages"]))
        blocks.append({"type": "thinking", "thinking": thought, "signature": signed})
    if reply.text:
        blocks.append({"type": "text", "text": reply.text})
    return blocks + [
        {"type": "tool_use", "id": f"toolu_{secrets.token_hex(8)}", "name": name, "input": given}
        for name, given in reply.calls
    ]


def _in_pieces(block, reply):
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": word} for word in reply.words]
    if block["type"] == "thinking":
        text = block["thinking"]
        deltas = [{"type": "thinking_delta", "thinking": half} for half in (text[:5], text[5:])]
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
        return {"thinking": "", "signature": ""}, deltas
    given = block["input"] or ""
    text = given if isinstance(given, str) else json.dumps(given)
    pieces = ("", text[:5], text[5:])
    return {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in pieces]
