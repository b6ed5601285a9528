"""Tools that a package adds by entry point."""

import tomllib
from pathlib import Path

import pytest

from gateway.app.installed import config_warnings
from gateway.cli.shared import config_at
from gateway.config.load import BadConfig
from gateway.problem import OperatorError
from tests.gateway.features.tools.obedient import do, heard, offered
from tests.site import ADA, MEMBER, STRANGER

EXAMPLE = Path(__file__).parents[4] / "examples/workdays_tool"
ORDER = do("add_workdays", start="2027-01-01", days=3)
ANSWER = "Wednesday 2027-01-06"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Leaves the metadata that an installer would."""

    def install(**points):
        record = tmp_path / "packages" / "added-1.dist-info"
        record.mkdir(parents=True)
        (record / "METADATA").write_text("Name: added\nVersion: 1\n")
        lines = (f"{name} = {value}\n" for name, value in points.items())
        (record / "entry_points.txt").write_text(f"[pulsegate.tools]\n{''.join(lines)}")
        monkeypatch.syspath_prepend(record.parent)
        monkeypatch.syspath_prepend(EXAMPLE)

    return install


@pytest.fixture
def example(install):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    install(**project["entry-points"]["pulsegate.tools"])


async def test_the_example_serves_a_member_and_no_guest(example, site, model):
    site.tenant["channels"]["telegram"]["allow"] = [
        "*",
        *site.tenant["channels"]["telegram"]["allow"],
    ]
    await site.start()

    assert "no tool named 'add_workdays'" in await site.ask(STRANGER, ORDER)
    assert "add_workdays" not in offered(model.requests[0])
    assert ANSWER in await site.ask(MEMBER, ORDER)


async def test_it_can_be_turned_off(example, site):
    site.tenant["tools"] = {"off": ["add_workdays"]}
    await site.start()

    assert "no tool named 'add_workdays'" in await site.ask(ADA, ORDER)


async def test_it_can_be_made_to_ask(example, site, telegram):
    site.tenant["tools"] = {"ask": ["add_*"]}
    await site.start()

    assert "Approval needed" in await site.ask(ADA, ORDER)
    await site.ask(ADA, "/approve")
    assert await heard(telegram, telegram.user(ADA), ANSWER)


async def test_its_result_is_outside_content(example, site):
    await site.start()
    await site.ask(ADA, ORDER)
    # Escaped, so that it is not an address that the person wrote.
    fetch = do("web_fetch", url="http://unnamed.invalid/").replace("unnamed", r"\u0075nnamed")

    assert "/approve" in await site.ask(ADA, fetch)


async def test_the_config_knows_its_name(example, site):
    site.tenant["tools"] = {"off": ["add_workdays"], "ask": ["add_workday"]}

    with pytest.raises(BadConfig, match='Did you mean "add_workdays"') as raised:
        config_at(site.write())

    assert "tools.off" not in str(raised.value)


async def test_a_plain_function_takes_its_entry_points_name(install, site):
    install(is_leap="calendar:isleap")
    await site.start()

    assert "true" in await site.ask(ADA, do("is_leap", year=2028))


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        ("nowhere:at_all", '"count" cannot be loaded from nowhere:at_all'),
        ("pulsegate_workdays:add_workdays", 'its entry point is "count"'),
    ],
)
async def test_a_broken_one_is_named_by_check_and_stops_the_start(install, site, value, fault):
    install(count=value)

    assert fault in "\n".join(config_warnings(config_at(site.write())))
    with pytest.raises(OperatorError, match=fault):
        await site.start()


async def test_it_cannot_take_a_built_in_tools_name(install, site):
    install(bash="calendar:isleap")

    with pytest.raises(OperatorError, match="'bash' is declared twice"):
        await site.start()
