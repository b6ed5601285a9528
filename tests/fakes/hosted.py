"""Strict stand-ins for hosted search, speech and pictures, all on one loopback server.

Where a maker's SDK is installed, its own types judge what is asked and build what is answered.
"""

import base64
import functools
import io
import math
import struct
from typing import get_type_hints

import soundfile
from aiohttp import web
from aiohttp.test_utils import TestServer
from PIL import Image
from pydantic import TypeAdapter, ValidationError

from tests.fakes.model_server import Invalid, require

KEY = "fake-hosted-key-51d0c7"
SUMMARY = "High tide is at noon."
RATE = 24_000
SAMPLES = b"".join(struct.pack("<h", int(8000 * math.sin(n / 9))) for n in range(RATE))
"""One second of a tone."""


def conform(given, kind):
    """To one of an SDK's `TypedDict`s."""
    unknown = given.keys() - get_type_hints(kind).keys()
    require(not unknown, f"Unknown parameter: {unknown}")
    try:
        TypeAdapter(kind).validate_python(given)
    except ValidationError as error:
        raise Invalid(str(error)) from None


def encoded(container, codec):
    samples = [value / 32768 for (value,) in struct.iter_unpack("<h", SAMPLES)]
    soundfile.write(made := io.BytesIO(), samples, RATE, format=container, subtype=codec)
    return made.getvalue()


@functools.cache
def png():
    Image.new("RGB", (16, 16), "teal").save(made := io.BytesIO(), "PNG")
    return made.getvalue()


def base64_of(data):
    return base64.b64encode(data).decode()


