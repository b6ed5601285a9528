"""An OAuth access token, kept until it is about to expire."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from channels.errors import RetryLater
from channels.payloads import Json

RENEW_EARLY_SECONDS = 60


class AccessToken:
    def __init__(self, request: Callable[[], Awaitable[Json]]) -> None:
        """`request` calls the token endpoint and returns its answer."""
        self._request = request
        self._token, self._renew_at = "", 0.0
        self._renewing = asyncio.Lock()

    async def get(self, refused: str = "") -> str:
        """The token, fetched anew if it is about to expire or is the `refused` one."""
        async with self._renewing:
            if self._token == refused or time.time() >= self._renew_at:
                granted = await self._request()
                if "access_token" not in granted:
                    raise RetryLater("the platform's answer held no access token")
                lifetime = float(granted.get("expires_in", 3600))
                self._token = granted["access_token"]
                self._renew_at = time.time() + lifetime - RENEW_EARLY_SECONDS
            return self._token
