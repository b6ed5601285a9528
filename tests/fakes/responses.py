"""A strict stand-in for OpenAI itself: the Responses API, with Chat Completions beside it."""

import json
import secrets
import zlib
from collections import Counter

from aiohttp import web

from tests.fakes.model import FakeModel, check_gpt
from tests.fakes.model_server import check_tools, require, version

OPTIONS = {
    *("model", "input", "instructions", "tools", "tool_choice", "stream", "store", "include"),
    *("temperature", "max_output_tokens", "reasoning", "text", "service_tier"),
    *("prompt_cache_key", "prompt_cache_options"),
}
INPUT_PARTS = {"input_text", "input_image"}
ITEM_KEYS = {
    "message": {"type", "id", "role", "content", "status", "phase"},
    "reasoning": {"type", "id", "summary", "content", "encrypted_content"},
    "function_call": {"type", "id", "call_id", "name", "arguments", "status"},
    "function_call_output": {"type", "call_id", "output"},
}


def breakpoints_of(body):
    parts = (p for i in body["input"] if isinstance(i.get("content"), list) for p in i["content"])
    return [part["prompt_cache_breakpoint"] for part in parts if "prompt_cache_breakpoint" in part]


def _validate_caching(body):
    marks, options = breakpoints_of(body), body.get("prompt_cache_options", {})
    if version(body["model"]) < (5, 6):
        require(not marks, "prompt_cache_breakpoint is not supported on this model")
        require(not options, "prompt_cache_options is not supported on this model")
    require(len(marks) <= 4, "At most 4 of prompt_cache_breakpoint")
    for mark in marks:
        require(mark.keys() <= {"mode", "ttl"}, "Unknown parameter in prompt_cache_breakpoint")
        require(mark.get("mode") == "explicit", "prompt_cache_breakpoint.mode must be explicit")
    known = {"mode", "ttl", "prewarm", "comparison_response_id"}
    require(options.keys() <= known, "Unknown parameter in prompt_cache_options")
    require(options.get("mode") in (None, "implicit", "explicit"), "Invalid prompt_cache_options")
    for each in (*marks, options):
        require(each.get("ttl", "30m") in ("30m", "12h"), "Invalid 'ttl': must be 30m or 12h")


