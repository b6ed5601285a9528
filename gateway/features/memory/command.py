"""`/memory`: what is remembered here, and correcting or deleting it, with no model call."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from agent.memory import Memory, MemoryService, Refused, StoreError, Unsupported, visible_scopes
from agent.memory.records import MAX_CHARS
from channels.messages import Button, Reply
from gateway.core.feature import Service
from gateway.core.turns.turn import Turn
from gateway.features.memory.indexes import TenantIndexes
from gateway.features.memory.learning import Learner
from gateway.ids import reference

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

PAGE = 20

_EVERY = 1_000_000
_LISTED_CHARS = 300
_OUTSIDE = "†"
_EDIT = ("edit", "correct", "update", "fix")
_VOUCH = "right"
_SEALS = re.compile(r"[0-9a-f]{6}( [0-9a-f]{6})*")
_SEALS_A_BUTTON = 7
"""So many fit in its 64 bytes."""
_DELETE = ("delete", "remove", "forget")


class MemoryCommand(Service):
    def __init__(self, gateway: "Gateway", indexes: TenantIndexes, learner: Learner) -> None:
        super().__init__(gateway)
        self._indexes, self._learner = indexes, learner

    async def run(self, turn: Turn, words: str) -> None:
        try:
            async with self._indexes.of(turn.tenant) as shelf:
                await self._run(turn, shelf.memory, words.strip())
        except Unsupported:
            turn.say("memory_unsupported")
        except (Refused, StoreError) as error:
            turn.fail(f"memory: {error}")

    async def _run(self, turn: Turn, service: MemoryService, words: str) -> None:
        verb, code, text = (*words.split(maxsplit=2), "", "", "")[:3]
        known = await _by_code(turn, service)
        if verb.lower() in (*_EDIT, *_DELETE):
            memory = known.get(code.strip("[]:").lower())
            # More words after "delete" may be more codes, which must not be passed over.
            if not code or bool(text) != (verb.lower() in _EDIT):
                turn.say("memory_usage")
            elif memory is None:
                turn.say("memory_unknown")
            else:
                await self._change(turn, service, memory, text)
        elif verb.lower() == _VOUCH and (seals := _SEALS.fullmatch(f"{code} {text}".strip())):
            await _vouch(turn, service, known.values(), seals[0].split())
        elif memory := known.get(words.lower()):
            _show(turn, [_line(turn, words.lower(), memory, MAX_CHARS)], [memory], MAX_CHARS)
        elif words.lower() in ("", "list") or (words.isdecimal() and len(words) < 4):
            _list(turn, known, max(int(words), 1) if words.isdecimal() else 1)
        else:
            await _search(turn, service, known, words)

    async def _change(self, turn: Turn, service: MemoryService, memory: Memory, text: str) -> None:
        """With no text, delete it."""
        if not turn.entry.may_steer_session:
            turn.say("command_not_allowed")
        elif len(text) > MAX_CHARS:
            turn.say("memory_too_long", limit=MAX_CHARS)
        else:
            await self._learner.pass_over(memory)
            if text:
                await service.update(turn.identity, memory.id, text, memory.scope.kind)
            else:
                await service.delete(turn.identity, memory.id)
            turn.say("memory_corrected" if text else "memory_deleted")


async def _by_code(turn: Turn, service: MemoryService) -> dict[str, Memory]:
    """Under short codes which, unlike places in a list, stay the same as others come and go."""
    # A room may hold guests, who must not read the team's.
    scopes = visible_scopes(turn.identity)[: None if turn.entry.private else 1]
    every = {reference(m.id): m for scope in scopes for m in await service.latest(scope, _EVERY)}
    short = Counter(code[:5] for code in every)
    return {code[:5] if short[code[:5]] == 1 else code: each for code, each in every.items()}


async def _vouch(
    turn: Turn, service: MemoryService, known: Iterable[Memory], seals: Sequence[str]
) -> None:
    """Take the mark off those that still say what was shown."""
    if not turn.entry.may_steer_session:
        turn.say("command_not_allowed")
        return
    meant = [each for each in known if each.outside and _seal(each) in seals]
    for memory in meant:
        await service.update(turn.identity, memory.id, memory.content, memory.scope.kind)
    turn.say("memory_vouched", count=len(meant))


def _seal(memory: Memory) -> str:
    return reference(memory.id, memory.content)[:6]


def _list(turn: Turn, known: dict[str, Memory], page: int) -> None:
    if not known:
        turn.say("memory_none")
        return
    pages = -(-len(known) // PAGE)
    page = min(page, pages)
    shown = dict([*known.items()][(page - 1) * PAGE : page * PAGE])
    lines = [turn.sentence("memory_heading", count=len(known))]
    lines += [_line(turn, *each) for each in shown.items()]
    if page < pages:
        lines.append(turn.sentence("memory_next", page=page + 1))
    _show(turn, lines, [*shown.values()])


async def _search(turn: Turn, service: MemoryService, known: dict[str, Memory], words: str) -> None:
    codes = {memory.id: code for code, memory in known.items()}
    found = [m for m in await service.search(turn.identity, words, 2 * PAGE) if m.id in codes]
    lines = [_line(turn, codes[memory.id], memory) for memory in found[:PAGE]]
    if len(found) > PAGE:
        lines.append(turn.sentence("memory_more"))
    _show(turn, lines or [turn.sentence("memory_no_match")], found[:PAGE])


def _line(turn: Turn, code: str, memory: Memory, chars: int = _LISTED_CHARS) -> str:
    text = " ".join(memory.content[:chars].split()) + "…" * (len(memory.content) > chars)
    team = [turn.sentence("memory_team")] if memory.scope.kind == "team" else []
    outside = [_OUTSIDE] if memory.outside else []
    return " ".join([f"[{code}]", text, *team, *outside])


def _show(
    turn: Turn, lines: Sequence[str], memories: Sequence[Memory], chars: int = _LISTED_CHARS
) -> None:
    turn.ending.relays = True  # A memory's deletion would not look for it in the transcript.
    is_outside = any(each.outside for each in memories)
    footnote = [f"{_OUTSIDE} {turn.sentence('memory_outside')}"] if is_outside else []
    text = "\n".join([*lines, "", *footnote, turn.sentence("memory_usage")])
    whole = [each for each in memories if each.outside and len(each.content) <= chars]
    command = " ".join([f"/memory {_VOUCH}", *map(_seal, whole[:_SEALS_A_BUTTON])])
    buttons = (
        (Button(label=turn.sentence("memory_vouch_button"), command=command),) if whole else ()
    )
    turn.reply(Reply(text=text, verbatim=True, outside=is_outside, buttons=buttons))
