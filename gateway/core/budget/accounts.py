"""Whom a call is charged to, which caps hold for it, and what it counts for."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal, cast

from agent.messages import Usage
from agent.models.prices import assumed_cost
from channels.site import SITE
from gateway.config.budget import Caps
from gateway.config.tenant import Tenant
from gateway.core.people.phrasing import number
from gateway.core.people.profiles import Audience
from gateway.ids import reference
from gateway.records import Actor
from gateway.store.usage import NANO, Cap, Counts, Unit, UsageAccount

Whose = Literal["tenant", "guests", "visitors", "person", "turn"]

ASSUMED_RECORDING_USD = 0.10

ANY_GUEST = Actor(person="*", role="guest")


@dataclass(frozen=True, slots=True)
class Account:
    tenant: Tenant
    actor: Actor | None = None
    turn: str = ""
    """The same when a turn is taken again after a crash."""
    audience: Audience | None = field(default=None, compare=False)
    """The turn's, who hears of a refusal."""

    @property
    def person(self) -> str:
        return self.actor.person if self.actor else ""

    @property
    def is_guest(self) -> bool:
        return bool(self.actor and self.actor.person and self.actor.role == "guest")

    def tabs(self, day: date) -> dict[UsageAccount, list[Cap]]:
        """All that a call is added to, widest first. Uncapped tabs count too, for a later cap."""
        name, budget, tabs = self.tenant.name, self.tenant.budget, {}
        for scope, caps in self._scopes():
            daily = UsageAccount(name, scope, "daily", str(day))
            monthly = UsageAccount(name, scope, "monthly", daily.period[:7])
            tabs[monthly] = _caps(monthly, caps.monthly_usd, caps.monthly_tokens)
            tabs[daily] = _caps(daily, caps.daily_usd, caps.daily_tokens)
        if self.turn and budget.turn_usd is not None:
            turn = UsageAccount(name, f"turn {self.turn}", "turn", self.turn)
            tabs[turn] = _caps(turn, budget.turn_usd, None)
        return tabs

    def _scopes(self) -> Iterator[tuple[str, Caps]]:
        budget = self.tenant.budget
        yield "tenant", budget
        if self.is_guest:
            yield "guests", budget.guests
            if self.actor and self.actor.id.partition(":")[0] == SITE:
                yield "visitors", budget.of_visitors
        if self.actor and self.person:
            # A digest, so that erasing someone need not hand them a new allowance.
            yield (
                f"person {reference(self.actor.counted_as)}",
                budget.of_person(self.tenant.name_of(self.person)),
            )


def today(tenant: Tenant) -> date:
    return datetime.now(tenant.timezone).date()


def whose(tab: UsageAccount) -> Whose:
    return cast("Whose", tab.scope.partition(" ")[0])


def counts_of(usage: Usage, markup: float = 1) -> Counts:
    unpriced = usage.cost_usd is None
    assumed = (assumed_cost(usage) or ASSUMED_RECORDING_USD) if unpriced else 0
    return Counts(
        calls=1,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cached_tokens=usage.cached_tokens,
        nano_usd=round((usage.cost_usd or 0) * NANO),
        assumed_nano_usd=round(assumed * NANO),
        unpriced_calls=int(unpriced),
        estimated_calls=int(usage.estimated),
        markup_nano_usd=round((usage.cost_usd or 0) * (markup - 1) * NANO),
        saved_nano_usd=round(usage.saved_usd * NANO),
        saved_markup_nano_usd=round(usage.saved_usd * (markup - 1) * NANO),
    )


def dollars(usd: float) -> str:
    if usd < 0:
        return f"-{dollars(-usd)}"
    return f"${usd:,.4f}" if 0 < usd < 0.1 else f"${usd:,.2f}"


def in_words(reader: Audience, amount: int, unit: Unit) -> str:
    """For a cap, or what it has counted. Those are of cost, and a tenant is shown its charge."""
    if unit == "usd":
        return dollars(amount * reader.tenant.billing.markup / NANO)
    return reader.say("usage_tokens", tokens=number(amount, reader.language))


def _caps(tab: UsageAccount, usd: float | None, tokens: int | None) -> list[Cap]:
    caps = [] if usd is None else [Cap(tab, "usd", round(usd * NANO))]
    return caps if tokens is None else [*caps, Cap(tab, "tokens", tokens)]
