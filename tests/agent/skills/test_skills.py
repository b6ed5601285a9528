import pytest

from agent.loop import run_loop
from agent.models.scripted import ScriptedModel, calls
from agent.run import Run
from agent.skills import SkillError, SuggestSkills, discover_skills, resolve_skill_tool
from agent.tools.bash import Shell
from agent.tools.files import file_tools
from tests.agent.runs import user
from tests.agent.tools.calling import play

CLEAN = "---\nname: pdf\ndescription: Fill forms: see issue #4\n---\nOne.\n\n---\n\nTwo.\n"


@pytest.fixture
def save(tmp_path):
    def save(name, text=None, file="SKILL.md", about="Does things.", under="skills"):
        path = tmp_path / under / name / file
        path.parent.mkdir(parents=True, exist_ok=True)
        text = f"---\nname: {name}\ndescription: {about}\n---\nSteps." if text is None else text
        path.write_bytes(text if isinstance(text, bytes) else text.encode())

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n\n" + CLEAN.replace("\n", "  \n", 4),
        CLEAN.replace("name: pdf", "# a note\nargument-hint: [a] [b]\nName: 'pdf' # short"),
        CLEAN.replace("name: pdf", "name: pdf\nhooks:\n  name: other\ntags:\n- a"),
        CLEAN.replace("Fill forms: see", ">\n  Fill forms:\n  see"),
        CLEAN.replace("Fill forms: see", "Fill forms:\n\tsee"),
        CLEAN.replace("Fill forms: see issue #4", '"Fill forms: see issue \\x234"'),
    ],
    ids=range(8),
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(save, tmp_path, text):
    save("pdf", text)
    skill = discover_skills(tmp_path).by_name["pdf"]
    assert skill.description == "Fill forms: see issue #4"
    assert skill.body() == "One.\n\n---\n\nTwo."


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_file_that_notepad_saved_keeps_its_accents(save, tmp_path, encoding):
    text = "---\r\nname: menu\r\ndescription: The café’s menu\r\n---\r\nA crêpe is 4 €."
    save("menu", text.encode(encoding))
    skill = discover_skills(tmp_path).by_name["menu"]
    assert (skill.description, skill.body()) == ("The café’s menu", "A crêpe is 4 €.")


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("# Title\n" + CLEAN, "must open with frontmatter"),
        ("---\nname: x\ndescription: y\n", "must open with frontmatter"),
        ("---\nname: x\ndescription:\n---\n", "has no description"),
        ("---\nname: x\nname: y\n---\n", "gives name twice"),
        (CLEAN.replace("pdf", "good"), "already has the name 'good'"),
        (bytes(range(32)), "Save it as UTF-8"),
        (CLEAN + "x" * 300_000, "over 256 KiB"),
    ],
    ids=range(7),
)
def test_an_invalid_skill_is_skipped_and_explained(save, tmp_path, text, why):
    save("good")
    save("wrong", text)
    skills = discover_skills(tmp_path)
    [problem] = skills.problems
    assert list(skills.by_name) == ["good"]
    assert "wrong" in problem
    assert why in problem


def test_the_first_usual_folder_is_used_and_a_named_one_must_exist(save, tmp_path):
    assert discover_skills(tmp_path).by_name == {}
    save("late", under="docs/skills")
    save("early", under=".agent/skills")
    assert list(discover_skills(tmp_path).by_name) == ["early"]
    assert list(discover_skills(tmp_path, directory="docs/skills").by_name) == ["late"]
    with pytest.raises(SkillError, match="nowhere"):
        discover_skills(tmp_path, directory="nowhere")


async def test_the_body_is_read_when_asked_for_with_its_variables_filled(save, tmp_path):
    save("mail")
    tool = resolve_skill_tool(discover_skills(tmp_path))
    save("mail", "---\n---\nDear {{ who }}, {{n}} {{other}}")
    call = calls("resolve-skill", name="mail", variables={"who": "{{n}}\\1", "n": 2})
    _, [result] = await play(call, tools=[tool])
    assert tool.description.endswith("- mail: Does things.")
    assert result.content.endswith("Dear {{n}}\\1, 2 {{other}}")


@pytest.mark.parametrize("allow", [[], ["pdf"]])
async def test_bundled_files_can_be_read_and_run_but_a_model_installs_no_skill(
    save, tmp_path, allow
):
    save("pdf", CLEAN.replace("name: pdf", "name: pdf\nlicense: MIT\nmetadata:\n  version: 1.10"))
    save("pdf", "echo filled", file="scripts/fill.sh")
    save("other")
    skills = discover_skills(tmp_path, allow=allow)
    _, (resolved, read, ran, other, written, _) = await play(
        calls("resolve-skill", name="pdf"),
        calls("read", path="/workspace/skills/pdf/scripts/fill.sh"),
        calls("bash", command="sh skills/pdf/scripts/fill.sh"),
        calls("read", path="skills/other/SKILL.md"),
        calls("write", path="skills/new/SKILL.md", content=CLEAN),
        calls("bash", command="echo x > skills/pdf/SKILL.md; cp -r skills/pdf skills/new"),
        tools=[
            resolve_skill_tool(skills),
            *file_tools(skills.read_only),
            Shell(read_only=skills.read_only).tool(),
        ],
        workspace=tmp_path / "session",
    )
    for fact in ("MIT", '"version": "1.10"', "/workspace/skills/pdf\n", ": scripts/fill.sh\n"):
        assert fact in resolved.content
    assert (read.content, ran.content.strip()) == ("1\techo filled", "filled")
    assert (other.status, written.status) == ("error" if allow else "ok", "error")
    assert discover_skills(tmp_path, allow=allow) == skills


def test_a_misspelt_allowlist_is_reported(save, tmp_path):
    save("pdf")
    skills = discover_skills(tmp_path, allow=["pfd"])
    assert (skills.by_name, skills.read_only) == ({}, {})
    assert "'pfd'" in skills.problems[0]


async def test_among_many_skills_only_the_fitting_ones_reach_the_prompt(save, tmp_path):
    for n in range(150):
        save(f"team{n}", about="Write the weekly report of one team, in the house style.")
    save("invoices", about="Bill a customer.")
    save("ledger", "---\nname: ledger\ndescription: Books.\nwhen_to_use: For an invoice.\n---\n")
    save("mail", about="Send an invoice.")
    skills = discover_skills(tmp_path)
    tool = resolve_skill_tool(skills)
    model = ScriptedModel(calls("resolve-skill", name="billing"), "Done.")
    run = Run(model=model, tools=[tool], hooks=[SuggestSkills(skills)])

    await run_loop(run, user("Please write the invoice for Ada."))

    [note] = model.requests[0].notes
    assert [line.split(":")[0] for line in note.split("\n")[1:]] == [
        "- invoices",
        "- ledger",
        "- mail",
    ]
    assert len(tool.description) < 200
    assert "- invoices: Bill a customer." in model.requests[1].messages[-1].content
    assert len(skills.suggest("weekly report")) == 5
