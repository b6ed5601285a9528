import asyncio
import io
import os
import subprocess
import tracemalloc
from contextlib import contextmanager

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from agent.models.scripted import calls
from agent.tools import splice as splicing
from agent.tools.base import ToolError
from agent.tools.files import file_tools
from agent.tools.splice import splice
from tests.agent.documents.samples import colour_of, excel, pdf, saved, scan
from tests.agent.tools.calling import play

TOOLS = file_tools()


@pytest.fixture
def use(tmp_path):
    async def use(name, **arguments):
        call = calls(name, **{"path": "f"} | arguments)
        _, [result] = await play(call, tools=TOOLS, workspace=tmp_path)
        return result

    return use


@pytest.fixture
def file(tmp_path):
    return tmp_path / "f"


async def test_write_makes_folders_and_counts_bytes(use, tmp_path):
    result = await use("write", path="~/a/b/c.txt", content="é\r\n")
    assert result.content == "Wrote 4 bytes to ~/a/b/c.txt."
    assert (tmp_path / "a/b/c.txt").read_bytes() == "é\r\n".encode()


@pytest.mark.parametrize(
    ("data", "arguments", "shown"),
    [
        (b"\xef\xbb\xbfa\r\nb\r\n", {}, "1\ta\n2\tb"),
        (b"a\nb\nc", {"offset": 3}, "3\tc"),
        (b"a\nb\n", {"offset": 2, "limit": 1}, "2\tb"),
        (b"a\nb\n", {"limit": 1}, "1\ta\n\n[Showing lines 1-1. Go on with offset=2.]"),
        (b"a\nb\n", {"offset": 3}, "The file ends at line 2. Use a smaller offset."),
        (b"a\nb", {"offset": 3}, "The file ends at line 2. Use a smaller offset."),
        (b"x" * 65535 + b"\nb", {"offset": 2}, "2\tb"),
        (b"", {}, "[The file is empty.]"),
        (b"a\0b", {}, "f is not text or an image. Inspect it with bash."),
    ],
    ids=range(9),
)
async def test_read_shows_numbered_lines(use, file, data, arguments, shown):
    file.write_bytes(data)
    assert (await use("read", **arguments)).content == shown


@pytest.mark.parametrize(
    ("make", "arguments", "shown"),
    [
        (lambda: pdf("One", "Two"), {"offset": 4}, "4\t[page 2]\n5\tTwo"),
        (lambda: saved(excel(["Tea", 3])), {}, "1\t[sheet Prices]\n2\tTea\t3"),
        (
            lambda: "Ad;Şehir\r\nAyşe Yılmaz;İzmir".encode("cp1254"),
            {"offset": 2},
            "2\tAyşe Yılmaz;İzmir",
        ),
        (lambda: "山田です".encode("iso2022_jp"), {}, "1\t山田です"),
        (lambda: "Zoë\r\n".encode("utf-16"), {}, "1\tZoë"),
        (lambda: pdf("x", password="pw"), {}, "f cannot be read: it is protected by a password."),
    ],
)
async def test_read_has_the_readers_that_attachments_have(use, file, make, arguments, shown):
    file.write_bytes(make())
    assert (await use("read", **arguments)).content.startswith(shown)


async def test_read_shows_scanned_pages(use, file):
    file.write_bytes(pdf(scan("blue")))

    result = await use("read")

    assert result.content == "[Shown as images, in this order: page 1.]"
    assert list(map(colour_of, result.media)) == ["blue"]


@pytest.mark.parametrize("width", [1, 100])
async def test_following_the_offsets_reads_each_line_once(use, file, width):
    lines = [f"{n}{'é' * width}" for n in range(4500)]
    file.write_text("\n".join(lines))
    seen, note = [], "offset=1.]"
    while note:
        result = await use("read", offset=int(note.split("offset=")[1][:-2]))
        page, _, note = result.content.partition("\n\n")
        assert len(page.encode()) <= 51_200
        assert page.count("\n") < 2000
        seen += page.split("\n")
    assert seen == [f"{n}\t{line}" for n, line in enumerate(lines, 1)]


async def test_an_oversized_first_line_gives_only_a_hint(use, file):
    file.write_text("x" * 60_000 + "\nnext")
    result = await use("read")
    assert "xxx" not in result.content
    assert "offset=2" in result.content


