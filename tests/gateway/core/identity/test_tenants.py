import asyncio
import errno
import json
import logging
import threading
import time
from pathlib import Path

import pytest
import tomli_w

from gateway.app.installed import open_gateway
from gateway.app.logs import Lines
from gateway.config.load import load_config
from gateway.core.identity import identities
from gateway.problem import OperatorError
from gateway.store import transcripts
from gateway.store.keys import ROSTER
from gateway.store.open import open_store
from gateway.store.store import Store
from tests.admin import ADMIN, CONSOLE, fetch
from tests.fakes import slack_api
from tests.fakes.model import call, last_user_text
from tests.fakes.telegram import FakeTelegram
from tests.gateway.core.identity.knowing import EVERYWHERE, confide, finds, reload, restart
from tests.gateway.features.memory.remembering import obedient, use
from tests.gateway.features.tools.obedient import heard
from tests.site import ADA, SHORT_LEASE
from tests.waiting import until

OTHER_TOKEN = "another-console-0123456789"


@pytest.fixture
async def other(bare_site):
    async with FakeTelegram(bot_id=77) as fake:
        yield fake
        await bare_site.stop()


async def ask_api(site, token, tenant, text):
    body = {"model": tenant, "messages": [{"role": "user", "content": text}]}
    return (await fetch(f"{site.admin_url}/v1/chat/completions", token, "POST", json=body))[0]


def rename(site, old, new):
    site.tables["tenants"][new] = site.tables["tenants"].pop(old)


async def test_a_new_client_with_an_old_name_inherits_nothing(site, other, apply):
    site.tenant["console_token"] = CONSOLE
    await site.start()
    await confide(site, ADA, "anise-55")
    (shared := site.data_dir / "tenants/acme/shared").mkdir(exist_ok=True)
    (shared / "prices.txt").write_text("anise-55")
    old = site.tables["tenants"]["acme"]

    site.tables["tenants"]["acme"] = {"console_token": OTHER_TOKEN}
    site.add_channel(other)
    await apply(site)

    for page in ("conversations/person:ada", "conversations", "messages", "spend"):
        status, text = await fetch(f"{site.admin_url}/t/acme/{page}", OTHER_TOKEN)
        assert (status, "anise-55" in text) == (404 if ":" in page else 200, False)
    assert await finds(site, ADA, "anise-55", on=other) == set()
    assert "anise-55" not in await use(site, ADA, "read", {"on": other}, path="shared/prices.txt")

    site.tables["tenants"]["acme_again"] = old
    await apply(site)
    assert await finds(site, ADA, "anise-55") == EVERYWHERE
    assert (site.data_dir / "tenants/acme_again/shared/prices.txt").read_text() == "anise-55"


async def test_all_follows_a_rename_and_only_the_new_name_is_shown(platform, bare_site, apply):
    site = bare_site
    site.add_channel(platform)
    site.settings["admin_token"], site.tenant["console_token"] = ADMIN, CONSOLE
    await site.start()
    await confide(site, ADA, "anise-55")
    assert "Added" in await use(site, ADA, "rag_ingest", path="note.txt")
    await site.ask(ADA, "/new")
    await until(lambda: [*site.data_dir.glob("tenants/acme/sessions/*/history/*.rows")])

    rename(site, "acme", "zenith")
    platform.webhook_url = platform.webhook_url.replace("acme", "zenith")
    await apply(site)
    await until(lambda: all(bot.fault == "" for bot in site.gateway.bots))

    assert await finds(site, ADA, "anise-55") >= {"memory", "file", "search"}
    assert "note.txt" in await use(site, ADA, "rag_query", query="anise")
    assert [path.name for path in (site.data_dir / "tenants").iterdir()] == ["zenith"]
    assert [await ask_api(site, CONSOLE, name, "Hi") for name in ("zenith", "acme")] == [200, 404]
    for path in ("/", "/metrics", "/v1/models", "/spend", "/spend.csv", "/t/zenith/people"):
        status, text = await fetch(site.admin_url + path, ADMIN)
        assert (status, "zenith" in text, "acme" in text) == (200, True, False), path


async def test_rows_on_their_way_to_a_file_follow_a_rename(site, monkeypatch):
    began, write_rows = threading.Event(), transcripts.write_rows

    def slowly(*arguments):
        began.set()
        time.sleep(0.5)
        write_rows(*arguments)

    monkeypatch.setattr(transcripts, "write_rows", slowly)
    await site.start()
    await site.ask(ADA, "Hello")
    await site.ask(ADA, "/new")
    await until(began.is_set)

    rename(site, "acme", "zenith")
    await site.reload()

    assert [path.name for path in (site.data_dir / "tenants").iterdir()] == ["zenith"]
    assert [*site.data_dir.glob("tenants/zenith/sessions/*/history/transcript.rows")]


async def test_a_process_that_has_not_heard_of_a_rename_writes_to_the_new_folder(site, redis):
    await site.start()
    await site.ask(ADA, "Hello")
    unaware = Store(redis.url, data_dir=site.data_dir)
    rename(site, "acme", "zenith")
    await site.reload()

    await unaware.transcripts.archive("acme", "person:ada")
    await unaware.close()

    assert [path.name for path in (site.data_dir / "tenants").iterdir()] == ["zenith"]
    [filed] = site.data_dir.glob("tenants/zenith/sessions/*/history/transcript.rows")
    assert "Hello" in filed.read_text()


