"""Which of a request's tools a provider is offered, and in what form."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from agent.messages import Message, Usage
from agent.models.aliases import with_aliases
from agent.models.base import Json, ModelError, OnText, Request, ToolSpec
from agent.models.failures import also_charged
from agent.models.schemas import portable

Ask = Callable[[Request, OnText | None], Awaitable[Message]]
OnLeftOut = Callable[[str], object]
"""Takes a sentence for the operator, once for each tool that a model has to do without."""

FOREIGN = "mcp_"
"""How the names of others' tools begin. They are the first to go, and the first suspects."""
MOST_TOOLS = {"claude": None, "gemini": 512, "xai/": 200, "openai/|azure/|groq/|deepseek/": 128}
"""By a pattern for the model's name. Any other provider's limit is learnt from its refusal."""

_ABOUT_TOOLS = re.compile(r"schema|grammar|parser|function.?declarations|\btools\b", re.I)
_AT_INDEX = re.compile(
    r"function_?declarations\[(\d+)\]|\btools[.\[](\d+)\]?\.(?!function_?decl)(?!\S*cache_control)",
    re.I,
)
_BY_NAME = re.compile(r"schema for (?:function|tool) \W{1,2}([\w-]+)", re.I)
_LIMIT = re.compile(
    r"tools\W.{0,60}?maximum (?:length|number of items is) (\d+)|at most (\d+) (?:function|tool)"
    r"|maximum tools limit.{0,80}?maximum is (\d+)",
    re.I,
)
_NAMES_TOLD = 10


@dataclass(frozen=True, slots=True)
class _Spec:
    name: str
    description: str
    parameters: Json


_HARMLESS = _Spec("wait", "Do nothing.", portable({"properties": {"why": {"type": "string"}}}))


class Toolset:
    """Leaves out the tools that one provider does not take, so that no tool stops a chat."""

    def __init__(self, model: str, ask: Ask, on_left_out: OnLeftOut) -> None:
        self._model, self._ask, self._on_left_out = model, ask, on_left_out
        self._most = next((n for name, n in MOST_TOOLS.items() if re.search(name, model)), None)
        self._needs_aliases = "claude" in model
        """Any other model keeps its arguments' real names until it refuses them."""
        self._refused: dict[str, list[_Spec]] = {}
        """Tenants may share the model, and have different tools of one name."""
        self._crowded_out: set[str] = set()
        self._searching = asyncio.Lock()

    async def answer(self, request: Request, on_text: OnText | None) -> Message:
        trials: list[Usage] = []
        while True:
            tools = self._offered(request.tools)
            try:
                answer = await self._ask(replace(request, tools=tools), on_text)
                return also_charged(answer, sum(trials, Usage())) if trials else answer
            except ModelError as error:
                if tools and _may_blame_tools(error):
                    async with self._searching:
                        # Another call may have found the cause meanwhile.
                        if self._offered(request.tools) == tools:
                            await self._learn(error, tools, trials)
                if self._offered(request.tools) == tools:
                    error.usage = sum(trials, error.usage)
                    raise

    def _offered(self, tools: Sequence[ToolSpec]) -> list[_Spec]:
        aliased = self._needs_aliases
        specs = (
            _Spec(t.name, t.description, _as_sent(_Same(t.parameters), aliased)) for t in tools
        )
        taken = [spec for spec in specs if spec not in self._refused.get(spec.name, ())]
        if self._most is None or len(taken) <= self._most:
            return taken
        beyond = [spec.name for spec in _own_first(taken)[self._most :]]
        if not self._crowded_out.issuperset(beyond):
            self._crowded_out.update(beyond)
            self._tell(beyond, f"It takes {self._most} tools at most, and has {len(taken)}.")
        return [spec for spec in taken if spec.name not in beyond]

    async def _learn(self, error: ModelError, tools: list[_Spec], trials: list[Usage]) -> None:
        said = str(error).partition(": ")[2]
        if 0 < (most := _number(_LIMIT, said)) < len(tools):
            self._most = most
            return
        culprits = _named(said, tools)
        is_suspect = _ABOUT_TOOLS.search(said) or any(t.name.startswith(FOREIGN) for t in tools)
        if not culprits and is_suspect:
            culprits = await self._search(_own_first(tools), trials)
        if any(with_aliases(spec.parameters) != spec.parameters for spec in culprits):
            self._needs_aliases = True
            return
        for spec in culprits:
            self._refused.setdefault(spec.name, []).append(spec)
        if culprits:
            self._tell([spec.name for spec in culprits], f"The provider said: {said}")

    async def _search(self, tools: list[_Spec], trials: list[Usage]) -> list[_Spec]:
        """Halve the tools in tiny requests, for a refusal that names none."""

        async def is_refused(some: list[_Spec]) -> bool:
            question = Message(role="user", content="Reply with the one word OK.")
            trial = Request(messages=[question], tools=some, max_tokens=16)
            try:
                answer = await self._ask(trial, None)
            except ModelError as error:
                trials.append(error.usage)
                if not _may_blame_tools(error):
                    raise
                return True
            trials.append(answer.usage or Usage())
            return False

        async def culprits(some: list[_Spec]) -> list[_Spec]:
            if len(some) == 1:
                return some
            halves = some[: len(some) // 2], some[len(some) // 2 :]
            found = [t for half in halves if await is_refused(half) for t in await culprits(half)]
            # If each half is taken alone, the two are too much together, or it was a passing fault.
            return found or (halves[1] if await is_refused(some) else [])

        if not await is_refused(tools) or await is_refused([_HARMLESS]):
            return []
        return await culprits(tools)

    def _tell(self, names: list[str], why: str) -> None:
        more = f" and {len(names) - _NAMES_TOLD} more" * (len(names) > _NAMES_TOLD)
        self._on_left_out(
            f"{self._model} goes without {', '.join(names[:_NAMES_TOLD])}{more}. {why}"
        )


class _Same:
    """A key that stands for this very schema. Comparing contents would cost every call."""

    __slots__ = ("schema",)

    def __init__(self, schema: Mapping[str, Any]) -> None:
        self.schema = schema

    def __hash__(self) -> int:
        return id(self.schema)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.schema is self.schema


@lru_cache(maxsize=4096)
def _as_sent(key: _Same, aliased: bool) -> Json:
    schema = portable(key.schema)
    return with_aliases(schema) if aliased else schema


def _may_blame_tools(error: ModelError) -> bool:
    # Older versions of llama.cpp report a schema that they cannot compile as a server error.
    return error.failure == "rejected" or "schema conversion failed" in str(error)


def _own_first(tools: list[_Spec]) -> list[_Spec]:
    return sorted(tools, key=lambda spec: spec.name.startswith(FOREIGN))


def _named(said: str, tools: list[_Spec]) -> list[_Spec]:
    if name := _BY_NAME.search(said):
        return [spec for spec in tools if spec.name == name[1]]
    index = _number(_AT_INDEX, said)
    return tools[index : index + 1] if index >= 0 else []


def _number(pattern: re.Pattern[str], said: str) -> int:
    found = pattern.search(said)
    return int(found[found.lastindex or 0]) if found else -1
