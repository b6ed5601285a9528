import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.site import ADA, CHECKOUT

DJANGO = Path(sys.prefix, "django")
"""Where `make test` puts Django Channels. Among our packages, it would hide the checkout's."""


def run(*words, cwd):
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True, env={"PATH": "/bin"})
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=CHECKOUT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_packages_and_only_under_our_name(wheel):
    """Scripts, sentences and templates are read at run time, so a wheel without them is broken."""
    expected = {
        f"pulsegate/{path.relative_to(CHECKOUT)}"
        for package in ("agent", "channels", "gateway")
        for path in (CHECKOUT / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    names = zipfile.ZipFile(wheel).namelist()

    assert "pulsegate/gateway/store/lua/commit.lua" in expected
    assert {name for name in names if ".dist-info/" not in name} == {*expected, "pulsegate.pth"}


@pytest.mark.skipif(not DJANGO.is_dir(), reason="`make test` installs Django Channels")
async def test_django_channels_the_library_and_the_daemon_work_side_by_side(wheel, site, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    python = tmp_path / "env/bin/python"
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    shutil.copytree(DJANGO / "channels", packages / "channels")
    # What both depend on. A folder that is listed so has its own .pth files left unread.
    (packages / "zz.pth").write_text(f"{DJANGO}\n{sysconfig.get_path('purelib')}\n")
    uv = Path(sys.executable).with_name("uv")
    run(uv, "pip", "install", "--no-cache", "--no-deps", "--python", python, wheel, cwd=tmp_path)

    program = (
        "import channels.layers as layers, agent; from agent import Agent\n"
        "print(layers.DEFAULT_CHANNEL_LAYER, layers.InMemoryChannelLayer, agent.__file__)"
    )
    said = run(python, "-c", program, cwd=tmp_path)
    assert said.startswith("default <class 'channels.layers.InMemoryChannelLayer'>")
    assert str(packages / "pulsegate") in said
    assert "Usage:" in run(python, "-P", "-m", "gateway", "serve", "--help", cwd=tmp_path)
    await site.spawn(program=python.with_name("pulsegate"))
    assert await site.ask(ADA, "Hello") == "echo: Hello"
