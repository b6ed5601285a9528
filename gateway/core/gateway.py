"""The parts of one process, joined. `app/` adds the features, and sets it all running."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from agent.tools.masking import Masker
from gateway.background import Background
from gateway.config.schema import Config
from gateway.core.address_watch import AddressWatch
from gateway.core.aof_rewrite import AofRewrite
from gateway.core.bots.bots import Bots
from gateway.core.bots.removal import BotRemoval
from gateway.core.clients import Clients
from gateway.core.delivery.delivery_reports import DeliveryReports
from gateway.core.delivery.media_links import MediaLinks
from gateway.core.delivery.operator import Operator
from gateway.core.delivery.reply_windows import ReplyWindows
from gateway.core.delivery.sender import LetterSender
from gateway.core.feature import ChatCommand, EntryHandler, Feature, TimerHandler
from gateway.core.identity.departures import Departures
from gateway.core.identity.identities import Identities
from gateway.core.idle_chats import IdleChats
from gateway.core.intake.intake import Intake
from gateway.core.intake.known_chats import Chats
from gateway.core.models import Models
from gateway.core.people.names import DisplayNames
from gateway.core.people.pairing import Pairing
from gateway.core.people.people import People
from gateway.core.people.profiles import Profiles
from gateway.core.session_files import SessionFiles
from gateway.core.shares import Shares
from gateway.core.store_watch import StoreWatch
from gateway.core.turns.chat import Chat
from gateway.core.turns.commands import Commands
from gateway.problem import OperatorError
from gateway.store.store import Store

F = TypeVar("F", bound=Feature)
T = TypeVar("T")


class Gateway:
    def __init__(self, config: Config, store: Store) -> None:
        self.config = config
        """Replaced on reload. Work that is under way keeps the one that it began with."""
        self.store = store
        self.background = Background()
        self.vitals: dict[str, Callable[[], bool]] = {}
        """Each is false once only a restart can help. `/healthz` and the watchdog read them."""
        self.people = People(store)
        self.names = DisplayNames(store, self.people)
        self.profiles = Profiles(store)
        self.chats = Chats(store, self.people)
        self.files = SessionFiles()
        self.operator = Operator(self)
        self.intake = Intake(self)
        self.bots = Bots(self)
        self.models = Models(self)
        self.courier = LetterSender(self)
        self.features: list[Feature] = []
        self.commands: dict[str, ChatCommand] = {}
        self.entries: dict[str, EntryHandler] = {}
        self.timers: dict[str, TimerHandler] = {}
        self.tools: dict[str, Feature] = {}
        self.identities = self.add(Identities(self))
        self.add(Chat(self))
        self.add(Commands(self))
        self.pairing = self.add(Pairing(self))
        self.clients = self.add(Clients(self))
        self.windows = self.add(ReplyWindows(self))
        self.delivery_reports = self.add(DeliveryReports(self))
        self.media_links = self.add(MediaLinks(self))
        self.shares = self.add(Shares(self))
        self.store_watch = self.add(StoreWatch(self))
        self.add(AddressWatch(self))
        self.add(AofRewrite(self))
        self.add(Departures(self))
        self.add(IdleChats(self))
        self.bot_removal = BotRemoval(self)

    @property
    def masker(self) -> Masker:
        return self.config.masker

    def add(self, feature: F) -> F:
        self.features.append(feature)
        _declare(self.commands, "command", ((each.name, each) for each in feature.commands()))
        _declare(self.entries, "entry kind", feature.entries().items())
        _declare(self.timers, "timer kind", feature.timers().items())
        tools: list[tuple[str, Feature]] = [(name, feature) for name in feature.tools]
        _declare(self.tools, "tool", tools)
        return feature

    async def open(self) -> None:
        """Give the config its tenants' keys, without which their data cannot be found."""
        self.config = await self.identities.settle(self.config)
        await self.identities.tell_operator()

    async def apply(self, config: Config) -> None:
        """Put a config in force, at the start or on reload."""
        if config.written is None:
            async with self.identities.applying:
                await self.apply(await self.identities.settle(config))
            return
        settings = config.gateway
        # A tenant never gets every slot, so that another's turn can always begin.
        await self.store.configure(
            tenant_slots=max(1, min(settings.tenant_slots, settings.slots - 1))
        )
        self.config = config
        await self.bots.configure(config)
        self.models.configure(config)
        for feature in self.features:
            await feature.configure(config)

    async def close(self) -> None:
        await self.background.close()
        for feature in reversed(self.features):
            await feature.close()
        await self.bots.close()
        await self.models.close()


def _declare(known: dict[str, T], what: str, new: Iterable[tuple[str, T]]) -> None:
    for name, handler in new:
        if name in known:
            raise OperatorError(f"The {what} {name!r} is declared twice.")
        known[name] = handler
