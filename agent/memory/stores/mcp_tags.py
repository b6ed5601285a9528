"""For a server that keeps only text: a last line that holds a memory's scope and details.

It is `[<word> <base64 of JSON>]`, so that none of our own words match a search.
"""

import json
import re
from base64 import b64decode, b64encode
from typing import Any

from agent.memory.records import Memory, Scope, stable_id

_TAG = re.compile(r"\[pg[0-9a-f]{16} ([A-Za-z0-9+/=]+)\]")


def word(scope: Scope) -> str:
    """A search for it lists the scope."""
    return f"pg{stable_id(scope)}"


def tagged(memory: Memory) -> str:
    facts = memory.details() | {"id": memory.id, "scope": memory.scope.key}
    packed = b64encode(json.dumps(facts, separators=(",", ":")).encode()).decode()
    return f"{memory.content}\n[{word(memory.scope)} {packed}]"


def untagged(text: str) -> tuple[str, Any]:
    """The content, and what its tag holds or None. Only the last counts: ours follows any other."""
    content, start, rest = text.rstrip().rpartition("[pg")
    if not (tag := _TAG.fullmatch(start + rest)):
        return text, None
    try:
        return content[:-1], json.loads(b64decode(tag[1]))
    except ValueError:
        return text, None
