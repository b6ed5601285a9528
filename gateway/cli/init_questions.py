"""The questions of `init` and `tenant add`. What a flag has given is not asked."""

import asyncio
import os
import re
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from agent.models.base import ModelError
from agent.models.connecting import DEFAULT_MODELS, default_model_name
from agent.proxies import proxy_for
from channels.errors import ChannelError
from channels.messages import Sender
from channels.pool import open_pool
from channels.registry import channel_names, settings_for
from channels.settings import ChannelSettings
from channels.site import SITE
from gateway.cli.shared import attached, config_at, printable
from gateway.config.describe import descriptions
from gateway.config.errors import BadConfig
from gateway.config.people import BUILT_IN_OWNERS
from gateway.config.sources import with_variables
from gateway.config.values import Listen, suggestion
from gateway.ops.first_config import FirstConfig, is_secret
from gateway.ops.first_owner import first_owner
from gateway.ops.new_tenant import NewTenant
from gateway.ops.probes import hook_url, try_bot, try_model
from gateway.problem import OperatorError

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway
    from gateway.core.people.pairing import PairingRequest

NO_CHANNEL = "none"


@dataclass
class Interview:
    draft: FirstConfig
    asks: bool
    """False where nobody is at a terminal."""
    tries: bool

    def model(self) -> None:
        self._until_right(self._ask_model, self._try_model)

    def channel(self, name: str | None, given: dict[str, str]) -> None:
        choices = [*channel_names(), NO_CHANNEL]
        if name is None and self.asks:
            kind = click.Choice(choices, case_sensitive=False)
            name = click.prompt("\nChannel", default="telegram", type=kind)
        if name is None:
            raise OperatorError(f"Pass --channel. {suggestion('', choices)}")
        if (name := name.strip().lower()) not in choices:
            raise OperatorError(f'There is no channel "{name}". {suggestion(name, choices)}')
        if name != NO_CHANNEL:
            self.draft.channel, self.draft.bot = name, given
            self._until_right(self._ask_bot, self._try_bot)

    def owner(self, given: str | None, name: str | None, pair: bool | None) -> None:
        draft = self.draft
        waits = self.asks and self.tries if pair is None else pair
        if given is None and waits and draft.channel != SITE:
            try:
                sender = self._wait_for_owner()
            except (KeyboardInterrupt, OperatorError, ChannelError) as error:
                click.echo(f"\nSkipped. {error}".rstrip())
                return
            if sender is None:
                return
            given, name = sender.id, name or _as_name(sender.name)
            click.echo(printable(f"{sender.name or 'That'} ({sender.id}) is the owner."))
        if given is not None:
            listed = given if given.startswith(f"{draft.channel}:") else f"{draft.channel}:{given}"
            draft.people = {name or "owner": {"role": "owner", "ids": [listed]}}

    def remind_of_people(self) -> None:
        draft = self.draft
        if draft.channel and draft.channel != SITE and not draft.people:
            click.echo(
                "Nobody is let in yet. Once it runs, write to the bot: its answer has your id. "
                f"Then add\n  [tenants.{draft.tenant}.people.me]\n"
                f'  role = "owner"\n  ids = ["{draft.channel}:<id>"]'
            )

    def _wait_for_owner(self) -> Sender | None:
        config = self.draft.config()
        settings = config.tenants[self.draft.tenant].channels[self.draft.channel]
        # Listening here would bind the credentials to keys that end with this process.
        if settings.create().capabilities.keeps_keys:
            return self._ask_owner(settings)
        return asyncio.run(first_owner(config, self.draft.tenant, click.echo))

    def _ask_owner(self, settings: ChannelSettings) -> Sender | None:
        if not self.asks:
            raise OperatorError(f"On {self.draft.channel}, give the owner's id with --owner.")
        label = f"Your own {self.draft.channel.title()} id (Enter skips this)"
        while written := _ask(label, secret=False, default=""):
            try:
                return Sender(id=settings.clean_id(written))
            except ValueError as error:
                click.secho(str(error), fg="red")
        return None

    def _until_right(self, ask: Callable[[bool], None], attempt: Callable[[], None]) -> None:
        again = False
        while True:
            try:
                ask(again)
                return attempt()
            except BadConfig as error:
                fault = "\n".join(error.faults)
            except (ModelError, ChannelError) as error:
                fault = f"That did not work: {error}"
            if not self.asks:
                raise OperatorError(f"{fault}\nNothing was written.")
            click.secho(fault, fg="red")
            again = True

    def _ask_model(self, again: bool) -> None:
        table = self.draft.model
        if self.asks and (again or "model" not in table):
            known = table.get("model") or default_model_name()
            usual = known if again or known != "demo" else next(iter(DEFAULT_MODELS.values()))
            click.echo('Name a model as provider/name, or "demo" to try things without a key.')
            table["model"] = click.prompt("Model", default=usual).strip()
        name = table.setdefault("model", default_model_name())
        if name == "demo" or ("api_key" in table and not again):
            return
        variable = f"{name.partition('/')[0].upper()}_API_KEY"
        # The environment's key belongs to the provider's own host.
        key = "" if "api_base" in table else os.environ.get(variable, "").strip()
        if self.asks:
            hint = f"Enter takes ${variable}" if key else "Enter for none"
            key = _ask(f"API key ({hint})", secret=True, default="") or key
        table.pop("api_key", None)
        table |= {"api_key": key} if key else {}

    def _try_model(self) -> None:
        config = self.draft.config()
        settings = config.models[config.tenants[self.draft.tenant].model]
        if self.tries and settings.model != "demo":
            asyncio.run(try_model(settings))
            click.echo(f"{settings.model} answers.")

    def _ask_bot(self, again: bool) -> None:
        draft, model = self.draft, settings_for(self.draft.channel)
        own = [key for key in model.model_fields if key not in ChannelSettings.model_fields]
        required = [key for key in own if model.model_fields[key].is_required()]
        missing = [key for key in required if key not in draft.bot]
        if missing and not self.asks:
            raise OperatorError(
                f"{draft.channel} needs {' '.join(f'--set {key}=…' for key in missing)}"
            )
        for key in own if missing or again else ():
            secret = is_secret(model, key)
            if (key in required or secret) and (again or key not in draft.bot):
                click.echo(descriptions(model).get(key, ""))
                default = draft.bot.get(key) if key in required else ""
                label = key if key in required else f"{key} (Enter for none)"
                draft.bot[key] = _ask(label, secret=secret, default=default)
                draft.bot = {key: text for key, text in draft.bot.items() if text}
        if self.asks and (again or "public_url" not in draft.gateway) and self._is_called():
            click.echo("The platform calls an HTTPS address, which you forward to port 8080 here.")
            known = draft.gateway.get("public_url")
            draft.gateway["public_url"] = _ask("Public address", secret=False, default=known)

    def _is_called(self) -> bool:
        """False too while the settings are wrong, which trying them then says."""
        try:
            table = {key: with_variables(text) for key, text in self.draft.bot.items()}
            return settings_for(self.draft.channel).model_validate(table).needs_public_url
        except ValueError:
            return False

    def _try_bot(self) -> None:
        draft, config = self.draft, self.draft.config()
        settings = config.tenants[draft.tenant].channels[draft.channel]
        url = hook_url(config, draft.tenant, draft.channel)
        if draft.channel == SITE:
            base = config.gateway.public_url or f"http://{config.gateway.listen}"
            click.echo("Add this line to the website's pages:")
            click.echo(f'  <script src="{base}/site/{draft.tenant}/chat.js" async></script>')
            return

        async def attempt() -> None:
            async with open_pool(proxy_for) as http:
                await try_bot(settings, http, url)

        if self.tries:
            asyncio.run(attempt())
            click.echo(f"{draft.channel.title()} takes those credentials.")
        if settings.needs_public_url:
            click.echo(f"The bot's webhook address is {url}")


