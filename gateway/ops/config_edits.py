"""Adds a tenant's table to the operator's config, or takes one out."""

import os
import shutil
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from gateway.config.schema import Config
from gateway.config.sources import Sources
from gateway.ops import toml_text
from gateway.problem import OperatorError

_BOM = "\ufeff"


def own_file(config: Config, name: str) -> Path | None:
    """The tenant's file in `tenants_dir`."""
    folder = config.gateway.tenants_dir
    files = Sources(config.path).tenant_files(folder) if folder else []
    return next((file for file in files if file.stem == name and file != config.path), None)


def written_table(config: Config, name: str) -> dict[str, Any]:
    """With its variables and files not put in. Empty if there is none that can be read."""
    assert config.path
    file = own_file(config, name)
    table: dict[str, Any] = _parsed(text_of(config.path)).get("tenants", {}).get(name, {})
    return table or (_parsed(text_of(file)) if file else {})


def text_of(path: Path) -> str:
    return path.read_bytes().decode(errors="replace").removeprefix(_BOM)


def rewrite(path: Path, text: str) -> None:
    """In one step, since a daemon may be reading it. Its mode, its owner and a link to it stay."""
    real = path.resolve()
    status, mark = real.stat(), _BOM if real.read_bytes().startswith(_BOM.encode()) else ""
    with NamedTemporaryFile(dir=real.parent, prefix=".", delete=False) as draft:
        try:
            draft.write(f"{mark}{text}".encode())
            draft.flush()
            os.fsync(draft)
            shutil.copymode(real, draft.name)
            if os.geteuid() == 0:
                os.chown(draft.name, status.st_uid, status.st_gid)
            Path(draft.name).replace(real)
        finally:
            Path(draft.name).unlink(missing_ok=True)


@dataclass
class TableRemoval:
    """Making one changes nothing, and refuses if the table could not be taken out."""

    config: Config
    name: str
    left: list[Path] = field(init=False)
    """Files that only this table names, and that are the operator's own."""

    def __post_init__(self) -> None:
        config, name = self.config, self.name
        assert config.path
        self._path, self._file = config.path, own_file(config, name)
        if config.gateway.operator and config.gateway.operator.tenant == name:
            raise OperatorError(f"gateway.operator uses {name}'s bot. Change that first.")
        sources = Sources(config.path)
        others = [_parsed(self._text())]
        if config.gateway.tenants_dir:
            files = sources.tenant_files(config.gateway.tenants_dir)
            others += [_parsed(text_of(f)) for f in files if f not in (self._file, self._path)]
        its = set(map(sources.place, _files_in(written_table(config, name))))
        its -= set(map(sources.place, _files_in(others)))
        self._secrets = {file for file in its if file.parent == sources.folder / "secrets"}
        self.left = sorted(its - self._secrets)
        edited = [self._path.resolve()] if self._text() != text_of(self._path) else []
        for place in (*edited, *filter(None, [self._file])):
            if not (os.access(place.parent, os.W_OK) and os.access(place, os.W_OK)):
                raise self._by_hand(f"{place} cannot be changed")

    def carry_out(self) -> None:
        try:
            if (text := self._text()) != text_of(self._path):
                rewrite(self._path, text)
            for file in filter(None, [self._file, *self._secrets]):
                file.unlink(missing_ok=True)
        except OSError as error:
            raise self._by_hand(f"{self._path} cannot be changed ({error.strerror})") from None

    def _text(self) -> str:
        before, config = text_of(self._path), self.config
        text, wanted = toml_text.without(before, ("tenants", self.name)), _parsed(before)
        wanted.setdefault("tenants", {}).pop(self.name, None)
        if {"tenants": {}} | _parsed(text) != wanted:
            raise self._by_hand(f"{self.name}'s table shares its lines with others")
        is_last = not {*config.tenants, *config.broken} - {self.name}
        # Without any word of tenants, a file is taken to be unfinished.
        is_bare = is_last and "tenants" not in _parsed(text)
        return toml_text.appended(text, "\n[tenants]") if is_bare else text

    def _by_hand(self, why: str) -> OperatorError:
        return OperatorError(f"{why}. Take {self.name} out yourself, then run this again.")


def _parsed(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return {}


def _files_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and list(value) == ["file"] and isinstance(value["file"], str):
        yield value["file"]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _files_in(item)
