import gzip
import io
import struct
import tarfile
import zipfile
import zlib

import pytest

from agent.documents import Processors
from tests.agent.documents.samples import colour_of, pdf, png, saved, word, zipped


async def test_the_files_in_a_zip_are_read_by_their_own_types_and_the_rest_named():
    files = {
        "docs/a.csv": "Ad;Şehir\nAyşe Yılmaz;İzmir".encode("cp1254"),
        "b.docx": saved(word("Signed")),
        "c.png": png(),
        "d.pdf": pdf("x", password="pw"),
        "e.bin": b"\0\1",
        "inner.docx": zipped({"deep.txt": "Deep"}),
        "__MACOSX/._c.png": b"\0",
    }

    content = await Processors().read(zipped(files), name="all.zip")

    listing, *texts = content.sections
    assert [line.split("\t")[0] for line in listing.text.splitlines()] == list(files)[:-1]
    assert [(section.place, section.text) for section in texts] == [
        ("docs/a.csv", "Ad\tŞehir\nAyşe Yılmaz\tİzmir"),
        ("b.docx", "Signed\n"),
    ]
    assert [(each.name, colour_of(each)) for each in content.pictures] == [("c.png", "red")]
    assert content.caveats[-3:] == (
        "d.pdf is only listed: it is protected by a password. Save a copy without one.",
        "e.bin is only listed: its type needs other tools.",
        "inner.docx is only listed: it is an archive itself.",
    )


async def test_a_file_with_too_much_text_does_not_cost_the_others():
    content = await Processors().read(zipped({"a.log": "x" * 6_000_000, "b.txt": "Tea"}))

    assert content.text.endswith("[b.txt]\nTea")
    assert content.caveats[0].startswith("a.log is only listed: it holds over")


async def test_no_more_is_unpacked_than_the_limits_allow():
    files = {"huge.txt": bytes(26 << 20)} | {f"{n}.txt": f"Note {n}" for n in range(21)}

    content = await Processors().read(zipped(files), name="all.zip")

    assert content.text.endswith("[19.txt]\nNote 19")
    assert content.caveats == ("Not read: huge.txt, 20.txt.",)


async def test_a_tar_and_a_gzipped_file_are_read():
    with tarfile.open(fileobj=(output := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("a.txt")
        member.size = 3
        archive.addfile(member, io.BytesIO(b"Tea"))

    for name, data in [("a.tar.gz", output.getvalue()), ("a.log.gz", gzip.compress(b"Tea"))]:
        assert (await Processors().read(data, name=name)).text.endswith("]\nTea")


def with_name(written, extra=b""):
    """zipfile would write the name as UTF-8, and say so."""
    member = zipfile.ZipInfo(stand_in := "x" * len(written))
    member.extra = extra
    return zipped({member: "Tea"}).replace(stand_in.encode(), written)


@pytest.mark.parametrize(
    ("name", "code_page"),
    [
        ("Übersicht März.txt", "cp850"),
        ("relatório de ações.txt", "cp850"),
        ("Отчёт за март.txt", "cp866"),
        ("請求書.txt", "cp932"),
        ("销售数据表.txt", "gbk"),
        ("보고서.txt", "cp949"),
    ],
)
async def test_names_in_a_code_page_are_read_with_a_caveat(name, code_page):
    content = await Processors().read(with_name(name.encode(code_page)))

    assert content.text.endswith(f"[{name}]\nTea")
    assert "names is not certain" in content.caveats[0]


async def test_a_name_that_is_also_there_in_utf_8_is_not_guessed():
    name = "Příloha č.txt"
    field = struct.pack("<BI", 1, zlib.crc32(name.encode("cp852"))) + name.encode()
    extra = struct.pack("<HH", 0x7075, len(field)) + field

    for data in (with_name(name.encode("cp852"), extra), with_name(name.encode())):
        content = await Processors().read(data)
        assert (content.sections[-1].place, content.caveats) == (name, ())


async def test_a_name_in_a_tar_is_read_in_its_encoding():
    with tarfile.open(
        fileobj=(output := io.BytesIO()), mode="w", format=tarfile.GNU_FORMAT, encoding="cp1251"
    ) as archive:
        archive.addfile(tarfile.TarInfo("Договор.txt"))

    assert "Договор.txt" in (await Processors().read(output.getvalue())).text
