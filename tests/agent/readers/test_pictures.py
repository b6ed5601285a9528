import io
from pathlib import Path

import pytest
from PIL import Image

from agent.documents import Processors
from tests.agent.documents.samples import colour_of, picture, scan

HEIC = Path(__file__).with_name("sideways.heic")
"""Stored 128 by 64, red at the left and blue at the right, and marked to be turned clockwise."""


@pytest.mark.parametrize(("name", "mime"), [("IMG_1.HEIC", "image/heic"), ("a.jpg", "image/jpeg")])
async def test_a_heic_photo_is_shown_upright(name, mime):
    shown = (await Processors().read(HEIC.read_bytes(), name=name, mime=mime)).image

    image = Image.open(io.BytesIO(shown.data))
    assert (shown.mime, image.format, image.size) == ("image/jpeg", "JPEG", (64, 128))
    assert image.getpixel((32, 10))[0] > 200 < image.getpixel((32, 118))[2]


@pytest.mark.parametrize("kind", ["tiff", "bmp", "avif"])
async def test_other_pictures_become_jpegs(kind):
    content = await Processors().read(picture(scan(), kind), name=f"a.{kind}")
    assert (content.image.mime, colour_of(content.image)) == ("image/jpeg", "red")


async def test_each_page_of_a_fax_is_shown():
    fax = picture(scan(), "tiff", save_all=True, append_images=[scan("blue")])

    pages = (await Processors().read(fax, name="fax.tif")).pictures

    assert [(page.name, colour_of(page)) for page in pages] == [
        ("page 1", "red"),
        ("page 2", "blue"),
    ]
