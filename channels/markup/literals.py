"""Finds what Markdown must leave alone in a paragraph: formulas, addresses, paths and patterns."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from channels.markup.tex import as_text

# Code comes first, so that a dollar inside it is stepped over.
FORMULA = re.compile(
    r"""(?sx)
    (?<![`\\]) (?P<ticks>`{1,3}+) (?!`) (?:(?!(?P=ticks))[^\n])++ (?P=ticks)
  | (?<![A-Za-z0-9/\\]) (?:
        \\\( (?P<inline> (?:[^\\`]|\\[^()])++ ) \\\)
      | \\\[ (?P<display> (?:[^\\`]|\\[^\[\]])++ ) \\\]
      | (?<!\$) (?P<dollars>\$\$?+) (?P<between> (?:[^\\`$]|\\.)++ ) (?P=dollars)
        (?![A-Za-z0-9$({]) )
    # Only a lone sign may touch a word, as in 5$\times$3 or CO$_2$.
  | (?<![$\\]) \$ (?P<sign> \^?\\[A-Za-z]{2,}+ | [\^_] (?:\d|\{[\w+-]++\}) ) \$
    """
)
SURELY_TEX = re.compile(r"\\[A-Za-z]{2}|\S\^\S|_\{|^\\\$\d")
ARITHMETIC = re.compile(
    r"[-+|(\[]*+[^\W_](?:\\[%$,]|[\w\s.,=<>+*/|()\[\]{}'!:-])*+(?<![\s,=<>+*/(:-])"
)
URL = re.compile(
    r"""(?x) (?: (?<=[a-z]):// | (?<![^\W_])www\. )
    (?: [^<>\[\]*~\\] | \[\w*+\] | [*~]++(?=[A-Za-z0-9/&]|\.\w) )++"""
)
WORD = re.compile(r"(?:[^\s`*\]\u3000-\u303f\uff00-\uffef]|\](?!\()|(?<=\\)\*++|(?<!\*)\*(?!\*))++")
"""It ends at a space, and at the markup around bold text, code or a link's label."""
REAL_BACKSLASH = re.compile(r"\\[^\W_]|\b[A-Za-z]:\\|¯\\|\\[\\/^]|\D\\\.|[A-Z]%\\|\w\\\$[A-Za-z]")
"""One that escapes no Markdown shows that its word is a path or a pattern."""
PATTERN = re.compile(r"^\^|\.[*+]|(?<!\\)\][+*{]|\(\?")
"""So does a piece of a regular expression beside any backslash."""
LONGEST_FOLDER = 40
MAY_BE_LITERAL = re.compile(r"\\|://|www\.")
"""Most paragraphs have none of these, and need not be read word by word."""
ESCAPE = re.compile(r"\\(?:[*_~`\[\]#<>|$!+-]|(?<=\d\\)[.)](?!\S))")


class Literal(NamedTuple):
    start: int
    end: int
    formula: str | None = None
    """What to show in place of the source."""


def literals(source: str) -> list[Literal]:
    """In order, and none within another."""
    found, done = [], 0
    for formula in _formulas(source):
        found += [*_words(source, done, formula.start), formula]
        done = formula.end
    return [*found, *_words(source, done, len(source))]


def _formulas(source: str) -> Iterator[Literal]:
    position = 0
    while found := FORMULA.search(source, position):
        formula = found["inline"] or found["display"] or found["between"] or found["sign"]
        if formula and _is_formula(formula, found):
            yield Literal(*found.span(), as_text(formula))
        elif formula:
            position = found.start() + 1  # The dollar that seemed to close it may open one.
            continue
        position = found.end()


def _is_formula(text: str, found: re.Match[str]) -> bool:
    r"""As opposed to "$5 and 6$", a shell's variables, sed's \(groups\) or an escaped \[1\]."""
    is_tight = text == text.strip()
    if found["dollars"] == "$" and not is_tight:
        return text[0] == text[-1] == " " and bool(SURELY_TEX.search(text))
    if found["sign"] or SURELY_TEX.search(text):
        return True
    is_equation = bool(re.search("[=<>]", text))
    if found["display"] and is_tight and not is_equation:
        return False
    is_prose = re.search(r"[^\W\d_]{4}" if is_equation else r"[^\W\d_]{3}|\w \(?\w|^ \w\w $", text)
    return bool(ARITHMETIC.fullmatch(text.strip())) and not is_prose


def _words(source: str, start: int, end: int) -> Iterator[Literal]:
    if not MAY_BE_LITERAL.search(source, start, end):
        return
    path_until = 0  # A folder's name may hold spaces, so a path can go on in a later word.
    for word in WORD.finditer(source, start, end):
        goes_on = word.start() < path_until and not word[0].startswith("\\")
        if "\\" in word[0] and (
            goes_on or REAL_BACKSLASH.search(word[0]) or PATTERN.search(word[0])
        ):
            path_until = word.end() + LONGEST_FOLDER
            yield Literal(*word.span())
            continue
        for url in URL.finditer(source, *word.span()):
            yield Literal(url.start(), url.start() + len(url[0].rstrip("_.,:;!?)")))
