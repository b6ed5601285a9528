"""Reading what a model wrote."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

_MOST_TRIES = 50
_DECODER = json.JSONDecoder(
    object_hook=lambda fields: {key: value for key, value in fields.items() if value is not None}
)


def without_reasoning(reply: str) -> str:
    """Some servers leave it in the text, and some chat templates open its block themselves."""
    after = reply.rpartition("</think>")[2]
    return "" if after.lstrip().startswith("<think>") else after


def json_in(reply: str, start: str = r"(?=\{)") -> Iterator[Any]:
    """Each value that follows a match of `start`, whatever fence or prose surrounds it.

    Models write null for what they mean to leave out, so such keys are dropped.
    """
    reply = without_reasoning(reply)
    for found in islice(re.finditer(start, reply, re.MULTILINE), _MOST_TRIES):
        with suppress(ValueError, RecursionError):
            yield _DECODER.raw_decode(reply, found.end())[0]
