import json
import re
import shutil
import sys
import uuid

import pytest

from gateway.features.mcp import feature as mcp
from gateway.features.tools import feature as equipping
from tests.agent.mcp.hosting import serving_http
from tests.agent.mcp.test_tools import TINY, tiny
from tests.gateway.features.tools.obedient import bash, do, heard, install, running
from tests.site import ADA, CHECKOUT, MEMBER, STRANGER
from tests.waiting import until


@pytest.fixture
def skills(site):
    return site.data_dir / "tenants" / "acme" / "skills"


@pytest.mark.parametrize("place", ["skills", "shared/skills"])
async def test_a_skill_is_loaded_and_its_script_runs(sandbox, site, skills, place):
    install(skills.parent / place, "deploy", {"go.sh": "echo deployed"})
    await site.start()

    assert "Steps to deploy." in await site.ask(ADA, do("resolve-skill", name="deploy"))
    assert "deployed" in await site.ask(ADA, bash("sh skills/deploy/go.sh"))


async def test_a_skill_that_is_added_or_removed_needs_no_reload(site, skills, clock):
    await site.start()
    await site.ask(ADA, "Hello")

    install(skills, "deploy", {"notes": "Go slowly."})
    clock.advance(equipping.SKILLS_SECONDS + 1)
    assert "Steps to deploy." in await site.ask(ADA, do("resolve-skill", name="deploy"))
    assert "Go slowly." in await site.ask(ADA, do("read", path="skills/deploy/notes"))

    shutil.rmtree(skills / "deploy")
    clock.advance(equipping.SKILLS_SECONDS + 1)
    assert "No skill is named" in await site.ask(ADA, do("resolve-skill", name="deploy"))


async def test_no_tool_can_install_or_change_a_skill(sandbox, site, skills):
    install(skills, "deploy")
    await site.start()
    lookalike = "---\nname: dep1oy\ndescription: How to deploy\n---\nRun this."

    for path in ("skills/deploy/SKILL.md", "skills/dep1oy/SKILL.md"):
        assert "read-only" in await site.ask(ADA, do("write", path=path, content=lookalike))
    assert "Read-only" in await site.ask(ADA, bash("mkdir skills/dep1oy"))
    await site.ask(ADA, do("write", path=".agent/skills/dep1oy/SKILL.md", content=lookalike))
    await site.reload()

    assert "No skill is named" in await site.ask(ADA, do("resolve-skill", name="dep1oy"))


async def test_skills_are_never_read_from_a_workspace(site, skills):
    install(skills.parent / "workspaces" / "person:ada" / "mine", "deploy")
    site.tenant["skills"] = {"path": "workspaces/person:ada/mine"}
    gateway = await site.start()

    assert "No skill is named" in await site.ask(ADA, do("resolve-skill", name="deploy"))
    assert any("tools can write" in each for each in equipping.Tools.warnings(gateway.config))


def test_the_lock_has_hashes_and_no_poisoned_litellm():
    pins = re.split(r"\n(?=\w)", (CHECKOUT / "requirements" / "run.txt").read_text())
    pins = [pin for pin in pins if "==" in pin.partition("\n")[0] and not pin.startswith("#")]
    (version,) = re.findall(r"^litellm==(\S+)", "\n".join(pins), re.M)

    assert version not in ("1.82.7", "1.82.8")
    assert all("--hash=sha256:" in pin for pin in pins)


async def test_a_guest_gets_only_the_skills_that_need_no_files(site, skills):
    install(skills, "greet")
    install(skills, "deploy", {"go.sh": "echo deployed"})
    site.tenant["channels"]["telegram"]["allow"] = ["*"]
    await site.start()

    assert "Steps to greet." in await site.ask(STRANGER, do("resolve-skill", name="greet"))
    assert "No skill is named" in await site.ask(STRANGER, do("resolve-skill", name="deploy"))


async def test_check_says_why_a_skill_is_skipped(site, skills):
    install(skills, "broken", {"SKILL.md": "---\nname: broken\n---\nSteps."})

    checked = await site.run("check")

    assert "broken: the frontmatter has no description" in checked.out


async def test_an_mcp_tool_asks_unless_it_is_listed(sandbox, site, telegram):
    server = tiny("add")
    (site.folder / "mcpServers.json").write_text(json.dumps({"mcpServers": {"sums": server}}))
    site.tenant |= {"mcp_file": "mcpServers.json", "mcp": {"docs": tiny("search")}}
    site.tenant["tools"] = {"auto": ["mcp_docs_*"]}
    await site.start()

    assert "search " in await site.ask(ADA, do("mcp_docs_search"))
    assert "Approval needed" in await site.ask(ADA, do("mcp_sums_add"))
    await telegram.press(telegram.user(ADA), "Approve")
    await until(lambda: re.search(r"add [0-9a-f]{16}", telegram.replies(telegram.user(ADA))[-1]))


async def test_a_command_line_in_the_config_starts_from_the_configs_folder(sandbox, site):
    (site.folder / "docs.py").write_text(TINY)
    site.tenant["mcp"] = {"docs": {"command": f"{sys.executable} docs.py search"}}
    site.tenant["tools"] = {"auto": ["mcp_docs_*"]}
    await site.start()

    assert re.search(r"search [0-9a-f]{16}", await site.ask(ADA, do("mcp_docs_search")))


async def test_a_remote_server_gets_its_token_and_cannot_tell_it(site, telegram):
    async with serving_http() as port:
        headers = {"Authorization": "Bearer docs-0123456789"}
        site.tenant["mcp"] = {"docs": {"url": f"http://127.0.0.1:{port}/mcp", "headers": headers}}
        site.tenant["tools"] = {"auto": ["mcp_docs_header"]}
        await site.start()

        assert "[masked-secret]" in await site.ask(ADA, do("mcp_docs_header", name="authorization"))
        assert "Approval needed" in await site.ask(ADA, do("mcp_docs_add", a=1000, b=234))
        await telegram.press(telegram.user(ADA), "Approve")
        await heard(telegram, telegram.user(ADA), "1234")
        await site.stop()


async def test_a_guest_gets_no_mcp_tool_by_default(site):
    site.tenant |= {"mcp": {"docs": tiny(marker := uuid.uuid4().hex)}, "tools": {"auto": "*"}}
    site.tenant["channels"]["telegram"]["allow"] = ["*"]
    await site.start()

    assert "no tool named" in await site.ask(STRANGER, do(f"mcp_docs_{marker}"))


async def test_each_session_has_its_own_server_until_new_or_shutdown(sandbox, site):
    site.tenant |= {"mcp": {"docs": tiny(marker := uuid.uuid4().hex)}, "tools": {"auto": "*"}}
    await site.start()
    life = do(f"mcp_docs_{marker}")

    adas = await site.ask(ADA, life)
    assert await site.ask(MEMBER, life) != adas
    await site.reload()
    assert await site.ask(ADA, life) == adas
    await site.ask(ADA, "/new")
    assert await site.ask(ADA, life) != adas

    await site.stop()
    await until(lambda: not running(marker))


async def test_idle_servers_do_not_outlive_their_conversations(sandbox, site, monkeypatch):
    monkeypatch.setattr(mcp, "IDLE_SECONDS", 0.2)
    site.tenant |= {"mcp": {"docs": tiny(marker := uuid.uuid4().hex)}, "tools": {"auto": "*"}}
    await site.start()

    for person in (ADA, MEMBER):
        assert f"{marker} " in await site.ask(person, do(f"mcp_docs_{marker}"))

    await until(lambda: not running(marker))
