"""What a tenant and its people are called now, against the keys that their data is stored under."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Naming:
    label: str = ""
    """The tenant's name in the file."""
    by_name: Mapping[str, str] = field(default_factory=dict)
    by_id: Mapping[str, str] = field(default_factory=dict)
    """For ids that `people` does not list. Any other is its own key."""
    names: Mapping[str, str] = field(default_factory=dict)
    """For every key that has been given out, to those who have left too."""
    heirs: Mapping[str, str] = field(default_factory=dict)
    """For a history that lies beside a person's own, that person's key."""
