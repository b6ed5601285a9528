"""Puts an owner's request to a chat model, and finds out what its server does with it."""

import asyncio
from dataclasses import replace
from itertools import cycle, islice

from agent.messages import Message
from agent.models import ModelSettings, connect
from agent.models.base import ConnectedModel, ModelError, Request, unheard
from agent.models.prices import look_up
from gateway.ops.findings import Diagnosis, failed, fine, warning

LONG_PROMPT_SECONDS = 120
LONGEST_ANSWER = 2_048

_CODE_WORD = "tangerine"
_FILLER = ("the", "old", "man", "and", "his", "dog", "sat", "all", "day")
"""Each is one token for any model."""
_SMALLEST_WINDOW = 512
WIDEN = (
    "Give the server a longer context (Ollama: OLLAMA_CONTEXT_LENGTH, llama.cpp: --ctx-size), "
    "and state it as context_window."
)
_PASS_TOOLS = (
    "Serve a model whose chat template has tools "
    "(llama.cpp: --jinja, vLLM: --enable-auto-tool-choice)."
)


class Trial:
    """The call that it asks for is never run."""

    def __init__(
        self, subject: str, settings: ModelSettings, request: Request, stream: bool
    ) -> None:
        self._subject, self._settings, self._stream = subject, settings, stream
        self._request = replace(request, max_tokens=settings.max_tokens or LONGEST_ANSWER)
        self._left_out: list[str] = []
        self._model: ConnectedModel = connect(settings, self._left_out.append)

    async def findings(self, history_tokens: int) -> list[Diagnosis]:
        """Raise `ModelError` if the request gets no answer. 0 tokens spares the long prompt."""
        try:
            await self._model.warm_up()
            first = await self._ask(self._request, self._settings.timeout)
            found = await self._try_tools(first), await self._try_length(first, history_tokens)
        finally:
            await self._model.close()
        fix = "List what the tenant can do without in tools.off."
        return [*filter(None, found), *(warning(self._subject, t, fix) for t in self._left_out)]

    async def _try_tools(self, first: Message) -> Diagnosis:
        model, tools = self._settings.model, len(self._request.tools)
        if not tools:
            return fine(self._subject, f"{model} answers")
        if first.tool_calls:
            return fine(self._subject, f"{model} answers an owner's request with a tool call")
        bare = await self._ask(replace(self._request, tools=()), self._settings.timeout, filler=10)
        if 0 < _counted(first) < _counted(bare):
            what = (
                f"The server drops the tools: all {tools} of them add less to its count of tokens "
                "than ten words do. The agent could only talk."
            )
            return failed(self._subject, what, _PASS_TOOLS)
        what = f"{model} answers, but made no tool call when it was asked for one."
        return warning(self._subject, what, f"Choose a model that can use tools. {_PASS_TOOLS}")

    async def _try_length(self, first: Message, history_tokens: int) -> Diagnosis | None:
        """A provider's own host refuses what is too long, so only other servers are tried."""
        listing = await asyncio.to_thread(look_up, self._settings)
        is_hosted = listing.provider not in ("", "ollama") and not self._settings.api_base
        words = history_tokens
        if window := listing.context_window:
            words = min(words, window * 9 // 10 - _counted(first))
        if is_hosted or words < _SMALLEST_WINDOW:
            return None
        size = f"{_counted(first) + words:,} tokens"
        try:
            long = await self._ask(self._request, LONG_PROMPT_SECONDS, words)
        except ModelError as error:
            what = f"A prompt of {size}, as in a longer chat, got no answer: {error}"
            return warning(self._subject, what, WIDEN if error.failure == "too_long" else "")
        if _counted(long) >= _SMALLEST_WINDOW:
            if _counted(long) - _counted(first) >= words * 98 // 100:
                return None
            sign = f"of at least {size}, it read {_counted(long):,}"
        elif _has_code_word(first) and not _has_code_word(long):
            sign = f"the model did not see the start of a message of {words:,} tokens"
        else:
            return None
        return failed(self._subject, f"The server cuts the prompt in silence: {sign}.", WIDEN)

    async def _ask(self, request: Request, seconds: float, filler: int = 0) -> Message:
        harmless = [tool for tool in self._request.tools if "query" in str(tool.parameters)]
        tool = next(iter(harmless or self._request.tools), None)
        order = f"Call the tool {tool.name} once, with the code word." if tool else "Repeat it."
        words = " ".join(islice(cycle(_FILLER), filler))
        text = f"This is a test. The code word is {_CODE_WORD}.\n{words}\n{order}"
        request = replace(request, messages=[Message(role="user", content=text)])
        try:
            async with asyncio.timeout(seconds):
                return await self._model.complete(request, unheard if self._stream else None)
        except TimeoutError:
            raise ModelError("unavailable", f"no answer came in {seconds:g} s") from None


def _counted(answer: Message) -> int:
    """The prompt's tokens by the server's own count, or 0."""
    return answer.usage.input_tokens if answer.usage and not answer.usage.estimated else 0


def _has_code_word(answer: Message) -> bool:
    said = (answer.content, *(call.arguments for call in answer.tool_calls))
    return _CODE_WORD in " ".join(said).lower()
