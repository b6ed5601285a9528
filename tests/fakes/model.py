"""A strict stand-in for an OpenAI-compatible provider. `ModelServer` has the scripting methods."""

import base64
import json
import re
import secrets
import struct
import zlib

from aiohttp import web

from tests.fakes.model_server import (
    Failure,
    ModelServer,
    Reply,
    call,
    check_tools,
    require,
    version,
)

__all__ = ["Failure", "FakeModel", "Reply", "call", "last_user_text", "text_of"]

OPTIONS = {
    *("model", "messages", "tools", "tool_choice", "stream", "stream_options"),
    *("temperature", "max_tokens", "max_completion_tokens", "response_format"),
    "reasoning_effort",
}
MESSAGE_KEYS = {"role", "content", "name", "tool_calls", "tool_call_id", "reasoning_content"}
NEEDS_RESPONSES = (
    "Function tools with reasoning_effort are not supported for this model in "
    "/v1/chat/completions. Use /v1/responses, or set reasoning_effort to 'none'."
)


def check_gpt(model, effort, body):
    """From 5.6 on, GPT reasons unless told not to, and then takes no temperature."""
    reasons = effort != "none" if version(model) >= (5, 6) else effort not in (None, "none")
    if version(model) >= (5, 0) and reasons:
        require("temperature" not in body, "Unsupported parameter: 'temperature'")
    if version(model) >= (6, 2):
        require(effort != "none", "Unsupported value: 'reasoning.effort' does not support 'none'")


def text_of(message):
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if part["type"] == "text")


def last_user_text(body):
    """What the user last wrote, without the notes that the agent adds for one call."""
    texts = (text_of(m) for m in reversed(body["messages"]) if m["role"] == "user")
    own = (re.sub(r"\s*<context>\n.*</context>\s*", "", text, flags=re.S) for text in texts)
    return next(filter(None, own), "")


def last_result(body):
    """The tool's result that the model is to go on from, or None.

    Any number of notes may follow it: the time is told again whenever a minute has begun.
    """
    last = next(m for m in reversed(body["messages"]) if not text_of(m).startswith("<context>"))
    return text_of(last) if last["role"] == "tool" else None


def embedding(text, size=64):
    """Texts that share words get vectors that point the same way."""
    vector = [0.0] * size
    for word in re.findall(r"\w+", text.lower()) or [""]:
        vector[zlib.crc32(word.encode()) % size] += 1
    length = sum(value * value for value in vector) ** 0.5
    return [value / length for value in vector]


