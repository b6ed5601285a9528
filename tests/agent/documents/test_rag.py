from dataclasses import replace

import pytest

from agent.documents import DocumentError, Documents
from agent.loop import run_loop
from agent.messages import Message
from agent.models.scripted import ScriptedModel, calls
from agent.run import Identity, Run
from agent.search import IndexEntry, SearchIndex
from tests.agent.documents.samples import pdf, scan
from tests.fakes.topic_embedder import TopicEmbedder

ADA = Identity(session="ada", person="ada")
ADA_IN_OPS = Identity(session="ops/1", person="ada", group="ops")
BOB = Identity(session="bob", person="bob")


@pytest.fixture
async def index(tmp_path):
    index = SearchIndex(tmp_path / "index.db")
    yield index
    await index.close()


@pytest.fixture
def faq(tmp_path):
    folder = tmp_path / "faq"
    (folder / "hr").mkdir(parents=True)
    (folder / "refunds.md").write_text("Refunds take 14 days.")
    (folder / "hr/leave.txt").write_text("Parental leave lasts 20 weeks.")
    return folder


@pytest.fixture
async def documents(index, faq, tmp_path):
    documents = Documents(index, tmp_path / "data", knowledge=faq)
    await documents.knowledge.sync()
    return documents


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    (tmp_path / "workspace/plan.txt").write_text("The walrus launches in June.")
    return tmp_path / "workspace"


async def requests_for(documents, text, *first, who=ADA, workspace=None):
    model, tools = ScriptedModel(*first, "ok"), documents.tools()
    run = Run(model=model, identity=who, hooks=[documents], tools=tools, workspace=workspace)
    assert (await run_loop(run, [Message(role="user", content=text)])).text == "ok"
    return model.requests


async def notes_for(documents, text, who=ADA):
    [request] = await requests_for(documents, text, who=who)
    return "".join(request.notes)


async def use(documents, name, who=ADA, workspace=None, **arguments):
    call = calls(name, **arguments)
    requests = await requests_for(documents, "do it", call, who=who, workspace=workspace)
    return requests[-1].messages[-1].content


async def test_a_turn_gets_the_relevant_passage_and_its_source_in_one_model_call(documents, faq):
    (faq / "manual.pdf").write_bytes(pdf("Welcome", "Reset the router with a pin"))
    await documents.knowledge.sync()

    notes = await notes_for(documents, "How do I reset my router?")

    assert notes.endswith("sources.\n\n[manual.pdf, page 2]\nReset the router with a pin")
    assert await notes_for(documents, "Any good films?") == ""
    assert await notes_for(documents, "Is it with the?") == ""


async def test_notes_last_the_whole_turn_and_leave_the_cached_prefix_alone(documents):
    first, second = await requests_for(documents, "refund?", calls("rag_query", query="leave"))

    assert (len(first.notes), second.notes) == (1, ())
    assert first.notes[0] in second.messages[1].content
    assert (first.instructions, first.messages[0].content) == ("", "refund?")
    assert "[hr/leave.txt]\nParental leave" in second.messages[-1].content


async def test_with_no_documents_a_turn_opens_and_creates_nothing(index, tmp_path):
    assert await notes_for(Documents(index, tmp_path / "data"), "refunds") == ""
    assert list(tmp_path.iterdir()) == []


async def test_a_damaged_index_is_rebuilt(tmp_path, faq):
    (tmp_path / "bad.db").write_text("no database" * 100)
    documents = Documents(SearchIndex(tmp_path / "bad.db"), tmp_path, knowledge=faq)

    assert "14 days" in await notes_for(documents, "refunds")


async def test_damaged_vectors_are_made_again(tmp_path, faq):
    (faq / "pets.md").write_text("A dog is welcome.")
    index = SearchIndex(tmp_path / "index.db", TopicEmbedder())
    documents = Documents(index, tmp_path, knowledge=faq)
    await documents.knowledge.sync()
    await index.close()
    (tmp_path / "index.db.vectors").write_text("no database" * 100)

    assert "A dog is welcome" in await notes_for(documents, "puppy")
    await index.close()


async def test_an_index_that_cannot_be_opened_does_not_cost_the_reply(tmp_path, faq):
    (tmp_path / "bad.db").mkdir()
    documents = Documents(SearchIndex(tmp_path / "bad.db"), tmp_path, knowledge=faq)

    assert await notes_for(documents, "refunds") == ""


async def test_knowledge_is_closed_to_guests_unless_opened(documents, index, faq, tmp_path):
    guest = replace(BOB, team=False)
    opened = Documents(index, tmp_path, knowledge=faq, guests=True)
    other = Documents(index, tmp_path, tenant="globex", knowledge=tmp_path / "theirs")

    assert await notes_for(documents, "refunds", guest) == ""
    assert "No document" in await use(documents, "rag_query", guest, query="refunds")
    assert "14 days" in await notes_for(opened, "refunds", guest)
    assert await notes_for(other, "refunds", replace(ADA, tenant="globex")) == ""
    assert await notes_for(documents, "refunds", replace(ADA, tenant="globex")) == ""


