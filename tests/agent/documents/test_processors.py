import io
import re
import zipfile

import pytest
from PIL import Image

from agent.documents import (
    Assets,
    Attachments,
    Content,
    DocumentError,
    FileAssetStore,
    Processors,
    Section,
)
from agent.documents.content import split
from agent.tools.files import file_tools
from agent.tools.web import web_fetch_tool
from tests.agent.documents.samples import excel, old_office, pdf, png, saved, word

TABLE = "name\tprice\nJosé\t3,50 €\nZoë\t4,00 €"


async def text_of(name, data, mime=""):
    return (await Processors().read(data, name=name, mime=mime)).text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
async def test_text_reads_the_same_however_it_was_saved(encoding, newline):
    text = "# Café\n\n---\nSão Paulo – 5 €\n"
    assert await text_of("a.MD", text.replace("\n", newline).encode(encoding)) == text


@pytest.mark.parametrize(
    ("written", "title"),
    [
        ('name,price\nJosé,"3,50 €"\nZoë,"4,00 €"\n', ""),
        ('name, price\nJosé, "3,50 €"\nZoë, "4,00 €"', ""),
        ("name;price\r\nJosé;3,50 €\r\n;\r\n\r\nZoë;4,00 €\r\n", ""),
        ("sep=;\nname;price\nJosé;3,50 €\nZoë;4,00 €", ""),
        ("Prices, May\n\nname;price\nJosé;3,50 €\nZoë;4,00 €", "Prices, May\n"),
        (TABLE, ""),
    ],
)
async def test_a_table_reads_the_same_however_it_was_saved(written, title):
    data = written.encode("cp1252")
    assert await text_of("a.csv", data, "application/vnd.ms-excel") == title + TABLE


async def test_a_charset_suffix_is_used_and_hides_no_type():
    data = "имя;город\nИван;Тверь".encode("cp1251")
    assert await text_of("", data, 'Text/CSV; charset="windows-1251"') == "имя\tгород\nИван\tТверь"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Возврат денег занимает четырнадцать дней. Сохраните чек.", "cp1251"),
        ("Η επιστροφή χρημάτων διαρκεί δεκατέσσερις ημέρες από την αγορά.", "cp1253"),
        ("يستغرق استرداد المبلغ أربعة عشر يوما من تاريخ الشراء", "cp1256"),
        ("Ad;Şehir\nAyşe Yılmaz;İstanbul", "cp1254"),
        ("AD;ŞEHİR\nGÜLŞEN ÖZTÜRK;MUĞLA\nÇAĞRI ŞİMŞEK;İZMİR", "cp1254"),
        ("IMIĘ;MIASTO\nŁUKASZ WÓJCIK;ŁÓDŹ\nMAŁGORZATA DĄBROWSKA;POZNAŃ", "cp1250"),
        ("NAME;ORT\nJÜRGEN MÜLLER;KÖLN\nBÄRBEL GRÜN;MÜNCHEN", "cp1252"),
        ("item,price\n" + "Tea,£3\n" * 200 + "Café,£4", "cp1252"),
        ("id,name\n" + "1,John Smith\n" * 30_000 + "2,Ayşe Yılmaz", "cp1254"),
        ("imię;miasto\nPaweł Wiśniewski;Łódź", "cp1250"),
        ("이름,도시\n김민수,서울", "cp949"),
        ("名前,都市\n山田太郎,東京", "cp932"),
        ("姓名,城市\n陳怡君,臺北市", "cp950"),
        ("item,price\nTea,£3\nMilk,£2", "cp1252"),
        ("room,temp\nA,25°C\nB,21°C", "cp1252"),
        ("dose,kept at\n5 µg,25°C\n10 µg,4°C", "cp1252"),
        ("Zażółć gęślą jaźń, proszę pana. Śląsk", "iso8859_2"),
        ("名前は山田太郎です。", "euc_jp"),
        ("name\n名前は山田太郎です。", "iso2022_jp"),
        ("退款需要十四天的时间，请保留您的收据和订单号码。", "gbk"),
        *(
            (text, "cp1252")
            for text in (
                "Café",
                "Zoë",
                "Price: £12",
                "€5",
                "naïve",
                "Müller;Köln",
                "½ cup",
                "25 °C",
            )
        ),
    ],
    ids=lambda value: value[:12],
)
async def test_a_code_page_that_is_not_declared_is_read(text, encoding):
    assert await text_of("a.txt", text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("data", "assumed"),
    [
        ("naïve".encode("cp1252"), r"\(Windows-1252\)"),
        ("name,amount\nÇağla Şahin,445".encode("cp1254"), r"\(Windows-125\d\)"),
        ("Cut off: é".encode("utf-8-sig")[:-1], "UTF-8"),
        ("São João, ação, até já".encode() + b"\xff", "UTF-8"),
    ],
)
async def test_an_encoding_that_is_not_certain_is_named(data, assumed):
    (caveat,) = (await Processors().read(data, name="a.csv")).caveats
    assert re.search(f"not certain, and was taken to be .*{assumed}", caveat)


