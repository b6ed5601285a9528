import datetime
import io
import re
import struct

import pytest
import xlsxwriter
import xlwt

from agent.documents import Processors
from agent.readers.number_formats import formatter
from tests.agent.documents.samples import colour_of, excel, png, saved, unzipped, zipped

SHEET = "xl/worksheets/sheet1.xml"


async def read(data, name="a.xlsx"):
    return await Processors().read(data, name=name)


def workbook(**options):
    book = xlsxwriter.Workbook(output := io.BytesIO(), options)
    sheet = book.add_worksheet("May")
    sheet.write_row("A1", ["Region", "Item & size", "Price", "Share", "Due", "Paid", "Cost"])
    sheet.merge_range("A2:A3", "North", book.add_format())
    sheet.write_rich_string("B2", "Green ", book.add_format({"bold": True}), "tea")
    for cell, value, code in [
        ("C2", 1234.5, "€#,##0.00"),
        ("D2", 0.075, "0.0%"),
        ("E2", 46_143, 14),
    ]:
        sheet.write(cell, value, book.add_format({"num_format": code}))
    sheet.write("F2", True)
    sheet.write_formula("C3", "=C2*2", value=2469)
    sheet.write_formula("D3", "=1/0", value="#DIV/0!")
    sheet.write_formula("E3", "=SUM(C2:C3)")
    sheet.write_comment("C2", "Net", {"author": "Ada"})
    sheet.write_url("A5", "https://a.example/", string="Shop")
    sheet.write("B6", "Old")
    sheet.set_row(5, options={"hidden": True})
    sheet.set_column("G:G", options={"hidden": True})
    chart = book.add_chart({"type": "pie"})
    chart.add_series({"name": "Price", "categories": "=May!$B$2:$B$2", "values": "=May!$C$3:$C$3"})
    sheet.insert_chart("J1", chart)
    sheet.insert_image("J20", "a.png", {"image_data": io.BytesIO(png()), "description": "Logo"})
    sheet.insert_textbox("J30", "Draft")
    book.add_worksheet("Salaries").hide()
    book.close()
    return output.getvalue()


def rewritten(data, change):
    parts = unzipped(data)
    return zipped(parts | {SHEET: change(parts[SHEET].decode())})


@pytest.mark.parametrize(
    "change",
    [
        str,
        lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x="),
        lambda xml: re.sub(r'<c (r="\w+") ([^>/]+)', r"<c \2 \1", xml),
        lambda xml: xml.replace("><", ">\n  <").replace('"', "'"),
    ],
    ids=["as Excel writes", "prefixed", "reordered", "indented"],
)
async def test_a_workbook_reads_as_a_person_sees_it(change):
    content = await read(rewritten(workbook(), change))

    cells, drawn = content.sections
    assert cells.text.splitlines() == [
        "Region\tItem & size\tPrice\tShare\tDue\tPaid\tCost [hidden column]",
        "North\tGreen tea\t€1,234.50 [comment by Ada: Net]\t7.5%\t2026-05-01\tTRUE",
        "North\t\t2469\t#DIV/0!\t=SUM(C2:C3)",
        "Shop <https://a.example/>",
        "\tOld [hidden row]",
    ]
    assert drawn.text == "[picture 1: Logo]\n[pie chart]\n\tGreen tea\nPrice\t2469\nDraft"
    assert list(map(colour_of, content.pictures)) == ["red"]
    assert content.caveats == ("Not read: the hidden sheet Salaries.",)


async def test_no_row_of_a_long_sheet_is_lost_between_blocks():
    rows = [[n, f"<é{n}>", None, f"=A{n}*2"] for n in range(1, 6_000)]

    content = await read(saved(excel(*rows)))

    assert content.sections[0].text.splitlines() == [f"{a}\t{b}\t\t{d}" for a, b, _, d in rows]


async def test_cells_with_no_address_and_one_in_the_far_corner_are_read():
    rows = (
        '<sheetData><row><c><v>1</v></c><c/><c t="str"><f>T(1)</f><v/></c><c><v>4</v></c></row>'
        '<row r="1048576"><c r="XFD1048576"><v>9</v></c></row></sheetData>'
    )
    data = rewritten(saved(excel([1])), lambda xml: re.sub("<sheetData>.*</sheetData>", rows, xml))

    assert (await read(data)).sections[0].text == "1\t\t\t4\n" + "\t" * 16_383 + "9"


