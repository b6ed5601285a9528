"""Checks the token that the Bot Connector signs each request with.

Microsoft's SDK does this with PyJWT too, but fetches the keys on the event loop.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

import jwt

from channels.errors import NotStored, RetryLater
from channels.payloads import Json
from channels.webhooks import MAX_AGE_SECONDS, Forged

ISSUER = "https://api.botframework.com"
TEAMS = "msteams"
FRESH_SECONDS = 24 * 3600
PAUSE_SECONDS = 60
"""Between fetches, since anyone can name a key that we do not have."""


class Signatures:
    def __init__(self, client_id: str, fetch_keys: Callable[[], Awaitable[list[Json]]]) -> None:
        self._client_id, self._fetch_keys = client_id, fetch_keys
        self._keys: dict[str, jwt.PyJWK] = {}
        self._stale_at = self._paused_until = 0.0
        self._is_cut_off = False
        self._fetching = asyncio.Lock()

    async def load(self) -> None:
        """The same list serves Web Chat and others, where a client may say who it is."""
        keys = [key for key in await self._fetch_keys() if TEAMS in key.get("endorsements", ())]
        self._keys = {key["kid"]: jwt.PyJWK(key, "RS256") for key in keys}
        self._stale_at = time.time() + FRESH_SECONDS

    async def vouched_service(self, authorization: str) -> str:
        """The service URL that a valid token vouches for. Otherwise raise `Forged`."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not token.isascii():
            raise Forged("There is no bearer token.")
        try:
            claims = jwt.decode(
                token,
                await self._key(jwt.get_unverified_header(token).get("kid", "")),
                algorithms=["RS256"],
                issuer=ISSUER,
                audience=self._client_id,
                leeway=MAX_AGE_SECONDS,
                options={"require": ["exp", "serviceurl"]},
            )
        except jwt.PyJWTError as error:
            raise Forged(f"The token is refused ({type(error).__name__}).") from None
        if not (service := str(claims["serviceurl"])).startswith("https://"):
            raise Forged("The token's service URL is not HTTPS.")
        return service.rstrip("/")

    async def _key(self, key_id: str) -> jwt.PyJWK:
        if key_id not in self._keys or time.time() >= self._stale_at:
            await self._refresh()
        if key_id in self._keys:
            return self._keys[key_id]
        if self._is_cut_off:
            raise NotStored("Microsoft's signing keys cannot be fetched")
        raise Forged("The token's key is not one that Microsoft endorses for Teams.")

    async def _refresh(self) -> None:
        """If that fails, the keys that we have stay in use."""
        async with self._fetching:
            if time.time() >= self._paused_until:
                try:
                    await self.load()
                    self._is_cut_off = False
                except RetryLater:
                    self._is_cut_off = True
                self._paused_until = time.time() + PAUSE_SECONDS
