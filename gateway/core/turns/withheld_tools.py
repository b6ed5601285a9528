"""Tools that a conversation has, but that one of its turns may not use."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain

from agent.tools.base import Tool
from gateway.core.turns.turn import Turn

NOT_UNASKED = "This tool works only while a person's own message is being answered."


def withheld(turn: Turn, tools: Iterable[Tool], why: str) -> list[Tool]:
    """In a chat they stay listed, since the tools begin a prompt that must only grow."""
    return [replace(tool, refusal=why) for tool in tools] if turn.session.is_chat else []


def narrowed(
    turn: Turn, tools: Iterable[Tool], keeps: Callable[[str], bool], why: str
) -> list[Tool]:
    """The same tools in the same order, with the others withheld."""
    each = ([tool] if keeps(tool.name) else withheld(turn, [tool], why) for tool in tools)
    return list(chain.from_iterable(each))
