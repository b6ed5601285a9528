"""What a tenant's people may pass on to each other, and what the bot hears in their rooms."""

from pydantic import Field

from gateway.config.people import CoreKeys


class TeamKeys(CoreKeys):
    tells_per_hour: int = Field(default=10, ge=1)
    """Messages and reminders that one person may have [passed on](../guides/team.md) to another."""
    overhear: bool = True
    """Whether a room's latest lines are kept for an hour, to be shown with the next mention."""
