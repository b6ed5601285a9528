import pytest

from agent.memory import Memory, MemoryService
from agent.search import SearchIndex
from gateway.store.memories import PAGE, STAMPS_KEPT, MemoryVersions, RedisMemories
from gateway.store.store import Store
from tests.fakes.topic_embedder import TopicEmbedder

pytest.register_assert_rewrite("tests.agent.memory.contract")

from tests.agent.memory.contract import ADA, ADAS, IndexedStoreContract, texts  # noqa: E402


@pytest.fixture
async def hosts(redis, tmp_path):
    store = Store(redis.url)
    indexes = [SearchIndex(tmp_path / "one.db", TopicEmbedder()), SearchIndex(tmp_path / "two.db")]
    services = [
        MemoryService(RedisMemories(store, index, MemoryVersions(store))) for index in indexes
    ]
    yield services
    for service in services:
        await service.close()
    await store.close()


@pytest.fixture
def memory(hosts):
    return hosts[0]


@pytest.fixture
def elsewhere(hosts):
    return hosts[1]


class TestRedisMemories(IndexedStoreContract):
    pass


async def test_a_host_that_is_far_behind_starts_over_and_the_log_stays_small(
    memory, elsewhere, redis
):
    doomed = await memory.save(ADA, "green tea")
    assert await elsewhere.recall(ADA, "tea")
    await memory.delete(ADA, doomed.id)
    for number in range(STAMPS_KEPT):
        await memory.store.insert([Memory(id=f"j{number}", scope=ADAS, content="jam")])
        await memory.store.remove(ADAS, [f"j{number}"])
    await memory.store.insert([Memory(scope=ADAS, content=f"n{n}") for n in range(PAGE + 1)])

    assert await elsewhere.search(ADA, "tea") == []
    assert texts(await elsewhere.recall(ADA, f"n{PAGE}")) == [f"n{PAGE}"]
    assert len(await elsewhere.export(ADAS)) == PAGE + 1
    assert redis.client.zcard(f"pg:memory-deleted:{ADAS.key}") <= STAMPS_KEPT


async def test_after_a_restore_the_index_forgets_what_the_backup_never_had(memory, redis):
    await memory.save(ADA, "green tea")
    backup = {key: redis.client.dump(key) for key in redis.client.scan_iter()}
    await memory.save(ADA, "black tea")
    redis.client.flushall()
    for key, dumped in backup.items():
        redis.client.restore(key, 0, dumped)
    await memory.store.insert([Memory(scope=ADAS, content="mint tea")])

    assert sorted(texts(await memory.recall(ADA, "tea"))) == ["green tea", "mint tea"]
