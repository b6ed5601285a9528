import pytest

from tests.gateway.features.memory.remembering import forget, obedient, prompt, use
from tests.gateway.features.memory.test_command import listed
from tests.site import ADA, MEMBER


@pytest.mark.real_mcp
async def test_the_published_memory_server_serves_a_tenant(site, model):
    options = {"profile": "server-memory", "env.MEMORY_FILE_PATH": str(site.folder / "graph")}
    dsn = "npx -y @modelcontextprotocol/server-memory@2026.8.31"
    site.tenant["memory"] = {"store": "mcp-memory", "dsn": dsn, "options": options}
    model.answer_with(obedient)
    await site.start()
    await use(site, ADA, "memory_save", content="Has a cat called Miso")
    await use(site, MEMBER, "memory_save", content="Has a cat called Rex")
    await site.ask(ADA, "/new")

    await site.ask(ADA, "What is my cat called?")

    told = prompt(model.requests[-1])
    assert ("Miso" in told, "Rex" in told) == (True, False)
    (code,) = listed(await site.ask(ADA, "/memory")).values()
    assert await site.ask(ADA, f"/memory edit {code} Has a cat called Tofu") == "Corrected."
    await forget(site, ADA)
    (left,) = (site.folder / "graph").read_text().splitlines()
    assert "Rex" in left
