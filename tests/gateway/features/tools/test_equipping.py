"""Who gets which tool, and what no tool can reach."""

import base64
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from agent.messages import Message
from agent.sandbox import Sandbox
from gateway.cli.shared import config_at
from gateway.config.load import BadConfig, load_config
from gateway.core.turns.chat import respond
from gateway.features.mcp.feature import McpServers
from gateway.features.tools.feature import Tools
from gateway.records import Actor, Entry
from gateway.store.change import Change
from tests.fakes.model import call
from tests.fakes.model_server import CONSTRAINTS, LEARNING
from tests.gateway.features.tools.obedient import (
    bash,
    do,
    heard,
    id_in,
    offered,
    transcript,
    workspace,
)
from tests.redis_server import RedisServer
from tests.site import ADA, MEMBER, STRANGER

WORKING_TOOLS = {"read", "write", "edit", "web_fetch", "task", "task_start"}
TOKEN = "ghp_acme_0123456789"


async def test_a_plain_turn_makes_one_model_call_with_a_small_prompt(site, model):
    site.model.attend_to(LEARNING, CONSTRAINTS)
    await site.start()

    await site.ask(MEMBER, "Hello")
    await site.drain()

    (request,) = model.requests
    assert offered(request) >= WORKING_TOOLS
    assert offered(request) <= site.gateway.tools.keys(), (
        "the config must be able to name each tool"
    )
    assert len(json.dumps(request)) < 12_000


async def test_a_schema_offers_what_can_be_used_and_requires_what_is_needed(site, model):
    site.tenant["grants"] = {"github": {"env": {"GH_TOKEN": TOKEN}}}
    await site.start()

    async def schema(person, name):
        await site.ask(person, "Hello")
        tools = (each["function"] for each in model.requests[-1]["tools"])
        return next(each["parameters"] for each in tools if each["name"] == name)

    assert "grant" in (await schema(ADA, "bash"))["properties"]
    assert "grant" not in (await schema(MEMBER, "bash"))["properties"]
    assert (await schema(MEMBER, "resolve-skill"))["required"] == ["name"]


@pytest.mark.parametrize("tool", ["bash", *sorted(WORKING_TOOLS)])
async def test_a_guest_is_refused_a_tool_even_if_the_model_calls_it(site, model, tool):
    site.tenant["channels"]["telegram"]["allow"] = ["*"]
    await site.start()

    assert f"no tool named '{tool}'" in await site.ask(STRANGER, do(tool))
    assert tool not in offered(model.requests[0])


async def test_a_tool_that_is_off_is_refused(site):
    site.tenant["tools"] = {"off": ["task*"], "fetch_hosts": []}
    await site.start()

    for tool in ("task", "task_start", "web_fetch"):
        assert "no tool named" in await site.ask(ADA, do(tool))


async def test_fetch_hosts_narrows_the_web(site):
    site.tenant["tools"] = {"fetch_hosts": ["docs.example.com"]}
    await site.start()

    assert "not among the hosts" in await site.ask(ADA, do("web_fetch", url=site.url))


async def test_the_web_tool_does_not_reach_the_daemons_own_port(site):
    await site.start()

    assert "private address" in await site.ask(ADA, do("web_fetch", url=f"{site.url}/healthz"))


async def test_files_and_the_shell_share_a_workspace_and_only_read_shared(sandbox, site):
    shared = site.data_dir / "tenants" / "acme" / "shared"
    shared.mkdir(parents=True)
    (shared / "rules").write_text("Be kind.")
    await site.start()

    await site.ask(ADA, do("write", path="note", content="mine"))

    assert "mineBe kind." in await site.ask(ADA, bash("cat note shared/rules"))
    assert "Read-only" in await site.ask(ADA, bash("echo no > shared/rules"))
    assert "read-only" in await site.ask(ADA, do("write", path="shared/rules", content="no"))
    assert "No such file" in await site.ask(MEMBER, bash("cat note"))
    assert "outside" in await site.ask(MEMBER, do("read", path="../person:ada/note"))


async def test_one_tenants_shell_has_no_key_of_another_or_of_the_daemon(
    sandbox, slack, site, monkeypatch
):
    monkeypatch.setenv("ACME_GH", TOKEN)
    site.tenant["grants"] = {"github": {"env": {"GH_TOKEN": "${ACME_GH}"}, "auto": ["env"]}}
    site.add_channel(slack, tenant="globex")
    await site.start()

    assert "GH_TOKEN=" in await site.ask(ADA, bash("env", grant="github"))
    for platform in (site.platform, slack):
        names = await site.ask(ADA, bash("env"), on=platform)
        assert ("PATH=" in names, "GH" in names) == (True, False)
    assert "not open" in await site.ask(ADA, bash("env", grant="github"), on=slack)


