"""The one tap before a call that passes words on, or leaves orders behind."""

from agent.dispatch import parse_arguments
from agent.tools.base import ToolContext
from gateway.features.outside.exposure import Exposure, personal_approval

_APPROVED = "approved_by_its_person"


async def ask_if_exposed(context: ToolContext, question: str = "") -> None:
    """Once outside content is loaded, go on only when the run's person has approved this call.

    `question` names the sentence that asks them. Without one, they are told the tool's name.
    """
    is_approved = (context.call.resumed or {}).get(_APPROVED)
    if not is_approved and await Exposure.of(context.run).is_loaded(context.run):
        raise personal_approval(
            {_APPROVED: True}, question, arguments=parse_arguments(context.call)
        )
