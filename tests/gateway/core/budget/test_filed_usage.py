"""Who used what leaves Redis once a day is over, and no report can tell."""

from datetime import date

import pytest

from gateway.core.identity.former_tenants import tenant_on_record
from gateway.features.usage.personal_data import anonymise, usage_of
from gateway.ops.tenant_deletion import set_state
from gateway.problem import OperatorError
from gateway.store import usage_files
from gateway.store.usage_files import UsageFiles
from gateway.store.usage_lines import UsageLines
from tests.admin import ADMIN
from tests.gateway.core.budget.spending import report
from tests.gateway.core.budget.test_usage import call_as
from tests.gateway.features.memory.remembering import holders
from tests.gateway.web.console.visitors import Visitor
from tests.site import ADA
from tests.waiting import until

DAY = 24 * 3600
CALLS = {"zqxbo": 3, "cy": 2, "di": 1, "": 1}
SHEETS = "pg:usage:acme/people/*"


async def calls(site):
    return {row.person: row.calls for row in await report(site, "person", since=date.min)}


@pytest.fixture
async def lines(site, clock, monkeypatch):
    """Of a day that is over, and has not been filed."""
    monkeypatch.setattr(usage_files, "LINES_A_PAGE", 2)
    site.settings["admin_token"] = ADMIN
    site.tenant["memory"] = {"learn": False}
    gateway = await site.start()
    for person, count in CALLS.items():
        for _ in range(count):
            await call_as(gateway, person)
    assert await calls(site) == CALLS
    clock.advance(2 * DAY)
    return UsageLines(gateway.store)


async def test_an_idle_chat_has_it_filed_and_in_the_end_dropped(site, redis, clock, lines):
    await site.ask(ADA, "Hello")
    await site.drain()
    before = await report(site, "day", "person", "model", "purpose", since=date.min)

    clock.advance(DAY + 1)
    await until(lambda: redis.client.zscore("pg:due", "usage-lines acme"))
    clock.advance(3600)
    await until(lambda: not redis.client.keys(SHEETS))

    assert await report(site, "day", "person", "model", "purpose", since=date.min) == before
    own = await usage_of(site.gateway, site.gateway.config.tenants["acme"], "zqxbo")
    assert [row["calls"] for row in own] == [3]
    assert holders(site.data_dir / "tenants", "zqxbo")
    clock.advance(402 * DAY)
    await until(lambda: not holders(site.data_dir / "tenants", "zqxbo"))


async def test_a_crash_counts_nothing_twice_and_erasure_reaches_what_it_left(
    site, lines, monkeypatch
):
    add = UsageFiles.add

    def dying(*arguments):
        add(*arguments)
        raise ZeroDivisionError

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(UsageFiles, "add", dying)
        await lines.tidy("acme")
    assert await calls(site) == CALLS

    await lines.anonymise("acme", "zqxbo")

    assert not holders(site.data_dir / "tenants", "zqxbo")
    await lines.tidy("acme")
    assert await calls(site) == {"(erased)": 3, "cy": 2, "di": 1, "": 1}


async def test_erasure_and_a_tenants_deletion_keep_the_totals(site, redis, lines):
    await lines.tidy("acme")
    assert not redis.client.keys(SHEETS)

    await anonymise(site.gateway, site.gateway.config.tenants["acme"], "zqxbo")

    assert not holders(site.data_dir / "tenants", "zqxbo")
    assert await calls(site) == {"(erased)": 3, "cy": 2, "di": 1, "": 1}
    for _ in range(2):
        await lines.anonymise_all("acme")
        assert await calls(site) == {"(erased)": 6, "": 1}


async def test_a_missing_page_is_named_and_can_be_done_without(site, lines):
    await lines.tidy("acme")
    (page,) = (path for path in site.data_dir.rglob("*.rows") if "zqxbo" in path.read_text())
    page.unlink()

    with pytest.raises(OperatorError, match=f"{page} is missing"):
        await calls(site)
    async with (operator := Visitor(site.admin_url)).http:
        await operator.post("/login", token=ADMIN)
        shown = await operator.get("/t/acme/spend")
    assert "By model" in shown.text
    assert "cannot be read" in shown.text
    page.touch()
    assert "zqxbo" not in await calls(site)


async def test_missing_pages_hold_up_neither_an_erasure_nor_a_tenants_deletion(site, lines):
    await lines.tidy("acme")
    for page in list(site.data_dir.rglob("usage-lines/*/*.rows")):
        page.unlink()

    await lines.anonymise("acme", "zqxbo")
    await lines.anonymise_all("acme")

    assert await calls(site) == {"(erased)": sum(CALLS.values())}


async def test_a_damaged_page_holds_up_an_erasure_but_not_a_tenants_deletion(site, lines):
    await lines.tidy("acme")
    for page in list(site.data_dir.rglob("usage-lines/*/*.rows")):
        page.write_text("\0" + page.read_text())

    with pytest.raises(OperatorError, match=r"rows is damaged\. It says who used what on"):
        await lines.anonymise("acme", "zqxbo")
    await lines.anonymise_all("acme")

    assert await calls(site) == {"(erased)": sum(CALLS.values())}


async def test_a_page_in_a_newer_format_asks_for_an_upgrade_and_nothing_else(site, lines):
    await lines.tidy("acme")
    for page in list(site.data_dir.rglob("usage-lines/*/*.rows")):
        page.write_text(page.read_text().replace(" 1\n", " 2\n", 1))

    with pytest.raises(OperatorError, match=r"in format 2\. Upgrade Pulsegate to read it\.$"):
        await lines.anonymise("acme", "zqxbo")


async def test_erasing_the_name_of_the_erased_loses_no_line(site, lines):
    await lines.anonymise("acme", "zqxbo")
    await lines.anonymise("acme", "(erased)")

    assert await calls(site) == {"(erased)": 3, "cy": 2, "di": 1, "": 1}


async def test_nothing_is_filed_in_the_folder_of_a_tenant_that_is_being_deleted(site, redis, lines):
    await set_state(site.gateway, await tenant_on_record(site.gateway, "acme"), "deleting")

    await lines.tidy("acme")

    assert redis.client.keys(SHEETS)


async def test_the_console_ranks_a_crowd_only_on_request(site, lines, monkeypatch):
    monkeypatch.setattr("gateway.web.console.spend._LINES_RANKED", 3)
    monkeypatch.setattr("gateway.web.console.spend._ROWS_SHOWN", 2)
    await lines.tidy("acme")

    async with (operator := Visitor(site.admin_url)).http:
        await operator.post("/login", token=ADMIN)
        page = await operator.get("/t/acme/spend")
        ranked = await operator.follow(page, "Rank them")

    assert "zqxbo" not in page.text
    assert ranked.texts("td.lead")[-2:] == ["zqxbo", "cy"]
    assert "The CSV has 2 more." in ranked.text
