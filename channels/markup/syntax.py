"""Markdown as models write it in a chat, where much that CommonMark reads as markup is text."""

import re
from bisect import bisect_right
from collections.abc import Callable

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline, emphasis, strikethrough

from channels.markup.literals import ESCAPE, literals

BlockRule = Callable[[StateBlock, int, int, bool], bool]

MAX_NESTING = 20
MAX_FORMULA_LINES = 40
# Scripts that put no space between a word and its neighbours, or its endings, and their marks.
UNSPACED = "\u0e00-\u0eff\u1100-\u11ff\u2e80-\ud7ff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
IS_UNSPACED = re.compile(f"[{UNSPACED}]")
# Beside one of these a marker is no times sign, since no noun ends or begins so.
ENDS_NO_NOUN = "[ぁ-ん是的很最太更请請要不在把就也都了和这這个個一은는을를]"
STARTS_NO_NOUN = "[ぁ-ん是的了吗嗎呢吧和합입했은는을를]"
ALONE = r"""
    (?<=") [*_]++ " | (?<=') [*_]++ ' | (?<=\[) [*_]++ \]    # "Action": "*", items[*]
  | (?<![^\s(]) (?:\*\*++|__++) [-/] [*_]{2} [-/*_]          # ***-**-1234, __/__/____
  | (?<=[*_]{2}[-/]) [*_]++ [-/] (?:\d|[*_]{3})
"""
"""Markers that stand for something themselves: a wildcard, a hidden digit or a blank."""
NEVER_OPENS = re.compile(
    rf"""(?x)
    (?<=[A-Za-z0-9)\]]) [*~]++ [A-Za-z0-9(\[-]    # 2*3*4, x**2
  | (?<=[^\s{UNSPACED}(\["'“‘«*~—>|]) _           # /_next_/, a._b_
  | (?<=[A-Za-z0-9/\\.=_\]-]) \*(?!\*)            # .*a.*, 2*π*r
  | (?<=\w) (?<!{ENDS_NO_NOUN}) \* [\w(]          # 长*宽*高, but not 这是*重点*内容
    (?! [^*\n]{{,200}}+ \* (?: {STARTS_NO_NOUN} | (?![\w(*]) | (?<=[：。！？]\*) ) )
  | \* [/.,)](?!\.\.)                             # *.py, /* a */, count(*)
  | (?<=/) \*\*[/*] | \*\*/ (?:\*|[^\s*]*+(?<=/)\*)    # src/**/a, **/*.py
  | __ [A-Za-z]\w*? __ (?!\w)                     # __init__
  | _[^\W_]++_ (?:[/\\@=]|[.-]\w)                 # _config_.yml
  | _ (?: [a-z]\w*+\.[a-z]{{2}} | id\b | \(["'] )   # _app.tsx, _id, _("text")
  | \*_ (?!\w++\*)                                # *_test.go
  | (?<=[%°$€£¥]) \*\d                            # 3€*4
  | \*\# (?:\*|\d++[\#*])                         # *#06#
  | [*_] [\^<] [_\W]                              # (*^_^*), (>_<)
  | [*~]++ [：，。、；！？）」』】]                  # 注*：
  | {ALONE}
    """
)
NEVER_CLOSES = re.compile(rf"(?x) (?<=[A-Za-z0-9)\]]) \* [A-Za-z0-9(] | {ALONE}")
ADDRESS = re.compile(
    r"[A-Za-z][\w+.-]*:(?!:)|www\.|#\D|!|\.{0,2}/|[^(/]*+/.*\.[a-z]|[^(/.]*+\.\w++/"
)
"""What a link leads to, as opposed to the argument in handlers[0](event)."""
DISPLAY = {"$$": "$$", "\\[": "\\]"}


def _literal(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] == "[":  # It may open a link, and is text if it does not.
        return False
    known = state.env.setdefault("literals", {})
    if state.src not in known:
        known[state.src] = literals(state.src)
    found = known[state.src]
    index = bisect_right(found, state.pos, key=lambda each: each.start) - 1
    if index < 0 or not state.pos < found[index].end <= state.posMax:
        return False
    _, end, formula = found[index]
    if not silent:
        state.pending += formula or state.src[state.pos : end]
    state.pos = end
    return True


