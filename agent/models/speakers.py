"""Text to speech, at a provider."""

import asyncio
import io

from agent.messages import Usage
from agent.models.base import ModelError
from agent.models.endpoint import Endpoint, Sdk, Speech
from agent.models.failures import ProviderFault
from agent.models.tokens import estimate_tokens

FORMATS = {"audio/ogg": "opus", "audio/mpeg": "mp3"}
"""What can be made, each with the providers' name for it."""

_ENCODINGS = {"opus": ("OGG", "OPUS"), "mp3": ("MP3", "MPEG_LAYER_III")}
_OPUS_RATE = 24_000
_TOKENS_A_SECOND = 3.5
"""Of text, as it is read aloud."""
_AUDIO_TOKENS_A_SECOND = 25


class Speaker(Endpoint):
    async def quote(self, text: str) -> Usage:
        """Most providers answer with the sound alone, and then this is also what is counted."""
        listing, tokens = await self.listing(), estimate_tokens(text)
        seconds = tokens / _TOKENS_A_SECOND
        if (price := listing.tiers[-1][1].characters) is not None:
            return Usage(cost_usd=price * len(text) / 1e6)
        if (cost := listing.audio_cost(seconds)) is not None:
            return Usage(cost_usd=cost, estimated=True)
        sound = round(seconds * _AUDIO_TOKENS_A_SECOND)
        return listing.priced_media(Usage(input_tokens=tokens, output_tokens=sound, estimated=True))

    async def speak(self, text: str, mime: str) -> tuple[bytes, Usage]:
        async def send(sdk: Sdk) -> Speech:
            speech = await sdk.speak(text, FORMATS[mime])
            if not speech.sound or (not speech.rate and speech.sound.startswith((b"{", b"<"))):
                raise ProviderFault("The answer holds no sound; check api_base.", 400)
            return speech

        sound, rate, reported = await self.call(send)
        usage = await self.quote(text)
        if reported.get("output_tokens"):
            counts = {key: reported.get(key, 0) for key in ("input_tokens", "output_tokens")}
            counted = (await self.listing()).priced_media(Usage(**counts))
            usage = usage if counted.cost_usd is None else counted
        if rate or sound.startswith(b"RIFF"):
            try:
                sound = await asyncio.to_thread(_encode, sound, rate, FORMATS[mime])
            except RuntimeError as cause:
                error = ModelError("rejected", f"The sound from {self.name} is damaged: {cause}")
                error.usage = usage
                raise error from None
        return sound, usage


def _encode(sound: bytes, rate: int, kind: str) -> bytes:
    """From WAV, or from bare samples at this rate."""
    import numpy
    import soundfile

    bare = {"format": "RAW", "subtype": "PCM_16", "channels": 1, "samplerate": rate}
    form = {} if sound.startswith(b"RIFF") else bare
    channels, rate = soundfile.read(io.BytesIO(sound), dtype="float32", always_2d=True, **form)
    samples = channels.mean(axis=1)
    if rate != _OPUS_RATE and len(samples):  # Opus takes few rates, and 22,050 is not among them.
        moments = numpy.arange(0, len(samples), rate / _OPUS_RATE)
        samples = numpy.interp(moments, numpy.arange(len(samples)), samples)
    encoded, (container, codec) = io.BytesIO(), _ENCODINGS[kind]
    soundfile.write(encoded, samples, _OPUS_RATE, format=container, subtype=codec)
    return encoded.getvalue()
