"""Entries that waited in a mailbox through an upgrade, spelled as the first release stored them."""

import json

from gateway.features.history.compaction import open_session
from gateway.store.change import Change
from gateway.store.tasks import TaskRecords
from tests.gateway.features.memory.remembering import obedient, prompt, use
from tests.site import ADA
from tests.waiting import until

NOBODY = {"person": "", "role": "guest"}
AS_ADA = {"person": "ada", "role": "owner", "id": "telegram:1001"}
HER_CHAT = {"channel": "telegram", "chat": "1001"}


async def arrives(site, kind, text, *, session="person:ada", actor=NOBODY, **more):
    stored = {"id": "00000000000000aa", "kind": kind, "tenant": "acme", "session": session}
    stored |= {"actor": actor, "text": text, **more}
    posted = Change().step("post", f"acme/{session}", json.dumps(stored), 0, "CH")
    await site.gateway.store.commit(posted)
    await site.drain()


async def test_a_command_with_its_words(site, telegram):
    await site.start()

    await arrives(
        site, "command", "model default", actor=AS_ADA, address=HER_CHAT, subject="person:ada"
    )

    chosen = site.gateway.config.tenants["acme"].say("model_set", current="default")
    assert telegram.replies(telegram.user(ADA)) == [chosen]


async def test_an_order_to_erase(site, model):
    await site.start()
    await site.ask(ADA, "I like green tea")
    await site.ask(ADA, "My code is zebra")

    await arrives(site, "erase", '{"what":"words","person":"ada","words":"zebra","before":null}')

    await site.ask(ADA, "Hello")
    asked = prompt(model.requests[-1])
    assert ("green tea" in asked, "zebra" in asked) == (True, False)


async def test_a_summary(site, model):
    gateway = await site.start()
    await site.ask(ADA, "My code is zebra")
    covered = await open_session(gateway.store, "acme", "person:ada").load()
    message = {"role": "user", "content": "They talked.", "id": "m", "origin": "summary"}
    summary = {"message": message, "covers": [each.id for each in covered]}

    await arrives(site, "summary", json.dumps(summary))

    await site.ask(ADA, "Hello")
    asked = prompt(model.requests[-1])
    assert ("They talked." in asked, "zebra" in asked) == (True, False)


async def test_the_wake_up_of_a_task(site, telegram, model, monkeypatch):
    model.answer_with(obedient)
    gateway = await site.start()
    post = Change.post
    with monkeypatch.context() as asleep:
        asleep.setattr(Change, "post", lambda c, e, *a: c if e.kind == "task" else post(c, e, *a))
        await use(site, ADA, "task_start", prompt="Count the boxes")
    (task,) = await TaskRecords(gateway.store, "acme").unfinished()

    session = f"person:ada~task-{task.id}"
    await arrives(site, "task", task.id, session=session, actor=AS_ADA, address=HER_CHAT)

    chat = telegram.user(ADA)
    await until(lambda: any(f"Task {task.id} is done" in each for each in telegram.replies(chat)))
