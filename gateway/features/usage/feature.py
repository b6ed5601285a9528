"""Saves what a turn spent in its last write, and shows it with `/usage`."""

import time
from collections.abc import Iterable, Mapping
from functools import partial

from agent.models.connecting import is_priced
from agent.outcome import Outcome
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.budget.accounts import ANY_GUEST, Account, dollars, in_words, today, whose
from gateway.core.budget.notices import unpriced_warning
from gateway.core.feature import ChatCommand, Feature, TimerHandler
from gateway.core.people.profiles import Audience
from gateway.core.personal_data import Erasure, Subject
from gateway.core.turns.turn import Turn
from gateway.features.usage.personal_data import anonymise, usage_of
from gateway.features.usage.reports import Row, usage
from gateway.ids import SessionId
from gateway.store import background_jobs
from gateway.store.change import Change, Lease
from gateway.store.usage import NANO, Cap, Counts, UsageAccount
from gateway.store.usage_lines import UsageLines

_TIDY = "usage-lines"
_GATHERING_SECONDS = 60


class UsageFeature(Feature):
    @staticmethod
    def warnings(config: Config) -> Iterable[str]:
        """With no cap on money, an unknown price changes nothing but a column of `usage`."""
        if not any(tenant.budget.caps_money for tenant in config.tenants.values()):
            return
        for name, settings in config.models.items():
            if not is_priced(settings):
                yield f"models.{name}: {unpriced_warning(settings.model)}"

    def commands(self) -> Iterable[ChatCommand]:
        return [ChatCommand("usage", self._show, aside=True)]

    def timers(self) -> Mapping[str, TimerHandler]:
        return {_TIDY: partial(background_jobs.do, self.store, self._tidy)}

    async def put_away(self, change: Change, tenant: Tenant, session: SessionId) -> None:
        background_jobs.ask(change, _TIDY, tenant.name, _GATHERING_SECONDS)

    async def _tidy(self, tenant: str, lease: Lease) -> Change:
        if (again := await UsageLines(self.store).tidy(tenant)) is None:
            return Change()
        wait = max(again - time.time(), _GATHERING_SECONDS)
        return background_jobs.ask(Change(), _TIDY, tenant, wait)

    async def conclude(self, turn: Turn, outcome: Outcome) -> None:
        turn.ending.afterwards.append(self.gateway.models.spending.books.add_to(turn.change))

    async def erase(self, turn: Turn, erasure: Erasure) -> None:
        if erasure.is_whole and erasure.owner:
            await anonymise(self.gateway, turn.tenant, erasure.owner)

    async def export(self, subject: Subject) -> Mapping[str, object]:
        gateway, tenant, names = self.gateway, subject.tenant, subject.names
        return {"usage": [row for name in names for row in await usage_of(gateway, tenant, name)]}

    async def _show(self, turn: Turn, words: str) -> None:
        if not turn.entry.private:
            turn.say("usage_in_private")
            return
        tenant, role, day = turn.tenant, turn.actor.role, today(turn.tenant)
        own, guests = (Account(tenant, actor).tabs(day) for actor in (turn.actor, ANY_GUEST))
        tabs = {tab: caps for tab, caps in reversed(own.items()) if whose(tab) == "person"}
        if role == "owner":
            tabs |= {tab: guests[tab] for tab in reversed(guests) if whose(tab) != "person"}
        spending = self.gateway.models.spending
        await spending.books.flush()
        lines = [
            _line(turn.audience, tab, counts, None if role == "guest" else tabs[tab])
            for tab, counts in zip(tabs, await spending.sheets.spent(list(tabs)), strict=True)
            if counts.calls or whose(tab) != "guests"
        ]
        if role == "owner":
            months = await usage(self.gateway, [tenant.name], for_client=True)
            lines += [_cache_line(turn.audience, month) for month in months if month.cached_tokens]
        turn.say("usage", lines="\n".join(lines))


def _cache_line(reader: Audience, month: Row) -> str:
    line = reader.say("usage_cached", percent=round(100 * month.cached_share))
    if month.saved_usd > 0:
        return f"{line}, {reader.say('usage_saved', saved=dollars(month.saved_usd))}"
    return line


def _line(reader: Audience, tab: UsageAccount, counts: Counts, caps: list[Cap] | None) -> str:
    """Without `caps`, money is left out too."""
    facts = [in_words(reader, counts.amount("tokens"), "tokens")]
    if caps is not None:
        if counts.nano_usd or not counts.unpriced_calls:
            facts.append(dollars(counts.charged.nano_usd / NANO))
        if counts.unpriced_calls:
            facts.append(reader.say("usage_unpriced", calls=counts.unpriced_calls))
        for _, unit, limit in caps:
            percent = counts.amount(unit) * 100 // limit if limit else 100
            cap = in_words(reader, limit, unit)
            facts.append(reader.say("usage_of_cap", percent=percent, cap=cap))
    return reader.say(f"usage_{whose(tab)}_{tab.span}", used=", ".join(facts))
