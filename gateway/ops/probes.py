"""Trying a model or a bot without putting it to work."""

import asyncio
import wave
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from io import BytesIO

from aiohttp import ClientSession

from agent.extras import MissingExtra
from agent.messages import Message
from agent.models import ModelSettings, connect, connect_embedder, connect_transcriber
from agent.models.base import Connection, ModelError, Request
from channels.host import SimpleHost
from channels.protocol import Channel
from channels.settings import ChannelSettings
from gateway.config.schema import Config

MODEL_SECONDS = 60


def hook_path(tenant: str, channel: str) -> str:
    return f"/hooks/{tenant}/{channel}"


def hook_url(config: Config, tenant: str, channel: str) -> str | None:
    base = config.gateway.public_url
    return base and base + hook_path(tenant, channel)


@asynccontextmanager
async def set_up(settings: ChannelSettings, host: SimpleHost) -> AsyncIterator[Channel]:
    """A host with no `receive` starts no poller and registers no webhook, so a daemon keeps its."""
    channel = settings.create()
    try:
        await channel.setup(host)
        yield channel
    finally:
        await host.close()
        await channel.close()


async def try_bot(settings: ChannelSettings, http: ClientSession, webhook_url: str | None) -> None:
    """Raise `ChannelError` unless the platform answers and takes the credentials."""
    async with set_up(settings, SimpleHost(http=http, webhook_url=webhook_url)):
        pass


async def try_model(settings: ModelSettings, kind: str = "chat") -> None:
    """Make one tiny call, of the kind that the model is for, or raise `ModelError`."""
    from agent.models.illustrators import Illustrator
    from agent.models.speakers import Speaker

    model: Connection
    call: Callable[[], Awaitable[object]]
    if kind == "embed":
        model = embedder = connect_embedder(settings)
        call = partial(embedder.embed, ["OK"])
    elif kind == "transcribe":
        model = transcriber = connect_transcriber(settings)
        call = partial(transcriber.transcribe, _silence(), "audio/wav")
    elif kind == "speak":
        model = speaker = Speaker(settings)
        call = partial(speaker.speak, "OK", "audio/ogg")
    elif kind == "draw":
        model = illustrator = Illustrator(settings)
        call = illustrator.listing
    else:
        model = chat = connect(settings)
        question = Message(role="user", content="Reply with the one word OK.")
        call = partial(chat.complete, Request(messages=[question], retry=False))
    try:
        await model.warm_up()
        async with asyncio.timeout(MODEL_SECONDS):
            await call()
    except TimeoutError:
        raise ModelError("unavailable", f"no answer came in {MODEL_SECONDS} s") from None
    except MissingExtra as error:
        raise ModelError("rejected", str(error)) from None
    finally:
        await model.close()


def _silence() -> bytes:
    with wave.open(sound := BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 16000, 0, "NONE", ""))
        writer.writeframes(bytes(32000))
    return sound.getvalue()
