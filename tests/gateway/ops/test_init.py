import json
from pathlib import Path

import pytest

from agent.sandbox import Sandbox
from gateway.config.load import load_config
from tests.fakes.discord import FakeDiscord
from tests.fakes.slack import FakeSlack
from tests.fakes.teams import FakeTeams
from tests.fakes.telegram import FakeTelegram
from tests.fakes.whatsapp import FakeWhatsApp
from tests.fakes.zoom import FakeZoom
from tests.site import ADA, STRANGER, free_port
from tests.terminal import Terminal

CONFIG = Path("pulsegate.toml")


def flags(model, platform):
    words = [f"--{key.replace('_', '-')}={value}" for key, value in model.settings().items()]
    words += [f"--set={key}={value}" for key, value in platform.settings.items()]
    return ["init", f"--channel={platform.name}", *words]


@pytest.fixture
async def terminal():
    async with Terminal() as opened:
        yield opened


async def test_a_newcomer_answers_questions_sends_the_code_and_gets_a_reply(
    terminal, bare_site, model, telegram, tmp_path
):
    ada, path = telegram.user(ADA), tmp_path / "new" / "pulsegate.toml"
    path.parent.mkdir()
    fakes = [f"--api-base={model.api_base}", f"--set=api_base={telegram.url}"]
    await terminal.start(path.parent, "init", *fakes)

    await terminal.answer("Model", model.default_model)
    await terminal.answer("API key", "a-mistyped-key")
    await terminal.expect("That did not work")
    await terminal.answer("Model", "")
    await terminal.answer("API key", model.api_key)
    await terminal.answer("Channel", "")
    await terminal.answer("token", f" {telegram.token} ")
    code = (await terminal.expect(r"chat: (\d{8})"))[1]
    await telegram.say(telegram.user(STRANGER), "/start")
    await telegram.say(ada, code)
    await terminal.answer("Build the workbench", "n")
    await terminal.expect("Next: pulsegate serve")

    assert await terminal.process.wait() == 0
    assert telegram.token not in terminal.screen + path.read_text()
    assert len(path.read_text().splitlines()) < 16
    assert load_config(path).tenants["home"].person_by_id == {f"telegram:{ada}": "person"}
    ports = {"PULSEGATE_LISTEN": "127.0.0.1:0", "PULSEGATE_ADMIN_LISTEN": "127.0.0.1:0"}
    await bare_site.spawn(env=ports | {"PULSEGATE_CONFIG": str(path)})
    assert await bare_site.ask(ADA, "Hello", on=telegram) == "echo: Hello"


async def test_the_code_pairs_an_owner_over_a_webhook_too(terminal, model, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    async with FakeWhatsApp() as whatsapp:
        whatsapp.webhook_url = f"http://{address}/hooks/home/whatsapp"
        words = [*flags(model, whatsapp), "--owner-name=ada"]
        await terminal.start(tmp_path, *words, env={"PULSEGATE_LISTEN": address})
        await terminal.answer("Public address", f"http://{address}")

        await whatsapp.say(whatsapp.user(ADA), (await terminal.expect(r"chat: (\d{8})"))[1])

        await terminal.answer("Build the workbench", "n")
        assert await terminal.process.wait() == 0
        assert "You are the owner" in whatsapp.replies(whatsapp.user(ADA))[0]
    assert load_config(tmp_path / CONFIG).tenants["home"].owners == ["ada"]


@pytest.mark.parametrize(
    "fake", [FakeTelegram, FakeSlack, FakeDiscord, FakeWhatsApp, FakeZoom, FakeTeams]
)
async def test_flags_alone_set_up_each_channel_with_its_secrets_in_private_files(
    pulsegate, model, fake
):
    async with fake() as platform:
        owner = platform.user(ADA)
        more = [f"--owner={owner}", "--public-url=https://bots.example.com"]

        result = await pulsegate(*flags(model, platform), *more)

    assert result.output.endswith("Next: pulsegate serve\n"), result.output
    config = load_config(CONFIG)
    assert config.tenants["home"].people["owner"].ids == (f"{platform.name}:{owner}",)
    assert config.masker.mask(CONFIG.read_text()) == CONFIG.read_text()
    assert {path.stat().st_mode & 0o777 for path in config.files} == {0o600}
    assert len(config.files) > 2


async def test_a_website_needs_only_its_origin_and_is_given_its_line(pulsegate):
    channel = ("--channel=site", "--set=origins=https://shop.example.com", "--pair")

    done = await pulsegate("init", "--model=demo", "--tenant=shop", *channel)

    assert '<script src="http://127.0.0.1:8080/site/shop/chat.js" async>' in done.output
    assert "Nobody is let in" not in done.output
    settings = load_config(CONFIG).tenants["shop"].channels["site"]
    assert settings.origins == ("https://shop.example.com",)


async def test_a_secret_given_as_a_variable_stays_one(pulsegate, model, telegram, monkeypatch):
    monkeypatch.setenv("BOT_TOKEN", telegram.token)

    result = await pulsegate(*flags(model, telegram), "--set", "token=${BOT_TOKEN}")

    assert "Nobody is let in yet" in result.output
    assert 'token = "${BOT_TOKEN}"' in CONFIG.read_text()


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ("--api-key=a-wrong-key", "Check the model's api_key"),
        ("--set=token=not-a-token", "as @BotFather gave it"),
        ("--set=tokn=1", 'Did you mean "token"?'),
        ("--owner=@ada", "is not a Telegram id"),
        ("--channel=telegran", 'Did you mean "telegram"?'),
        ("--channel=zoom", "--set client_id=…"),
        ("--tenant=../up", "a name may have only"),
    ],
)
async def test_what_does_not_work_is_explained_and_nothing_is_written(
    pulsegate, model, telegram, tmp_path, wrong, message
):
    result = await pulsegate(*flags(model, telegram), wrong)

    assert (result.exit_code, message in result.output) == (1, True), result.output
    assert list(tmp_path.iterdir()) == []


async def test_a_config_is_replaced_only_on_request_and_a_copy_is_kept(pulsegate):
    CONFIG.write_text("# Years of work")
    words = ["init", "--model=demo", "--channel=none"]

    refused = await pulsegate(*words)
    assert (refused.exit_code, CONFIG.read_text()) == (1, "# Years of work")

    forced = await pulsegate(*words, "--force")
    assert forced.output.endswith("Next: pulsegate chat\n")
    assert Path("pulsegate.toml.bak").read_text() == "# Years of work"
    assert list(load_config(CONFIG).tenants) == ["home"]


@pytest.mark.parametrize("name", ["anthropic/claude-sonnet-4-5", "ollama/my-own-model"])
async def test_a_first_config_and_the_readmes_heartbeat_draw_no_warning(pulsegate, name):
    bot = ["--channel=telegram", "--set=token=123:abc", "--owner=1000"]
    await pulsegate("init", f"--model={name}", "--api-key=key", *bot, "--no-check")
    with Path("pulsegate.toml").open("a") as config:
        config.write('[tenants.home.heartbeat]\nevery = "30m"\nprompt = "Is anything down?"\n')

    checked = await pulsegate("check", "--json")

    assert set(json.loads(checked.output)["warnings"]) <= {Sandbox().problem()}
