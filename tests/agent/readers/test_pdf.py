import io

import pytest
from pypdf import PdfReader, PdfWriter, Transformation
from pypdf.annotations import FreeText, Highlight, Text
from pypdf.generic import ArrayObject, DictionaryObject, FloatObject, NameObject, TextStringObject

from agent.documents import Processors
from tests.agent.documents.samples import colour_of, pdf, pdf_of, scan, written


async def read(data):
    return await Processors().read(data, name="a.pdf")


def editing(data):
    return PdfWriter(clone_from=io.BytesIO(data))


def seen(content):
    return {picture.name: colour_of(picture) for picture in content.pictures}


async def test_a_scanned_page_among_typed_ones_is_shown():
    content = await read(pdf("Typed", scan("blue"), None))

    assert (content.text, seen(content)) == ("[page 1]\nTyped", {"page 2": "blue"})
    assert content.caveats == ()


async def test_ten_pages_are_shown_scans_before_figures_and_the_rest_are_named():
    bars = b"".join(b"%d 150 20 40 re f\n" % left for left in (10, 50, 90))
    content = await read(pdf(written("Sales") + bars, *[scan()] * 13))

    assert seen(content) == {f"page {n}": "red" for n in range(2, 12)}
    assert content.caveats[0].endswith(": page 1, page 12 to 14.")


@pytest.mark.parametrize(("scale", "shown"), [(1, True), (0.3, True), (0.1, False)])
async def test_a_page_with_text_is_shown_too_unless_its_picture_is_small(scale, shown):
    writer = editing(pdf("Scanned by Acme"))
    inset = PdfReader(io.BytesIO(pdf(scan()))).pages[0]
    writer.pages[0].merge_transformed_page(inset, Transformation().scale(scale))

    content = await read(pdf_of(writer))

    assert "Scanned by Acme" in content.text
    assert (bool(content.pictures), "small picture" in content.text) == (shown, not shown)


async def test_a_drawing_is_shown_but_a_ruled_table_is_not():
    curve = b"0 0 m " + b"".join(b"%d %d l " % (n * 5, n * n % 90) for n in range(40)) + b"S\n"
    table = b"0 90 200 30 re S 0 80 m 200 80 l S\n"

    content = await read(pdf(written("Trend") + curve, written("Tea 3") + table))

    assert [picture.name for picture in content.pictures] == ["page 1"]


async def test_a_page_in_a_font_that_names_no_letters_is_shown_and_not_quoted():
    content = await read(pdf("\\001\\003\\004\\005"))
    assert (content.text, [picture.name for picture in content.pictures]) == ("", ["page 1"])


async def test_an_amount_stays_under_its_columns_heading():
    cells = [(10, 200, "Item"), (120, 200, "Debit"), (240, 200, "Credit")]
    cells += [(10, 180, "Rent paid"), (120, 180, "900"), (10, 160, "Pay"), (240, 160, "2000")]
    page = b"".join(written(text, height, left) for left, height, text in cells)

    head, rent, pay = (await read(pdf(page))).sections[0].text.splitlines()

    assert (rent.index("900"), pay.index("2000")) == (head.index("Debit"), head.index("Credit"))
    assert "Rent paid" in rent


async def test_notes_highlights_and_attached_files_are_not_lost():
    writer, box = editing(pdf("Pay now")), (5, 95, 33, 112)
    corners = ArrayObject(map(FloatObject, (5, 112, 33, 112, 5, 95, 33, 95)))
    writer.add_annotation(0, Text(rect=box, text="Too soon?", title_bar="Ada"))
    writer.add_annotation(0, FreeText(rect=box, text="Approved"))
    writer.add_annotation(0, Highlight(rect=box, quad_points=corners))
    writer.add_attachment("invoice.xml", b"<a/>")

    content = await read(pdf_of(writer))

    assert content.text.splitlines()[1:] == [
        "Pay now",
        "[comment by Ada: Too soon?]",
        "[comment: Approved]",
        "[highlighted: Pay]",
    ]
    assert content.caveats == ("Not read: the attached file invoice.xml.",)


async def test_a_filled_form_gives_its_fields():
    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    def field(name, kind, value, **more):
        box = ArrayObject(map(FloatObject, (10, 10, 90, 30)))
        widget = named(
            Subtype=NameObject("/Widget"), FT=NameObject(kind), Rect=box, V=value, **more
        )
        return writer.add_annotation(0, widget | named(T=TextStringObject(name))).indirect_reference

    writer, yes, off = editing(pdf("Claim")), NameObject("/Yes"), NameObject("/Off")
    looks = named(N=named(Yes=named(), Off=named()))
    option = ArrayObject([ArrayObject(map(TextStringObject, ("PT", "Portugal")))])
    fields = [
        field("Name", "/Tx", TextStringObject("Ayşe")),
        field("Insured", "/Btn", yes, AS=yes, AP=looks),
        field("Smoker", "/Btn", off, AS=off, AP=looks),
        field("Country", "/Ch", TextStringObject("PT"), Opt=option),
    ]
    writer.root_object[NameObject("/AcroForm")] = named(Fields=ArrayObject(fields))

    assert (await read(pdf_of(writer))).text.splitlines()[2:] == [
        "[field Name: Ayşe]",
        "[field Insured: ☒]",
        "[field Smoker: ☐]",
        "[field Country: Portugal]",
    ]


@pytest.mark.parametrize(
    ("pieces", "text"),
    [
        (["Area 10", (4, "2"), ", or so"], "Area 10², or so"),
        (["Dose 10", (4, "-3"), " g"], "Dose 10⁻³ g"),
        ([(4, "3"), "100 units"], "³100 units"),
        (["Ice is H", (-3, "2"), "O"], "Ice is H₂O"),
        (["Binary 101", (-2, "2"), " is 5"], "Binary 101₂ is 5"),
        (["Small 12", (0, "34")], "Small 1234"),
    ],
)
async def test_raised_and_lowered_digits_stay_so_and_on_their_line(pieces, text):
    styled = ((12, 0, each) if isinstance(each, str) else (8, *each) for each in pieces)
    shown = (f"/F {size} Tf {rise} Ts ({words}) Tj" for size, rise, words in styled)
    page = f"BT 10 100 Td {' '.join(shown)} 0 Ts ET\n".encode() + written("Next", 86)

    assert (await read(pdf(page))).sections[0].text == f"{text}\nNext"


async def test_a_power_that_is_drawn_after_the_rest_of_its_row_stays_with_its_base():
    power = b"BT /F 8 Tf 23.4 104 Td (3) Tj ET"

    content = await read(pdf(written("10") + written("500", left=120) + power))

    assert content.sections[0].text.split() == ["10³", "500"]


async def test_words_that_are_struck_out_are_named_but_underlined_or_ruled_ones_are_not():
    words = written("500", 200) + written("400", 150) + written("300", 100, left=50)
    lines = b"0.5 w 10 203.5 m 30 203.5 l S 10 148.5 m 30 148.5 l S 0 103.5 m 290 103.5 l S"

    content = await read(pdf(words + lines))

    assert content.sections[0].text == "500\n400\n300\n[struck out: 500]"
