"""A first config: checked as a whole before anything is written."""

import itertools
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import tomli_w
from pydantic import BaseModel, SecretStr

from agent.models import ModelSettings
from channels.registry import settings_for
from gateway.config.load import build
from gateway.config.schema import Config
from gateway.problem import OperatorError

_HEAD = "# docs/reference/configuration.md has every key. A running daemon takes up changes.\n"


def is_secret(model: type[BaseModel], key: str) -> bool:
    annotation = model.model_fields[key].annotation
    return SecretStr in (annotation, *get_args(annotation))


@dataclass
class FirstConfig:
    path: Path
    tenant: str
    gateway: dict[str, str] = field(default_factory=dict)
    model: dict[str, str] = field(default_factory=dict)
    channel: str = ""
    bot: dict[str, str] = field(default_factory=dict)
    people: dict[str, dict[str, Any]] = field(default_factory=dict)

    def config(self) -> Config:
        """Raise `BadConfig` for what is wrong so far."""
        return build(self._tables(self.model, self.bot))

    def write(self, *, replace: bool) -> list[Path]:
        """Return the files written. With `replace`, one that is there is kept as `<name>.bak`."""
        files: dict[Path, str] = {}

        secrets = self.path.parent / "secrets"
        model = filed(self.model, ModelSettings, secrets / "model", files)
        prefix = secrets / f"{self.tenant}-{self.channel}"
        bot = self.bot and filed(self.bot, settings_for(self.channel), prefix, files)
        files[self.path] = _HEAD + as_toml(self._tables(model, bot))
        try:
            for place in filter(os.path.lexists, files):
                refuse_unless(replace, place)
            for place, text in files.items():
                write_private(place, text)
        except OSError as error:
            raise OperatorError(f"Cannot write {error.filename}: {error.strerror}.") from None
        return list(files)

    def _tables(self, model: dict[str, Any], bot: dict[str, Any]) -> dict[str, Any]:
        tenant = {"channels": {self.channel: bot} if bot else {}, "people": self.people}
        return ({"gateway": self.gateway} if self.gateway else {}) | {
            "models": {"default": model},
            "tenants": {self.tenant: {key: table for key, table in tenant.items() if table}},
        }


def filed(
    table: dict[str, str], model: type[BaseModel], prefix: Path, files: dict[Path, str]
) -> dict[str, Any]:
    """The table with each secret in a file of secrets/, which is added to `files`."""
    keys = [key for key, text in table.items() if is_secret(model, key) and "${" not in text]
    files.update({Path(f"{prefix}-{key}"): table[key].strip() for key in keys})
    return table | {key: {"file": f"secrets/{prefix.name}-{key}"} for key in keys}


def refuse_unless(replace: bool, existing: Path) -> None:
    if not replace:
        raise OperatorError(
            f"{existing} exists already. Edit it, or pass --force to replace it and keep a copy."
        )


def write_private(place: Path, text: str) -> None:
    place.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.path.lexists(place):
        names = (f"{place}.bak{number or ''}" for number in itertools.count())
        place.rename(next(name for name in names if not os.path.lexists(name)))
    place.touch(0o600, exist_ok=False)
    place.write_text(text + "\n", "utf-8")


def as_toml(table: dict[str, Any], path: tuple[str, ...] = ()) -> str:
    """tomli-w would give each `{ file = … }` a heading, and each id a line."""
    inner = {k: v for k, v in table.items() if isinstance(v, dict) and list(v) != ["file"]}
    lines = [f"{key} = {toml_value(value)}" for key, value in table.items() if key not in inner]
    heading = ".".join(part if part.isascii() else toml_value(part) for part in path)
    own = ["\n".join([f"\n[{heading}]" if path else "", *lines])] if lines or not inner else []
    return "\n".join(own + [as_toml(value, (*path, key)) for key, value in inner.items()])


def toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ file = {toml_value(value['file'])} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").strip()
