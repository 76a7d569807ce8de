"""Loading a CSV or TSV file as cells of text. DuckDB finds the dialect; no line may be lost."""

import csv
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import multimode

import duckdb

from fastmanifold.io.database import Connection, file_literal, literal

_FIXED = "header = false, all_varchar = true, comment = '', quote = '\"', escape = '\"'"
_HEAD_LINES = 50


def load_cells(db: Connection, path: Path) -> int:
    """Fill the table `cells` with columns c0, c1, ..., titles left out; return how many columns."""
    name = file_literal(path)
    delimiter = _ask_delimiter(db, name)
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        try:
            head = list(islice(csv.reader(file, delimiter=delimiter), _HEAD_LINES))
        except csv.Error:
            raise ValueError("a quote near the top is not closed, or this is no text.") from None
    if not any(head):
        raise ValueError("the file is empty.")
    # DuckDB would skip any number of lines to fit a long last one. Reading strictly finds it.
    width = max(multimode(len(cells) for cells in head if cells))
    skipped = _count_title_lines(head, width)
    columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(width))
    db.execute(
        f"CREATE TABLE cells AS FROM read_csv({name}, {_FIXED}, auto_detect = false, "
        f"delim = {literal(delimiter)}, skip = {skipped}, columns = {{{columns}}}, "
        "hive_partitioning = false) WHERE concat_ws('', *COLUMNS(*)).trim() <> ''"
    )
    return width


def _ask_delimiter(db: Connection, name: str) -> str:
    """First minding decimal commas; then, since one ragged line hides it, ignoring errors."""
    for hint in "decimal_separator = ','", "ignore_errors = true":
        with suppress(duckdb.InvalidInputException):
            query = f"SELECT Delimiter, len(Columns) FROM sniff_csv({name}, {_FIXED}, {hint})"
            ((delimiter, width),) = db.execute(query).fetchall()
            if width > 1:
                return str(delimiter)
    return ","


def _count_title_lines(lines: list[list[str]], width: int) -> int:
    """The lines above the table: those that are blank, or short and of text."""
    for count, cells in enumerate(lines):
        filled = [cell for cell in cells if cell.strip()]
        is_short = len(cells) < width or (width > 2 and cells[:1] == filled)
        has_number = any(cell.strip(" +-.,0123456789eE") == "" for cell in filled)
        is_sparse = len(filled) <= max(1, width // 2) or lines[count + 1 : count + 2] == [[]]
        if filled and (has_number or not is_short or not is_sparse):
            return count
    return 0
