"""Makes a client's changes to their own bot, and puts them in force in every process."""

import asyncio
from collections.abc import Collection, Iterable

from gateway.config.client import ClientChanges, Part, Standing
from gateway.config.people import OPERATOR, clean_id
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.client_folder import ClientFolder, Edit, notified_in, overridden_instructions
from gateway.core.feature import Feature
from gateway.core.people.api_users import API
from gateway.store.change import Change

LONGEST_INSTRUCTIONS = 20_000
MOST_PEOPLE = 5_000
CHANGES_A_MINUTE = 60
"""Each has every process put its config in force again."""

_LONGEST_ID = 200


class ChangeRefused(Exception):
    """The text is for the client."""


class ChangeLocked(ChangeRefused):
    pass


def is_locked(tenant: Tenant, part: Part, person: str) -> bool:
    """Locked instructions are the config's, so there the operator has nothing to edit either."""
    return part in tenant.locked and (person != OPERATOR or part == "instructions")


def require_unlocked(tenant: Tenant, part: Part, person: str) -> None:
    if is_locked(tenant, part, person):
        raise ChangeLocked(f"The operator has locked the {part}.")


class Clients(Feature):
    @staticmethod
    def warnings(config: Config) -> Iterable[str]:
        return overridden_instructions(config)

    async def instruct(self, tenant: Tenant, text: str) -> None:
        """With no text, the config's hold again."""
        if len(text) > LONGEST_INSTRUCTIONS:
            raise ChangeRefused(
                f"Instructions may have {LONGEST_INSTRUCTIONS:,} characters, and these have "
                f"{len(text):,}. Put facts in the knowledge instead."
            )
        await self._change(tenant, lambda old: {"instructions": self.gateway.masker.mask(text)})

    async def open_knowledge(self, tenant: Tenant, *, to_guests: bool) -> None:
        await self._change(tenant, lambda old: {"guests_know": {tenant.knowledge.path: to_guests}})

    async def give_role(self, tenant: Tenant, who: str, role: Standing) -> None:
        ids = self._ids(tenant, who)
        if not all(map(tenant.knows, ids)):
            raise ChangeRefused("An API user has the role that the operator gave their token.")

        def edit(old: ClientChanges) -> dict[str, object]:
            roles = old.roles | dict.fromkeys(ids, role)
            return {"roles": _within_limit(roles), "blocked": old.blocked - ids}

        await self._change(tenant, edit)

    async def block(self, tenant: Tenant, who: str) -> None:
        ids = self._ids(tenant, who)
        await self._change(tenant, lambda old: {"blocked": _within_limit(old.blocked | ids)})

    async def unblock(self, tenant: Tenant, who: str) -> None:
        ids = self._ids(tenant, who)
        await self._change(tenant, lambda old: {"blocked": old.blocked - ids})

    async def roles(self, tenant: Tenant) -> dict[str, Standing]:
        """Those that the client has given, by id."""
        folder = ClientFolder(self.gateway.config, tenant.name)
        return (await asyncio.to_thread(folder.changes)).roles

    async def drop_roles(self, tenant: Tenant, ids: Collection[str]) -> bool:
        """False if they had none. A block stays, or erasure would be a way round it."""
        if (await self.roles(tenant)).keys().isdisjoint(ids):
            return False
        await self._write(
            tenant, lambda old: {"roles": {i: r for i, r in old.roles.items() if i not in ids}}
        )
        return True

    def may_manage(self, tenant: Tenant, who: str) -> bool:
        notified = notified_in(self.gateway.config, tenant.name)
        return not tenant.is_operators(tenant.key_of(who), notified)

    def _ids(self, tenant: Tenant, written: str) -> frozenset[str]:
        """All those of whoever has that one."""
        channel, _, own = (who := written.strip()).partition(":")
        if len(who) > _LONGEST_ID or not who.isprintable() or own.strip() in ("", "*"):
            raise ChangeRefused("Write one id, after its channel, such as telegram:1000.")
        if channel != API:
            if channel.lower() not in tenant.channels:
                channels = ", ".join(tenant.channels) or "none"
                raise ChangeRefused(f"This bot is not on {channel}. Its channels: {channels}.")
            try:
                who = clean_id(who)
            except ValueError as error:
                raise ChangeRefused(f"{error}.") from None
        if not self.may_manage(tenant, who):
            raise ChangeRefused("Only the operator can change that person's standing.")
        return frozenset(tenant.ids_of(tenant.key_of(who)) or [who])

    async def _change(self, tenant: Tenant, edit: Edit) -> None:
        name = f"client-changes/{tenant.name}"
        counted = self.store.flags.count(Change(), "rate", name, CHANGES_A_MINUTE, 60)
        if not await self.store.commit(counted):
            raise ChangeRefused("That is too many changes at once. Wait a minute.")
        await self._write(tenant, edit)

    async def _write(self, tenant: Tenant, edit: Edit) -> None:
        try:
            await asyncio.to_thread(ClientFolder(self.gateway.config, tenant.name).change, edit)
        except OSError as error:
            raise ChangeRefused(f"It cannot be saved: {error.strerror}.") from None
        await self.gateway.identities.follow_everywhere()


def _within_limit(ids: Collection[str]) -> Collection[str]:
    if len(ids) > MOST_PEOPLE:
        raise ChangeRefused(f"That list may have {MOST_PEOPLE:,} ids. Remove some first.")
    return ids