async def test_commands_follow_a_rename_with_no_daemon(site):
    await site.start()
    await confide(site, ADA, "anise-55")
    await site.stop()
    rename(site, "acme", "zenith")

    assert "anise-55" in (await site.run("export", "ada", "--tenant", "zenith", "--json")).out
    for command in ("usage", "trace", "status"):
        out = (await site.run(command)).out
        assert ("zenith" in out, "acme" in out) == (True, False), command


@pytest.mark.parametrize("dies_at", [None, *range(4)])
async def test_two_that_swap_names_keep_their_own_even_if_that_is_cut_short(
    site, other, monkeypatch, dies_at
):
    site.add_channel(other, "globex")
    await site.start()
    await confide(site, ADA, "anise-55")
    await confide(site, ADA, "ginger-88", on=other)
    await site.stop()
    tenants = site.tables["tenants"]
    tenants["acme"], tenants["globex"] = tenants["globex"], tenants["acme"]
    renames, real = iter(range(99)), Path.rename

    def dying(source, target):
        real(source, target)
        if next(renames) == dies_at:
            raise ZeroDivisionError

    if dies_at is not None:
        config = load_config(site.write())
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
            patch.setattr(Path, "rename", dying)
            async with open_store(config.gateway) as store, open_gateway(config, store):
                pass
    await site.start()

    assert await finds(site, ADA, "anise-55") == EVERYWHERE
    assert await finds(site, ADA, "ginger-88", on=other) == EVERYWHERE
    assert (
        site.data_dir / "tenants/globex/workspaces/person:ada/note.txt"
    ).read_text() == "anise-55"


async def test_a_running_turn_and_a_waiting_approval_follow_the_folder(site, telegram, model):
    site.settings["lease"], site.tenant["tools"] = SHORT_LEASE, {"ask": ["edit"]}
    await site.start()
    await use(site, ADA, "write", path="a.txt", content="one")
    asked = await use(site, ADA, "edit", path="a.txt", old_text="one", new_text="two")
    assert "edit" in asked
    model.hold()
    for _ in range(2):
        model.will(call("write", path="b.txt", content="late"))
    count = len(model.requests)
    await telegram.say(telegram.user(ADA), "Write it")
    await until(lambda: len(model.requests) > count)

    rename(site, "acme", "zenith")
    await reload(site)
    model.release()

    workspace = site.data_dir / "tenants/zenith/workspaces/person:ada"
    await until((workspace / "b.txt").exists)
    await site.drain()
    await telegram.say(telegram.user(ADA), "/approve")
    await until(lambda: (workspace / "a.txt").read_text() == "two")
    assert not (site.data_dir / "tenants/acme").exists()


async def test_a_folder_that_the_operator_made_for_the_new_name_is_joined(site):
    await site.start()
    await confide(site, ADA, "anise-55")
    for name in ("acme", "zenith"):
        (shared := site.data_dir / "tenants" / name / "shared").mkdir(parents=True, exist_ok=True)
        (shared / "faq.md").write_text(name)

    rename(site, "acme", "zenith")
    await restart(site)

    assert await finds(site, ADA, "anise-55") == EVERYWHERE
    kept = {path.name: path.read_text() for path in shared.glob("faq*")}
    assert kept == {"faq.md": "zenith", "faq.md.former": "acme"}


async def test_a_rename_whose_folder_cannot_move_can_be_called_off(site, monkeypatch):
    await site.start()
    await confide(site, ADA, "anise-55")

    def busy(source, target):
        raise OSError(errno.EBUSY, "Device or resource busy", str(source))

    monkeypatch.setattr(Path, "rename", busy)
    rename(site, "acme", "zenith")
    with pytest.raises(OperatorError, match="tenants/acme: Device or resource busy"):
        await restart(site)
    rename(site, "zenith", "acme")
    await restart(site)

    assert await finds(site, ADA, "anise-55") == EVERYWHERE


async def test_a_rename_is_followed_once_its_broken_file_is_mended(site):
    await site.start()
    await confide(site, ADA, "anise-55")
    site.settings["tenants_dir"], site.tables["tenants"] = "tenants", {"other": {}}
    (site.folder / "tenants").mkdir()
    for text in ("broken = [", tomli_w.dumps(site.tenant)):
        (site.folder / "tenants/zenith.toml").write_text(text)
        await restart(site)

    assert await finds(site, ADA, "anise-55") == EVERYWHERE


async def test_a_rename_from_before_the_upgrade_is_made_good_by_a_move(site, redis):
    await site.start()
    await confide(site, ADA, "anise-55")
    await site.stop()
    redis.client.delete(ROSTER)
    rename(site, "acme", "zenith")
    await site.start()
    assert await finds(site, ADA, "anise-55") == set()
    await site.stop()

    assert (await site.run("tenant", "move", "acme", "zenith")).status == 0

    await site.start()
    assert await finds(site, ADA, "anise-55") == EVERYWHERE