@dataclass
class TenantInterview(Interview):
    """For a config that exists, and perhaps a daemon that runs on it."""

    draft: NewTenant
    _owner_comes_later: bool = False

    def owner_once_running(self, name: str | None) -> None:
        """The daemon gives a stranger a pairing code, and so knows whose that is."""
        draft = self.draft
        while self._owner_comes_later and not draft.people:
            click.echo("In a few seconds, write to the bot in private. It answers with a code.")
            if not (code := _ask("That code (Enter skips this)", secret=False, default="")):
                return
            if request := attached(config_at(draft.path), self._pairing_requests).get(code.upper()):
                self.owner(request.id, name or _as_name(request.name), False)
                draft.write_people()
                click.echo(printable(f"{request.name or 'That'} ({request.id}) is the owner."))

    async def _pairing_requests(self, gateway: "Gateway") -> dict[str, "PairingRequest"]:
        return await gateway.pairing.waiting(gateway.config.key_of(self.draft.tenant))

    def _wait_for_owner(self) -> Sender | None:
        """Only a daemon that has the public port can hear a webhook."""
        listen = self.draft.existing.gateway.listen
        self._owner_comes_later = self._is_called() and _is_taken(listen)
        return None if self._owner_comes_later else super()._wait_for_owner()

    def _ask_model(self, again: bool) -> None:
        keys, models = self.draft.keys, list(self.draft.existing.models)
        if self.asks and (again or ("model" not in keys and len(models) > 1)):
            usual = "default" if "default" in models else None
            keys["model"] = click.prompt("Model", default=usual, type=click.Choice(models))


def _is_taken(address: Listen) -> bool:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        socket.create_server(address, family=family).close()
    except OSError:
        return True
    return False


def _ask(label: str, *, secret: bool, default: str | None) -> str:
    answer: str = click.prompt(label, default, hide_input=secret, show_default=not secret)
    return answer.strip().strip("\"'")


def _as_name(shown: str) -> str | None:
    first = re.search(r"\w{1,64}", shown.lower())
    return first[0] if first and first[0] not in BUILT_IN_OWNERS else None
