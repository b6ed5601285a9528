import json

from agent.messages import Message
from agent.sessions import Session
from agent.tools.masking import MASK
from gateway.store.ledger import RedisLedger
from tests.fakes.model import FakeModel, call
from tests.gateway.features.memory.remembering import forget, holders
from tests.site import ADA, MEMBER
from tests.waiting import until


async def summarise(site, person, text):
    name = f"person:{person}"
    session = Session(RedisLedger(site.gateway.store, "acme", name), tenant="acme", name=name)
    await session.load()
    await session.commit(
        session.seal_summary(Message(role="user", origin="summary", content=text), [])
    )


async def remember(site, person, content, **more):
    site.model.will(call("memory_save", content=content, **more), "Saved.")
    assert await site.ask(person, "Remember this.") == "Saved."


def sent_bytes(request):
    """On the wire, JSON has no space after a comma or a colon."""
    return len(json.dumps(request, separators=(",", ":")))


def stored_bytes(redis):
    """Of everything but the traces, which expire."""
    names = [name for name in redis.client.keys("pg:*") if "heartbeat" in str(name)]
    return sum(redis.client.memory_usage(name) for name in names)


async def test_an_idle_assistant_does_not_resend_its_history(site, watch, model):
    await site.start()
    for _ in range(3):
        await site.ask(ADA, "My salary is 91234. " * 500)
    await summarise(site, "ada", "Her salary is 91234. " * 500)
    await remember(site, ADA, "Ada fears the queue, and earns 91234.")
    for number in range(5):
        await remember(
            site, ADA, f"Queue rule {number}. " + f"Check it {number} times. " * 40, scope="team"
        )

    for _ in range(3):
        await watch.wake()

    last = json.dumps(model.requests[-1])
    assert max(map(sent_bytes, model.requests[-3:])) < 4096
    assert "Queue rule" in last
    assert "91234" not in last
    assert '"bash"' in last


async def test_an_empty_checklist_makes_no_model_call(site, watch, model):
    del watch.settings["prompt"]
    await site.start()

    assert (await watch.next_tick()).skip_reason == "empty"
    (watch.shared / "HEARTBEAT.md").write_text("# Checks\n- [ ]\n")
    assert (await watch.wake()).skip_reason == "empty"
    assert model.requests == []
    (watch.shared / "HEARTBEAT.md").write_text("# Checks\n- [ ] the certificates\n")

    assert (await watch.wake()).kind == "ack"
    assert "the certificates" in json.dumps(model.requests)


async def test_a_billing_error_pauses_it_and_tells_the_owner_once(site, watch, model):
    model.will_fail(429, "You exceeded your current quota.", code="insufficient_quota")
    await site.start()

    results = [(await watch.wake()).kind for _ in range(3)]
    assert (results, len(model.requests), len(watch.heard())) == (["error"] * 3, 1, 1)
    await watch.next_tick(late=3600)

    assert watch.heard()[1:] == ['Heartbeat "default" works again.']


async def test_it_counts_against_the_budget(site, watch, model):
    site.tenant["budget"] = {"daily_tokens": 0}
    await site.start()

    await watch.wake()
    await watch.wake()

    assert model.requests == []
    assert sum("budget or credit has run out" in text for text in watch.heard()) == 1


async def test_each_has_its_own_model_tools_and_lasting_workspace(site, watch, model):
    async with FakeModel() as cheap:
        site.tables["models"]["cheap"] = cheap.settings()
        site.tenant["heartbeats"] = {
            "notes": {"prompt": "Keep notes.", "model": "cheap", "tools": ["read", "write"]}
        }
        cheap.will(call("write", path="seen", content="build 41"), "HEARTBEAT_OK")
        cheap.will(call("read", path="seen"), "HEARTBEAT_OK")
        model.will_call("read", path="seen")
        await site.start()

        for name in ("notes", "notes", "default"):
            await watch.wake(name)

    offered = [tool["function"]["name"] for tool in cheap.requests[0]["tools"]]
    assert offered == ["read", "write", "heartbeat_report"]
    assert "build 41" not in json.dumps(cheap.requests[2])
    assert "build 41" in json.dumps(cheap.requests[3])
    assert "build 41" not in json.dumps(model.requests)


