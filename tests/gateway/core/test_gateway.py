"""How features join the gateway."""

import pytest

from gateway.app.installed import InstalledGateway
from gateway.config.load import load_config
from gateway.core.feature import ChatCommand, Feature
from gateway.problem import OperatorError
from gateway.store.store import Store


@pytest.mark.parametrize(
    ("method", "declared", "named"),
    [
        ("commands", [ChatCommand("usage", print)], "command 'usage'"),
        ("entries", {"message": print}, "entry kind 'message'"),
        ("timers", {"handover": print}, "timer kind 'handover'"),
    ],
)
def test_a_name_that_is_taken_cannot_be_declared_again(site, method, declared, named):
    gateway = InstalledGateway(load_config(site.write()), Store.unconnected(site.data_dir))
    second = Feature(gateway)
    setattr(second, method, lambda: declared)

    with pytest.raises(OperatorError, match=f"{named} is declared twice"):
        gateway.add(second)
