import pytest
from aiohttp import ClientSession

from tests.gateway.features.site.visiting import Guest


@pytest.fixture
async def guest(site):
    """`await guest()` is a new anonymous visitor with the chat open. A token vouches for one."""
    made = []

    async def arrive(token=None, *, opens=True, **headers):
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        made.append(one := Guest(http, f"{site.url}/site/acme", headers))
        if "Authorization" not in headers:
            await one.get_an_id()
        if opens:
            await one.open()
        return one

    async with ClientSession() as http:
        yield arrive
        for one in made:
            await one.close()
