"""The operator's commands, on a server with several tenants."""

import json

import pytest

from tests.gateway.web.console.visitors import bury
from tests.site import ADA, STRANGER
from tests.waiting import until


@pytest.fixture
def broken(site):
    site.settings["tenants_dir"] = "tenants"
    (site.folder / "tenants").mkdir()
    (site.folder / "tenants/globex.toml").write_text("retired_key = true")
    site.write()


async def test_a_code_is_listed_and_let_in_without_naming_its_tenant(site, pulsegate):
    site.tables["tenants"] = {"globex": {}} | site.tables["tenants"]
    await site.start()
    await site.ask(STRANGER, "Hello")
    (row,) = json.loads((await pulsegate("pair", "--json")).output)

    done = await pulsegate("pair", row["code"].lower(), "--json")

    assert json.loads(done.output) == {"tenant": "acme", "id": row["id"], "role": "guest"}
    await site.drain()
    assert await site.ask(STRANGER, "Hello") == "echo: Hello"
    assert "--tenant" in (await pulsegate("pair", "--revoke", row["id"])).output
    assert (await pulsegate("pair", "--revoke", row["id"], "--tenant=acme")).exit_code == 0
    assert row["id"] not in (await pulsegate("pair")).output


async def test_a_resend_reports_in_json_too(site, telegram, pulsegate):
    await site.start()
    await bury(site, "Late news")

    resent = await pulsegate("dead-letters", "--resend=all", "--json")

    assert json.loads(resent.output) == {"resent": 1}
    await until(lambda: telegram.replies(telegram.user(ADA)) == ["Late news"])


@pytest.mark.usefixtures("broken")
async def test_status_names_a_tenant_whose_file_is_broken(pulsegate):
    assert "retired_key: is not a known key" in (await pulsegate("status")).output
    assert list(json.loads((await pulsegate("status", "--json")).output)["broken"]) == ["globex"]


@pytest.mark.usefixtures("broken")
async def test_a_command_for_a_broken_tenant_never_goes_to_the_other(pulsegate):
    assert "Say which tenant" in (await pulsegate("pair", "--revoke=telegram:1")).output
    assert "retired_key" in (await pulsegate("trace", "--tenant=globex")).output


@pytest.mark.parametrize("command", ["status", "pair", "dead-letters", "token"])
async def test_in_the_wrong_folder_it_says_so_and_reports_on_no_other_data(
    pulsegate, monkeypatch, tmp_path, command
):
    monkeypatch.setenv("HOME", str(tmp_path))

    result = await pulsegate(command)

    assert (result.exit_code, "pass --config" in result.output) == (1, True)


async def test_service_install_names_a_fault_in_the_config(pulsegate, tmp_path):
    (tmp_path / "pulsegate.toml").write_text("gateway = 3")

    assert "must be a table" in (await pulsegate("service", "install", "--user", "--print")).output
