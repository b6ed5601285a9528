"""`Agent`: the short way to build runs and take them through the loop."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack
from weakref import WeakValueDictionary

from agent.assembly import as_tools, assemble
from agent.connections import Connections
from agent.driving import run_gracefully
from agent.events import AgentEnd, Event, Listener
from agent.hooks import Hook
from agent.journal import Journal
from agent.lints import Lints, chat_lints
from agent.local import fresh_session, with_person
from agent.messages import Message
from agent.models import ModelSettings
from agent.models.base import Model
from agent.outcome import Outcome, Waiting
from agent.profiles import Profile
from agent.resume import approval, denial
from agent.run import Identity, Limits, Run
from agent.sessions import Session, read_history
from agent.tools.base import Tool

if TYPE_CHECKING:
    from agent.memory import MemoryService
    from agent.skills import Skills

Prompt = str | Sequence[Message]
History = str | Journal | None
"""A name keeps the history on disk."""

DENIED = "The user denied this call. Do not try it another way."


class Overrides(TypedDict, total=False):
    model: str | ModelSettings | Model
    instructions: str
    tools: Sequence[Tool | Callable[..., Any]]
    hooks: Sequence[Hook]
    listeners: Sequence[Listener]
    limits: Limits
    identity: Identity
    workspace: Path | str
    deps: Any


class Interrupted(Exception):
    """`ask` or `chat` has no answer to return, because a call is waiting."""

    def __init__(self, waiting: Sequence[Waiting]) -> None:
        super().__init__(f"Waiting for an answer: {', '.join(w.call.name for w in waiting)}")
        self.waiting = waiting


_turns: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()


@dataclass(eq=False)
class Agent:
    """Any number of runs may go on at once. `async with` keeps connections open between them."""

    model: str | ModelSettings | Model | None = None
    _: KW_ONLY
    name: str = "assistant"
    instructions: str = ""
    tools: Sequence[Tool | Callable[..., Any]] = ()
    hooks: Sequence[Hook] = ()
    listeners: Sequence[Listener] = ()
    subagents: Sequence[Profile] = ()
    skills: "Skills | None" = None
    memory: "MemoryService | None" = None
    limits: Limits = field(default_factory=Limits)
    identity: Identity = field(default_factory=Identity)
    workspace: Path | str | None = None
    """By default, each session has a folder of its own."""
    deps: Any = None

    def __post_init__(self) -> None:
        self.tools = as_tools(self.tools)
        self._connections = Connections()
        self._chats: dict[Identity, Session] = {}

    async def __aenter__(self) -> Self:
        self._connections.hold()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connections.release()

    async def ask(self, prompt: Prompt, **overrides: Unpack[Overrides]) -> str:
        """Answer one request, with no history."""
        return _text_of(await self.run(prompt, **overrides))

    async def chat(
        self, prompt: Prompt, *, session: History = None, **overrides: Unpack[Overrides]
    ) -> str:
        """Answer the next message of a conversation, which by default is kept in memory."""
        session = self._own_chat(overrides) if session is None else session
        return _text_of(await self._finish(self._build(session, chat_lints(), overrides), prompt))

    async def run(
        self, prompt: Prompt, *, session: History = None, **overrides: Unpack[Overrides]
    ) -> Outcome:
        """Work on a request, and return how that ended."""
        return await self._finish(self.prepare(session, **overrides), prompt)

    async def stream(
        self, prompt: Prompt, *, session: History = None, **overrides: Unpack[Overrides]
    ) -> AsyncIterator[Event]:
        """Yield a run's events. The last is its `AgentEnd`. Closing the stream cancels the run."""
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        run = self.prepare(session, **overrides)
        run.stream, run.listeners = True, [events.put_nowait, *run.listeners]
        working = asyncio.create_task(self._finish(run, prompt))
        working.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                if isinstance(event, AgentEnd) and not event.depth:
                    event = replace(event, outcome=await working)
                yield event
        finally:
            working.cancel()
            await asyncio.wait([working])
        working.result()

    async def approve(
        self, waiting: Waiting, *, session: History = None, **overrides: Unpack[Overrides]
    ) -> Outcome:
        """Make a waiting call and go on. Only the first decision on a call counts."""
        return await self._decide(waiting, approval(waiting), session, overrides)

    async def deny(
        self, waiting: Waiting, *, session: History = None, **overrides: Unpack[Overrides]
    ) -> Outcome:
        return await self._decide(waiting, denial(waiting, DENIED), session, overrides)

    def prepare(self, session: History = None, **overrides: Unpack[Overrides]) -> Run:
        """Build the run that `run` would use, for a caller that drives the loop itself."""
        return self._build(session, Lints(), overrides)

    def _build(self, session: History, lints: Lints, overrides: Overrides) -> Run:
        if unknown := overrides.keys() - Overrides.__annotations__.keys():
            raise TypeError(f"A run cannot override {', '.join(sorted(unknown))}.")
        agent = replace(self, **overrides) if overrides else self
        return assemble(agent, self._connections.model(agent.model), session, lints)

    async def _finish(self, run: Run, prompt: Prompt) -> Outcome:
        if not (prompt.strip() if isinstance(prompt, str) else prompt):
            raise ValueError("The prompt is empty.")
        incoming = [Message(role="user", content=prompt)] if isinstance(prompt, str) else prompt
        turn = _turns.setdefault((run.identity.tenant, run.identity.session), asyncio.Lock())
        async with self, turn:
            outcome = await run_gracefully(run, incoming)
            if self.memory and outcome.status == "completed" and run.purpose != "heartbeat":
                self._connections.learn(self.memory, run)
            return outcome

    async def _decide(
        self, waiting: Waiting, incoming: list[Message], session: History, overrides: Overrides
    ) -> Outcome:
        if is_chat := session is None:
            session = self._own_chat(overrides)
            history = await read_history(session)
            if not any(entry.message.id == waiting.id for entry in history.entries):
                raise ValueError("Pass the session= of the run that was interrupted.")
        # With a session given, the request may have come through `run`, whose contracts hold.
        lints = chat_lints() if is_chat else replace(chat_lints(), extraction="always", warns=True)
        return await self._finish(self._build(session, lints, overrides), incoming)

    def _own_chat(self, overrides: Overrides) -> Session:
        """Each person has their own, so that an override of the identity leaks nothing."""
        identity = overrides["identity"] = with_person(overrides.get("identity", self.identity))
        return self._chats.setdefault(identity, fresh_session(identity))


def _text_of(outcome: Outcome) -> str:
    if outcome.error:
        raise outcome.error
    if outcome.status == "interrupted":
        raise Interrupted(outcome.waiting)
    return outcome.text
