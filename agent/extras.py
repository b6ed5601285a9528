"""Heavy dependencies are extras, and a missing one is named."""

from collections.abc import Iterator
from contextlib import contextmanager


class MissingExtra(ImportError):
    pass


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports that the extra provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(how_to_install(str(error.name), extra)) from None


def how_to_install(package: str, extra: str) -> str:
    return (
        f"{package} is not installed. It comes with Pulsegate's {extra!r} extra: "
        f"in the checkout, run pip install '.[{extra}]'"
    )
