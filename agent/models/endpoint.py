"""One configured model at a provider: its SDK, its prices and its limit on calls at once."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import NamedTuple, Protocol, TypeVar

from agent.models.base import Connection, Json
from agent.models.failures import classify, retrying
from agent.models.prices import Listing, look_up
from agent.models.prompt import Prompt
from agent.models.settings import ModelSettings
from agent.models.wires.base import Pace, Take
from agent.outcome import Stop
from agent.shares import Places

T = TypeVar("T")

Upload = tuple[str, bytes, str]
"""A file's name, bytes and MIME type."""


MOST_SEARCHES = 3
SEARCH_ANSWER_TOKENS = 4096
"""With the above, the limits of one call to a provider's own search."""


class Speech(NamedTuple):
    sound: bytes
    """In the format that was asked for, or else as WAV or bare samples."""
    rate: int = 0
    """Samples a second, if they are bare."""
    usage: Json = {}


class Sdk(Protocol):
    """Gives what it gets as plain dictionaries, in OpenAI's form."""

    async def chat(self, prompt: Prompt, take: Take, pace: Pace) -> None: ...

    async def embed(self, texts: Sequence[str]) -> Json: ...

    async def transcribe(self, file: Upload) -> Json: ...

    async def speak(self, text: str, kind: str) -> Speech: ...

    async def draw(self, prompt: str) -> Json: ...

    async def search(self, prompt: str, opens_pages: bool) -> Json:
        """Answer with the provider's own search tool. This one is in the provider's form."""

    async def close(self) -> None: ...


def slots(concurrency: int | None) -> AbstractAsyncContextManager[None]:
    return Places(concurrency, keeps_room=False) if concurrency else nullcontext()


class Endpoint(Connection):
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self._listing: Listing | None = None
        self._opening: asyncio.Task[Sdk] | None = None
        self._slots = slots(settings.concurrency)
        self._calls = 0
        self._is_retired = False

    @property
    def name(self) -> str:
        return self.settings.model

    async def warm_up(self) -> None:
        """Raises `ModelError` if no call could be made, as when the key is missing."""
        await self.listing()
        async with self.calling():
            pass

    async def close(self) -> None:
        opening, self._opening = self._opening, None
        # An SDK that is still loading has opened nothing, so nobody need wait for it.
        if opening and opening.done() and not opening.cancelled() and not opening.exception():
            await opening.result().close()

    async def retire(self) -> None:
        self._is_retired = True
        if not self._calls:
            await self.close()

    async def listing(self) -> Listing:
        if self._listing is None:
            self._listing = await asyncio.to_thread(look_up, self.settings)
        return self._listing

    @asynccontextmanager
    async def calling(self) -> AsyncIterator[Sdk]:
        """Hold a slot for one attempt, and turn whatever it raises into `ModelError`."""
        self._calls += 1
        try:
            sdk = await self._sdk()
            async with self._slots:
                yield sdk
        except Stop:
            raise
        except Exception as error:
            fault = classify(error, self.name, self.settings.secrets())
        else:
            return
        finally:
            self._calls -= 1
            if self._is_retired:
                await self.retire()
        # The original may quote the key, so no traceback may show it.
        raise fault from None

    async def call(self, work: Callable[[Sdk], Awaitable[T]]) -> T:
        async def attempt() -> T:
            async with self.calling() as sdk:
                return await work(sdk)

        return await retrying(attempt)

    async def _sdk(self) -> Sdk:
        opening = self._opening
        # Sockets belong to one event loop, and a script may start several in turn.
        moved = opening and opening.get_loop() is not asyncio.get_running_loop()
        if moved:
            self._slots = slots(self.settings.concurrency)
        if opening is None or moved or (opening.done() and opening.exception()):
            opening = self._opening = asyncio.create_task(asyncio.to_thread(self._open))
        return opening.result() if opening.done() else await asyncio.shield(opening)

    def _open(self) -> Sdk:
        if self.name.startswith("anthropic/"):
            from agent.models.anthropic_sdk import AnthropicSdk

            return AnthropicSdk(self.settings)
        # Before litellm: two threads that enter its circular imports at different points can fail.
        from agent.models.openai_sdk import OpenAiSdk

        if self.name.startswith("openai/"):
            return OpenAiSdk(self.settings)
        from agent.models.litellm_sdk import LiteLlmSdk

        return LiteLlmSdk(self.settings)