async def test_a_mount_that_holds_the_config_does_not_show_it(sandbox, site):
    site.folder.chmod(0o755)
    (site.folder / "token").write_text(TOKEN)
    (site.folder / "public").write_text("")
    (site.folder / "mcpServers.json").write_text("{}")
    site.tenant["mcp_file"] = "mcpServers.json"
    grant = {"mounts": [str(site.folder)], "env": {"T": {"file": "token"}}, "auto": ["ls"]}
    site.tenant["grants"] = {"home": grant}
    await site.start()

    listing = await site.ask(ADA, bash(f"ls {site.folder}", grant="home"))

    assert listing.split() == ["result:", "public"]


async def test_a_mount_that_holds_redis_socket_does_not_show_it(sandbox, site):
    with RedisServer() as redis:
        redis.folder.chmod(0o755)
        (redis.folder / "public").write_text("")
        site.settings["redis_url"] = redis.url
        site.tenant["grants"] = {"run": {"mounts": [str(redis.folder)], "auto": ["ls"]}}
        await site.start()

        listing = await site.ask(ADA, bash(f"ls {redis.folder}", grant="run"))
        await site.stop()

    assert listing.split() == ["result:", "public"]


async def test_a_printed_secret_reaches_no_prompt_store_or_chat(sandbox, site, model, redis):
    site.tenant["grants"] = {"github": {"env": {"GH_TOKEN": TOKEN}}}
    await site.start()
    await site.ask(ADA, bash("echo $GH_TOKEN; printf $GH_TOKEN | base64", grant="github"))

    await site.platform.say(site.platform.user(ADA), "/approve")
    reply = await heard(site.platform, site.platform.user(ADA), "[masked-secret]")
    await site.drain()

    rows = redis.client.lrange("pg:ledger:acme/person:ada", 0, -1)
    assert rows
    everything = repr([reply, model.requests, rows])
    assert TOKEN not in everything
    assert base64.b64encode(TOKEN.encode()).decode()[:20] not in everything


async def test_a_plain_setting_is_not_masked_in_chat_but_a_bare_token_is(site):
    site.tenant["grants"] = {"deploy": {"env": {"NODE_ENV": "production"}}}
    docs = {"url": site.url, "headers": {"Authorization": f"Bearer {TOKEN}"}}
    site.tables["tenants"]["globex"] = {"mcp": {"docs": docs}}
    await site.start()

    assert await site.ask(ADA, f"production {TOKEN}") == "echo: production [masked-secret]"


async def test_the_mask_is_never_written_in_a_secrets_place(site):
    await site.start()

    reply = await site.ask(ADA, do("write", path=".env", content="KEY=[masked-secret]"))

    assert "would destroy the real value" in reply
    assert not (workspace(site) / ".env").exists()


async def test_a_grant_opens_its_host_for_its_roles_and_for_that_call_only(sandbox, site):
    async def serve(request):
        return web.Response(text="3 open pull requests")

    async with RawTestServer(serve) as api:
        host = f"127.0.0.1:{api.port}"
        site.tenant["grants"] = {"api": {"hosts": [host], "auto": ["curl -sS"]}}
        await site.start()
        fetch = f"curl -sS http://{host}/"

        assert "3 open" in await site.ask(ADA, bash(fetch, grant="api"))
        assert "Exit code 7" in await site.ask(ADA, bash(fetch))
        assert "not open to this user" in await site.ask(MEMBER, bash(fetch, grant="api"))
        assert "Approval needed" in await site.ask(ADA, bash(f"{fetch}; id", grant="api"))


async def test_an_actor_that_lists_grants_has_exactly_those(sandbox, site, model):
    site.tenant["grants"] = {
        "listed": {"auto": ["true"]},
        "members": {"auto": ["true"], "roles": ["member"]},
    }
    gateway = await site.start()
    gateway.entries["errand"] = lambda turn: respond(turn, [Message(role="user", content="Go")])
    model.will(*(call("bash", command="true", grant=name) for name in ("listed", "members")))
    actor = Actor(person="", role="member", grants=("listed",))

    errand = Entry(kind="errand", tenant="acme", session="errand:1", actor=actor)
    await gateway.store.commit(Change().post(errand))
    await site.drain()

    assert "(no output)" in transcript(model.requests[-1])
    assert "The grant 'members' is not open" in transcript(model.requests[-1])


async def test_with_no_sandbox_every_command_asks_whatever_the_model_claims(site, telegram):
    site.tenant |= {"sandbox": "none", "tools": {"auto": ["*"]}}
    await site.start()

    assert "on the host" in await site.ask(ADA, bash("touch ran", resumed={"approved": True}))
    await site.ask(ADA, "/deny")
    await site.ask(ADA, bash("echo on-$((1+1))"))
    await telegram.press(telegram.user(ADA), "Approve")

    await heard(telegram, telegram.user(ADA), "on-2")
    assert not (workspace(site) / "ran").exists()


