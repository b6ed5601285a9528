"""Counts each call to an account, and keeps it within the account's caps."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from agent.messages import Usage, new_id
from agent.outcome import Stop
from gateway.core.budget.accounts import Account, counts_of, today, whose
from gateway.core.budget.credit_pause import Pauses
from gateway.core.budget.notices import Notices
from gateway.core.budget.reservations import Reservations
from gateway.core.budget.usage_writer import Charge, UsageWriter
from gateway.core.feature import Service
from gateway.store.usage import BilledCall, Cap, Counts, Hold, Labels, Obstacle, UsageSheets

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

SHORT_ANSWER = 8192
"""Tokens. Nearly every answer fits, and reserving so many holds up no other call."""
INTERRUPTED = "interrupted"
"""The purpose that a call is counted under if its process dies."""


class TooMuchToReserve(Exception):
    pass


class Spending(Service):
    """What the meters of one process share."""

    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self.sheets = UsageSheets(self.store)
        self.notices = Notices(gateway)
        self.pauses = Pauses(gateway, self.notices)
        self.books = UsageWriter(self.store, self.sheets, self.notices.standing)
        self.reservations = Reservations(self.sheets, self.books, self.store.signals)
        self._flagged: set[str] = set()

    def flag_unpriced(self, model: str) -> None:
        if model not in self._flagged:
            self._flagged.add(model)
            self.gateway.background.spawn(self.notices.unpriced(model))

    async def close(self) -> None:
        await self.reservations.close()
        await self.books.close()


@dataclass(slots=True)
class Reservation:
    labels: Labels
    worst: BilledCall
    caps: list[Cap]


@dataclass(frozen=True, slots=True)
class AccountMeter:
    spending: Spending
    account: Account
    is_free: bool = False
    """A model in this process is counted, but uses up no cap."""
    only_if_ample: bool = False
    """Raise `TooMuchToReserve` rather than tie up much of a budget for a long answer."""

    @property
    def is_capped(self) -> bool:
        return any(self.account.tabs(today(self.account.tenant)).values())

    async def reserve(self, model: str, purpose: str, estimate: Usage) -> Reservation:
        account = self.account
        day = today(account.tenant)
        tabs = {} if self.is_free else account.tabs(day)
        caps = [cap for its_caps in tabs.values() for cap in its_caps]
        name, reservations = account.tenant.name, self.spending.reservations
        # It names nobody, as an erasure would not find it.
        lost = Labels(name, str(day), "", model, INTERRUPTED)
        hold = None if self.is_free else Hold(name, new_id())
        # A cap of their own is the operator's word on a guest's share.
        own = [tab for tab, its_caps in tabs.items() if whose(tab) == "person" and not its_caps]
        worst = BilledCall(
            lost, self._counts(estimate), list(tabs), hold, own if account.is_guest else ()
        )
        if caps:
            sparing = self.only_if_ample and estimate.output_tokens > SHORT_ANSWER
            obstacle = await reservations.make(worst, caps, only_if_ample=sparing)
            if obstacle and not obstacle.is_spent:
                raise TooMuchToReserve
            if obstacle:
                raise await self._refused(obstacle)
        elif hold:
            reservations.make_soon(worst)
        return Reservation(lost._replace(person=account.person, purpose=purpose), worst, caps)

    async def extend(self, reservation: Reservation, used: Usage, estimate: Usage) -> None:
        if not (caps := reservation.caps):
            return
        worst = replace(reservation.worst, counts=self._counts(estimate))
        if obstacle := await self.spending.reservations.extend(worst, caps, counts_of(used)):
            raise await self._refused(obstacle)
        if worst.counts.output_tokens > reservation.worst.counts.output_tokens:
            reservation.worst = worst

    async def settle(self, reservation: Reservation, model: str, usage: Usage) -> None:
        used, worst, caps = self._counts(usage), reservation.worst, reservation.caps
        if worst.hold:
            self.spending.reservations.end(worst.hold)
        call = BilledCall(reservation.labels._replace(model=model), used, worst.tabs, worst.hold)
        overran = any(used.amount(cap.unit) > worst.counts.amount(cap.unit) for cap in caps)
        # Redis judges a share by what has been written, so a large step in one cannot wait either.
        overran |= bool(worst.sharers) and any(used.amount(c.unit) > c.limit / 1000 for c in caps)
        self.spending.books.enter(Charge(call, self.account, caps, overran))
        if usage.cost_usd is None and any(cap.unit == "usd" for cap in caps):
            self.spending.flag_unpriced(model)

    def _counts(self, usage: Usage) -> Counts:
        return counts_of(usage, self.account.tenant.billing.markup)

    async def _refused(self, obstacle: Obstacle) -> Stop:
        if obstacle.is_spent and not obstacle.is_share:
            await self.spending.notices.spent(self.account, obstacle.cap)
        return await self.spending.notices.refusal(self.account, _refusal(obstacle))


def _refusal(obstacle: Obstacle) -> str:
    """None of these names an amount: a guest may be reading, if only in the same room."""
    if not obstacle.is_spent:
        return "budget_reserved"
    tab = obstacle.cap.tab
    is_own = obstacle.is_share or whose(tab) == "person"
    return f"budget_own_{tab.span}" if is_own else f"budget_{tab.span}"
