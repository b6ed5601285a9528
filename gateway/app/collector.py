"""Tunes Python's garbage collector, whose pauses hold every turn and webhook up."""

import gc

_YOUNG = 20_000
"""New objects between collections. At the usual 700, they slow every import."""
_USUAL, _NEVER = 10, 1 << 30
"""Collections of new objects between those of older ones."""


def collect_less_often() -> None:
    gc.set_threshold(_YOUNG, _USUAL)


def begin_start_up() -> None:
    """What outlasts one collection now lives for good, so none need walk it again."""
    gc.set_threshold(_YOUNG, _NEVER)


def end_start_up() -> None:
    gc.freeze()
    collect_less_often()
