"""Where a config comes from."""

from pathlib import Path

USUAL_PLACES = ("pulsegate.toml", "~/.config/pulsegate/pulsegate.toml")
OVERRIDES = {
    key: f"PULSEGATE_{key.upper()}" for key in ("listen", "admin_listen", "data_dir", "redis_url")
}
"""Variables that win over `[gateway]`, so that one file serves on a host and in a container."""


def find_config() -> Path | None:
    return next((p for place in USUAL_PLACES if (p := Path(place).expanduser()).exists()), None)
