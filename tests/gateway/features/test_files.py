import io
import json
import re

import pytest
from aiohttp import ClientSession
from PIL import Image

from tests.agent.documents.samples import pdf, scan, zipped
from tests.fakes.platform import Upload
from tests.site import ADA, STRANGER
from tests.waiting import until

VOICE = Upload("voice.ogg", "audio/ogg", b"OggS voice")


def photo():
    saved = io.BytesIO()
    Image.new("RGB", (8, 8), "red").save(saved, "JPEG")
    return Upload("photo.jpg", "image/jpeg", saved.getvalue())


def workspace(site):
    return site.data_dir / "tenants/acme/workspaces/person:ada"


@pytest.fixture
async def anywhere(platform, bare_site):
    bare_site.add_channel(platform)
    await bare_site.start()
    return bare_site


async def test_an_image_reaches_the_model_now_and_on_a_later_turn(anywhere, platform, model):
    if not platform.has_files:
        pytest.skip("people cannot send a bot files here")

    await anywhere.ask(ADA, "What is this?", file=photo())
    await anywhere.ask(ADA, "And its colour?")

    assert all("data:image/jpeg;base64," in json.dumps(request) for request in model.requests)


async def test_the_agent_sends_a_file(anywhere, platform, model):
    workspace(anywhere).mkdir(parents=True)
    (workspace(anywhere) / "report.pdf").write_bytes(b"%PDF report")
    model.will_call("send_file", path="report.pdf")
    model.will_say("Here it is.")

    await platform.say(platform.user(ADA), "Send the report")
    await until(lambda: "Here it is." in platform.replies(platform.user(ADA)))

    if upload := platform.sent[0].file:
        assert upload.content == b"%PDF report"
    else:
        link = re.search(r"http://[^\s>|)]+", platform.sent[0].raw)[0]
        async with ClientSession() as http, http.get(link) as response:
            assert await response.read() == b"%PDF report"
        assert await anywhere.get("/media/guess/report.pdf") == 404


async def test_a_document_is_read_and_lands_in_the_workspace_under_a_safe_name(site, model):
    await site.start()
    upload = Upload("../../my $(prices).csv", "text/csv", "item;price\r\ncafé;3\r\n".encode())

    await site.ask(ADA, "Summarise", file=upload)

    (saved,) = (workspace(site) / "inbox").iterdir()
    assert saved.read_bytes() == upload.content
    assert re.fullmatch(r"[\w.-]+csv", saved.name)
    assert f"inbox/{saved.name}" in json.dumps(model.requests[0])
    assert "café" in json.dumps(model.requests[0], ensure_ascii=False)


async def test_a_voice_note_is_transcribed(site, model):
    site.tables["models"]["ears"] = model.settings("openai/whisper-1")
    site.tenant["transcriber"] = "ears"
    await site.start()

    assert model.transcript in await site.ask(ADA, "", file=VOICE)


async def test_a_voice_note_that_cannot_be_heard_is_not_met_with_silence(site, model):
    site.tables["models"]["ears"] = model.settings("openai/whisper-1", api_key="wrong-key")
    await site.start()
    assert "cannot listen to voice notes" in await site.ask(ADA, "", file=VOICE)

    site.tenant["transcriber"] = "ears"
    await site.reload()

    assert "could not make out" in await site.ask(ADA, "", file=VOICE)
    assert model.requests == []


async def test_the_sender_is_told_of_a_damaged_file_and_its_bytes_reach_no_prompt(
    site, telegram, model
):
    await site.start()
    damaged = Upload("scan.pdf", "application/pdf", b"%PDF-1.7 GIBBERISH\x00\xff")

    assert "could not read scan.pdf" in await site.ask(ADA, "What does it say?", file=damaged)
    await site.drain()

    assert len(telegram.sent) == 2
    assert "The sender has been told" in json.dumps(model.requests)
    assert "GIBBERISH" not in json.dumps(model.requests)


async def test_an_oversized_file_is_refused_without_a_download(site, telegram, model):
    await site.start()
    document = {"file_id": "x", "file_unique_id": "x", "file_name": "big.zip", "file_size": 1 << 30}

    await telegram.say_with(telegram.user(ADA), document=document)

    await until(lambda: telegram.sent)
    assert telegram.replies(telegram.user(ADA)) == ["I could not take big.zip: the limit is 25 MB."]
    assert telegram.called("getFile") == model.requests == []


