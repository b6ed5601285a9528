"""The parts of one process, joined. `daemon.py` sets them running."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar, cast

from agent.tools.masking import Masker
from gateway.app.installed import FEATURES
from gateway.background import Background
from gateway.config.schema import Config
from gateway.core.bots.bots import Bots
from gateway.core.delivery.operator import Operator
from gateway.core.delivery.sender import LetterSender
from gateway.core.feature import Feature
from gateway.core.identity.identities import Identities
from gateway.core.intake.intake import Intake
from gateway.core.intake.known_chats import Chats
from gateway.core.models import Models
from gateway.core.people.names import DisplayNames
from gateway.core.people.people import People
from gateway.store.store import Store

F = TypeVar("F", bound=Feature)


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
        self.chats = Chats(store, self.people)
        self.operator = Operator(self)
        self.intake = Intake(self)
        self.bots = Bots(self)
        self.models = Models(self)
        self.courier = LetterSender(self)
        self.features = [feature(self) for feature in FEATURES]
        self.commands = {c.name: c for feature in self.features for c in feature.commands()}
        self.entries = {k: h for feature in self.features for k, h in feature.entries().items()}
        self.timers = {k: h for feature in self.features for k, h in feature.timers().items()}
        self._by_type = {type(feature): feature for feature in self.features}

    @property
    def masker(self) -> Masker:
        return self.config.masker

    def feature(self, kind: type[F]) -> F:
        return cast("F", self._by_type[kind])

    async def apply(self, config: Config) -> None:
        """Put a config in force, at the start or on reload."""
        if config.written is None:
            identities = self.feature(Identities)
            async with identities.applying:
                await self.apply(await identities.settle(config))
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


@asynccontextmanager
async def open_gateway(config: Config, store: Store) -> AsyncIterator[Gateway]:
    gateway = Gateway(config, store)
    try:
        identities = gateway.feature(Identities)
        gateway.config = await identities.settle(config)
        await identities.tell_operator()
        yield gateway
    finally:
        await gateway.close()
