"""One suite of what every adapter promises, through real HTTP and its real SDK."""

import pytest
from pydantic import SecretStr

from channels import (
    Part,
    Reply,
)
from channels.markup import split
from channels.registry import settings_for
from channels.sending import send_part
from tests.fakes.host import all_fakes

FAKES = all_fakes()
HELLO = Part(text="Hello", plain="Hello")


def on_platforms(that=lambda fake: True):
    fakes = [fake for fake in FAKES if that(fake)]
    return pytest.mark.parametrize("platform", fakes, ids=lambda fake: fake.name, indirect=True)


def can(fake):
    return settings_for(fake.name)(**fake().settings | {"api_base": None}).create().capabilities


everywhere = on_platforms()
by_webhook = on_platforms(lambda fake: fake.has_webhook)


async def send(host, to, text="", **reply):
    parts = split(Reply(text=text, **reply), host.channel.capabilities)
    return [await send_part(host.channel, to, part) for part in parts]


def addressed(host):
    """The messages for the bot, once each, as its host would keep them."""
    return list({message.id: message for message in host.messages if message.addressed}.values())


def secrets_of(platform):
    settings = settings_for(platform.name)(**platform.settings)
    return [value.get_secret_value() for _, value in settings if isinstance(value, SecretStr)]
