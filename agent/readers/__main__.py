"""Reads one file, capped in time and memory: `python -m agent.readers FORMAT SECONDS BYTES CHARS`.

The file comes on standard input. The answer is JSON: what it holds, or what is wrong.
"""

import contextlib
import gc
import json
import resource
import sys
from importlib import import_module

from agent.readers.reading import Reading, Refusal


def _answer(name: str, chars: int) -> object:
    reading = Reading(chars)
    try:
        import_module(f"agent.readers.{name}").read(sys.stdin.buffer.read(), reading)
        return reading.result()
    except Refusal as refusal:
        return str(refusal)
    except (MemoryError, RecursionError):
        return "it needs more memory to read than is allowed. Split it into smaller files"
    except ImportError as error:
        return f"a library for it cannot be loaded ({error})"
    except Exception:
        return "it is damaged, or is not what its name says. Save it again"


if __name__ == "__main__":
    name, seconds, memory, chars = sys.argv[1:]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # The parent keeps the time. This ends the process if the parent is gone.
    resource.setrlimit(resource.RLIMIT_CPU, (int(seconds) + 1,) * 2)
    with contextlib.suppress(ValueError):  # macOS refuses this limit.
        resource.setrlimit(resource.RLIMIT_AS, (int(memory),) * 2)
    gc.set_threshold(50_000)  # A sheet makes millions of tuples, and no cycles.
    with contextlib.redirect_stdout(sys.stderr):  # Some libraries print their warnings.
        answer = json.dumps(_answer(name, int(chars)), ensure_ascii=False)
    sys.stdout.buffer.write(answer.encode(errors="replace"))
