"""The daemon against Microsoft's Agents Playground."""

import asyncio
import sys

import psutil
import pytest

from channels import Address, Part
from tests.fakes.teams_playground import CHANNEL, GROUP, PERSONAL, Relay
from tests.gateway.features.tools.obedient import do, obey

pytestmark = pytest.mark.real_server
IS_CUT_OFF = [name for name, link in psutil.net_if_stats().items() if link.isup] == ["lo"]


async def test_chats_threads_approvals_and_alerts(request, bare_site, model, tmp_path):
    if not IS_CUT_OFF:
        # The playground listens on every interface, so this test moves to where there is only one.
        inner = await asyncio.create_subprocess_exec(
            *("bwrap", "--unshare-net", "--unshare-pid", "--die-with-parent"),
            *("--dev-bind", "/", "/", "--proc", "/proc"),
            *(sys.executable, "-m", "pytest", "-q", "-m", "real_server", request.node.nodeid),
        )
        assert await inner.wait() == 0
        return
    model.answer_with(obey)
    bare_site.tenant["tools"] = {"ask": ["write"]}

    async with Relay() as teams, teams.playground(tmp_path) as page:
        bare_site.add_channel(teams)
        gateway = await bare_site.start()

        await page.type(PERSONAL, "Olá, 1 < 2")
        assert (await page.shows("Olá, 1 &lt; 2"))["place"] == PERSONAL

        await page.type(GROUP, "In a group", mention=True)
        assert (await page.shows("In a group"))["place"] == GROUP

        thread = (await page.type(CHANNEL, "A new post", mention=True))["postConversationId"]
        assert (await page.shows("A new post"))["place"] == thread

        await page.type(thread, do("write", path="note", content="hello"), mention=True)
        await page.press(thread, await page.shows("Action.Submit"), "Approve")
        assert (await page.shows("Wrote 5 bytes"))["place"] == thread

        channel = gateway.bots.get("acme", "teams").channel
        for chat in ("29:1", CHANNEL):  # Unlike Teams, it opens no chat by an Entra id.
            to = Address(channel="teams", chat=chat)
            preview = await channel.show_preview(to, Part(text="An unfinished alert"))
            await channel.send_reply(to, Part(text=f"Alert for {chat}", replaces=preview))
            assert (await page.shows(f"Alert for {chat}"))["messageId"] == preview
        await bare_site.close()
