"""One background question to a model, answered with a list of memories."""

import logging

from pydantic import BaseModel, ValidationError, field_validator

from agent.memory.records import Content, MemoryType
from agent.messages import Message
from agent.models.base import Model, Request
from agent.replies import json_in

log = logging.getLogger(__name__)


class Draft(BaseModel):
    content: Content
    type: MemoryType = "fact"
    importance: float = 0.5
    replaces: str | None = None

    @field_validator("type", mode="before")
    @classmethod
    def _fact_unless_known(cls, given: object) -> object:
        return given if given in ("preference", "skill", "pattern", "context") else "fact"

    @field_validator("importance", mode="before")
    @classmethod
    def _within_range(cls, given: object) -> float:
        return min(1, max(0, given)) if isinstance(given, int | float) else 0.5


def guided(instructions: str, guidance: str) -> str:
    preface = "Follow this guidance on what the memory is for:"
    return f"{instructions}\n\n{preface}\n{guidance}" if guidance else instructions


async def ask(model: Model, purpose: str, instructions: str, material: str) -> list[Draft]:
    """An answer that cannot be read yields nothing: asking again would be paid for again."""
    request = Request(
        instructions=instructions,
        messages=[Message(role="user", content=material)],
        purpose=purpose,
    )
    drafts = []
    for item in _items((await model.complete(request)).content):
        try:
            drafts.append(Draft.model_validate({"content": item} if type(item) is str else item))
        except ValidationError:
            log.warning("skipped a malformed memory in the model's answer")
    return drafts


def _items(answer: str) -> list[object]:
    """The list in the answer, whatever fence or prose surrounds it."""
    for found in json_in(answer, r'"memories"\s*:\s*(?=\[)|^\s*(?=\[)'):
        return list(found)
    log.warning("the model's answer holds no list of memories")
    return []
