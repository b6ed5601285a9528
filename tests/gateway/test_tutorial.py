"""Each walk-through, with the commands, configs and chats of its page, against the stand-ins."""

import asyncio
import os
import re
import sys
import tomllib

import pytest

from agent.sandbox import Sandbox
from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.model import call
from tests.fakes.slack import FakeSlack
from tests.manual import ROOT, blocks
from tests.site import ADA, MEMBER, STRANGER, Site
from tests.terminal import Terminal
from tests.waiting import until


class Reader(Site):
    """Follows a page in an empty folder. Its config is the page's, with the stand-ins' ids."""

    def open(self, name, platform, placeholders):
        self.page, self.platform = ROOT / "docs" / "tutorial" / name, platform
        self._placeholders = placeholders
        self.stand_in = (
            f'[tenant_defaults.channels.{platform.name}]\napi_base = "{platform.url}"\n\n'
        )

    def write(self):
        """Only `add` writes the config."""

    def block(self, language, start):
        (found,) = [text for text in blocks(self.page, language) if text.startswith(start)]
        for placeholder, value in self._placeholders.items():
            found = found.replace(placeholder, value)
        return found

    def add(self, start):
        before = self.path.read_text() if self.path.exists() else self.stand_in
        self.path.write_text(f"{before}\n{self.block('toml', start)}")

    async def shell(self, commands):
        script = f'set -e; pulsegate() {{ "{sys.executable}" -m gateway "$@"; }}\n{commands}'
        process = await asyncio.create_subprocess_exec(
            *("bash", "-c", script),
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output = (await process.communicate())[0].decode()
        assert process.returncode == 0, output
        return output

    async def type(self, start):
        return await self.shell(self.block("sh", start))

    async def chat(self, start, person, where=None):
        """Send a block's lines as that person, and wait for each of the bot's, or its start."""
        sender = self.platform.user(person)
        for who, text in re.findall(r"^(\w+): (.*)", self.block("text", start), re.M):
            if who == "Bot":
                await self.shown(where or sender, text)
            else:
                await self.platform.say(sender, text)

    async def shown(self, chat, start):
        await until(lambda: any(text.startswith(start) for text in self.platform.replies(chat)), 60)


@pytest.fixture
async def claude():
    async with FakeAnthropic() as fake:
        yield fake


@pytest.fixture
async def socket_slack():
    async with FakeSlack(socket=True) as fake:
        yield fake


@pytest.fixture
async def reader(tmp_path, claude, monkeypatch):
    """List the platform before it, so that the platform outlives the daemon."""
    (folder := tmp_path / "checkout").mkdir()
    reader = Reader(folder, claude)
    monkeypatch.delenv("PULSEGATE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", claude.api_base)
    monkeypatch.setenv("PULSEGATE_LISTEN", reader.settings["listen"])
    monkeypatch.setenv("PULSEGATE_ADMIN_LISTEN", reader.settings["admin_listen"])
    yield reader
    await reader.close()


async def reloaded(daemon, times):
    await until(lambda: daemon.output.count("reloaded") >= times, 60)


async def test_an_assistant_on_telegram(telegram, reader, claude):
    ada = telegram.user(ADA)
    reader.open("telegram-assistant.md", telegram, {"telegram:1000": f"telegram:{ada}"})
    init = reader.block("sh", "pulsegate init").split()[1:]

    async with Terminal() as terminal:
        await terminal.start(reader.folder, *init, f"--set=api_base={telegram.url}")
        await terminal.answer("Model", "")
        await terminal.answer("API key", claude.api_key)
        await terminal.answer("Channel", "")
        await terminal.answer("token", telegram.token)
        await telegram.say(ada, (await terminal.expect(r"chat: (\d{8})"))[1])
        await terminal.answer("Build the workbench", "n")
        await terminal.expect("Next: pulsegate serve")
    screen = re.sub(r"\d{8}", "48213907", terminal.screen)
    assert [line for line in reader.block("console", "").splitlines() if line not in screen] == []
    # The stand-in's people are all called "Person".
    reader.path.write_text(reader.path.read_text().replace("people.person", "people.ada"))
    written = reader.path.read_text().replace(f'api_base = "{telegram.url}"', "")
    assert tomllib.loads(written) == tomllib.loads(reader.block("toml", "[models"))

    daemon = await reader.spawn()
    assert (await reader.ask(STRANGER, "Hello")).startswith("This bot is private")
    reader.add("[tenants.home]")
    await reloaded(daemon, 1)

    claude.will(call("memory_save", content="Is vegetarian"), "Noted.")
    claude.will("How about a mushroom risotto?")
    await reader.chat("You: Remember", ADA)
    asked = str(claude.requests[-1])
    assert "Is vegetarian" in asked
    assert "Remember that" not in asked
    assert "assistant. Answer in a sentence or two." in asked

    claude.will(call("schedule", text="Drain the rice", delay="2s"), "Done.")
    await reader.chat("You: Remind", ADA)
    await reader.chat("Bot: Reminder: Drain", ADA)
    assert "delivered" in await reader.type("pulsegate doctor")


async def test_a_team_on_slack_with_a_heartbeat(socket_slack, reader, claude, monkeypatch):
    if problem := Sandbox().problem():
        pytest.skip(problem)
    slack, ops = socket_slack, socket_slack.room(1)
    ids = {"U0123": slack.user(ADA), "U0456": slack.user(MEMBER), "C0123": ops}
    reader.open("slack-team.md", slack, ids)
    monkeypatch.setenv("ANTHROPIC_API_KEY", claude.api_key)
    monkeypatch.setenv("SLACK_BOT_TOKEN", slack.token)
    monkeypatch.setenv("SLACK_APP_TOKEN", slack.app_token)
    (reader.folder / "deploy").symlink_to(ROOT / "deploy")

    reader.add("[gateway]")
    await reader.shell(reader.block("sh", "pulsegate doctor").removesuffix("pulsegate serve\n"))
    daemon = await reader.spawn()
    claude.will("Hello.")
    assert await reader.ask(MEMBER, "Hello", room=ops) == "Hello."

    await reader.type("mkdir")
    reader.add("[tenants.acme.heartbeats.disk]")
    await reloaded(daemon, 1)
    problem = {"key": "disk", "text": "The disk is 41% full. Clear out old logs."}
    claude.will_call("heartbeat_report", problems=[problem])
    await reader.type("pulsegate heartbeats disk --wake")
    await reader.chat("Bot: The disk", ADA, ops)
    assert re.search(r"The disk is \d+% full", str(claude.requests[-1]))
    assert list(slack.sent[-1].buttons) == ["Acknowledge", "Snooze"]

    # No disk passes 101%, whereas this machine's may well be past the page's limit.
    check = reader.block("toml", "check =").strip().replace("90", "101")
    reader.path.write_text(re.sub(r"check = .*", check, reader.path.read_text()))
    await reloaded(daemon, 2)
    claude.will_call("heartbeat_report", problems=[])
    await reader.type("pulsegate heartbeats disk --wake")
    await reader.chat("Bot: Cleared", ADA, ops)
    assert "alert" in await reader.type("pulsegate heartbeats disk\n")


async def test_a_shop_on_whatsapp(whatsapp, reader, claude, monkeypatch):
    ada, customer = whatsapp.user(ADA), whatsapp.user(STRANGER)
    ids = {"+15550100": ada, "+15550199": whatsapp.number, "https://bots.example.com": reader.url}
    reader.open("whatsapp-shop.md", whatsapp, ids)
    whatsapp.webhook_url = reader.url + re.search(r"/hooks/[\w/]+", reader.page.read_text())[0]
    monkeypatch.setenv("ANTHROPIC_API_KEY", claude.api_key)
    monkeypatch.setenv("TWILIO_ACCOUNT_SID", whatsapp.account_sid)
    monkeypatch.setenv("TWILIO_AUTH_TOKEN", whatsapp.auth_token)

    reader.add("[gateway]")
    await reader.type("mkdir faq")
    await reader.spawn()
    claude.will("Yes, for 30 days, as long as the tin is unopened.")
    await reader.chat("Customer: Do you", STRANGER)
    assert "We take returns for 30 days" in str(claude.requests[-1])

    await reader.ask(ADA, "Hello")
    await reader.chat("Customer: /human", STRANGER)
    await until(lambda: "My order came damaged." in whatsapp.replies(ada)[-1])
    await whatsapp.press(ada, "Take over")
    await reader.chat("You: Sorry", ADA)
    await reader.chat("Bot: ada, a person", STRANGER, customer)
    assert re.search(r"\$0\.\d+", await reader.type("pulsegate usage"))
