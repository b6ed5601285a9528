import pytest

from gateway.store.ledger import RedisLedger
from gateway.store.store import Store
from tests.agent.sessions.contract import LedgerContract


class TestRedisLedger(LedgerContract):
    @pytest.fixture
    async def open_ledger(self, redis, tmp_path):
        store = Store(redis.url, data_dir=tmp_path)
        yield lambda name: RedisLedger(store, "default", name)
        await store.close()