class FakeResponses(FakeModel):
    default_model = "openai/gpt-6.2-sol"

    def __init__(self):
        super().__init__()
        self.reasoning = Counter()
        """Earlier reasoning that came back, as "kept"."""
        self.organization = "org-1"
        """Reasoning can be decrypted only for the one that it was encrypted for."""
        self._follows = {}

    def settings(self, model=None, **more):
        return super().settings(model, **{"api": "responses"} | more)

    def routes(self):
        return [*super().routes(), web.post("/v1/responses", self.chat)]

    def last_user_text(self, body):
        if "input" not in body:
            return super().last_user_text(body)
        asked = [item for item in body["input"] if item.get("role") == "user"]
        return asked[-1]["content"][0].get("text", "")

    def validate_headers(self, request, body):
        needed = "input" if request.path == "/v1/responses" else "messages"
        require(needed in body, f"Missing required parameter: '{needed}'.")

    def validate(self, body):
        if "input" not in body:
            return super().validate(body)
        require(not body.keys() - OPTIONS, f"Unknown parameter: {body.keys() - OPTIONS}")
        require(body.get("store") is False, "This organization has Zero Data Retention.")
        require(body.get("max_output_tokens", 16) >= 16, "Invalid 'max_output_tokens': below 16")
        check_tools(body.get("tools", []))
        for tool in body.get("tools", []):
            require(tool.get("strict") is False, "Strict mode makes every property required.")
        check_gpt(body["model"], body.get("reasoning", {}).get("effort"), body)
        if (0, 0) < version(body["model"]) < (5, 0):
            require("include" not in body, "Encrypted content is not supported with this model.")
            require("reasoning" not in body, "Unsupported parameter: 'reasoning.effort'")
        _validate_caching(body)
        return self._validate_items(body["input"])

    def _validate_items(self, items):
        asked, answered = [], []
        for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
            kind = item.get("type", "message")
            require(not item.keys() - ITEM_KEYS[kind], f"Unknown parameter in a {kind}: {item}")
            if needed := self._follows.get(item.get("id")):
                said = f"Item '{item['id']}' was provided without its required item '{needed}'."
                require(before.get("id") == needed, said)
            if kind == "reasoning":
                self._validate_reasoning(item, after)
            elif kind == "function_call":
                require(item["call_id"] not in asked, "Duplicate item found.")
                asked.append(item["call_id"])
            elif kind == "function_call_output":
                require(item["call_id"] in asked, "No tool call found for function call output.")
                answered.append(item["call_id"])
            elif not isinstance(item["content"], str):
                kinds = {"output_text"} if item["role"] == "assistant" else INPUT_PARTS
                require({part["type"] for part in item["content"]} <= kinds, "Invalid content type")
        require(sorted(asked) == sorted(answered), "No tool output found for function call.")

    def _validate_reasoning(self, item, after):
        name = item["id"]
        require("summary" in item, "Missing required parameter: 'summary'.")
        require(item.get("encrypted_content"), f"Item with id '{name}' not found: store is false.")
        is_ours = item["encrypted_content"] == self._sealed(name)
        require(is_ours, f"The encrypted content for item {name} could not be verified.")
        is_followed = self._follows.get(after.get("id")) == name
        require(is_followed, f"Item '{name}' was provided without its required following item.")
        self.reasoning["kept"] += 1

    def whole(self, reply, body):
        if "input" not in body:
            return super().whole(reply, body)
        prompt, completion, cached = reply.usage
        details = {"cached_tokens": cached, "cache_write_tokens": reply.cache_writes}
        if reply.long_writes is not None:
            details["cache_write_tokens_details"] = {
                "ttl_30m_tokens": reply.cache_writes - reply.long_writes,
                "ttl_12h_tokens": reply.long_writes,
            }
        return {
            "id": "resp_fake",
            "object": "response",
            "model": body["model"],
            "status": "incomplete" if reply.cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if reply.cut else None,
            "error": None,
            "output": self._output(reply, body),
            "usage": {
                "input_tokens": prompt,
                "input_tokens_details": details,
                "output_tokens": completion,
                "total_tokens": prompt + completion,
            },
        }

    def events(self, reply, body):
        if "input" not in body:
            yield from super().events(reply, body)
            return
        whole = self.whole(reply, body)
        begun = whole | {"status": "in_progress", "output": [], "usage": None}
        yield {"type": "response.created", "response": begun}
        for index, item in enumerate(whole["output"]):
            at = {"output_index": index}
            empty, kind, pieces = _in_pieces(item, reply)
            yield {"type": "response.output_item.added", "item": item | empty} | at
            for piece in pieces:
                yield {"type": f"response.{kind}.delta", "item_id": item["id"], "delta": piece} | at
            yield {"type": "response.output_item.done", "item": item} | at
        yield {"type": f"response.{whole['status']}", "response": whole}

    def _sealed(self, item_id):
        return f"sealed-{zlib.crc32(f'{self.organization} {item_id}'.encode())}"

    def _output(self, reply, body):
        items = []
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            phase = "commentary" if reply.calls else "final_answer"
            item = {"type": "message", "role": "assistant", "content": content, "phase": phase}
            items.append(item | {"id": _new_id("msg"), "status": "completed"})
        for name, given in reply.calls:
            arguments = given if isinstance(given, str) else json.dumps(given)
            item = {"type": "function_call", "name": name, "arguments": arguments}
            items.append(item | {"id": _new_id("fc"), "call_id": _new_id("call")})
        if not reply.thinking:
            return items
        thought = {"type": "reasoning", "id": _new_id("rs"), "summary": []}
        if "reasoning.encrypted_content" in body.get("include", ()):
            thought["encrypted_content"] = self._sealed(thought["id"])
        self._follows |= {item["id"]: thought["id"] for item in items[:1]}
        return [thought, *items]


def _new_id(prefix):
    return f"{prefix}_{secrets.token_hex(12)}"


def _in_pieces(item, reply):
    if item["type"] == "message":
        return {"content": []}, "output_text", reply.words
    if item["type"] == "reasoning":
        return {"encrypted_content": "not yet whole"}, "", []
    text = item["arguments"]
    return {"arguments": ""}, "function_call_arguments", [text[:5], text[5:]]
