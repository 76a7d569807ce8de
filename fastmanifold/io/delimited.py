"""Loading a CSV or TSV file as cells of text. DuckDB finds the dialect; no line may be lost."""

import csv
from itertools import islice
from pathlib import Path

from fastmanifold.io.database import Connection, file_literal, literal

_FIXED = "header = false, all_varchar = true, comment = '', quote = '\"', escape = '\"'"
_MOST_TITLE_LINES = 20


def load_cells(db: Connection, path: Path) -> int:
    """Fill the table `cells` with columns c0, c1, ..., titles left out; return how many columns."""
    name = file_literal(path)
    # Told to ignore errors, it goes by most lines. Reading is strict, and so finds the others.
    dialect = (
        f"SELECT Delimiter, len(Columns) FROM sniff_csv({name}, {_FIXED}, ignore_errors = true)"
    )
    ((delimiter, width),) = db.execute(dialect).fetchall()
    skipped = _count_title_lines(path, delimiter, width)
    columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(width))
    db.execute(
        f"CREATE TABLE cells AS FROM read_csv({name}, {_FIXED}, auto_detect = false, "
        f"delim = {literal(delimiter)}, skip = {skipped}, columns = {{{columns}}}, hive_partitioning = false) "
        f"WHERE concat_ws('', *COLUMNS(*)).trim() <> ''"
    )
    return int(width)


def _count_title_lines(path: Path, delimiter: str, width: int) -> int:
    """The lines above the table: those that are blank or have text in few of their cells."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        lines = list(islice(csv.reader(file, delimiter=delimiter), _MOST_TITLE_LINES))
    for count, cells in enumerate(lines):
        filled = [cell for cell in cells if cell.strip()]
        is_short = len(cells) < width or (width > 2 and cells[:1] == filled)
        has_number = any(cell.strip(" +-.,0123456789eE") == "" for cell in filled)
        if filled and (has_number or not is_short or len(filled) > max(1, width // 2)):
            return count
    return 0
