import asyncio
import io
import json
import re
import shutil
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import time_machine
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from PIL import Image

from agent.mcp import McpPool, McpServer, McpTools
from agent.models.scripted import calls
from agent.run import Identity
from agent.sandbox import Sandbox, SandboxLimits
from tests.agent.mcp import mcp_server
from tests.agent.mcp.hosting import serving_http
from tests.agent.tools.calling import play
from tests.waiting import until

PYTHON = {"command": sys.executable, "args": [mcp_server.__file__]}
# A server with no SDK, which starts at once. It offers the tools named by its arguments.
TINY = """
import json, os, sys, time
life = os.urandom(8).hex()
tools = [{"name": name, "inputSchema": {"type": "object"}} for name in sys.argv[1:]]
for request in map(json.loads, sys.stdin):
    params = request.get("params", {})
    time.sleep(params.get("arguments", {}).get("nap", 0))
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "tiny", "version": "1"}},
        "tools/list": {"tools": tools},
        "tools/call": {"content": [{"type": "text", "text": f"{params.get('name')} {life}"}]},
    }.get(request["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)
"""


def tiny(*tools, **settings):
    return {"command": sys.executable, "args": ["-c", TINY, *(tools or ["life"])], **settings}


@pytest.fixture
async def offer():
    made = []

    def offer(servers, **options):
        made.append(McpTools({n: McpServer(**s) for n, s in servers.items()}, **options))
        return made[-1]

    yield offer
    for mcp in made:
        await mcp.close()


@pytest.fixture
def call(tmp_path):
    async def call(mcp, tool, session="ada", /, **arguments):
        _, [result] = await play(
            calls(tool, **arguments),
            tools=await mcp.tools(),
            identity=Identity(session=session),
            workspace=tmp_path / session,
        )
        return result

    return call


def running(marker):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] * (marker in process.cmdline())
    return found


async def test_a_published_server_runs_in_the_sandbox_from_its_venv(offer, call):
    mcp = offer({"time": {"command": str(Path(sys.executable).with_name("mcp-server-time"))}})
    assert await mcp.check() == []
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
    result = await call(mcp, "mcp_time_convert_time", time="12:00", **zones)
    assert "T21:00:00+09:00" in json.loads(result.content)["target"]["datetime"]


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
async def test_a_server_installed_by_npm_finds_its_packages(offer, tmp_path):
    modules = tmp_path / "app/node_modules"
    for name, text in {
        "dependency/index.js": "module.exports = 'found its dependency'",
        "server/cli.js": "#!/usr/bin/env node\nconsole.error(require('dependency'))",
    }.items():
        (modules / name).parent.mkdir(parents=True)
        (modules / name).write_text(text)
        (modules / name).chmod(0o755)
    (tmp_path / "server").symlink_to(modules / "server/cli.js")
    [problem] = await offer({"js": {"command": str(tmp_path / "server")}}).check()
    assert "found its dependency" in problem


