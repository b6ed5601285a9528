"""A table under `[models]`."""

from agent.models import ModelSettings
from agent.models.pool import Strategy
from gateway.config.values import Many


class ModelTable(ModelSettings):
    fallbacks: Many[str] = ()
    """Names of other models, tried in order when this one fails. Theirs are not followed."""
    strategy: Strategy = "failover"
    """Which of this model and its fallbacks is asked first."""
