"""How every benchmark takes and prints its figures."""

import inspect
import json
import math
import sys
import time

_missed = []


def percentile(values, share):
    return sorted(values)[math.ceil(len(values) * share) - 1]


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
    """Print one result as a line of JSON. `at_most` has the targets, by their figures' names."""
    rounded = {key: round(v, 2) if isinstance(v, float) else v for key, v in figures.items()}
    print(json.dumps({"benchmark": name} | rounded), flush=True)
    for key, most in (at_most or {}).items():
        if figures[key] > most:
            _missed.append(f"{name}: {key} is {rounded[key]}, and the target is {most}")


def exit_by_targets():
    sys.exit("\n".join(_missed) or 0)
