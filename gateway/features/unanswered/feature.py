"""Notes the questions that got no answer, by what the turn itself shows. It calls no model."""

import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Literal
from weakref import WeakSet

from agent.documents.rag import PREFACE
from agent.hooks import Hook
from agent.messages import Record
from agent.models.base import Request
from agent.outcome import Outcome
from agent.run import Run
from agent.search.words import FILLER, words
from channels.markup import visible
from gateway.core.feature import Ability, Feature
from gateway.core.personal_data import Erasure, Subject
from gateway.core.turns.turn import Turn
from gateway.features.memory.knowledge import KnowledgeFolders
from gateway.features.unanswered.admissions import admits_ignorance
from gateway.ids import reference
from gateway.store.change import Change

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

MOST_KEPT = 300
MOST_OF_ONE_ASKER = 20

_LONGEST = 500
_QUESTION_MARKS = frozenset("?\uff1f\u061f")
_SEARCHES = {"rag_query", "memory_recall", "search-session-memory", "search-tenant-memory"}
"""After any other tool, "I cannot find it" is about an order or a file, and not the knowledge."""

Sign = Literal["admitted", "unmatched"]


class Question(Record):
    text: str
    reply: str
    sign: Sign
    at: float
    session: str
    person: str
    counted_as: str
    references: tuple[str, ...]

    @property
    def topic(self) -> str:
        """The same for all who ask in the same words."""
        return reference(*words(self.text) or self.text)


class Unanswered(Feature):
    def __init__(self, gateway: "Gateway", knowledge: KnowledgeFolders) -> None:
        super().__init__(gateway)
        self._knowledge = knowledge
        self._questions = self.store.table("unanswered", Question)
        self._passages = _Passages()

    async def listed(self, tenant: str) -> list[list[Question]]:
        """By topic, each with its latest first. The surest and most asked topics come first."""
        topics: dict[str, list[Question]] = {}
        for each in sorted((await self._questions.all(tenant)).values(), key=lambda q: -q.at):
            topics.setdefault(each.topic, []).append(each)
        return sorted(topics.values(), key=lambda asked: (asked[0].sign != "admitted", -len(asked)))

    async def dismiss(self, tenant: str, topic: str) -> None:
        questions = await self._questions.all(tenant)
        names = (name for name, each in questions.items() if each.topic == topic)
        await self.store.commit(self._without(Change(), tenant, names))

    def abilities(self, turn: Turn) -> Iterable[Ability]:
        if turn.actor.role == "guest" and turn.tenant.knowledge.guests:
            yield Ability(advice="If you were not given a fact, say that you don't know it.")

    async def equip(self, turn: Turn, run: Run) -> None:
        if turn.actor.role == "guest" and turn.tenant.knowledge.guests:
            run.hooks = [*run.hooks, self._passages]

    async def conclude(self, turn: Turn, outcome: Outcome) -> None:
        if turn.entry.kind != "message" or outcome.status != "completed":
            return
        text = "\n".join(each.message.text for each in turn.entries if each.message).strip()
        if not text or not (sign := await self._sign(turn, text, outcome)):
            return
        question = Question(
            text=text[:_LONGEST],
            reply=turn.config.masker.mask(visible(outcome.text))[:_LONGEST],
            sign=sign,
            at=time.time(),
            session=turn.session,
            person=turn.actor.person,
            counted_as=turn.actor.counted_as,
            references=tuple(each.id for each in turn.entries),
        )
        tenant, name = turn.tenant.name, reference(turn.session, question.person, question.topic)
        others = await self._questions.all(tenant)
        others.pop(name, None)
        self._without(turn.change, tenant, _crowded_out(others, question.counted_as))
        self._questions.put(turn.change, tenant, name, question)

    async def pending(self, turn: Turn, erasure: Erasure) -> None:
        order, erased = erasure.order, {each.id for each in erasure.messages}

        def goes(question: Question) -> bool:
            if erasure.is_whole or not erased.isdisjoint(question.references):
                return True
            if order.before is not None and erasure.is_retention:
                return question.at < order.before
            is_reached = order.what == "words" or question.person == order.person
            return is_reached and erasure.takes(f"{question.text}\n{question.reply}")

        questions = await self._questions.all(turn.tenant.name)
        names = [n for n, each in questions.items() if each.session == turn.session and goes(each)]
        if names:
            await self.store.commit(self._without(Change(), turn.tenant.name, names))

    async def export(self, subject: Subject) -> Mapping[str, object]:
        questions = (await self._questions.all(subject.tenant.name)).values()
        return {"unanswered": [each for each in questions if each.person in subject.names]}

    async def _sign(self, turn: Turn, text: str, outcome: Outcome) -> Sign | None:
        tenant, is_guest = turn.tenant, turn.actor.role == "guest"
        if not _SEARCHES.issuperset(outcome.ran):
            return None
        # A colleague's private chat is of the owners' concern only where the bot has a manual.
        if not (is_guest or await self._knowledge.has_files(tenant)):
            return None
        if admits_ignorance(visible(outcome.text)):
            return "admitted"
        is_unmatched = turn in self._passages.lacked_by and not outcome.ran
        is_question = not (_QUESTION_MARKS.isdisjoint(text) or FILLER.issuperset(words(text)))
        if is_unmatched and is_question and await self._knowledge.has_files(tenant):
            return "unmatched"
        return None

    def _without(self, change: Change, tenant: str, names: Iterable[str]) -> Change:
        for name in names:
            self._questions.delete(change, tenant, name)
        return change


class _Passages(Hook):
    """Comes after the hook that looks a request up in the documents."""

    def __init__(self) -> None:
        self.lacked_by: WeakSet[Turn] = WeakSet()

    async def before_model(self, request: Request, run: Run) -> Request:
        if not any(note.startswith(PREFACE) for note in request.notes):
            self.lacked_by.add(run.deps)
        return request


def _crowded_out(questions: dict[str, Question], asker: str) -> list[str]:
    """Those that make room for one more. Nobody can push out all the others' questions."""
    latest = sorted(questions, key=lambda name: -questions[name].at)
    own = [name for name in latest if questions[name].counted_as == asker]
    return own[MOST_OF_ONE_ASKER - 1 :] or latest[MOST_KEPT - 1 :]
