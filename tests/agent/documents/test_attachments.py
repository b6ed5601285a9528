import json

import pytest

from agent.documents import Assets, Attachments, DocumentError, FileAssetStore, Processors
from agent.loop import run_loop
from agent.messages import Media, Message
from agent.models.scripted import ScriptedModel, calls
from agent.run import Run
from agent.sessions import MemoryLedger, Session, erase
from agent.tools.base import ToolResult, tool
from tests.agent.documents.samples import colour_of, pdf, png, scan

OWNER = ("default", "default")


def photo(width):
    return Media(mime="image/png", name=f"{width}.png", data=png(width))


def note(text, name="note.txt"):
    return Media(mime="text/plain; charset=utf-8", name=name, data=text.encode())


class Chat:
    def __init__(self, root):
        self.root, self.ledger = root, MemoryLedger()
        self.assets = Assets(FileAssetStore(root))

    async def say(self, *media, first=(), tools=(), **options):
        """Take a turn with nothing left in memory, and return what the model was last shown."""
        hook = Attachments(Assets(FileAssetStore(self.root), self.assets.processors), **options)
        model, session = ScriptedModel(*first, "ok"), Session(self.ledger)
        run = Run(model=model, journal=session, hooks=[hook], tools=[hook.tool(), *tools])
        album = [Message(role="user", content="look", media=(each,)) for each in media]
        outcome = await run_loop(run, album or [Message(role="user", content="look")])
        await session.append(outcome.unsaved)
        return model.requests[-1].messages

    async def saved(self):
        return await Session(self.ledger).load()


@pytest.fixture
def chat(tmp_path):
    return Chat(tmp_path)


def pictures(messages):
    return [media.data for message in messages for media in message.media]


async def test_an_image_is_stored_as_a_file_and_seen_again_on_a_later_turn(chat, tmp_path):
    first = await chat.say(photo(5))
    later = await chat.say()

    assert pictures(later) == [png(5)]
    assert later[0] == first[0]
    [stored] = (await chat.saved())[0].media
    assert stored.data is None
    assert (tmp_path / "default/default/assets" / stored.asset).read_bytes() == png(5)
    [asset] = await chat.assets.index(*OWNER)
    assert (asset.name, asset.size, asset.status) == ("5.png", len(png(5)), "completed")


async def test_every_photo_of_an_album_is_shown_also_while_tools_add_more(chat):
    camera = tool(lambda: ToolResult("taken", (photo(99),)), name="camera")
    await chat.say(photo(50), photo(51))

    album = [photo(width) for width in range(1, 15)]
    shown = await chat.say(*album, first=[calls("camera")], tools=[camera])

    assert pictures(shown) == [*(each.data for each in album), png(99)]


@pytest.mark.parametrize("make", [photo, lambda n: note(f"{n:04}" * 1_500)])
async def test_old_files_go_in_rare_batches_so_that_the_prompt_mostly_grows(chat, make):
    requests = [await chat.say(make(n)) for n in range(1, 25)]

    rewritten = [n for n in range(1, 24) if requests[n][: len(requests[n - 1])] != requests[n - 1]]
    assert rewritten == [12, 20]
    assert sum("Not shown" in message.content for message in requests[12]) == 8


async def test_an_image_that_was_let_go_can_be_asked_for(chat):
    await chat.say(photo(1))
    shown = await chat.say(photo(2), photo(3), images=2)
    oldest = (await chat.saved())[0].media[0].asset

    assert pictures(shown) == [png(2), png(3)]
    assert f"1.png, asset {oldest}. Not shown" in shown[0].content
    shown = await chat.say(first=[calls("read_attachment", asset=oldest)], images=2)
    assert pictures(shown) == [png(1)]