async def test_a_server_gets_its_session_and_its_settings_and_nothing_else(offer, call, tmp_path):
    for name in ("ada/f", "bob/f", "team/f", "granted/f"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(name)

    async def greet(request):
        return web.Response(text="hello")

    async with RawTestServer(greet) as listed, RawTestServer(greet) as unlisted:
        reach = {"mounts": [tmp_path / "granted"], "hosts": [f"127.0.0.1:{listed.port}"]}
        server = PYTHON | reach | {"env": {"MODE": "fast", "TOKEN": "s3cret-token"}}
        mcp = offer({"t": server}, read_only={"shared": tmp_path / "team"})
        assert await mcp.check() == []
        for tool, arguments, seen in [
            ("cat", {"path": "/workspace/f"}, "ada/f"),
            ("cat", {"path": "/workspace/shared/f"}, "team/f"),
            ("cat", {"path": f"{tmp_path}/granted/f"}, "granted/f"),
            ("cat", {"path": f"{tmp_path}/bob/f"}, "missing"),
            ("cat", {"path": "f"}, "missing"),
            ("variable", {"name": "MODE"}, "fast"),
            ("variable", {"name": "TOKEN"}, "[masked-secret]"),
            ("variable", {"name": "PULSEGATE_HOME"}, "unset"),
            ("get", {"url": str(listed.make_url("/"))}, "hello"),
            ("get", {"url": str(unlisted.make_url("/"))}, "unreachable"),
        ]:
            assert (await call(mcp, f"mcp_t_{tool}", **arguments)).content == seen


async def test_a_shared_server_sees_no_workspace_and_its_results_are_fitted(offer, call, tmp_path):
    (tmp_path / "ada").mkdir()
    (tmp_path / "ada/f").write_text("private")
    mcp = offer({"t": PYTHON | {"shared": True}})
    assert await mcp.check() == []

    assert (await call(mcp, "mcp_t_cat", path="/workspace/f")).content == "missing"
    assert (await call(mcp, "mcp_t_refuse")).status == "error"
    [image] = (await call(mcp, "mcp_t_picture", width=4000)).media
    assert Image.open(io.BytesIO(image.data)).size == (2000, 5)
    long = await call(mcp, "mcp_t_lines", count=5000)
    [saved] = (tmp_path / "ada/.output").iterdir()
    assert "line 4999" not in long.content
    assert saved.read_text().endswith("line 4999")


@pytest.mark.parametrize(("shared", "instances"), [(False, 3), (True, 2)])
async def test_sessions_share_a_server_only_if_told_and_tenants_never(
    offer, call, shared, instances
):
    pool = McpPool()
    acme, other = (offer({"t": tiny(shared=shared)}, pool=pool, first_wait=60) for _ in range(2))
    users = [(acme, "ada"), (acme, "bob"), (acme, "ada"), (other, "ada")]
    lives = {(await call(mcp, "mcp_t_life", session)).content for mcp, session in users}
    assert len(lives) == pool.live == instances
    await acme.close()
    assert pool.live == 1


@pytest.mark.parametrize("mode", ["bubblewrap", "none"])
async def test_an_idle_server_does_not_outlive_its_conversation_nor_do_its_children(
    offer, call, mode
):
    marker = uuid.uuid4().hex
    child = f"[sys.executable, '-c', 'import time; time.sleep(300)', '{marker}']"
    script = f"import subprocess, sys; subprocess.Popen({child})\n{TINY}"
    server = {"command": sys.executable, "args": ["-c", script, "life"]}
    mcp = offer({"t": server}, pool=McpPool(idle_seconds=0.1), sandbox=Sandbox(mode=mode))
    assert await mcp.check() == []
    await until(lambda: not running(marker))

    answer = asyncio.create_task(call(mcp, "mcp_t_life", nap=1))
    await until(lambda: running(marker))

    assert (await answer).status == "ok"
    await until(lambda: not running(marker))


async def test_a_server_whose_processes_together_take_too_much_memory_is_ended(offer):
    hog = "import os, time; os.fork(); os.fork(); held = b'x' * (40 << 20); time.sleep(300)"
    sandbox = Sandbox(limits=SandboxLimits(memory_bytes=100 << 20))
    mcp = offer({"t": {"command": sys.executable, "args": ["-c", hog]}}, sandbox=sandbox)
    [problem] = await mcp.check()
    assert "more than 100 MiB of memory" in problem


async def test_a_crowd_of_sessions_takes_turns_within_the_cap(offer, call):
    pool = McpPool(max_live=3, wait_seconds=100)
    mcp = offer({"t": tiny()}, pool=pool, first_wait=60)
    crowd = asyncio.gather(*(call(mcp, "mcp_t_life", f"s{n}") for n in range(6)))
    counts = []
    await until(lambda: counts.append(pool.live) or crowd.done(), 100)
    assert len({result.content for result in crowd.result() if result.status == "ok"}) == 6
    assert max(counts) == 3


async def test_the_tool_list_is_kept_so_that_a_turn_starts_no_server(offer, tmp_path):
    pool, options = McpPool(), {"cache": tmp_path / "cache", "first_wait": 60}
    first = offer({"t": tiny()}, pool=pool, **options)
    assert pool.live == 0
    tools = await first.tools()
    await until(lambda: pool.live == 0)

    assert await first.tools() == tools
    restarted = offer({"t": tiny()}, pool=pool, **options)
    assert [tool.name for tool in await restarted.tools()] == ["mcp_t_life"]
    assert pool.live == 0
    changed = offer({"t": tiny("new")}, **options)
    assert [tool.name for tool in await changed.tools()] == ["mcp_t_new"]


async def test_a_broken_server_is_reported_holds_up_no_later_turn_and_may_recover(offer, tmp_path):
    program = tmp_path / "server"
    mcp = offer({"good": tiny(), "bad": tiny() | {"command": str(program)}}, first_wait=60)
    assert [tool.name for tool in await mcp.tools()] == ["mcp_good_life"]
    [problem] = mcp.problems
    assert re.search("bad does not work.*was not found", problem)

    program.symlink_to(sys.executable)
    with time_machine.travel(4e9):
        assert len(await mcp.tools()) == 1
    await until(lambda: not mcp.problems)
    assert len(await mcp.tools()) == 2


async def test_a_server_may_be_installed_in_a_hidden_part_of_a_folder_that_it_reads(
    offer, call, tmp_path
):
    (data := tmp_path / "home/data").mkdir(parents=True)
    (data / "server.py").write_text(TINY)
    server = {"command": sys.executable, "args": [f"{data}/server.py", "life"]}
    mcp = offer({"t": server | {"mounts": [data.parent]}}, sandbox=Sandbox(hide=[data]))
    assert await mcp.check() == []
    assert (await call(mcp, "mcp_t_life")).status == "ok"


async def test_a_password_in_a_servers_address_is_sent(offer, call):
    async with serving_http() as port:
        mcp = offer({"t": {"url": f"http://ada:pw@127.0.0.1:{port}/mcp"}}, first_wait=60)
        assert (await call(mcp, "mcp_t_header", name="authorization")).content == "Basic YWRhOnB3"
        await mcp.close()


async def test_a_server_that_hangs_is_not_waited_for(offer):
    mcp = offer({"t": {"command": "sleep", "args": ["600"], "timeout": 600}}, first_wait=0.1)
    assert await mcp.tools() == await mcp.tools() == []


async def test_any_names_become_distinct_names_that_providers_accept(offer, call):
    names = ["a.b", "a/b", "é", "x" * 80 + "1", "x" * 80 + "2"]
    mcp = offer({"my docs": tiny(*names)}, first_wait=60)
    tools = await mcp.tools()
    assert all(re.fullmatch("mcp_my_docs_[A-Za-z0-9_-]{1,52}", tool.name) for tool in tools)
    assert [(await call(mcp, tool.name)).content.split()[0] for tool in tools] == names
