"""The files and variables that a config is read from."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from gateway.config.errors import BadConfig, Location, dotted, syntax_fault
from gateway.config.schema import Stamp

LARGEST_FILE = 16 << 20
DEEPEST = 32

_VARIABLE = re.compile(r"\$(\$?)\{(\w+)\}")


def stamp(path: Path) -> Stamp:
    """It changes when the file is written, replaced or removed, or a link leads elsewhere."""
    try:
        found = path.stat()
    except (OSError, ValueError):
        return ()
    return found.st_ino, found.st_size, found.st_ctime_ns


class Sources:
    """Reads for one load, and notes each file as it was just before."""

    def __init__(self, path: Path | None) -> None:
        self.path = path and path.absolute()
        self.folder = self.path.parent if self.path else Path.cwd()
        self.stamps: dict[Path, Stamp] = {}
        self.given: dict[str, str] = {}
        """The text of each variable and file that was put in, by its name."""

    def place(self, written: object) -> Path:
        return self.folder / os.path.expanduser(str(written).strip())  # noqa: PTH111 (it never raises)

    def note(self, path: Path) -> None:
        self.stamps.setdefault(path, stamp(path))

    def toml(self, path: Path) -> dict[str, Any]:
        try:
            text = self._text(path)
            return tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise BadConfig(path, syntax_fault(text, error)) from None
        except RecursionError:
            raise BadConfig(path, "its lists or tables are nested too deeply") from None
        except ValueError as error:
            raise BadConfig(path, str(error)) from None

    def tenant_files(self, folder: Path) -> list[Path]:
        """Hidden files are editors' and version control's."""
        self.note(folder)
        try:
            names = sorted(path.name for path in folder.iterdir())
        except OSError as error:
            fault = f"gateway.tenants_dir: cannot read {folder}: {error.strerror}"
            raise BadConfig(self.path, fault) from None
        return [folder / n for n in names if n.lower().endswith(".toml") and n[0] != "."]

    def resolved(self, written: dict[str, Any], path: Path | None) -> dict[str, Any]:
        """Put in the text of each `${VARIABLE}` and each `{ file = "…" }`."""
        faults: list[str] = []
        tables = {key: self._resolve(value, (key,), faults) for key, value in written.items()}
        if faults:
            raise BadConfig(path, *faults)
        return tables

    def _resolve(self, value: Any, location: Location, faults: list[str]) -> Any:
        if len(location) > DEEPEST:
            faults.append(f"{dotted(location[:3])}: its lists or tables are nested too deeply")
            return value
        if isinstance(value, list):
            return [self._resolve(item, (*location, i), faults) for i, item in enumerate(value)]
        try:
            if isinstance(value, str) and "\0" in value:
                raise ValueError("has a NUL character. Remove it")
            # In a sentence, ${name} is a placeholder.
            if isinstance(value, str) and "sentences" not in location[-2:-1]:
                names = (name for escaped, name in _VARIABLE.findall(value) if not escaped)
                self.given |= {name: with_variables(f"${{{name}}}") for name in names}
                return with_variables(value)
            if not isinstance(value, dict):
                return value
            table = {k: self._resolve(item, (*location, k), faults) for k, item in value.items()}
            if list(table) == ["file"] and isinstance(table["file"], str):
                self.given[table["file"]] = self._text(self.place(table["file"])).strip()
                return self.given[table["file"]]
        except ValueError as error:
            faults.append(f"{dotted(location)}: {error}")
            return value
        return table

    def _text(self, path: Path) -> str:
        self.note(path)
        try:
            if path.stat().st_size > LARGEST_FILE:
                raise ValueError(f"{path.name} is larger than {LARGEST_FILE >> 20} MB")
            return path.read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError(f"{path.name} is not UTF-8 text. Save it again as UTF-8") from None
        except OSError as error:
            raise ValueError(f"cannot read {path}: {error.strerror}") from None


def with_variables(text: str) -> str:
    return _VARIABLE.sub(_variable, text)


def _variable(found: re.Match[str]) -> str:
    escaped, name = found.groups()
    if escaped:
        return f"${{{name}}}"
    if not (text := os.environ.get(name, "").strip()):
        raise ValueError(
            f"the environment variable {name} is not set. "
            f"Export it, or write $${{{name}}} if you mean that very text"
        )
    return text
