import json
import zipfile

import pytest

from gateway.core.personal_data import Subject
from gateway.features.privacy.export import export_of
from gateway.features.skills import folders
from gateway.features.skills.tools import ONLY_A_FILE
from tests.fakes.model import call
from tests.fakes.platform import Upload
from tests.gateway.features.memory.remembering import (
    forget,
    holders,
    in_redis,
    obedient,
    prompt,
    use,
)
from tests.gateway.features.tools.obedient import id_in
from tests.site import ADA, MEMBER, STRANGER

STEPS = "1. Add up {{the}} week: «é»\n---\n2. Send it"


@pytest.fixture(autouse=True)
def _scripted(site, model, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(site.folder / "cache"))
    site.tenant["channels"]["telegram"]["allow"].append("*")
    model.answer_with(obedient)


async def teach(site, person, where=None, **given):
    skill = {"name": "Weekly Report", "description": 'On "Fridays": #1', "instructions": STEPS}
    return await use(site, person, "skill_save", where, **skill | given)


async def has_it(site, person, where=None):
    return "Send it" in await use(site, person, "resolve-skill", where, name="weekly-report")


@pytest.mark.parametrize("has_others", [False, True])
async def test_a_skill_is_offered_from_the_next_turn_and_the_prompt_only_grows(
    site, model, has_others
):
    if has_others:
        (folder := site.data_dir / "tenants/acme/skills/refunds").mkdir(parents=True)
        (folder / "SKILL.md").write_text("---\nname: refunds\ndescription: Refunds.\n---\nPay.")
    await site.start()
    assert "Saved the skill weekly-report" in await teach(site, ADA)
    before = model.requests[-1]

    assert await has_it(site, ADA)

    after = model.requests[-1]
    assert after["tools"] == before["tools"]
    assert after["messages"][: len(before["messages"])] == before["messages"]
    assert prompt(after).count('- weekly-report: On \\"Fridays\\": #1') == 1
    assert after["messages"][-1]["content"].endswith(STEPS)
    assert ("The operator has" in await teach(site, ADA, name="Refunds")) == has_others


async def test_it_is_one_persons_and_reaches_only_the_room_where_it_was_taught(
    site, model, telegram
):
    await site.start()
    here, there = ({"room": telegram.room(number)} for number in (1, 2))
    await teach(site, ADA)
    assert [await has_it(site, MEMBER), await has_it(site, ADA, here)] == [False, False]
    assert "Fridays" not in prompt(model.requests[-1]) + await site.ask(ADA, "/skills", **here)
    assert "no tool named" in await teach(site, STRANGER)

    assert "Replaced" in await teach(site, ADA, here)

    assert [await has_it(site, ADA, where) for where in (here, there, None)] == [True, False, True]


async def test_an_owner_promotes_their_own_or_an_offered_one_and_no_guest_gets_it(site, model):
    await site.start()
    await teach(site, MEMBER)
    assert "Only an owner" in await site.ask(MEMBER, "/skills promote weekly-report")
    assert "no such skill" in await site.ask(ADA, "/skills promote weekly-report")
    assert "Offered" in await site.ask(MEMBER, "/skills offer weekly-report")
    assert not await has_it(site, ADA)
    assert STEPS in await site.ask(ADA, "/skills show weekly-report")

    assert "now the team's" in await site.ask(ADA, "/skills promote Weekly Report")
    await teach(site, ADA, name="standup", description="Each morning")
    assert "now the team's" in await site.ask(ADA, "/skills promote standup")

    assert [await has_it(site, each) for each in (ADA, STRANGER)] == [True, False]
    await site.ask(MEMBER, "Hello")
    assert "- standup: Each morning" in prompt(model.requests[-1])
    await site.ask(MEMBER, "/skills delete standup")
    assert "standup" in await site.ask(MEMBER, "/skills")
    assert "Deleted" in await site.ask(ADA, "/skills delete standup")
    await site.drain()
    await site.ask(MEMBER, "Hello")
    assert "Each morning" not in prompt(model.requests[-1])


async def test_bad_input_is_refused_and_an_odd_name_stays_in_its_folder(site, monkeypatch):
    monkeypatch.setattr(folders, "MOST_OWN", 1)
    await site.start()
    assert "Give a name" in await teach(site, ADA, name="../..")
    assert "at most" in await teach(site, ADA, instructions="x" * 20_001)
    odd = {"name": "../周报", "description": "a\n---\nname: b\0"}
    assert "Saved the skill 周报" in await teach(site, ADA, **odd)
    assert "the most allowed" in await teach(site, ADA)
    assert "- 周报: a --- name: b" in await site.ask(ADA, "/skills")


async def test_after_outside_content_its_person_is_asked_first(site, model):
    await site.start()
    await site.ask(MEMBER, "See this", file=Upload("a.txt", "text/plain", b"A letter"))

    request = await teach(site, MEMBER)

    assert "no skill here" in await site.ask(MEMBER, "/skills")
    await site.ask(MEMBER, f"/approve {id_in(request)}")
    await site.drain()
    assert await has_it(site, MEMBER)


@pytest.mark.parametrize(
    ("step", "is_told"),
    [
        (call("write", path="skills/report/SKILL.md", content="Steps"), True),
        (call("bash", command="mkdir r; echo Steps > r/SKILL.md"), True),
        (call("write", path="notes.md", content="See SKILL.md"), False),
    ],
)
async def test_a_skill_that_is_written_as_a_file_is_pointed_to_the_tool(site, model, step, is_told):
    await site.start()
    model.will(step, "Done.")

    assert await site.ask(ADA, "Learn this") == "Done."

    assert (ONLY_A_FILE in model.requests[-1]["messages"][-1]["content"]) == is_told


@pytest.mark.parametrize("words", ["", "zqxjkvw"])
async def test_a_promoted_skill_is_exported_backed_up_and_erased_with_its_author(
    site, redis, pulsegate, words
):
    gateway = await site.start()
    await teach(site, ADA, description="For zqxjkvw")
    await site.ask(ADA, "/skills promote weekly-report")
    await teach(site, ADA, name="own", description="Also zqxjkvw")
    assert await has_it(site, MEMBER)
    export = await export_of(gateway, Subject.of(gateway.config.tenants["acme"], "ada"))
    assert json.dumps(export.records["skills"]).count("zqxjkvw") == 2
    if not words:
        await pulsegate("backup", "--config", site.path, archive := site.folder / "backup.zip")
        assert sum(name.endswith("SKILL.md") for name in zipfile.ZipFile(archive).namelist()) == 2
    assert "Skills: 2" in await site.ask(ADA, f"/forget {words}")

    await forget(site, ADA, words)

    assert in_redis(redis.client, "zqxjkvw") == holders(site.data_dir, "zqxjkvw") == []
