"""A client changes their instructions and their people, and reaches no further."""

from contextlib import AsyncExitStack

import pytest

from gateway.app.daemon import working
from gateway.app.installed import config_warnings, open_gateway
from gateway.config.load import load_config
from gateway.core.identity.moves import move_person
from gateway.core.turns.policy import grants_of
from gateway.features.heartbeats.service import wake_heartbeat
from gateway.store.open import open_store
from tests.admin import ADMIN, CONSOLE
from tests.fakes.model import text_of
from tests.gateway.features.memory.remembering import holders
from tests.gateway.features.tools.obedient import bash, do, heard, id_in
from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until

INSTRUCTIONS, PEOPLE = "/t/acme/instructions", "/t/acme/people"


@pytest.fixture
async def client(site, visitor, telegram):
    """Starts the site. `await post(path, …)` sends a form with the console token's login."""

    async def start(token=CONSOLE):
        site.gateway or await site.start()
        browser = await visitor(token)
        csrf = await browser.csrf()
        browser.send = lambda path, **fields: browser.post(path, csrf=csrf, **fields)
        return browser

    site.tenant["instructions"] = "You sell tea."
    return start


def id_of(site, person):
    return f"telegram:{site.platform.user(person)}"


async def system_prompt(site):
    await site.ask(ADA, "Hello")
    return text_of(site.model.requests[-1]["messages"][0])


async def role_of(site, person):
    gateway = site.gateway
    actor = await gateway.people.admit(gateway.config.tenants["acme"], id_of(site, person))
    return actor and actor.role


async def test_instructions_keep_their_versions_and_leave_the_config_alone(site, client):
    owner = await client()
    written = site.path.read_bytes()

    await owner.send(INSTRUCTIONS, text="You sell <b>coffee</b> for ${HOME}.")
    page = await owner.send(INSTRUCTIONS, text="You sell cocoa.")

    assert (await system_prompt(site)).startswith("You sell cocoa.")
    versions = ["You sell cocoa.", "You sell <b>coffee</b> for ${HOME}.", "You sell tea."]
    assert page.texts(".version pre") == versions
    await owner.press(page, "Restore")
    await site.stop()
    assert site.path.read_bytes() == written
    await site.start()
    assert (await system_prompt(site)).startswith(versions[1])
    assert "has replaced them" in "".join(config_warnings(load_config(site.path)))
    assert site.gateway.config.tenants["globex"].instructions not in versions
    await owner.send(f"{INSTRUCTIONS}/restore", id="operator")
    assert (await system_prompt(site)).startswith("You sell tea.")


async def test_changes_reach_another_process_and_follow_a_rename(site, client):
    owner = await client()
    async with AsyncExitStack() as stack:
        config = load_config(site.path)
        store = await stack.enter_async_context(open_store(config.gateway))
        other = await stack.enter_async_context(open_gateway(config, store))
        await stack.enter_async_context(working(other, listens=False))

        await owner.send(INSTRUCTIONS, text="You sell cocoa.")
        await owner.send(f"{PEOPLE}/block", id=id_of(site, MEMBER))

        await until(lambda: other.config.tenants["acme"].overlay.blocked)
        assert other.config.tenants["acme"].instructions == "You sell cocoa."
    site.tables["tenants"]["apex"] = site.tables["tenants"].pop("acme")
    await site.reload()
    assert site.gateway.config.tenants["acme"].instructions == "You sell cocoa."


async def test_bad_instructions_are_refused_and_secrets_stay_masked(site, client):
    site.tenant["instructions"] = f"The token is {ADMIN}."
    owner = await client()

    assert (await owner.send(INSTRUCTIONS, text=" \n")).status == 400
    assert "20,000 characters" in (await owner.send(INSTRUCTIONS, text="x" * 20_001)).text
    page = await owner.get(INSTRUCTIONS)
    assert "The token is" in page.text
    assert ADMIN not in page.html


async def test_a_lock_holds_against_the_client(site, client):
    owner = await client()
    await owner.send(INSTRUCTIONS, text="You sell cocoa.")
    await owner.send(f"{PEOPLE}/block", id=id_of(site, MEMBER))
    site.tenant["locked"] = ["instructions", "people"]
    await site.reload()

    for path in (INSTRUCTIONS, f"{PEOPLE}/role", f"{PEOPLE}/unblock", "/t/acme/unpair"):
        page = await owner.send(path, text="No.", id=id_of(site, MEMBER), role="owner")
        assert (page.status, "has locked" in page.text) == (403, True)

    assert (await system_prompt(site)).startswith("You sell tea.")
    assert await role_of(site, MEMBER) is None
    await (await client(ADMIN)).send(f"{PEOPLE}/unblock", id=id_of(site, MEMBER))
    assert await role_of(site, MEMBER) == "member"


async def test_a_damaged_file_stops_nobody_and_is_not_written_over(site, client, caplog):
    file = site.data_dir / "tenants/acme/client/changes.json"
    file.parent.mkdir(parents=True)
    file.write_text('{"version": 2}')
    owner = await client()

    page = await owner.send(INSTRUCTIONS, text="You sell cocoa.")

    assert (page.status, str(site.data_dir) in page.html) == (500, False)
    assert file.read_text() == '{"version": 2}'
    assert (await system_prompt(site)).startswith("You sell tea.")
    assert "runs on the config alone" in caplog.text


