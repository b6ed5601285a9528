import json
import time

import jwt
import pytest

from channels.site.settings import Settings
from gateway.config.budget import Budget
from gateway.features.site import messages, pages
from gateway.features.site.routes import SCRIPT
from tests.gateway.features.memory.remembering import holders, in_redis
from tests.gateway.features.site.visiting import ORIGIN, add_site, signed
from tests.gateway.features.tools.obedient import do, heard, obey
from tests.site import ADA, STRANGER, free_port
from tests.waiting import until

TOO_FAST = "too many messages for one minute"


@pytest.fixture(autouse=True)
def channel(site):
    return add_site(site)


async def test_each_visitor_is_a_guest_with_a_history_of_their_own(site, guest, model):
    await site.start()
    first, second = await guest(), await guest()

    assert await first.ask("My name is **Ivy** <b>") == "echo: My name is <b>Ivy</b> &lt;b&gt;"
    assert await second.ask("Who am I?") == "echo: Who am I?"

    assert "Ivy" not in json.dumps(model.requests[-1]) + str(second.lines)
    assert "bash" not in {tool["function"]["name"] for tool in model.requests[-1]["tools"]}
    await first.open()
    assert [line["html"] for line in first.lines] == [
        *("My name is **Ivy** &lt;b&gt;", "echo: My name is <b>Ivy</b> &lt;b&gt;")
    ]


async def test_a_vouched_visitor_has_one_history_on_every_device(site, guest, model):
    await site.start()
    laptop, phone = await guest(signed(42, name="Ivy Lee")), await guest(signed("42"))

    await laptop.ask("Where is my parcel?")

    await phone.hears("echo: Where is my parcel?")
    assert phone.lines == laptop.lines
    assert "Ivy Lee" in json.dumps(model.requests[-1])
    assert "site:user-42" in await phone.ask("/status")


async def test_nobody_can_choose_an_id(site, guest):
    add_site(site, tenant="globex")["origins"].append("https://globex.example")
    await site.start()
    ivy = await guest()
    await ivy.ask("My secret")
    token = ivy.headers["Authorization"].split()[1]
    own = jwt.decode(token, options={"verify_signature": False})["sub"]

    for subject in (own, f"anon-{own}", f"../anon-{own}"):
        assert (await guest(signed(subject))).lines == []
    for proof in [
        *(f"Anonymous {signed(own)}", f"Bearer {token}", f"Anonymous {own}", "", "Bearer é"),
        f"Bearer {signed('42', 'another-secret-' * 3)}",
        f"Bearer {signed('42', exp=time.time() - 3600)}",
        f"Bearer {jwt.encode({'sub': '42', 'exp': 2**33}, None, 'none')}",
        *(f"Bearer {signed(odd)}" for odd in ("", None, True, ["42"], "x" * 101)),
    ]:
        forger = await guest(opens=False, Authorization=proof)
        assert (await forger.send("Hello"))[0] == 401, proof
    ivy.url = ivy.url.replace("acme", "globex")
    assert (await ivy.send("Hello"))[0] == 401


async def test_only_listed_origins_are_served(site, guest, model):
    await site.start()
    ivy = await guest()

    for origin in ("https://evil.example", f"{ORIGIN}.evil.example", "null", ""):
        ivy.headers["Origin"] = origin
        for action in ("words", "visitor", "message", "listen", "file"):
            async with ivy.post(action, data={"id": "1", "text": "Hello"}) as response:
                assert response.status == 403
                assert "Access-Control-Allow-Origin" not in response.headers

    ivy.headers["Origin"] = ORIGIN
    assert await ivy.ask("Hi") == "echo: Hi"
    assert len(model.requests) == 1
    assert await site.get("/site/acme/chat.js") == 200
    assert await site.get("/site/nobody/chat.js") == 404
    assert SCRIPT.stat().st_size < 30_000


def test_origins_are_read_as_browsers_send_them():
    written = "HTTPS://Shop.Example.com:443/, http://localhost:3000 https://bücher.example"
    assert Settings(origins=written).origins == (
        *("https://shop.example.com", "http://localhost:3000", "https://xn--bcher-kva.example"),
    )
    for wrong in ("*", "example.com", "https://example.com/shop", "https://*.example.com"):
        with pytest.raises(ValueError, match="is not an origin"):
            Settings(origins=[wrong])


