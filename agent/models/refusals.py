"""The parts of a request that some providers refuse, and that a call can do without."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from agent.models.base import ModelError
from agent.models.prompt import Prompt

ABOUT_IMAGES = r"image|vision|multi-?modal|content.{0,3} must be a string"
ABOUT_CACHING = r"cache_control|prompt caching|prompt_cache"
BLIND = r"not support|only supported|support image|unknown variant|multi-?modal|must be a string"
BAD_IMAGE = r"format|media.type|mime|size|dimension|decod|animated"


@dataclass(frozen=True, slots=True)
class Refusal:
    part: str
    complaint: str
    """A pattern for the error of a provider that refuses this part."""
    sent_in: Callable[[Prompt], object] = lambda prompt: True
    lasting: str = ""
    """What the error must also say for the refusal to be remembered."""
    unless: str | None = None
    """Words that blame this request's content. One bad picture must not blind everyone."""

    def lasts(self, said: str) -> bool:
        return bool(re.search(self.lasting, said)) and not (
            self.unless and re.search(self.unless, said)
        )


def _with_images(prompt: Prompt) -> int:
    return sum(bool(each.images) for each in prompt.utterances)


def _has_reasoning(prompt: Prompt) -> bool:
    return prompt.needs_reasoning or any(each.reasoning for each in prompt.utterances)


REFUSALS = (
    Refusal("max_tokens", r"max_completion_tokens.{0,3} instead", lambda p: p.max_tokens),
    Refusal("stream_options", r"stream_options|include_usage", lambda p: p.stream),
    Refusal(
        "response_format",
        r"response_format|json_schema|json mode|(output_config|text)\.format|output format",
        lambda p: p.json_schema,
        unless=r"invalid schema|format\.schema",
    ),
    Refusal("tool_choice", r"tool[_ ]choice", lambda p: p.tool_choice),
    Refusal(
        "temperature",
        r"temperature",
        lambda p: p.temperature is not None,
        unless=r"range|between|less than|above maximum",
    ),
    Refusal(
        "stream",
        r"\bstream(ing)?\b.{0,40}support|(support\w*|verified to) .?stream",
        lambda p: p.stream,
    ),
    Refusal("long_cache", rf"\bttl\b|extended.cache|{ABOUT_CACHING}", lambda p: p.cache.start_ttl),
    Refusal("cache_control", ABOUT_CACHING),
    Refusal(
        "block_binding",
        r"block_binding: extra|(unknown|unrecognized).{0,40}block_binding"
        r"|unexpected value.{0,60}anthropic-beta|invalid beta",
    ),
    Refusal(
        "effort",
        r"effort|not support (thinking|reasoning)|thinking.type.disabled",
        lambda p: p.effort,
    ),
    Refusal("adaptive", r"adaptive"),
    Refusal("include", r"encrypted content is not supported|['\"`]include['\"`\[]"),
    Refusal(
        "missing_reasoning",
        r"reasoning_content.{0,60}(passed back|is missing)|missing .?reasoning_content",
        lambda p: not p.needs_reasoning,
    ),
    Refusal(
        "reasoning",
        r"signature|thinking|reasoning|encrypted.content|\brs_",
        _has_reasoning,
        unless=r"signature|thinking|encrypted|\brs_",
    ),
    Refusal("earlier_images", ABOUT_IMAGES, lambda p: _with_images(p) > 1, BLIND, BAD_IMAGE),
    Refusal("images", ABOUT_IMAGES, _with_images, BLIND, BAD_IMAGE),
    Refusal("repeated_roles", r"alternat|after role|successive user"),
)


def find_refusal(error: ModelError, prompt: Prompt) -> tuple[str, bool] | None:
    """The part to leave out of the next try, and whether to leave it out from now on."""
    said = str(error).partition(": ")[2].lower()
    # llama.cpp reports what a model cannot do as a server error.
    if error.failure != "rejected" and not re.search(r"not supported|must alternate", said):
        return None
    for refusal in REFUSALS:
        is_sent = refusal.part not in prompt.avoid and refusal.sent_in(prompt)
        if is_sent and re.search(refusal.complaint, said):
            return refusal.part, refusal.lasts(said)
    return None
