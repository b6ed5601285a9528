"""Pauses background work while a model's account has no credit."""

import time
from typing import TYPE_CHECKING

from agent.messages import Message
from agent.models.base import Model, ModelError, OnText, Request
from gateway.config.tenant import Tenant
from gateway.core.budget.accounts import Account
from gateway.core.budget.notices import DAY, Notices
from gateway.core.feature import Service
from gateway.core.run_kinds import kind_of
from gateway.store.change import Change

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

PAUSE_SECONDS = 3600


class Pauses(Service):
    def __init__(self, gateway: "Gateway", notices: Notices) -> None:
        super().__init__(gateway)
        self._notices = notices
        self._seen: set[str] = set()
        """Spares an answered call a round trip, where this process knows of no pause."""

    async def check(self, account: Account, payer: str) -> None:
        if float(await self.store.flags.get(f"no-credit/{payer}") or 0) > time.time():
            self._seen.add(payer)
            await self.announce(account.tenant)
            raise await self._notices.refusal(account, "budget_no_credit")

    async def announce(self, tenant: Tenant) -> None:
        await self._notices.tell_owners(
            tenant, "no-credit", DAY, lambda to: to.say("budget_paused")
        )

    async def begin(self, payer: str) -> None:
        self._seen.add(payer)
        until = str(time.time() + PAUSE_SECONDS)
        flags = self.store.flags
        await self.store.commit(flags.set(Change(), f"no-credit/{payer}", PAUSE_SECONDS, until))

    def end(self, payer: str) -> None:
        if payer in self._seen:
            self._seen.remove(payer)
            change = self.store.flags.clear(Change(), f"no-credit/{payer}")
            self.gateway.background.spawn(self.store.commit(change))


class CreditPause(Model):
    """A person's call always goes through, and so finds out when the credit is back."""

    def __init__(self, inner: Model, pauses: Pauses, account: Account, payer: str) -> None:
        self._inner, self._pauses, self._account, self._payer = inner, pauses, account, payer

    @property
    def name(self) -> str:
        return self._inner.name

    async def complete(self, request: Request, on_text: OnText | None = None) -> Message:
        in_background = kind_of(request.purpose).is_unattended
        if in_background:
            await self._pauses.check(self._account, self._payer)
        try:
            answer = await self._inner.complete(request, on_text)
        except ModelError as error:
            if error.failure == "billing":
                await self._pauses.begin(self._payer)
                if in_background:
                    await self._pauses.announce(self._account.tenant)
            raise
        self._pauses.end(self._payer)
        return answer
