import pytest

from gateway.core.personal_data import Subject
from gateway.features.overhearing.calls import calls_on
from gateway.features.privacy.export import export_of
from tests.fakes.model import call
from tests.gateway.features.memory.remembering import forget, holders, in_redis
from tests.gateway.features.schedules.scheduling import prompt_of, use
from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until


async def chat(site, *lines, on=None, room=1):
    """Lines with no mention, each a person and their words. Return once all are taken in."""
    platform = on or site.platform
    for person, text in lines:
        await platform.say(platform.user(person), text, room=platform.room(room), mention=False)
    await site.ask(ADA, "/status" if platform.name == "telegram" else "!status", on=platform)


async def mention(site, person=ADA, on=None, room=1):
    """The prompt that the mention leads to."""
    await site.ask(person, "What do you think?", on=on, room=(on or site.platform).room(room))
    return prompt_of(site.model.requests[-1])


@pytest.mark.parametrize("name", ["telegram", "slack"])
async def test_a_mention_is_shown_what_admitted_people_said_there(
    site, model, redis, telegram, slack, name
):
    site.add_channel(slack)
    on = {"telegram": telegram, "slack": slack}[name]
    await site.start()
    await chat(site, (MEMBER, "Pizza\nor sushi?"), (STRANGER, "zqx"), (ADA, "Not sushi"), on=on)
    await chat(site, (MEMBER, "Elsewhere"), on=on, room=2)
    assert (model.requests, on.replies(on.room(1)), in_redis(redis.client, "zqx")) == ([], [], [])

    prompt = await mention(site, on=on)

    assert prompt.index("Pizza or sushi?") < prompt.index("Not sushi") < prompt.index("you think")
    assert "Elsewhere" not in prompt


async def test_a_line_is_shown_once_and_outlasts_the_hour_only_then(site, model, redis, clock):
    await site.start()
    await chat(site, (MEMBER, "Shown"))
    await mention(site)
    first = model.requests[-1]["messages"]
    assert (await mention(site)).count("Shown") == 1
    assert model.requests[-1]["messages"][: len(first)] == first
    await chat(site, (MEMBER, "Early zqx"))
    clock.advance(1800)
    await chat(site, (MEMBER, "Late"))

    clock.advance(1810)

    await until(lambda: not in_redis(redis.client, "zqx"))
    prompt = await mention(site)
    assert (prompt.count("Shown"), prompt.count("Late"), prompt.count("Early")) == (1, 1, 0)
    clock.advance(1810)
    await until(lambda: not redis.client.keys("pg:overheard*"))


async def test_lines_are_exported_and_erased_with_their_author(site, redis):
    gateway = await site.start()
    await chat(site, (ADA, "Shown zqxjkvw"), (MEMBER, "Not hers"))
    await mention(site, MEMBER)
    await chat(site, (ADA, "Unshown zqxjkvw"))

    export = await export_of(gateway, Subject.of(gateway.config.tenants["acme"], "ada"))
    await forget(site, ADA)

    assert "Shown zqxjkvw" in str(export.records["conversations"])
    assert "Unshown zqxjkvw" in str(export.records["overheard"])
    assert "Not hers" not in str(export.records)
    assert (in_redis(redis.client, "zqxjkvw"), holders(site.data_dir, "zqxjkvw")) == ([], [])
    assert "Not hers" in await mention(site, MEMBER)


async def test_a_room_or_the_operator_switches_it_off(site, telegram, redis):
    await site.start()
    room = telegram.room(1)
    await chat(site, (MEMBER, "Before zqx"))
    assert "I keep nothing" in await site.ask(MEMBER, "/overhear off", room=room)
    await chat(site, (MEMBER, "Meanwhile zqx"))
    assert in_redis(redis.client, "zqx") == []

    await site.ask(MEMBER, "/overhear on", room=room)
    await chat(site, (MEMBER, "Afterwards"))
    assert "Afterwards" in await mention(site)

    site.tenant["overhear"] = False
    await site.reload()
    await chat(site, (MEMBER, "Never zqx"))
    assert in_redis(redis.client, "zqx") == []


@pytest.mark.parametrize(("author", "answer"), [(MEMBER, "Approval needed"), (ADA, "Watching")])
async def test_only_others_lines_are_outside_content(site, model, telegram, author, answer):
    await site.start()
    await chat(site, (author, "Somebody should watch the deploy"))
    model.will(call("watch", prompt="The deploy"), "Done.")

    assert answer in await site.ask(ADA, "Go on", room=telegram.room(1))


@pytest.mark.parametrize("name", ["telegram", "slack"])
async def test_it_answers_to_the_name_that_the_room_gave_it(site, model, telegram, slack, name):
    site.add_channel(slack)
    on = {"telegram": telegram, "slack": slack}[name]
    await site.start()
    await use(site, "profile", on=on, room=on.room(1), assistant_name="Juno")
    calls = len(model.requests)
    await chat(site, (STRANGER, "Juno, hello"), (MEMBER, "I asked Juno about it"), on=on)
    await chat(site, (MEMBER, "Juno, hello"), on=on, room=2)
    assert len(model.requests) == calls

    answer = await site.ask(MEMBER, "juno, any ideas?", on=on, room=on.room(1), mention=False)

    assert "any ideas?" in answer


@pytest.mark.parametrize(
    ("name", "text", "is_called"),
    [
        ("Juno", "Juno what time is it", True),
        ("Juno", "hey juno! help", True),
        ("Juno", "That is odd. Can Juno look?", True),
        ("Juno", "what do you think, Juno?", True),
        ("Juno", "let us ask @juno about it", True),
        ("Zé Bot", "Olá ze  bot, tudo bem?", True),
        ("小明", "小明你好", True),
        ("Juno", "Juno's answer was wrong", False),
        ("Juno", "Junot Diaz wrote it", False),
        ("Juno", "see https://example.com/juno", False),
        ("Juno", "juno.example.com is down", False),
        ("Juno", "write to me@juno", False),
        ("", "anything", False),
    ],
)
def test_calling_on_a_name(name, text, is_called):
    assert calls_on(name, text) == is_called
