import pytest

from agent.documents import DocumentError, Processors
from tests.agent.documents.samples import colour_of, png, zipped

SPACES = " ".join(
    f'xmlns:{prefix}="urn:{prefix}"' for prefix in ("office", "text", "table", "draw", "style")
)
STYLES = """
<text:list-style style:name="L">
  <text:list-level-style-number text:level="1" style:num-format="1" style:num-suffix="."/>
  <text:list-level-style-number text:level="2" style:num-format="a" text:display-levels="2"/>
</text:list-style>
<style:style style:name="Up"><style:text-properties style:text-position="super 58%"/></style:style>
<style:style style:name="Out">
  <style:text-properties style:text-line-through-style="solid"/>
</style:style>
<style:style style:name="Hidden"><style:table-properties table:display="false"/></style:style>"""
MARGINS = f"""<office:document-styles {SPACES}><office:master-styles><style:master-page>
<style:header><text:p>Draft</text:p></style:header>
</style:master-page></office:master-styles></office:document-styles>"""


async def read(kind, body, manifest="<manifest/>"):
    content = f"""<office:document-content {SPACES}>
    <office:automatic-styles>{STYLES}</office:automatic-styles>
    <office:body><office:{kind}>{body}</office:{kind}></office:body></office:document-content>"""
    parts = {
        "mimetype": f"application/vnd.oasis.opendocument.{kind}",
        "META-INF/manifest.xml": manifest,
        "content.xml": content,
        "styles.xml": MARGINS,
        "Pictures/1.png": png(),
    }
    return await Processors().read(zipped(parts))


async def test_a_text_is_read_with_its_numbers_notes_pictures_and_header():
    content = await read(
        "text",
        """<text:list text:style-name="L"><text:list-item><text:p>Rent</text:p>
          <text:list><text:list-item>
            <text:p>9<text:s/>m<text:span text:style-name="Up">2</text:span> each</text:p>
          </text:list-item></text:list>
        </text:list-item><text:list-item><text:p>Fee<text:note>
          <text:note-citation>1</text:note-citation>
          <text:note-body><text:p>Net</text:p></text:note-body></text:note><office:annotation>
          <office:creator>Ada</office:creator><text:p>High</text:p></office:annotation></text:p>
        </text:list-item></text:list>
        <draw:frame><draw:image draw:href="Pictures/1.png"/></draw:frame>""",
    )

    assert content.text == (
        "1. Rent\n1.a 9 m² each\n2. Fee [note: Net] [comment by Ada: High]\n[picture 1]\n"
        "\n\n[header]\nDraft\n"
    )
    assert list(map(colour_of, content.pictures)) == ["red"]


async def test_a_spreadsheet_is_read_with_its_repeats_merges_and_dates():
    content = await read(
        "spreadsheet",
        """<table:table table:name="May"><table:table-row>
          <table:table-cell table:number-rows-spanned="2"><text:p>North</text:p></table:table-cell>
          <table:table-cell table:number-columns-repeated="2"><text:p>5%</text:p></table:table-cell>
          <table:table-cell table:number-columns-repeated="16000"/>
        </table:table-row><table:table-row><table:covered-table-cell/>
          <table:table-cell office:date-value="2027-02-01"><text:p>1/2</text:p></table:table-cell>
          <table:table-cell table:formula="of:=1+1"/>
        </table:table-row>
        <table:table-row table:number-rows-repeated="1048574"><table:table-cell/></table:table-row>
        </table:table><table:table table:name="Salaries" table:style-name="Hidden"/>""",
    )

    assert content.text == "[sheet May]\nNorth\t5%\t5%\nNorth\t2027-02-01\t=1+1"
    assert content.caveats == ("Not read: the hidden sheet Salaries.",)


async def test_a_presentation_is_read_by_slide():
    box = "<draw:frame><draw:text-box><text:p>{}</text:p></draw:text-box></draw:frame>".format
    slides = f"<draw:page>{box('Plan')}<draw:notes>{box('Smile')}</draw:notes></draw:page>"

    content = await read("presentation", f"{slides}<draw:page>{box('End')}</draw:page>")

    assert content.text == "[slide 1]\nPlan\n[speaker's notes]\nSmile\n\n[slide 2]\nEnd"


async def test_a_locked_one_says_so():
    with pytest.raises(DocumentError, match="password"):
        await read("text", "", "<manifest><encryption-data/></manifest>")


async def test_a_cell_that_is_struck_out_is_marked():
    cell = '<table:table-cell table:style-name="Out"><text:p>500</text:p></table:table-cell>'
    sheet = f'<table:table table:name="May"><table:table-row>{cell}</table:table-row></table:table>'

    assert (await read("spreadsheet", sheet)).sections[0].text == "~~500~~"
