"""Pictures that no model takes as they are: HEIC, AVIF, BMP, and TIFF with all its pages."""

import io
from functools import partial

import pi_heif
from PIL import Image

from agent.images import MAX_PIXELS, TOO_MANY_PIXELS
from agent.readers.reading import Reading, Refusal

# Each thread would take its stack out of the capped address space.
pi_heif.register_heif_opener(decode_threads=1, thumbnails=False)

_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "HEIF", "AVIF", "TIFF", "BMP")
"""Pillow has others, and runs outside programs for some."""


def read(data: bytes, reading: Reading) -> None:
    image = opened(data)
    image.load()
    pages = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
    if pages == 1:
        reading.picture("", lambda: image, 0)
        return
    for page in range(pages):
        reading.picture(f"page {page + 1}", partial(opened, data, page), 0)


def opened(data: bytes, page: int = 0) -> Image.Image:
    image = Image.open(io.BytesIO(data), formats=_FORMATS)
    if page:
        image.seek(page)
    if image.width * image.height > MAX_PIXELS:
        raise Refusal(f"it has {TOO_MANY_PIXELS}")
    return image
