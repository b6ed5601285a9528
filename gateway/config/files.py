"""The models that hear, speak and draw for a tenant."""

from collections.abc import Sequence

from gateway.config.people import CoreKeys


class MediaKeys(CoreKeys):
    transcriber: str | None = None
    """The table under `[models]` that turns voice notes into text. Left out, they are refused."""
    speaker: str | None = None
    """The table under `[models]` that makes voice notes. Left out, there is no `speak`."""
    illustrator: str | None = None
    """The table under `[models]` that makes pictures. Left out, there is no `draw`."""

    def models_named(self) -> dict[str, Sequence[str]]:
        named = {key: getattr(self, key) for key in ("transcriber", "speaker", "illustrator")}
        return super().models_named() | {key: (name,) for key, name in named.items() if name}
