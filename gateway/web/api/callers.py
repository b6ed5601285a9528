"""Whom a request acts as: its token's person, or one of the users that the token serves."""

from gateway.config.tenant import Tenant
from gateway.core.gateway import Gateway
from gateway.core.people.api_users import api_user, digest_of
from gateway.records import Actor
from gateway.store.change import Change
from gateway.web.auth import ApiError, Principal

_REMEMBERED_SECONDS = 30 * 24 * 3600


async def caller(gateway: Gateway, tenant: Tenant, principal: Principal, user: str) -> Actor:
    if (holder := await gateway.people.named(tenant, principal.person)) is None:
        raise not_let_in()
    if not user:
        return holder
    if actor := api_user(tenant, holder.person, user):
        return actor
    await _require_one_user(gateway, tenant, principal, user)
    return holder


def not_let_in() -> ApiError:
    return ApiError(403, "not_allowed", "This token's person is no longer let in.")


async def _require_one_user(
    gateway: Gateway, tenant: Tenant, principal: Principal, user: str
) -> None:
    """Many clients send `user` unasked. A second one would be shown the first one's history."""
    store, flag = gateway.store, f"api-user/{tenant.name}/{digest_of(principal.fingerprint)}"
    while (first := await store.flags.get(flag)) in (None, digest_of(user)):
        change = store.flags.require_unchanged(Change(), flag, first)
        if await store.commit(store.flags.set(change, flag, _REMEMBERED_SECONDS, digest_of(user))):
            return
    text = (
        "This token has one history, and another `user` has used it. To give each user their own, "
        f'the operator adds api_users = {{ {tenant.name_of(principal.person)} = "guest" }} to the '
        "tenant. If both are the same person, leave `user` out."
    )
    raise ApiError(403, "one_user_only", text, param="user")
