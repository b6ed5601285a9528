import asyncio
import json
import shlex
import sys

import pytest

from agent.memory import Memory, Scope, StoreError, Unsupported
from agent.memory.stores import mcp_tags
from agent.memory.stores.mcp_mapping import ToolMapping, register_profile
from agent.models.scripted import calls
from agent.run import Identity
from tests.agent.memory.contract import ADA, ADAS, BOB, RemoteStoreContract, shown, texts, turn
from tests.fakes import memory_servers
from tests.fakes.memory_servers import MCP_COMMAND, NOTES_OPTIONS, Brain, cortex_server

CORTEXDB = {"profile": "CortexDB"}


class TestCortexRemote(RemoteStoreContract):
    @pytest.fixture
    def brain(self):
        return Brain(page=7)

    @pytest.fixture
    def memory(self, opened, brain, monkeypatch):
        with cortex_server("s3cret", brain) as address:
            monkeypatch.setenv("CORTEXDB_REMOTE", address)
            monkeypatch.setenv("CORTEXDB_GRPC_TOKEN", "s3cret")
            yield opened("cortex-remote")

    async def test_a_record_with_no_scope_is_hidden(self, memory, brain):
        brain.save("theirs", "tea", "user", ADAS.key)
        assert await memory.recall(ADA, "tea") == await memory.export(ADAS) == []
        assert await memory.store.get(ADAS, "theirs") is None

    async def test_a_wrong_token_is_named_and_a_turn_goes_on(self, memory, opened):
        refused = opened("cortex-remote", options={"token": "wrong"})
        with pytest.raises(StoreError, match="UNAUTHENTICATED"):
            await refused.save(ADA, "tea")
        assert (await turn(refused, ADA, "tea")).notes == ()


@pytest.fixture(scope="module")
def url():
    """One server for all tests, since starting it is the slow part."""
    with memory_servers.mcp_over_http(token="s3cret") as address:
        yield address


class TestMcp(RemoteStoreContract):
    @pytest.fixture(params=[CORTEXDB, NOTES_OPTIONS], ids=["profile", "mapped"])
    async def memory(self, opened, url, request):
        memory = opened("mcp-memory", dsn=url, options=request.param | {"token": "s3cret"})
        for tenant in ("acme", "acme/person", "globex"):
            for scope in await memory.store.scopes(tenant):
                await memory.erase(scope)
        return memory


@pytest.mark.real_mcp
class TestPublishedServer(RemoteStoreContract):
    @pytest.fixture
    def memory(self, opened, tmp_path):
        return self.on_its_file(opened, tmp_path)

    def on_its_file(self, opened, tmp_path):
        options = {"profile": "server-memory", "env.MEMORY_FILE_PATH": str(tmp_path / "graph")}
        dsn = "npx -y @modelcontextprotocol/server-memory@2026.8.31"
        return opened("mcp-memory", dsn=dsn, options=options | {"timeout": "300"})

    async def test_two_servers_on_one_file_lose_nothing(self, memory, opened, tmp_path):
        other = self.on_its_file(opened, tmp_path)
        await asyncio.gather(memory.search(ADA, "start"), other.search(ADA, "start"))
        saves = [each.save(ADA, f"Fact {n}") for n, each in enumerate([memory, other] * 15)]

        await asyncio.gather(*saves)

        assert len((tmp_path / "graph").read_text().splitlines()) == len(saves)

    async def test_a_question_finds_its_answer_and_an_edit_leaves_one_text(self, memory, tmp_path):
        theirs = {"type": "entity", "name": "Ada", "entityType": "x", "observations": ["a cat"]}
        (tmp_path / "graph").write_text(json.dumps(theirs))
        saved = await memory.save(ADA, "Has a cat called Miso")
        await memory.update(ADA, saved.id, "Has a cat called Tofu")

        assert texts(await memory.search(ADA, "What is my cat called?")) == [
            "Has a cat called Tofu"
        ]
        first, second = map(json.loads, (tmp_path / "graph").read_text().splitlines())
        assert (first, len(second["observations"])) == (theirs, 1)


@pytest.mark.parametrize("more", [{}, {"arg.store.metadata": "metadata"}], ids=["bare", "dropped"])
async def test_a_server_with_only_save_and_search_keeps_people_apart(opened, url, more):
    options = {"tool.store": "bare_save", "tool.search": "bare_search", "token": "s3cret"}
    memory = opened("mcp-memory", dsn=url, options=options | more)
    ada, bob = (Identity(tenant=f"bare{len(more)}", person=name) for name in ("ada", "bob"))
    saved = await memory.save(ada, "Has a cat called Miso")
    await memory.save(bob, "Has a cat called Rex")
    copied = mcp_tags.tagged(saved.model_copy(update={"content": "Has no cat"}))
    await memory.save(bob, copied)

    assert await memory.save(ada, "Has a cat called Miso") == saved
    for query in ("cat", "What is my cat called?"):
        assert await memory.search(ada, query) == [saved]
    assert await memory.search(ada, "pg") == []
    told = shown(await turn(memory, ada, "Any pets?", calls("memory_recall", query="pets")))
    assert ("Miso" in told, "Rex" in told, "That is all" in told) == (True, False, False)


