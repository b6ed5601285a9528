"""Speech to text, at a provider or on this machine."""

import io
from pathlib import Path
from typing import Any

from agent.extras import needs_extra
from agent.home import home
from agent.messages import Usage
from agent.models.base import ConnectedTranscriber, Json
from agent.models.endpoint import Endpoint, Sdk
from agent.models.failures import ProviderFault
from agent.models.local import LocalModel
from agent.proxies import spell_out_proxies

BYTES_A_SECOND = 2_000
"""A voice note at 16 kbit/s. Better audio is shorter than this makes it seem."""

# Providers judge a format by the file's name, and `mimetypes` knows few of these.
EXTENSIONS = {"mpeg": "mp3", "opus": "ogg", "wave": "wav", "mp4": "m4a"}


class RemoteTranscriber(Endpoint, ConnectedTranscriber):
    async def quote(self, audio: bytes) -> Usage:
        cost = (await self.listing()).audio_cost(len(audio) / BYTES_A_SECOND)
        return Usage(cost_usd=cost, estimated=True)

    async def transcribe_counted(self, audio: bytes, mime: str) -> tuple[str, Usage]:
        mime = mime.partition(";")[0].strip().lower()
        kind = mime.partition("/")[2].removeprefix("x-")

        async def send(sdk: Sdk) -> Json:
            answer = await sdk.transcribe((f"audio.{EXTENSIONS.get(kind, kind)}", audio, mime))
            if not isinstance(answer.get("text"), str):
                raise ProviderFault(answer.get("error") or "The answer holds no transcript.")
            return answer

        answer = await self.call(send)
        return answer["text"].strip(), await self._usage(answer, audio)

    async def _usage(self, answer: Json, audio: bytes) -> Usage:
        listing, reported = await self.listing(), answer.get("usage") or {}
        if seconds := reported.get("seconds") or answer.get("duration"):
            return Usage(cost_usd=listing.audio_cost(float(seconds)))
        if tokens := reported.get("input_tokens"):
            output = reported.get("output_tokens") or 0
            return listing.priced(Usage(input_tokens=tokens, output_tokens=output))
        return await self.quote(audio)


class LocalTranscriber(LocalModel, ConnectedTranscriber):
    def load(self, source: str) -> Any:
        with needs_extra("voice"):
            from faster_whisper import WhisperModel
        spell_out_proxies()
        return WhisperModel(
            str(Path(source).expanduser()),
            compute_type="int8",
            download_root=str(home() / "models"),
        )

    async def quote(self, audio: bytes) -> Usage:
        return Usage()

    async def transcribe_counted(self, audio: bytes, mime: str) -> tuple[str, Usage]:
        def listen(weights: Any) -> str:
            # Without the filter, Whisper invents words for silence.
            segments, _ = weights.transcribe(io.BytesIO(audio), vad_filter=True)
            return "".join(segment.text for segment in segments).strip()

        return await self.run(listen), Usage()