async def test_an_old_workbook_reads_the_same_way():
    book = xlwt.Workbook()
    sheet, book.add_sheet("Salaries").visibility = book.add_sheet("May"), 1
    sheet.write_merge(0, 1, 0, 0, "Ayşe")
    values = {"0%": 0.15, "D/M/YY": datetime.date(2026, 5, 1), '"$"#,##0.00': 5, "General": 7}
    for column, (code, value) in enumerate(values.items(), 1):
        sheet.write(1, column, value, xlwt.easyxf(num_format_str=code))

    content = await read(saved(book), "a.xls")

    assert content.text == "[sheet May]\nAyşe\nAyşe\t15%\t2026-05-01\t$5.00\t7"
    assert content.caveats == ("Not read: the hidden sheet Salaries.",)


async def test_a_power_and_a_cell_that_is_struck_out_are_kept():
    new, old = xlsxwriter.Workbook(output := io.BytesIO()), xlwt.Workbook()
    sheet = new.add_worksheet("May")
    sheet.write_rich_string("A1", "10", new.add_format({"font_script": 1}), "3")
    sheet.write("B1", 500, new.add_format({"font_strikeout": True}))
    new.close()
    sheet = old.add_sheet("May")
    sheet.write_rich_text(0, 0, ["10", ("3", xlwt.easyfont("escapement superscript"))])
    sheet.write(0, 1, 500, xlwt.easyxf("font: struck_out on"))

    for data in (output.getvalue(), saved(old)):
        assert (await read(data)).text == "[sheet May]\n10³\t~~500~~"


async def test_an_old_workbooks_formula_with_no_result_is_not_taken_for_a_blank():
    book = xlwt.Workbook()
    book.add_sheet("April").write(0, 0, "Closed")
    sheet = book.add_sheet("May")
    for column, value in enumerate(["Total", "", xlwt.Formula("2*3")]):
        sheet.write(0, column, value)

    content = await read(saved(book), "a.xls")

    assert content.sections[1].text == "Total\t\t[not read: a formula whose result was not saved]"
    assert content.caveats == ("Not read: a formula whose result was not saved.",)


async def test_a_binary_workbook_gives_its_values_and_says_what_it_lacks():
    def record(kind, body=b""):
        return bytes([*([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]), len(body), *body])

    def text(words):
        return struct.pack("<I", len(words)) + words.encode("utf-16-le")

    def cell(kind, column, value):
        return record(kind, struct.pack("<2I", column, 0) + value)

    cells = record(0, bytes(17)) + cell(6, 0, text("Çay")) + cell(5, 2, struct.pack("<d", 3))
    link = '<Relationship Id="r1" Type="x/worksheet" Target="worksheets/sheet1.bin"/>'
    root = '<Relationship Id="r1" Type="x/officeDocument" Target="xl/workbook.bin"/>'
    listing = record(156, bytes(8) + text("r1") + text("May")) + record(144)
    parts = {
        "_rels/.rels": f"<Relationships>{root}</Relationships>",
        "xl/_rels/workbook.bin.rels": f"<Relationships>{link}</Relationships>",
        "xl/workbook.bin": listing + record(132),
        "xl/worksheets/sheet1.bin": record(148, bytes(16))
        + (record(145) + cells + record(146) + record(130)),
    }

    content = await read(zipped(parts), "a.xlsb")

    assert content.text == "[sheet May]\nÇay\t\t3"
    assert "% and currency signs" in content.caveats[0]


@pytest.mark.parametrize(
    ("code", "stored", "shown"),
    [
        ("General", "0.30000000000000004", "0.3"),
        ("General", "1234567890123456", "1234567890123456"),
        ("00000", "501", "00501"),
        ("0%", "0.12345", "12.345%"),
        ('0"%"', "15", "15%"),
        ("#,##0.00\\ [$€-407]", "-1234.5", "-1,234.50 €"),
        ("0.00 USD", "3", "3.00 USD"),
        ("[$CHF] 0.00", "3", "CHF 3.00"),
        ('_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_)', "-5", "-$5.00"),
        ('0.0" days"', "2", "2.0 days"),
        ('#,##0,"K"', "1250000", "1,250K"),
        ("(000) 000-0000", "5550100123", "(555) 010-0123"),
        ("0.00E+00", "12345", "12345"),
        ("[Red]d/m/yy h:mm", "46143.5", "2026-05-01 12:00:00"),
        ('yyyy"年"m"月"', "46143", "2026-05-01"),
        ("h:mm AM/PM", "0.8125", "19:30:00"),
        ("[h]:mm", "1.5", "36:00:00"),
        ("d/m/yy", "1e30", "1e30"),
    ],
)
def test_a_number_is_shown_by_its_format(code, stored, shown):
    assert formatter(code)(stored) == shown


async def test_a_macs_dates_count_from_1904():
    assert "\t2030-05-02\t" in (await read(workbook(date_1904=True))).text
