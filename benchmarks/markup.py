"""The markup pipeline: everyday replies, and hostile ones at two sizes."""

import asyncio
from functools import partial

from benchmarks.timing import INSTANT_MS, LINEAR, exit_by_targets, growth, measure, report
from channels.markup import split
from channels.messages import Reply
from channels.protocol import Capabilities

PLAIN = "The deploy finished at noon and all twelve services look healthy again. " * 5
RICH = """## Summary

The **deploy** finished, see [the log](https://example.com/log?a=1&b=2).

- `api` is *healthy*
- `worker` was restarted

| Service | Errors |
|---|---|
| api | 0 |

```sh
kubectl get pods
```
"""
HOSTILE = {
    "one word": lambda n: "x" * n,
    "one code line": lambda n: "```\n" + "<" * n,
    "emoji": lambda n: "👩\u200d" * (n // 2),
    "blank lines": lambda n: "```\na" + "\n" * n + "b",
    "spaces": lambda n: "a" + " " * n + "b",
    "open emphasis": lambda n: "*a _b " * (n // 6),
    "nested emphasis": lambda n: "*" * (n // 2) + "a" + "*" * (n // 2),
    "brackets": lambda n: "[" * n,
    "open links": lambda n: "[a](" * (n // 4),
    "links": lambda n: "[a](https://x.io) " * (n // 18),
    "backticks": lambda n: "<" + "`` ` " * (n // 5),
    "angle brackets": lambda n: "<a" * (n // 2),
    "ampersands": lambda n: "&a" * (n // 2),
    "quotes": lambda n: ">" * n,
    "list": lambda n: "- a\n" * (n // 4),
    "table": lambda n: "|a|b|\n|-|-|\n" + "|1|2|\n" * (n // 6),
    "long heading": lambda n: f"|{'a' * (n // 2)}|b|\n|-|-|\n" + "|1|2|\n" * (n // 12),
    "open tags": lambda n: "the <think> tag " * (n // 16),
    "dollars": lambda n: "$a " * (n // 3),
    "open formulas": lambda n: "\\( \\[ $$ " * (n // 9),
    "one formula": lambda n: "$" + "\\frac{a}{b} " * (n // 12) + "x$",
    "underscores": lambda n: "__a" * (n // 3),
    "addresses": lambda n: "https://a/_" * (n // 11),
    "half tags": lambda n: "<think " * (n // 7),
}
SIZES = (10_000, 40_000)


def splitting(text, markup):
    return partial(split, Reply(text=text), Capabilities(max_reply_chars=3000, markup=markup))


async def main():
    splitting(RICH, "html")()
    for markup in ("html", "mrkdwn", "whatsapp"):
        for name, text in {"60 words": PLAIN, "rich": RICH, "long": RICH * 100}.items():
            repeats = 5 if name == "long" else 100
            figures = await measure(splitting(text, markup), repeats)
            report(f"{name}, {markup}", {"cpu_ms": INSTANT_MS}, **figures)
    for name, make in HOSTILE.items():
        costs = {n: (await measure(splitting(make(n), "mrkdwn"), 3))["cpu_ms"] for n in SIZES}
        report(name, LINEAR, chars=max(SIZES), cpu_ms=costs[max(SIZES)], growth=growth(costs))


if __name__ == "__main__":
    asyncio.run(main())
    exit_by_targets()