async def test_rates_hold_for_new_ids_and_forged_addresses_and_store_nothing(site, guest, redis):
    site.tenant["guests"] = {"per_minute": 3}
    await site.start()

    answers = []
    for n in range(6):
        anew = await guest(opens=False, **{"X-Forwarded-For": f"198.51.100.{n}"})
        answers.append(await anew.send(f"try{n}x"))

    assert [status for status, _ in answers] == [204] * 3 + [429] * 3
    assert TOO_FAST in answers[-1][1]
    await site.drain()
    assert in_redis(redis.client, "try2x")
    assert not in_redis(redis.client, "try3x")
    assert not in_redis(redis.client, "198.51")
    assert await (await guest(signed("42"))).ask("Hi") == "echo: Hi"


@pytest.mark.parametrize(
    ("first", "same", "other"),
    [
        ("203.0.113.7", "198.51.100.1, 203.0.113.7:4711", "203.0.113.8"),
        ("2001:db8:0:1::1", "[2001:db8:0:1::2]:4711", "2001:db8:0:2::1"),
    ],
)
async def test_behind_a_proxy_each_network_has_its_own_rate(site, guest, first, same, other):
    site.settings["public_url"] = "https://bots.example.com"
    site.tenant["guests"] = {"per_minute": 1}
    await site.start()

    visitors = [await guest(**{"X-Forwarded-For": each}) for each in (first, same, other)]

    assert [(await each.send("Hi"))[0] for each in visitors] == [204, 429, 204]


async def test_visitors_cannot_use_up_the_other_guests_tokens(site, guest):
    site.tenant["channels"]["telegram"]["allow"].append("*")
    # With a cap of their own, each visitor may take all that visitors have.
    site.tenant["budget"] = {
        "guests": {"daily_tokens": 4000},
        "per_person": {"daily_tokens": 10**6},
    }
    await site.start()

    for number in range(60):
        if "echo" not in await (await guest(signed(number))).ask("Hello"):
            break

    assert 0 < number < 59
    assert await site.ask(STRANGER, "Hello") == "echo: Hello"
    ada = site.platform.user(ADA)
    await until(lambda: "the website's visitors" in str(site.platform.replies(ada)))


def test_the_visitors_caps_are_half_of_the_guests_unless_they_are_set():
    guests = {"daily_usd": 3, "monthly_tokens": 101}
    caps = Budget(guests=guests, visitors={"daily_tokens": False, "monthly_usd": 9}).of_visitors

    assert Budget().of_visitors.daily_tokens == 1_000_000
    assert [cap for _, cap in caps] == [1.5, None, 9, 50]


async def test_the_chat_speaks_the_pages_language(site, guest):
    await site.start()
    ivy = await guest()

    async with ivy.post("words", params={"language": "pt-BR"}) as response:
        assert (await response.json())["words"]["send"] == "Enviar"
    async with ivy.post("message", params={"language": "de"}, data={"id": "1", "text": "/human"}):
        await ivy.hears("Ich habe einen Menschen angefordert")


async def test_a_message_that_is_sent_again_is_taken_once(site, guest, model):
    await site.start()
    ivy, max_ = await guest(), await guest()

    for each in (ivy, ivy, max_):
        assert await each.send("Read", [("a.txt", b"Hi")], message_id="1") == (204, "")

    await max_.hears("Read")
    await site.drain()
    await ivy.open()
    assert (len(model.requests), len(ivy.lines)) == (2, 2)


async def test_what_was_sent_while_the_page_was_closed_is_there_later(site, guest, model, clock):
    model.answer_with(obey)
    await site.start()
    ivy = await guest()
    await ivy.ask(do("schedule", text="Water the plants", delay="2h"))
    await ivy.close()
    await ivy.send("/human Help")
    ada = site.platform.user(ADA)
    code = (await until(lambda: site.platform.replies(ada)))[0][1:5]
    await site.ask(ADA, f"/reply {code} On its way.")
    await site.platform.say(ada, f"/back {code}")
    await heard(site.platform, ada, "talking to me again")
    await ivy.send("Thanks")

    async def is_there(words):
        await ivy.open()
        await ivy.close()
        return words in "".join(ivy.replies)

    await until(lambda: is_there("echo: Thanks"))
    clock.advance(2 * 3600 + 1)
    await until(lambda: is_there("Reminder: Water the plants"))
    assert "ada: On its way." in ivy.replies
    await site.drain()
    assert not (await site.gateway.store.outboxes.dead("acme"))


