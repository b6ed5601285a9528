"""Speech from OpenAI's Realtime API, over a socket that lasts for one response."""

import base64

from aiohttp import ClientSession, ClientWSTimeout, WSServerHandshakeError

from agent.models.base import Json
from agent.models.failures import ProviderFault
from agent.models.transport import parse
from agent.proxies import proxy_for

RATE = 24_000
"""Samples a second, each of 16 bits."""

_INSTRUCTIONS = "Read the following aloud, word for word. Do not answer it, or add to it.\n\n"


async def read_aloud(
    url: str, headers: dict[str, str], text: str, options: Json, timeout: float
) -> tuple[bytes, Json]:
    """The samples, and the usage that the provider reports."""
    output = {"format": {"type": "audio/pcm", "rate": RATE}, "voice": options["voice"]}
    response = {name: value for name, value in options.items() if name != "voice"} | {
        "conversation": "none",
        "input": [],
        "instructions": f"{options.get('instructions', '')}\n{_INSTRUCTIONS}{text}".lstrip(),
        "output_modalities": ["audio"],
        "audio": {"output": output},
    }
    samples, patience = bytearray(), ClientWSTimeout(ws_receive=timeout)
    try:
        async with (
            ClientSession() as http,
            http.ws_connect(url, headers=headers, proxy=proxy_for(url), timeout=patience) as socket,
        ):
            await socket.send_json({"type": "response.create", "response": response})
            async for frame in socket:
                event = parse(frame.data)
                if event["type"] == "response.output_audio.delta":
                    samples += base64.b64decode(event["delta"])
                elif event["type"] == "error":
                    raise ProviderFault.within(event["error"])
                elif event["type"] == "response.done":
                    return bytes(samples), _usage_if_whole(event["response"])
    except WSServerHandshakeError as refusal:
        raise ProviderFault(f"The socket was refused: {refusal.status}", refusal.status) from None
    raise ProviderFault("The socket closed before the speech was whole.", 503)


def _usage_if_whole(response: Json) -> Json:
    if response.get("status") == "completed":
        return response.get("usage") or {}
    details = response.get("status_details") or {}
    if error := details.get("error"):
        raise ProviderFault.within(error)
    raise ProviderFault(f"The speech was cut short: {details.get('reason')}", 400)
