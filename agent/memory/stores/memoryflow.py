"""`cortex`, with a diary and with what people state outright kept in their own words."""

import re
from collections.abc import Sequence
from itertools import groupby

from agent.memory.records import MAX_CHARS, Match, Memory, MemoryType, Scope, day
from agent.memory.stores.cortex import CortexStore
from agent.messages import Message

DIARY = "diary"
DIARY_CHARS = 300
STANDING_PREFERENCES = 3
WINDOW = 100

_CUES: dict[MemoryType, str] = {
    "preference": r"(I|we) (really )?(prefer|like|love|hate|dislike|always|never)\b",
    "fact": r"(please )?remember that\b|my name is\b|we (decided|agreed)\b|I (live|work) (in|at)\b",
}


class MemoryFlowStore(CortexStore):
    def digest(self, scope: Scope, session: str, said: Sequence[Message]) -> list[Memory]:
        def entry(message: Message, text: str, kind: MemoryType, weight: float, tag: str) -> Memory:
            return Memory(
                scope=scope,
                session=session,
                created_at=message.created_at,
                content=text[:MAX_CHARS],
                type=kind,
                importance=weight,
                tags=(tag,),
            )

        entries = []
        for date, group in groupby(said, lambda message: day(message.created_at)):
            messages = list(group)
            text = " / ".join(message.content[:DIARY_CHARS] for message in messages)
            entries.append(entry(messages[-1], f"{date}: {text}", "context", 0.2, DIARY))
        return entries + [
            entry(message, sentence, kind, 0.7, "promoted")
            for message in said
            for sentence in re.split(r"(?<=[.!?])\s+|\n+", message.content[:MAX_CHARS].strip())
            for kind, cue in _CUES.items()
            if re.match(cue, sentence, re.IGNORECASE) and not sentence.endswith("?")
        ]

    async def recall(self, query: str, scopes: Sequence[Scope], limit: int) -> list[Match]:
        """Three layers: the strongest recent preferences, the last diary entry, then matches."""
        matches = await super().recall(query, scopes, limit)
        if not matches:
            return []
        preferences = await self._latest(scopes, WINDOW, "preference")
        preferences.sort(key=lambda memory: -memory.importance)
        diary = [m for m in await self._latest(scopes, WINDOW, "context") if DIARY in m.tags]
        standing = preferences[:STANDING_PREFERENCES] + diary[:1]
        return matches + [Match(memory, standing=True) for memory in standing]
