"""Prices and context windows, from the list that ships inside litellm."""

import json
import mmap
import re
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from agent.messages import Usage
from agent.models.base import Json
from agent.models.settings import ModelSettings, Prices

PRICE_LIST = "model_prices_and_context_window_backup.json"
LONGEST_ENTRY = 32_000
LONGEST_ANSWER = 128_000
CACHE_WRITE, CACHE_READ = 1.25, 0.1
"""Times the price of input, at the providers that count writes."""
LONG_WRITE_PRICES = (
    "cache_creation_input_token_cost_above_1hr",
    "cache_creation_input_token_cost_above_12hr",
)
# Few models are dearer, so a limit on money errs towards stopping early.
ASSUMED_INPUT_USD, ASSUMED_OUTPUT_USD = 15, 75
"""For a million tokens of a model with no price."""
TOKEN_PRICES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cached_input": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}
MEDIA_PRICES = {
    "output_cost_per_second": ("audio_minute", 60),
    "input_cost_per_second": ("audio_minute", 60),
    "input_cost_per_character": ("characters", 1e6),
    "output_cost_per_image": ("image", 1),
}


@dataclass(frozen=True, slots=True)
class Listing:
    tiers: tuple[tuple[int, Prices], ...]
    """Prices, each after the size of prompt from which it holds. Largest first."""
    context_window: int | None
    longest_answer: int | None = None
    entry: Json = field(default_factory=dict, repr=False)
    """All that the list says of the model."""
    media_output: float | None = None
    """Dollars for a million tokens of sound or picture, where the list has such a price."""

    @property
    def provider(self) -> str:
        """Empty for a model that is not listed."""
        return str(self.entry.get("litellm_provider", ""))

    @property
    def thinks_silently(self) -> bool:
        """One of OpenAI's reasoning models, which may take a while to send a first chunk."""
        return self.supports("reasoning") and self.provider in ("openai", "azure")

    @property
    def retires(self) -> date | None:
        """The day on which its provider ends it."""
        stated = self.entry.get("deprecation_date")
        return date.fromisoformat(stated) if stated else None

    @property
    def long_write(self) -> float | None:
        """Times the price of input, for a write to the longer cache. None if it has no such."""
        price = next(filter(None, map(self.entry.get, LONG_WRITE_PRICES)), None)
        usual = self.entry.get(TOKEN_PRICES["input"])
        return price / usual if price and usual else None

    @property
    def charges_writes(self) -> bool:
        return bool(self.tiers[-1][1].cache_write)

    def supports(self, feature: str, unless_stated: bool = False) -> bool:
        return bool(self.entry.get(f"supports_{feature}", self.entry.get(feature, unless_stated)))

    def takes_temperature(self, effort: str | None) -> bool:
        if self.thinks_silently:
            return (effort or self.entry.get("default_reasoning_effort")) == "none"
        return self.supports("sampling_params", True)

    def priced(self, usage: Usage, cache_writes: int = 0, long_writes: int = 0) -> Usage:
        """`long_writes` is the part of `cache_writes` that went to the longer cache."""
        prices = next(prices for size, prices in self.tiers if usage.input_tokens >= size)
        fresh = max(0, usage.input_tokens - usage.cached_tokens - cache_writes)
        write_price = _either(prices.cache_write, prices.input and prices.input * CACHE_WRITE)
        long_price = prices.input and self.long_write and prices.input * self.long_write
        cached = [
            (usage.cached_tokens, _either(prices.cached_input, prices.input)),
            (cache_writes - long_writes, write_price),
            (long_writes, _either(long_price, write_price)),
        ]
        items = [(fresh, prices.input), (usage.output_tokens, prices.output), *cached]
        if any(count and price is None for count, price in items):
            return usage.model_copy(update={"cost_usd": None})
        cost = sum(count * (price or 0) for count, price in items)
        saved = sum(count * ((prices.input or 0) - (price or 0)) for count, price in cached)
        return usage.model_copy(update={"cost_usd": cost / 1e6, "saved_usd": saved / 1e6})

    def priced_media(self, usage: Usage) -> Usage:
        """For an answer that is a sound or a picture, whose tokens cost more than text."""
        prices = self.tiers[-1][1]
        if prices.input is None or (output := _either(self.media_output, prices.output)) is None:
            return usage.model_copy(update={"cost_usd": None})
        cost = (usage.input_tokens * prices.input + usage.output_tokens * output) / 1e6
        return usage.model_copy(update={"cost_usd": cost})

    def audio_cost(self, seconds: float) -> float | None:
        price = self.tiers[-1][1].audio_minute
        return None if price is None else price * seconds / 60


def look_up(settings: ModelSettings) -> Listing:
    """Blocks on a file. What the settings state wins over the list."""
    entry = _entry_for(settings.model)
    tiers = ((0, settings.prices),) if settings.prices else _tiers(entry)
    media = entry.get("output_cost_per_image_token") or entry.get("output_cost_per_audio_token")
    return Listing(
        tiers,
        settings.context_window or entry.get("max_input_tokens"),
        # Some entries give their whole window here.
        min(entry.get("max_output_tokens") or 0, LONGEST_ANSWER) or None,
        entry,
        media * 1e6 if media and not settings.prices else None,
    )


def assumed_cost(usage: Usage) -> float:
    """What a limit on money counts for tokens that have no price."""
    return (usage.input_tokens * ASSUMED_INPUT_USD + usage.output_tokens * ASSUMED_OUTPUT_USD) / 1e6


def _either(price: float | None, otherwise: float | None) -> float | None:
    return otherwise if price is None else price


def _tiers(entry: Json) -> tuple[tuple[int, Prices], ...]:
    sizes = {0, *map(int, re.findall(r"per_token_above_(\d+)k_tokens\b", " ".join(entry)))}
    tiers = []
    for size in sorted(sizes, reverse=True):
        prices = {
            ours: (entry.get(f"{theirs}_above_{size}k_tokens") or entry[theirs]) * 1e6
            for ours, theirs in TOKEN_PRICES.items()
            if entry.get(theirs) is not None
        }
        for theirs, (ours, times) in MEDIA_PRICES.items():
            if price := entry.get(theirs):
                prices[ours] = price * times
        tiers.append((size * 1000, Prices(**prices)))
    return tuple(tiers)


@lru_cache(maxsize=256)
def _entry_for(model: str) -> Json:
    model = model.replace("ollama_chat/", "ollama/")
    if entry := _read_entry(model):
        return entry
    provider, _, name = model.partition("/")
    entry = _read_entry(name) if name else {}
    # The same name on another provider's servers has another price.
    return entry if entry.get("litellm_provider", "").startswith(provider) else {}


def _read_entry(name: str) -> Json:
    """Importing litellm takes seconds and parsing its whole list tens of megabytes."""
    package = find_spec("litellm")
    assert package is not None
    opening = f"{json.dumps(name)}: {{".encode()
    with (
        Path(str(package.origin)).with_name(PRICE_LIST).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
    ):
        if (found := text.find(opening)) < 0:
            return {}
        start = found + len(opening) - 1
        piece = text[start : start + LONGEST_ENTRY].decode(errors="ignore")
    entry: Json = json.JSONDecoder().raw_decode(piece)[0]
    return _read_entry(entry["alias_of"]) | entry if "alias_of" in entry else entry
