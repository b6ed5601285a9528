"""Links that log one person in to the console, once. Redis holds only digests."""

import hashlib
import secrets

from gateway.core.feature import Service
from gateway.ids import reference
from gateway.store.change import Change

LINK_MINUTES = 10


def fingerprint_of(tenant: str, person: str, own_id: str) -> str:
    """Whom a link is for. It holds only while the id that was sent the link is still theirs."""
    return f"link:{reference(tenant, person, own_id)}"


class LoginLinks(Service):
    def make(self, change: Change, fingerprint: str) -> str:
        secret = secrets.token_hex(24)
        self.store.flags.set(change, _flag(secret), LINK_MINUTES * 60, fingerprint)
        return self.gateway.config.gateway.login_url + secret

    async def spend(self, change: Change, secret: str) -> str:
        """Its fingerprint, or "". Of two changes that spend one link, the later is refused."""
        flags, name = self.store.flags, _flag(secret)
        fingerprint = await flags.get(name)
        flags.clear(flags.require_unchanged(change, name, fingerprint), name)
        return fingerprint or ""


def _flag(secret: str) -> str:
    return f"login-link/{hashlib.sha256(secret.encode(errors='replace')).hexdigest()}"
