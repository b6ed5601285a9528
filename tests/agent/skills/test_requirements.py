import sys

import pytest

from agent.models.scripted import calls
from agent.sandbox import Grant, Sandbox, launch
from agent.skills import discover_skills, resolve_skill_tool
from agent.tools.bash import Shell
from tests.agent.tools.calling import play


@pytest.fixture
def suited(tmp_path):
    def read(frontmatter="", body="Steps.", shell=None):
        (folder := tmp_path / "skills" / "one").mkdir(parents=True, exist_ok=True)
        text = f"---\nname: one\ndescription: A skill\n{frontmatter}\n---\n{body}"
        (folder / "SKILL.md").write_text(text)
        return discover_skills(tmp_path).suited_to(shell or Shell())

    return read


@pytest.mark.parametrize(
    ("frontmatter", "why"),
    [
        ("os: [win32]", "it is for win32"),
        ("platforms:\n  - Windows", "it is for win32"),
        ("requires: nope", "commands find no nope"),
        ("requires:\n  bins: [sh, nope]\n  env: [KEY]", "find no nope; no grant's env sets KEY"),
        ('metadata: {"nanobot":{"requires":{"anyBins":["no","nope"]}}}', "find no no or nope"),
        ("""metadata: '{"clawdbot":{"os":["win32"],"always":true}}'""", "it is for win32"),
        ("metadata:\n  requires:\n    config: [a.b]", "another agent's setting a.b"),
        (
            'metadata:\n  {\n    "openclaw":\n      {\n'
            '        "requires": { "bins": ["nope"] },\n      },\n  }',
            "commands find no nope",
        ),
    ],
)
def test_a_skill_that_cannot_run_is_not_offered(suited, monkeypatch, frontmatter, why):
    monkeypatch.setenv("KEY", "the daemon's own")

    skills = suited(frontmatter)

    assert not skills.by_name
    (problem,) = skills.problems
    assert problem.startswith("The skill one is not offered")
    assert problem.endswith(f"{why}.")


@pytest.mark.parametrize(
    "frontmatter",
    [
        f"os: win32, {sys.platform}",
        "requires: {bins: [sh, gh-like], anyBins: [nope, sh], env: KEY}",
        "metadata: {openclaw: {always: true, requires: {bins: [nope]}}}",
        "requires: {bins: [{a: b}], env: {}}\nos: [",
        "requires: A browser, and an account with the shop.",
    ],
)
def test_one_that_can_is(suited, tmp_path, frontmatter):
    (tmp_path / "gh-like").touch(0o755)
    shell = Shell(grants={"g": Grant(mounts=[tmp_path], env={"KEY": "x"})})

    skills = suited(frontmatter, shell=shell)

    assert (list(skills.by_name), skills.problems) == (["one"], ())


async def test_the_model_is_told_its_folder_and_what_the_host_lacks(suited, monkeypatch):
    monkeypatch.setattr(launch, "PATH", "/nowhere")
    skills = suited(body="Run `python scripts/a.py {baseDir}/b`, then pandoc.")

    tools = [resolve_skill_tool(skills)]
    _, (result,) = await play(calls("resolve-skill", name="one"), tools=tools)

    assert "scripts/a.py /workspace/skills/one/b`" in result.content
    assert "Not on this host, so find another way or say so: python, pandoc\n" in result.content
    remedies = "python (pulsegate workbench), pandoc (apt install pandoc)"
    assert skills.problems == (f"The skill one uses what commands do not find: {remedies}.",)


@pytest.mark.parametrize("mode", ["bubblewrap", "none"])
async def test_commands_find_the_base_dir(suited, tmp_path, mode):
    if problem := (sandbox := Sandbox(mode=mode)).problem():
        pytest.skip(problem)
    skills = suited(body='head -n 2 "{baseDir}/SKILL.md"', shell=Shell(sandbox=sandbox))
    shell = Shell(sandbox=sandbox, read_only=skills.read_only)

    done = await shell.run(skills.by_name["one"].body(), workspace=tmp_path / "work")

    assert done.content == "---\nname: one\n"
