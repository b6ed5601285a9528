import pytest

from tests.admin import give_tokens
from tests.gateway.features.tools.obedient import obey
from tests.gateway.web.console.visitors import GLOBEX, Visitor


@pytest.fixture(autouse=True)
def two_tenants(site, model):
    give_tokens(site)
    site.tables["tenants"]["globex"] = {"console_token": GLOBEX}
    site.tables["models"]["default"]["prices"] = {"input": 100, "output": 500}
    model.answer_with(obey)


@pytest.fixture
async def visitor(site):
    """`await visitor(token)` is logged in, and `await visitor()` is not."""
    made = []

    async def arrive(token=None):
        made.append(one := Visitor(site.admin_url))
        if token:
            assert (await one.post("/login", token=token)).status == 200
        return one

    yield arrive
    for one in made:
        await one.http.close()


@pytest.fixture
def tab(site, window):
    """`await tab(token)` is a page that is logged in."""

    async def open_tab(token, **options):
        page = await window(**{"base_url": site.admin_url} | options)
        await page.goto("/")
        await page.get_by_label("Token").fill(token)
        await page.get_by_role("button", name="Log in").click()
        await page.get_by_role("button", name="Log out").wait_for()
        return page

    return open_tab
