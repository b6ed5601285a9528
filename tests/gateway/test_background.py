import time

import pytest

from gateway.background import to_next_beat


@pytest.mark.parametrize(
    ("now", "period", "seconds"),
    [(101, 2.5, 1.5), (101, 5, 4), (104, 2.5, 1), (104, 5, 1), (105, 5, 5), (104.999, 5, 5)],
)
def test_loops_wake_together_and_neither_late_nor_twice(monkeypatch, now, period, seconds):
    with monkeypatch.context() as clock:
        clock.setattr(time, "monotonic", lambda: now)
        assert to_next_beat(period) == seconds
