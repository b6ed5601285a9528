import asyncio
import signal
import socket

import pytest
import tomli_w

from gateway.app.reload import Reloader
from gateway.config.load import BadConfig, load_config
from gateway.core.intake.acts import MOMENT_SECONDS
from tests.admin import CONSOLE, fetch
from tests.fakes.telegram import FakeTelegram
from tests.site import ADA, MEMBER, SHORT_LEASE
from tests.waiting import until


@pytest.fixture
async def other(site):
    async with FakeTelegram(bot_id=77) as fake:
        yield fake
        await site.stop()


@pytest.fixture
async def start(site):
    """Starts the daemon with its files watched, and with Ada as the operator."""
    tasks = []

    async def begin():
        site.settings["operator"] = {"tenant": "acme", "to": "ada"}
        reloader = Reloader(await site.start())
        tasks.append(asyncio.create_task(reloader.run()))
        return reloader

    yield begin
    for task in tasks:
        task.cancel()


def tenant_file(site, name, platform, **keys):
    site.settings["tenants_dir"] = "tenants"
    (site.folder / "tenants").mkdir(exist_ok=True)
    bot = platform.settings | {"allow": [platform.user(MEMBER)]}
    path = site.folder / "tenants" / f"{name}.toml"
    path.write_text(tomli_w.dumps(keys | {"channels": {"telegram": bot}}))
    return path


async def notice(telegram, words):
    found = await until(lambda: [r for r in telegram.replies(telegram.user(ADA)) if words in r])
    return found[0]


async def test_an_edit_saved_by_renaming_is_taken_up_and_the_bot_keeps_its_poll(
    site, start, telegram, model
):
    await start()
    site.tenant["instructions"] = "Speak like a pirate."
    (new := site.folder / ".saving").write_text(tomli_w.dumps(site.tables))

    new.replace(site.path)

    await until(lambda: "pirate" in site.gateway.config.tenants["acme"].instructions)
    await site.ask(MEMBER, "Hello")
    assert "pirate" in str(model.requests[-1])
    assert len(telegram.called("getMe")) == 1


async def test_an_unknown_key_is_named_and_every_bot_stays_up(site, start, telegram):
    await start()
    site.tenant["instrutions"] = "Speak like a pirate."

    site.write()

    told = await notice(telegram, "last good config")
    assert 'tenants.acme.instrutions: is not a known key. Did you mean "instructions"?' in told
    assert await site.ask(MEMBER, "Still there?") == "echo: Still there?"


async def test_a_secret_file_that_arrives_after_the_edit_completes_it(site, start, telegram, model):
    await start()
    site.tables["models"]["default"]["api_key"] = {"file": "key"}
    site.write()
    await notice(telegram, "cannot read")

    model.api_key = "a-rotated-key"
    (site.folder / "key").write_text("a-rotated-key\n")

    await until(lambda: site.gateway.config.models["default"].key == "a-rotated-key")
    assert await site.ask(MEMBER, "Hello") == "echo: Hello"
    assert "a-rotated-key" not in site.gateway.masker.mask("It is a-rotated-key")


async def test_a_setting_that_needs_a_restart_is_kept_and_named(site, start, telegram):
    reloader = await start()
    site.settings |= {"data_dir": "elsewhere", "mailbox_depth": 7}
    site.write()

    reloader.asked.set()

    assert "gateway.data_dir" in await notice(telegram, "only at a restart")
    settings = site.gateway.config.gateway
    assert (settings.data_dir, settings.mailbox_depth) == (site.data_dir, 7)


async def test_a_new_public_address_is_registered_with_the_platform(bare_site):
    async with FakeTelegram(mode="webhook") as telegram:
        bare_site.add_channel(telegram)
        reloader = Reloader(await bare_site.start())
        bare_site.settings["public_url"] = f"{bare_site.url}/moved"
        bare_site.write()

        await reloader.reload()

        await until(lambda: "/moved/hooks/" in telegram.hook.get("url", ""))
        await bare_site.stop()


async def test_a_file_dropped_in_the_folder_adds_a_tenant(site, start, other):
    tenant_file(site, "globex", other).unlink()
    await start()

    tenant_file(site, "globex", other)

    assert await site.ask(MEMBER, "Hello", on=other) == "echo: Hello"


async def test_a_removed_tenants_messages_all_get_a_reply_before_its_bot_closes(
    site, start, other, model
):
    path = tenant_file(site, "globex", other)
    reloader, member = await start(), other.user(MEMBER)
    model.hold()
    await other.say(member, "First")
    await until(lambda: model.requests)
    await asyncio.sleep(MOMENT_SECONDS)
    await other.say(member, "Second")
    await until(lambda: len(other.called("getUpdates")) > 2 and not other.pending)

    path.unlink()
    await reloader.reload()
    model.release()

    await until(lambda: "globex" not in site.gateway.config.tenants)
    assert other.replies(member) == [
        "echo: First",
        site.gateway.config.tenants["acme"].say("switched_off"),
    ]
    assert site.gateway.bots.get("globex", "telegram") is None


async def test_the_operator_hears_who_was_waiting_for_a_tenant_removed_during_a_stop(
    site, other, model, telegram
):
    site.settings |= {"operator": {"tenant": "acme", "to": "ada"}, "drain": "1s"}
    path = tenant_file(site, "globex", other)
    await site.start()
    model.hold()
    await other.say(other.user(MEMBER), "First")
    await until(lambda: model.requests)
    await site.stop()

    path.unlink()
    await site.start()

    told = f"telegram:{other.user(MEMBER)} was waiting for an answer from globex's telegram bot"
    await until(lambda: told in str(telegram.replies(telegram.user(ADA))))


