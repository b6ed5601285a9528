"""What every workbench has, and the host's programs that office work calls for."""

import shutil
from pathlib import Path

from agent.sandbox.launch import PATH

PYTHON = (
    *("pandas", "matplotlib", "openpyxl", "python-docx", "python-pptx"),
    *("pypdf", "pdfplumber", "reportlab", "pillow"),
)
"""Those that the model is told of. pyproject.toml's `office` group has them all."""
PINS = Path(__file__).with_name("office.txt")
NPM = "npm:docx@9"

PROGRAMS = {
    "soffice": "libreoffice-calc libreoffice-writer",
    "pandoc": "pandoc",
    "pdftoppm": "poppler-utils",
    "qpdf": "qpdf",
    "tesseract": "tesseract-ocr",
}
"""Each with the packages that Debian has it in."""
INSTALLED_BY = {
    "python": "pulsegate workbench",
    "node": "install Node.js, then pulsegate workbench",
    **{name: f"apt install {packages}" for name, packages in PROGRAMS.items()},
}


def host_programs() -> tuple[str, ...]:
    return tuple(name for name in PROGRAMS if shutil.which(name, path=PATH))
