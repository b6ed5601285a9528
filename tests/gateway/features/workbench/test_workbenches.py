import asyncio
import json
import os
import shutil

import pytest
from click.testing import CliRunner

from agent.workbench.catalog import folder_for, manifest_in
from gateway.app.installed import config_warnings
from gateway.cli import main
from gateway.config.errors import BadConfig
from gateway.config.load import load_config
from gateway.features.tools.feature import SKILLS_SECONDS
from gateway.ops.workbench_checks import workbenches
from tests.gateway.features.tools.obedient import bash, do, install, offered
from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until

pytestmark = pytest.mark.usefixtures("without_npm")


async def pulsegate(*words):
    return await asyncio.to_thread(CliRunner().invoke, main, list(map(str, words)))


async def test_a_running_daemon_takes_it_up_and_tells_the_model(site, model, build, clock):
    await site.start()
    assert "command not found" in await site.ask(ADA, bash("table"))

    await build()
    clock.advance(SKILLS_SECONDS + 1)

    assert "table 1.0" in await site.ask(ADA, bash("table"))
    assert "python has table." in json.dumps(model.requests[-1]["tools"])


async def test_a_member_installs_without_asking_and_for_themselves_alone(site, model, index, build):
    index.wheel("plots")
    site.tenant["channels"]["telegram"]["allow"].append("*")
    await build()
    await site.start()

    assert "Installed plots" in await site.ask(MEMBER, do("install", packages=["plots"]))

    assert "plots 1.0" in await site.ask(MEMBER, bash("plots"))
    assert "command not found" in await site.ask(ADA, bash("plots"))
    assert "no tool named" in await site.ask(STRANGER, do("install", packages=["plots"]))
    site.tenant["sandbox"] = "none"
    await site.reload()
    await site.ask(ADA, "Hello")
    assert offered(model.requests[-1]) & {"bash", "install"} == {"bash"}


async def test_the_daemon_builds_a_tenants_packages_and_works_if_it_cannot(
    site, index, build, clock, caplog
):
    await build()
    site.tenant["packages"] = ["absent"]
    await site.start()
    await until(lambda: "a workbench with absent could not be built" in caplog.text, 60)
    assert "table 1.0" in await site.ask(ADA, bash("table"))

    index.wheel("plots")
    site.tenant["packages"] = ["plots"]
    await site.reload()
    await until(lambda: manifest_in(folder_for(["plots"])), 60)
    clock.advance(SKILLS_SECONDS + 1)

    assert "plots 1.0" in await site.ask(ADA, bash("plots"))


async def test_the_command_needs_no_config_and_builds_what_one_lists(site, index, monkeypatch):
    monkeypatch.chdir(site.folder)
    monkeypatch.setenv("HOME", str(site.folder))
    alone = await pulsegate("workbench")
    assert alone.exit_code == 0, alone.output
    assert "+ table==1.0" in alone.stderr
    assert alone.stdout.endswith(f"{os.environ['XDG_CACHE_HOME']}/pulsegate/workbench/office\n")

    site.tenant["packages"] = ["plots"]
    config = load_config(site.write())
    warning = "tenants.acme: its packages are not built yet. Run `pulsegate workbench`."
    assert warning in config_warnings(config)
    failed = await pulsegate("workbench")
    assert (failed.exit_code, "Could not build the workbench with plots" in failed.stderr) == (
        1,
        True,
    )

    index.wheel("plots")
    assert (await pulsegate("workbench")).exit_code == 0
    assert warning not in config_warnings(config)

    assert "Deleted" not in (await pulsegate("workbench", "--prune")).output
    del site.tenant["packages"]
    site.write()
    assert f"Deleted {folder_for(['plots'])}" in (await pulsegate("workbench", "--prune")).output
    assert (folder_for(["plots"]).exists(), folder_for().exists()) == (False, True)


async def test_init_builds_it_when_told_to(index, tmp_path):
    words = ["init", "--model=demo", "--channel=none", "--no-check", "--force"]
    words += ["--config", tmp_path / "new.toml"]

    assert "run: pulsegate workbench" in (await pulsegate(*words)).output
    assert not manifest_in(folder_for())
    assert "Ready: the office set" in (await pulsegate(*words, "--workbench")).output
    assert manifest_in(folder_for())


async def test_the_doctor_tries_it(site, build):
    config = load_config(site.write())

    async def findings():
        found = await workbenches(config, list(config.tenants.values()))
        return [f"{each.state}: {each.what} {each.fix}" for each in found]

    assert (await findings())[0].startswith("warning: It is not built")
    bench = await build()
    assert (await findings())[0].startswith("ok: python has table.")
    assert "Install Node.js" in (await findings())[1]
    shutil.rmtree(bench.folder / "lib")
    (broken,) = await findings()
    assert broken.startswith("failed:")
    assert "--rebuild" in broken


async def test_check_names_what_a_skill_lacks_and_the_model_is_not_offered_it(site):
    text = "---\nname: sync\ndescription: Sync\nrequires: {bins: [nope]}\n---\nSteps."
    skills = site.data_dir / "tenants/acme/skills"
    install(skills, "sync", {"SKILL.md": text})
    install(skills, "deploy")

    checked = await pulsegate("check", "--config", site.write())
    await site.start()

    assert "The skill sync is not offered: commands find no nope." in checked.output
    assert "No skill is named" in await site.ask(ADA, do("resolve-skill", name="sync"))


def test_a_config_takes_packages_by_name_only(site):
    site.tenant["packages"] = ["https://a.test/a.whl"]
    with pytest.raises(BadConfig, match="is not a package's name"):
        load_config(site.write())
