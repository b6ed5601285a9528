import pytest

from tests.fakes.email import FakeEmail
from tests.mail_servers import RealEmail, why_no_mail_servers


@pytest.fixture
async def fake():
    async with FakeEmail() as platform:
        yield platform


@pytest.fixture
async def real(request):
    if reason := why_no_mail_servers():
        pytest.skip(reason)
    async with RealEmail(**getattr(request, "param", {})) as platform:
        yield platform
