"""Processes on one Redis, with one data folder or with two."""

import re
import shutil
from pathlib import Path

import pytest

from gateway.problem import OperatorError
from tests.site import ADA, Site


@pytest.fixture
async def second(site, tmp_path, model, redis):
    """Another host, with the same config but a data folder of its own."""
    (tmp_path / "second").mkdir()
    other = Site(tmp_path / "second", model, redis.url)
    other.tables["tenants"] = site.tables["tenants"]
    yield other
    await other.close()


@pytest.mark.parametrize("command", ["serve", "worker", "doctor"])
async def test_a_host_with_a_folder_of_its_own_refuses_and_says_why(site, second, command):
    await site.start()

    ended = await second.run(command)

    assert ended.status == 1
    assert f"{second.data_dir} is not the data folder" in ended.out + ended.err
    assert await site.ask(ADA, "Hello") == "echo: Hello"


async def test_a_copy_of_the_folder_is_not_the_folder(site, second):
    await site.start()
    shutil.copytree(site.data_dir, second.data_dir)

    with pytest.raises(OperatorError, match="does not see what is written"):
        await second.start(listens=False)


async def test_one_volume_may_be_mounted_in_two_places(site, second):
    await site.start()
    second.data_dir.symlink_to(site.data_dir)

    await second.start(listens=False)

    assert await site.ask(ADA, "Hello") == "echo: Hello"


async def test_a_lost_folder_is_replaced_only_on_the_operators_word(site):
    await site.start()
    await site.stop()
    shutil.rmtree(site.data_dir)
    with pytest.raises(OperatorError) as raised:
        await site.start()

    wanted, path = re.search(r"write (\S+) into (\S+)", str(raised.value)).groups()
    site.data_dir.mkdir()
    Path(path).write_text(f"{wanted}\n")

    await site.start()
    assert await site.ask(ADA, "Hello") == "echo: Hello"
