"""A real PostgreSQL with pgvector, started for the tests."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

# PostgreSQL refuses to run as root. The right to open any file lets it find its own, by the paths
# that are built into it, where the clone lies in a folder such as root's home.
AS_NOBODY = [
    *("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"),
    *("--inh-caps=+dac_override", "--ambient-caps=+dac_override", "--securebits=+no_setuid_fixup"),
]


def find_binaries():
    folders = [Path(sys.prefix, "tools/bin"), *map(Path, os.get_exec_path())]
    for folder in [*folders, *Path("/usr/lib/postgresql").glob("*/bin")]:
        if (folder / "initdb").exists():
            real = (folder / "initdb").resolve().parent
            debian = Path("/usr/share/postgresql", real.parent.name)
            if any(any(s.glob("**/vector.control")) for s in (real.parent / "share", debian)):
                return real
    pytest.skip("no PostgreSQL with pgvector on PATH, in /usr/lib/postgresql or in .venv/tools/bin")


@contextmanager
def postgres(binaries=None):
    """Yield the DSN of a new server, which listens only on a socket in its own folder."""
    binaries = binaries or find_binaries()
    as_user = AS_NOBODY if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [*as_user, binaries / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "--auth=trust", "--username=test", "--no-locale", "-E", "UTF8")
        run("pg_ctl", "start", "-l", f"{folder}/log", "-o", f"-F -h '' -p 5432 -k {folder}")
        try:
            yield f"postgresql://test@/postgres?host={folder}&port=5432"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
