"""Models whose price is not known."""

from collections.abc import Iterator

from agent.models.connecting import is_priced
from agent.models.prices import ASSUMED_INPUT_USD, ASSUMED_OUTPUT_USD
from gateway.config.schema import Config


def unpriced_warning(model: str) -> str:
    return (
        f'No price is known for "{model}". Usage shows its calls as unpriced, and money caps count '
        f"them at ${ASSUMED_INPUT_USD} in and ${ASSUMED_OUTPUT_USD} out for a million tokens. "
        "Add prices = { input = …, output = … } to its table, with 0 if it is free."
    )


def warnings(config: Config) -> Iterator[str]:
    """With no cap on money, an unknown price changes nothing but a column of `usage`."""
    if not any(tenant.budget.caps_money for tenant in config.tenants.values()):
        return
    for name, settings in config.models.items():
        if not is_priced(settings):
            yield f"models.{name}: {unpriced_warning(settings.model)}"
