"""A remote tool as a model sees it, and its result."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from agent.images import ImageError, fit_image
from agent.mcp.types import McpResult
from agent.messages import Media
from agent.tools.base import Tool

MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 2048
MAX_IMAGES = 8

Pair = tuple[str, str]
"""A server's name, and its own name for a tool."""


@dataclass(frozen=True, kw_only=True, slots=True, eq=False)
class McpTool(Tool):
    server: str
    read_only: bool
    """By the server's own word."""


def names_for(pairs: Collection[Pair]) -> dict[Pair, str]:
    """Distinct names that every provider takes."""
    names = {pair: re.sub(r"[^\w-]", "_", "_".join(("mcp", *pair)), flags=re.A) for pair in pairs}
    uses = Counter(names.values())
    for pair, name in names.items():
        if len(name) > MAX_NAME_CHARS or uses[name] > 1:
            names[pair] = f"{name[: MAX_NAME_CHARS - 9]}_{digest(*pair)[:8]}"
    return names


def contents(result: McpResult) -> tuple[str, tuple[Media, ...]]:
    lines, images = [result.text], []
    if not result.text and result.structured is not None:
        lines = [json.dumps(result.structured, ensure_ascii=False)]
    for image in result.images[:MAX_IMAGES]:
        try:
            images.append(fit_image(image.data or b""))
        except ImageError as error:
            lines.append(f"[An image was left out. {error}]")
    if len(result.images) > MAX_IMAGES:
        lines.append(f"[Only the first {MAX_IMAGES} of {len(result.images)} images are shown.]")
    return "\n".join(filter(None, lines)) or "[The tool returned no text.]", tuple(images)


def digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
