"""What is stored about heartbeats. Each record has one writer, and a fixed largest size."""

from collections.abc import Iterable
from typing import Self

from agent.heartbeat.records import Hush, Kind, Notice, Result, SkipReason, State, Suppression, Why
from agent.messages import Record
from agent.sessions.trimming import shorten
from gateway.features.heartbeats.heartbeat import TenantHeartbeat
from gateway.ids import tenant_and_name
from gateway.store.change import Change
from gateway.store.store import Store

RUNS_KEPT = 20
SUPPRESSIONS_KEPT = 40
DELIVERIES_KEPT = 20

EVERY_TENANT = "*"
"""The scope of the plans, so that a reload reads them all in one round trip."""

_TEXT_TOKENS = 75


class Plan(Record):
    """When a heartbeat ticks. Every process goes by this, whichever config it has loaded."""

    session: str
    every: float
    due: float
    stagger: float = 0
    """Seconds by which it trails the others, whenever all would tick at the same moment."""
    busy: int = 0
    """How many ticks have found the one before still running."""
    busy_at: float = 0


class Delivery(Record):
    to: str
    reference: str
    """Of its trace, which says how the delivery went."""


class LoggedRun(Record):
    """A tick, or several in a row that came to the same."""

    at: float
    times: int = 1
    kind: Kind
    skip_reason: SkipReason | None = None
    error: str = ""
    text: str = ""
    cleared: str = ""
    deliveries: tuple[Delivery, ...] = ()

    @property
    def summary(self) -> str:
        return "\n".join(filter(None, [self.text, self.cleared and f"Cleared: {self.cleared}"]))

    def repeats(self, other: Self) -> bool:
        return self.model_copy(update={"at": other.at, "times": other.times}) == other


class LoggedSuppression(Record):
    at: float
    times: int = 1
    reason: Why
    text: str
    problem: str = ""

    @property
    def subject(self) -> tuple[str, str]:
        return self.reason, self.problem or self.text


class HeartbeatState(Record):
    """Written only by the heartbeat's own turn. The newest of each list comes first."""

    session: str
    state: State = State()
    runs: tuple[LoggedRun, ...] = ()
    suppressions: tuple[LoggedSuppression, ...] = ()
    had_recipients: bool = True
    asked_at: float = 0
    """When it last put a call to the owners, unless they have approved that call."""

    @property
    def newsless_at(self) -> float:
        """When the model was last woken, unless it then had something to tell. Otherwise 0."""
        last = next((run for run in self.runs if run.kind != "skipped"), None)
        return last.at if last and (last.error or not last.deliveries) else 0

    def with_result(self, result: Result, deliveries: list[Delivery]) -> Self:
        found = [each for each in result.notices if each.kind != "cleared"]
        run = LoggedRun(
            at=result.at,
            kind=result.kind,
            skip_reason=result.skip_reason,
            error=shorten(result.error, _TEXT_TOKENS),
            text=_joined([*found, *result.suppressions]),
            cleared=_joined([each for each in result.notices if each.kind == "cleared"]),
            deliveries=tuple(deliveries[:DELIVERIES_KEPT]),
        )
        runs = list(self.runs)
        if runs and run.repeats(runs[0]):
            run = run.model_copy(update={"times": runs.pop(0).times + 1})
        unsent = {each.subject: each for each in reversed(self.suppressions)}
        for each in result.suppressions:
            text = shorten(each.text, _TEXT_TOKENS)
            new = LoggedSuppression(
                at=result.at, reason=each.reason, text=text, problem=each.problem
            )
            times = old.times + 1 if (old := unsent.pop(new.subject, None)) else 1
            unsent[new.subject] = new.model_copy(update={"times": times})
        return self.model_copy(
            update={
                "runs": (run, *runs)[:RUNS_KEPT],
                "suppressions": tuple(reversed(unsent.values()))[:SUPPRESSIONS_KEPT],
            }
        )


def _joined(things: Iterable[Notice | Suppression]) -> str:
    return shorten("\n".join(dict.fromkeys(each.text for each in things)), _TEXT_TOKENS)


class HeartbeatStates:
    def __init__(self, store: Store) -> None:
        self.plans = store.table("heartbeat-plans", Plan)
        self.hushes = store.table("heartbeat-hushes", Hush)
        """By problem, in the scope of a heartbeat's id. Chat commands write them."""
        self._logbooks = store.table("heartbeats", HeartbeatState)

    async def logbook(self, beat: TenantHeartbeat) -> HeartbeatState:
        stored = await self._logbooks.get(beat.tenant.name, beat.name)
        return (
            stored
            if stored and stored.session == beat.session
            else HeartbeatState(session=beat.session)
        )

    async def write(self, change: Change, beat: TenantHeartbeat, logbook: HeartbeatState) -> None:
        self._logbooks.put(change, beat.tenant.name, beat.name, logbook)
        await self._drop_hushes(change, beat.id, {each.id for each in logbook.state.problems})

    async def forget(self, change: Change, beat_id: str) -> None:
        """Remove a heartbeat's results and open problems."""
        tenant, name = tenant_and_name(beat_id)
        self._logbooks.delete(change, tenant, name)
        await self._drop_hushes(change, beat_id, set())

    async def _drop_hushes(self, change: Change, beat_id: str, still_open: set[str]) -> None:
        for problem in (await self.hushes.all(beat_id)).keys() - still_open:
            self.hushes.delete(change, beat_id, problem)
