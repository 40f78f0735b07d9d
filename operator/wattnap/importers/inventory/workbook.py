"""Turns the sheets of an .xlsx workbook into CSV, with a line for each of their rows."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterable
from itertools import islice

from wattnap.importers.inventory.entries import Inventory

_MOST_UNPACKED_BYTES = 32 << 20
_MOST_ROWS, _MOST_COLUMNS = 1 << 20, 256


def sheets_of(inventory: Inventory, data: bytes) -> list[tuple[str, str]]:
    """Return each sheet's title and text. A formula gives the value that was saved with it."""
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive, warnings.catch_warnings(action="ignore"):
            if sum(part.file_size for part in archive.infolist()) > _MOST_UNPACKED_BYTES:
                raise OverflowError
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            for sheet in book.worksheets:
                sheet.reset_dimensions()
            return [(sheet.title, _text(sheet.values)) for sheet in book.worksheets]
    except OverflowError:
        limit = f"{_MOST_UNPACKED_BYTES >> 20} MiB"
        raise inventory.error(
            None, f"unpacks to more than {limit}; save the sheet as CSV"
        ) from None
    except Exception:  # openpyxl lets any error of a damaged file through.
        raise inventory.error(None, "is damaged, or no .xlsx workbook; save it as CSV") from None


def _text(rows: Iterable[tuple[object, ...]]) -> str:
    out = io.StringIO()
    writer = csv.writer(out)
    for row in islice(rows, _MOST_ROWS):
        cells = ("" if value is None else str(value) for value in row[:_MOST_COLUMNS])
        writer.writerow(" ".join(cell.splitlines()) for cell in cells)
        if out.tell() > _MOST_UNPACKED_BYTES:
            raise OverflowError
    return out.getvalue()
