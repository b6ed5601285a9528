"""Everything that Pulsegate itself says in a chat. A tenant can replace any of it."""

import re
import tomllib
import unicodedata
from functools import cache
from pathlib import Path
from string import Template
from typing import Annotated, Any

from pydantic import AfterValidator

from gateway.config.values import suggestion

ENGLISH = "en"
LANGUAGES = {
    ENGLISH: "English",
    "es": "Spanish",
    "pt": "Portuguese",
    "fr": "French",
    "de": "German",
}

_CALLED = {
    ENGLISH: "english ingles anglais englisch",
    "es": "spanish espanol castellano espanhol espagnol spanisch",
    "pt": "portuguese portugues portugais portugiesisch",
    "fr": "french frances francais franzosisch",
    "de": "german aleman alemao allemand deutsch",
}


def spoken(written: str) -> str:
    """Which of `LANGUAGES` a tag such as "pt-BR" or a name such as "Español" means, or ""."""
    plain = unicodedata.normalize("NFKD", written).encode("ascii", "ignore").decode().lower()
    if tag := re.fullmatch(r"([a-z]{2})([-_]\w+)*", plain.strip()):
        return tag[1] if tag[1] in LANGUAGES else ""
    words = re.findall("[a-z]+", plain)
    return next((code for w in words for code, names in _CALLED.items() if w in names.split()), "")


def first_spoken(*written: str) -> str:
    return next(filter(None, map(spoken, filter(None, written))), "")


def _parse_language(written: str) -> str:
    if code := spoken(written):
        return code
    raise ValueError(f"must be one of {', '.join(LANGUAGES)}. For another, replace `sentences`")


Language = Annotated[str, AfterValidator(_parse_language)]


@cache
def built_in(language: str = ENGLISH) -> dict[str, str]:
    if language == ENGLISH:
        return _gathered("sentences.toml")
    return built_in() | {name: each[language] for name, each in translations().items()}


@cache
def translations() -> dict[str, dict[str, str]]:
    """For each sentence, its text in each language but English."""
    return _gathered("translations.toml")


def _gathered(name: str) -> dict[str, Any]:
    """From the core's file of that name, then from those in the features' folders."""
    root = Path(__file__).parents[1]
    sentences: dict[str, Any] = {}
    for file in [*root.glob(f"core/{name}"), *sorted(root.glob(f"features/*/{name}"))]:
        own = tomllib.loads(file.read_text("utf-8"))
        if twice := own.keys() & sentences.keys():
            raise RuntimeError(f"{file} repeats the sentence {min(twice)!r}.")
        sentences |= own
    return sentences


Replacements = dict[str, str | dict[str, str]]
"""For a sentence's name, one text for every reader, or a text for each language."""


def wording(replacements: Replacements, language: str, name: str) -> str:
    own = replacements.get(name)
    return (own.get(language) if isinstance(own, dict) else own) or built_in(language)[name]


def check_replacements(replacements: Replacements) -> Replacements:
    for name, own in replacements.items():
        if name not in built_in():
            raise ValueError(f'there is no sentence "{name}". {suggestion(name, built_in())}')
        for language, text in (own if isinstance(own, dict) else {ENGLISH: own}).items():
            if language not in LANGUAGES:
                raise ValueError(f'"{name}" has "{language}", not one of {", ".join(LANGUAGES)}')
            _check_text(name, text)
    return replacements


def _check_text(name: str, text: str) -> None:
    if not text:
        raise ValueError(f'"{name}" is empty, and nothing may end in silence')
    known = dict.fromkeys([*Template(built_in()[name]).get_identifiers(), "prefix"])
    if unknown := [word for word in Template(text).get_identifiers() if word not in known]:
        offered = ", ".join(f"${word}" for word in known)
        raise ValueError(f'"{name}" uses ${unknown[0]}, but is given only {offered}')
