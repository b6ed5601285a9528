from tests.gateway.features.tools.conftest import obedient_model, sandbox  # noqa: F401
