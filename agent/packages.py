"""Runs uv and npm, on the host and from the index that the operator's own settings name.

No code of a package's runs meanwhile: only wheels are taken, and npm's scripts are off.
"""

import os
import re
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from agent.home import cache_home
from agent.sandbox import Launch, process
from agent.sandbox.disk import DiskMeter
from agent.tools.base import ToolError

PYTHON = Path(sys.executable).resolve()
"""The interpreter behind our own environment."""
REGISTRY_ONLY = tuple(f"--allow-{kind}=none" for kind in ("git", "remote", "file", "directory"))
"""npm's options against dependencies from elsewhere. uv refuses those by itself."""

_SAID_CHARS = 1500
_UV_NAMES = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
}


class PackageError(ToolError):
    """Packages could not be installed."""


@dataclass(frozen=True, kw_only=True)
class Installer:
    on_line: Callable[[str], None] = lambda line: None
    """Is given what uv and npm print, as they print it."""
    scratch: Path | None = None
    """A folder to take all downloads, which is held to the quota. Left out, they are cached."""

    async def make_venv(self, folder: Path) -> None:
        """It works wherever it is moved or mounted, so long as `PYTHON` is in sight."""
        await self.uv("venv", "--quiet", "--no-project", "--relocatable", "-p", PYTHON, folder)

    async def pip(self, command: str, python: Path, *words: str | Path) -> str:
        """`uv pip install` or `compile`. It starts `python`, which no tool may have written."""
        no_index = _pip_settings().get("no-index", "").lower() in ("1", "true", "yes", "on")
        options = ["--only-binary=:all:", *(["--no-index"] if no_index else [])]
        return await self.uv("pip", command, "--python", python, *options, *words)

    async def uv(self, *words: str | Path) -> str:
        from uv import find_uv_bin

        own = {"UV_CACHE_DIR": str(self._cache / "uv"), "UV_PYTHON_DOWNLOADS": "never"}
        # Elsewhere, uv would take settings from a project that it found above it.
        return await self._run([find_uv_bin(), *words], _pip_for_uv() | os.environ | own, Path("/"))

    async def npm_install(self, folder: Path, *words: str) -> str:
        """Into `folder/node_modules`, with exact versions in `package.json` and its lock file."""
        _make_project(folder)
        quiet = ("--no-audit", "--no-fund", "--no-update-notifier")
        return await self.npm(folder, "install", "--ignore-scripts", "--save-exact", *quiet, *words)

    async def npm(self, folder: Path, *words: str) -> str:
        if not (npm := shutil.which("npm")):
            raise PackageError("npm is not installed. The operator can install Node.js with it.")
        own = {"npm_config_cache": str(self._cache / "npm")}
        return await self._run([npm, *words], os.environ | own, folder)

    @property
    def _cache(self) -> Path:
        return (self.scratch or cache_home()) / "downloads"

    async def _run(self, argv: Sequence[str | Path], env: Mapping[str, str], cwd: Path) -> str:
        lines: list[str] = []
        rest = b""

        async def take(chunk: bytes) -> None:
            nonlocal rest
            *whole, rest = (rest + chunk).split(b"\n")
            for line in filter(bytes.strip, whole):
                lines.append(without_credentials(line.decode(errors="replace")))
                self.on_line(lines[-1])

        launch = Launch(
            # Under root, commands run as another user, who must be able to read the result.
            command="/bin/sh",
            args=["-c", 'umask 022; exec "$@"', "sh", *map(str, argv)],
            env={**env, "NO_COLOR": "1"},
            cwd=cwd,
            workspace=self.scratch,
            disk=DiskMeter(self.scratch) if self.scratch else None,
        )
        code = await process.run(launch, take)
        await take(b"\n")
        said = "\n".join(lines)
        if code:
            raise PackageError(f"{Path(argv[0]).name} failed:\n{said[-_SAID_CHARS:]}")
        return said


def without_credentials(text: str) -> str:
    return re.sub(r"(https?://)[^/\s]*@", r"\1", text)


def _make_project(folder: Path) -> None:
    """Without this file, npm would install into a project that it found above the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (manifest := folder / "package.json").exists():
        manifest.write_text('{"private": true}\n')


def _pip_for_uv() -> dict[str, str]:
    """uv does not read pip's settings, which is where most hosts name their index."""
    settings = _pip_settings()
    if "UV_DEFAULT_INDEX" in os.environ:
        settings.pop("index-url", None)
    if links := settings.get("find-links", "").split():
        # pip passes over a folder that is not there, and uv would stop.
        settings["find-links"] = ",".join(x for x in links if "://" in x or Path(x).exists())
    found = {uv: value for pip, uv in _UV_NAMES.items() if (value := settings.get(pip))}
    if "UV_EXTRA_INDEX_URL" in found:
        found["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # What several indexes mean to pip.
    return found


def _pip_settings() -> dict[str, str]:
    """From the places that pip reads, of which the later win."""
    import configparser

    get = os.environ.get
    files = [
        *(f"{folder}/pip/pip.conf" for folder in (get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")),
        "/etc/pip.conf",
        "~/.pip/pip.conf",
        f"{get('XDG_CONFIG_HOME') or '~/.config'}/pip/pip.conf",
        f"{sys.prefix}/pip.conf",
        get("PIP_CONFIG_FILE", ""),
    ]
    parser = configparser.RawConfigParser()
    try:
        parser.read([] if files[-1] == os.devnull else map(os.path.expanduser, files))
    except configparser.Error as error:
        raise PackageError(without_credentials(f"pip's settings are not valid: {error}")) from None
    sections = filter(parser.has_section, ("global", "install"))
    pairs = [pair for section in sections for pair in parser.items(section)]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): " ".join(value.split()) for name, value in pairs}
