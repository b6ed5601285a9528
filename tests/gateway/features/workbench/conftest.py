from tests.agent.workbench.conftest import build, index, without_npm  # noqa: F401
from tests.gateway.features.tools.conftest import obedient_model, sandbox  # noqa: F401
