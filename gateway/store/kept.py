"""Letters that an API caller has had, and may ask for again."""

from gateway.store.change import Change
from gateway.store.keys import key


def keep_for(change: Change, route: str, seconds: float) -> Change:
    return change.expire(key("outbox", route), seconds)
