"""Text to a picture, at a provider."""

import base64
from contextlib import suppress

from aiohttp import ClientError, ClientSession, ClientTimeout

from agent.images import MAX_INPUT_BYTES, sniff_image
from agent.messages import Media, Usage
from agent.models.base import Json, ModelError
from agent.models.endpoint import Endpoint
from agent.models.tokens import estimate_tokens
from agent.proxies import proxy_for

_PICTURE_TOKENS = 4200
"""A square one of high quality."""


class Illustrator(Endpoint):
    async def quote(self, prompt: str) -> Usage:
        listing, tokens = await self.listing(), estimate_tokens(prompt)
        if (price := listing.tiers[-1][1].image) is not None:
            return Usage(cost_usd=price)
        guess = Usage(input_tokens=tokens, output_tokens=_PICTURE_TOKENS, estimated=True)
        return listing.priced_media(guess)

    async def draw(self, prompt: str) -> tuple[Media, Usage]:
        answer = await self.call(lambda sdk: sdk.draw(prompt))
        usage = await self._usage(answer.get("usage") or {}, prompt)
        pictures = answer.get("data") or []
        data = await self._bytes_of(pictures[0]) if pictures else b""
        if mime := sniff_image(data):
            return Media(mime=mime, data=data), usage
        error = ModelError("rejected", f"{self.name} gave no PNG, JPEG, GIF or WebP picture.")
        error.usage = usage if pictures else Usage()
        raise error

    async def _usage(self, reported: Json, prompt: str) -> Usage:
        if reported.get("output_tokens"):
            counts = {key: reported.get(key) or 0 for key in ("input_tokens", "output_tokens")}
            usage = (await self.listing()).priced_media(Usage(**counts))
            if usage.cost_usd is not None:
                return usage
        return await self.quote(prompt)

    async def _bytes_of(self, picture: Json) -> bytes:
        """Some providers give an address in place of the picture."""
        with suppress(ValueError, ClientError, TimeoutError):
            if encoded := picture.get("b64_json"):
                return base64.b64decode(encoded)
            url, data = picture.get("url") or "", bytearray()
            async with (
                ClientSession(timeout=ClientTimeout(self.settings.timeout)) as http,
                http.get(url, proxy=proxy_for(url), raise_for_status=True) as response,
            ):
                async for chunk in response.content.iter_any():
                    data += chunk
                    if len(data) > MAX_INPUT_BYTES:
                        return b""
            return bytes(data)
        return b""
