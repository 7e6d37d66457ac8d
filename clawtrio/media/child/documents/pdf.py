"""PDF pages through PDFium: their text in its columns, form fields and notes, and a picture of a scan."""

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import pypdfium2
from pypdfium2 import raw

from clawtrio.errors import UserError
from clawtrio.media.child.documents.parts import ENCRYPTED, Content, Document, Part, raised

MAX_PAGES = 10_000
# 200 inches, the largest page of the PDF standard.
MAX_PAGE_POINTS = 14_400
MAX_SCAN_PIXELS = 150_000_000
_PICTURE_PIXELS = 1568
# A scanner's stamp or a page number is less text than this.
_STAMP_CHARACTERS = 200
# The width that one character of the text stands for.
_COLUMN_POINTS = 5
_MAX_COLUMN = 250
# A shape that is thinner than this is a rule or an underline.
_RULE_POINTS = 3


def open_pdf(path: Path) -> Document:
    try:
        with pypdfium2.PdfDocument(path) as pdf:
            count = len(pdf)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise UserError(ENCRYPTED) from None
        raise
    if count > MAX_PAGES:
        raise UserError(
            f"it has more than {MAX_PAGES:,} pages. Save those that matter as a file of their own"
        )
    return Document("PDF", [Part(partial(_page, path, index)) for index in range(count)], "page")


@contextmanager
def _opened(path: Path, index: int) -> Iterator[pypdfium2.PdfPage]:
    """The file is opened for each page, since PDFium keeps the pictures of every page that it has loaded."""
    with pypdfium2.PdfDocument(path) as pdf:
        pdf.init_forms()
        with closing(pdf[index]) as page:
            yield page


def _page(path: Path, index: int) -> Content:
    with _opened(path, index) as page:
        with closing(page.get_textpage()) as text:
            lines = list(_lines(text))
            has_drawing = any(_is_drawing(each, text) for each in page.get_objects())
        letters = sum(len(word) for line in lines for word in line.split())
        is_picture = _is_picture(page, has_text=letters > 0)
        is_scan = is_picture and letters < _STAMP_CHARACTERS
        if not is_scan and (is_picture or has_drawing):
            lines.append(f"[a {'large picture' if is_picture else 'picture or chart'}, which is not shown]")
        lines += _annotations(page)
    return Content(lines, partial(_draw, path, index) if is_scan else None)


def _lines(page: pypdfium2.PdfTextPage) -> Iterator[str]:
    """A PDF has no tables, only places. So a word after a wide gap is set in the column where it stood."""
    # One character at a time, since only then do the indexes match those of the boxes.
    codes = (raw.FPDFText_GetUnicode(page, index) for index in range(page.count_chars()))
    text = "".join(chr(code) if code <= 0x10FFFF else "\ufffd" for code in codes)
    rows = []
    # PDFium joins the lines around a hyphen, and puts U+0002 in its place.
    for line in re.finditer(r"[^\r\n\x02]+\x02?", text):
        row = []
        for word in re.finditer(r"\S+", line[0]):
            left, bottom, _, top = page.get_charbox(line.start() + word.start(), loose=True)
            right = page.get_charbox(line.start() + word.end() - 1, loose=True)[2]
            letters = _with_raised(page, word[0], line.start() + word.start())
            row.append((letters.replace("\x02", "-"), left, right, top - bottom))
        rows += [row] if row else []
    margin = min((row[0][1] for row in rows), default=0)
    for row in rows:
        written, end = "", margin
        for letters, left, right, height in row:
            if left - end > height:
                column = min(round((left - margin) / _COLUMN_POINTS), _MAX_COLUMN)
                written = f"{written} ".ljust(column)
            written, end = f"{written}{letters} ", right
        yield written.rstrip().encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _with_raised(page: pypdfium2.PdfTextPage, word: str, start: int) -> str:
    """A PDF has no superscript, only characters that are smaller and stand higher than the one before."""
    if not re.search(r".\d", word):
        return word
    boxes = [page.get_charbox(start + index, loose=True) for index in range(len(word))]
    pieces, base = [word[0]], boxes[0]
    for letter, box in zip(word[1:], boxes[1:], strict=True):
        height = base[3] - base[1]
        is_raised = box[0] > base[0] and box[3] - box[1] < 0.9 * height and box[1] - base[1] > 0.2 * height
        # Text and raised text take turns in `pieces`.
        if is_raised != (len(pieces) % 2 == 0):
            pieces.append("")
        pieces[-1] += letter
        base = base if is_raised else box
    pieces[1::2] = map(raised, pieces[1::2])
    return "".join(pieces)