def _escape(state: StateInline, silent: bool) -> bool:
    return bool(ESCAPE.match(state.src, state.pos)) and rules_inline.escape(state, silent)


def _newline(state: StateInline, silent: bool) -> bool:
    """The next line keeps its indentation, which may be a tree's or an outline's."""
    start = state.pos
    if is_newline := rules_inline.newline(state, silent):
        state.pos = start + 1
    return is_newline


def _autolink(state: StateInline, silent: bool) -> bool:
    """Around <ada@example.com> or <std::vector> the brackets are text."""
    is_link = state.src.startswith(("<http://", "<https://"), state.pos)
    return is_link and rules_inline.autolink(state, silent)


def _markers(state: StateInline, silent: bool) -> bool:
    start, first = state.pos, len(state.delimiters)
    if not (emphasis.tokenize(state, silent) or strikethrough.tokenize(state, silent)):
        return False
    before, after = (
        state.src[start - 1 : start].strip(),
        state.src[state.pos : state.pos + 1].strip(),
    )
    is_text = NEVER_OPENS.match(state.src, start)
    # CommonMark wants a space beside a marker that touches punctuation, as in **「重要」**です.
    is_unspaced = state.src[start] != "_" and IS_UNSPACED.search(before + after)
    ends_label = before in (":", ".", "!", "?") and state.src[start : state.pos] == "**"
    may_close = not NEVER_CLOSES.match(state.src, start)
    for marker in state.delimiters[first:]:
        marker.open = not is_text and (marker.open or bool(is_unspaced and after))
        marker.close = may_close and (marker.close or ends_label or bool(is_unspaced and before))
    return True


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]


def _display(state: StateBlock, first: int, end: int, silent: bool) -> bool:
    """Keep a formula's lines together, although one may start like a list."""
    if not (closer := DISPLAY.get(_line(state, first).strip())):
        return False
    numbers = range(first + 1, min(end, first + MAX_FORMULA_LINES))
    last = next((n for n in numbers if _line(state, n).strip() == closer), None)
    if last is not None and not silent:
        token = state.push("inline", "", 0)
        token.content = "\n".join(_line(state, n).strip() for n in range(first, last + 1))
        token.children, state.line = [], last + 1
    return last is not None


def _unless(start: str, rule: BlockRule) -> BlockRule:
    pattern = re.compile(start)

    def guarded(state: StateBlock, first: int, end: int, silent: bool) -> bool:
        return not pattern.match(_line(state, first)) and rule(state, first, end, silent)

    return guarded


class _Parser(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("js-default", {"maxNesting": MAX_NESTING})
        # These would swallow a line such as "[1]: https://…" or "=", and turn "&copy;" into "©".
        self.disable(["reference", "lheading", "entity", "strikethrough"])
        inline, block = self.inline.ruler, self.block.ruler
        self.inline.ruler2.enable("strikethrough")
        inline.after("text", "literal", _literal)
        inline.at("newline", _newline)
        inline.at("escape", _escape)
        inline.at("autolink", _autolink)
        inline.at("emphasis", _markers)
        ends = ["paragraph", "blockquote", "list"]
        cron = r"\* [*\d]\S* [*\d]\S* [*\d]\S* \S"
        block.before("fence", "display", _display, {"alt": ends})
        block.at("blockquote", _unless(r">[=\d:(]|>>> ", rules_block.blockquote), {"alt": ends})
        block.at("fence", _unless(r"~~~++[^~]++~~~", rules_block.fence), {"alt": ends})
        block.at("heading", _unless("# of [a-z]", rules_block.heading), {"alt": ends[:2]})
        block.at("hr", _unless(f"{cron}|____", rules_block.hr), {"alt": ends})
        block.at("list", _unless(cron, rules_block.list_block), {"alt": ends[:2]})

    def validateLink(self, url: str) -> bool:  # noqa: N802
        return bool(ADDRESS.match(url)) and super().validateLink(url)

    def normalizeLinkText(self, link: str) -> str:  # noqa: N802
        return link


PARSER = _Parser()