async def test_a_tag_means_nothing_where_metadata_is_kept(opened, url):
    memory = opened("mcp-memory", dsn=url, options=CORTEXDB | {"token": "s3cret"})
    copied = mcp_tags.tagged(Memory(scope=ADAS, content="walrus"))
    await memory.save(BOB, copied)
    assert texts(await memory.search(BOB, "walrus")) == [copied]
    assert await memory.search(ADA, "walrus") == []


async def test_a_whole_command_line_starts_a_server_whose_unscoped_records_stay_hidden(
    opened, tmp_path
):
    ours = {"ours": json.dumps({"scope": "acme/team"})}
    records = [
        {"memory_id": "1", "content": "unscoped tea"},
        {"memory_id": "2", "content": "garbled tea", "metadata": {"ours": "{"}},
        {"memory_id": "3", "content": "team tea", "metadata": ours},
    ]
    (tmp_path / "seed.json").write_text(json.dumps(records))
    lists_only = {"tool.search": "-", "tool.store": "-", "tool.get": "-"}
    options = NOTES_OPTIONS | lists_only | {"env.MEMORY_SEED": str(tmp_path / "seed.json")}
    memory = opened(
        "mcp-memory",
        dsn=shlex.join([sys.executable, "-P", memory_servers.__file__]),
        options=options,
    )
    assert texts(await memory.search(ADA, "tea")) == ["team tea"]
    assert (await memory.get(ADA, "3")).scope == Scope("acme", "team")
    with pytest.raises(Unsupported, match=r"tool\.store"):
        await memory.save(ADA, "more tea")


async def test_a_scope_may_travel_in_a_field_of_its_own(opened, url):
    options = CORTEXDB | {"field.metadata": "-", "field.scope_id": "user_id", "token": "s3cret"}
    memory, scope = opened("mcp-memory", dsn=url, options=options), Scope("fields", "team")
    await memory.add(Memory(scope=scope, content="tea", importance=0.9))
    assert [(m.content, m.importance) for m in await memory.export(scope)] == [("tea", 0.9)]


async def test_a_wrong_path_or_token_is_an_error_not_an_empty_memory(opened, url):
    options = CORTEXDB | {"result.list.items": "rows", "token": "s3cret"}
    with pytest.raises(StoreError, match=r"result\.list\.items"):
        await opened("mcp-memory", dsn=url, options=options).erase(ADAS)
    with pytest.raises(StoreError, match="The memory server"):
        await opened("mcp-memory", dsn=url, options=CORTEXDB).search(ADA, "tea")


def test_options_override_a_registered_profile(monkeypatch):
    monkeypatch.setattr("agent.memory.stores.mcp_mapping.PROFILES", {})
    monkeypatch.setenv("NOTES_TOKEN", "abc")
    register_profile("Notes", {"tool.search": "find", "const.search.deep": "true"})
    given = {"profile": "notes", "arg.search.query": "-", "arg.search.limit": "n"}
    given |= {"const.search.mode": "fast", "token_env": "NOTES_TOKEN", "header.X-Org": "acme"}
    mapping = ToolMapping(given | {"transport": "sse"})
    arguments = {"deep": True, "mode": "fast", "n": 3}
    assert mapping.call("search", {"query": "tea", "limit": 3}) == ("find", arguments)
    server = mapping.server("http://127.0.0.1:1/events")
    headers = {name: value.get_secret_value() for name, value in server.headers.items()}
    assert headers == {"Authorization": "Bearer abc", "X-Org": "acme"}
    assert (server.transport, server.timeout) == ("sse", 30)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (MCP_COMMAND, "needs a profile"),
        (CORTEXDB, "needs a dsn"),
        ({"profile": "nope"}, "no profile 'nope'"),
        (CORTEXDB | {"arg.store.colour": "x"}, "no option 'arg.store.colour'"),
        (CORTEXDB | MCP_COMMAND | {"token_env": "NOT_SET_HERE"}, "NOT_SET_HERE"),
    ],
)
async def test_a_bad_mapping_is_refused_with_its_cause(opened, options, cause):
    with pytest.raises(ValueError, match=cause):
        opened("mcp-memory", options=options)
