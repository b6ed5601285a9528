"""Reading each format, keeping a folder indexed, and the look-up before a turn."""

import asyncio
import io
import os
import random
import tempfile
import time
from functools import partial
from pathlib import Path

import pptx
import xlsxwriter
import xlwt
from PIL import Image

from agent.documents import Documents, Processors
from agent.messages import Message
from agent.models.base import Request
from agent.models.scripted import ScriptedModel
from agent.run import Run
from agent.search import SearchIndex
from benchmarks.memory import text
from benchmarks.timing import LARGE_MS, LINEAR, exit_by_targets, growth, measure, report
from tests.agent.documents import samples

LINES = (2_000, 16_000)


def old_workbook(lines):
    sheet = (book := xlwt.Workbook()).add_sheet("Orders")
    for row, line in enumerate(lines):
        for column, word in enumerate(line.split()):
            sheet.write(row, column, word)
    return samples.saved(book)


def slides(lines):
    deck = pptx.Presentation()
    for first in range(0, len(lines), 40):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.placeholders[1].text = "\n".join(lines[first : first + 40])
    return samples.saved(deck)


def page(within, each):
    return lambda lines: f"<{within}>{''.join(map(each.format, lines))}".encode()


FORMATS = {
    "text.md": lambda lines: "\n\n".join(lines).encode(),
    "table.csv": lambda lines: "\n".join(line.replace(" ", ";") for line in lines).encode(),
    "table.html": page("table", "<tr><td>{}</td></tr>"),
    "list.html": page("ol", "<li>{}</li>"),
    "gallery.html": page("div", "<img alt=Photo>{}<br>"),
    "pages.pdf": lambda lines: samples.pdf(*lines[::40], repeat=40),
    "text.docx": lambda lines: samples.saved(samples.word(*lines)),
    "table.xlsx": lambda lines: samples.saved(samples.excel(*(line.split() for line in lines))),
    "table.xls": old_workbook,
    "slides.pptx": slides,
    "files.zip": lambda lines: samples.zipped({f"{n}.txt": each for n, each in enumerate(lines)}),
}


def cpu_seconds():
    """Those of child processes too."""
    return time.process_time() + sum(os.times()[2:4])


async def reading():
    for name, make in FORMATS.items():
        costs = {}
        for count in LINES:
            data, began = make([text(15) for _ in range(count)]), cpu_seconds()
            assert list((await Processors().read(data, name=name)).passages())
            costs[count] = (cpu_seconds() - began) * 1000
        report(name, LINEAR, lines=count, cpu_ms=costs[count], growth=growth(costs))


def workbook(rows, *, inline):
    """Ten columns of orders. Excel keeps each text once, and most exports keep it in its cell."""
    book = xlsxwriter.Workbook(output := io.BytesIO(), {"constant_memory": inline})
    sheet, names = book.add_worksheet(), [text(2) for _ in range(5_000)]
    for column, code in enumerate(["yyyy-mm-dd", "0.0%", "$#,##0.00"]):
        sheet.set_column(column, column, None, book.add_format({"num_format": code}))
    for row in range(rows):
        count, price = random.randrange(1, 500), random.randrange(10**6) / 100
        cells = [45_000 + random.randrange(900), random.randrange(1000) / 1000, price, count, row]
        sheet.write_row(row, 0, [*cells, *random.choices(names, k=3), random.randrange(10**5)])
        sheet.write_formula(row, 9, f"=C{row + 1}*D{row + 1}", value=price * count)
    book.close()
    return output.getvalue()


def long_pdf(scanned):
    """200 pages of 500 words, of which so many are scans of A4 at 200 dots an inch."""
    pages = (
        b"".join(samples.written(text(10), 6 * n) for n in range(50)) for _ in range(200 - scanned)
    )
    grain = Image.effect_noise((414, 585), 20).resize((1654, 2339))
    return samples.pdf(*pages, *[grain] * scanned)


async def large_files():
    for name, make in {
        "200 pages.pdf": partial(long_pdf, 0),
        "200 pages, 20 scanned.pdf": partial(long_pdf, 20),
        "shared strings.xlsx": partial(workbook, 260_000, inline=False),
        "inline strings.xlsx": partial(workbook, 245_000, inline=True),
    }.items():
        data, cpu, began = make(), cpu_seconds(), time.perf_counter()
        content = await Processors().read(data, name=name)
        report(
            name,
            {"ms": LARGE_MS},
            ms=(time.perf_counter() - began) * 1000,
            cpu_ms=(cpu_seconds() - cpu) * 1000,
            megabytes=len(data) / 10**6,
            characters=len(content.text),
            pictures=len(content.pictures),
        )


async def look_up(documents):
    run = Run(model=ScriptedModel(""))
    run.unsaved.append(Message(role="user", content=text(8)))
    await documents.before_model(Request(messages=run.unsaved), run)


async def knowledge(root, count):
    """Return the CPU time of each kind of indexing."""
    folder, index = root / f"faq{count}", SearchIndex(root / f"{count}.db")
    folder.mkdir()
    for n in range(count):
        (folder / f"{n}.md").write_text(". ".join(text(15) for _ in range(30)))
    documents = Documents(index, root, knowledge=folder)
    sync = partial(measure, documents.knowledge.sync, 1)
    steps = {"all new": await sync()}
    figures = await measure(partial(look_up, documents), 50)
    report("look-up", {"p95_ms": 50}, files=count, **figures)
    for path in sorted(folder.iterdir())[: count // 10]:
        path.write_text(text(15))
    steps["a tenth changed"] = await sync()
    for path in folder.iterdir():
        path.unlink()
    steps["all removed"] = await sync()
    await index.close()
    return {step: figures["cpu_ms"] for step, figures in steps.items()}


async def main():
    random.seed(1)
    await reading()
    await large_files()
    with tempfile.TemporaryDirectory() as root:
        few, many = [await knowledge(Path(root), count) for count in (100, 1000)]
    for step, cpu_ms in many.items():
        grown = growth({100: few[step], 1000: cpu_ms})
        report(f"indexing, {step}", LINEAR, files=1000, cpu_ms=cpu_ms, growth=grown)


if __name__ == "__main__":
    asyncio.run(main())
    exit_by_targets()
