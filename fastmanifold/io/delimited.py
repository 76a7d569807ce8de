"""Loading a CSV or TSV file as cells of text. DuckDB finds the dialect; no line may be lost."""

import csv
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import multimode

import duckdb

from fastmanifold.io.database import Connection, file_literal, literal
from fastmanifold.runtime.messages import warn

_FIXED = "header = false, all_varchar = true, comment = '', quote = '\"', escape = '\"'"
_HEAD_LINES = 50
_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
_SEVERAL_CELLS = re.compile(r"\d[.,]\d+,\S|\d,-?\d+\.\d")


def load_cells(db: Connection, path: Path, *, may_have_title: bool) -> int:
    """Fill the table `cells` with columns c0, c1, ..., titles left out; return how many columns."""
    name = file_literal(path)
    # DuckDB cuts at decimal commas if that gives more columns, and does not try spaces.
    delimiter = next((d for d in "\t; " if _parts_numbers(path, d)), None) or _ask_delimiter(
        db, name
    )
    if not any(head := _read_head(path, delimiter)):
        raise ValueError("the file is empty.")
    # It would also skip any number of lines to fit a long last one. Reading strictly finds that.
    width = max(multimode(len(cells) for cells in head if cells))
    skipped = _count_title_lines(head, width) if may_have_title else 0
    columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(width))
    db.execute(
        f"CREATE TABLE lines AS FROM read_csv({name}, {_FIXED}, auto_detect = false, "
        f"delim = {literal(delimiter)}, skip = {skipped}, columns = {{{columns}}}, "
        "hive_partitioning = false)"
    )
    _drop_empty_rows(db, path)
    return width


def _read_head(path: Path, delimiter: str) -> list[list[str]]:
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        try:
            return list(islice(csv.reader(file, delimiter=delimiter), _HEAD_LINES))
        except csv.Error:
            raise ValueError("a quote near the top is not closed, or this is no text.") from None


def _parts_numbers(path: Path, delimiter: str) -> bool:
    """Whether most of the first lines fall into cells, with a number and no cut left over."""
    lines = [cells for cells in _read_head(path, delimiter) if cells]
    leftover = re.compile("[,;\t]") if delimiter == " " else _SEVERAL_CELLS
    fits = [
        len(cells) > 1
        and any(map(_NUMBER.fullmatch, cells))
        and not any(map(leftover.search, cells))
        for cells in lines
    ]
    return 2 * sum(fits) > len(fits)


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
        is_sparse = len(filled) <= max(1, width // 2) or lines[count + 1 : count + 2] == [[]]
        if filled and (any(map(_NUMBER.fullmatch, filled)) or not is_short or not is_sparse):
            return count
    return 0


def _drop_empty_rows(db: Connection, path: Path) -> None:
    """Spreadsheets leave them at the end. One among the data shifts the rows, so that is said."""
    is_filled = "concat_ws('', *COLUMNS('^c[0-9]+$')).trim() <> ''"
    db.execute(f"CREATE TABLE cells AS FROM lines WHERE {is_filled}")
    query = f"SELECT max(rowid) - min(rowid) + 1 - count(*) FROM lines WHERE {is_filled}"
    if among := db.execute(query).fetchall()[0][0]:
        warn(f"{path.name}: left out {among:,} rows among the data whose cells are all empty.")
    db.execute("DROP TABLE lines")
