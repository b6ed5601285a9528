"""A strict stand-in for Gemini's generateContent API."""

from aiohttp import web

from tests.fakes.model_server import Failure, ModelServer, require

OPTIONS = {"contents", "system_instruction", "tools", "toolConfig", "generationConfig"}
SIGNATURE = "c2lnbmVkIGJ5IGdlbWluaQ=="
UNSIGNED = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="
"""What Google accepts on a call that another model made."""


class FakeGemini(ModelServer):
    default_model = "gemini/gemini-3.5-flash"
    base_path = "/v1beta"

    def routes(self):
        return [web.post("/v1beta/models/{model}:{method}", self.chat)]

    def check_key(self, request):
        if request.headers.get("x-goog-api-key", request.query.get("key")) != self.api_key:
            return self.refuse(Failure(400, "API key not valid. Please pass a valid API key."))
        return None

    def wants_stream(self, request, body):
        return request.match_info["method"] == "streamGenerateContent"

    def last_user_text(self, body):
        return body["contents"][-1]["parts"][0].get("text", "")

    def error_body(self, failure):
        status = "RESOURCE_EXHAUSTED" if failure.status == 429 else "INVALID_ARGUMENT"
        return {"error": {"code": failure.status, "message": failure.message, "status": status}}

    def validate(self, body):
        require(not body.keys() - OPTIONS, f"Unknown names: {body.keys() - OPTIONS}")
        awaited, last_role = [], None
        for turn in body["contents"]:
            parts, role = turn["parts"], turn.get("role", "user")
            require(role in ("user", "model") and parts, "contents.parts must not be empty")
            answers = [p["function_response"]["name"] for p in parts if "function_response" in p]
            require(answers == awaited, "function responses must match the calls before them")
            calls = [part for part in parts if "function_call" in part]
            if calls:
                require(last_role == "user", "a function call must come after a user turn")
                signed = calls[0].get("thoughtSignature") in (SIGNATURE, UNSIGNED)
                require(signed, "Function call is missing a thought_signature")
            awaited, last_role = [part["function_call"]["name"] for part in calls], role
        require(last_role == "user", "requests must end with a user turn")

    def whole(self, reply, body):
        text = [{"text": reply.text}] if reply.text else []
        return _last(reply, text + _calls(reply))

    def events(self, reply, body):
        for word in reply.words:
            yield {"candidates": [_candidate([{"text": word}])]}
        if reply.calls:
            yield {"candidates": [_candidate(_calls(reply))]}
        yield _last(reply, [{"text": ""}])


def _calls(reply):
    parts = [{"functionCall": {"name": name, "args": given}} for name, given in reply.calls]
    return [part | {"thoughtSignature": SIGNATURE} for part in parts[:1]] + parts[1:]


def _candidate(parts):
    return {"index": 0, "content": {"role": "model", "parts": parts}}


def _last(reply, parts):
    finish = "MAX_TOKENS" if reply.cut else reply.finish or "STOP"
    prompt, completion, cached = reply.usage
    return {
        "candidates": [_candidate(parts) | {"finishReason": finish}],
        "usageMetadata": {
            "promptTokenCount": prompt,
            "candidatesTokenCount": completion,
            "cachedContentTokenCount": cached,
            "totalTokenCount": prompt + completion,
        },
    }
