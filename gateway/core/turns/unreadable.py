"""A history that cannot be read. Nothing is given up unasked, as its volume may only be away."""

import shlex

from agent.sessions import LedgerError
from gateway.core.turns.turn import Turn
from gateway.ids import reference


async def report_unreadable(turn: Turn, error: LedgerError) -> None:
    """Once for each cause, which all chats share when a volume is away."""
    command = shlex.join(["pulsegate", "write-off", turn.session, "--tenant", turn.tenant.label])
    await turn.gateway.operator.tell(
        f"history/{turn.tenant.name}/{reference(str(error))}",
        f"The history of {turn.config.session_called(turn.claim.session)} cannot be read. {error}\n"
        "Check that the volume is mounted, or put the files back from a backup. If they are lost "
        f"for good, run `{command}`.",
    )


async def pass_over_unreadable(turn: Turn) -> None:
    """For `/new`. What is passed over can be searched and erased again once its files are back."""
    try:
        await turn.history.load()
    except LedgerError as error:
        await report_unreadable(turn, error)
        held = turn.claim.window
        await turn.history.pass_over(held.start + len(held.rows))
