"""How every benchmark takes its figures, prints them, and holds them to their targets."""

import inspect
import math
import sys
import time

INSTANT_MS = 100
"""A person does not notice a shorter wait."""
BRIEF_MS = 1000
"""A person notices this, but keeps their train of thought."""
LARGE_MS = 5000
"""For work that a person knows to be large, such as reading 200 pages."""
LINEAR = {"growth": 2}
"""The target for `growth`. It leaves room for noise, and none for a square."""

_verdicts = []


def percentile(values, share):
    return sorted(values)[math.ceil(len(values) * share) - 1]


def growth(costs):
    """Of costs by their input's size: what a unit costs in the largest, against the smallest."""
    small, large = min(costs), max(costs)
    return (costs[large] / large) / (costs[small] / small)


async def measure(work, repeats):
    """Call `work`, plain or async, and return its wall and CPU times in milliseconds."""
    waits, cpu = [], time.process_time()
    for _ in range(repeats):
        began = time.perf_counter()
        if inspect.isawaitable(result := work()):
            await result
        waits.append((time.perf_counter() - began) * 1000)
    return {
        "p50_ms": percentile(waits, 0.5),
        "p95_ms": percentile(waits, 0.95),
        "cpu_ms": (time.process_time() - cpu) / repeats * 1000,
    }


def report(name, at_most=None, **figures):
    """Print one result as a line. `at_most` has the targets, by their figures' names."""
    shown = {key: f"{key}={_rounded(value)}" for key, value in figures.items()}
    verdict = ""
    if at_most:
        verdict = "met" if all(figures[key] <= most for key, most in at_most.items()) else "MISSED"
        shown |= {key: f"{shown[key]} (≤ {_rounded(most)})" for key, most in at_most.items()}
    print(line := f"{verdict:6} {name}: {', '.join(shown.values())}", flush=True)
    _verdicts.append((verdict, line))


def exit_by_targets():
    """Every benchmark ends with this. It passes only if it had targets, and met them all."""
    if not any(verdict for verdict, _ in _verdicts):
        sys.exit("This benchmark has no target.")
    sys.exit("\n".join(line for verdict, line in _verdicts if verdict == "MISSED") or 0)


def _rounded(value):
    if not isinstance(value, float):
        return value
    return (
        round(value) if abs(value) >= 10 else f"{value:.2g}" if abs(value) < 1 else f"{value:.1f}"
    )
