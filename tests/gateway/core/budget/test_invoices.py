import csv
import json

import pytest

from tests.admin import ADMIN, CONSOLE, fetch, give_tokens
from tests.fakes.model import Reply
from tests.gateway.core.budget.spending import GUEST, let_guests_in
from tests.site import ADA, MEMBER
from tests.waiting import until


@pytest.fixture
async def billed(site, model):
    """One call, which costs $0.12 and is charged at $0.18."""
    give_tokens(site)
    site.tenant |= {"billing": {"markup": 1.5}, "budget": {"monthly_usd": 100}}
    await site.start()
    model.will(Reply("Hello.", usage=(100, 20, 0)))
    await site.ask(ADA, "Hello")
    await site.drain()


async def page(site, token, path):
    status, text = await fetch(site.admin_url + path, token)
    assert status == 200
    return text


async def invoice(site, token, path="/spend.csv"):
    (row,) = csv.DictReader((await page(site, token, path)).lstrip("\ufeff").splitlines())
    return row["tenant"], {name: float(row[name]) for name in ("usd", "charged_usd") if name in row}


async def test_a_client_sees_what_it_is_charged_and_never_the_cost(site, billed):
    (trace,) = await site.gateway.store.reports.recent("acme", 1)
    assert await invoice(site, CONSOLE, "/t/acme/spend.csv") == ("acme", {"usd": 0.18})
    for path in ("", "spend", f"messages/{trace.reference}"):
        text = await page(site, CONSOLE, f"/t/acme/{path}")
        assert ("$0.18" in text, "$0.12" in text, "$100" in text) == (True, False, False), path
    metrics = await page(site, CONSOLE, "/metrics")
    assert ("} 0.18\n" in metrics, "} 0.12\n" in metrics) == (True, False)
    told = await site.ask(ADA, "/usage")
    assert ("$0.18" in told, "$0.12" in told, "cap of $150" in told) == (True, False, True)


async def test_the_operator_sees_both_and_a_new_markup_changes_no_past_call(
    site, billed, pulsegate
):
    site.tenant["billing"] = {"markup": 3}
    await site.reload()

    assert await invoice(site, ADMIN) == ("acme", {"usd": 0.12, "charged_usd": 0.18})
    table = (await pulsegate("usage", "--config", site.path)).output
    for text in (table, await page(site, ADMIN, "/spend")):
        assert ("$0.12" in text, "$0.18" in text) == (True, True)


async def test_a_tenant_that_is_removed_stays_in_the_months_usage(site, billed, pulsegate):
    del site.tables["tenants"]["acme"]
    await site.reload()

    assert await invoice(site, ADMIN) == ("acme", {"usd": 0.12, "charged_usd": 0.18})
    assert "$0.18" in await page(site, ADMIN, "/spend")
    for only in ([], ["--tenant=acme"]):
        done = await pulsegate("usage", "--json", "--config", site.path, *only)
        assert [(r["tenant"], r["charged_usd"]) for r in json.loads(done.output)] == [
            ("acme", 0.18)
        ]


async def test_each_reader_is_shown_what_the_cache_saved_in_their_own_money(
    site, billed, model, pulsegate
):
    model.will(Reply("Hello again.", usage=(900, 20, 800)))
    await site.ask(ADA, "Hello")
    await site.drain()

    for token, base, saved in [(ADMIN, "", 0.72), (CONSOLE, "/t/acme", 1.08)]:
        sheet = await page(site, token, f"{base}/spend.csv?by=person")
        (row,) = csv.DictReader(sheet.splitlines())
        assert (float(row["cached_share"]), float(row["saved_usd"])) == (0.8, saved)
        text = await page(site, token, f"{base}/spend")
        assert "80% from the cache" in text
        assert ("$0.72" in text, "$1.08" in text) == (saved == 0.72, saved == 1.08)
    assert "80% of the input, which saved $1.08" in await site.ask(ADA, "/usage")
    assert "cache" not in await site.ask(MEMBER, "/usage")
    _, row = (await pulsegate("usage", "--config", site.path)).output.splitlines()
    assert row.split()[-5:-2] == ["800", "(80%)", "$0.72"]


async def test_a_guest_is_not_told_the_models_name(site, model):
    let_guests_in(site)
    await site.start()

    told = [await site.ask(GUEST, words) for words in ("/status", "/model", "/usage", "Hello")]

    assert "(guest)" in told[0]
    assert "fake-model" not in json.dumps([told, model.requests[-1]["messages"]])
    assert "fake-model" in await site.ask(ADA, "/status")


async def test_a_persons_export_has_no_model_and_no_cost(site, billed, pulsegate, model):
    text = (
        await pulsegate("export", "ada", "--tenant=acme", "--json", "--config", site.path)
    ).output

    assert (json.loads(text)["usage"][0]["input_tokens"], "Hello." in text) == (100, True)
    assert [each for each in (model.requests[0]["model"], "usd") if each in text] == []


async def test_the_operator_is_told_a_spent_caps_cost(site, model, telegram):
    site.settings["operator"] = {"tenant": "acme", "to": "ada"}
    site.tenant |= {"billing": {"markup": 1.5}, "budget": {"monthly_usd": 10}}
    await site.start()
    model.will(Reply("Hello.", usage=(100_000, 20, 0)))

    await site.ask(ADA, "Hello")

    await until(lambda: "Your cost is $10.00" in str(telegram.replies(telegram.user(ADA))))
    assert "$15.00" in str(telegram.replies(telegram.user(ADA)))