class FakeModel(ModelServer):
    default_model = "openai/fake-model"
    base_path = "/v1"
    last_user_text = staticmethod(last_user_text)

    def __init__(self):
        super().__init__()
        self.embedded = []
        """The texts of each embedding request."""
        self.recordings = []
        """The file name and bytes of each transcription request."""
        self.transcript = "This is what the recording says."

    def routes(self):
        return [
            web.post("/v1/chat/completions", self.chat),
            web.post("/v1/embeddings", self._embed),
            web.post("/v1/audio/transcriptions", self._transcribe),
        ]

    def key_of(self, request):
        return request.headers.get("Authorization", "").removeprefix("Bearer ")

    def error_body(self, failure):
        return {"error": {"message": failure.message, "type": "error", "code": failure.code}}

    def validate(self, body):
        require(not body.keys() - OPTIONS, f"Unrecognized arguments: {body.keys() - OPTIONS}")
        require(body.get("model") and body.get("messages"), "model and messages are required")
        require(body.get("tools") != [], "[] is too short - 'tools'")
        require(body.get("stream") or "stream_options" not in body, "only allowed when streaming")
        require(body.get("tools") or "tool_choice" not in body, "'tool_choice' needs 'tools'")
        check_tools([tool["function"] for tool in body.get("tools", [])])
        check_gpt(body["model"], body.get("reasoning_effort"), body)
        if version(body["model"]) >= (5, 6) and body.get("tools"):
            require(body.get("reasoning_effort") == "none", NEEDS_RESPONSES)
        if version(body["model"]) >= (5, 0):
            require("max_tokens" not in body, "Use 'max_completion_tokens' instead.")
        awaited, seen = set(), set()
        for message in body["messages"]:
            _validate_message(message)
            if message["role"] == "tool":
                require(message.get("tool_call_id") in awaited, "a tool message answers no call")
                awaited.remove(message["tool_call_id"])
                continue
            require(not awaited, f"these tool calls have no response: {awaited}")
            for made in message.get("tool_calls", []):
                require(0 < len(made["id"]) <= 40 and made["id"] not in seen, "bad tool call id")
                awaited.add(made["id"])
                seen.add(made["id"])
        require(not awaited, f"these tool calls have no response: {awaited}")

    def whole(self, reply, body):
        message = {"role": "assistant", "content": reply.text or None}
        if reply.calls:
            message["tool_calls"] = _tool_calls(reply)
        if reply.thinking:
            message["reasoning_content"] = reply.thinking
        choice = {"index": 0, "message": message, "finish_reason": _finish(reply)}
        return _head(body, "chat.completion") | {"choices": [choice]} | _usage(reply)

    def events(self, reply, body):
        head = _head(body, "chat.completion.chunk")
        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{"reasoning_content": reply.thinking}] if reply.thinking else []
        deltas += [{"content": word} for word in reply.words]
        for index, made in enumerate(_tool_calls(reply)):
            text, made["function"]["arguments"] = made["function"]["arguments"], ""
            pieces = [made, *({"function": {"arguments": half}} for half in (text[:5], text[5:]))]
            deltas += [{"tool_calls": [piece | {"index": index}]} for piece in pieces]
        for delta in deltas:
            yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": _finish(reply)}]}
        if reply.usage and body.get("stream_options", {}).get("include_usage"):
            yield head | {"choices": []} | _usage(reply)
        yield "[DONE]"

    async def _embed(self, request):
        body = await request.json()
        if refusal := self.check_key(request):
            return refusal
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        if not (0 < len(texts) <= 2048 and all(texts)):
            return self.refuse(Failure(400, "'$.input' is invalid"))
        self.embedded.append(texts)
        vectors = [embedding(text) for text in texts]
        if body.get("encoding_format") == "base64":
            vectors = [base64.b64encode(struct.pack(f"<{len(v)}f", *v)).decode() for v in vectors]
        data = [{"object": "embedding", "index": i, "embedding": v} for i, v in enumerate(vectors)]
        tokens = sum(len(text.split()) for text in texts)
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return web.json_response(
            {"object": "list", "model": body["model"], "data": data, "usage": usage}
        )

    async def _transcribe(self, request):
        form = await request.post()
        if refusal := self.check_key(request):
            return refusal
        with form["file"].file as file:
            name, audio = form["file"].filename, file.read()
        if not (audio and re.search(r"\.(flac|m4a|mp3|mp4|mpeg|mpga|oga|ogg|wav|webm)$", name)):
            return self.refuse(Failure(400, "Invalid file format."))
        self.recordings.append((name, audio))
        usage = {"type": "duration", "seconds": 30}
        return web.json_response({"text": self.transcript, "usage": usage})


def _validate_message(message):
    role, content = message.get("role"), message.get("content")
    require(role in ("system", "user", "assistant", "tool"), f"invalid role: {role}")
    require(not message.keys() - MESSAGE_KEYS, f"unknown keys: {message.keys() - MESSAGE_KEYS}")
    require(content or message.get("tool_calls"), f"a {role} message has no content")
    require(message.get("tool_calls") != [], "[] is too short - 'tool_calls'")
    if isinstance(content, list) and role != "user":
        require(all(part["type"] == "text" for part in content), "only a user may send images")


def _head(body, kind):
    return {"id": "chatcmpl-fake", "object": kind, "created": 1, "model": body["model"]}


def _finish(reply):
    if reply.cut:
        return "length"
    return reply.finish or ("tool_calls" if reply.calls else "stop")


def _tool_calls(reply):
    return [
        {
            "id": f"call_{secrets.token_hex(8)}",
            "type": "function",
            "function": {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)},
        }
        for name, a in reply.calls
    ]


def _usage(reply):
    if not reply.usage:
        return {}
    prompt, completion, cached = reply.usage
    return {
        "usage": {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "prompt_tokens_details": {"cached_tokens": cached},
        }
    }
