"""Which Python `make run` picks. Each one here only says what it is, and notes a new venv."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.site import CHECKOUT

PYTHON = """#!{real}
import os, sys, sysconfig
if sys.argv[1] == "-c":
    sysconfig.get_config_var = lambda name: {free_threaded}
    sys.version_info = {version}
    exec(sys.argv[2])
elif sys.argv[2] == "venv":
    print(os.path.basename(sys.argv[0]), sys.argv[-1])
    os.makedirs(sys.argv[-1] + "/bin")
    os.symlink(sys.argv[0], sys.argv[-1] + "/bin/python")
"""


@pytest.mark.parametrize(
    ("pythons", "chosen"),
    [
        ({"python3": "3.12", "python3.14": "3.14"}, "python3"),
        ({"python3": "3.15", "python3.15": "3.15", "python3.13": "3.13"}, "python3.13"),
        ({"python3": "3.14t", "python3.12": "3.12"}, "python3.12"),
        ({"python3": "3.9", "python3.11": "3.11", "python3.14": "3.14"}, "python3.14"),
        ({"python3": "3.15"}, None),
    ],
)
def test_it_picks_a_python_that_has_every_wheel(tmp_path, pythons, chosen):
    for name, version in pythons.items():
        numbers = tuple(map(int, version.rstrip("t").split(".")))
        script = PYTHON.format(real=sys.executable, version=numbers, free_threaded="t" in version)
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o700)
    for name in ("dirname", "mktemp", "rm"):
        (tmp_path / name).symlink_to(shutil.which(name))

    made = subprocess.run(
        [CHECKOUT / "scripts/make-venv"],
        cwd=tmp_path,
        env=os.environ | {"PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )

    if chosen:
        assert (made.returncode, made.stdout) == (0, f"{chosen} .venv\n")
    else:
        assert "Getting one with uv" in made.stderr
        assert not (tmp_path / ".venv").exists()
