import gc
import os
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"


def pytest_runtest_setup():
    """Walking all that pytest and the SDKs hold would stall some test's daemon for seconds."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def sealed_environment(monkeypatch, tmp_path):
    """No test sees a real key or the user's own state."""
    for name in [name for name in os.environ if name.endswith("_API_KEY")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PULSEGATE_HOME", str(tmp_path / "pulsegate-home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def shared():
    """The folder of outside test data beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("there is no shared/ folder beside the checkout")
    return SHARED
