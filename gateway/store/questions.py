"""A question to each running process that answers its topic."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from agent.messages import new_id
from gateway.background import Background, wait_at_most
from gateway.store.signals import Receiver

if TYPE_CHECKING:
    from gateway.store.store import Store

PATIENCE = 5
"""Seconds. A process that is frozen never answers."""


@asynccontextmanager
async def answering(
    store: "Store", topic: str, answer: Callable[[str], Awaitable[str]]
) -> AsyncIterator[None]:
    replies = Background()

    async def reply(asker: str, question: str) -> None:
        await store.signals.send("answer", await answer(question), to=asker)

    def receive(asker: str, question: str) -> None:
        replies.spawn(reply(asker, question))

    async with _listening(store, _channel(store, topic), receive):
        try:
            yield
        finally:
            await replies.close()


async def ask(store: "Store", topic: str, question: str = "") -> list[str]:
    me, answers = new_id(), list[str]()
    arrivals: asyncio.Queue[str] = asyncio.Queue()
    async with _listening(store, me, lambda _, text: arrivals.put_nowait(text)):
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                for _ in range(await store.signals.send(me, question, to=_channel(store, topic))):
                    answers.append(await arrivals.get())
    return answers


@asynccontextmanager
async def _listening(store: "Store", channel: str, receiver: Receiver) -> AsyncIterator[None]:
    """From the moment that Redis has confirmed it, which it does with an empty signal."""
    confirmed = asyncio.Event()

    def receive(topic: str, text: str) -> None:
        confirmed.set()
        if topic:
            receiver(topic, text)

    async with store.signals.receiving(channel, receive):
        await wait_at_most(PATIENCE, confirmed)
        yield


def _channel(store: "Store", topic: str) -> str:
    """Signals reach every database of a server, and each may hold an installation of its own."""
    return f"{topic}/{store.client.connection_pool.connection_kwargs.get('db') or 0}"