async def test_a_removed_tenants_tokens_end_at_once_though_its_bot_is_still_leaving(site, other):
    path = tenant_file(site, "globex", other, console_token=CONSOLE)
    reloader, models = Reloader(await site.start()), f"{site.admin_url}/v1/models"
    assert (await fetch(models, CONSOLE))[0] == 200

    path.unlink()
    await reloader.reload()

    assert site.gateway.bots.get("globex", "telegram")
    assert (await fetch(models, CONSOLE))[0] == 401


async def test_a_tenant_that_is_put_back_while_it_leaves_hears_again(site, other):
    path = tenant_file(site, "globex", other)
    reloader = Reloader(await site.start())
    path.unlink()
    await reloader.reload()

    tenant_file(site, "globex", other)
    await reloader.reload()

    assert await site.ask(MEMBER, "Hello", on=other) == "echo: Hello"


async def test_a_broken_tenant_keeps_its_last_config_while_others_change(
    site, start, telegram, other
):
    tenant_file(site, "globex", other)
    await start()

    tenant_file(site, "globex", other, model="missing")
    site.tenant["instructions"] = "Speak like a pirate."
    site.write()

    assert "there is no [models.missing]" in await notice(telegram, "globex keeps its last good")
    assert "pirate" in site.gateway.config.tenants["acme"].instructions
    assert await site.ask(MEMBER, "Hello", on=other) == "echo: Hello"


async def test_a_reload_refuses_a_misspelt_tool_in_a_tenants_file(site, start, telegram, other):
    tenant_file(site, "globex", other, tools={"off": ["bash"]})
    await start()

    tenant_file(site, "globex", other, tools={"off": ["bsh"]})

    assert 'no tool matches "bsh"' in await notice(telegram, "globex keeps its last good")
    assert site.gateway.config.tenants["globex"].tools.off == ("bash",)


async def test_a_key_retired_by_an_upgrade_stops_one_tenant_and_loses_none_of_its_messages(
    site, start, telegram, other, model, pulsegate
):
    site.settings |= {"drain": "1s", "lease": SHORT_LEASE}
    tenant_file(site, "globex", other)
    await site.start()
    model.hold()
    await other.say(other.user(MEMBER), "Asked before the upgrade")
    await until(lambda: model.requests)
    await site.stop()
    model.release()
    tenant_file(site, "globex", other, retired_key=True)

    await start()

    assert "retired_key: is not a known key" in await notice(telegram, "globex is stopped")
    assert await site.ask(MEMBER, "Hello") == "echo: Hello"
    checked = await pulsegate("check")
    assert (checked.exit_code, "globex.toml" in checked.output) == (1, True)
    tenant_file(site, "globex", other)
    await until(lambda: other.replies(other.user(MEMBER)) == ["echo: Asked before the upgrade"])


async def test_a_copied_file_cannot_take_a_running_tenants_bot(site, other):
    tenant_file(site, "globex", other)
    reloader = Reloader(await site.start())

    tenant_file(site, "copy", other)
    await reloader.reload()

    assert set(site.gateway.config.tenants) == {"acme", "globex"}
    assert "is the same bot as tenants.globex" in site.gateway.config.broken["copy"]


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        ("globex.toml", "", "Write one tenant's keys"),
        ("globex.toml", "[tenants.globex]\nmodel = 'default'", "with no [tenants.…]"),
        ("globex.toml", "model = default", "line 1"),
        ("globex.toml", "instructions = '${UNSET_NAME}'", "UNSET_NAME is not set"),
        ("globex.toml", "mcp_file = '~no-such-user/x'", "~no-such-user/x"),
        ("globex copy.toml", "model = 'default'", "a name may have only"),
        ("acme.toml", "model = 'default'", 'a tenant "acme" already'),
    ],
)
async def test_a_bad_tenant_file_is_explained_and_confined(site, other, name, text, fault):
    folder = tenant_file(site, "fine", other).parent
    (folder / name).write_text(text)
    (folder / ".#fine.toml").write_text("an editor's lock")

    config = load_config(site.write())

    assert set(config.tenants) == {"acme", "fine"}
    assert [fault in each and name in each for each in config.broken.values()] == [True]
    assert {site.path, folder, folder / "fine.toml"} <= set(config.files)


async def test_with_every_tenant_broken_there_is_nothing_to_start(site, other):
    tenant_file(site, "globex", other, retired_key=True)
    del site.tables["tenants"]

    with pytest.raises(BadConfig, match="retired_key"):
        load_config(site.write())


async def test_systemd_hears_of_readiness_the_watchdog_a_reload_and_the_stop(site):
    notices = []

    def heard(line):
        while True:
            try:
                notices.extend(systemd.recv(4096).decode().split())
            except BlockingIOError:
                return line in notices

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.setblocking(False)
        address = "@" + systemd.getsockname()[1:].decode()
        daemon = await site.spawn(env={"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "2000000"})
        await until(lambda: heard("READY=1") and notices.count("WATCHDOG=1") > 1)
        assert await site.get("/healthz") == 200

        daemon.process.send_signal(signal.SIGHUP)
        await until(lambda: heard("RELOADING=1") and notices.count("READY=1") == 2)

        assert await site.ask(ADA, "Hello") == "echo: Hello"
        heard("")
        assert await daemon.terminate() == 0
        assert heard("STOPPING=1")
