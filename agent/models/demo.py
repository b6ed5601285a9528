"""What answers before any provider is set up."""

from agent.messages import Message, Usage
from agent.models.base import ConnectedModel, OnText, Request
from agent.models.scripted import deliver
from agent.models.tokens import upper_estimate
from agent.notes import is_note

ANSWER = """\
I am the demo model, not an AI: I only repeat what I am told.

You said: {said}

For real answers, set a key such as `ANTHROPIC_API_KEY`, `OPENAI_API_KEY` or `GEMINI_API_KEY` \
and start again, or name a model under `[models.default]` in the config file."""


class DemoModel(ConnectedModel):
    @property
    def name(self) -> str:
        return "demo"

    async def quote(self, request: Request) -> Usage:
        return upper_estimate(request)

    async def complete(self, request: Request, on_text: OnText | None = None) -> Message:
        asked = (m for m in reversed(request.messages) if m.role == "user" and not is_note(m))
        said = next((message.content for message in asked), "")
        answer = "{}" if request.json_schema else ANSWER.format(said=said)
        return deliver(answer, self.name, request, on_text)
