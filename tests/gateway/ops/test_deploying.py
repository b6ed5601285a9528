import os
import pwd
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from gateway.config.load import load_config
from gateway.ops.systemd_unit import unit
from tests.site import CHECKOUT

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="no systemd here")
CONFIG = '[gateway]\nlisten = "127.0.0.1:9"\n[models.default]\nmodel = "demo"\n[tenants.acme]\n'


def run(*words, **env):
    env = os.environ | {"PYTHONPATH": str(CHECKOUT)} | env
    return subprocess.run(words, capture_output=True, text=True, env=env, check=False)


@pytest.fixture
def config(tmp_path):
    (path := tmp_path / "100% my bots" / "pulsegate.toml").parent.mkdir()
    path.write_text(CONFIG + 'instructions = "${ONLY_SET_FOR_THE_SERVICE}"')
    return path


@needs_systemd
@pytest.mark.parametrize("scope", ["--user", "--system"])
async def test_systemd_accepts_the_installed_unit(pulsegate, config, tmp_path, scope, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    user = pwd.getpwuid(os.geteuid()).pw_name.replace("root", "daemon")

    result = await pulsegate(
        "service", "install", scope, "--config", config, "--unit-dir=units", f"--run-as={user}"
    )

    assert "enable --now pulsegate" in result.output
    verified = run("systemd-analyze", "verify", "--recursive-errors=no", "units/pulsegate.service")
    assert (verified.returncode, "pulsegate.service" in verified.stderr) == (0, False), verified
    line = re.search("ExecStart=(.*)", Path("units/pulsegate.service").read_text())[1]
    assert shlex.split(line.replace("%%", "%"))[-1] == str(config)


async def test_an_edited_unit_is_kept_and_root_is_refused(pulsegate, config):
    Path("pulsegate.service").write_text("# Mine")
    words = ["service", "install", "--config", config, "--unit-dir=."]

    assert "--force" in (await pulsegate(*words, "--user")).output
    assert "other than root" in (await pulsegate(*words, "--system", "--run-as=root")).output
    assert Path("pulsegate.service").read_text() == "# Mine"


def test_the_shipped_unit_is_the_one_that_install_writes():
    assert (CHECKOUT / "deploy/pulsegate.service").read_text() == unit(
        ["/opt/pulsegate/.venv/bin/pulsegate"],
        Path("/etc/pulsegate/pulsegate.toml"),
        drain=25,
        data_dir=Path("/var/lib/pulsegate"),
        user="pulsegate",
    )


@needs_systemd
def test_systemd_rates_the_shipped_unit_as_hardened():
    path = CHECKOUT / "deploy/pulsegate.service"

    rated = run("systemd-analyze", "security", "--offline=true", "--threshold=35", path)

    assert rated.returncode == 0, rated.stdout


def test_a_hosts_config_works_in_the_containers_and_admin_stays_on_loopback(config, monkeypatch):
    serve = yaml.safe_load((CHECKOUT / "deploy/compose.yaml").read_text())["services"]["serve"]
    image = dict(re.findall(r"(PULSEGATE_\w+)=(\S+)", (CHECKOUT / "Dockerfile").read_text()))
    for name, value in (image | serve["environment"]).items():
        monkeypatch.setenv(name, value)
    config.write_text(CONFIG)

    settings = load_config(config).gateway

    assert (str(settings.listen), settings.data_dir) == ("0.0.0.0:8080", Path("/data"))
    assert settings.redis_url.get_secret_value() == "redis://redis:6379"
    admin = [port for port in serve["ports"] if port.endswith(f":{settings.admin_listen.port}")]
    assert admin == ["127.0.0.1:8081:8081"]


def test_the_config_reference_is_current_and_describes_every_key():
    checked = run(sys.executable, CHECKOUT / "scripts/config_reference.py", "--check")

    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.parametrize("words", [[], ["init"], ["doctor"], ["serve"], ["restore"], ["service"]])
def test_help_loads_nothing_heavy(words):
    shown = run(sys.executable, "-X", "importtime", "-m", "gateway", *words, "--help")

    assert "Usage:" in shown.stdout
    assert not re.findall(r"\| +(pydantic|aiohttp|asyncio|rich)$", shown.stderr, re.MULTILINE)


@pytest.mark.parametrize(("typed", "offered"), [("doc", "doctor"), ("doctor --j", "--json")])
def test_bash_completes_commands_and_options(tmp_path, typed, offered):
    (program := tmp_path / "pulsegate").write_text(f"#!{sys.executable}\nimport gateway.__main__")
    program.chmod(0o700)
    script = (
        f'eval "$(pulsegate completion bash)"; COMP_WORDS=(pulsegate {typed}); '
        f"COMP_CWORD={len(typed.split())}; _pulsegate_completion pulsegate; echo ${{COMPREPLY[@]}}"
    )

    assert (
        run("bash", "-c", script, PATH=f"{tmp_path}:{os.environ['PATH']}").stdout == f"{offered}\n"
    )
