"""Builds a workbench beside its place, and moves it there whole."""

import asyncio
import hashlib
import shutil
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from filelock import AsyncFileLock, FileLock

from agent.mcp.installation import find_installation
from agent.packages import Installer, PackageError
from agent.workbench import office
from agent.workbench.catalog import MANIFEST, Manifest, folder_for, manifest_in
from agent.workbench.package import Package, merged


def is_current(folder: Path, packages: Sequence[str] = ()) -> bool:
    """Whether it has all that this release would put in it."""
    if (manifest := manifest_in(folder)) is None or manifest.pins != _pins():
        return False
    return set(merged(manifest.packages)) == set(_wanted(packages))


async def build_workbench(
    folder: Path, packages: Sequence[str], installer: Installer, *, again: bool = False
) -> None:
    """The office set and these packages. After a `PackageError`, what was there is unchanged."""
    new = folder.with_suffix(".new")
    async with AsyncFileLock(folder.with_suffix(".lock")):
        if not again and await asyncio.to_thread(is_current, folder, packages):
            return
        await asyncio.to_thread(shutil.rmtree, new, ignore_errors=True)
        try:
            held = await _fill(new, packages, installer)
            await asyncio.to_thread(_finish, new, held)
            await asyncio.to_thread(_swap, new, folder)
        finally:
            await asyncio.to_thread(shutil.rmtree, new, ignore_errors=True)


def prune(kept: Collection[Sequence[str]]) -> list[Path]:
    """Delete all but the office set and those with these lists of packages. Return them."""
    wanted = {folder_for(), *map(folder_for, kept)}
    built = {file.parent for file in folder_for().parent.glob(f"*/{MANIFEST}")}
    # One with a suffix is being built.
    for folder in (unused := sorted(each for each in built - wanted if not each.suffix)):
        with FileLock(folder.with_suffix(".lock")):
            (folder / MANIFEST).unlink(missing_ok=True)  # So that nobody finds half of one.
            shutil.rmtree(folder, ignore_errors=True)
    return unused


def forget_registry(folder: Path) -> None:
    """npm notes each package's address, which may hold a token, where commands would read it."""
    for name in ("package-lock.json", "node_modules/.package-lock.json"):
        (folder / name).unlink(missing_ok=True)


def _wanted(packages: Sequence[str]) -> list[Package]:
    return merged([*office.PYTHON, office.NPM, *packages])


def _pins() -> str:
    return hashlib.sha256(office.PINS.read_bytes()).hexdigest()


async def _fill(folder: Path, packages: Sequence[str], installer: Installer) -> list[Package]:
    """Return the packages that it now has."""
    wanted, python = _wanted(packages), folder / "bin/python"
    of_python = [each for each in wanted if each.kind == "python"]
    await installer.make_venv(folder)
    # Commands cannot write bytecode there, and would compile pandas at every import.
    install = partial(installer.pip, "install", python, "--compile-bytecode")
    installer.on_line("Installing and compiling Python packages")
    await install("--require-hashes", "-r", office.PINS)
    await install(*(each.spec for each in of_python))
    installer.on_line("Installing npm packages")
    try:
        await installer.npm_install(folder, *(each.spec for each in wanted if each.kind == "npm"))
    except PackageError as error:
        if any(each.kind == "npm" for each in merged(packages)):
            raise
        installer.on_line(f"Going on without {office.NPM}: {error}")
        return of_python
    return wanted


def _finish(folder: Path, held: Sequence[Package]) -> None:
    forget_registry(folder)
    programs = [folder / "bin/python"]
    if node := shutil.which("node"):
        programs.append(Path(node).resolve())
        (folder / "bin/node").symlink_to(programs[-1])
    for program in folder.glob("node_modules/.bin/*"):
        if not (link := folder / "bin" / program.name).exists():
            link.symlink_to(".." / program.relative_to(folder))
    needs = {path for program in programs for path in find_installation(str(program), []).mounts}
    manifest = Manifest(
        pins=_pins(), packages=tuple(map(str, held)), needs=tuple(sorted(needs - {folder}))
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2))
    (folder / MANIFEST).chmod(0o644)


def _swap(new: Path, folder: Path) -> None:
    old = folder.with_suffix(".old")
    shutil.rmtree(old, ignore_errors=True)
    if folder.exists():
        folder.rename(old)
    new.rename(folder)
    shutil.rmtree(old, ignore_errors=True)
