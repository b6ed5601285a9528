"""Servers from npm and PyPI, as their own pages say to paste them into Claude Desktop."""

import json
import re
import shutil
import subprocess

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.gateway.features.memory.remembering import forget, holders
from tests.gateway.features.tools.obedient import do
from tests.site import ADA, MEMBER

pytestmark = [pytest.mark.real_mcp, pytest.mark.timeout(900), pytest.mark.usefixtures("sandbox")]

NPM = "@modelcontextprotocol/server-"
OLDER_THINKING, OLDER_TIME = "2025.7.1", "2026.8.18"


@pytest.fixture
def paste(site, telegram):
    site.tenant |= {"mcp_file": "claude_desktop_config.json", "tools": {"auto": ["mcp_*"]}}

    def paste(**servers):
        whole = {"globalShortcut": "", "mcpServers": servers}
        (site.folder / site.tenant["mcp_file"]).write_text(json.dumps(whole))

    return paste


def entry(line, **more):
    command, *args = line.split()
    return {"command": command, "args": args, **more}


async def install(site, *words):
    done = await site.run("mcp", "install", "--json", *words)
    assert done.status == 0, done.out + done.err
    return {row["server"]: row["source"] for row in json.loads(done.out)}


async def test_the_reference_servers_work_as_pasted(site, paste, tmp_path_factory):
    docs, repository = (tmp_path_factory.mktemp(name) for name in ("docs", "repository"))
    (docs / "plan.txt").write_text("Ship on Friday")
    subprocess.run(["git", "init", "-q", repository], check=True)
    (repository / "new.txt").write_text("new")

    async def page(request):
        html = "<html><body><article><p>Open from nine</p></article></body></html>"
        status = 404 if "robots" in request.path else 200
        return web.Response(text=html, content_type="text/html", status=status)

    async with RawTestServer(page) as listed, RawTestServer(page) as unlisted:
        paste(
            filesystem=entry(f"npx -y {NPM}filesystem {docs}"),
            memory=entry(f"npx -y {NPM}memory"),
            thinking=entry(f"npx -y {NPM}sequential-thinking"),
            fetch=entry(
                "uvx mcp-server-fetch --allow-private-ips",
                env={"SITE_URL": str(listed.make_url("/"))},
            ),
            git=entry(f"uvx mcp-server-git --repository {repository}"),
            time=entry("uvx mcp-server-time --local-timezone=Europe/Lisbon"),
        )
        await site.start()
        assert "no tool named" in await site.ask(ADA, do("mcp_memory_read_graph"))

        pinned = await install(site)

        assert all(re.search(r"(@|==)\d", source) for source in pinned.values())
        assert "Open from nine" in await site.ask(
            ADA, do("mcp_fetch_fetch", url=str(listed.make_url("/hours")))
        )
        assert "403" in await site.ask(ADA, do("mcp_fetch_fetch", url=str(unlisted.make_url("/"))))

    assert "read_text_file" in await site.ask(ADA, do("mcp_find", query="read a text file"))
    read = {"name": "mcp_filesystem_read_text_file", "arguments": {"path": f"{docs}/plan.txt"}}
    assert "Ship on Friday" in await site.ask(ADA, do("mcp_call", **read))
    await site.ask(ADA, do("mcp_filesystem_write_file", path=f"{docs}/done.txt", content="Done"))
    assert (docs / "done.txt").read_text() == "Done"

    at = {"repo_path": str(repository)}
    assert "new.txt" in await site.ask(ADA, do("mcp_git_git_status", **at))
    await site.ask(ADA, do("mcp_git_git_add", files=["new.txt"], **at))
    assert "committed" in await site.ask(ADA, do("mcp_git_git_commit", message="Add it", **at))
    assert b"Add it" in subprocess.check_output(["git", "-C", repository, "log"])

    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
    assert "T21:00" in await site.ask(ADA, do("mcp_time_convert_time", time="12:00", **zones))
    await thinks(site)
    await remembers_for_each_person(site)