async def test_an_encoding_that_is_certain_goes_without_saying():
    table = "이름\t도시\n김민수\t서울\n박지영\t부산"
    content = await Processors().read(table.encode("cp949"), name="a.csv")
    assert (content.text, content.caveats) == (table, ())


@pytest.mark.parametrize(
    ("name", "mime", "make", "text"),
    [
        ("scan", "application/octet-stream", lambda: pdf("Tea"), "Tea"),
        ("a.zip", "application/zip", lambda: saved(word("Tea")), "Tea"),
        ("a.xls", "application/vnd.ms-excel", lambda: saved(excel(["Tea", 3])), "Tea\t3"),
        ("a.xls", "", lambda: b"<table><tr><td>Tea</td><td>3</td></tr></table>", "| Tea | 3 |"),
        ("a.xls", "", lambda: "a\tb\nTea\t3".encode("utf-16"), "Tea\t3"),
    ],
)
async def test_a_file_is_read_by_what_it_is_and_not_by_its_name(name, mime, make, text):
    assert (await text_of(name, make(), mime)).strip().endswith(text)


async def test_json_is_indented_and_unescaped():
    assert await text_of("a.json", b'\xef\xbb\xbf{"a":"\\u00e9"}') == '{\n  "a": "é"\n}'


async def test_json_with_a_trailing_comma_and_text_with_a_stray_nul_are_not_refused():
    assert await text_of("a.json", b"[1,\n2,]") == "[not strict JSON at line 2]\n[1,\n2,]"
    assert await text_of("a.txt", b"From a fixed-width export\0") == "From a fixed-width export"


async def test_html_keeps_its_words_and_loses_its_scripts():
    page = (
        '<meta charset="iso-8859-2"><title>Łódź</title><style>p{}</style>'
        "<h1>Menu</h1><script>steal()</script><p>Fish &amp; my_chips<!-- hidden --></p>"
    )
    text = await text_of("a.html", page.encode("iso-8859-2"))
    assert text.strip() == "Łódź\n\n# Menu\n\nFish & my_chips"


async def test_a_pdf_is_read_by_page_even_if_it_is_locked_against_editing():
    text = await text_of("a.pdf", pdf("One", None, "Three", password=""))
    assert text == "[page 1]\nOne\n\n[page 3]\nThree"


async def test_an_image_is_resized():
    content = await Processors().read(png(4000, 100), mime="image/png")
    assert Image.open(io.BytesIO(content.image.data)).size == (2000, 50)


def zip_bomb():
    output = io.BytesIO()
    with (
        zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("word/document.xml", "w") as member,
    ):
        member.writelines([bytes(1 << 20)] * 201)
    return output.getvalue()


