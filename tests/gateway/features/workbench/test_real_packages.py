"""The real office set, and Anthropic's document skills. Only the model is scripted."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import docx
import openpyxl
import pytest
from PIL import Image
from pypdf import PdfReader

from gateway.app.installed import config_warnings
from gateway.config.load import load_config
from tests.fakes.platform import Upload
from tests.gateway.features.tools.obedient import bash, do, heard, transcript, workspace
from tests.site import ADA, MEMBER
from tests.waiting import until

pytestmark = [pytest.mark.real_packages, pytest.mark.timeout(900)]

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
CHART = """python - inbox/*.xlsx <<'END'
import sys, pandas
from reportlab.platypus import Image, SimpleDocTemplate, Table
sales = pandas.read_excel(sys.argv[1])
axes = sales.plot.bar(x="Region", y="Sales", title="Sales by region", ylabel="Euros", rot=0)
axes.figure.savefig("chart.png")
axes.figure.savefig("chart.pdf")
rows = [["Total", sales["Sales"].sum()]]
SimpleDocTemplate("report.pdf").build([Image("chart.png", 320, 240), Table(rows)])
END"""
LETTER = """cat > letter.js <<'END'
const { Document, Packer, Paragraph, TextRun, InsertedTextRun, DeletedTextRun } = require("docx");
const by = { author: "Ada", date: "2027-01-01T00:00:00Z" };
const children = [
  new TextRun("Pay within "),
  new DeletedTextRun({ text: "30", id: 1, ...by }),
  new InsertedTextRun({ text: "60", id: 2, ...by }),
  new TextRun(" days."),
];
const letter = new Document({ sections: [{ children: [new Paragraph({ children })] }] });
Packer.toBuffer(letter).then((data) => require("fs").writeFileSync("letter.docx", data));
END
node letter.js"""
FORM = """python - <<'END'
from reportlab.pdfgen.canvas import Canvas
page = Canvas("form.pdf")
page.drawString(72, 700, "Your name")
page.acroForm.textfield(name="name", x=150, y=690)
page.save()
END"""


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    line, env = [sys.executable, "-m", "gateway", "workbench"], {"XDG_CACHE_HOME": str(folder)}
    subprocess.run(line, env=os.environ | env, check=True)
    return folder


@pytest.fixture(autouse=True)
def workbench(cache, sandbox, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))


@pytest.fixture
def ask(site, telegram):
    """As `site.ask`, with time for LibreOffice and for downloads."""

    async def answer(text):
        before = len(telegram.replies(ada := telegram.user(ADA)))
        await telegram.say(ada, text)
        await until(lambda: "result:" in "".join(telegram.replies(ada)[before:]), 600)
        await site.drain()
        said = "\n".join(telegram.replies(ada)[before:])
        assert "[Exit code" not in said, said
        return said

    return answer


@pytest.fixture
async def skills(site):
    if not (folder := os.environ.get("ANTHROPIC_SKILLS")):
        pytest.skip("ANTHROPIC_SKILLS does not name the skills folder of anthropics/skills")
    site.tenant["skills"] = {"path": str(Path(folder).absolute()), "allow": ["pdf", "xlsx", "docx"]}
    await site.start()


async def test_a_workbook_comes_back_as_a_labelled_chart_and_a_pdf(site, telegram, model):
    book, data, member = openpyxl.Workbook(), io.BytesIO(), telegram.user(MEMBER)
    for row in [("Region", "Sales"), ("Lisboa", 1200), ("Évora", 345)]:
        book.active.append(row)
    book.save(data)
    model.will_call("bash", command=CHART)
    model.will_call("send_file", path="chart.png")
    model.will_call("send_file", path="report.pdf")
    model.will_say("Here they are.")
    await site.start()

    await telegram.say(member, "A chart and a PDF", file=Upload("q1.xlsx", XLSX, data.getvalue()))
    await until(lambda: telegram.replies(member), 300)
    await heard(telegram, member, "Here they are.")

    assert "[Exit code" not in transcript(model.requests[-1])
    assert [each.text for each in telegram.sent if not each.file] == ["Here they are."]
    chart, report = (io.BytesIO(each.file.content) for each in telegram.sent if each.file)
    assert Image.open(chart).size == (640, 480)
    (page,) = PdfReader(report).pages
    assert (len(page.images), page.extract_text().split()) == (1, ["Total", "1545"])
    (drawn,) = site.data_dir.glob("tenants/acme/workspaces/*/chart.pdf")
    labels = PdfReader(drawn).pages[0].extract_text()
    assert all(label in labels for label in ("Sales by region", "Region", "Euros", "Lisboa"))


