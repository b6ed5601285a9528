import shutil
import subprocess
from functools import cache

import pytest

from agent.packages import Installer
from agent.sandbox import Sandbox
from agent.workbench import find_workbench
from agent.workbench.building import build_workbench
from agent.workbench.catalog import folder_for
from tests.fakes.index import configured_index


@pytest.fixture
async def index(monkeypatch, tmp_path):
    if problem := Sandbox().problem():
        pytest.skip(problem)
    async with configured_index(monkeypatch, tmp_path) as served:
        yield served


@pytest.fixture
def build(index):
    async def built(*packages, again=False):
        await build_workbench(folder_for(packages), packages, Installer(), again=again)
        return find_workbench(packages)

    return built


@cache
def _has_new_npm():
    return shutil.which("npm") and b"allow-remote" in subprocess.check_output(["npm", "i", "-h"])


@pytest.fixture
def npm():
    if not _has_new_npm():
        pytest.skip("there is no npm that has --allow-remote")


@pytest.fixture
def without_npm(monkeypatch, tmp_path):
    """It is also slow to start, so tests of Python's packages go without."""
    (programs := tmp_path / "programs").mkdir()
    (programs / "nice").symlink_to(shutil.which("nice"))
    monkeypatch.setenv("PATH", str(programs))
