"""Tells owners and the operator what spending has come to, once."""

from collections.abc import Callable

from agent.models.prices import ASSUMED_INPUT_USD, ASSUMED_OUTPUT_USD
from agent.outcome import Stop
from channels.messages import Reply
from gateway.config.tenant import Tenant
from gateway.core.budget.accounts import Account, dollars, in_words, whose
from gateway.core.delivery.letters import unasked
from gateway.core.feature import Service
from gateway.core.people.profiles import Audience
from gateway.core.people.recipients import owners_of
from gateway.ids import SessionId, reference
from gateway.store.change import Change
from gateway.store.usage import NANO, Cap, Counts

DAY = 86400
WARNING_PERCENT = 80

Words = Callable[[Audience], str]


class Notices(Service):
    async def standing(self, account: Account, cap: Cap, counts: Counts) -> None:
        used = counts.amount(cap.unit)
        if used >= cap.limit:
            await self.spent(account, cap)
        elif used * 100 >= cap.limit * WARNING_PERCENT:
            await self._about_cap(account, cap, "budget_nearly_spent", used)

    async def refusal(self, account: Account, sentence: str) -> Stop:
        """What ends the run, with words for whoever asked."""
        profiles = self.gateway.profiles
        reader = account.audience or await profiles.audience(account.tenant, person=account.person)
        return Stop("blocked", "max_budget_usd", reader.say(sentence))

    async def spent(self, account: Account, cap: Cap) -> None:
        text = await self._about_cap(account, cap, "budget_spent")
        if not text or whose(cap.tab) == "person":
            return
        tenant, operator = account.tenant, self.gateway.operator
        is_marked_up = cap.unit == "usd" and tenant.billing.markup != 1
        if is_marked_up:
            text += f" That is with its markup. Your cost is {dollars(cap.limit / NANO)}."
        if is_marked_up or operator.person_in(tenant) not in tenant.owners:
            await operator.tell(f"budget/{reference(repr(cap))}", f"{tenant.label}: {text}")

    async def unpriced(self, model: str) -> None:
        if await self.store.commit(self.store.flags.once(Change(), f"unpriced/{model}", 7 * DAY)):
            await self.gateway.operator.tell(f"unpriced/{model}", unpriced_warning(model))

    async def tell_owners(
        self, tenant: Tenant, topic: str, seconds: float, words: Words, *, relays: bool = False
    ) -> bool:
        """False if they have heard of that topic in the last so many seconds."""
        flag = f"owners-told/{tenant.name}/{topic}"
        if await self.store.flags.get(flag):
            return False
        change = self.store.flags.once(Change(), flag, seconds)
        for owner in await owners_of(self.gateway.people, tenant):
            if targets := await self.gateway.people.targets(tenant, owner):
                session = SessionId.of_person(owner)
                reader = await self.gateway.profiles.audience(tenant, session)
                reply = Reply(text=words(reader), verbatim=True)
                change.send(unasked(tenant.name, targets, reply, session, relays=relays))
        return await self.store.commit(change)

    async def _about_cap(self, account: Account, cap: Cap, sentence: str, used: int = 0) -> str:
        """Return what the owners were told, if anything, in the tenant's language."""
        tenant, tab = account.tenant, cap.tab
        # Guests may be thousands, and a turn's sender is told at once.
        if whose(tab) == "turn" or (whose(tab) == "person" and account.is_guest):
            return ""

        def words(reader: Audience) -> str:
            person = tenant.name_of(account.person)
            budget = reader.say(f"budget_of_{whose(tab)}_{tab.span}", person=person)
            limit, amount = (in_words(reader, each, cap.unit) for each in (cap.limit, used))
            return reader.say(sentence, budget=budget, cap=limit, used=amount)

        # The cap holds its period and its limit, so a new day or a raised cap is news again.
        topic, seconds = reference(sentence, repr(cap)), (2 if tab.span == "daily" else 33) * DAY
        told = await self.tell_owners(tenant, topic, seconds, words, relays=whose(tab) == "person")
        return words(Audience(tenant)) if told else ""


def unpriced_warning(model: str) -> str:
    return (
        f'No price is known for "{model}". Usage shows its calls as unpriced, and money caps count '
        f"them at ${ASSUMED_INPUT_USD} in and ${ASSUMED_OUTPUT_USD} out for a million tokens. "
        "Add prices = { input = …, output = … } to its table, with 0 if it is free."
    )
