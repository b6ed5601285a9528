"""Writes a TeX formula as plain text, since no chat platform draws one."""

import re
import unicodedata
from contextlib import suppress

TOKEN = re.compile(r"\\(?:[A-Za-z]+|.)|\s+|.", re.DOTALL)
DEEPEST = 30


def _table(pairs: str) -> dict[str, str]:
    words = pairs.split()
    return dict(zip(words[::2], words[1::2], strict=True))


SPACED = _table(r"""
    times × div ÷ cdot · pm ± mp ∓ ast ∗ le ≤ leq ≤ leqslant ≤ ge ≥ geq ≥ geqslant ≥ ne ≠ neq ≠
    approx ≈ equiv ≡ sim ∼ simeq ≃ cong ≅ propto ∝ ll ≪ gg ≫ lt < gt > to → rightarrow → gets ←
    leftarrow ← leftrightarrow ↔ Rightarrow ⇒ Leftarrow ⇐ Leftrightarrow ⇔ implies ⇒ iff ⇔ mapsto ↦
    longrightarrow ⟶ longleftarrow ⟵ Longrightarrow ⟹ Longleftrightarrow ⟺ rightleftharpoons ⇌ in ∈
    notin ∉ ni ∋ subset ⊂ subseteq ⊆ supset ⊃ supseteq ⊇ cup ∪ cap ∩ setminus ∖ land ∧ wedge ∧ lor ∨
    vee ∨ oplus ⊕ otimes ⊗ perp ⊥ parallel ∥ mid | therefore ∴ because ∵ bmod mod mod mod
""")
SYMBOLS = _table(r"""
    infty ∞ partial ∂ nabla ∇ sum ∑ prod ∏ int ∫ iint ∬ oint ∮ forall ∀ exists ∃ neg ¬ lnot ¬ circ ∘
    emptyset ∅ varnothing ∅ degree ° angle ∠ triangle △ square □ prime ′ hbar ℏ ell ℓ ldots … dots …
    cdots ⋯ vdots ⋮ ddots ⋱ bullet • star ⋆ checkmark ✓ uparrow ↑ downarrow ↓ nearrow ↗ searrow ↘
    langle ⟨ rangle ⟩ lfloor ⌊ rfloor ⌋ lceil ⌈ rceil ⌉ vert | lvert | rvert | Vert ‖ | ‖ top ⊤
    dagger † aleph ℵ bigcup ⋃ bigcap ⋂ lambda λ Lambda Λ varepsilon ε varphi φ vartheta ϑ colon :
    euro € pounds £ % % $ $ & & # # _ _ { { } }
""")
SYMBOLS |= dict.fromkeys([",", ";", ":", " ", "\n", "quad", "qquad"], " ") | {"\\": "\n"}
SILENT = re.compile(r"!|left|right|[Bb]igg?[lr]?|(display|text)style|(no)?limits|hline|nonumber")
FUNCTION = re.compile(
    r"(arc)?(sin|cos|tan|cot|sec|csc)h?|log|ln|lg|exp|lim|max|min|sup|inf|det|gcd"
)
WORDS = re.compile(r"text(bf|it|rm|tt|sf)?|mbox|operatorname")
STYLE = re.compile(r"math(rm|bf|it|sf|tt|cal|scr|bb)|boldsymbol|bm|boxed|underline")
ACCENTS = _table("bar \u0304 overline \u0305 hat \u0302 tilde \u0303 vec \u20d7 dot \u0307")
SETS = str.maketrans("CNPQRZ", "ℂℕℙℚℝℤ")
SCRIPTS = {
    "^": dict(zip("0123456789+-=()nixkT∘′", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁼⁽⁾ⁿⁱˣᵏᵀ°′", strict=True)),
    "_": dict(zip("0123456789+-=()aeijkmnptx", "₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎ₐₑᵢⱼₖₘₙₚₜₓ", strict=True)),
}
ROOTS = {"": "√", "2": "√", "3": "∛", "4": "∜"}
GRIDS = {"pmatrix": "()", "bmatrix": "[]", "vmatrix": "||", "matrix": "[]", "cases": "{}"}
LINES = re.compile(r"(align(ed)?|gather(ed)?|equation|split)\*?")
SINGLE = re.compile(r"[√∛]?([\d.,]+|[d∂Δ]?[^\W\d_])[⁰¹²³⁴-⁹ⁿ₀-ₜ!\u0300-\u036f]*|\([^()]*\)")


class Unknown(Exception):
    """A guess could change what the formula says."""


def as_text(formula: str) -> str | None:
    """None if any of it is not understood."""
    try:
        text = _Formula(formula).until("")
    except Unknown:
        return None
    return "\n".join(" ".join(line.split()) for line in text.strip().split("\n"))


class _Formula:
    def __init__(self, source: str) -> None:
        self.tokens = TOKEN.findall(source)[::-1]
        self.depth = 0
        self.in_words = False
        self.cell = " "
        """What stands for "&"."""

    def until(self, closer: str) -> str:
        pieces = [""]
        while (token := self.take()) != closer:
            pieces.append(self.piece(token, pieces[-1]))
        return "".join(pieces)

    def take(self) -> str:
        return self.tokens.pop() if self.tokens else ""

    def following(self) -> str:
        """The next token that is no space."""
        return next((token for token in reversed(self.tokens) if not token.isspace()), "")

    def argument(self) -> str:
        while (token := self.take()).isspace():
            pass
        return self.piece(token, "")

    def piece(self, token: str, before: str) -> str:
        self.depth += 1
        if token in ("", "}", "\\") or self.depth > DEEPEST:
            raise Unknown
        if token == "{":
            text = self.until("}")
        elif token.startswith("\\"):
            text = self.command(token[1:], before)
        elif token in SCRIPTS and not self.in_words:
            text = _script(token, self.argument())
        else:
            text = " " if token.isspace() or token == "~" else token.replace("&", self.cell)
        self.depth -= 1
        return text

    def command(self, name: str, before: str) -> str:
        if name in SPACED:
            return f" {SPACED[name]} " if before.strip() not in ("", "(") else SPACED[name]
        if name in SYMBOLS or (letter := _greek(name)):
            return SYMBOLS.get(name) or letter
        if SILENT.fullmatch(name):
            if name in ("left", "right") and self.following() == ".":
                self.argument()
            return ""
        if FUNCTION.fullmatch(name):
            is_joined = self.following() in ("(", "^", "_", r"\left")
            return " " * before[-1:].isalnum() + name + " " * (not is_joined)
        return self.construct(name, before)

    def construct(self, name: str, before: str) -> str:
        """A command that takes arguments."""
        if name in ("frac", "dfrac", "tfrac"):
            return self.fraction(before)
        if name == "sqrt":
            index = self.argument() and self.until("]") if self.following() == "[" else ""
            root = ROOTS.get(index) or _script("^", index) + "√"
            return root + self.apart(_grouped(self.argument()))
        if name == "begin":
            return self.environment(self.argument())
        if WORDS.fullmatch(name) or STYLE.fullmatch(name):
            was, self.in_words = self.in_words, bool(WORDS.fullmatch(name))
            text, self.in_words = self.argument(), was
            return text.translate(SETS) if name == "mathbb" else text
        if name in ACCENTS:
            return "".join(letter + ACCENTS[name] for letter in self.argument())
        if name == "binom":
            return f"C({self.argument()}, {self.argument()})"
        if name == "pmod":
            return f" (mod {self.argument()})"
        raise Unknown

    def fraction(self, before: str) -> str:
        text = f"{_grouped(self.argument())}/{_grouped(self.argument())}"
        after = self.following()
        is_factor = after.isalnum() or after in ("^", "(", "!") or _is_operand(after)
        if is_factor or before.strip() in ("/", "÷"):
            return f"({text})"
        return " " * before[-1:].isalnum() + text

    def apart(self, text: str) -> str:
        return text + " " * self.following().isalnum()

    def environment(self, name: str) -> str:
        if name not in GRIDS and not LINES.fullmatch(name):
            raise Unknown
        was, self.cell = self.cell, ", " if name in GRIDS else " "
        text, self.cell = self.until(r"\end"), was
        self.argument()
        if name not in GRIDS:
            return text
        rows = (re.sub(r"[ ,]*, ", ", ", row.strip()) for row in text.strip().split("\n"))
        return "; ".join(rows).join(GRIDS[name])


def _greek(name: str) -> str:
    with suppress(KeyError):
        return unicodedata.lookup(f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name}")
    return ""


def _is_operand(token: str) -> bool:
    name = token[1:]
    return name in ("left", "sqrt", "frac") or bool(_greek(name) or FUNCTION.fullmatch(name))


def _script(mark: str, text: str) -> str:
    small, text = SCRIPTS[mark], text.strip()
    if (tight := text.replace(" ", "")) and all(character in small for character in tight):
        return "".join(map(small.__getitem__, tight))
    return mark + (text if len(text) == 1 else f"({text})")


def _grouped(text: str) -> str:
    text = text.strip()
    return text if SINGLE.fullmatch(text) else f"({text})"
