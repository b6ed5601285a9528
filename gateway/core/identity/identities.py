"""Gives each config its keys, and keeps every process on the same roster."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING

from channels.errors import ChannelError
from gateway.background import wait_at_most
from gateway.config.schema import Config
from gateway.core.client_folder import with_client_changes
from gateway.core.feature import Feature
from gateway.core.identity import folders
from gateway.core.identity.matching import left_by
from gateway.core.identity.tenants import UNIDENTIFIED, Enrolment, bot_mark, note_bot
from gateway.ids import reference
from gateway.problem import OperatorError
from gateway.store.change import Change, Lease
from gateway.store.clients import StoreError
from gateway.store.history_folders import renaming_folders
from gateway.store.relocate import follow_folders
from gateway.store.roster import KnownTenant, Roster
from gateway.store.volume import require_own_folder

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

log = logging.getLogger(__name__)

RETRY_SECONDS = 15.0

_CHANGED = "roster"
_LOOK_SECONDS = 3600

Edit = Callable[[list[KnownTenant], Change], Awaitable[None]]


class Identities(Feature):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self.roster = Roster(self.store)
        self.applying = asyncio.Lock()
        """Held from reading the roster until the config that came of it is in force."""
        self._notices: list[str] = []
        self._unsure: dict[str, str] = {}
        self._news = asyncio.Event()
        self._watching: ExitStack | None = None

    async def configure(self, config: Config) -> None:
        if self._watching is None:
            self._watching = ExitStack()
            self._watching.enter_context(self.store.signals.watching(_CHANGED, "", self._news.set))
            self.gateway.background.spawn(self._follow_forever())
            self._news.set()  # It may have changed since this process began.
        await self.tell_operator()

    async def close(self) -> None:
        if self._watching:
            self._watching.close()

    async def settle(self, written: Config, edit: Edit | None = None) -> Config:
        """Have the roster and the folders agree with the config, and return it with its keys."""
        were_unsure, self._unsure = self._unsure, await self._ask_platforms(written)
        self._notices += [
            f"{fault}\n{name} is stopped, and its data is kept. It starts by itself once the "
            "platform answers. If the token is refused, put a working one in the config."
            for name, fault in self._unsure.items()
            if name not in were_unsure
        ]
        known = await self.roster.tenants()
        config, changed, _ = await self._enrolled(written, known)
        if changed or edit or _moving(known):
            if written.gateway.redis_url:
                await require_own_folder(self.store)
            async with self._alone() as lease:
                # Until its folder is parked, a move can still be given another end, or called off.
                await self._move_folders(
                    lease, [t for t in await self.roster.tenants() if t.is_parked]
                )
                known, change = await self.roster.tenants(), Change().holding(lease)
                before = [each.model_copy(deep=True) for each in known]
                if edit:
                    await edit(known, change)
                config, _, notices = await self._enrolled(written, known)
                for each in (each for each in known if each not in before):
                    self.roster.put(change, each)
                await self.store.commit_held(change)
                await self._move_folders(lease, known)
                await self.store.signals.send(_CHANGED)
            self._notices += notices
        return await self._with_folders(config, known)

    async def follow(self) -> None:
        """Apply the roster as it is now. Whoever wrote it may have a newer config than ours."""
        gateway = self.gateway
        async with self.applying:
            known, written = await self.roster.tenants(), gateway.config.as_written
            if self._unsure or not known:
                config = await self.settle(written)
            else:
                stored = [each.model_copy() for each in known]
                config, _, _ = await self._enrolled(written, known)
                config = await self._with_folders(config, stored)
            if (config := gateway.bot_removal.beside(config)) != gateway.config:
                await gateway.apply(config)

    async def follow_everywhere(self) -> None:
        """After a change in a tenant's folder. It is in force in this process on return."""
        await self.store.signals.send(_CHANGED)
        if self._watching:  # A command's process must not start the bots.
            await self.follow()

    async def tell_operator(self) -> None:
        for text in self.take_notices():
            await self.gateway.operator.tell(f"identity/{reference(text)}", text)

    def take_notices(self) -> Iterator[str]:
        while self._notices:
            yield self._notices.pop(0)

    async def _enrolled(
        self, written: Config, known: list[KnownTenant]
    ) -> tuple[Config, bool, list[str]]:
        """Bring `known` up to date. Say whether that changed it, and what the operator is told."""
        before = [each.model_dump_json() for each in known]
        bot_ids = await self.roster.bot_ids()
        enrolment = Enrolment(self.roster, written, known, bot_ids, self._unsure)
        config = await enrolment.run()
        return config, before != [each.model_dump_json() for each in known], enrolment.notices

    async def _with_folders(self, config: Config, known: Sequence[KnownTenant]) -> Config:
        """With each tenant's folder, and what its client has changed there."""
        self.store.folders = {each.key: each.folder for each in known if each.key != each.folder}
        config = config.replacing(folders=self.store.folders)
        config, faults = await asyncio.to_thread(with_client_changes, config)
        self._notices += faults
        return config

    async def _ask_platforms(self, written: Config) -> dict[str, str]:
        """A new token may be an old bot's. Return the tenants of which that is still unknown."""
        enrolment = await Enrolment.read(self.roster, written)
        found, known, bot_ids = enrolment.matched(), enrolment.known, enrolment.bot_ids
        missing = {mark.partition(":")[0] for each in left_by(found, known) for mark in each.ids}
        unsure = {}
        for name in written.tenants.keys() - found.keys():
            for channel, settings in written.tenants[name].channels.items():
                mark = bot_mark(channel, settings)
                is_unknown = mark.startswith(channel + UNIDENTIFIED) and mark not in bot_ids
                if not (is_unknown and channel in missing):
                    continue
                try:
                    if bot_id := await settings.create().identify(self.gateway.bots.http):
                        await note_bot(self.store, channel, settings, bot_id)
                except ChannelError as error:
                    fault = f"tenants.{name}.channels.{channel}: cannot tell whose bot it is"
                    unsure[name] = written.masker.mask(f"{fault}: {error}")
        return unsure

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[Lease]:
        leases = self.store.leases
        while not (lease := await leases.acquire(_CHANGED)):
            await asyncio.sleep(0.05)
        try:
            async with leases.keep(lease):
                yield lease
        finally:
            with suppress(StoreError):
                await self.store.commit(leases.release(Change(), lease))

    async def _move_folders(self, lease: Lease, known: list[KnownTenant]) -> None:
        """The roster notes each step, so whoever starts next finishes what a crash cut short."""
        if not (moving := _moving(known)):
            return
        root = self.store.data_dir / "tenants"
        moves = {root / each.moving_from: root / each.folder for each in moving}

        def note(change: Change) -> Change:
            for each in moving:
                self.roster.put(change, each)
            return change.holding(lease)

        try:
            async with renaming_folders(self.store):
                await asyncio.to_thread(folders.park, root, moving)
                for each in moving:
                    each.is_parked = True
                await self.store.commit_held(note(Change()))
                await asyncio.to_thread(folders.unpark, root, moving)
                self.store.folders = self.store.folders | {e.key: e.folder for e in moving}
        except OSError as error:
            fix = "Mend that, or give its tenant its old name back."
            raise OperatorError(f"Cannot move {error.filename}: {error.strerror}. {fix}") from None
        for each in moving:
            each.moving_from, each.is_parked = "", False
        while not await self.store.commit(await follow_folders(self.store, note(Change()), moves)):
            await self.store.commit_held(Change().holding(lease))
        await self.roster.interrupt_turns(each.key for each in moving)

    async def _follow_forever(self) -> None:
        while True:
            await wait_at_most(RETRY_SECONDS if self._unsure else _LOOK_SECONDS, self._news)
            self._news.clear()
            try:
                await self.follow()
            except StoreError:
                await asyncio.sleep(1)
                self._news.set()
            except Exception:
                log.exception("the roster could not be followed")


def _moving(known: Sequence[KnownTenant]) -> list[KnownTenant]:
    return [each for each in known if each.moving_from]
