"""Sessions' mailboxes, and the claim that lets one worker take a turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from agent.sessions.ledger import Window
from gateway.ids import in_tenant
from gateway.records import Entry
from gateway.store.change import Change, Lease
from gateway.store.clients import Script
from gateway.store.keys import key, milliseconds

_SETTING = "setting:"


@dataclass(frozen=True, kw_only=True, slots=True)
class Claim:
    session: str
    """The session's id, tenant included."""
    lease: Lease
    entries: list[Entry]
    attempt: int
    stopped: bool
    settings: dict[str, str]
    window: Window
    """As much of it as Redis holds."""
    filed: int = 0
    """How many rows before those belong to it too, and are only in files."""


class Mailboxes:
    def __init__(self, client: Any, lease_seconds: float) -> None:
        self._client = client
        self._claim = Script(client, lease_seconds, "take", "claim")
        self._steer = Script(client, lease_seconds, "take", "steer")

    async def claim(self, session: str) -> Claim | None:
        """None if the wake-up is stale."""
        token = self._claim.new_token()
        if not (claimed := await self._claim(token, session=session)):
            return None
        entries, flat, rows = claimed
        fields = dict(zip(flat[::2], flat[1::2], strict=True))
        first = int(fields.get("position", 0)) - len(rows)
        return Claim(
            session=session,
            lease=Lease(f"session {session}", token),
            entries=[Entry.model_validate_json(entry) for entry in entries],
            attempt=int(fields["attempts"]),
            stopped="stopped" in fields,
            settings=_settings(fields),
            window=Window(first, rows),
            filed=first - int(fields.get("window", 0)),
        )

    async def take_more(self, claim: Claim) -> list[Entry]:
        entries = await self._steer(session=claim.session, token=claim.lease.token)
        return [Entry.model_validate_json(entry) for entry in entries]

    async def is_stopped(self, session: str) -> bool:
        return bool(await self._client.hexists(key("session", session), "stopped"))

    async def news(self, session: str) -> tuple[bool, bool]:
        """Whether the running turn is stopped, and whether more of its batch has arrived."""
        stopped, offered = await self._client.hmget(key("session", session), "stopped", "offered")
        return bool(stopped), bool(offered)

    async def depth(self, tenant: str, session: str) -> int:
        return int(await self._client.llen(key("mailbox", in_tenant(tenant, session))))

    async def settings(self, tenant: str, session: str) -> dict[str, str]:
        return _settings(await self._client.hgetall(key("session", in_tenant(tenant, session))))

    async def having(self, tenant: str, sessions: Sequence[str], name: str) -> list[str]:
        """Those of the sessions that have this setting."""
        async with self._client.pipeline(transaction=False) as asked:
            for session in sessions:
                asked.hexists(key("session", in_tenant(tenant, session)), _SETTING + name)
            return list(compress(sessions, await asked.execute()))

    @staticmethod
    def set(change: Change, tenant: str, session: str, name: str, value: str | None) -> Change:
        """Store, or with None remove, a value that every later claim of the session carries."""
        place = (key("session", in_tenant(tenant, session)), _SETTING + name)
        return change.command(*(("HDEL", *place) if value is None else ("HSET", *place, value)))

    @staticmethod
    def require_setting(change: Change, tenant: str, session: str, name: str, was: str) -> Change:
        """Refuse the change unless the setting is still as it was read. A missing one is ""."""
        stored = ("HGET", key("session", in_tenant(tenant, session)), _SETTING + name)
        return change.require("changed", stored, equals=was)

    @staticmethod
    def require_room(change: Change, entry: Entry, depth: int) -> Change:
        mailbox = key("mailbox", in_tenant(entry.tenant, entry.session))
        return change.require("mailbox_full", ("LLEN", mailbox), below=depth)

    @staticmethod
    def stop(change: Change, tenant: str, session: str) -> Change:
        """Cancel everything that is in the mailbox now, on whichever worker runs it."""
        return change.step("stop", in_tenant(tenant, session))

    @staticmethod
    def interrupt(change: Change, entry: Entry) -> Change:
        """Cancel the running turn, if it is of the entry's batch."""
        return change.step("interrupt", in_tenant(entry.tenant, entry.session), entry.batch)

    @staticmethod
    def finish(change: Change, claim: Claim) -> Change:
        """For a change that is `holding` the claim's lease."""
        return change.step("finish", claim.session)

    @staticmethod
    def begin_again(claim: Claim, settle: float) -> Change:
        """Forget a turn that has stored nothing. The next begins `settle` seconds later."""
        change = Change().holding(claim.lease)
        return change.step("begin_again", claim.session, milliseconds(settle))

    @staticmethod
    def hand_back(claim: Claim) -> Change:
        return Change().holding(claim.lease).step("hand_back", claim.session)


def _settings(fields: dict[str, str]) -> dict[str, str]:
    return {k.removeprefix(_SETTING): v for k, v in fields.items() if k.startswith(_SETTING)}