async def test_a_file_cannot_be_sent_by_a_link_out_with_a_secret_or_by_a_guest(
    site, telegram, model
):
    site.tenant["channels"]["telegram"]["allow"] = ["*"]
    await site.start()
    workspace(site).mkdir(parents=True)
    (workspace(site) / "link").symlink_to(site.path)
    (workspace(site) / "leak.txt").write_text(telegram.token)

    for person, path in [(ADA, "link"), (ADA, "leak.txt"), (STRANGER, "leak.txt")]:
        model.will_call("send_file", path=path)
        await site.ask(person, "Send it")

    assert [message.file for message in telegram.sent] == [None] * 3


@pytest.mark.usefixtures("unhurried")
async def test_a_rooms_album_is_taken_whole_when_its_caption_mentions_the_bot(
    site, telegram, model
):
    await site.start()
    room, ada = telegram.room(1), telegram.user(ADA)
    for text, mention in [("Compare these", True), ("", False)]:
        event = telegram.write(ada, text, room=room, mention=mention, file=photo())
        event.payload["message"]["media_group_id"] = "album"
        await telegram.redeliver(event)
        await until(lambda: not telegram.pending)

    await until(lambda: telegram.sent)

    assert json.dumps(model.requests[0]).count("data:image/jpeg") == 2


@pytest.mark.parametrize("count", [6, 10])
@pytest.mark.usefixtures("unhurried")
async def test_the_model_sees_all_of_an_album_at_once(site, telegram, model, count):
    await site.start()
    await site.ask(ADA, "An older one", file=photo())
    ada = telegram.user(ADA)

    for number in range(count):
        event = telegram.write(ada, "" if number else "Which is best?", file=photo())
        event.payload["message"]["media_group_id"] = "album"
        await telegram.redeliver(event)

    # The last request may be one that follows the turn, and has no images.
    await until(lambda: count + 1 in (json.dumps(r).count("data:image/") for r in model.requests))


async def test_a_scanned_page_reaches_the_model_and_both_hear_of_those_that_do_not(
    site, telegram, model
):
    await site.start()
    model.will_say("A lease.")
    upload = Upload("lease.pdf", "application/pdf", pdf("Typed", *[scan()] * 12))

    await site.ask(ADA, "What is this?", file=upload)
    await site.drain()

    notice, answer = telegram.replies(telegram.user(ADA))
    sent = json.dumps(model.requests[0])
    assert re.fullmatch(r"About lease\.pdf: Only 10 .*: page 12 to 13\.", notice)
    assert (answer, sent.count("data:image/jpeg")) == ("A lease.", 10)
    assert "Typed" in sent
    assert "page 12 to 13" in sent


async def test_both_hear_which_encoding_was_assumed(site, model):
    await site.start()
    upload = Upload("a.csv", "text/csv", "name\nMuñoz".encode("cp1252"))

    notice = await site.ask(ADA, "Who?", file=upload)
    await site.drain()

    assumed = re.search(r"taken to be .*\(Windows-125\d\)", notice)[0]
    assert assumed in json.dumps(model.requests[0])


@pytest.mark.parametrize("person", [ADA, STRANGER])
async def test_a_zip_is_read_and_not_refused(site, telegram, model, person):
    site.tenant["channels"]["telegram"]["allow"] = ["*"]
    await site.start()
    model.will_say("At noon.")

    await site.ask(
        person, "When?", file=Upload("a.zip", "application/zip", zipped({"a.txt": "Lunch"}))
    )
    await site.drain()

    assert telegram.replies(telegram.user(person)) == ["At noon."]
    assert "Lunch" in json.dumps(model.requests[0])


async def test_a_type_with_no_reader_is_refused_only_where_no_tool_can_open_it(site, model):
    site.tenant["channels"]["telegram"]["allow"] = ["*"]
    await site.start()
    upload = Upload("shop.db", "application/octet-stream", b"SQLite format 3\0")

    to_owner = await site.ask(ADA, "Sum it", file=upload)
    await site.drain()
    to_guest = await site.ask(STRANGER, "Sum it", file=upload)

    assert to_owner.startswith("I have shop.db in my workspace.")
    assert re.search(r"inbox/\w+-shop\.db", json.dumps(model.requests[0]))
    assert to_guest.startswith("I could not read shop.db: its type is not supported.")


async def test_a_refusal_says_its_cause_once(site):
    await site.start()
    locked = Upload("a.pdf", "application/pdf", pdf("x", password="pw"))

    assert await site.ask(ADA, "Read it", file=locked) == (
        "I could not read a.pdf: it is protected by a password. Save a copy without one."
    )
