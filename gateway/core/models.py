"""The configured models: connected once, shared by the tenants that name them, and metered."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from agent.messages import Usage
from agent.models import connect, connect_embedder, connect_transcriber
from agent.models.base import (
    ConnectedEmbedder,
    ConnectedModel,
    Connection,
    Embedder,
    Model,
    ModelError,
    Transcriber,
)
from agent.models.local import LocalModel
from agent.models.metering import Bill, MeteredEmbedder, MeteredTranscriber, billed
from agent.models.pool import Pool, Provider
from agent.tools.base import ToolError
from gateway.config.schema import Config
from gateway.config.schema import ModelTable as Table
from gateway.config.tenant import Tenant
from gateway.core.budget.accounts import Account
from gateway.core.budget.credit_pause import CreditPause
from gateway.core.budget.meter import AccountMeter, Spending
from gateway.core.budget.short_answers import ShortAnswerFirst
from gateway.core.complaints import Complaints
from gateway.core.feature import Service
from gateway.core.turns.turn import Turn
from gateway.ids import reference
from gateway.records import Actor

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

log = logging.getLogger(__name__)

C = TypeVar("C", bound=Connection)
Tables = dict[str, Table]

_WARMED_AT_MOST = 20
"""The rest connect at their first call, when their SDKs are most likely loaded."""


_searcher: ContextVar[Account] = ContextVar("searcher")
"""Who pays for the searches of the turn at hand. It decides no access."""


class _SharedEmbedder:
    def __init__(self, inner: ConnectedEmbedder, meter: Callable[[], AccountMeter]) -> None:
        self.name, self._inner, self._meter = inner.name, inner, meter

    async def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        return await MeteredEmbedder(self._inner, self._meter()).embed(texts)


class Models(Service):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self.spending = Spending(gateway)
        self._complaints = Complaints(gateway)
        self._tables = gateway.config.models
        self._former: Tables = {}
        """For work that began before a reload, and names a table that is gone."""
        # All by the name of a table in force.
        self._connections: dict[tuple[str, Callable[[Table], Any]], Connection] = {}
        self._providers: dict[str, Provider] = {}
        self._pools: dict[str, Pool] = {}
        self._warming: list[asyncio.Task[None]] = []

    def configure(self, config: Config) -> None:
        """Keep what is unchanged, and load the rest while messages are already being accepted."""
        changed = {name for name, table in self._tables.items() if config.models.get(name) != table}
        self._former |= self._tables
        self._tables, self._pools = config.models, {}
        self._providers = {n: p for n, p in self._providers.items() if n not in changed}
        for key in [key for key in self._connections if key[0] in changed]:
            self.gateway.background.spawn(self._connections.pop(key).retire())
        in_use = (n for t in config.tenants.values() for n in _members(config.models, t.model))
        self._warming = [
            self.gateway.background.spawn(self._warm_up(self._provider(name, config.models[name])))
            for name in list(dict.fromkeys(in_use))[:_WARMED_AT_MOST]
        ]

    async def loaded(self) -> None:
        """Wait until the SDKs of the models in use are loaded, or have failed to."""
        if self._warming:
            await asyncio.wait(self._warming)

    def connected(self, config: Config, name: str) -> ConnectedModel:
        """The model with its fallbacks, for its size and price. Its calls are not metered."""
        return self._pool(config.models, name)

    def for_turn(self, turn: Turn, name: str) -> Model:
        account = _account_of(turn)
        _searcher.set(account)
        return self._chat(turn.config.models, account, name)

    def chat(self, tenant: Tenant, actor: Actor, name: str) -> Model:
        """The model to call for someone. Like the others here, it raises `Stop` at a cap."""
        return self._chat(self._tables_with(name), Account(tenant, actor), name)

    def embedder(self, tenant: Tenant, name: str) -> Embedder:
        """A turn's searches count for its person. Indexing mixes people, so it is the tenant's."""
        inner = self._connection(name, self._tables_with(name)[name], connect_embedder)

        def meter() -> AccountMeter:
            account = _searcher.get(Account(tenant))
            return AccountMeter(self.spending, account, isinstance(inner, LocalModel))

        return _SharedEmbedder(inner, meter)

    def transcriber(self, tenant: Tenant, actor: Actor, name: str) -> Transcriber:
        inner = self._connection(name, self._tables_with(name)[name], connect_transcriber)
        meter = AccountMeter(self.spending, Account(tenant, actor), isinstance(inner, LocalModel))
        return MeteredTranscriber(inner, meter)

    def endpoint(self, turn: Turn, name: str, opener: Callable[[Table], C]) -> C:
        """A table's model, for a tool's own use. Make each call within `billed`."""
        return self._connection(name, turn.config.models[name], opener)

    def billed(
        self, turn: Turn, model: str, purpose: str, estimate: Usage
    ) -> AbstractAsyncContextManager[Bill]:
        """Around what a tool buys. Set the bill's `usage`, or the estimate is counted."""
        return billed(AccountMeter(self.spending, _account_of(turn)), model, purpose, estimate)

    async def tool_failure(self, turn: Turn, key: str, error: ModelError, then: str) -> ToolError:
        """Tell the operator which of the tenant's keys to look at, and the model what to do."""
        setting = f"tenants.{turn.tenant.label}.{key}"
        await self.gateway.operator.tell(setting, f"A call failed. Check {setting}: {error}")
        why = error.failure.replace("_", " ")
        return ToolError(f"The call failed ({why}). The operator can check `{key}`. {then}")

    async def close(self) -> None:
        await self.spending.close()
        await asyncio.gather(*(connection.close() for connection in self._connections.values()))

    def _tables_with(self, name: str) -> Tables:
        current = self.gateway.config.models
        return current if name in current else self._former | self._tables

    def _pool(self, tables: Tables, name: str) -> Pool:
        pools = self._pools if tables is self._tables else {}
        if name not in pools:
            providers = [self._provider(n, tables[n]) for n in _members(tables, name)]
            pools[name] = Pool(providers, tables[name].strategy)
        return pools[name]

    def _chat(self, tables: Tables, account: Account, name: str) -> Model:
        metered = ShortAnswerFirst(self._pool(tables, name), AccountMeter(self.spending, account))
        table = tables[name]
        # A new key or a new fallback may have credit, so it ends a pause.
        payer = reference(table.model, table.api_base or "", table.key or "", *table.fallbacks)
        return CreditPause(metered, self.spending.pauses, account, payer)

    def _provider(self, name: str, table: Table) -> Provider:
        providers = self._providers if self._tables.get(name) == table else {}
        if name not in providers:
            providers[name] = Provider(
                self._connection(name, table, self._connect),
                name=name,
                capability=table.capability,
                concurrency=table.concurrency,
                on_failure=partial(self._complaints.failed, name),
            )
        return providers[name]

    def _connection(self, name: str, table: Table, opener: Callable[[Table], C]) -> C:
        if self._tables.get(name) != table:
            # No longer in force, so it keeps no socket between calls.
            passing = opener(table)
            self.gateway.background.spawn(passing.retire())
            return passing
        if (name, opener) not in self._connections:
            self._connections[name, opener] = opener(table)
        return cast("C", self._connections[name, opener])

    def _connect(self, table: Table) -> ConnectedModel:
        return connect(table, self._complaints.left_out)

    async def _warm_up(self, provider: Provider) -> None:
        try:
            await provider.model.warm_up()
        except ModelError as error:
            text = f'The model "{provider.name}" cannot be used: {error}'
            log.error("%s", text)
            await self.gateway.operator.tell(f"model/{provider.name}", text)


def _account_of(turn: Turn) -> Account:
    return Account(turn.tenant, turn.actor, turn.entries[0].id, turn.audience)


def _members(tables: Tables, name: str) -> list[str]:
    return list(dict.fromkeys([name, *tables[name].fallbacks]))
