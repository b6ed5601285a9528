import os
import tarfile

import pytest

from agent.quota import Held
from agent.tasks.archives import restore_archive, save_archive
from agent.tasks.records import TaskError
from agent.trees import remove_tree, walk
from tests.hostile import litter


def listing(root):
    return [
        (len(node.trail), node.name, node.status.st_size * node.is_file, node.status.st_nlink)
        for node in walk(root)
    ]


def test_a_checkpoint_takes_whatever_is_in_a_workspace(tmp_path):
    work, again, kept = tmp_path / "work", tmp_path / "again", tmp_path / "archives"
    litter(work, tmp_path)
    try:
        save_archive(work, kept, 1)
        with pytest.raises(TaskError, match="too long"):
            restore_archive(kept, 1, again)
        remove_tree(again)
        remove_tree(work / ("long" * 60))
        save_archive(work, kept, 2)
        restore_archive(kept, 2, again)

        assert listing(again) == listing(work)
        assert Held.by(walk(again)).bytes == Held.by(walk(work)).bytes
        with (again / "sparse").open("rb") as file:
            assert os.pread(file.fileno(), 8, (500 << 20) - 1) == b"\0middle\0"
    finally:  # Too deep for pytest to remove.
        remove_tree(work)
        remove_tree(again)


@pytest.mark.parametrize("name", ["./out/planted", "./../planted", "../planted", "./out"])
def test_a_damaged_archive_writes_nothing_outside(tmp_path, name):
    link = tarfile.TarInfo("./out")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    with tarfile.open(tmp_path / "000000001.tar.gz", "w:gz") as archive:
        archive.add(tmp_path, ".", recursive=False)
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo(name))

    with pytest.raises(TaskError, match="leads out"):
        restore_archive(tmp_path, 1, tmp_path / "work")
    assert not (tmp_path / "planted").exists()
