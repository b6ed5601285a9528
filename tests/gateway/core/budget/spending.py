"""What the tests of spending share."""

from agent.tools.base import tool
from gateway.core.feature import Feature
from gateway.features.usage import reports
from tests.fakes.model import Reply
from tests.site import ADA

GUEST, OTHER_GUEST, OPERATOR = 7, 8, 9

DOLLAR_A_THOUSAND = {"input": 1000, "output": 1000, "cached_input": 100}
"""The fake's usual call, of 120 tokens, then costs $0.12."""

BUDGET_SPENT = "I have used up today's budget, so I cannot answer until tomorrow."
ALLOWANCE_SPENT = "You have used up your allowance for today. Please come back tomorrow."


@tool
def look_again() -> str:
    """Look once more."""
    return "Nothing yet."


class Looking(Feature):
    async def equip(self, turn, run):
        run.tools = [*run.tools, look_again]


def costing(tokens, text="ok"):
    return Reply(text, usage=(tokens - 1, 1, 0))


def let_guests_in(site):
    site.tenant["channels"]["telegram"]["allow"].append("*")


def name_an_operator(site):
    site.settings["operator"] = {"tenant": "acme", "to": f"telegram:{site.platform.user(OPERATOR)}"}


def heard_by(site, person=ADA):
    return site.platform.replies(site.platform.user(person))


async def report(site, *by, **options):
    return await reports.usage(site.gateway, ["acme"], by, **options)


async def spent_on(site, purpose):
    await site.drain()
    await site.gateway.models.spending.books.flush()
    (row,) = [row for row in await report(site, "purpose") if row.purpose == purpose]
    return row
