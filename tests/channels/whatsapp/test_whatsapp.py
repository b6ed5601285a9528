import time
from urllib.parse import urlencode

import pytest
import time_machine

from channels.errors import Undeliverable, WindowClosed
from channels.markup import split
from channels.messages import Address, Button, DeliveryReport, File, Reply
from channels.whatsapp.settings import Settings
from tests.fakes.host import hosted
from tests.fakes.platform import Upload
from tests.fakes.whatsapp import FakeWhatsApp
from tests.fakes.whatsapp_api import INVITATION
from tests.waiting import until

ADA = "+15550200001"
TO_ADA = Address(channel="whatsapp", chat=ADA)
BUTTONS = [Button(label="Yes", command="/approve 7"), Button(label="No", command="/deny 7")]
HOUR = 3600


@pytest.fixture
async def twilio():
    async with FakeWhatsApp() as twilio:
        yield twilio


@pytest.fixture
async def host(twilio):
    async with hosted(twilio) as host:
        await until(lambda: host.last_heard)
        yield host


async def send(host, to=TO_ADA, **reply):
    parts = split(Reply(**reply), host.channel.capabilities)
    return [await host.channel.send_reply(to, part) for part in parts]


def reports(host):
    return [(e.message_id, e.state) for e in host.events if isinstance(e, DeliveryReport)]


async def run_once(twilio, memory):
    """Start, catch up and stop. Return what was caught up with."""
    async with hosted(twilio, memory) as host:
        await until(lambda: host.last_heard)
        return [message.text for message in host.messages]


CALL = [("CallSid", "CA1234567890ABCDE"), ("Caller", "+14158675309"), ("Digits", "1234")]
CALL += [("From", "+14158675309"), ("To", "+18005551212")]
REPEATS = [("Sid", "CA123"), ("SidAccount", "AC123")]
REPEATS += [("Digits", digits) for digits in ("5678", "1234", "1234")]


@pytest.mark.parametrize(
    ("scheme", "fields", "signature"),
    [
        ("https", CALL, "RSOYDt4T1cUTdK1PDd93/VVr8B8="),
        ("https", CALL, "kvajT1Ptam85bY51eRf/AJRuM3w="),
        ("http", CALL, "0ZXoZLH/DfblKGATFgpif+LLRf4="),
        ("https", REPEATS, "IK+Dwps556ElfBT0I3Rgjkr1wJU="),
    ],
)
async def test_twilios_own_signature_vectors_hold_behind_a_proxy(scheme, fields, signature):
    async with FakeWhatsApp(auth_token="12345") as twilio, hosted(twilio) as host:
        host.webhook_url = f"{scheme}://mycompany.com/myapp.php"  # Only signed, never called.

        async def post(fields):
            url, headers = f"{twilio.webhook_url}?foo=1&bar=2", {"X-Twilio-Signature": signature}
            async with twilio.http.post(url, data=urlencode(fields), headers=headers) as response:
                return response.status

        assert await post(fields) == 400  # Past the signature; a call is no message.
        assert await post([*fields, ("Blank", "")]) == 401


async def test_only_the_public_address_is_trusted_and_given_for_callbacks(twilio, host):
    host.webhook_url = "https://bots.example.com/hooks/acme/whatsapp"
    assert (await twilio.say(ADA, "Hello")).status == 401
    twilio.signed_url = host.webhook_url
    assert (await twilio.say(ADA, "Hello")).status == 200
    await send(host, text="Hi")
    await until(lambda: reports(host))


@pytest.mark.parametrize("callbacks", ["before", "after"])
@pytest.mark.parametrize(
    ("code", "state"), [(None, "sent"), (63016, "window_closed"), (63018, "retry"), (1, "failed")]
)
async def test_a_callback_reports_what_became_of_a_part(twilio, host, callbacks, code, state):
    twilio.callbacks, twilio.fail_later = callbacks, [code]
    [sid] = await send(host, text="Hi")
    assert (await until(lambda: reports(host)))[0] == (sid, state)
    assert host.events[0].address == TO_ADA