async def test_an_image_is_known_by_its_bytes_and_fitted(use, file):
    Image.new("RGB", (4000, 100)).save(file, "png")
    [image] = (await use("read")).media
    assert Image.open(io.BytesIO(image.data)).size == (2000, 50)


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("\ufeffa\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "\ufeffx\r\ny\r\nz\r\nc\r\n"),
        ("a\nb\r\nc\r\n", "b\r\nc", "x\r\ny", "a\nx\ny\r\n"),
        ("“k” – 1  \nit’s  \n  so \n", "it's\n  so", "x", "“k” – 1  \nx \n"),
        ("a\u00a0b—c d", "a b-c ", "x ", "x d"),
        ("a\nb\n", "a  ", "x", "x\nb\n"),
        ("'a' ‘a’", "'a'", "x", "x ‘a’"),
        ("a\nb", "b\n", "x\n", "a\nx\n"),
        ("caf\udce9 a\n", "a\n", "", "caf\udce9 "),
    ],
    ids=["bom-crlf", "mixed", "fuzzy", "mid-line", "blanks", "exact-wins", "end", "latin-1"],
)
async def test_edit_changes_only_the_match(use, file, before, old, new, after):
    file.write_bytes(before.encode(errors="surrogateescape"))
    file.chmod(0o750)
    assert (await use("edit", old_text=old, new_text=new)).status == "ok"
    assert file.read_bytes() == after.encode(errors="surrogateescape")
    assert file.stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("absent", "x", "not in the file"),
        ("    one", "x", "not in the file"),
        ("on ", "x", "not in the file"),
        ("it's", "x", "at lines 2 and 3"),
        ("ee", "x", "more than once"),
        ("one", "one", "change nothing"),
        ("", "x", "is empty"),
    ],
)
async def test_a_refused_edit_says_why_and_leaves_no_trace(use, file, old, new, why):
    file.write_text(text := "  one\nit’s\nit‘s\neee\n")
    result = await use("edit", old_text=old, new_text=new)
    assert result.status == "error"
    assert why in result.content
    assert (file.read_text(), os.listdir(file.parent)) == (text, ["f"])  # noqa: PTH208


@pytest.mark.parametrize(("line", "ending"), [(1, "\n"), (30_000, "\n"), (60_000, "")])
async def test_the_diff_is_the_one_that_diff_gives(use, file, tmp_path, line, ending):
    text = "\n".join(f"<{n}>" for n in range(1, 60_001)) + ending
    file.write_text(text)
    (tmp_path / "was").write_text(text)
    result = await use("edit", old_text=f"<{line}>", new_text="x\ny")
    command = ["diff", "-U4", "--label=f", "--label=f", tmp_path / "was", file]
    assert result.content == subprocess.run(command, capture_output=True, text=True).stdout
    assert result.details == {"first_changed_line": line}


@settings(deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("abé\n", min_size=1, max_size=40), st.data(), st.integers(1, 8), st.booleans())
def test_a_match_is_found_wherever_the_windows_fall(monkeypatch, text, data, window, padded):
    monkeypatch.setattr(splicing, "WINDOW_BYTES", window)
    start = data.draw(st.integers(0, len(text) - 1))
    old = text[start : data.draw(st.integers(start + 1, len(text)))]
    ending = "\r\n" if padded and "\n" in text else "\n"
    source, target = io.BytesIO(text.replace("\n", ending).encode()), io.BytesIO()
    if sum(text.startswith(old, at) for at in range(len(text))) > 1:
        with pytest.raises(ToolError, match="more than once"):
            splice(source, target, old, "X")
    else:
        splice(source, target, old, "X")
        assert target.getvalue().decode() == text.replace(old, "X").replace("\n", ending)


async def test_simultaneous_edits_lose_nothing(use, file):
    file.write_text("".join(f"<{n}>\n" for n in range(30)))
    await asyncio.gather(*(use("edit", old_text=f"<{n}>", new_text=f"[{n}]") for n in range(30)))
    assert file.read_text() == "".join(f"[{n}]\n" for n in range(30))


async def test_a_large_file_is_edited_without_being_loaded(use, file):
    file.write_text(f"{'filler ' * 10}\n" * 150_000 + "it’s here\n")
    tracemalloc.start()
    result = await use("edit", old_text="it's here", new_text="found")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.details == {"first_changed_line": 150_001}
    assert peak < file.stat().st_size / 2


async def test_the_files_can_live_elsewhere():
    class InMemory(dict):
        write = dict.__setitem__

        def open(self, path):
            return io.BytesIO(self[path])

        @contextmanager
        def rewrite(self, path):
            yield self.open(path), (new := io.BytesIO())
            self[path] = new.getvalue()

    store = InMemory()
    _, results = await play(
        calls("write", path="f", content="one"),
        calls("edit", path="f", old_text="one", new_text="two"),
        calls("read", path="f"),
        tools=file_tools(files=lambda run: store),
    )
    assert (results[-1].content, store) == ("1\ttwo", {"f": b"two"})
