"""Damage to the private Redis's file, on the real server."""

import re
import subprocess

import pytest

from gateway.problem import OperatorError
from gateway.store.repair import LONGEST_TEAR, LogFiles
from tests.gateway.features.memory.remembering import forget, holders, prompt
from tests.site import ADA, MEMBER
from tests.waiting import until

SECRET = "zanzibar"


@pytest.fixture
async def log_file(site, telegram):
    """The file that a stopped daemon's Redis last appended to."""
    site.use_private_redis()
    site.settings["operator"] = {"tenant": "acme", "to": f"telegram:{telegram.user(MEMBER)}"}
    gateway = await site.start()
    await site.ask(ADA, f"The word is {SECRET}")
    await site.drain()
    await gateway.store.client.set("last", "a write that the power cut tears " * 10)
    await site.stop()
    return max((site.data_dir / "redis").rglob("appendonly*.aof"))


@pytest.mark.parametrize(
    "tear",
    [
        lambda data: data[:-2] + bytes(2),
        lambda data: data[:-300] + bytes(300),
        lambda data: data + bytes(4096),
        lambda data: data[:-7],
        lambda data: data[:-40] + b"\xfe\x13*stale" * 20,
    ],
    ids=["two zeros", "zeros", "a block that was never written", "cut short", "stale bytes"],
)
async def test_a_torn_tail_is_repaired_and_a_copy_kept(site, telegram, model, log_file, tear):
    log_file.write_bytes(torn := tear(log_file.read_bytes()))

    await site.start()

    assert await site.ask(ADA, "Again") == "echo: Again"
    assert SECRET in prompt(model.requests[-1])
    (notice,) = await until(lambda: telegram.replies(telegram.user(MEMBER)))
    (copy,) = (site.data_dir / "redis/damaged").iterdir()
    assert str(copy) in notice
    assert copy.read_bytes() == torn


async def test_erasure_reaches_the_copy_that_another_command_kept(site, telegram, log_file):
    log_file.write_bytes(log_file.read_bytes() + bytes(100))
    await site.run("status")
    await site.start()
    assert "was torn" in (await until(lambda: telegram.replies(telegram.user(MEMBER))))[0]
    assert holders(site.data_dir / "redis/damaged", SECRET)

    await forget(site, ADA)

    await until(lambda: not holders(site.data_dir, SECRET))


@pytest.mark.parametrize("where", ["in the middle", "more than one write"])
async def test_other_damage_is_named_with_a_command_that_works(site, model, log_file, where):
    data = log_file.read_bytes()
    at = data.rindex(b"*3\r\n$3\r\nSET\r\n$4\r\nlast")
    damaged = data[:at] + (
        bytes(9) + data[at + 9 :] if "middle" in where else bytes(2 * LONGEST_TEAR)
    )
    log_file.write_bytes(damaged)

    with pytest.raises(OperatorError, match="is damaged") as raised:
        await site.start()

    assert log_file.read_bytes() == damaged
    (command,) = re.findall(r"(?m)^  (.*check-aof.*)$", str(raised.value))
    subprocess.run(command, shell=True, input=b"y\n", check=True, capture_output=True)
    await site.start()
    await site.ask(ADA, "Again")
    assert SECRET in prompt(model.requests[-1])


async def test_a_damaged_snapshot_is_named_with_the_way_back(site, log_file):
    if not (snapshots := list(log_file.parent.glob("*.rdb"))):
        pytest.skip("Redis 6 keeps no snapshot beside the file")
    snapshots[0].write_bytes(snapshots[0].read_bytes()[:30])

    with pytest.raises(OperatorError, match=r"(?s)is damaged.*pulsegate restore"):
        await site.start()


def test_a_snapshot_whose_checksum_ends_in_zero_is_not_taken_for_torn(tmp_path):
    (tmp_path / "appendonly.aof").write_bytes(whole := b"REDIS0009 a\r\nb \xff1234567\0")

    LogFiles(tmp_path).mend_tail()

    assert (tmp_path / "appendonly.aof").read_bytes() == whole


def test_the_last_file_is_found_in_a_manifest_of_redis_8(tmp_path):
    (parts := tmp_path / "appendonlydir").mkdir()
    (parts / "appendonly.aof.manifest").write_text(
        "file appendonly.aof.1.base.rdb seq 1 type b\n"
        "file appendonly.aof.1.incr.aof seq 1 type i startoffset 0 endoffset 57\n"
    )
    whole = b"*2\r\n$3\r\nDEL\r\n$1\r\na\r\n"
    (last := parts / "appendonly.aof.1.incr.aof").write_bytes(whole + bytes(100))

    LogFiles(tmp_path).mend_tail()

    assert last.read_bytes() == whole