@pytest.mark.parametrize(
    ("name", "make", "reason"),
    [
        ("a.pdf", lambda: pdf("x", password="pw"), "protected by a password"),
        ("a.pdf", lambda: pdf("x")[:200], "damaged"),
        ("a.pdf", lambda: pdf(None), "it is blank"),
        ("a.xlsx", lambda: old_office("EncryptedPackage"), "protected by a password"),
        ("a.doc", lambda: old_office("WordDocument"), "Save it as .docx"),
        ("a.xlsx", lambda: b"PK junk", "damaged"),
        ("a.docx", zip_bomb, "unpacks to over 200 MiB"),
        ("a.csv", lambda: b'a,"' + b"x" * 200_000, "unclosed quote"),
        ("a.png", lambda: png()[:45], "damaged"),
        ("a.txt", lambda: bytes(range(256)), "not text"),
        ("a.heic", lambda: b"\0\0\0\x18ftypheic", "damaged"),
        ("a.txt", lambda: b"", "empty"),
        ("a.txt", lambda: bytes(26 << 20), "over 25 MiB"),
        ("a.xlsx", lambda: saved(excel(*[["x" * 30_000]] * 200)), "over 5,000,000 characters"),
        ("a.exe", lambda: b"MZ", "not supported"),
    ],
)
async def test_a_bad_file_gets_a_message_that_names_it_and_the_cause(name, make, reason):
    with pytest.raises(DocumentError, match=f"^{name} cannot be read: .*{reason}"):
        await text_of(name, make())


async def test_reading_is_cut_off_at_the_time_limit():
    with pytest.raises(DocumentError, match=r"over 0\.5 seconds"):
        await Processors(seconds=0.5).read(pdf("x", repeat=400_000), name="slow.pdf")


async def test_reading_is_cut_off_at_the_memory_limit():
    small = Processors(memory=100 << 20)
    assert (await small.read(b"[]", name="a.json")).text == "[]"
    with pytest.raises(DocumentError, match="more memory"):
        await small.read(b"[" + b"[]," * 3_000_000 + b"[]]", name="a.json")


async def test_a_processor_can_be_added():
    async def shout(data, charset):
        return Content(sections=(Section(text=data.decode().upper()),))

    processors = Processors()
    processors.register("application/x-shout", shout, ".shout")
    assert (await processors.read(b"hi", name="a.shout")).text == "HI"


@pytest.mark.parametrize(
    "text",
    ["".join(f"Frase número {n}. " for n in range(9_000)), "x" * 120_000, f"a{' ' * 120_000}b"],
    ids=["sentences", "unbroken", "blank"],
)
def test_passages_are_small_and_leave_nothing_out(text):
    reached = 0
    for start, piece in split(text):
        assert piece == text[start : start + len(piece)]
        assert len(piece) <= 1_200
        assert not text[reached:start].strip()
        reached = start + len(piece)
    assert reached == len(text.rstrip())


@pytest.mark.parametrize("title", ["", "Stock list;;\n\n", "Exported;today\n"])
async def test_each_passage_of_a_table_has_its_header_and_not_its_title(title):
    rows = "".join(f"item {n};{n};A\n" for n in range(500))
    content = await Processors().read(f"{title}name;count;bin\n{rows}".encode(), name="a.csv")

    _, *rest = content.passages()
    assert {passage.text.partition("\n")[0] for passage in rest} == {"name\tcount\tbin"}


async def test_a_page_keeps_what_is_above_and_below_the_line():
    page = b"<p>10<sup>3</sup> t of CO<sub>2</sub>, on the 1<sup>st</sup></p>"

    content = await Processors().read(page, name="a.html")

    assert content.text.strip() == "10³ t of CO₂, on the 1st"


async def test_the_model_is_told_of_every_guess_at_an_encoding():
    names = "Kārkliņš Liepiņš Rozīte Puriņš Bērziņš Kalniņš Ozoliņš Krūmiņš Kļaviņš Siliņš Āboliņš"

    content = await Processors().read(names.encode("cp1257"), name="a.csv")

    assert not content.caveats
    assert "encoding was guessed" in content.remarks[0]


def test_the_tools_that_read_documents_say_that_colours_are_not_shown(tmp_path):
    [read] = [each for each in file_tools() if each.name == "read"]
    attachments = Attachments(Assets(FileAssetStore(tmp_path)))

    for each in (read, web_fetch_tool(), attachments.tool()):
        assert "without colours" in each.description
