"""How a feature joins the daemon. Each overrides only what it needs."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from aiohttp import web

from agent.hooks import Hook
from agent.messages import Message
from agent.outcome import Outcome
from agent.run import Run
from channels.messages import InboundMessage
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.personal_data import Erasure, Inventory, Subject
from gateway.ids import SessionId
from gateway.records import Entry, Role
from gateway.store.change import Change, Timer
from gateway.store.clock import Correction

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway
    from gateway.core.turns.turn import Turn

EntryHandler = Callable[["Turn"], Awaitable[None]]
TimerHandler = Callable[[Timer], Awaitable[None]]
Corrector = Callable[[Correction], Awaitable[None]]

EVERYONE: tuple[Role, ...] = ("owner", "member", "guest")
OWNERS: tuple[Role, ...] = ("owner",)


@dataclass(frozen=True, slots=True)
class ChatCommand:
    """A chat command. The sentence `help_<name>` describes it."""

    name: str
    run: Callable[["Turn", str], Awaitable[None]]
    """Takes the turn and the words after the name."""
    roles: tuple[Role, ...] = EVERYONE
    aside: bool = False
    """Run at once, beside the conversation: `turn.entry.subject` names it, and its history is not
    the turn's."""
    for_staff: bool = False
    """Staff may use it, whatever their role."""

    def is_open_to(self, turn: "Turn") -> bool:
        return turn.actor.role in self.roles or (
            self.for_staff and turn.tenant.is_staff(turn.actor)
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class Restriction:
    """A limit on one run, which holds over whatever any feature adds to it."""

    keeps: Callable[[str], bool] | None = None
    """Whether the run may use the tool of this name."""
    why: str = ""
    """What the model is told if it calls another."""
    first: Sequence[Hook] = ()
    """Run before every feature's hooks."""
    last: Sequence[Hook] = ()
    """Run after every feature's hooks."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Ability:
    """Something that the system prompt says the agent can do, or else that it cannot."""

    name: str = ""
    """A word or two, such as "web search", under which it is listed while it is off."""
    tool: str = ""
    """It is on only in a run that has this tool."""
    is_on: bool = True
    advice: str = ""
    """Its line while it is on, if the tool's own description leaves something to say."""
    setting: str = ""
    """The tenant's key that switches it on."""


class Service:
    def __init__(self, gateway: "Gateway") -> None:
        """Do no I/O here: commands that only read the store build every service too."""
        self.gateway = gateway
        self.store = gateway.store


class Feature(Service):
    tools: Sequence[str] = ()
    """The names of those that it may give a run, which the config's rules can then name."""

    @staticmethod
    def warnings(config: Config) -> Iterable[str]:
        """What is valid yet unlikely to be meant, for `pulsegate check`."""
        return ()

    def commands(self) -> Iterable[ChatCommand]:
        return ()

    def entries(self) -> Mapping[str, EntryHandler]:
        """Handlers of mailbox entries, by kind."""
        return {}

    def timers(self) -> Mapping[str, TimerHandler]:
        """Handlers of due times, by kind. Each commits a change that is `firing` its timer."""
        return {}

    def correctors(self) -> Mapping[str, Corrector]:
        """For each kind of timer whose due time is also in a record. Others are just moved."""
        return {}

    def public_routes(self) -> Iterable[web.RouteDef]:
        return ()

    async def configure(self, config: Config) -> None:
        """Called when a working process starts, and after each reload."""

    async def overhear(self, tenant: Tenant, message: InboundMessage) -> bool:
        """At intake, anyone's line in a room that has no mention. True makes it count as one."""
        return False

    async def intercept(self, turn: "Turn") -> bool:
        """Return True after dealing with a person's messages, to keep them from the agent."""
        return False

    async def precede(self, turn: "Turn") -> Sequence[Message]:
        """Messages that join the history just before a person's."""
        return ()

    async def compose(self, turn: "Turn", entry: Entry, message: Message) -> Message:
        """Add to what the model is shown of a person's message."""
        return message

    async def equip(self, turn: "Turn", run: Run) -> None:
        """Add tools, hooks, listeners or instructions to a run that is about to begin.

        Only add: other features may come later. To take away, use `restrict`.
        """

    def abilities(self, turn: "Turn") -> Iterable[Ability]:
        """For the system prompt, which must not change between turns: go by the config alone."""
        return ()

    async def restrict(self, turn: "Turn", run: Run) -> Restriction | None:
        return None

    async def conclude(self, turn: "Turn", outcome: Outcome) -> None:
        """Add to `turn.change`, the turn's last write."""

    async def give_up(self, turn: "Turn") -> None:
        """The turn's handler raised, or kept killing its worker. Its entries are being dropped.

        The sender gets an apology, unless this replies or sets `turn.ending.replied`.
        """

    async def abandon(self, turn: "Turn") -> None:
        """The person sent `/stop` or `/new`: end whatever the session still has open."""

    async def put_away(self, change: Change, tenant: Tenant, session: SessionId) -> None:
        """A chat has gone idle: take out of Redis what it can do without. A turn may have begun."""

    async def pending(self, turn: "Turn", erasure: Erasure) -> None:
        """Before a history is erased: end open work, which could write the words back.

        Also drop what only `erasure.messages` lead to. Commit at once, since a second try after a
        crash may no longer find those messages.
        """

    async def erase(self, turn: "Turn", erasure: Erasure) -> None:
        """After the history, in each session that is reached. It must be safe to do again.

        `/forget`, `pulsegate erase` and retention all come here.
        """

    async def export(self, subject: Subject) -> Mapping[str, object]:
        """Records for `person.json`, by name. A `Path` is a folder, for the archive."""
        return {}

    def folders(self, erasure: Erasure) -> Mapping[Path, str]:
        """Those of the person or group, each with what the names of its files are shown under.

        They are listed for the confirmation, and removed or searched for the words.
        """
        return {}

    async def take_stock(self, erasure: Erasure, inventory: Inventory) -> None:
        """Add what `erase` would take of the belongings, for the confirmation."""

    def sequels(self, messages: Sequence[Message]) -> Callable[[Message], bool]:
        """Tells which later messages came of work that these started, and so go with them."""
        return lambda later: False

    async def hang_up(self) -> None:
        """The public listener is closing: end the responses that would otherwise go on."""

    async def release(self, tenant: str) -> None:
        """The tenant is being deleted: end what this process runs for it, such as its servers."""

    async def close(self) -> None:
        pass