async def test_pages_on_one_process_hear_of_turns_in_another(site, guest, model):
    await site.start()
    ivy = await guest()
    site.settings |= {key: f"127.0.0.1:{free_port()}" for key in ("listen", "admin_listen")}
    await site.spawn()
    there = await guest(opens=False, Authorization=ivy.headers["Authorization"])
    there.url = f"http://{site.settings['listen']}/site/acme"
    await there.open()

    assert await ivy.ask("One") == "echo: One"
    await there.hears("echo: One")
    await site.stop()

    assert await there.ask("Two") == "echo: Two"


async def test_a_file_is_read_and_is_erased_with_its_visitor(site, guest, model, redis):
    await site.start()
    ivy = await guest()
    await ivy.ask("See this", [("../zqxname.txt", b"zqxcontent")])
    assert "zqxcontent" in json.dumps(model.requests[-1])
    assert holders(site.data_dir, "zqxcontent")

    await ivy.ask("/forget")
    assert "Erased" in await ivy.ask("/forget yes")

    await site.drain()
    for marker in ("zqxname", "zqxcontent"):
        assert [*holders(site.data_dir, marker), *in_redis(redis.client, marker)] == []
    await ivy.open()
    assert "See this" not in str(ivy.lines)


async def test_an_upload_goes_with_the_message_that_is_forgotten(site, guest):
    await site.start()
    ivy = await guest()
    await ivy.ask("My passport", [("scan.txt", b"zqxcontent")])

    assert "cannot be undone" in await ivy.ask("/forget passport")
    assert "Erased" in await ivy.ask("/forget yes")

    await site.drain()
    assert not holders(site.data_dir, "zqxcontent")


async def test_what_passes_a_limit_is_refused_with_the_reason(site, guest, monkeypatch):
    monkeypatch.setattr(messages, "LARGEST_UPLOAD_MB", 1)
    monkeypatch.setattr(messages, "DAILY_UPLOAD_MB", 2)
    monkeypatch.setattr(pages, "MOST_OPEN", 3)
    await site.start()
    ivy, file = await guest(), ("a.txt", b"Hi")

    assert (await ivy.send("x" * 100_001))[0] == 413
    assert (await ivy.send(" "))[0] == 400
    assert "of 1 MB together" in (await ivy.send("", [("big.txt", b"x" * (3 << 20))]))[1]
    assert "up to 5 files" in (await ivy.send("", [file] * 6))[1]
    assert await ivy.send("Fine", [file]) == (204, "")
    assert "limit of files" in (await (await guest(opens=False)).send("More", [file]))[1]
    async with ivy.post("listen") as second_tab:
        assert second_tab.status == 503


async def test_only_its_own_visitor_gets_a_file(site, guest, model, channel):
    channel["allow"] = ["*", "user-7"]
    model.answer_with(obey)
    await site.start()
    member, other = await guest(signed("7")), await guest(signed("8"))
    await member.ask(do("write", path="quote.html", content="40 euros"))
    await member.ask(do("send_file", path="quote.html"))
    (file,) = [file for line in member.lines for file in line["files"]]

    async with member.post("file", params={"id": file["id"]}) as response:
        assert (await response.text(), response.content_type) == (
            *("40 euros", "application/octet-stream"),
        )
    async with other.post("file", params={"id": file["id"]}) as response:
        assert response.status == 404


async def test_a_tenant_is_known_by_any_of_its_origins(site, guest, channel):
    del site.tenant["channels"]["telegram"], site.tenant["people"], channel["secret"]
    await site.start()
    ivy = await guest()
    await ivy.ask("Hello")

    channel["origins"].append("https://www.example.com")
    await site.reload()
    await ivy.open()
    assert ivy.replies == ["echo: Hello"]

    channel["origins"] = ["https://newcomer.example"]
    await site.reload()
    ivy.headers["Origin"] = "https://newcomer.example"
    assert (await ivy.send("Hello"))[0] == 401