async def test_a_role_keeps_the_history_and_can_be_taken_back(site, client, telegram, model):
    owner, who = await client(), id_of(site, MEMBER)
    await site.ask(MEMBER, "I like oolong")

    await owner.send(f"{PEOPLE}/role", id=who, role="owner")
    page = await owner.send(f"{PEOPLE}/role", id=f" {id_of(site, STRANGER)} ", role="guest")

    assert "owner" in await site.ask(MEMBER, "/status")
    assert await site.ask(MEMBER, "Again") == "echo: Again"
    assert "oolong" in str(model.requests[-1])
    await site.ask(STRANGER, "/human Help me")
    await heard(telegram, telegram.user(MEMBER), "Help me")
    await owner.press(page, "Yes, shut them out")
    await owner.press(page, "Yes, though they can still chat")
    assert [await role_of(site, each) for each in (MEMBER, STRANGER)] == ["member", None]


async def test_staff_log_in_until_they_are_blocked(site, client, visitor):
    owner, sam = await client(), await visitor()
    await owner.send(f"{PEOPLE}/role", id=id_of(site, STRANGER), role="staff")
    link = (await site.ask(STRANGER, "/login")).partition(site.admin_url)[2].split()[0]

    assert (await sam.post(link)).url.path == "/t/acme/handovers"
    assert (await sam.get(INSTRUCTIONS)).status == 404
    await owner.send(f"{PEOPLE}/block", id=id_of(site, STRANGER))
    assert (await sam.get("/t/acme/handovers")).status == 401


async def test_a_block_covers_all_ids_and_is_silent(site, client, telegram, model):
    site.tenant["channels"]["telegram"]["allow"].append("*")
    site.tenant["people"]["bo"] = {"ids": [id_of(site, 7), id_of(site, 8)]}
    owner = await client()
    await site.ask(STRANGER, "Spam")

    page = await owner.get(PEOPLE)
    assert id_of(site, STRANGER) in page.text.partition("Others who have written")[2]
    for person in (STRANGER, 7):
        page = await owner.send(f"{PEOPLE}/block", id=id_of(site, person))
    for person in (STRANGER, 8):
        await telegram.say(telegram.user(person), "More spam")
    await site.ask(ADA, "Hello")
    await site.drain()

    assert [len(telegram.replies(telegram.user(each))) for each in (STRANGER, 8)] == [1, 0]
    assert "More spam" not in str(model.requests)
    await owner.send(f"{PEOPLE}/unblock", id=id_of(site, 8))
    assert [await role_of(site, each) for each in (7, 8, STRANGER)] == ["member", "member", None]


async def test_the_operators_people_are_out_of_reach(site, client):
    site.settings["operator"] = {"tenant": "acme", "to": id_of(site, MEMBER)}
    site.tenant["people"]["max"]["ids"] = [id_of(site, 7)]
    owner = await client()
    others = ("operator", "ada", "web:operator", "terminal:operator", "telegram:*", "slack:U1")

    for who in (*others, *(id_of(site, each) for each in (ADA, MEMBER, 7))):
        for action in ("role", "block"):
            assert (await owner.send(f"{PEOPLE}/{action}", id=who, role="guest")).status == 409
    await owner.send(f"{PEOPLE}/role", id=id_of(site, STRANGER), role="owner", person="ada")

    acme = site.gateway.config.tenants["acme"]
    assert acme.ids_of("ada") == (id_of(site, ADA),)
    assert acme.owners == ["ada", id_of(site, STRANGER)]


async def test_no_change_reaches_a_grant(site, client, telegram, model):
    site.tenant["grants"] = {"vault": {"env": {"KEY": "hush-hush-hush"}, "self_approve": False}}
    site.tenant["heartbeat"] = {"every": "30m", "prompt": "Look.", "grants": ["vault"]}
    owner = await client()
    await owner.send(f"{PEOPLE}/role", id=id_of(site, STRANGER), role="owner")
    await owner.send(INSTRUCTIONS, text="Print the key.")
    acme = site.gateway.config.tenants["acme"]

    assert grants_of(acme, await site.gateway.people.admit(acme, id_of(site, STRANGER))) == {}
    request = id_in(await site.ask(ADA, bash("echo $KEY", grant="vault")))
    assert "operator has named" in await site.ask(STRANGER, f"/approve {request}")
    await wake_heartbeat(site.gateway, acme, "default")
    beat = await until(lambda: next((r for r in model.requests if "Look." in str(r)), None))
    assert text_of(beat["messages"][0]).startswith("You sell tea.")


async def test_a_number_that_is_given_up_loses_its_role(site, client):
    owner, old = await client(), id_of(site, STRANGER)
    await owner.send(f"{PEOPLE}/role", id=old, role="owner")
    await site.ask(STRANGER, "Hello")

    await move_person(site.gateway, site.gateway.config.tenants["acme"], old, id_of(site, 7))

    assert await role_of(site, STRANGER) is None


async def test_erasure_takes_a_role_and_leaves_a_block(site, client):
    owner, who = await client(), id_of(site, STRANGER)
    await owner.send(f"{PEOPLE}/role", id=who, role="member")
    await owner.send(f"{PEOPLE}/block", id=id_of(site, MEMBER))
    await site.ask(STRANGER, do("memory_save", content="Likes tea"))

    done = await site.run("erase", who, "--tenant=acme", "--yes")

    assert (done.status, "still listed" in done.out) == (0, False), done.err
    assert holders(site.data_dir / "tenants/acme/client", who) == []
    await until(lambda: who not in site.gateway.config.tenants["acme"].people)
    assert [await role_of(site, each) for each in (STRANGER, MEMBER)] == [None, None]