async def test_with_every_tool_off_a_heartbeat_can_still_report(site, watch, model):
    site.tenant["tools"] = {"off": ["*"]}
    model.will_call("heartbeat_report", problems=[])
    await site.start()

    assert (await watch.wake()).kind == "ack"
    assert [tool["function"]["name"] for tool in model.requests[0]["tools"]] == ["heartbeat_report"]


async def test_the_model_has_only_the_listed_grants(site, watch, model):
    site.tenant["grants"] = {
        "listed": {"env": {"A_TOKEN": "listed-secret-1"}, "auto": ["printenv"]},
        "other": {"env": {"B_TOKEN": "other-secret-22"}, "auto": ["printenv"], "roles": ["member"]},
    }
    watch.settings["grants"] = "listed"
    for grant, command in (("listed", "printenv A_TOKEN"), ("other", "printenv B_TOKEN")):
        model.will_call("bash", command=command, grant=grant)
    await site.start()

    assert (await watch.wake()).kind == "ack"

    ran, closed = (m["content"] for m in model.requests[-1]["messages"] if m["role"] == "tool")
    assert ran.strip() == MASK
    assert "not open" in closed
    assert site.platform.sent == []


async def test_a_personal_heartbeat_knows_one_person_and_alerts_only_them(site, watch, model):
    bob = f"telegram:{site.platform.user(MEMBER)}"
    site.tenant["people"]["bob"] = {"ids": [bob]}
    watch.settings.update(context="person", to="bob")
    await site.start()
    await remember(site, MEMBER, "Bob hates a queue at the Porto gate.")
    await remember(site, ADA, "Ada would queue for her 91234.")
    model.requests.clear()
    site.platform.sent.clear()
    await summarise(site, "bob", "Bob flies to Porto. " * 400)
    await summarise(site, "ada", "Ada earns 91234.")
    model.will("Your flight to Porto is late.")

    await watch.wake()

    prompt = json.dumps(model.requests[0])
    assert "Bob flies to Porto" in prompt
    assert "Bob hates a queue" in prompt
    assert "91234" not in prompt
    assert sent_bytes(model.requests[0]) < 4096
    assert (watch.heard(MEMBER), watch.heard()) == (["Your flight to Porto is late."], [])

    watch.settings["to"] = "ada"
    await site.reload()
    await watch.wake()
    assert "Porto" not in json.dumps(model.requests[1]) + str(watch.heard())


async def test_erasing_a_person_forgets_what_their_heartbeat_found(site, watch, model):
    watch.settings["context"] = "person"
    model.will("Your test results are in.")
    await site.start()
    await watch.wake()

    await forget(site, MEMBER)
    assert "test results" in (await watch.view()).model_dump_json()
    await forget(site, ADA)

    assert "test results" not in (await watch.view()).model_dump_json()


async def test_forget_erases_the_files_of_ones_heartbeat_with_their_versions(site, watch, model):
    watch.settings["context"] = "person"
    model.will(*(call("write", path="seen", content=f"Biopsy {n}") for n in (1, 2)), "HEARTBEAT_OK")
    await site.start()
    await watch.wake()
    assert any("versions" in path.parts for path in holders(site.data_dir / "tenants", "Biopsy"))

    await forget(site, ADA)

    assert not holders(site.data_dir / "tenants", "Biopsy")


async def test_what_a_heartbeat_stores_stays_bounded(site, watch, model, redis):
    def answer(body):
        if not any(message["role"] == "tool" for message in body["messages"]):
            return call("read", path="missing")
        return f"Job {len(model.requests):04} failed. " + "Details. " * 100

    async def ticks(count):
        for _ in range(count):
            await until(watch.post_tick)
        await site.drain()
        return stored_bytes(redis)

    watch.settings["target"] = "none"
    model.answer_with(answer)
    await site.start()

    full = await ticks(45)

    assert await ticks(45) <= full * 1.02
    # Two calls a tick, and from the second tick one more to compare its plain words.
    assert len(model.requests) == 180 + 89