async def test_scanned_pages_are_shown_with_the_text_and_again_on_request(chat):
    await chat.say(Media(mime="application/pdf", name="a.pdf", data=pdf("Typed", scan("blue"))))
    asset = (await chat.saved())[0].media[0].asset

    shown = await chat.say(first=[calls("read_attachment", asset=asset)])

    for message in (shown[0], shown[-1]):
        assert "[Shown as images, in this order: page 2.]\n[page 1]\nTyped" in message.content
        assert list(map(colour_of, message.media)) == ["blue"]


async def test_what_an_earlier_reader_made_of_a_file_is_made_again(chat):
    data = "Ayşe Yılmaz".encode("cp1254")
    id_ = (await chat.assets.keep(*OWNER, Media(mime="text/plain", data=data))).asset
    entry = {"version": 1, "id": id_, "mime": "text/plain", "name": "", "size": 11, "sha256": ""}
    stored = {
        f"{id_}.json": json.dumps(entry | {"status": "completed", "problem": ""}).encode(),
        f"{id_}.content": '{"sections": [{"text": "Ayþe Yýlmaz"}], "image": null}'.encode(),
    }
    await chat.assets.store.write(*OWNER, stored)

    assert (await chat.assets.content(*OWNER, id_)).text == "Ayşe Yılmaz"


async def test_an_image_from_a_tool_is_stored_too(chat):
    camera = tool(lambda: ToolResult("taken", (photo(7),)), name="camera")

    assert pictures(await chat.say(first=[calls("camera")], tools=[camera])) == [png(7)]
    assert pictures(await chat.saved()) == [None]


async def test_a_long_document_is_read_once_previewed_and_paged(chat):
    reads = []

    async def counting(data, charset):
        reads.append(charset)
        return await Processors().read(data, mime="text/plain")

    chat.assets.processors.register("text/plain", counting)
    shown = await chat.say(note("a" * 8_000 + "THE END"))
    asset = (await chat.saved())[0].media[0].asset
    paged = await chat.say(first=[calls("read_attachment", asset=asset, offset=8_000)])

    assert "7 more characters: read_attachment, offset 8000" in shown[0].content
    assert (paged[-1].content, reads) == ("THE END", ["utf-8"])
    assert (await chat.saved())[0].content == "look"


async def test_the_model_is_told_why_a_file_cannot_be_read(chat):
    shown = await chat.say(Media(mime="image/png", name="bad.png", data=png()[:45]))

    assert "bad.png cannot be read: the image is damaged" in shown[0].content
    assert pictures(shown) == []
    assert [asset.status for asset in await chat.assets.index(*OWNER)] == ["failed"]


async def test_another_sessions_asset_cannot_be_read(chat):
    asset = (await chat.assets.keep("default", "bob", note("private"))).asset

    for guess in (asset, f"../../bob/assets/{asset}"):
        shown = await chat.say(first=[calls("read_attachment", asset=guess)])
        assert "no such file" in shown[-1].content


async def test_erasure_deletes_a_file_and_what_was_read_of_it(chat, tmp_path):
    await chat.say(note("xylophonia " * 1_000), photo(1))
    sent, beside, *_ = await chat.saved()
    await chat.say(photo(1), first=[calls("read_attachment", asset=sent.media[0].asset)])

    await erase(Session(chat.ledger), ids=[sent.id, beside.id], assets=chat.assets)

    assert [asset.name for asset in await chat.assets.index(*OWNER)] == ["1.png"]
    assert not any(b"xylophonia" in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())
    assert "xylophonia" not in "".join(await chat.ledger.read(0))
    await chat.assets.delete(*OWNER)
    assert await chat.assets.store.names(*OWNER) == []


async def test_a_newer_format_is_refused(chat):
    asset = (await chat.assets.keep(*OWNER, note("hi"))).asset
    await chat.assets.store.write(*OWNER, {f"{asset}.json": b'{"version": 2}'})

    with pytest.raises(DocumentError, match="newer Pulsegate"):
        await chat.assets.content(*OWNER, asset)
