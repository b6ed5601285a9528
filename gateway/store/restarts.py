"""A running turn that gives way to more messages of its batch. See lua/commit.lua."""

from gateway.store.change import Change
from gateway.store.keys import key, milliseconds
from gateway.store.mailboxes import Claim
from gateway.store.store import Store


async def news_for(store: Store, session: str) -> tuple[bool, bool]:
    """Whether the running turn is stopped, and whether more of its batch has arrived."""
    stopped, offered = await store.client.hmget(key("session", session), "stopped", "offered")
    return bool(stopped), bool(offered)


def begin_again(claim: Claim, settle: float) -> Change:
    return Change().holding(claim.lease).step("begin_again", claim.session, milliseconds(settle))
