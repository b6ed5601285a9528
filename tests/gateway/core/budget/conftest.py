import pytest

from tests.gateway.core.budget.spending import DOLLAR_A_THOUSAND
from tests.gateway.features.schedules.conftest import short_naps  # noqa: F401


@pytest.fixture
def site(site):
    site.tables["models"]["default"]["prices"] = DOLLAR_A_THOUSAND
    return site
