"""Tells a request that is sent again from a new one."""

import hashlib
from dataclasses import dataclass

from aiohttp import web

from agent.messages import new_id
from gateway.store.change import Change
from gateway.store.store import Store
from gateway.web.api.turns import KEPT_SECONDS


@dataclass(frozen=True, slots=True)
class ApiCall:
    id: str
    """Its message's id, and its address."""
    is_keyed: bool
    flag: str

    def settle(self, store: Store, change: Change, *, was_taken: bool) -> Change:
        """Once answered, only a key makes a repeat. One that was refused may try its luck again."""
        if self.is_keyed and was_taken:
            return store.flags.set(change, self.flag, KEPT_SECONDS, self.id)
        return store.flags.clear(change, self.flag)


async def identify(
    store: Store, request: web.Request, caller: str, body: bytes, text: str
) -> ApiCall:
    key = request.headers.get("Idempotency-Key", "")
    # OpenAI's SDKs send no key by themselves, but do say when they are retrying.
    is_retry = request.headers.get("X-Stainless-Retry-Count", "0") != "0"
    sameness = f"{key}\n{text}".encode(errors="replace") if key else b"\n" + body
    flag = f"api-call/{caller}/{hashlib.sha256(sameness).hexdigest()}"
    while True:
        change, fresh = Change(), new_id()
        if key or is_retry:
            if earlier := await store.flags.get(flag):
                return ApiCall(earlier, bool(key), flag)
            store.flags.once(change, flag, KEPT_SECONDS)
        if await store.commit(store.flags.set(change, flag, KEPT_SECONDS, fresh)):
            return ApiCall(fresh, bool(key), flag)