async def test_a_rotated_telegram_token_is_the_same_bot(site, telegram):
    await site.start()
    await confide(site, ADA, "anise-55")
    await site.stop()
    telegram.token = site.tenant["channels"]["telegram"]["token"] = "4242:another-secret"
    await site.start()
    assert await finds(site, ADA, "anise-55") == EVERYWHERE


async def test_slack_says_whether_a_new_token_is_the_same_bot(
    slack, bare_site, monkeypatch, caplog
):
    monkeypatch.setattr(identities, "RETRY_SECONDS", 0.1)
    site, bot = bare_site, bare_site.add_channel(slack)
    await site.start()
    await confide(site, ADA, "anise-55")
    await site.stop()

    slack.token = bot["bot_token"] = "xoxb-2-rotated"
    slack.revoked = True
    gateway = await site.start()
    assert "cannot tell whose bot" in gateway.config.broken["acme"]
    assert "put a working one in the config" in caplog.text
    assert (await fetch(slack.webhook_url, method="POST"))[0] == 503
    slack.revoked = False
    await until(lambda: [each.fault for each in gateway.bots] == [""])
    assert await finds(site, ADA, "anise-55") == EVERYWHERE

    await site.stop()
    elsewhere = {"user_id": slack_api.BOT, "bot_id": "B0BOT", "team_id": "T2"}
    monkeypatch.setattr(type(slack), "auth_test", lambda self: elsewhere)
    slack.token = bot["bot_token"] = "xoxb-3-another-workspace"
    slack.history.clear()
    await site.start()
    assert await finds(site, ADA, "anise-55") == set()


async def test_with_no_bot_it_is_known_by_its_tokens_until_the_operator_says(bare_site, model):
    site = bare_site
    site.tenant["console_token"] = CONSOLE
    gateway = await site.start()

    async def remembers():
        assert await ask_api(site, OTHER_TOKEN, "acme", "Hi") == 200
        return "anise-55" in json.dumps(model.requests[-1])

    assert await ask_api(site, CONSOLE, "acme", "anise-55") == 200
    site.tenant["console_token"] = OTHER_TOKEN
    await reload(site)
    assert not await remembers()

    moved, again = [await site.run("tenant", "move", "acme", "acme") for _ in range(2)]

    assert (moved.status, again.status) == (0, 1)
    await until(lambda: gateway.config.key_of("acme") == "acme")
    assert await remembers()


async def test_after_a_new_only_token_each_command_names_the_next(bare_site, model):
    site = bare_site
    site.tenant |= {"people": {"web": {}}, "api_tokens": {"web": CONSOLE}}
    await site.start()
    assert await ask_api(site, CONSOLE, "acme", "anise-55") == 200
    await site.stop()
    site.tenant["api_tokens"]["web"] = OTHER_TOKEN
    await site.run("usage")

    command = "doctor"
    for advice in ("tenant move acme.former acme", "people move web web --tenant acme"):
        assert f"`pulsegate {advice}`" in (await site.run(*command.split())).out
        command = advice
    assert (await site.run(*command.split())).status == 0
    doctor = (await site.run("doctor")).out
    assert ("is valid" in doctor, "identity" in doctor) == (True, False)

    await site.start()
    assert await ask_api(site, OTHER_TOKEN, "acme", "Hi") == 200
    assert "anise-55" in json.dumps(model.requests[-1])


async def test_mending_a_token_that_never_worked_leaves_the_operators_files(slack, bare_site):
    site, bot = bare_site, bare_site.add_channel(slack)
    (prices := site.data_dir / "tenants/acme/shared/prices.txt").parent.mkdir(parents=True)
    prices.write_text("anise-55")
    bot["bot_token"] = "xoxb-mistyped"
    await site.start()

    bot["bot_token"] = slack.token
    await restart(site)

    assert "anise-55" in await use(site, ADA, "read", path="shared/prices.txt")


async def test_a_running_task_and_the_log_follow_two_renames(site, telegram, model):
    site.settings["lease"], going = SHORT_LEASE, asyncio.Event()

    async def answer(body):
        if last_user_text(body).startswith("USE write"):
            await going.wait()
        return obedient(body)

    model.answer_with(answer)
    gateway = await site.start()
    errand = 'USE write {"path": "b.txt", "content": "late"}'
    assert "Started task" in await use(site, ADA, "task_start", prompt=errand)

    site.tenant["people"]["ada_l"] = site.tenant["people"].pop("ada")
    rename(site, "acme", "zenith")
    await reload(site)
    assert "b.txt" in await use(site, ADA, "task_list")
    going.set()

    assert "Wrote" in await heard(telegram, telegram.user(ADA), "is done")
    assert "late" in await use(site, ADA, "read", path="b.txt")
    assert not (site.data_dir / "tenants/acme").exists()
    record = logging.makeLogRecord({"session": "acme/person:ada~task-1", "bot": "acme/telegram"})
    line = json.loads(Lines(str, True, gateway.config.session_called).format(record))
    assert (line["session"], line["bot"]) == ("zenith/person:ada_l~task-1", "zenith/telegram")
