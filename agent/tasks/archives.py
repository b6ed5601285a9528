"""Copies of a task's workspace, one for each position in its ledger. Every function blocks."""

import os
import stat
import tarfile
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

from agent.tasks.records import KEPT_CHECKPOINTS, TaskError
from agent.trees import Node, data_spans, pieces, walk

_KINDS = {
    stat.S_IFREG: tarfile.REGTYPE,
    stat.S_IFDIR: tarfile.DIRTYPE,
    stat.S_IFLNK: tarfile.SYMTYPE,
    stat.S_IFIFO: tarfile.FIFOTYPE,
}


def save_archive(workspace: Path, folder: Path, position: int) -> None:
    """Links are kept as links, so none leads out of the workspace."""
    folder.mkdir(parents=True, exist_ok=True)
    workspace.mkdir(parents=True, exist_ok=True)
    draft = folder / "draft"
    with tarfile.open(draft, "w:gz", compresslevel=1) as archive:
        archive.add(workspace, ".", recursive=False)
        first_names: dict[int, str] = {}
        for node in walk(workspace):
            if stat.S_IFMT(node.status.st_mode) in _KINDS:
                with suppress(FileNotFoundError):
                    _add(archive, node, first_names, folder)
    draft.replace(_file(folder, position))
    # One more than there are checkpoints, since this one's is not stored yet.
    for old in sorted(folder.glob("*.tar.gz"))[: -KEPT_CHECKPOINTS - 1]:
        old.unlink()


def restore_archive(folder: Path, position: int, workspace: Path) -> None:
    try:
        with tarfile.open(_file(folder, position)) as archive:
            archive.extractall(workspace, filter=partial(_checked, {}))
    except (OSError, EOFError, tarfile.TarError) as error:
        raise TaskError(f"That checkpoint's files cannot be restored: {error}") from None


def _checked(kinds: dict[str, bytes], member: tarfile.TarInfo, _: str) -> tarfile.TarInfo:
    """Each member is new, and in a folder that came before it, so none is written through a link.

    The "data" filter refuses the links of a virtual environment, and "tar" takes minutes over
    deep folders. `kinds` holds the members so far.
    """
    folder, _, name = member.name.rpartition("/")
    is_inside = kinds.get(folder) == tarfile.DIRTYPE and name not in ("", ".", "..")
    is_astray = member.islnk() and kinds.get(member.linkname) != tarfile.REGTYPE
    if member.name in kinds or is_astray or not (is_inside or member.name == "."):
        raise tarfile.TarError(f"{member.name!r} leads out of the workspace")
    kinds[member.name] = member.type
    return member.replace(mode=member.mode & 0o755, deep=False)


def _add(archive: tarfile.TarFile, node: Node, first_names: dict[int, str], scratch: Path) -> None:
    status, member = node.status, tarfile.TarInfo("/".join([".", *node.trail, node.name]))
    member.type, member.mode = _KINDS[stat.S_IFMT(status.st_mode)], stat.S_IMODE(status.st_mode)
    member.uid, member.gid, member.mtime = status.st_uid, status.st_gid, status.st_mtime
    if member.issym():
        member.linkname = os.readlink(node.name, dir_fd=node.folder)
    elif status.st_ino in first_names:
        member.type, member.linkname = tarfile.LNKTYPE, first_names[status.st_ino]
    if not member.isreg():
        archive.addfile(member)
        return
    with os.fdopen(node.open(), "rb") as file:
        if status.st_nlink > 1:
            first_names[status.st_ino] = member.name
        member.size = os.fstat(file.fileno()).st_size
        if status.st_blocks * 512 < member.size:
            _add_sparse(archive, member, file.fileno(), scratch)
        else:
            archive.addfile(member, file)


def _add_sparse(
    archive: tarfile.TarFile, member: tarfile.TarInfo, file: int, scratch: Path
) -> None:
    """In GNU's format 1.0, which `tarfile` reads but does not write: a map, and then the data."""
    spans = [*data_spans(file, member.size), range(member.size, member.size)]
    table = f"{len(spans)}\n" + "".join(f"{span.start}\n{len(span)}\n" for span in spans)
    facts = {"major": 1, "minor": 0, "realsize": member.size}
    member.pax_headers = {f"GNU.sparse.{name}": str(fact) for name, fact in facts.items()}
    with tempfile.TemporaryFile(dir=scratch) as packed:
        packed.write(table.encode() + bytes(-len(table) % tarfile.BLOCKSIZE))
        packed.writelines(piece for span in spans for _, piece in pieces(file, span))
        member.size = packed.tell()
        packed.seek(0)
        archive.addfile(member, packed)


def _file(folder: Path, position: int) -> Path:
    return folder / f"{position:09}.tar.gz"
