import json

import pytest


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
