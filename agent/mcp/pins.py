"""Installs published servers once, at versions that then stay as they are."""

import asyncio
import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agent.mcp.reach import HOME, MEMORY_SERVER
from agent.mcp.runners import Published, project_of
from agent.mcp.types import McpError
from agent.messages import Record
from agent.packages import Installer, PackageError
from agent.sessions.storage import locked, replace_file
from agent.trees import remove_tree

_NPM_FILES = ("package.json", "package-lock.json")
_REQUIREMENTS = "requirements.txt"
_USE_PROXY = Path(__file__).with_name("use_proxy.cjs")
_FOR_PROXY = {"for-proxy-fetch": "undici@6", "for-proxy-https": "https-proxy-agent@7"}
"""What that script needs, under names that leave the server's own versions alone."""


class Pin(Record):
    version: Literal[1] = 1
    package: str
    """Its name and exact version."""
    program: str
    """Within the installed copy."""
    locks: dict[str, str]
    """The files, by name, from which the same copy can be made again."""


@dataclass(frozen=True, slots=True)
class Pins:
    """Entries that name the same packages in the same way share a pin."""

    folder: Path
    copies: Path
    """Where the packages go. It can be made again from `folder`."""

    def pin(self, server: Published) -> Pin | None:
        file = self.folder / f"{_name(server)}.json"
        try:
            return Pin.model_validate_json(file.read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValueError):
            raise McpError(
                f"{file} cannot be read. Run `pulsegate mcp install --upgrade`"
            ) from None

    def program(self, server: Published) -> Path:
        pin = self.pin(server)
        if pin and (program := self.copies / _name(server) / pin.program).exists():
            return program
        raise McpError("it is not installed. Run `pulsegate mcp install`")

    def variables(self, server: Published, given: Mapping[str, str]) -> dict[str, str]:
        """To add to those that the server is `given`."""
        script = self.copies / _name(server) / "node_modules" / _USE_PROXY.name
        options = f'{given.get("NODE_OPTIONS", "")} --require "{script.resolve()}"'.strip()
        return {"NODE_OPTIONS": options} if server.registry == "npm" else {}

    async def install(
        self,
        server: Published,
        installer: Installer,
        *,
        upgrade: bool = False,
        run_scripts: bool = False,
    ) -> Pin:
        """A failure, which is a `PackageError`, leaves what was there."""
        pin = None if upgrade else self.pin(server)
        if pin and not run_scripts:
            with suppress(McpError):
                self.program(server)
                return pin
        self.copies.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=self.copies) as scratch:
            draft, make = (
                Path(scratch, "new"),
                _from_npm if server.registry == "npm" else _from_pypi,
            )
            _begin(draft, pin)
            pin = await make(server, draft, installer, run_scripts)
            await asyncio.to_thread(self._keep, _name(server), pin, draft)
        return pin

    def _keep(self, name: str, pin: Pin, draft: Path) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder):
            remove_tree(self.copies / name)
            draft.rename(self.copies / name)
            replace_file(self.folder / f"{name}.json", [pin.model_dump_json(indent=1).encode()])


def _begin(draft: Path, pin: Pin | None) -> None:
    draft.mkdir()
    draft.chmod(0o755)  # Under root, a server runs as another user.
    for name, text in pin.locks.items() if pin else ():
        (draft / name).write_text(text)


def _name(server: Published) -> str:
    asked = (server.registry, server.packages, server.program, server.options, server.python)
    return hashlib.sha256(json.dumps(asked).encode()).hexdigest()[:16]


async def _from_npm(server: Published, draft: Path, installer: Installer, scripts: bool) -> Pin:
    ours = (f"{alias}@npm:{package}" for alias, package in _FOR_PROXY.items())
    wanted = () if (draft / _NPM_FILES[0]).exists() else (*server.packages, *ours)
    # With no addresses in it, the lock holds wherever the registry is.
    options = ("--omit-lockfile-registry-resolved", *server.options)
    await installer.npm_install(draft, *options, "--", *wanted)
    if scripts:
        await installer.npm(draft, "rebuild")
    shutil.copyfile(_USE_PROXY, script := draft / "node_modules" / _USE_PROXY.name)
    script.chmod(0o644)
    installed = json.loads((draft / _NPM_FILES[0]).read_text())["dependencies"]
    names = [name for name in installed if name not in _FOR_PROXY]
    name = next(filter(server.packages[0].startswith, names), names[0])
    if name == MEMORY_SERVER:  # Its first versions take no other path.
        (draft / "node_modules" / name / "dist/memory.json").symlink_to(HOME / "memory.jsonl")
    manifest = json.loads((draft / "node_modules" / name / "package.json").read_text("utf-8-sig"))
    bins, program = manifest.get("bin"), server.program or name.rpartition("/")[2]
    if not server.program and isinstance(bins, dict) and len(set(bins.values())) == 1:
        program = next(iter(bins)).rpartition("/")[2]
    return Pin(
        package=f"{name}@{manifest.get('version')}",
        program=_program(draft, "node_modules/.bin", program),
        locks={file: (draft / file).read_text() for file in _NPM_FILES},
    )


async def _from_pypi(server: Published, draft: Path, installer: Installer, scripts: bool) -> Pin:
    venv, lock = draft / "venv", draft / _REQUIREMENTS
    python = venv / "bin" / "python"

    async def pip(command: str, *words: str | Path) -> None:
        if scripts:
            await installer.uv("pip", command, "--python", python, *server.options, *words)
        else:
            await installer.pip(command, python, *server.options, *words)

    if server.python:
        with suppress(PackageError):  # Most entries ask for a version that they do not need.
            await installer.uv("venv", "--no-project", "--relocatable", "-p", server.python, venv)
    if not venv.exists():
        await installer.make_venv(venv)
    if not lock.exists():
        (wanted := draft / "requirements.in").write_text("\n".join(server.packages))
        bare = ("--quiet", "--no-header", "--no-annotate")
        await pip("compile", *bare, "--generate-hashes", wanted, "--output-file", lock)
    await pip("install", "--link-mode=copy", "--requirements", lock)
    await asyncio.to_thread(_ready_to_be_read_only, venv)
    project = re.sub(r"[-_.]+", "-", project_of(server.packages[0])).lower()
    exact = re.search(rf"^{re.escape(project)}==\S+", lock.read_text(), re.MULTILINE)
    return Pin(
        package=exact[0] if exact else server.program,
        program=_program(draft, "venv/bin", server.program),
        locks={_REQUIREMENTS: lock.read_text()},
    )


def _ready_to_be_read_only(venv: Path) -> None:
    import compileall

    # uv would compile by starting the packages' own Python.
    compileall.compile_dir(venv / "lib", quiet=2)
    # The fetch server's parser would fail at `npm install` in its own folder, and works without.
    if any(venv.glob("lib/*/site-packages/readabilipy")):
        (npm := venv / "bin" / "npm").write_text("#!/bin/sh\n")
        npm.chmod(0o755)


def _program(draft: Path, folder: str, name: str) -> str:
    if not (draft / folder / name).exists():
        others = ", ".join(sorted(path.name for path in (draft / folder).glob("*mcp*")))
        advice = f"Name one of these after --package or --from: {others}." if others else ""
        raise PackageError(f"The package has no program called {name}. {advice}".strip())
    return f"{folder}/{name}"
