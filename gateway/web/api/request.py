"""What a chat completion asks for. Options that the tenant's config decides are ignored."""

from typing import Annotated

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from gateway.web.auth import ApiError

LARGEST_BODY = 4 << 20
MOST_VALUES = 200_000
"""Bounds the memory that parsing takes. One message, at its longest, has half as many."""


class _Shape(BaseModel):
    model_config = ConfigDict(defer_build=True)


class _Part(_Shape):
    type: str
    text: str = ""


class _Message(_Shape):
    role: str
    content: str | Annotated[list[_Part], Field(fail_fast=True)] | None = None


class _StreamOptions(_Shape):
    include_usage: bool | None = None


class _Format(_Shape):
    type: str


class ChatRequest(_Shape):
    model: str
    # Without `fail_fast`, a body of a million wrong items takes gigabytes to describe.
    messages: Annotated[list[_Message], Field(fail_fast=True)]
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    n: int | None = None
    response_format: _Format | None = None
    tool_choice: JsonValue = None
    user: str | int | None = None
    safety_identifier: str | None = None

    @classmethod
    def parse(cls, body: bytes) -> "ChatRequest":
        if sum(map(body.count, (b",", b"[", b"{"))) > MOST_VALUES:
            text = f"The body has over {MOST_VALUES:,} commas and brackets. Send the last message."
            raise ApiError(413, "request_too_large", text)
        try:
            asked = cls.model_validate_json(body)
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
            place = ".".join(map(str, fault["loc"][:3]))
            raise _invalid(place or None, f"{place or 'The body'}: {fault['msg']}.") from None
        # Ignoring one of these would give the caller something other than it relies on.
        if asked.n not in (None, 1):
            raise _invalid("n", "n must be 1: an agent gives one answer.")
        if asked.response_format and asked.response_format.type != "text":
            raise _invalid("response_format", "response_format must be text.")
        if asked.tool_choice not in (None, "auto", "none"):
            raise _invalid("tool_choice", "The agent runs its own tools, and never calls yours.")
        return asked

    @property
    def end_user(self) -> str:
        """OpenAI now prefers `safety_identifier` for what `user` said."""
        return str((self.safety_identifier or "") if self.user in (None, "") else self.user)

    @property
    def wants_usage(self) -> bool:
        return bool(self.stream_options and self.stream_options.include_usage)

    def last_user_text(self) -> str:
        content = next((m.content for m in reversed(self.messages) if m.role == "user"), None)
        if isinstance(content, list):
            if other := next((part.type for part in content if part.type != "text"), None):
                text = f"This API takes only text, and the message has a part of type {other[:40]}."
                raise ApiError(400, "unsupported_content", text, param="messages")
            content = "\n".join(part.text for part in content)
        if not (content and content.strip()):
            raise _invalid("messages", "The last message with the role `user` must have some text.")
        return content


async def read_body(request: web.Request) -> bytes:
    if request.headers.get("Content-Encoding", "identity") != "identity":
        raise ApiError(415, "unsupported_encoding", "Send the body uncompressed.")
    try:
        return await request.clone(client_max_size=LARGEST_BODY).read()
    except web.HTTPRequestEntityTooLarge:
        text = f"The body is over {LARGEST_BODY >> 20} MB. Send only the last message, as text."
        raise ApiError(413, "request_too_large", text) from None


def _invalid(param: str | None, text: str) -> ApiError:
    return ApiError(400, "invalid_request", text, param=param)
