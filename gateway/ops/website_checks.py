"""Tries a website's chat as a page reaches it, through the operator's proxy."""

from aiohttp import ClientError, ClientSession, ClientTimeout

from channels.site import SITE
from channels.site.settings import Settings
from gateway.config.schema import Config
from gateway.ops.findings import Diagnosis, failed, fine, warning

_MADE_UP = "192.0.2.1"
"""It is kept for examples, so nobody really writes from it."""


async def website(
    http: ClientSession, config: Config, tenant: str, settings: Settings, is_running: bool
) -> Diagnosis:
    subject, base = f"{tenant}/{SITE}", config.gateway.public_url
    if not base:
        return warning(subject, "It was not tried.", "Set gateway.public_url, which pages call.")
    if not is_running:
        return warning(subject, "It was not tried.", "Start `pulsegate serve`, and run this again.")
    url = f"{base}/{SITE}/{config.name_of(tenant)}"
    headers = {"Origin": settings.origins[0], "X-Forwarded-For": _MADE_UP}
    try:
        async with http.post(
            f"{url}/network", headers=headers, timeout=ClientTimeout(10), raise_for_status=True
        ) as answer:
            network = (await answer.json())["network"]
    except (ClientError, TimeoutError, ValueError, LookupError, TypeError) as error:
        cause = str(error) or "no answer came"
        fix = f"Have your proxy forward it to {config.gateway.listen}."
        return failed(subject, f"{url} does not reach the chat: {cause}.", fix)
    if network == _MADE_UP:
        return failed(
            subject,
            "A visitor can pass for any address, and those who do not try share one rate.",
            "Have your proxy add to X-Forwarded-For, or lower gateway.proxies.",
        )
    return fine(subject, f"{url} answers, and takes this host for a visitor from {network}")
