"""Erasure with every default on, after a person has used each feature that keeps words."""

import json

import redis as redis_library

from tests.fakes.model_server import LEARNING
from tests.gateway.features.memory.remembering import (
    forget,
    holders,
    in_redis,
    is_extraction,
    obedient,
    prompt,
    use,
)
from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until

SECRET = "zqxjkvw"
CALLS = [
    ("write", {"path": f"{SECRET}.txt", "content": SECRET}),
    ("send_file", {"path": f"{SECRET}.txt"}),
    ("task", {"agent_name": "assistant", "prompt": SECRET}),
    ("task_start", {"prompt": SECRET}),
    ("schedule", {"text": SECRET, "delay": "20m", "run": True}),
]


async def test_what_a_member_confides_reaches_nobody_else_and_is_erased(site, telegram, model):
    site.model.attend_to(LEARNING)
    site.use_private_redis()
    site.tenant["knowledge"] = {"path": "faq", "guests": True}
    site.tenant["channels"]["telegram"]["allow"].append("*")
    faq = site.data_dir / "tenants/acme/faq"
    faq.mkdir(parents=True)
    (faq / "refunds.md").write_text("Refunds take 14 days.")
    learnt = json.dumps({"memories": [{"content": f"Learnt about refunds {SECRET}"}]})
    model.answer_with(lambda body: learnt if is_extraction(body) else obedient(body))
    gateway = await site.start()
    with redis_library.Redis.from_url(gateway.store.url, decode_responses=True) as client:
        # Compressed, the text could stay and yet not be found.
        client.config_set("rdbcompression", "no")
        await site.ask(ADA, "I can be reached here")
        for name, arguments in CALLS:
            assert "Bad arguments" not in await use(site, MEMBER, name, **arguments)
            await site.drain()
        await site.ask(MEMBER, "/new")
        await until(lambda: in_redis(client, "Learnt about"))
        await use(site, MEMBER, "ask_for_person")
        await telegram.say(telegram.user(MEMBER), f"For a person {SECRET}")
        await until(lambda: in_redis(client, "For a person"))
        await site.drain()
        kinds = {key.split(":")[1] for key in in_redis(client, SECRET)}
        assert kinds >= {"memories", "jobs", "handovers"}

        for person, where in [(STRANGER, {}), (ADA, {}), (MEMBER, {"room": telegram.room(1)})]:
            await site.ask(person, "How long do refunds take?", **where)
            assert "14 days" in prompt(model.requests[-1])
            assert SECRET not in prompt(model.requests[-1])
        await forget(site, MEMBER)

        assert in_redis(client, SECRET) == []
    await until(lambda: not holders(site.data_dir, SECRET))