async def thinks(site):
    thought = {"thought": "So", "thoughtNumber": 1, "totalThoughts": 1, "nextThoughtNeeded": False}
    said = await site.ask(ADA, do("mcp_thinking_sequentialthinking", **thought))
    assert "thoughtHistoryLength" in said


async def remembers_for_each_person(site):
    cat = {"name": "Zqxwvk", "entityType": "cat", "observations": ["Sleeps"]}
    await site.ask(ADA, do("mcp_memory_create_entities", entities=[cat]))
    await site.stop()
    await site.start()
    assert "Zqxwvk" in await site.ask(ADA, do("mcp_memory_read_graph"))
    assert '"entities": []' in await site.ask(MEMBER, do("mcp_memory_read_graph"))
    await forget(site, ADA)
    assert holders(site.data_dir / "tenants", "Zqxwvk") == []


async def test_other_spellings_work_and_a_pin_holds(site, paste):
    file = {"MEMORY_FILE_PATH": "/Users/ada/Documents/memory.json"}
    paste(
        thinking=entry(f"npx {NPM}sequential-thinking@{OLDER_THINKING}"),
        memory=entry(f"cmd /c npx --yes --package={NPM}memory@latest mcp-server-memory", env=file),
        time=entry("uvx --python 3.99 --from mcp-server-time mcp-server-time"),
        older=entry(f"uvx mcp-server-time@{OLDER_TIME}", env={"TZ": "Asia/Tokyo"}),
    )
    pinned = await install(site)
    assert pinned["thinking"] == f"{NPM}sequential-thinking@{OLDER_THINKING}"
    assert pinned["older"] == f"mcp-server-time=={OLDER_TIME}" != pinned["time"]

    # As if `time` had been pinned when the older version was the newest, and then restored.
    pins = {json.loads(f.read_text())["package"]: f for f in site.data_dir.glob("mcp-pins/*.json")}
    shutil.copy(pins[pinned["older"]], pins[pinned["time"]])
    shutil.rmtree(site.data_dir / "cache")
    assert await install(site) == pinned | {"time": pinned["older"]}
    assert await install(site, "--upgrade", "time") == {"time": pinned["time"]}

    await site.start()
    assert "+09:00" in await site.ask(ADA, do("mcp_older_get_current_time", timezone="Asia/Tokyo"))
    await thinks(site)
    await remembers_for_each_person(site)


async def test_a_server_that_uses_nodes_own_fetch_reaches_the_hosts_that_it_may(site, paste):
    asked = []

    async def page(request):
        asked.append(request.path)
        return web.Response(text="Open from nine")

    async with RawTestServer(page) as listed, RawTestServer(page) as unlisted:
        paste(all=entry(f"npx -y {NPM}everything", hosts=[f"127.0.0.1:{listed.port}"]))
        await install(site)
        await site.start()
        for server, path in ((listed, "/listed"), (unlisted, "/unlisted")):
            await site.ask(
                ADA, do("mcp_all_gzip-file-as-resource", data=str(server.make_url(path)))
            )

    assert asked == ["/listed"]


async def test_old_servers_that_keep_files_get_a_place_too(site, paste):
    paste(
        memory=entry(f"npx -y {NPM}memory@0.6.2"),
        db=entry("uvx --with mcp<2 mcp-server-sqlite --db-path /Users/ada/test.db"),
    )
    await install(site)
    await site.start()

    await site.ask(MEMBER, do("mcp_db_create_table", query="CREATE TABLE cats (name TEXT)"))
    await remembers_for_each_person(site)
    assert "cats" in await site.ask(MEMBER, do("mcp_db_list_tables"))


async def test_one_entry_that_cannot_be_installed_holds_up_no_other(site, paste):
    paste(bad=entry(f"npx -y {NPM}memory@0.0.0-none"), time=entry("uvx mcp-server-time"))

    done = await site.run("mcp", "install")

    assert done.status == 1
    assert re.search(r"bad was not installed.*No matching version", done.err, re.DOTALL)
    assert re.search(r"bad .* down: it is not installed.*\n.*time .* 2 +ok", done.out)
