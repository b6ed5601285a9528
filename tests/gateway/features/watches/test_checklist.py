import pytest

from gateway.features.heartbeats.service import wake_heartbeat
from tests.fakes.model import last_user_text
from tests.gateway.features.memory.remembering import forget
from tests.gateway.features.schedules.scheduling import use
from tests.site import ADA, MEMBER

BY_THE_OPERATOR = "# Checks\r\n- Is the café open?"


@pytest.fixture
def checklist(site):
    site.tenant["heartbeat"] = {"every": "30m"}
    path = site.data_dir / "tenants" / "acme" / "shared" / "HEARTBEAT.md"
    path.parent.mkdir(parents=True)
    path.write_bytes(BY_THE_OPERATOR.encode())
    return path


async def test_an_owner_adds_an_item_that_the_next_tick_checks(site, model, checklist):
    gateway = await site.start()
    assert "Only an owner" in await use(site, "watch", MEMBER, prompt="Mine", team=True)
    for _ in range(2):
        added = await use(site, "watch", prompt="Is the <!-- TLS\ncertificate valid?", team=True)
    model.will("HEARTBEAT_OK")

    await wake_heartbeat(gateway, gateway.config.tenants["acme"], "default")
    await site.drain()

    assert "every 30m" in added
    task = last_user_text(model.requests[-1]).partition("\n\nThis is")[0]
    assert task.splitlines()[1:] == ["- Is the café open?", "- Is the <! -- TLS certificate valid?"]
    await forget(site, ADA)
    assert checklist.read_text().splitlines() == BY_THE_OPERATOR.splitlines()


async def test_the_command_shows_adds_and_removes(site, checklist):
    await site.start()
    await site.ask(ADA, "/checklist add Disk space")
    assert "Backups" in await site.ask(ADA, "/checklist add Backups and disk")

    assert "only one item" in await site.ask(ADA, "/checklist remove disk")
    assert "only one item" in await site.ask(ADA, "/checklist remove café")
    assert "over 32000 bytes" in await site.ask(ADA, f"/checklist add {'long ' * 7000}")
    left = await site.ask(ADA, "/checklist remove backups")

    assert left.splitlines()[2:] == ["- Is the café open?", "- Disk space"]


async def test_with_no_heartbeat_the_setting_is_named(site):
    await site.start()

    assert "[tenants.acme.heartbeat]" in await use(site, "watch", prompt="Disk", team=True)
    assert "[tenants.acme.heartbeat]" in await site.ask(ADA, "/checklist add Disk")
