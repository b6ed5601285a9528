"""Make an image small enough for any model to accept."""

import io
import zlib
from typing import TYPE_CHECKING

from agent.messages import Media

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_SIDE = 2000
MAX_BYTES = 5 * 1024 * 1024
MAX_INPUT_BYTES = 50 * 1024 * 1024
MAX_PIXELS = 64_000_000
JPEG_QUALITY = 80
TOO_MANY_PIXELS = f"over {MAX_PIXELS // 10**6} million pixels. Use a smaller copy"
_MOST_CHUNKS = 10_000


class ImageError(ValueError):
    """The bytes are no usable image. The text is fit to show a model or a person."""


def sniff_image(data: bytes) -> str | None:
    """The MIME type of a JPEG, PNG, GIF or WebP, judged by its first twelve bytes."""
    if data.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    if data.startswith((b"GIF87a", b"GIF89a")):
        return "image/gif"
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return "image/webp"
    return None


def fit_image(data: bytes) -> Media:
    """Return an upright image within the limits as it is, and any other as a JPEG that is.

    This decodes the image, so call it in a thread.
    """
    mime = sniff_image(data)
    if mime is None:
        raise ImageError("This is not a JPEG, PNG, GIF or WebP image.")
    if len(data) > MAX_INPUT_BYTES:
        raise ImageError(f"The image is over {MAX_INPUT_BYTES >> 20} MiB. Use a smaller copy.")
    if mime == "image/png":
        data = _without_damaged_extras(data)

    from PIL import ExifTags, Image

    try:
        with Image.open(io.BytesIO(data), formats=[mime.removeprefix("image/")]) as image:
            fits = max(image.size) <= MAX_SIDE and len(data) <= MAX_BYTES
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image.draft(None, _fitted(image.size))  # a JPEG decodes faster at a smaller size
            image.load()
            if fits and image.getexif().get(ExifTags.Base.Orientation, 1) == 1:
                return Media(mime=mime, data=data)
            return Media(mime="image/jpeg", data=as_jpeg(image))
    except Image.DecompressionBombError:
        raise ImageError(f"The image has {TOO_MANY_PIXELS}.") from None
    except (OSError, SyntaxError, ValueError, EOFError):
        raise ImageError("The image is damaged or incomplete. Use another copy.") from None


def _without_damaged_extras(png: bytes) -> bytes:
    """Viewers skip an optional chunk whose checksum is wrong, but Pillow refuses the image."""
    kept, at = [png[:8]], 8
    for _ in range(_MOST_CHUNKS):
        end = at + 12 + int.from_bytes(png[at : at + 4])
        if end > len(png):
            break
        chunk, at = png[at:end], end
        if not chunk[4:5].islower() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
    return b"".join([*kept, png[at:]])


def _fitted(size: tuple[int, int]) -> tuple[int, int]:
    scale = min(1, MAX_SIDE / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def as_jpeg(image: "Image") -> bytes:
    """Upright, on white, and within the limits."""
    from PIL import Image, ImageOps

    if image.mode.startswith("I"):  # 16-bit grey, which a plain conversion would clip to white
        image = image.point(lambda level: level / 256)
    if image.mode != (mode := "RGBA" if image.has_transparency_data else "RGB"):
        image = image.convert(mode)
    image = image.resize(_fitted(image.size), Image.Resampling.LANCZOS, reducing_gap=2)
    image = ImageOps.exif_transpose(image)
    page = Image.new("RGB", image.size, "white")
    page.paste(image, mask=image if image.mode == "RGBA" else None)
    output = io.BytesIO()
    page.save(output, "JPEG", quality=JPEG_QUALITY)
    return output.getvalue()
