import shutil

from tests.fakes.model import call
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.fakes.whatsapp import FakeWhatsApp
from tests.fakes.zoom import FakeZoom
from tests.gateway.features.site.visiting import add_site
from tests.redis_server import RedisServer
from tests.site import ADA, free_port
from tests.waiting import until


async def test_a_sound_installation_passes(site, pulsegate):
    site.use_private_redis()
    site.model.answer_with(lambda body: call("memory_recall", query="tangerine"))
    site.write()

    result = await pulsegate("doctor")

    assert result.exit_code == 0, result.output
    for subject in ("config", "redis", "model default", "acme/telegram", "clock"):
        assert f"ok      {subject}: " in result.output


async def test_a_running_daemons_poll_and_webhooks_are_left_alone(site, telegram, doctor):
    async with (
        FakeTelegram(mode="webhook", bot_id=77) as hooked,
        FakeSlack(socket=True) as slack,
        FakeWhatsApp() as whatsapp,
        FakeZoom() as zoom,
    ):
        site.add_channel(hooked, tenant="globex")
        for platform in (slack, whatsapp, zoom):
            site.add_channel(platform)
        site.tenant["channels"]["telegram"]["timeout"] = 100
        await site.start()
        await site.ask(ADA, "Now you know our account.", on=zoom)
        await until(lambda: hooked.hook and slack.connections and telegram.polls == 2)

        said = await doctor()

        bots = [text for subject, text in said.items() if "/" in subject]
        assert [text[:2] for text in [*bots, said["webhook address"]]] == ["ok"] * 6, said
        assert (telegram.polls, len(hooked.called("setWebhook")), slack.connections) == (2, 1, 1)
        await site.stop()


async def test_each_failure_comes_with_its_fix_and_no_secret(site, telegram, doctor, monkeypatch):
    site.tables["models"]["default"]["api_key"] = "a-wrong-key-12345"
    telegram.revoked = True
    monkeypatch.setattr(
        shutil, "disk_usage", lambda _, real=shutil.disk_usage: real("/")._replace(free=5)
    )

    said = await doctor()

    assert "Copy api_key again" in said["model default"]
    assert "@BotFather" in said["acme/telegram"]
    assert "Free some space" in said["disk"]
    assert "a-wrong-key-12345" not in str(said)


async def test_a_public_address_that_leads_nowhere_fails(bare_site, doctor):
    async with FakeZoom() as zoom:
        bare_site.add_channel(zoom)
        bare_site.settings["public_url"] = f"http://127.0.0.1:{free_port()}"
        await bare_site.start()

        assert "forward it to 127.0.0.1" in (await doctor())["webhook address"]


async def test_a_redis_that_would_lose_messages_fails_even_with_config_disabled(site, doctor):
    with RedisServer(
        "--maxmemory-policy", "allkeys-lru", "--rename-command", "CONFIG", ""
    ) as server:
        site.settings["redis_url"] = server.url

        said = (await doctor())["redis"]

    assert "maxmemory-policy noeviction" in said
    assert "appendonly yes" in said


async def test_a_clock_that_differs_from_redis_fails(site, doctor, clock):
    clock.advance(600)

    assert "600 s ahead of Redis's" in (await doctor())["clock"]


async def test_an_absent_redis_hides_no_other_finding(site, doctor):
    site.settings["redis_url"] = f"redis://127.0.0.1:{free_port()}"

    said = await doctor()

    assert "correct gateway.redis_url" in said["redis"]
    assert said["acme/telegram"].startswith("ok")


async def test_a_broken_config_is_a_finding(site, doctor):
    site.tenant["modle"] = "default"

    assert 'Did you mean "model"?' in (await doctor())["config"]


async def test_a_twilio_trial_account_is_noticed(bare_site, doctor):
    async with FakeWhatsApp() as whatsapp:
        bare_site.add_channel(whatsapp)
        assert (await doctor())["acme/whatsapp"].startswith("ok")
        whatsapp.account_type = "Trial"

        assert "so it cannot reply. Upgrade the account" in (await doctor())["acme/whatsapp"]


async def test_a_websites_chat_is_tried_for_whether_a_visitor_can_name_their_address(site, doctor):
    add_site(site)
    await site.start()
    assert "for a visitor from 127.0.0.1" in (await doctor())["acme/site"]

    site.settings["proxies"] = 1  # As with a proxy that passes the header on, and adds nothing.
    await site.reload()
    assert "failed: A visitor can pass for any address" in (await doctor())["acme/site"]
