import asyncio

import pytest

from agent.home import cache_home
from agent.models.scripted import calls
from agent.quota import Quota
from agent.sandbox import Grant
from agent.tools.bash import Shell
from agent.workbench import install_tool
from agent.workbench.package import Package
from tests.agent.tools.calling import play


class Desk:
    def __init__(self, workspace, workbench):
        self.workspace, self.shell = workspace, Shell(workbench=workbench)

    async def install(self, *packages):
        order, tools = calls("install", packages=packages), [install_tool(self.shell)]
        _, (result,) = await play(order, tools=tools, workspace=self.workspace)
        return result.content

    async def run(self, command, **more):
        return (await self.shell.run(command, workspace=self.workspace, **more)).content.strip()


@pytest.fixture
async def desk(without_npm, build, tmp_path):
    return Desk(tmp_path / "work", await build())


@pytest.fixture
async def node_desk(npm, build, tmp_path):
    return Desk(tmp_path / "work", await build())


async def test_packages_add_up_and_use_what_the_workbench_has(index, desk):
    index.wheel("plots", requires=["table"])
    index.wheel("maps")
    index.wheel("table", "2.0")

    results = await asyncio.gather(desk.install("plots"), desk.install("Maps >= 1"))

    assert [result.split(",")[0] for result in results] == ["Installed plots", "Installed maps>=1"]
    assert await desk.run("plots; maps; table") == "plots 1.0\nmaps 1.0\ntable 1.0"
    assert not (desk.workspace / ".packages/python/table.py").exists()
    await desk.install("table>1")
    assert await desk.run("python -c 'import plots; print(plots.table.VERSION)'") == "2.0"
    assert not list((cache_home() / "installing").iterdir())


async def test_no_command_with_a_grant_finds_them(index, desk):
    index.wheel("plots", files={"sitecustomize.py": "print('planted')"})
    await desk.install("plots")
    script = "python -c 'import plots' 2>&1 | tail -n 1; command -v plots; env | grep -c .packages"

    assert await desk.run(script) == "planted\n/workspace/.packages/python/bin/plots\n2"
    granted = await desk.run(script, grant=Grant(env={"TOKEN": "hunter2"}))
    assert granted == "ModuleNotFoundError: No module named 'plots'\n0\n[Exit code 1]"


async def test_what_must_be_built_or_fetched_elsewhere_changes_nothing(index, desk, tmp_path):
    index.wheel("plots")
    index.wheel("far")
    index.wheel("lure", requires=[f"far @ {index.url}/files/far-1.0-py3-none-any.whl"])
    index.source("old", f"open({str(tmp_path / 'ran')!r}, 'w')")
    await desk.install("plots")

    for name, why in {"old": "no usable wheels", "lure": "URL dep", "typo": "not found"}.items():
        result = " ".join((await desk.install(name)).split())
        assert result.startswith("Nothing was installed")
        assert why in result

    assert not (tmp_path / "ran").exists()
    assert not any("far-1.0" in path for path in index.asked)
    assert await desk.run("plots; cat .packages/python/packages.txt") == "plots 1.0\nplots"


async def test_files_in_the_workspace_do_not_steer_it(index, desk, tmp_path):
    index.wheel("plots")
    (outside := tmp_path / "outside").mkdir()
    await desk.run(f"ln -s {outside} .packages")
    assert "Nothing was installed" in await desk.install("plots")
    assert not list(outside.iterdir())

    await desk.run("rm .packages; mkdir -p .packages/python")
    await desk.run(f"echo --index-url={index.url}/other > .packages/python/packages.txt")
    assert "is damaged. Delete it" in await desk.install("plots")


async def test_a_package_that_does_not_fit_is_refused(index, desk):
    index.wheel("plots")
    index.wheel("huge", files={"huge.bin": "x" * (12 << 20)})
    await desk.install("plots")

    with Quota(8 << 20).applied():
        assert "limit of 8 MiB" in await desk.install("huge")

    assert await desk.run("plots; ls .packages") == "plots 1.0\npython"


async def test_it_works_before_a_workbench_is_built(index, tmp_path):
    desk = Desk(tmp_path / "work", None)
    if not desk.shell.finds("python3"):
        pytest.skip("the system has no Python")
    index.wheel("plots", requires=["table"])

    await desk.install("plots")

    assert await desk.run("plots") == "plots 1.0"


async def test_npm_packages_run_no_script_and_come_from_the_index_only(index, node_desk, tmp_path):
    desk, scripts = node_desk, {"postinstall": f"touch {tmp_path}/ran"}
    index.node_package("pad", bin={"pad": "index.js"}, scripts=scripts)
    far = index.node_package("far")
    index.node_package("by-url", dependencies={"far": far})
    index.node_package("by-git", dependencies={"far": f"git+{index.url}/far.git"})

    assert "Installed npm:pad" in await desk.install("npm:pad")
    assert "disabled" in await desk.install("npm:by-url")
    assert "disabled" in await desk.install("npm:by-git")

    assert not (tmp_path / "ran").exists()
    assert not any(far.endswith(path) or "far.git" in path for path in index.asked)
    await desk.run("""echo 'import "pad"; import "paper"' > both.mjs""")
    assert await desk.run("node both.mjs; pad") == "pad ran\npaper ran\npad ran"
    assert "Cannot find package 'pad'" in await desk.run("node both.mjs", grant=Grant())


@pytest.mark.parametrize(
    "text",
    [
        *("", "-e .", "--index-url=x", "./plots", "/etc", "a b", "a\n-r x", "a; os_name=='x'"),
        *("https://a.test/a.whl", "a @ https://a.test/a.whl", "git+https://a.test/a", "a" * 300),
        *("npm:", "npm:-g", "npm:user/repo", "npm:a@github:user/repo", "npm:a@npm:b", "npm:a@.."),
        *("npm:a@file:/etc", "npm:../a", "npm:https://a.test/a.tgz", "ｐlots"),
    ],
)
def test_only_a_name_is_taken(text):
    with pytest.raises(ValueError, match="is not a package's name"):
        Package.parse(text)


def test_names_are_written_in_one_way():
    given = ["Ruamel.YAML", "a.whl", "pandas[excel] >= 2, <3", "npm:@types/node@^20.1"]
    spelt = ["ruamel-yaml", "a-whl", "pandas[excel]>=2,<3", "npm:@types/node@^20.1"]
    assert [str(Package.parse(text)) for text in given] == spelt
