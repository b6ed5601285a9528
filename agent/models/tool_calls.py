"""Joins the pieces of streamed tool calls, as servers really send them.

OpenAI numbers each call, names it once and sends its arguments in pieces. Others leave out or
repeat the index, the id or the name, and send arguments whole, twice, or for several calls at once.
"""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from agent.models.base import Json

SIGNATURE_KEYS = ("provider_specific_fields", "extra_content")
_VALUE = re.compile(r"[^\s,]")
_DECORATION = re.compile(r"^(functions?|tools?|default_api)[.:]|<\|.*|:\d+$")
_decode = json.JSONDecoder(strict=False).raw_decode


@dataclass(slots=True)
class StreamedCall:
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    signature: Json = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    @property
    def is_whole(self) -> bool:
        return bool(self.pieces) and _is_whole(self.pieces)


class CallJoiner:
    def __init__(self, tools: Collection[str]) -> None:
        self._tools = tools
        self.calls: list[StreamedCall] = []
        self._at: dict[object, StreamedCall] = {}
        self._with_id: dict[tuple[object, str], StreamedCall] = {}

    def take(self, piece: Json) -> None:
        function = piece.get("function") or piece
        # litellm hides Gemini's signature in the id as well as sending it beside it.
        given_id = str(piece.get("id") or "").partition("__thought__")[0]
        index, name = piece.get("index"), function.get("name") or ""
        arguments = function.get("arguments", function.get("parameters"))
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
        call = self._continued(index, given_id, name)
        if call is None or (name and self._starts_another(call, given_id, name, arguments)):
            self.calls.append(call := StreamedCall())
        call.id = call.id or given_id
        # A name may come once, with every piece, a little longer each time, or in pieces.
        call.name = name if name.startswith(call.name) else call.name + name
        if arguments and (call.pieces or not arguments.isspace()):
            call.pieces.append(arguments)
        call.signature |= {key: piece[key] for key in SIGNATURE_KEYS if piece.get(key)}
        self._at[index] = self._with_id[index, given_id] = self._with_id[None, given_id] = call

    def finished(self) -> list[StreamedCall]:
        """Each call once. Arguments whose meaning is not clear stay as they came."""
        found: dict[object, StreamedCall] = {}
        for call in self.calls:
            bare = _DECORATION.sub("", call.name).strip()
            name = bare if call.name not in self._tools and bare in self._tools else call.name
            if not (name or call.pieces):
                continue
            for position, arguments in enumerate(_objects(call.pieces) or [call.arguments]):
                signature = {} if position else call.signature
                each = replace(call, name=name, pieces=[arguments], signature=signature)
                found.setdefault((call.id or id(call), name, arguments), each)
        return list(found.values())

    def _continued(self, index: object, given_id: str, name: str) -> StreamedCall | None:
        """The call that a piece belongs to, unless it turns out to start another."""
        if given_id and (call := self._with_id.get((index, given_id))):
            return call
        if index is not None and index in self._at:
            return self._at[index]
        if not self.calls or (name and index is not None):
            return None
        # With no index, or with one that counts pieces in place of calls.
        if given_id and (call := self._with_id.get((None, given_id))):
            return call
        last = self.calls[-1]
        return last if name or not (given_id and last.is_whole) else None

    def _starts_another(self, call: StreamedCall, given_id: str, name: str, arguments: str) -> bool:
        has_other_id = bool(given_id and call.id and given_id != call.id)
        if not call.name:
            return False
        if name != call.name:
            are_two_tools = call.name in self._tools and name in self._tools
            return bool(call.pieces) or has_other_id or are_two_tools
        if not has_other_id:
            return False
        # A few servers make up an id for each piece.
        return not arguments or call.is_whole or (bool(call.pieces) and _is_whole([arguments]))


def _is_whole(pieces: list[str]) -> bool:
    return "".join(pieces[-3:]).rstrip().endswith(("}", '}"')) and _objects(pieces) is not None


def _objects(pieces: list[str]) -> list[str] | None:
    """The JSON object of each call in these arguments, or None if they are anything else."""
    try:
        found = list(_values("".join(pieces)))
    except (ValueError, RecursionError):
        # Each piece may have held all that came before it, or the last one all of it again.
        *earlier, last = pieces
        repeats = last.startswith("".join(earlier)) or all(map(last.startswith, earlier))
        return _objects([last]) if earlier and repeats else None
    distinct = {json.dumps(value, sort_keys=True): source for value, source in found if value}
    return list(distinct.values()) or ["{}"]


def _values(text: str) -> Iterator[tuple[Json, str]]:
    end = 0
    while found := _VALUE.search(text, end):
        if end and found[0] == "}" and not text[end:].strip("} \n"):
            return
        value, end = _decode(text, found.start())
        if isinstance(value, dict):
            yield value, text[found.start() : end]
        elif isinstance(value, str):
            yield from _values(value)
        elif isinstance(value, list) and all(isinstance(each, dict) for each in value):
            yield from ((each, json.dumps(each, ensure_ascii=False)) for each in value)
        elif value is not None:
            raise ValueError("not an object")
