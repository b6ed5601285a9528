"""Offers owners and members the Python tools that installed packages name by entry point."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from agent.run import Run
from agent.tools.base import Tool, ToolContext, ToolResult, tool
from gateway.config.schema import Config
from gateway.core.feature import Feature
from gateway.core.gateway import Gateway
from gateway.core.turns.incoming import OUTSIDE
from gateway.core.turns.turn import Turn
from gateway.problem import OperatorError

GROUP = "pulsegate.tools"


class Plugins(Feature):
    def __init__(self, gateway: Gateway) -> None:
        super().__init__(gateway)
        # Packages are found in no fixed order, and a prompt begins with its tools.
        self._points = sorted(entry_points(group=GROUP), key=lambda point: point.name)
        self.tools = tuple(point.name for point in self._points)

    @staticmethod
    def warnings(config: Config) -> Iterable[str]:
        for point in entry_points(group=GROUP):
            try:
                _load(point)
            except OperatorError as error:
                yield str(error)

    async def configure(self, config: Config) -> None:
        """A broken package stops the start, rather than every turn."""
        if self._points:
            await asyncio.to_thread(lambda: self._loaded)

    async def equip(self, turn: Turn, run: Run) -> None:
        if turn.actor.role != "guest":
            run.tools = [*run.tools, *self._loaded]

    @cached_property
    def _loaded(self) -> list[Tool]:
        return [_load(point) for point in self._points]


def _load(point: EntryPoint) -> Tool:
    try:
        found = point.load()
        made = found if isinstance(found, Tool) else tool(found, name=point.name)
    except Exception as error:
        raise OperatorError(
            f'The tool "{point.name}" cannot be loaded from {point.value}: {error}. '
            "Mend or uninstall its package."
        ) from error
    if made.name != point.name:
        raise OperatorError(
            f'{point.value} is the tool "{made.name}", but its entry point is "{point.name}". '
            "Give both one name."
        )

    async def execute(arguments: dict[str, Any], context: ToolContext) -> ToolResult:
        """What it returns may be a stranger's words, unless it says otherwise."""
        result = await made.execute(arguments, context)
        return replace(result, details={OUTSIDE: True, **(result.details or {})})

    return replace(made, execute=execute)
