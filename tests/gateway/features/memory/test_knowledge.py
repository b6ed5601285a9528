import json

import pytest

from gateway.config.load import load_config
from gateway.features.memory.knowledge import KnowledgeFolders
from tests.gateway.features.memory.remembering import obedient, prompt, use
from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until


@pytest.fixture
def faq(site, model):
    site.tenant["knowledge"] = {"path": "faq"}
    site.tenant["channels"]["telegram"]["allow"].append("*")
    model.answer_with(obedient)
    folder = site.data_dir / "tenants/acme/faq"
    folder.mkdir(parents=True)
    (folder / "refunds.md").write_text("Refunds take 14 days.")
    return folder


async def shown(site, model, person, question):
    await site.ask(person, question)
    return prompt(model.requests[-1])


async def test_the_first_turn_is_shown_passages_and_their_sources(site, model, faq):
    (faq / "preços.csv").write_bytes("\ufeffTabela\r\nitem;preço\r\ncafé;1,20\r\n".encode())
    await site.start()

    assert "[refunds.md]\\nRefunds take 14 days." in await shown(site, model, MEMBER, "A refund?")
    assert "café\\t1,20" in await shown(site, model, MEMBER, "Quanto custa o cafe?")
    assert len(model.requests) == 2


@pytest.mark.parametrize("guests", [False, True])
async def test_guests_are_answered_from_it_only_if_the_operator_says_so(site, model, faq, guests):
    site.tenant["knowledge"]["guests"] = guests
    await site.start()

    assert ("14 days" in await shown(site, model, STRANGER, "A refund?")) == guests
    assert ("14 days" in await use(site, STRANGER, "rag_query", query="refund")) == guests


async def test_changes_are_picked_up_and_a_bad_file_is_named(site, model, faq, caplog):
    await site.start()
    await site.ask(ADA, "Hello")

    (faq / "refunds.md").unlink()
    (faq / "returns.md").write_text("Refunds now take 30 days.")
    (faq / "scan.pdf").write_text("not a PDF")

    await until(lambda: "scan.pdf cannot be read" in caplog.text)
    latest = await shown(site, model, ADA, "A refund?")
    assert "30 days" in latest
    assert "14 days" not in latest


def test_a_warning_says_where_a_missing_folder_is_expected(site):
    site.tenant["knowledge"] = "faq"

    (warning,) = KnowledgeFolders.warnings(load_config(site.write()))

    assert f"there is no folder at {site.data_dir}/tenants/acme/faq" in warning


async def test_a_document_that_one_person_adds_is_theirs_alone(site, model):
    model.answer_with(obedient)
    gateway = await site.start()
    workspace = gateway.config.workspace("acme", "person:ada")
    workspace.mkdir(parents=True)
    (workspace / "lease.txt").write_text("The rent is 1450.")

    assert "Added lease.txt" in await use(site, ADA, "rag_ingest", path="lease.txt")

    assert "1450" in await shown(site, model, ADA, "What is the rent?")
    assert "No document matches" in await use(site, MEMBER, "rag_query", query="rent")


async def test_ingest_copies_a_folder_in_and_names_what_it_skips(site, model, tmp_path):
    manuals = tmp_path / "manuals"
    manuals.mkdir()
    (manuals / "oven.txt").write_text("Preheat the oven to 180.")
    (manuals / "empty.txt").touch()

    first = await site.run("ingest", "manuals")
    (manuals / "empty.txt").unlink()
    again = await site.run("ingest", "manuals", "--json")

    assert (first.status, again.status) == (1, 0)
    assert "empty.txt cannot be read: it is empty" in first.err
    assert json.loads(again.out)["unchanged"] == 1
    await site.start()
    assert "[manuals/oven.txt]" in await shown(site, model, ADA, "How hot is the oven?")


async def test_ingest_refuses_a_folder_that_holds_peoples_data(site):
    refused = await site.run("ingest", ".")

    assert refused.status == 1
    assert "Pulsegate's own data" in refused.err
