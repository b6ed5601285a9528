"""The manual's pages, for the tests that hold them to the product."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^([ \t]*)```(\w*).*?\n(.*?)^\1```", re.M | re.S)


def blocks(page, language):
    fenced = FENCE.findall(page.read_text("utf-8"))
    return [textwrap.dedent(code) for _, kind, code in fenced if kind == language]
