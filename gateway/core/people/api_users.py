"""Those whom an API token speaks for, by OpenAI's `user` field.

Their id is "api:<the token's person>:<user>", so no token reaches another's users.
"""

import hashlib
import re

from gateway.config.tenant import Tenant
from gateway.records import Actor

API = "api"

_PLAIN = re.compile(r"[\w@+.-]{1,48}", re.ASCII)


def api_user(tenant: Tenant, holder: str, user: str) -> Actor | None:
    """None unless that person's token serves many."""
    # An id names keys and folders. A digest begins with what no plain one can.
    own = user if _PLAIN.fullmatch(user) else f"={digest_of(user)}"
    return admit_api_user(tenant, f"{API}:{holder}:{own}")


def admit_api_user(tenant: Tenant, sender: str) -> Actor | None:
    holder = sender.removeprefix(f"{API}:").rpartition(":")[0]
    role = tenant.api_users.get(holder)
    return Actor(person=sender, role=role, id=sender) if role else None


def digest_of(user: str) -> str:
    return hashlib.sha256(user.encode(errors="surrogatepass")).hexdigest()[:32]
