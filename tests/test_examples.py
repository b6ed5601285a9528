"""Every example and every Python block of the docs runs as a script of its own, with no key."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.manual import PAGES, ROOT, blocks


def scripts():
    for path in sorted(ROOT.glob("examples/*.py")):
        yield pytest.param(path, id=f"examples/{path.name}")
    for page in PAGES:
        for number, code in enumerate(blocks(page, "python"), 1):
            yield pytest.param(code, id=f"{page.relative_to(ROOT)}-{number}")


@pytest.mark.parametrize("script", list(scripts()))
def test_it_runs(script, tmp_path):
    if isinstance(script, str):
        (tmp_path / "block.py").write_text(script, "utf-8")
        script = tmp_path / "block.py"
    (folder := tmp_path / "empty").mkdir()
    environment = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "PULSEGATE_HOME": str(tmp_path / "state"),
        "PYTHONPATH": str(ROOT),
        "PYTHONUTF8": "1",
    }
    ran = subprocess.run(
        [sys.executable, script],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=100,
    )
    assert ran.returncode == 0, ran.stderr
    assert "Traceback" not in ran.stderr