@pytest.mark.parametrize("buttons", [[], BUTTONS])
async def test_a_closed_window_is_told_apart_whichever_way_twilio_says_so(twilio, host, buttons):
    twilio.close_window(ADA)
    [sid] = await send(host, text="Hi", buttons=buttons)
    assert await until(lambda: reports(host)) == [(sid, "window_closed")]
    twilio.window_error = "sync"
    with pytest.raises(WindowClosed):
        await send(host, text="Hi", buttons=buttons)
    assert (twilio.sent, twilio.attempts) == ([], 2)


async def test_only_a_configured_template_can_invite(twilio, host):
    twilio.close_window(ADA)
    assert not await host.channel.invite(TO_ADA)
    twilio.templates[INVITATION]["body"] = "{{1}} has news."
    async with hosted(twilio, template=INVITATION, template_variables={"1": "Acme"}) as host:
        assert await host.channel.invite(TO_ADA)
    assert twilio.replies(ADA) == ["Acme has news."]


@pytest.mark.parametrize(
    ("text", "consent"),
    [("STOP", "stop"), (" Stop. ", "stop"), ("start", "start"), ("/stop", None), ("stop it", None)],
)
async def test_stop_and_start_are_consent(twilio, host, text, consent):
    await twilio.say(ADA, text)
    assert host.messages[0].consent == consent


async def test_a_location_and_a_quote_arrive_as_text(twilio, host):
    [sid] = await send(host, text="Where are you?")
    event = twilio.write(ADA, "")
    event.payload |= {"Latitude": "38.7", "Longitude": "-9.1", "Label": "Café"}
    event.payload["OriginalRepliedMessageSid"] = sid
    await twilio.redeliver(event)
    [message] = host.messages
    assert (message.text, message.quoted) == ("[Location: Café; 38.7, -9.1]", "Where are you?")


async def test_someone_who_hides_their_number_can_be_allowed_and_answered(twilio, host):
    await twilio.say("PT.Ab12", "Hello")
    assert host.messages[0].sender.id == Settings.clean_id("whatsapp:PT.Ab12")
    await send(host, host.messages[0].address, text="Hi")
    assert twilio.replies("PT.Ab12") == ["Hi"]


async def test_a_message_to_another_of_the_accounts_numbers_is_ignored(twilio, host):
    event = twilio.write(ADA, "Hello")
    event.payload["To"] = "whatsapp:+15550111"
    assert ((await twilio.redeliver(event)).status, host.events) == (200, [])


async def test_one_template_serves_all_buttons_even_after_a_restart(twilio, host):
    await send(host, text="Run it?", buttons=BUTTONS)
    async with hosted(twilio, host.memory) as restarted:
        await send(restarted, text="And this?", buttons=BUTTONS[::-1])
    assert [list(message.buttons) for message in twilio.sent] == [["Yes", "No"], ["No", "Yes"]]
    assert len(twilio.templates.keys() - {INVITATION}) == 1


@pytest.mark.parametrize("text", ["Run\nit?", "x" * 1570], ids=["refused", "too long"])
async def test_buttons_that_cannot_be_sent_are_spelt_out(twilio, host, text):
    twilio.newlines_in_variables = False
    await send(host, text=text, buttons=BUTTONS)
    assert twilio.replies(ADA) == [f"{text}\n\nYes: /approve 7\nNo: /deny 7"]


async def test_a_deleted_template_is_made_again(twilio, host):
    await send(host, text="One", buttons=BUTTONS)
    twilio.templates.clear()
    await send(host, text="Two", buttons=BUTTONS)
    await send(host, text="Three", buttons=BUTTONS)
    assert [bool(message.buttons) for message in twilio.sent] == [True, False, True]


async def test_a_file_that_whatsapp_would_refuse_goes_as_a_link(twilio, host, tmp_path):
    (path := tmp_path / "a.zip").write_bytes(b"PK")
    await send(host, files=[File(path=path, name="a.zip", mime="application/zip")])
    assert twilio.replies(ADA) == [f"a.zip\n{host.origin}/media/0"]


async def test_credentials_in_the_environment_are_not_used(twilio, monkeypatch):
    for name in ("AUTH_TOKEN", "ACCOUNT_SID"):
        monkeypatch.setenv(f"TWILIO_{name}", "wrong")
    async with hosted(twilio) as host:
        await send(host, text="Hi")
    assert twilio.replies(ADA) == ["Hi"]


