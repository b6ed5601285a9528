"""A job that replaces the day's notes, instead of adding to them, must not destroy them."""

import re
from zipfile import ZipFile

import pytest

from tests.gateway.features.memory.remembering import forget, holders
from tests.gateway.features.tools.obedient import bash, do, workspace
from tests.site import ADA, MEMBER
from tests.waiting import until

NOTES = "Monday's zqxjkvw"
DAY = 24 * 3600


@pytest.fixture
async def version(site):
    """Of Ada's notes, which have just been written over."""
    await site.start()
    assert "version" not in await site.ask(ADA, do("write", path="day/notes.md", content=NOTES))
    return named_in(await site.ask(ADA, do("write", path="day/notes.md", content="Tuesday")))


def named_in(result):
    return re.search(r"The earlier version is (\S+)]", result)[1]


def kept(site):
    return [path for path in holders(site.data_dir / "tenants", NOTES) if path.suffix == ".md"]


async def test_what_write_or_edit_replaced_can_be_read_and_found_later(site, version):
    edit = do("edit", path="day/notes.md", old_text="Tues", new_text="Wednes")
    second = named_in(await site.ask(ADA, edit))

    assert NOTES in await site.ask(ADA, do("read", path=version))
    assert "Tuesday" in await site.ask(ADA, do("read", path=second))
    assert (await site.ask(ADA, do("read", path=".versions"))).count("day_notes.md") == 2


async def test_a_command_can_bring_it_back_and_no_tool_can_destroy_it(sandbox, site, version):
    assert "read-only" in await site.ask(ADA, do("write", path=version, content=""))
    await site.ask(ADA, bash(f"echo > {version}; mv .versions gone; rm -rf .versions/* .[a-z]*"))

    await site.ask(ADA, bash(f"cp {version} day/notes.md"))

    assert (workspace(site) / "day/notes.md").read_text() == NOTES


async def test_a_file_of_the_folders_name_does_not_stop_commands(sandbox, site, version):
    (workspace(site) / ".versions").write_text("Someone's own")

    assert "Someone's own" in await site.ask(ADA, bash("cat .versions"))


async def test_no_other_session_sees_it(sandbox, site, version, telegram):
    for person, where in ((MEMBER, {}), (ADA, {"room": telegram.room(1)})):
        assert "does not exist" in await site.ask(person, do("read", path=version), **where)
        assert "No such file" in await site.ask(person, bash(f"cat {version}"), **where)


async def test_it_expires_though_the_session_writes_no_more(site, clock, version):
    assert kept(site)

    clock.advance(31 * DAY)

    await until(lambda: not kept(site))
    assert (workspace(site) / "day/notes.md").read_text() == "Tuesday"


async def test_it_is_exported_backed_up_and_forgotten_with_the_workspace(site, version):
    for command in (["export", "ada", "--output"], ["backup"]):
        assert (await site.run(*command, f"{command[0]}.zip")).status == 0
        with ZipFile(site.folder / f"{command[0]}.zip") as archive:
            (name,) = [name for name in archive.namelist() if name.endswith(version[1:])]
            assert archive.read(name).decode() == NOTES

    await forget(site, ADA)

    assert not holders(site.data_dir / "tenants", NOTES)
