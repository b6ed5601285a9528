"""A package as it is asked for: by name, and never by address."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

Kind = Literal["python", "npm"]
KINDS: tuple[Kind, ...] = ("python", "npm")
MAX_CHARS = 200

_BOUND = r"(===?|[<>]=?|[~!]=)\d[\w.*+!]*"
_PYTHON = re.compile(
    rf"(?P<name>[a-z0-9][\w.-]*)(?P<rest>(\[[\w,-]+\])?({_BOUND}(,{_BOUND})*)?)", re.A | re.I
)
_NPM = re.compile(
    r"npm:(?P<name>(@\w[\w.-]*/)?\w[\w.-]*)(?P<rest>(@([~^=]|[<>]=?)?\w[\w.+-]*)?)", re.A
)


class Package(NamedTuple):
    kind: Kind
    name: str
    rest: str = ""
    """Its extras and versions, in its installer's own notation."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if len(text) <= MAX_CHARS:
            if found := _NPM.fullmatch(text.strip()):
                return cls("npm", found["name"], found["rest"])
            if found := _PYTHON.fullmatch(re.sub(r"\s*([<>=~!,]+)\s*", r"\1", text.strip())):
                # The index takes this for the same name, and uv cannot take it for a file's.
                return cls("python", re.sub(r"[_.-]+", "-", found["name"]).lower(), found["rest"])
        raise ValueError(
            f"{text[:MAX_CHARS]!r} is not a package's name. Write it like scipy, scipy>=1.14, "
            "npm:docx or npm:docx@9, with no URL, path or option"
        )

    @property
    def spec(self) -> str:
        return self.name + self.rest

    def __str__(self) -> str:
        return f"npm:{self.spec}" if self.kind == "npm" else self.spec


def merged(texts: Iterable[str]) -> list[Package]:
    """Of two with one name, the later stays."""
    return list({(each.kind, each.name): each for each in map(Package.parse, texts)}.values())
