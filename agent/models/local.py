"""A model whose weights are in this process."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from agent.extras import MissingExtra
from agent.models.base import Connection, ModelError
from agent.shares import Threads

T = TypeVar("T")


class LocalModel(Connection, ABC):
    def __init__(self, name: str) -> None:
        self._name = name
        self._weights: Any = None
        # One call uses every core. A thread of its own keeps waiting calls out of the shared pool.
        self._thread = Threads(1, "local-model")

    @property
    def name(self) -> str:
        return self._name

    @abstractmethod
    def load(self, source: str) -> Any:
        """Load what follows the prefix in the model's name."""

    async def warm_up(self) -> None:
        await self.run(lambda weights: None)

    async def close(self) -> None:
        self._weights = None

    async def run(self, work: Callable[[Any], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._run, work)

    def _run(self, work: Callable[[Any], T]) -> T:
        try:
            weights = self._weights = self._weights or self.load(self.name.partition("/")[2])
        except MissingExtra:
            raise
        except Exception as error:
            raise ModelError("unavailable", f"{self.name} could not be loaded: {error}") from error
        try:
            return work(weights)
        except Exception as error:
            raise ModelError("rejected", f"{self.name}: {error}") from error
