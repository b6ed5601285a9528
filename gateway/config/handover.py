"""When and how a person takes over from the bot."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from gateway.config.heartbeats import Hours
from gateway.config.people import BUILT_IN_OWNERS, CoreKeys
from gateway.config.values import Duration, Lowered, Many, Name, suggestion
from gateway.records import Actor


class HandoverKeys(CoreKeys):
    handover: bool = True
    """Whether people can ask for a person in place of the bot."""
    handover_wait: Duration = 1800
    """How long someone waits for a person's answer before the bot resumes."""
    staff: Many[Name] = ()
    """Those of `people` who [may take over](../guides/handover.md#staff), besides owners."""
    owner_console: bool = False
    """Whether an owner's `/login` opens all that `console_token` does, private chats included."""
    handover_history: Annotated[Literal["console", "chat", "off"], Lowered] = "console"
    """Where staff see [the conversation so far](../guides/handover.md#what-staff-can-read)."""
    opening_hours: Many[Hours] = ()
    """When staff answer, such as ["mon-fri 09:00-17:00", "sat 10:00-14:00"]. Left out, always."""

    @model_validator(mode="after")
    def _staff_are_people(self) -> Self:
        for name in set(self.staff) - self.people.keys():
            raise ValueError(
                f'staff: "{name}" is not one of the tenant\'s people. '
                f"Add [people.{name}]. {suggestion(name, self.people) if self.people else ''}"
            )
        return self

    def people_named(self, key_of: Callable[[str], str]) -> dict[str, Any]:
        return super().people_named(key_of) | {"staff": tuple(map(key_of, self.staff))}

    @property
    def all_staff(self) -> list[str]:
        return [n for n, each in self.people.items() if each.role == "owner" or n in self.staff]

    def is_staff(self, actor: Actor) -> bool:
        return actor.role == "owner" or actor.person in self.all_staff

    def reads_everything(self, person: str) -> bool:
        """Being an owner is not enough: what a member says in private is not an owner's to read."""
        return person in BUILT_IN_OWNERS or (self.owner_console and person in self.owners)

    @property
    def has_customers(self) -> bool:
        """Otherwise its guests are friends or family, who expect no staff to read along."""
        return bool(self.staff) or any("*" in each.allow for each in self.channels.values())

    def closed_until(self, moment: float) -> float | None:
        """None while it is open."""
        stretches = [replace(each, zone=self.timezone) for each in self.opening_hours]
        if any(each.holds(moment) for each in stretches):
            return None
        return min((each.next_opening(moment) for each in stretches), default=None)
