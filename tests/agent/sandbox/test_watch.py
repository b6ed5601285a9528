"""A command's share of the disk and of memory, in the real sandbox."""

import asyncio
import os
import subprocess

import pytest

from agent.quota import Held, Quota, Volume
from agent.sandbox import Sandbox, SandboxLimits
from agent.shares import Party, charged_to
from agent.tools.bash import Shell
from agent.tools.workspace import Workspace, WorkspaceError
from agent.trees import walk
from tests.hostile import small_volume
from tests.waiting import until

MIB = 1 << 20
FILLERS = {
    "large files": "for f in a b c; do head -c 100M /dev/zero >$f; done",
    "small files": "for f in $(seq 200); do head -c 1M /dev/zero >$f; done",
    "at once": "for f in $(seq 9); do fallocate -l 15M $f & done; wait",
    "empty files": "seq 100000 | xargs touch",
    "folders": "seq 100000 | xargs mkdir",
    "growing old files": "for f in old*; do head -c 15M /dev/zero >>$f; done",
    "out of sight": "mkdir in; cd in; chmod 0 ..; for f in $(seq 200); do head -c 1M </dev/zero >$f; done",  # noqa: E501
    "deleted files": "for f in $(seq 200); do exec {d}>$f; rm $f; head -c 1M /dev/zero >&$d; done",
}


@pytest.fixture
def volume(tmp_path):
    with small_volume(tmp_path / "volume", 64, inodes=6000) as folder:
        yield folder


async def sh(command, workspace, **limits):
    shell = Shell(sandbox=Sandbox(limits=SandboxLimits(**limits)))
    return (await shell.run(command, workspace=workspace)).content


@pytest.mark.parametrize("filler", FILLERS)
async def test_a_command_gets_a_third_of_a_small_volume_and_loses_nothing_older(volume, filler):
    work = volume / "loud" / "ann"
    with Quota(areas=[work.parent]).applied():
        await sh("for f in $(seq 9); do echo precious >old$f; done", work)
        said = await sh(FILLERS[filler], work)
        held = Volume.of(volume).weigh(Held.by(walk(work)))
        work.chmod(0o755)

        assert "[Stopped: " in said or "File size limit" in said
        # What was added to an earlier file between two looks stays.
        assert held <= 64 * MIB * 0.9 / 3 * (2 if filler == "growing old files" else 1)
        assert await sh("head -qn1 old* | uniq -c", work) == "      9 precious\n"
        assert await sh("find . -mindepth 1 -delete", work) == "(no output)"
        assert await sh("head -c 9M /dev/zero >again && echo done", work) == "done\n"


@pytest.fixture
def outrun(monkeypatch):
    """The command ends before the watch has looked, as a quick one may on a busy machine."""
    monkeypatch.setattr("agent.sandbox.watch._SHORTEST_NAP", 60)


@pytest.mark.parametrize("megabytes", [7, 18], ids=["a little", "the whole volume"])
@pytest.mark.parametrize(
    ("change", "reading"),
    [
        ("sed -i s/^1$/one/ old", "sed s/one/1/ old"),
        ("gzip old", "zcat old.gz"),
        ("sed 's/^/    /' old >/tmp/x; cat /tmp/x >old", "tr -d ' ' <old"),
        ("cp old copy; : >old", "cat copy"),
        ("seq 9001 20000 >>old", "head -9000 old"),
        ("mkdir in; mv old in/new", "cat in/new"),
        ("touch old", "cat old"),
        ("ln old twin; rm old", "cat twin"),
    ],
)
async def test_an_earlier_file_outlives_a_command_that_outruns_its_share(
    volume, outrun, change, reading, megabytes
):
    work = volume / "loud" / "ann"
    with Quota(areas=[work.parent]).applied():
        await sh("seq 9000 >old", work)
        said = await sh(f"for f in a b c; do yes | head -c {megabytes}M >$f; done; {change}", work)

        assert "its share of the disk" in said
        assert await sh(f"{reading} | cmp - <(seq 9000) && echo whole", work) == "whole\n"


@pytest.mark.parametrize(
    "widen",
    [
        "awk '{printf \"%2000s\\n\", $0}' $f >new; mv new $f",
        "awk '{printf \"%2000s\\n\", $0}' $f >/tmp/x; cat /tmp/x >$f",
        "awk '{printf \"%2000s\\n\", $0}' $f >/tmp/x; touch -r $f /tmp/x; cp -p /tmp/x $f",
    ],
    ids=["replaced", "rewritten in place", "with its time kept"],
)
async def test_earlier_files_that_are_themselves_the_excess_stay_whole(volume, outrun, widen):
    work = volume / "loud" / "ann"
    with Quota(areas=[work.parent]).applied():
        await sh("for f in a b c; do seq 9000 >$f; done", work)
        said = await sh(f"for f in a b c; do {widen}; done", work)

        assert "its share of the disk" in said
        assert "File size limit" in await sh("head -c 1M /dev/zero >more", work)
    for name in "abc":
        assert (work / name).read_text().split() == [str(n) for n in range(1, 9001)]


@pytest.mark.parametrize("claim", ["fallocate -l 7M", "fallocate --keep-size -l 7M"])
async def test_blocks_that_are_only_claimed_are_freed_with_no_loss(tmp_path, outrun, claim):
    work = tmp_path / "ann"
    with Quota(8 * MIB, [tmp_path]).applied():
        await sh("for f in a b c; do echo precious >$f; done", work)
        said = await sh(f"for f in a b c; do {claim} $f; echo end >>$f; done", work)

    assert "would pass its limit of 8 MiB" in said
    assert Held.by(walk(work)).bytes < MIB
    assert {path.read_bytes().replace(b"\0", b"") for path in work.iterdir()} == {
        b"precious\nend\n"
    }


