"""JSON, indented. It comes as UTF-8."""

import json

from agent.readers.reading import Reading


def read(data: bytes, reading: Reading) -> None:
    try:
        reading.text(json.dumps(json.loads(data), indent=2, ensure_ascii=False))
    except json.JSONDecodeError as error:
        # With a comment or a trailing comma, it still reads well as it is.
        reading.text(data.decode(), f"not strict JSON at line {error.lineno}")
