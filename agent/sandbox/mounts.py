"""Which of the host's files a sandbox sees."""

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
# Only what programs need to start, tell the time, draw text and check a certificate.
ETC = (
    "alternatives",
    "fonts",
    "java-*",
    "ld.so.cache",
    "libreoffice",
    "localtime",
    "ca-certificates/extracted",
    "pki/ca-trust/extracted",
    "pki/tls/certs",
    "ssl/certs",
    "ssl/cert.pem",
)
STAND_INS = Path(__file__).with_name("etc")
STAGE = Path("/sys")
"""Covered in the outer sandbox to hold staged paths. Every host has it and no source is in it."""


class Mounts:
    """Collects bubblewrap's mount options, leaving out the hidden paths.

    Under root the sandbox is built by another user, who could not walk to a private folder.
    With `staged`, such sources are first mounted within its reach, by the options in `outer`.
    """

    def __init__(self, hide: Sequence[Path], staged: bool) -> None:
        # As text, since a daemon may hide a secret file for each of a thousand tenants.
        self._hidden = {_with_slash(os.path.realpath(path.expanduser())) for path in hide}
        self._staged = staged
        self.outer: list[str] = ["--tmpfs", str(STAGE)] if staged else []
        self.between: list[str] = []
        """A program that the outer sandbox runs first, and that goes on to the inner one."""
        self.inner: list[str] = []
        self.last: list[str] = []
        """Makes folders read-only, once nothing more is to be mounted in them."""

    def hidden_in(self, folder: Path) -> list[Path]:
        start = _with_slash(folder)
        return [Path(path) for path in self._hidden if path.startswith(start)]

    def hides(self, path: Path) -> bool:
        return not self._hidden.isdisjoint(map(_with_slash, (path, *path.parents)))

    def system(self) -> None:
        found = (path for pattern in ETC for path in Path("/etc").glob(pattern))
        for path in (*map(Path, SYSTEM), *found):
            if not self.hides(path):
                self.inner += self._show(path, path, path)
        stand_ins = self._stage(STAND_INS)
        for name in ("passwd", "group", "hosts"):
            self.inner += ["--ro-bind", str(stand_ins / name), f"/etc/{name}"]

    def read_only(self, source: Path, at: PurePath) -> None:
        source = source.resolve()
        self.inner += self._show(source, self._stage(source), at)

    def writable(self, source: Path, at: PurePath) -> Path:
        """Return where the outer sandbox has it."""
        self.inner += ["--bind", str(staged := self._stage(source)), str(at)]
        return staged

    def scratch(self, at: PurePath | str, size: int) -> None:
        self.inner += ["--size", str(size), "--tmpfs", str(at)]

    def _stage(self, source: Path) -> Path:
        if not self._staged:
            return source
        stage = STAGE / str(len(self.outer))
        self.outer += ["--bind", str(source), str(stage)]
        return stage

    def _show(self, source: Path, via: Path, at: PurePath) -> Iterator[str]:
        if _with_slash(source) in self._hidden or not source.exists():
            return
        if source.is_symlink():
            yield from ("--symlink", str(source.readlink()), str(at))
        elif not self.hidden_in(source):
            yield from ("--ro-bind", str(via), str(at))
        elif self._can_enter(source):
            # A cover over the hidden file would fall off when an editor replaces that file.
            yield from ("--tmpfs", str(at))
            for child in source.iterdir():
                yield from self._show(child, via / child.name, at / child.name)
            self.last += ["--remount-ro", str(at)]

    def _can_enter(self, folder: Path) -> bool:
        if self._staged:
            return bool(folder.stat().st_mode & stat.S_IXOTH)
        return os.access(folder, os.R_OK | os.X_OK)


def _with_slash(path: PurePath | str) -> str:
    return f"{str(path).rstrip('/')}/"
