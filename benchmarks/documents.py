"""Reading each format, keeping a folder indexed, and the look-up before a turn."""

import asyncio
import io
import os
import random
import tempfile
import time
from functools import partial
from pathlib import Path

import xlsxwriter
from PIL import Image

from agent.documents import Documents, Processors
from agent.messages import Message
from agent.models.base import Request
from agent.models.scripted import ScriptedModel
from agent.run import Run
from agent.search import SearchIndex
from benchmarks.sessions import sentence
from benchmarks.timing import exit_by_targets, measure, report
from tests.agent.documents import samples

FORMATS = {
    "md": lambda lines: "\n\n".join(lines).encode(),
    "csv": lambda lines: "\n".join(line.replace(" ", ";") for line in lines).encode(),
    "html": lambda lines: "".join(f"<p>{line}</p>" for line in lines).encode(),
    "pdf": lambda lines: samples.pdf(*lines[::40], repeat=40),
    "docx": lambda lines: samples.saved(samples.word(*lines)),
    "xlsx": lambda lines: samples.saved(samples.excel(*(line.split() for line in lines))),
}


def cpu_seconds():
    """Those of child processes too."""
    return time.process_time() + sum(os.times()[2:4])


async def reading():
    processors = Processors()
    for suffix, make in FORMATS.items():
        for count in (500, 5_000):
            data = make([sentence() for _ in range(count)])
            began = cpu_seconds()
            passages = len(list((await processors.read(data, name=f"a.{suffix}")).passages()))
            cpu_ms = (cpu_seconds() - began) * 1000
            report("documents.read", format=suffix, lines=count, passages=passages, cpu_ms=cpu_ms)


def workbook(rows, *, inline):
    """Ten columns of orders. Excel keeps each text once, and most exports keep it in its cell."""
    book = xlsxwriter.Workbook(output := io.BytesIO(), {"constant_memory": inline})
    sheet, names = book.add_worksheet(), [sentence(2) for _ in range(5_000)]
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
        b"".join(samples.written(sentence(10), 6 * n) for n in range(50))
        for _ in range(200 - scanned)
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
            "documents.large",
            at_most={"seconds": 5},
            file=name,
            seconds=time.perf_counter() - began,
            cpu_seconds=cpu_seconds() - cpu,
            megabytes=len(data) / 10**6,
            characters=len(content.text),
            pictures=len(content.pictures),
        )


async def look_up(documents):
    run = Run(model=ScriptedModel(""))
    run.unsaved.append(Message(role="user", content=sentence(8)))
    await documents.before_model(Request(messages=run.unsaved), run)


async def knowledge(root, count):
    folder, index = root / f"faq{count}", SearchIndex(root / f"{count}.db")
    folder.mkdir()
    for n in range(count):
        (folder / f"{n}.md").write_text(". ".join(sentence() for _ in range(30)))
    documents = Documents(index, root, knowledge=folder)
    sync = documents.knowledge.sync
    for step in ("first", "unchanged"):
        report("documents.sync", files=count, step=step, **await measure(sync, 1))
    report("documents.look_up", files=count, **await measure(partial(look_up, documents), 50))
    for path in sorted(folder.iterdir())[: count // 10]:
        path.write_text(sentence())
    report("documents.sync", files=count, step="a tenth changed", **await measure(sync, 1))
    for path in folder.iterdir():
        path.unlink()
    report("documents.sync", files=count, step="removed", **await measure(sync, 1))
    await index.close()


async def main():
    random.seed(1)
    await reading()
    await large_files()
    with tempfile.TemporaryDirectory() as root:
        for count in (0, 100, 1_000):
            await knowledge(Path(root), count)


if __name__ == "__main__":
    asyncio.run(main())
    exit_by_targets()