async def test_the_agent_installs_published_packages(site, ask):
    await site.start()

    assert "Installed" in await ask(do("install", packages=["seaborn", "npm:lodash@4"]))

    found = await ask(bash("python -c 'import seaborn, pandas; print(seaborn, pandas)'"))
    assert "/workspace/.packages/python/seaborn" in found
    assert "/workbench/lib" in found
    script = 'console.log(require("lodash").sum([20, 22]), typeof require("docx").Packer)'
    assert "42 function" in await ask(bash(f"node -e '{script}'"))


async def test_a_tenant_has_its_own_packages(site, ask):
    site.tenant["packages"] = ["scipy", "npm:pptxgenjs"]
    assert (await site.run("workbench")).status == 0
    await site.start()

    assert "120" in await ask(bash("python -c 'from scipy.special import gamma; print(gamma(6))'"))
    assert "function" in await ask(bash("node -p 'typeof require(\"pptxgenjs\")'"))
    findings = json.loads((await site.run("doctor", "--json")).out)["findings"]
    assert next(each for each in findings if "workbench" in each["subject"])["state"] == "ok"


async def test_check_misses_nothing_but_ocr_for_the_skills(site, skills):
    assert [w for w in config_warnings(load_config(site.path)) if "find: tesseract" not in w] == []


async def test_the_xlsx_skill_recalculates(site, skills, ask):
    assert "scripts/recalc.py" in await ask(do("resolve-skill", name="xlsx"))
    cells = 'b = openpyxl.Workbook(); b.active.append([2, 3, "=A1*B1", "=A1/0"]); b.save("m.xlsx")'
    await ask(bash(f"python -c 'import openpyxl; {cells}'"))

    assert "#DIV/0!" in await ask(bash("python skills/xlsx/scripts/recalc.py m.xlsx"))

    assert (
        openpyxl.load_workbook(workspace(site) / "m.xlsx", data_only=True).active["C1"].value == 6
    )


async def test_the_docx_skill_writes_edits_and_converts(site, skills, ask):
    async def script(words):
        return await ask(bash(f"python skills/docx/scripts/{words}"))

    assert "ENOTCACHED" in await ask(bash("npm install -g docx || true"))
    await ask(bash(LETTER))
    assert "PASSED" in await script("office/validate.py letter.docx")
    assert "deletion" in await ask(bash("pandoc --track-changes=all letter.docx -t markdown"))
    await script("office/unpack.py letter.docx parts/")
    await script("comment.py parts/ 0 'Is this agreed?'")
    await script("office/pack.py parts/ edited.docx --original letter.docx")
    await script("accept_changes.py edited.docx clean.docx")
    await script("office/soffice.py --headless --convert-to pdf clean.docx")
    await ask(bash("pdftoppm -jpeg -r 50 clean.pdf page"))

    folder = workspace(site)
    assert docx.Document(folder / "clean.docx").paragraphs[0].text == "Pay within 60 days."
    assert "Pay within 60 days." in PdfReader(folder / "clean.pdf").pages[0].extract_text()
    assert Image.open(folder / "page-1.jpg").format == "JPEG"


async def test_the_pdf_skill_fills_a_form(site, skills, ask):
    async def script(words):
        return await ask(bash(f"python skills/pdf/scripts/{words}"))

    await ask(bash(FORM))
    assert "has fillable" in await script("check_fillable_fields.py form.pdf")
    await script("extract_form_field_info.py form.pdf fields.json")
    await script("extract_form_structure.py form.pdf structure.json")
    values = json.dumps([{"field_id": "name", "page": 1, "value": "Ada"}])
    await ask(do("write", path="values.json", content=values))
    await script("fill_fillable_fields.py form.pdf values.json filled.pdf")
    await script("convert_pdf_to_images.py filled.pdf .")
    merged = await ask(bash("qpdf --empty --pages form.pdf filled.pdf -- 2.pdf; pdftotext 2.pdf -"))

    assert merged.count("Your name") == 2
    assert PdfReader(workspace(site) / "filled.pdf").get_form_text_fields() == {"name": "Ada"}
    assert Image.open(workspace(site) / "page_1.png").format == "PNG"
