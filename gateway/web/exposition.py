"""Prometheus's text format. Its client library is too slow to write 1,000 tenants' series."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Samples = Iterable[tuple[Sequence[str], float]]
"""The values of the labels, and the figure."""


def gauge(name: str, about: str, labels: str, samples: Samples) -> str:
    return _head(name, "gauge", about) + "".join(_lines(name, labels, samples))


def counter(name: str, about: str, labels: str, samples: Samples) -> str:
    name += "_total"
    return _head(name, "counter", about) + "".join(_lines(name, labels, samples))


def histogram(
    name: str,
    about: str,
    labels: str,
    bounds: Sequence[float],
    series: Iterable[tuple[Sequence[str], Sequence[int], float]],
) -> str:
    """Each series has its labels' values, how many were within each bound, and their sum."""
    limits = ["+Inf" if math.isinf(bound) else str(bound) for bound in bounds]
    lines = [_head(name, "histogram", about)]
    for values, within, total in series:
        buckets = (([*values, limit], n) for limit, n in zip(limits, within, strict=True))
        lines += _lines(f"{name}_bucket", f"{labels} le", buckets)
        lines += _lines(f"{name}_count", labels, [(values, within[-1])])
        lines += _lines(f"{name}_sum", labels, [(values, total)])
    return "".join(lines)


def _head(name: str, kind: str, about: str) -> str:
    return f"# HELP pulsegate_{name} {about}\n# TYPE pulsegate_{name} {kind}\n"


def _lines(name: str, labels: str, samples: Samples) -> Iterator[str]:
    pairs = ",".join(f'{label}="%s"' for label in labels.split())
    line = f"pulsegate_{name}{{{pairs}}} %.15g\n" if pairs else f"pulsegate_{name} %.15g\n"
    return (line % (*map(_escaped, values), figure) for values, figure in samples)


@lru_cache(maxsize=4096)
def _escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
