"""Excel's old binary workbooks, which banks and schools still export."""

import io
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import xlrd

from clawtrio.errors import UserError
from clawtrio.media.child.documents.number_formats import BUILT_IN, shown
from clawtrio.media.child.documents.parts import (
    ENCRYPTED,
    HIDDEN,
    MERGED_LEFT,
    MERGED_UP,
    Content,
    Document,
    Part,
    raised,
    row_line,
)

_SUPERSCRIPT = 1


def open_xls(path: Path) -> Document:
    try:
        book = xlrd.open_workbook(path, io.StringIO(), formatting_info=True, on_demand=True, ragged_rows=True)
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):
            raise UserError(ENCRYPTED) from None
        raise
    # The public `Sheet.visibility` would load every sheet.
    states = enumerate(zip(book.sheet_names(), book._sheet_visibility, strict=True))
    sheets = [Part(partial(_sheet, book, at), name + HIDDEN * bool(state)) for at, (name, state) in states]
    return Document("spreadsheet", sheets, "sheet")


def _sheet(book: xlrd.Book, index: int) -> Content:
    return Content(filter(None, _lines(book, book.sheet_by_index(index))))


def _lines(book: xlrd.Book, sheet: xlrd.sheet.Sheet) -> Iterator[str]:
    merged = {
        (row, column): MERGED_UP if row > top else MERGED_LEFT
        for top, bottom, left, right in sheet.merged_cells
        for row in range(top, bottom)
        for column in range(left, right)
        if (row, column) != (top, left)
    }
    for row in range(sheet.nrows):
        cells = [
            _with_raised(book, _value(book, cell), sheet.rich_text_runlist_map.get((row, column), ()))
            for column, cell in enumerate(sheet.row(row))
        ]
        if any(cells):
            yield row_line([merged.get((row, column), text) for column, text in enumerate(cells)])
    for (row, column), note in sheet.cell_note_map.items():
        yield f"Note on {xlrd.cellname(row, column)}: {note.text}"


def _with_raised(book: xlrd.Book, text: str, runs: Sequence[tuple[int, int]]) -> str:
    """Each run is where a font starts in the text, and that font."""
    end = len(text)
    for start, font in reversed(runs):
        if book.font_list[font].escapement == _SUPERSCRIPT:
            text = text[:start] + raised(text[start:end]) + text[end:]
        end = start
    return text


def _value(book: xlrd.Book, cell: xlrd.sheet.Cell) -> str:
    if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
        key = book.xf_list[cell.xf_index].format_key
        code = BUILT_IN.get(key) or getattr(book.format_map.get(key), "format_str", None) or ""
        return shown(cell.value, code, from_1904=book.datemode == 1)
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return "TRUE" if cell.value else "FALSE"
    return str(xlrd.error_text_from_code.get(cell.value) if cell.ctype == xlrd.XL_CELL_ERROR else cell.value)
