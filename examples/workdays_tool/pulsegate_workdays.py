"""A tool for the daemon. `pyproject.toml` names it under the entry point `pulsegate.tools`."""

from datetime import date, timedelta
from typing import Annotated

from pydantic import Field

from agent.tools.base import tool

SATURDAY = 5


@tool(side_effects=False)
def add_workdays(start: date, days: Annotated[int, Field(ge=0, le=1000)]) -> str:
    """The date so many working days, Monday to Friday, after `start`."""
    day = start
    while days:
        day += timedelta(days=1)
        days -= day.weekday() < SATURDAY
    return f"{day:%A} {day.isoformat()}"
