"""Finds a channel by name: ours by folder, other packages' by entry point."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from channels.settings import ChannelSettings

GROUP = "pulsegate.channels"
BUILT_IN = ("telegram", "slack", "whatsapp", "zoom", "email", "teams", "discord", "matrix", "site")


def channel_names() -> list[str]:
    return sorted({*BUILT_IN, *entry_points(group=GROUP).names})


@cache
def settings_for(name: str) -> type[ChannelSettings]:
    """Raise `KeyError` for a channel that is not installed."""
    if name in BUILT_IN:
        entry = EntryPoint(name, f"channels.{name}.settings:Settings", GROUP)
    else:
        entry = entry_points(group=GROUP)[name]
    settings: type[ChannelSettings] = entry.load()
    return settings