async def test_a_roomy_workspace_is_not_counted_for_each_command_and_is_still_held(
    tmp_path, monkeypatch
):
    work, counts = tmp_path / "ann", []
    monkeypatch.setattr("agent.sandbox.disk._AMPLE", 4 * MIB)
    monkeypatch.setattr("agent.sandbox.disk._RECOUNT_SECONDS", 600)
    monkeypatch.setattr("agent.sandbox.disk.walk", lambda root: counts.append(root) or walk(root))
    with small_volume(tmp_path, 200), Quota(8 * MIB, [tmp_path]).applied():
        monkeypatch.setattr("agent.sandbox.disk._FIRST_STEP", MIB)
        for _ in range(3):
            assert await sh("echo hi >>log; echo done", work) == "done\n"
        assert len(counts) == 1
        assert "would pass its limit of 8 MiB" in await sh(FILLERS["small files"], work)


async def test_no_number_of_commands_and_people_takes_more_than_the_tenants_half(volume):
    loud, quiet = (Quota(areas=[volume / tenant]) for tenant in ("loud", "quiet"))
    with loud.applied():
        for number in range(12):
            fill = f"for f in $(seq 99); do head -c 1M /dev/zero >{number}-$f; done"
            await sh(fill, volume / "loud" / str(number % 6))
        with pytest.raises(WorkspaceError, match="its share of the disk"):
            Workspace(volume / "loud" / "0").write("more", bytes(MIB))
    with quiet.applied():
        assert await sh("head -c 5M /dev/zero >a && echo done", volume / "quiet/cat") == "done\n"

    assert 20 * MIB < Held.by(walk(volume / "loud")).bytes <= 64 * MIB * 0.9 / 2 + MIB


async def test_nothing_is_written_to_the_reserve_and_files_can_still_be_deleted(volume):
    work = volume / "loud" / "ann"
    with Quota(areas=[work.parent]).applied():
        await sh("echo old >old", work)
        found = Volume.of(volume)
        (volume / "someone else's").write_bytes(bytes(found.free_bytes - found.reserve))
        free = Volume.of(volume).free_bytes

        assert "File size limit" in await sh("head -c 1M /dev/zero >new", work)
        assert "was not kept" in await sh("seq 100000", work)
        assert Volume.of(volume).free_bytes == free
        assert await sh("rm old && ls", work) == "(no output)"


async def test_the_limit_of_a_workspace_holds_on_a_large_volume(tmp_path):
    work = tmp_path / "ann"
    with Quota(8 * MIB, [tmp_path]).applied():
        assert await sh("truncate -s 7M a b c; echo holes are free", work) == "holes are free\n"
        said = await sh(FILLERS["small files"], work)

    assert "would pass its limit of 8 MiB" in said
    assert 4 * MIB < Held.by(walk(work)).bytes <= 8 * MIB


async def test_nothing_is_taken_back_from_a_folder_that_is_the_callers_own(tmp_path):
    with Quota(8 * MIB).applied():
        said = await sh("fallocate -l 5M a; fallocate -l 5M b; sleep 60", tmp_path / "work")

    assert "would pass its limit of 8 MiB" in said
    assert sorted(os.listdir(tmp_path / "work")) == ["a", "b"]  # noqa: PTH208


async def test_a_command_is_not_stopped_for_what_others_write(volume):
    work = volume / "quiet" / "cat"
    with Quota(MIB, [work.parent]).applied():
        waiting = asyncio.create_task(sh("touch a; until [ -e go ]; do sleep .01; done; ls", work))
    await until((work / "a").exists)
    for number in range(5):
        (volume / str(number)).write_bytes(bytes(2 * MIB))
        await asyncio.sleep(0.05)
    (work / "go").touch()
    assert await waiting == "a\ngo\n"


@pytest.mark.parametrize(
    "hold", ["dd if=/dev/zero bs=30M count=1 | wait_for_go", "head -c 30M /dev/zero >/tmp/x"]
)
async def test_memory_is_limited_for_a_persons_commands_together(tmp_path, hold):
    wait = "wait_for_go() { until [ -e go ]; do sleep .05; done; }"
    work = tmp_path / "work"

    async def run(person):
        with charged_to(Party("acme", person)):
            command = f"{wait}; {hold}; wait_for_go; echo finished"
            return await sh(command, work, memory_bytes=80 * MIB)

    runs = [asyncio.create_task(run(person)) for person in ("bob", "ann", "ann", "ann", "ann")]
    await until(lambda: sum(each.done() for each in runs) == 2, 60)
    (work / "go").touch()
    bobs, *anns = await asyncio.gather(*runs)

    assert bobs == "finished\n"
    stopped = "[Stopped: your programs used more than 80 MiB of memory together.]"
    assert sorted(stopped in said for said in anns) == [False, False, True, True]


async def test_commands_give_way_for_the_cpu_and_for_memory(tmp_path):
    ours = int(subprocess.check_output(["nice"]))
    said = await sh("nice; cat /proc/self/oom_score_adj", tmp_path / "work")
    assert said.split() == [str(min(ours + 10, 19)), "1000"]
