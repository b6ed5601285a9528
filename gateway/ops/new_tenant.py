"""A tenant for a config that exists: checked with all of that before anything is written."""

import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from channels.registry import settings_for
from gateway.config.console import new_token
from gateway.config.load import build
from gateway.config.schema import Config
from gateway.ops import toml_text
from gateway.ops.config_edits import own_file, rewrite, text_of
from gateway.ops.first_config import FirstConfig, as_toml, filed, toml_value, write_private
from gateway.problem import OperatorError


@dataclass(kw_only=True)
class NewTenant(FirstConfig):
    existing: Config
    keys: dict[str, str] = field(default_factory=dict)
    """Its plain settings, such as `model`."""
    console_token: str = field(default_factory=new_token)

    @property
    def token_file(self) -> Path:
        return self.path.parent / "secrets" / f"{self.tenant}-console_token"

    def config(self) -> Config:
        written = tomllib.loads(self._main_text())
        written.setdefault("tenants", {})[self.tenant] = self._table(self.bot, self.console_token)
        config = build(written, self.path)
        # Of two tenants with one bot, one that has its own file is the one to be stopped.
        for name in config.broken.keys() - self.existing.broken.keys():
            raise OperatorError(f"{config.broken[name]}\nNothing was written.")
        return config

    def write(self, *, replace: bool = False) -> list[Path]:
        """The table comes last, so a daemon finds the files that it names."""
        files = {self.token_file: self.console_token}
        prefix = self.path.parent / "secrets" / f"{self.tenant}-{self.channel}"
        bot = self.bot and filed(self.bot, settings_for(self.channel), prefix, files)
        table = self._table(bot, {"file": f"secrets/{self.token_file.name}"})
        text, folder = self._main_text(), self.existing.gateway.tenants_dir
        if folder:
            files[folder / f"{self.tenant}.toml"] = as_toml(table).lstrip()
        else:
            text = toml_text.appended(text, as_toml(table, ("tenants", self.tenant)))
        try:
            tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            raise OperatorError(
                f"{self.path} has its tenants on one line, so none can be added."
            ) from None
        for place in filter(os.path.lexists, files):
            raise OperatorError(f"{place} exists already. Move it aside. Nothing was written.")
        is_edited = text != text_of(self.path)
        try:
            for place, content in files.items():
                write_private(place, content)
            if is_edited:
                rewrite(self.path, text)
        except OSError as error:
            for place in filter(os.path.lexists, files):
                place.unlink()
            raise OperatorError(f"Cannot write {error.filename}: {error.strerror}.") from None
        return [*files, self.path] if is_edited else list(files)

    def write_people(self) -> None:
        """For an owner who became known only once the bot ran."""
        file = own_file(self.existing, self.tenant)
        lines = as_toml(self.people, ("people",) if file else ("tenants", self.tenant, "people"))
        rewrite(file or self.path, toml_text.appended(text_of(file or self.path), lines))

    def _main_text(self) -> str:
        text, url = text_of(self.path), self.gateway.get("public_url")
        if url and not self.existing.gateway.public_url:
            return toml_text.with_key(text, "gateway", "public_url", toml_value(url))
        return text

    def _table(self, bot: dict[str, Any], token: object) -> dict[str, Any]:
        tables = {"channels": {self.channel: bot} if bot else {}, "people": self.people}
        return self.keys | {"console_token": token} | {k: v for k, v in tables.items() if v}
