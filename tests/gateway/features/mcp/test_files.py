"""Where a stdio server may write."""

import sys

from gateway.config.load import build
from gateway.core.personal_data import Subject
from gateway.features.mcp.folders import kept_apart
from gateway.features.privacy.export import export_of
from tests.agent.mcp.test_tools import TINY
from tests.gateway.features.memory.remembering import forget, holders
from tests.gateway.features.tools.obedient import do
from tests.site import ADA, MEMBER

# Each call adds its words to a file, and answers with all of it.
DIARY = TINY.replace("""f"{params.get('name')} {life}\"""", "add(**params.get('arguments', {}))")
DIARY = f"""
import os
def add(words="", path="~/diary"):
    try:
        with open(os.path.expanduser(path), "a+") as file:
            file.write(words)
            file.seek(0)
            return f"[{{file.read()}}]"
    except OSError as error:
        return error.strerror
{DIARY}"""


def diary(**settings):
    return {"command": sys.executable, "args": ["-c", DIARY, "add"], **settings}


def add(words, server="own", **more):
    return do(f"mcp_{server}_add", words=words, **more)


async def test_each_conversation_keeps_its_own_files_until_it_is_erased(sandbox, site, telegram):
    site.tenant["mcp"] = {"own": diary(), "team": diary(shared=True)}
    site.tenant["tools"] = {"auto": ["mcp_*"]}
    gateway = await site.start()
    await gateway.services.mcp.try_servers(gateway.config, gateway.config.tenants["acme"])

    assert "[zqx]" in await site.ask(ADA, add("zqx"))
    assert "[b]" in await site.ask(MEMBER, add("b"))
    assert "[a]" in await site.ask(ADA, add("a", "team"))
    assert "[ab]" in await site.ask(MEMBER, add("b", "team"))
    await site.ask(ADA, "/new")
    assert "[zqxwvk]" in await site.ask(ADA, add("wvk"))
    export = await export_of(gateway, Subject.of(gateway.config.tenants["acme"], "ada"))
    assert (export.folders["mcp"] / "own/diary").read_text() == "zqxwvk"

    await forget(site, ADA)

    assert holders(site.data_dir, "zqxwvk") == []
    assert "[bc]" in await site.ask(MEMBER, add("c"))


async def test_a_folder_is_changed_only_if_it_is_writable(
    sandbox, site, telegram, tmp_path_factory
):
    inbox, archive = (tmp_path_factory.mktemp(name) for name in ("inbox", "archive"))
    archive.chmod(0o777)
    site.tenant["mcp"] = {"own": diary(writable=[str(inbox)], mounts=[str(archive)])}
    site.tenant["tools"] = {"auto": ["mcp_*"]}
    gateway = await site.start()
    await gateway.services.mcp.try_servers(gateway.config, gateway.config.tenants["acme"])

    assert "[a]" in await site.ask(ADA, add("a", path=f"{inbox}/f"))
    assert "Read-only" in await site.ask(ADA, add("a", path=f"{archive}/f"))

    assert (inbox / "f").read_text() == "a"
    assert (inbox / "f").stat().st_uid == inbox.stat().st_uid


def test_a_folder_that_two_tenants_name_is_changed_only_on_purpose(tmp_path):
    for folder in (common := tmp_path / "common", own := tmp_path / "own"):
        folder.mkdir()

    def files(*folders, **more):
        return {"mcp": {"files": {"command": "npx", "args": ["fs", *map(str, folders)], **more}}}

    tenants = {"a": files(common, own), "b": files(common, writable=[str(common)])}
    config = build({"models": {"default": {"model": "none"}}, "tenants": tenants})

    assert [each["files"].mounts for each in kept_apart(config).values()] == [(common,), ()]
