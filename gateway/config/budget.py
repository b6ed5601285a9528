"""What a tenant may spend."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gateway.config.people import BUILT_IN_OWNERS, CoreKeys, clean_id
from gateway.config.values import ConfigTable, suggestion


def _false_is_no_cap(written: Any) -> Any:
    if written is True:
        raise ValueError("must be a number, or false for no cap")
    return None if written is False else written


Dollars = Annotated[Annotated[float, Field(ge=0, le=1e9)] | None, BeforeValidator(_false_is_no_cap)]
Tokens = Annotated[Annotated[int, Field(ge=0)] | None, BeforeValidator(_false_is_no_cap)]
PersonName = Annotated[str, AfterValidator(lambda name: clean_id(name) if ":" in name else name)]


class Caps(ConfigTable):
    daily_usd: Dollars = None
    """US dollars in a day, by the tenant's time zone. `false` lifts any cap."""
    daily_tokens: Tokens = None
    """Tokens in a day, in and out together."""
    monthly_usd: Dollars = None
    """US dollars in a calendar month."""
    monthly_tokens: Tokens = None
    """Tokens in a calendar month."""


class GuestCaps(Caps):
    daily_tokens: Tokens = 2_000_000
    """Tokens in a day, in and out together."""


class Budget(Caps):
    turn_usd: Dollars = None
    """US dollars in one turn, its sub-agents included."""
    per_person: Caps = Caps()
    """Caps that each person has for themselves."""
    people: dict[PersonName, Caps] = {}
    """Exceptions to `per_person`, by name or id."""
    guests: GuestCaps = GuestCaps()
    """Caps for all guests together."""
    visitors: Caps = Caps()
    """Caps for all the website's visitors together. Each that is left out is half of `guests`."""

    @property
    def caps_money(self) -> bool:
        tables = (self, self.per_person, self.guests, self.visitors, *self.people.values())
        caps = [cap for table in tables for cap in (table.daily_usd, table.monthly_usd)]
        return any(cap is not None for cap in (self.turn_usd, *caps))

    @property
    def of_visitors(self) -> Caps:
        halves = {
            name: cap // 2 if isinstance(cap, int) else cap / 2
            for name, cap in self.guests
            if cap is not None
        }
        return Caps(**halves | self.visitors.model_dump(exclude_unset=True))

    def of_person(self, person: str) -> Caps:
        if (own := self.people.get(person)) is None:
            return self.per_person
        return self.per_person.model_copy(update=own.model_dump(exclude_unset=True))


class Billing(ConfigTable):
    markup: float = Field(default=1, ge=0, le=1000)
    """The tenant is shown, and [charged](../guides/budgets.md#invoices), its cost times this."""


class SpendKeys(CoreKeys):
    budget: Budget = Budget()
    """Caps on what the tenant's model calls may use."""
    billing: Billing = Billing()
    """What the tenant pays you for them."""

    @model_validator(mode="after")
    def _each_cap_is_someones(self) -> Self:
        for name in self.budget.people:
            if person := self.person_by_id.get(name):
                raise ValueError(f'budget.people: "{name}" is {person}. Use that name')
            if name not in BUILT_IN_OWNERS and not self.knows(name):
                fix = suggestion(name, self.people)
                raise ValueError(f'budget.people: "{name}" is not one of the people. {fix}')
        return self
