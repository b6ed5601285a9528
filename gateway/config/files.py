"""How a tenant takes files and voice notes."""

from collections.abc import Sequence

from gateway.config.people import CoreKeys


class MediaKeys(CoreKeys):
    transcriber: str | None = None
    """The table under `[models]` that turns voice notes into text. Left out, they are refused."""

    def models_named(self) -> dict[str, Sequence[str]]:
        named = [self.transcriber] if self.transcriber else []
        return super().models_named() | {"transcriber": named}
