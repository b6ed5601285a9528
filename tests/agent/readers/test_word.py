import io

import pytest
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from agent.documents import Processors
from tests.agent.documents.samples import colour_of, png, saved, word

SPACES = nsdecls("w", "m", "r") + ' xmlns:mc="urn:mc" xmlns:v="urn:v" xmlns:o="urn:o"'


async def read(document):
    return await Processors().read(saved(document), name="a.docx")


def add(document, inner):
    document.element.body.sectPr.addprevious(parse_xml(f"<w:p {SPACES}>{inner}</w:p>"))
    return document


def run(text, style=""):
    return f"<w:r><w:rPr>{style}</w:rPr><w:t>{text}</w:t></w:r>"


BOX = f"<w:txbxContent><w:p>{run('Urgent')}</w:p></w:txbxContent>"


@pytest.mark.parametrize(
    ("inner", "shown"),
    [
        (run("10") + run("2", '<w:vertAlign w:val="superscript"/>'), "10²"),
        (run("2") + run("k", '<w:vertAlign w:val="superscript"/>'), "2^(k)"),
        (run("101") + run("2", '<w:vertAlign w:val="subscript"/>'), "101₂"),
        (run("V") + run("max", '<w:vertAlign w:val="subscript"/>'), "V_(max)"),
        (run("1") + run("st", '<w:vertAlign w:val="superscript"/>'), "1st"),
        (run("€9", "<w:strike/>") + run("€5", '<w:strike w:val="0"/>'), "~~€9~~€5"),
        (run("Seen") + run("Unseen", "<w:vanish/>"), "Seen"),
        (f"<mc:Choice>{BOX}</mc:Choice><mc:Fallback>{BOX}</mc:Fallback>", "[text box: Urgent]"),
        ('<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>', "☒"),
        ('<w:r><w:sym w:font="Wingdings" w:char="F0A8"/></w:r>', "☐"),
        (
            '<w:ddList><w:result w:val="1"/><w:listEntry w:val="No"/><w:listEntry w:val="Yes"/>'
            "</w:ddList>",
            "Yes",
        ),
        ("<m:f><m:fPr/><m:num><m:t>1</m:t></m:num><m:den><m:t>2</m:t></m:den></m:f>", "(1)/(2)"),
        ('<v:textpath string="DRAFT"/>', "DRAFT"),
        ('<o:OLEObject ProgID="Visio"/>', "[not read: an embedded Visio object]"),
    ],
)
async def test_what_a_paragraph_shows_is_read(inner, shown):
    assert (await read(add(word(), inner))).text == f"{shown}\n"


async def test_changes_are_accepted_and_listed():
    changes = (
        '<w:del w:author="Ada"><w:r><w:delText>60</w:delText></w:r></w:del>'
        f'<w:ins w:author="Ada">{run("30")}</w:ins>'
    )

    body, listed = (await read(add(word(), run("Days: ") + changes))).sections

    assert (body.text, listed.text) == ("Days: 30\n", "Ada deleted: 60\nAda added: 30")


async def test_margins_notes_comments_and_pictures_are_read():
    document = add(word(), run("Fee") + '<w:r><w:footnoteReference w:id="2"/></w:r>')
    document.add_comment(document.paragraphs[0].runs[0], "Too high", author="Ada")
    document.add_picture(io.BytesIO(png()))
    document.sections[0].header.paragraphs[0].text = "Draft"
    document.sections[0].footer.paragraphs[0].text = "Acme"
    notes = f'<w:footnotes {SPACES}><w:footnote w:id="2">{run("Net")}</w:footnote></w:footnotes>'
    part = Part(PackURI("/word/footnotes.xml"), "text/xml", notes.encode())
    document.part.relate_to(part, "urn:relationships/footnotes")

    content = await read(document)

    assert [(section.place, section.text.strip()) for section in content.sections] == [
        ("", "Fee [comment by Ada: Too high][footnote 1]\n[picture 1]"),
        ("header", "Draft"),
        ("footer", "Acme"),
        ("footnotes", "[footnote 1] Net"),
    ]
    assert list(map(colour_of, content.pictures)) == ["red"]


async def test_clauses_have_the_numbers_that_word_shows():
    document = word()
    levels = "".join(
        f'<w:lvl w:ilvl="{n}"><w:start w:val="{start}"/><w:numFmt w:val="{style}"/>'
        f'<w:lvlText w:val="{text}"/></w:lvl>'
        for n, (start, style, text) in enumerate(
            [(4, "upperRoman", "%1."), (1, "lowerLetter", "%1(%2)")]
        )
    )
    for definition in (
        f'<w:abstractNum {SPACES} w:abstractNumId="90">{levels}</w:abstractNum>',
        f'<w:num {SPACES} w:numId="90"><w:abstractNumId w:val="90"/></w:num>',
    ):
        document.part.numbering_part.element.append(parse_xml(definition))
    for level in (0, 1, 1, 0, 1):
        number = f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="90"/></w:numPr>'
        add(document, f"<w:pPr>{number}</w:pPr>{run('x')}")
    for style in ("List Number", "List Number", "List Bullet"):
        document.add_paragraph("x", style)

    labels = (await read(document)).text.replace(" x", "").split()
    assert labels == ["IV.", "IV(a)", "IV(b)", "V.", "V(a)", "1.", "2.", "-"]


async def test_merged_and_nested_cells_stay_in_their_columns():
    document = word()
    table = document.add_table(3, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text, table.cell(0, 2).text = "Item", "Price"
    table.cell(1, 0).merge(table.cell(2, 0)).text, table.cell(2, 2).text = "Tea", "5"
    for cell, text in zip(table.cell(1, 1).add_table(2, 2)._cells, "abcd", strict=True):
        cell.text = text

    text = (await read(document)).text
    assert text == "Item\t\tPrice\nTea\t[table: a | b; c | d]\nTea\t\t5\n"
