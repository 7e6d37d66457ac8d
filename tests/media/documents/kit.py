"""The samples were written for these tests: with openpyxl, python-docx, python-pptx and ReportLab.

LibreOffice then saved the budget, the letter, `raised.xls` and the OpenDocument slides, and msoffcrypto
locked a workbook.
"""

import zipfile
from pathlib import Path

from clawtrio.media.child.documents import reading
from clawtrio.media.document_calls import Request

SAMPLES = Path(__file__).parent / "samples"


def excerpt(path, **request):
    """What the decoding child would answer, without the cost of starting one."""
    return reading.read(Request(**{"path": str(path), "name": path.name, "max_characters": 10**6, **request}))


def lines_of(path):
    return excerpt(path).text.split("\n")


def changed(sample, target, changes):
    """A copy of a zipped sample. `changes` maps a member to a function of its bytes."""
    with (
        zipfile.ZipFile(SAMPLES / sample) as old,
        zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        for name in old.namelist():
            new.writestr(name, changes.get(name, bytes)(old.read(name)))
    return target


def pdf_of(texts, size=(595, 842)):
    """A page for each text. None makes a page with a drawing and no text, which counts as a scan."""
    kids = " ".join(f"{3 + 2 * index} 0 R" for index in range(len(texts)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(texts)}/Kids[{kids}]>>"]
    for index, text in enumerate(texts):
        stream = f"BT /F 12 Tf 72 700 Td ({text}) Tj ET" if text else f"0 0 {index + 200} 200 re f"
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 {size[0]} {size[1]}]/Contents {4 + 2 * index} 0 R"
            "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>",
            f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF\n".encode()