def _is_picture(page: pypdfium2.PdfPage, *, has_text: bool) -> bool:
    """Whether pictures cover much of the page, or it has drawings and no text, as with outlined letters."""
    if not has_text:
        return bool(raw.FPDFPage_CountObjects(page) > 0)
    width, height = page.get_size()
    # A picture inside a form has the form's coordinates, so the outermost object is measured.
    area, outermost = 0.0, None
    for each in page.get_objects():
        outermost = each if each.level == 0 else outermost
        if each.type == raw.FPDF_PAGEOBJ_IMAGE and outermost:
            left, bottom, right, top = outermost.get_bounds()
            area += (right - left) * (top - bottom)
    return bool(area > 0.25 * width * height)


def _is_drawing(shape: pypdfium2.PdfObject, text: pypdfium2.PdfTextPage) -> bool:
    """Whether it may show something that the text does not. A table's rules and shading do not."""
    if shape.type in (raw.FPDF_PAGEOBJ_TEXT, raw.FPDF_PAGEOBJ_FORM):
        return False
    left, bottom, right, top = shape.get_bounds()
    # Inside a form the coordinates are the form's, and cannot be compared with the page's.
    is_on_page = shape.level == 0
    if is_on_page and min(right - left, top - bottom) < _RULE_POINTS:
        return False
    if shape.type != raw.FPDF_PAGEOBJ_PATH or _is_slanted(shape):
        return True
    raw.FPDFPath_GetDrawMode(shape, fill := ctypes.c_int(), ctypes.c_int())
    # A filled box with no text on it may be a bar of a chart.
    return bool(fill.value) and not (is_on_page and text.get_text_bounded(left, bottom, right, top).strip())


def _is_slanted(path: pypdfium2.PdfObject) -> bool:
    """Whether any of it is neither level nor upright."""
    x, y, last = ctypes.c_float(), ctypes.c_float(), (0.0, 0.0)
    for index in range(raw.FPDFPath_CountSegments(path)):
        raw.FPDFPathSegment_GetPoint(segment := raw.FPDFPath_GetPathSegment(path, index), x, y)
        is_drawn = raw.FPDFPathSegment_GetType(segment) != raw.FPDF_SEGMENT_MOVETO
        if is_drawn and min(abs(x.value - last[0]), abs(y.value - last[1])) > 0.01:
            return True
        last = x.value, y.value
    return False


def _annotations(page: pypdfium2.PdfPage) -> Iterator[str]:
    fields: dict[str, None] = {}
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if kind == raw.FPDF_ANNOT_WIDGET:
            fields[_field(page.pdf, annotation)] = None
        elif kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            note = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
            yield from [f"Note: {note}"] if note else []
        raw.FPDFPage_CloseAnnot(annotation)
    yield from fields


def _field(pdf: pypdfium2.PdfDocument, widget: object) -> str:
    if not (form := pdf.formenv):
        # Some programs drop the form when they copy its pages, and the widgets keep their values.
        name, value = (_string(raw.FPDFAnnot_GetStringValue, widget, key) for key in (b"T", b"V"))
        return f"Field {name}: {value or '(empty)'}"
    name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)
    name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, widget)
    value = _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    if raw.FPDFAnnot_GetFormFieldType(form, widget) == raw.FPDF_FORMFIELD_CHECKBOX:
        value = "not ticked" if value in ("", "Off") else f"ticked ({value})"
    return f"Field {name}: {value or '(empty)'}"


def _string(getter: Callable[..., int], *arguments: object) -> str:
    """PDFium's getters say how many bytes of UTF-16 they have, and then fill a buffer."""
    buffer = ctypes.create_string_buffer(size := getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())


def _draw(path: Path, index: int, target: Path) -> None:
    with _opened(path, index) as page:
        sizes = [each.get_px_size() for each in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
        longest = max(page.get_size())
        if longest > MAX_PAGE_POINTS or any(width * height > MAX_SCAN_PIXELS for width, height in sizes):
            raise UserError(f"its page {index + 1} is too large to draw. Scan it again at 300 dpi or less")
        bitmap = page.render(scale=_PICTURE_PIXELS / longest, rev_byteorder=True)
    # The scan is freed by now, so it and Pillow's copy are not in memory together.
    with closing(bitmap):
        bitmap.to_pil().save(target, "JPEG", quality=80)