async def test_a_folder_is_synced_by_what_changed_and_problems_are_listed(documents, faq, tmp_path):
    (faq / "refunds.md").write_text("Refunds take thirty days.")
    (faq / "hr/leave.txt").rename(faq / "leave.txt")
    (faq / "notes.txt").write_bytes(b"\0\0")
    (faq / "~$open.docx").write_bytes(b"lock")
    (tmp_path / "outside.txt").write_text("walrus")
    (faq / "link.txt").symlink_to(tmp_path / "outside.txt")
    steps = []

    report = await documents.knowledge.sync(lambda *step: steps.append(step))

    assert (report.added, report.changed) == (["leave.txt"], ["refunds.md"])
    assert report.removed == ["hr/leave.txt"]
    assert [problem.split()[0] for problem in report.problems] == ["link.txt", "notes.txt"]
    assert steps == [("leave.txt", 1, 3), ("notes.txt", 2, 3), ("refunds.md", 3, 3)]
    found = [hit.entry.text for hit in await documents.search(ADA, "refunds leave walrus")]
    assert sorted(found) == [
        "[leave.txt]\nParental leave lasts 20 weeks.",
        "[refunds.md]\nRefunds take thirty days.",
    ]
    assert (await documents.knowledge.sync()).unchanged == 2


async def test_a_file_that_can_no_longer_be_read_gives_no_stale_answers(documents, faq):
    (faq / "refunds.md").write_text("")

    report = await documents.knowledge.sync()

    assert report.problems == ["refunds.md cannot be read: it is empty."]
    assert await notes_for(documents, "refunds") == ""


async def test_scanned_pages_are_named_as_not_searched(documents, faq):
    (faq / "scan.pdf").write_bytes(pdf(scan()))
    (faq / "lease.pdf").write_bytes(pdf("The lease ends in May.", scan()))

    report = await documents.knowledge.sync()

    assert report.problems == ["scan.pdf is a scan, which has no text to search."]
    assert sorted(hit.entry.text for hit in await documents.search(ADA, "lease")) == [
        "[lease.pdf, page 1]\nThe lease ends in May.",
        "[lease.pdf, what is left out]\nPictures, not searched: page 2.",
    ]
    assert await documents.knowledge.files() == [
        ("hr/leave.txt", 1, ""),
        ("lease.pdf", 2, "Pictures, not searched: page 2."),
        ("refunds.md", 1, ""),
        ("scan.pdf", 0, ""),
    ]


async def test_files_that_shrink_together_leave_no_old_passages(documents, faq):
    for text in ("The walrus swims. " * 300, "A seal."):
        for name in ("refunds.md", "hr/leave.txt"):
            (faq / name).write_text(text)
        assert len((await documents.knowledge.sync()).changed) == 2

    assert await documents.search(ADA, "walrus") == []
    assert len(await documents.search(ADA, "seal")) == 2


async def test_a_missing_folder_is_a_problem(index, tmp_path):
    report = await Documents(index, tmp_path, knowledge=tmp_path / "typo").knowledge.sync()
    assert "typo cannot be read: No such file" in report.problems[0]


@pytest.mark.parametrize(
    ("adder", "reader", "outsiders"),
    [
        (ADA, replace(ADA, session="elsewhere"), [BOB, ADA_IN_OPS]),
        (ADA_IN_OPS, replace(ADA_IN_OPS, session="ops/2", person="bob"), [ADA, BOB]),
    ],
)
async def test_what_is_ingested_is_for_that_person_or_group(
    documents, workspace, adder, reader, outsiders
):
    added = await use(documents, "rag_ingest", adder, workspace, path="plan.txt")

    assert added == "Added plan.txt. Passages: 1."
    assert "in June" in await notes_for(documents, "walrus", reader)
    for outsider in outsiders:
        assert await documents.search(outsider, "walrus") == []


async def test_only_workspace_files_can_be_ingested(documents, workspace, tmp_path):
    (tmp_path / "secret.txt").write_text("walrus")
    (workspace / "link.txt").symlink_to(tmp_path / "secret.txt")

    for path in ("../secret.txt", str(tmp_path / "secret.txt"), "link.txt", "absent.txt", "."):
        assert "Added" not in await use(documents, "rag_ingest", ADA, workspace, path=path)
    assert "workspace" in await use(documents, "rag_ingest", path="plan.txt")
    assert await documents.search(ADA, "walrus") == []


@pytest.mark.parametrize("name", ["../a.txt", "/a.txt", ".a.txt", "refunds.md/a.txt", "a.png"])
async def test_a_file_that_cannot_be_added_changes_nothing(documents, tmp_path, name):
    with pytest.raises(DocumentError):
        await documents.knowledge.add(name, b"walrus")

    assert list(tmp_path.rglob("*a.txt")) == await documents.search(ADA, "walrus") == []


async def test_another_host_rebuilds_its_index_and_forgetting_reaches_both(documents, tmp_path):
    await documents.own(ADA).add("plan.txt", b"The walrus launches in June.")
    elsewhere = SearchIndex(tmp_path / "other-host.db")
    there = Documents(elsewhere, tmp_path / "data")
    assert "in June" in await notes_for(there, "walrus")

    await documents.forget(ADA)

    assert await there.search(ADA, "walrus") == await documents.search(ADA, "walrus") == []
    await there.sweep()
    assert not any(b"walrus" in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())
    await elsewhere.close()


async def test_what_an_earlier_version_misread_is_read_again_once(index, documents, faq):
    (path := faq / "staff.csv").write_bytes("Ad;Şehir\nAyşe Yılmaz;İstanbul".encode("cp1254"))
    scope, stat = documents.knowledge.scope, path.stat()
    misread = IndexEntry(
        id="staff.csv#0", scope=scope, source="staff.csv", text="Ayþe Yýlmaz Ýstanbul"
    )
    cursor = f"1 {stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"
    await index.advance(scope, "staff.csv", cursor, [misread], replace=True)

    first, second = await documents.knowledge.sync(), await documents.knowledge.sync()

    assert (first.changed, second.changed) == (["staff.csv"], [])
    (hit,) = await documents.search(ADA, "Ayşe Ayþe")
    assert hit.entry.text.endswith("Ayşe Yılmaz\tİstanbul")
