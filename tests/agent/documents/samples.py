"""Files of each format, made with real libraries."""

import io
import zipfile

import docx
import openpyxl
import xlwt
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject


def saved(document):
    output = io.BytesIO()
    document.save(output)
    return output.getvalue()


def pdf(*pages, password=None, repeat=1):
    """Each page is its text, its drawing as bytes, a scan's image, or None for a blank one."""

    def names(**fields):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in fields.items()})

    writer = PdfWriter()
    font = names(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for shown in pages:
        if isinstance(shown, Image.Image):
            writer.append(io.BytesIO(picture(shown, "PDF")))
            continue
        page, stream = writer.add_blank_page(300, 300), DecodedStreamObject()
        stream.set_data(written(shown) * repeat if isinstance(shown, str) else shown or b"")
        page[NameObject("/Resources")] = names(Font=names(F=font))
        page.replace_contents(stream.flate_encode())
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    return pdf_of(writer)


def written(text, height=100, left=10):
    return f"BT /F 12 Tf {left} {height} Td ({text}) Tj ET\n".encode()


def pdf_of(writer):
    writer.write(output := io.BytesIO())
    return output.getvalue()


def scan(colour="red"):
    return Image.new("RGB", (210, 297), colour)


def picture(image, kind, **options):
    image.save(output := io.BytesIO(), kind, **options)
    return output.getvalue()


def colour_of(media):
    """Red, lime, blue or white, whichever its middle is."""
    image = Image.open(io.BytesIO(media.data)).convert("RGB")
    levels = image.getpixel((image.width // 2, image.height // 2))
    return {(1, 0, 0): "red", (0, 1, 0): "lime", (0, 0, 1): "blue", (1, 1, 1): "white"}[
        tuple(level // 128 for level in levels)
    ]


def zipped(files):
    with zipfile.ZipFile(output := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return output.getvalue()


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def old_office(stream):
    """A compound file, as Office wrote before 2007, whose one stream has this name."""
    book = xlwt.Workbook()
    book.add_sheet("a")
    old, new = (
        f"{name}\0".encode("utf-16-le").ljust(64, b"\0") + bytes([2 * len(name) + 2])
        for name in ("Workbook", stream)
    )
    return saved(book).replace(old, new)


def word(*paragraphs):
    document = docx.Document()
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    return document


def excel(*rows):
    book = openpyxl.Workbook()
    book.active.title = "Prices"
    for row in rows:
        book.active.append(row)
    return book


def png(width=8, height=8):
    return picture(Image.new("RGB", (width, height), "red"), "PNG")
