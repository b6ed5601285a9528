from agent.memory import MemoryStore
from tests.site import ADA


class EmbeddingStore(MemoryStore):
    def __init__(self, config):
        self.embedder = config.embedder

    async def search(self, query, scopes, limit):
        await self.embedder.embed([f"Own: {query}"])
        return []


async def test_a_store_of_ones_own_is_given_the_tenants_embedder(site, model):
    site.tables["models"]["vectors"] = model.settings("openai/fake-embedder")
    site.tenant["memory"] = {"store": f"{__name__}:EmbeddingStore", "embedder": "vectors"}
    await site.start()

    await site.ask(ADA, "Which cat?")

    assert ["Own: Which cat?"] in model.embedded
