import pytest


@pytest.fixture(autouse=True)
def short_naps(short_naps):
    """Every test here waits for something to fall due."""
