import pytest

from tests.gateway.core.identity.knowing import reload, restart
from tests.gateway.features.memory.remembering import obedient


@pytest.fixture(autouse=True)
def _obeys(model):
    model.answer_with(obedient)


@pytest.fixture(params=[reload, restart])
def apply(request):
    """Each way of putting a changed config in force."""
    return request.param
