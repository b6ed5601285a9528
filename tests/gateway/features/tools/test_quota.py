import pytest

from tests.fakes.platform import Upload
from tests.gateway.features.tools.obedient import do, transcript, workspace
from tests.site import ADA, MEMBER


@pytest.fixture
async def full(site):
    site.tenant["workspace_mb"] = 2
    (video := workspace(site) / "inbox/video").parent.mkdir(parents=True)
    video.write_bytes(bytes(2 << 20))
    await site.start()


async def test_a_full_workspace_takes_no_more_until_a_file_is_emptied(site, full):
    note = do("write", path="note", content="Hello")

    assert "would pass its limit of 2 MiB" in await site.ask(ADA, note)
    assert "Wrote 5 bytes" in await site.ask(MEMBER, note)

    await site.ask(ADA, do("write", path="inbox/video", content=""))
    assert "Wrote 5 bytes" in await site.ask(ADA, note)


async def test_an_attachment_is_read_all_the_same_and_the_model_is_told(site, full, model):
    await site.ask(ADA, "See this", file=Upload("menu.txt", "text/plain", b"Quince tart"))

    shown = transcript(model.requests[-1])
    assert "Quince tart" in shown
    assert "menu.txt is not in your workspace" in shown
    assert [path.name for path in (workspace(site) / "inbox").iterdir()] == ["video"]
