import pytest

from tests.gateway.proactive.schedules.conftest import short_naps  # noqa: F401
from tests.gateway.spend.spending import DOLLAR_A_THOUSAND


@pytest.fixture
def site(site):
    site.tables["models"]["default"]["prices"] = DOLLAR_A_THOUSAND
    return site
