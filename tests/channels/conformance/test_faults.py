import asyncio
import logging
import subprocess
import sys
import traceback

import pytest

from channels import (
    BadCredentials,
    RetryLater,
    Undeliverable,
)
from channels.registry import settings_for
from channels.sending import send_part
from tests.channels.conformance.kit import FAKES, HELLO, everywhere, secrets_of, send
from tests.fakes.host import hosted


@everywhere
async def test_a_rate_limit_is_reported_with_its_wait(platform, host, ada, chat):
    platform.fail(429, retry_after=17)

    with pytest.raises(RetryLater) as refusal:
        await send_part(host.channel, chat, HELLO)

    assert (refusal.value.wait, platform.attempts) == (17 if platform.states_waits else None, 1)


@everywhere
@pytest.mark.parametrize("fault", [500, 503, "timeout"])
async def test_a_passing_fault_is_tried_once_and_left_to_the_caller(
    platform, host, ada, chat, fault
):
    platform.stall = 0
    platform.fail(fault, applied=True)

    with pytest.raises(RetryLater):
        await send_part(host.channel, chat, HELLO)
    assert platform.replies(ada) == ["Hello"]

    platform.recover()
    await send(host, chat, "Again")
    assert platform.replies(ada) == ["Hello", "Again"]


@everywhere
async def test_a_platform_that_never_answers_does_not_hang_a_send(platform, ada):
    async with hosted(platform, timeout=1.5) as host:
        await platform.say(ada, "Hi")
        platform.stall = 3600
        platform.fail("timeout")

        with pytest.raises(RetryLater):
            await asyncio.wait_for(send(host, (await host.message()).address, "Hello"), 15)


@everywhere
async def test_a_shut_chat_is_a_permanent_refusal(platform, host, chat):
    platform.fail(403)

    with pytest.raises(Undeliverable):
        await send_part(host.channel, chat, HELLO)


@everywhere
async def test_revoked_credentials_are_named_at_a_send_and_at_setup(platform, host, chat):
    platform.revoked = True
    named = "|".join(name for name in platform.settings if name != "api_base")

    with pytest.raises(BadCredentials, match=named):
        await send_part(host.channel, chat, HELLO)
    with pytest.raises(BadCredentials, match=named):
        async with hosted(platform):
            pass


@everywhere
async def test_an_outage_at_setup_is_not_blamed_on_the_credentials(platform):
    platform.fail(503, everything=True)

    with pytest.raises(RetryLater):
        async with hosted(platform):
            pass


@everywhere
async def test_no_secret_reaches_an_error_or_a_log(platform, ada, caplog):
    caplog.set_level(logging.DEBUG)
    platform.stall, written = 0, []
    async with hosted(platform) as host:
        await platform.say(ada, "Hi")
        for fault in (401, 403, 429, 502, "timeout"):
            platform.fail(fault)
            with pytest.raises((BadCredentials, Undeliverable, RetryLater)) as error:
                await send_part(host.channel, (await host.message()).address, HELLO)
            written += traceback.format_exception(error.value)

    everything = caplog.text + "".join(written)
    assert [secret for secret in secrets_of(platform) if secret in everything] == []


@pytest.mark.parametrize("name", [fake.name for fake in FAKES])
def test_reading_settings_loads_no_sdk(name):
    sdks = {"telegram", "slack_bolt", "slack_sdk", "twilio", *settings_for(name).extras}
    script = (
        f"import sys; from channels.registry import settings_for; settings_for({name!r})\n"
        f"print(*{sdks} & sys.modules.keys())"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


@pytest.mark.parametrize("fake", FAKES, ids=lambda fake: fake.name)
def test_a_missing_sdk_names_its_extra(fake, monkeypatch):
    settings = settings_for(fake.name)
    assert set(settings.extras.values()) <= {fake.name}
    monkeypatch.setattr(settings, "extras", {"not_installed": fake.name})

    with pytest.raises(ValueError, match=rf"needs not_installed, .* install '.\[{fake.name}]'"):
        settings(**fake().settings | {"api_base": None})
