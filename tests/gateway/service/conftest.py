import asyncio
import json

import pytest
from click.testing import CliRunner

from gateway.cli import main


@pytest.fixture
def pulsegate(tmp_path, monkeypatch):
    """Runs a command in a thread of this process, which is quicker than `site.run`."""
    monkeypatch.chdir(tmp_path)

    async def run(*arguments):
        words = [str(word) for word in arguments]
        return await asyncio.to_thread(CliRunner().invoke, main, words, catch_exceptions=False)

    return run


@pytest.fixture
def doctor(bare_site, pulsegate):
    """Returns what is said of each subject."""

    async def examine():
        bare_site.write()
        result = await pulsegate("doctor", "--json")
        report, said = json.loads(result.stdout), {}
        assert result.exit_code == (not report["ok"])
        for each in report["findings"]:
            line = f"{each['state']}: {each['what']} {each['fix']}\n"
            said[each["subject"]] = said.get(each["subject"], "") + line
        return said

    return examine