class FakeHosted:
    def __init__(self):
        self.found = "https://tides.example/today"
        self.asked = []
        self.status = 200
        self.searches = True
        """False has a provider's model answer from memory."""
        self.violations = []

    async def __aenter__(self):
        app = web.Application(middlewares=[self._judge])
        app.add_routes(
            [
                web.get("/search", self._searxng),
                web.post("/search", self._tavily),
                web.get("/res/v1/web/search", self._brave),
                web.post("/v1/responses", self._openai_search),
                web.post("/v1/messages", self._anthropic_search),
                web.post("/v1beta/models/{model}:generateContent", self._gemini),
                web.post("/v1/audio/speech", self._speech),
                web.get("/v1/realtime", self._realtime),
                web.post("/v1/images/generations", self._picture),
            ]
        )
        self._server = TestServer(app)
        await self._server.start_server()
        self.url = f"http://127.0.0.1:{self._server.port}"
        return self

    async def __aexit__(self, *_):
        await self._server.close()
        assert self.violations == []

    def settings(self, model, **more):
        path = {"openai": "/v1", "anthropic": "", "gemini": "/v1beta"}[model.partition("/")[0]]
        return {"model": model, "api_base": self.url + path, "api_key": KEY} | more

    @web.middleware
    async def _judge(self, request, handler):
        self.asked.append(await request.json() if request.can_read_body else dict(request.query))
        if self.status != 200:
            return web.json_response({"error": {"message": "Refused."}}, status=self.status)
        try:
            return await handler(request)
        except Invalid as error:
            self.violations.append(str(error))
            return web.json_response({"error": {"message": str(error)}}, status=400)

    def _body(self, request, header="Authorization", key=f"Bearer {KEY}"):
        require(request.headers.get(header) == key, f"{header} is wrong")
        return self.asked[-1]

    async def _searxng(self, request):
        require(request.query["format"] == "json", "it would answer with a page")
        require("!!" not in request.query["q"], "it would redirect to another site")
        result = {"url": self.found, "title": "Tides", "content": SUMMARY, "engine": "local"}
        return web.json_response({"results": [result], "unresponsive_engines": []})

    async def _brave(self, request):
        asked = self._body(request, "X-Subscription-Token", KEY)
        require(len(asked["q"]) <= 400 and len(asked["q"].split()) <= 50, "q is too long")
        require(1 <= int(asked["count"]) <= 20, "count is out of range")
        result = {"url": self.found, "title": "Tides", "description": SUMMARY}
        return web.json_response({"type": "search", "web": {"results": [result]}})

    async def _tavily(self, request):
        asked = self._body(request)
        require(len(asked["query"]) <= 400 and asked["max_results"] <= 20, "out of range")
        result = {"url": self.found, "title": "Tides", "content": SUMMARY, "score": 0.9}
        return web.json_response({"query": asked["query"], "results": [result]})

    async def _openai_search(self, request):
        from openai.types import responses
        from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

        asked = self._body(request)
        require(asked.keys() <= get_type_hints(ResponseCreateParamsNonStreaming).keys(), "unknown")
        conform(asked["tools"][0], responses.WebSearchToolParam)
        action = {"type": "search", "sources": [{"type": "url", "url": self.found}]}
        search = responses.ResponseFunctionWebSearch(
            id="ws_1", type="web_search_call", status="completed", action=action
        )
        cited = {"type": "url_citation", "url": self.found, "title": "Tides"}
        notes = [cited | {"start_index": 0, "end_index": 4}] * self.searches
        text = {"type": "output_text", "text": SUMMARY, "annotations": notes}
        message = responses.ResponseOutputMessage(
            id="msg_1", type="message", role="assistant", status="completed", content=[text]
        )
        output = [each.model_dump() for each in [search] * self.searches + [message]]
        usage = {"input_tokens": 8000, "output_tokens": 100}
        return web.json_response({"status": "completed", "output": output, "usage": usage})

    async def _anthropic_search(self, request):
        from anthropic import types

        asked = self._body(request, "x-api-key", KEY)
        require(asked.keys() == {"model", "max_tokens", "messages", "tools"}, "unknown or missing")
        conform(asked["tools"][0], types.WebSearchTool20250305Param)
        page = {"url": self.found, "title": "Tides"}
        results = [page | {"type": "web_search_result", "encrypted_content": "x"}]
        failure = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
        cited = {"type": "web_search_result_location", "cited_text": "Noon", "encrypted_index": "x"}
        blocks = [
            types.WebSearchToolResultBlock(
                type="web_search_tool_result",
                tool_use_id="srvtoolu_1",
                content=results if self.searches else failure,
            ),
            types.TextBlock(type="text", text=SUMMARY, citations=[page | cited] * self.searches),
        ]
        used = types.ServerToolUsage(web_search_requests=self.searches, web_fetch_requests=0)
        usage = types.Usage(input_tokens=8000, output_tokens=100, server_tool_use=used)
        content = [block.model_dump() for block in blocks]
        return web.json_response({"content": content, "usage": usage.model_dump()})

    async def _gemini(self, request):
        asked, more = self._body(request, "x-goog-api-key", KEY), {}
        config = asked.get("generationConfig", {})
        kinds = config.get("responseModalities") or config.get("response_modalities") or ()
        if "AUDIO" in kinds:
            require("Kore" in str(config["speechConfig"]), "no such voice")
            sound = {"mimeType": f"audio/L16;codec=pcm;rate={RATE}", "data": base64_of(SAMPLES)}
            part = {"inlineData": sound}
        elif "IMAGE" in kinds:
            part = {"inlineData": {"mimeType": "image/png", "data": base64_of(png())}}
        else:
            require(asked["tools"] == [{"googleSearch": {}}], "no search tool")
            part, chunk = {"text": SUMMARY}, {"web": {"uri": self.found, "title": "Tides"}}
            grounds = {"webSearchQueries": ["tides"], "groundingChunks": [chunk]}
            more = {"groundingMetadata": grounds} if self.searches else {}
        answer = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"} | more
        usage = {"promptTokenCount": 8000, "candidatesTokenCount": 100, "totalTokenCount": 8100}
        return web.json_response({"candidates": [answer], "usageMetadata": usage})

    async def _speech(self, request):
        from openai.types.audio import SpeechCreateParams

        conform(asked := self._body(request), SpeechCreateParams)
        require(len(asked["input"]) <= 4096, "input is too long")
        codecs = {"opus": ("OGG", "OPUS"), "mp3": ("MP3", "MPEG_LAYER_III")}
        return web.Response(body=encoded(*codecs[asked.get("response_format", "mp3")]))

    async def _realtime(self, request):
        from openai.types import realtime

        require("realtime" in self._body(request)["model"], "not a realtime model")
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.send_json({"type": "session.created"})
        self.asked.append(event := await socket.receive_json())
        conform(event, realtime.ResponseCreateEventParam)
        conform(event["response"], realtime.RealtimeResponseCreateParamsParam)
        for half in (SAMPLES[:RATE], SAMPLES[RATE:]):
            delta = {"type": "response.output_audio.delta", "delta": base64_of(half)}
            await socket.send_json(delta)
        usage = {"input_tokens": 100, "output_tokens": 1000}
        done = realtime.RealtimeResponse(status="completed", usage=usage)
        await socket.send_json({"type": "response.done", "response": done.model_dump()})
        await socket.receive()
        return socket

    async def _picture(self, request):
        from openai.types import ImagesResponse
        from openai.types.image_generate_params import ImageGenerateParamsNonStreaming

        conform(self._body(request), ImageGenerateParamsNonStreaming)
        usage = {"input_tokens": 100, "output_tokens": 1000, "total_tokens": 1100}
        usage["input_tokens_details"] = {"image_tokens": 0, "text_tokens": 100}
        answer = ImagesResponse(created=1, data=[{"b64_json": base64_of(png())}], usage=usage)
        return web.json_response(answer.model_dump())