async def test_messages_sent_during_downtime_are_caught_up_in_order(twilio):
    await run_once(twilio, memory := {})
    for n in range(60):
        twilio.miss(ADA, str(n))
    assert await run_once(twilio, memory) == [str(n) for n in range(60)]


async def test_a_missed_voice_note_can_be_downloaded(twilio):
    await run_once(twilio, memory := {})
    event = twilio.miss(ADA, "", file=Upload("", "audio/ogg", b"sound"))
    async with hosted(twilio, memory) as host:
        message = await host.message()
        assert (message.id, message.attachments[0].kind) == (event.payload["MessageSid"], "audio")
        assert await host.channel.download(message.attachments[0], 100) == b"sound"


async def test_history_from_before_the_first_start_is_never_replayed(twilio):
    with time_machine.travel(time.time() - 5):
        twilio.miss(ADA, "Old")
    memory = {}
    assert await run_once(twilio, memory) == await run_once(twilio, memory) == []


async def test_nothing_is_replayed_once_a_repeat_could_not_be_recognised(twilio):
    memory = {}
    with time_machine.travel(time.time() - 100 * HOUR) as clock:
        await run_once(twilio, memory)
        clock.shift(51 * HOUR)
        twilio.miss(ADA, "Too old")
        clock.shift(3 * HOUR)
        twilio.miss(ADA, "In time")
    assert await run_once(twilio, memory) == ["In time"]


async def test_a_message_that_could_not_be_stored_is_fetched_again(twilio, host):
    host.storing = False
    assert (await twilio.say(ADA, "Hello")).status == 503
    await until(lambda: host.refused > 1)
    host.storing = True
    assert (await host.message()).text == "Hello"


async def test_a_listing_waits_for_the_webhook_and_repeats_nothing(twilio):
    async def two_listings():
        listings = twilio.listings
        await until(lambda: twilio.listings >= listings + 2)

    with time_machine.travel(time.time(), tick=False) as clock:
        async with hosted(twilio, catch_up_seconds=0.02) as host:
            clock.shift(2)
            await twilio.say(ADA, "Delivered")
            twilio.miss(ADA, "Lost")
            await two_listings()
            assert [message.text for message in host.messages] == ["Delivered"]
            clock.shift(30)
            await two_listings()
            await two_listings()
            assert [message.text for message in host.messages] == ["Delivered", "Lost"]


@pytest.mark.parametrize(
    "typed",
    [
        *["+1 (555) 010-0100", "1.555.010.0100", 15550100100, "WhatsApp: +15550100100"],
        *["0015550100100", "\u202a+1\u00a0555\u20110100100\u202c", "(+1) (0)555 0100100"],
    ],
)
def test_a_number_may_be_written_as_people_write_them(typed):
    settings = Settings(account_sid="AC1", auth_token="t", number=typed, allow=[typed])
    assert {settings.number} == settings.allow == {"+15550100100"}


@pytest.mark.parametrize("typed", ["(555) 010-0100", "555-010-0100", "020 7946 0000", "Ada", ""])
def test_a_number_without_its_country_code_is_refused(typed):
    with pytest.raises(ValueError, match="country code"):
        Settings.clean_id(typed)


async def test_a_clock_that_was_ahead_skips_no_missed_message(twilio):
    with time_machine.travel(time.time(), tick=False) as clock:
        async with hosted(twilio, catch_up_seconds=0.02) as host:
            await until(lambda: twilio.listings)
            clock.shift(600)
            listings = twilio.listings
            await until(lambda: twilio.listings >= listings + 2)
            clock.shift(-590)
            twilio.miss(ADA, "Lost")
            clock.shift(30)

            await until(lambda: [message.text for message in host.messages] == ["Lost"])


async def test_a_trial_account_is_diagnosed_and_its_refusals_are_explained(twilio, host):
    assert not await host.channel.diagnose()
    twilio.fail_later = [21654]
    await send(host, text="Hello")
    [report] = await until(lambda: host.events)
    assert "21654 (A Twilio trial account cannot" in report.reason

    twilio.account_type = "Trial"
    async with hosted(twilio) as trial:
        assert "Upgrade the account" in (await trial.channel.diagnose())[0]
        with pytest.raises(Undeliverable, match=r"21654 \(A Twilio trial account cannot"):
            await send(trial, text="Hello")
