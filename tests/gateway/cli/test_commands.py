import shutil
import sys

from click.testing import CliRunner

from gateway import cli

PING = '''"""Answer with pong."""

import click


@click.command()
def command():
    click.echo("pong")
'''


def lines_of_help():
    shown = CliRunner().invoke(cli.main, ["--help"], terminal_width=120).output
    return [line.split(maxsplit=1) for line in shown.partition("Commands:\n")[2].splitlines()]


def test_every_file_that_is_listed_has_a_command_and_a_summary():
    lines = lines_of_help()

    assert lines[0] == ["init", "Write a config, and pair its first owner."]
    for name, _ in lines:
        assert "Usage:" in CliRunner().invoke(cli.main, [name, "--help"]).output


def test_a_new_command_is_one_file(tmp_path, monkeypatch):
    folder = shutil.copytree(cli.__path__[0], tmp_path / "cli")
    (folder / "ping_me.py").write_text(PING)
    monkeypatch.setattr(cli, "_FOLDER", folder)
    monkeypatch.setattr(cli, "__path__", [str(folder)])

    assert ["ping-me", "Answer with pong."] in lines_of_help()
    assert CliRunner().invoke(cli.main, ["ping-me"]).output == "pong\n"
    del sys.modules["gateway.cli.ping_me"]
