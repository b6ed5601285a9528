"""What every fake provider shares: a loopback server that follows a script."""

import asyncio
import inspect
import json
import re
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web


class Invalid(Exception):
    """A request that the real API answers with 400."""


def require(condition, complaint):
    if not condition:
        raise Invalid(complaint)


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    """Pairs of a tool's name and its arguments: a dict, or raw text."""
    pause: float = 0
    """Seconds between streamed chunks."""
    break_after: int | None = None
    """End the stream after this many chunks: by dropping the connection, unless `politely`."""
    politely: bool = False
    usage: tuple | None = (100, 20, 0)
    """Tokens in, out and cached."""
    cache_writes: int = 0
    long_writes: int | None = 0
    """The part of those that went to the longer cache. None is not reported."""
    finish: str | None = None
    thinking: str = ""
    cut: bool = False
    """Stop at the output limit, in the provider's own words."""

    @property
    def words(self):
        return re.findall(r"\S+\s*|\s+", self.text)


@dataclass
class Failure:
    status: int
    message: str = "The fake provider failed, as it was told to."
    retry_after: float | str | None = None
    code: str | None = None


@dataclass(frozen=True)
class SideCall:
    """A call that the agent makes for itself, at a moment that a test does not choose."""

    mark: str
    """Words of its instructions."""
    nothing: str
    """The answer that finds nothing."""

    def made(self, body):
        first = body.get("messages", [])[:1]
        return self.mark in str(body.get("system") or body.get("instructions") or first)


LEARNING = SideCall("what will still matter in later chats", '{"memories": []}')
CONSTRAINTS = SideCall("reports only what it plainly demands", "{}")


def check_tools(tools, schema_key="parameters", most=128):
    """The rules that OpenAI and Anthropic share. Only OpenAI wants items for every array."""
    require(len(tools) <= most, f"Invalid 'tools': array too long. Expected at most {most}.")
    names = [tool["name"] for tool in tools]
    require(len(set(names)) == len(names), "function names must be unique")
    require(all(re.fullmatch(r"[\w-]{1,64}", n, re.A) for n in names), "invalid function name")
    for position, tool in enumerate(tools):
        schema, is_openai = tool.get(schema_key), schema_key == "parameters"
        whose = f"Invalid schema for function '{tool['name']}'"
        whose = whose if is_openai else f"tools.{position}.custom.input_schema"
        require(schema and schema.get("type") == "object", f"{whose}: must be of type 'object'")
        unions = schema.keys() & {"anyOf", "oneOf", "allOf"}
        require(not unions, f"{whose}: does not support oneOf, allOf, or anyOf at the top level")
        for key in () if is_openai else schema.get("properties", ()):
            rule = "[a-zA-Z0-9_.-]{1,64}"
            complaint = f"{whose}.properties: Property keys should match pattern '^{rule}$'"
            require(re.fullmatch(rule, key), complaint)
        for part in subschemas(schema) if is_openai else ():
            kinds = part.get("type") if isinstance(part.get("type"), list) else [part.get("type")]
            require("array" not in kinds or "items" in part, f"{whose}: array schema missing items")


def subschemas(schema):
    if isinstance(schema, dict):
        yield schema
        inner = [schema.get("items"), schema.get("additionalProperties")]
        inner += [each for key in ("properties", "$defs") for each in schema.get(key, {}).values()]
        inner += [each for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key, ())]
        for each in inner:
            yield from subschemas(each)


