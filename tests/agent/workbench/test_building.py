import os

import pytest

from agent.packages import PackageError
from agent.sandbox import Grant, Sandbox
from agent.tools.bash import Shell
from agent.workbench import catalog, find_workbench
from agent.workbench.building import is_current


async def said(workbench, command, **more):
    return (await Shell(workbench=workbench).run(command, **more)).content.strip()


async def test_it_is_first_on_the_path_and_read_only_whatever_the_umask(without_npm, build):
    usual = os.umask(0o077)
    try:
        bench = await build()
    finally:
        os.umask(usual)

    found = await said(bench, "command -v python python3; table")
    assert found == "/workbench/bin/python\n/workbench/bin/python3\ntable 1.0"
    assert "Read-only" in await said(bench, "touch /workbench/bin/ls")
    assert await said(bench, "table", grant=Grant(env={"A": "b"})) == "table 1.0"
    assert list(bench.folder.glob("lib/*/site-packages/__pycache__/table.*.pyc"))
    assert "python has table." in Shell(workbench=bench).description
    on_host = Shell(sandbox=Sandbox(mode="none"), workbench=bench)
    assert (await on_host.run("table")).content == "table 1.0\n"


async def test_more_packages_make_a_workbench_that_others_do_not_see(npm, index, build):
    index.wheel("extra", requires=["table"])
    index.node_package("@acme/slides", bin={"slides": "index.js"})
    office = await build()
    assert find_workbench(["extra"]) == office

    own = await build("npm:@acme/slides", "extra")

    assert find_workbench(["Extra", "npm:@acme/slides"]) == own
    script = "extra; slides; node --input-type=module -e 'import \"paper\"'"
    assert await said(own, script) == "extra 1.0\n@acme/slides ran\npaper ran"
    assert "No module named 'extra'" in await said(office, "python -c 'import extra'")
    assert await said(own, f"grep -rl {index.url} /workbench/") == "[Exit code 1]"


async def test_a_build_that_fails_leaves_the_last_one(without_npm, index, build, tmp_path):
    bench = await build()
    (tmp_path / "office.txt").write_text(index.wheel("table", "2.0"))
    index.wheel("table", "2.0", files={"tampered.py": ""})

    with pytest.raises(PackageError, match="Hash mismatch"):
        await build(again=True)

    assert await said(find_workbench(), "table") == "table 1.0"
    assert not is_current(bench.folder)
    assert {path.name for path in bench.folder.parent.iterdir()} <= {"office", "office.lock"}


async def test_only_the_office_set_does_without_npm(without_npm, build):
    assert (await build()).npm == ()
    with pytest.raises(PackageError, match="npm is not installed"):
        await build("npm:paper")


async def test_the_installations_own_serves_until_its_python_is_gone(
    without_npm, build, tmp_path, monkeypatch
):
    monkeypatch.setattr(catalog, "SHARED", (await build()).folder.rename(tmp_path / "shared"))
    assert await said(find_workbench(), "table") == "table 1.0"

    (tmp_path / "shared/bin/python").unlink()
    assert find_workbench() is None
