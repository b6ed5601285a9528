"""Signs of life during a slow turn: typing, progress and a preview. None can harm the answer."""

import asyncio
import math
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from agent import events
from agent.run import Run
from channels.errors import ChannelError, RetryLater
from channels.markup import split, visible
from channels.messages import Address, Reply
from gateway.background import Background
from gateway.core.bots.bot import Bot
from gateway.core.turns.turn import Turn
from gateway.records import route_of
from gateway.store.change import Change
from gateway.store.clients import StoreError

TYPING_AFTER = 0.3
PREVIEW_AFTER = 1.0
"""Seconds from the first word. A reply that is whole by then is simply sent."""
PROGRESS_AFTER = 5.0
"""Seconds from the start of a turn, once it has called a tool."""
TASK_INTERVAL = 5.0
"""Seconds before a task's line, and between its edits: a task may take hundreds of steps."""

_IN_FLIGHT_SECONDS = 2


class Presence:
    def __init__(self, turn: Turn, run: Run, task: str = "") -> None:
        """A `task`, given by its id, shows only progress, and while its chat goes on."""
        self._run, self._task, self._began = run, task, asyncio.get_running_loop().time()
        self._turn, self._store = turn, turn.gateway.store
        self._capabilities = turn.capabilities
        self._address = address = turn.entry.address
        bot = turn.gateway.bots.get(turn.tenant.name, address.channel if address else "")
        self._bot = None if self._capabilities.hosted else bot
        self._tasks = Background()
        self._timers: list[asyncio.TimerHandle] = []
        self._words: list[str] = []
        self._is_writing = False
        self._steps, self._tool = 0, ""
        self._is_long = False
        self._previewing = self._is_showing = False
        self._in_flight = asyncio.Lock()
        if address and turn.tenant.previews and self._capabilities.preview_interval is not None:
            run.stream = not task
            run.listeners = [*run.listeners, self._hear]

    async def __aenter__(self) -> None:
        if self._bot and self._turn.entry.message:
            self._later(TYPING_AFTER, self._acknowledge)

    async def __aexit__(self, *error: object) -> None:
        self._run.listeners = [each for each in self._run.listeners if each != self._hear]
        for timer in self._timers:
            timer.cancel()
        if self._in_flight.locked():
            # The reply needs that preview's id, or the preview would be left standing beside it.
            with suppress(TimeoutError):
                async with asyncio.timeout(_IN_FLIGHT_SECONDS):
                    await self._in_flight.acquire()
        await self._tasks.close()
        if self._task and not any(error):
            _drop_preview(self._turn)  # An edit notifies nobody, so the report is a new message.

    def _later(self, seconds: float, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        loop = asyncio.get_running_loop()
        self._timers.append(loop.call_later(seconds, lambda: self._tasks.spawn(work())))

    def _hear(self, event: events.Event) -> None:
        # A connected client, such as the API's, would take a line of progress for the answer.
        if isinstance(event, events.ToolStart) and self._bot:
            self._take_step(event.call.name)
        if event.depth:
            return
        if isinstance(event, events.MessageRejected):
            self._words = ["…"]
        elif isinstance(event, events.MessageUpdate):
            if event.index == 0:
                self._words = []
            self._words.append(event.text)
            self._is_writing = True
            if not self._previewing:
                self._previewing = True
                self._later(PREVIEW_AFTER if self._bot else 0.05, self._preview)

    def _take_step(self, tool: str) -> None:
        self._steps, self._is_writing = self._steps + 1, False
        # The model chose the name, and may have put anything in it.
        self._tool = tool if any(each.name == tool for each in self._run.tools) else "…"
        if self._steps == 1:
            due = self._began + (TASK_INTERVAL if self._task else PROGRESS_AFTER)
            self._later(due - asyncio.get_running_loop().time(), self._progress)

    async def _progress(self) -> None:
        self._is_long = True
        await self._preview()

    def _text(self) -> str:
        """The answer so far, or else how far the work has come."""
        # Only the first part is previewed, so a long reply stops changing it.
        start = "".join(self._words)[: self._capabilities.max_reply_chars]
        text = self._turn.config.masker.mask_start(start)[0]
        if self._is_long and not (self._is_writing and visible(text).strip()):
            sentence = "task_progress" if self._task else "progress"
            return self._turn.sentence(sentence, id=self._task, step=self._steps, tool=self._tool)
        return text

    async def _acknowledge(self) -> None:
        bot, message = self._bot, self._turn.entry.message
        assert bot
        assert message
        interval = self._capabilities.acknowledge_interval
        with suppress(ChannelError):
            while True:
                await (await bot.ready()).acknowledge(message)
                if interval is None:
                    return
                await asyncio.sleep(interval)

    async def _preview(self) -> None:
        if self._is_showing:
            return
        self._is_showing, address = True, self._address
        assert address
        capabilities, clock = self._capabilities, asyncio.get_running_loop().time
        shown, renew_at = "", math.inf
        with suppress(ChannelError, StoreError):
            while True:
                text = text if visible(text := self._text()).strip() else shown
                with suppress(RetryLater):
                    if (text != shown or clock() > renew_at) and await self._show(address, text):
                        # Early enough for a second try before it fades.
                        lifetime = (not self._task and capabilities.preview_lifetime) or math.inf
                        shown, renew_at = text, clock() + lifetime / 3
                await asyncio.sleep(
                    max(capabilities.preview_interval or 0, TASK_INTERVAL if self._task else 0)
                )

    async def _show(self, address: Address, text: str) -> bool:
        turn, store, bot = self._turn, self._store, self._bot
        route = route_of(turn.tenant.name, address)
        if bot is None:
            await store.signals.send("preview", text, to=route)
            return True
        # Previews give way: to a bot that was told to slow down, and to earlier replies.
        if await store.flags.get(f"slowed/{bot.id}") or await store.outboxes.is_busy(route):
            return False
        if not (parts := split(Reply(text=text), self._capabilities)):
            return False
        if not turn.ending.preview and (name := bot.channel.name_preview()):
            await self._remember(name)
        part = parts[0].model_copy(update={"replaces": turn.ending.preview})
        # A worker that stood still must not write its preview over another's final reply.
        if any(await store.promise(Change().holding(turn.claim.lease))):
            return False
        async with self._in_flight:
            try:
                channel = await bot.ready()
                # A task's line is a real message, since a draft would stand in the chat's way.
                is_new = self._task and not part.replaces
                preview = await (channel.send_reply if is_new else channel.show_preview)(
                    address, part
                )
            except RetryLater as error:
                if error.wait:
                    change = store.flags.set(Change(), f"slowed/{bot.id}", error.wait)
                    await store.commit(store.outboxes.pause(change, route, error.wait))
                raise
            if preview != part.replaces:
                await self._remember(preview)
        return True

    async def _remember(self, preview: str) -> None:
        """Should this worker die, the next can replace the preview only if its id is stored."""
        turn = self._turn
        adopt_preview(turn, preview)
        change = Change().holding(turn.claim.lease)
        self._store.mailboxes.set(change, turn.tenant.name, turn.session, "preview", preview)
        try:
            if not await self._store.commit(change):
                _drop_preview(turn)
        except StoreError:
            # The id may be stored all the same, and then the next worker's reply goes there.
            if self._store.leases.is_surely_held(turn.claim.lease):
                _drop_preview(turn)
            raise


def adopt_preview(turn: Turn, preview: str) -> None:
    """Have the turn's reply replace it. If there is no reply, it is deleted."""
    if preview:
        turn.ending.preview = preview
        turn.set("preview", None)
        turn.ending.afterwards.append(lambda: _drop_preview(turn))


def _drop_preview(turn: Turn) -> None:
    async def drop(bot: Bot, address: Address, preview: str) -> None:
        with suppress(ChannelError):
            await bot.channel.drop_preview(address, preview)

    address, preview, turn.ending.preview = turn.entry.address, turn.ending.preview, ""
    if address and preview and (bot := turn.gateway.bots.get(turn.tenant.name, address.channel)):
        turn.gateway.background.spawn(drop(bot, address, preview))