async def test_where_the_sandbox_does_not_work_the_shell_is_off(site, model, monkeypatch):
    monkeypatch.setattr(Sandbox, "problem", lambda self: "No user namespaces.")
    gateway = await site.start()

    assert "no tool named 'bash'" in await site.ask(ADA, bash("true"))
    assert "No user namespaces." in Tools.warnings(gateway.config)


async def test_a_sub_agent_has_its_own_instructions_and_fewer_tools(site, model):
    site.tenant["agents"] = {"reader": {"instructions": "Only read.", "tools": ["read"]}}
    gateway = await site.start()
    order = do("write", path="note", content="x")

    assert "no tool named 'write'" in await site.ask(
        ADA, do("task", agent_name="reader", prompt=order)
    )
    assert offered(model.requests[1]) == {"read"}
    assert transcript(model.requests[1]).startswith("Only read.")
    child, parent = sorted(await gateway.store.reports.sessions("acme"), reverse=True)
    assert child.startswith(f"{parent}~")


async def test_a_sub_agents_call_passes_the_same_gate(site, telegram):
    site.tenant["tools"] = {"ask": "write"}
    await site.start()
    order = do("write", path="note", content="from below")

    request = await site.ask(ADA, do("task", agent_name="assistant", prompt=order))
    assert "wants to use write" in request
    await telegram.press(telegram.user(ADA), "Approve")

    await heard(telegram, telegram.user(ADA), "Wrote 10 bytes")


async def test_long_output_is_capped_with_the_rest_in_a_file(sandbox, site, model):
    await site.start()
    model.will(call("bash", command="seq 100000"), "Done.")

    await site.ask(ADA, "Count")

    assert "The full output is in .output/" in transcript(model.requests[-1])
    assert len(transcript(model.requests[-1])) < 60_000


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"tools": {"fetch_hosts": ["https://example.com"]}}, "is not a host"),
        ({"tools": {"ask": ["Write"]}}, 'no tool matches "Write". Did you mean "write"'),
        ({"tools": {"off": ["shell"]}}, 'no tool matches "shell"'),
        ({"lints": ["no_planing_only_finish"]}, 'Did you mean "no_planning_only_finish"'),
        ({"lints": ["nowhere.at_all:lint"]}, "cannot be imported"),
        ({"mcp_file": "missing.json"}, "missing.json cannot be read"),
        ({"mcp": {"docs": {}}}, "either a command or a url"),
    ],
)
async def test_a_bad_key_is_named_with_its_cause(site, keys, fault):
    site.tenant |= keys

    with pytest.raises(BadConfig, match=fault):
        config_at(site.write())


async def test_check_names_what_cannot_work_as_meant(site):
    site.tenant |= {"tools": {"auto": ["bash", "mcp_*"]}, "mcp": {"docs": {"command": "no-such"}}}

    config = load_config(site.write())
    warnings = "\n".join([*Tools.warnings(config), *McpServers.warnings(config)])

    assert 'tools.auto has "bash"' in warnings
    assert '"mcp_*"' not in warnings
    assert "mcp.docs runs no-such, which was not found" in warnings


@pytest.mark.parametrize("mode", ["bubblewrap", "none"])
async def test_a_typical_config_with_every_default_left_on(sandbox, site, telegram, mode):
    site.model.attend_to(LEARNING, CONSTRAINTS)
    (program := site.folder / "gh" / "bin" / "gh").parent.mkdir(parents=True)
    program.write_text('#!/bin/sh\necho "$* as $GH_TOKEN"')
    program.chmod(0o755)
    github = {
        "hosts": ["api.github.test"],
        "env": {"GH_TOKEN": TOKEN},
        "mounts": [str(site.folder / "gh")],
        "roles": ["owner", "member"],
        "auto": ["gh pr list"],
    }
    rules = {"ask": ["write"], "auto": ["mcp_docs_*"], "fetch_hosts": ["*"]}
    site.tenant |= {"tools": rules, "grants": {"github": github}, "sandbox": mode}
    await site.start()
    member = telegram.user(MEMBER)

    async def approved(order, result):
        request = await site.ask(MEMBER, order)
        await telegram.say(telegram.user(ADA), f"/approve {id_in(request)}")
        await heard(telegram, member, result)

    listing = bash("gh pr list", grant="github")
    if mode == "none":
        await approved(listing, "pr list as [masked-secret]")
    else:
        assert "pr list as [masked-secret]" in await site.ask(MEMBER, listing)
    await approved(do("write", path="pr", content="12"), "Wrote 2 bytes")
    await approved(bash("gh pr merge $(cat pr)", grant="github"), "pr merge 12 as [masked-secret]")