def version(model):
    """(5, 6) for "gpt-5.6-sol" and (5, 5) for "claude-sonnet-5-5". (0, 0) for any other maker's."""
    found = re.match(r"(?:gpt|claude-[a-z]+)-(\d+)(?:[.-](\d)\b)?", model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def call(name, /, **arguments):
    """A reply that calls one tool, for a function given to `answer_with`."""
    return Reply(calls=[(name, arguments)])


class ModelServer:
    api_key = "fake-model-key-7c1f09"
    base_path = ""
    interface = "127.0.0.1"

    def __init__(self):
        self.requests = []
        """The body of every chat request, refused ones included, unless it is set aside."""
        self.aside = []
        """The body of every request that was set aside."""
        self.headers = []
        self.rejections = []
        """Why requests were refused as invalid."""
        self.in_flight = self.most_in_flight = self.streaming = 0
        self._script, self._side_calls = deque(), set()
        self._default = lambda body: f"echo: {self.last_user_text(body)}"
        self._open = asyncio.Event()
        self._open.set()

    async def __aenter__(self):
        app = web.Application(client_max_size=64 << 20)
        app.add_routes(self.routes())
        self._runner = web.AppRunner(
            app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, self.interface, 0, backlog=2048).start()
        self.api_base = f"http://{self.interface}:{self._runner.addresses[0][1]}{self.base_path}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def settings(self, model=None, **more):
        """The keys of `ModelSettings`, or of a `[models.x]` table, that reach this server."""
        model = model or self.default_model
        return {"model": model, "api_base": self.api_base, "api_key": self.api_key} | more

    def will(self, *replies):
        """Queue replies: text, a `Reply`, a `Failure`, a response, or a function of the body."""
        self._script.extend(replies)

    def will_say(self, text, **how):
        self.will(Reply(text, **how))

    def will_call(self, name, /, **arguments):
        self.will(call(name, **arguments))

    def will_fail(self, status, message=Failure.message, *, retry_after=None, times=1, code=None):
        self.will(*[Failure(status, message, retry_after, code)] * times)

    def will_break_off(self, text, *, after=2, politely=False):
        self.will_say(text, break_after=after, politely=politely)

    def will_talk_nonsense(self, text="<html>It works!</html>", *, times=1):
        self.will(*[web.Response(text=text, content_type="text/html") for _ in range(times)])

    def answer_with(self, function):
        """Set what answers when nothing is queued: a function of the body, plain or async."""
        self._default = function

    def set_aside(self, *side_calls):
        """Answer these at once with nothing found, and leave the script and `requests` alone."""
        self._side_calls |= set(side_calls)

    def attend_to(self, *side_calls):
        """Treat these like any other request again."""
        self._side_calls -= set(side_calls)

    def hold(self):
        """Record requests, but answer none until `release`."""
        self._open.clear()

    def release(self):
        self._open.set()

    async def chat(self, request):
        body = await request.json()
        if side_call := next((each for each in self._side_calls if each.made(body)), None):
            self.aside.append(body)
        else:
            self.requests.append(body)
            self.headers.append(request.headers)
        if refusal := self.check_key(request):
            return refusal
        try:
            self.validate_headers(request, body)
            self.validate(body)
        except Invalid as complaint:
            self.rejections.append(str(complaint))
            return self.refuse(Failure(400, str(complaint)))
        reply = Reply(side_call.nothing) if side_call else await self._next_reply(body)
        if isinstance(reply, web.StreamResponse):
            return reply
        if isinstance(reply, Failure):
            return self.refuse(reply)
        if self.wants_stream(request, body):
            self.streaming += 1
            try:
                return await self._stream(request, self.events(reply, body), reply)
            finally:
                self.streaming -= 1
        if reply.break_after is not None:
            request.transport.close()
        return web.json_response(self.whole(reply, body))

    def check_key(self, request):
        if (key := self.key_of(request)) != self.api_key:
            return self.refuse(Failure(401, f"Incorrect API key provided: {key}"))
        return None

    def validate_headers(self, request, body):
        """For the rules that the body alone cannot be held to."""

    def wants_stream(self, request, body):
        return body.get("stream")

    def refuse(self, failure):
        wait = {} if failure.retry_after is None else {"Retry-After": str(failure.retry_after)}
        return web.json_response(self.error_body(failure), status=failure.status, headers=wait)

    async def _next_reply(self, body):
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await self._open.wait()
            reply = self._script.popleft() if self._script else self._default
            reply = reply(body) if callable(reply) else reply
            reply = await reply if inspect.isawaitable(reply) else reply
        finally:
            self.in_flight -= 1
        return Reply(reply) if isinstance(reply, str) else reply

    async def _stream(self, request, events, reply):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for event in list(events)[: reply.break_after]:
            name = (
                f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
            )
            data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
            # Half an emoji can only travel as JSON's escape.
            await response.write(f"{name}data: {data}\n\n".encode(errors="backslashreplace"))
            if reply.pause:
                await asyncio.sleep(reply.pause)
        if reply.break_after is not None and not reply.politely:
            request.transport.close()
        return response
