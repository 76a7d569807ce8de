"""Telling a table's features from its labels, without guessing silently."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastmanifold.io.database import Connection, database, file_literal
from fastmanifold.io.delimited import load_cells
from fastmanifold.runtime.messages import listing
from fastmanifold.runtime.types import Array

if TYPE_CHECKING:
    from fastmanifold.io.data import ReadOptions

_MISSING = "('', 'NA', 'N/A', 'n/a', '#N/A', 'NaN', 'nan', 'null', 'NULL')"
_NUMERIC_TYPES = ("INT", "FLOAT", "DOUBLE", "DECIMAL")
_COMMA_NUMBER = r"\s*[-+]?\d*,\d+([eE][-+]?\d+)?\s*"
_GROUPED = r"\s*[-+]?\d{1,3}([ .,''\x{a0}\x{202f}]\d{3})+([.,]\d+)?\s*"
_MAYBE_THOUSANDS = r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*"


class Column(NamedTuple):
    """SQL for one column of the table `cells`."""

    text: str
    number: str  # NULL unless the cell is one

    @property
    def is_meant_as_number(self) -> str:
        """Also with thousands separators, which are refused, but must not make a label of it."""
        return f"({self.number} IS NOT NULL OR regexp_full_match({self.text}, '{_GROUPED}'))"

    @property
    def is_stray(self) -> str:
        return f"({self.number} IS NULL AND trim({self.text}) NOT IN {_MISSING})"


def read_table(path: Path, options: "ReadOptions") -> tuple[Array, list[str], dict[str, Array]]:
    """The features, NaN where missing; their names; and the other columns as text."""
    if options.transpose or options.key:
        raise ValueError("--key and --transpose are for arrays, not tables.")
    with database() as db:
        is_parquet = path.suffix.lower() == ".parquet"
        names, columns = _load_parquet(db, path) if is_parquet else _load_text(db, path, options)
        counts = _aggregate(
            db, [f"[count_if({c.is_meant_as_number}), count_if({c.is_stray})]" for c in columns]
        )
        table = dict(zip(_distinct(names), zip(columns, counts, strict=True), strict=True))
        for name in *(options.columns or ()), *options.labels:
            if name not in table:
                raise ValueError(f"there is no column {name!r}; there are {listing(list(table))}.")

        # A column without a name beside others that have one numbers the rows, as pandas writes it.
        unnamed = [key for key, name in zip(table, names, strict=True) if not name]
        features = options.columns or [
            name
            for name, (_, (numbers, strays)) in table.items()
            if numbers and numbers >= strays and name not in (*options.labels, *unnamed)
        ]
        if not features:
            raise ValueError(f"no column holds numbers; the columns are {listing(list(table))}.")
        for name in features:
            if table[name][1][1]:
                _refuse_stray(db, name, table[name][0])
        labels = [
            name
            for name in table
            if name not in features
            and (any(table[name][1]) or not (name in unnamed or name.isdigit()))
        ]
        selected = [f"coalesce({table[name][0].number}, 'nan')" for name in features]
        selected += [f"coalesce({table[name][0].text}, '')" for name in labels]
        listed = ", ".join(f"{sql} AS v{i}" for i, sql in enumerate(selected))
        values = [
            np.asarray(v) for v in db.execute(f"SELECT {listed} FROM cells").fetchnumpy().values()
        ]
    X = np.column_stack(values[: len(features)])
    return X, list(features), dict(zip(labels, values[len(features) :], strict=True))


def _load_parquet(db: Connection, path: Path) -> tuple[list[str], list[Column]]:
    source = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
    names, kinds = zip(
        *(row[:2] for row in db.execute(f"DESCRIBE FROM {source}").fetchall()), strict=True
    )
    aliases = [f"c{i}" for i in range(len(names))]
    db.execute(f"CREATE TABLE cells AS FROM {source} AS stored({', '.join(aliases)})")
    columns = []
    for alias, kind in zip(aliases, kinds, strict=True):
        is_numeric = any(word in kind for word in _NUMERIC_TYPES) and not kind.endswith(
            ("]", "VAL")
        )
        number = f"{alias}::DOUBLE" if is_numeric and "STRUCT" not in kind else "NULL::DOUBLE"
        columns.append(Column(f"{alias}::VARCHAR", number))
    return ["" if name.startswith("__index_level_") else name for name in names], columns


def _load_text(
    db: Connection, path: Path, options: "ReadOptions"
) -> tuple[list[str], list[Column]]:
    cells = [
        f"c{i}" for i in range(load_cells(db, path, may_have_title=options.header is not False))
    ]
    if (options.decimal or _find_decimal(db, cells)) == ",":  # a point is then no part of a number
        numbers = [f"TRY_CAST(translate({cell}, ',._', '.??') AS DOUBLE)" for cell in cells]
    else:
        numbers = [f"TRY_CAST(replace({cell}, '_', '?') AS DOUBLE)" for cell in cells]  # as in 2_10
    columns = [Column(*pair) for pair in zip(cells, numbers, strict=True)]
    has_header = _has_header(db, columns) if options.header is None else options.header
    if not has_header:
        return [str(i + 1) for i in range(len(cells))], columns
    names = db.execute("FROM cells WHERE rowid = 0").fetchone() or [""] * len(cells)
    db.execute("DELETE FROM cells WHERE rowid = 0")
    return [(name or "").strip() for name in names], columns


def _find_decimal(db: Connection, cells: list[str]) -> str:
    def count(pattern: str) -> list[str]:
        return [
            f"count_if(contains({c}, ',') AND regexp_full_match({c}, '{pattern}'))" for c in cells
        ]

    commas = sum(n or 0 for n in _aggregate(db, count(_COMMA_NUMBER)))
    if not commas:
        return "."
    points = _aggregate(
        db, [f"count_if(contains({c}, '.') AND TRY_CAST({c} AS DOUBLE) IS NOT NULL)" for c in cells]
    )
    if commas == sum(n or 0 for n in _aggregate(db, count(_MAYBE_THOUSANDS))):
        raise ValueError(
            "a number like 1,234 may have a decimal comma or a thousands separator. Give "
            "--decimal , for the first, or save the file without separators."
        )
    return "," if commas > sum(n or 0 for n in points) else "."


def _has_header(db: Connection, columns: list[Column]) -> bool:
    """Whether the first row has text, and not numbers, above the columns of numbers."""
    body = _aggregate(
        db,
        [f"count({c.number}) > count_if({c.is_stray})" for c in columns],
        "rowid BETWEEN 1 AND 1000",
    )
    numeric = [column for column, is_numeric in zip(columns, body, strict=True) if is_numeric]
    if not numeric:
        return True
    first = _aggregate(
        db, [f"[first({c.number}), first({c.is_stray}::INT)]" for c in numeric], "rowid = 0"
    )
    numbers = [number for number, _ in first if number is not None]
    has_text = any(is_stray for _, is_stray in first)
    if (has_text and numbers) or _could_be_names(db, numeric, numbers):
        raise ValueError("the first row could be names or data. Give --header or --no-header.")
    return has_text


def _could_be_names(db: Connection, columns: list[Column], numbers: list[float]) -> bool:
    """Whether numbers in the first row count 0, 1, ..., or rise like years and unlike the data."""
    steps = np.diff(numbers)
    if len(numbers) != len(columns) or not len(steps) or (steps <= 0).any():
        return False
    if (steps == steps[0]).all() and (
        (numbers[0], steps[0]) == (0, 1) or (numbers[0] >= 100 and len(steps) > 1)
    ):
        return True
    ranges = [f"[min({column.number}), max({column.number})]" for column in columns]
    low, high = np.array(_aggregate(db, ranges, "rowid BETWEEN 1 AND 1000")).T
    return bool(
        ((high > low) & (np.abs(2 * np.array(numbers) - low - high) > 10 * (high - low))).all()
    )


def _refuse_stray(db: Connection, name: str, column: Column) -> None:
    cells = f"{column.text} AS cell, {column.is_stray} AS is_stray"
    numbered = f"SELECT row_number() OVER () AS row, {cells} FROM cells"
    ((row, cell),) = db.execute(
        f"SELECT row, cell FROM ({numbered}) WHERE is_stray ORDER BY row LIMIT 1"
    ).fetchall()
    raise ValueError(
        f"data row {row} has {cell!r} in column {name!r}, which otherwise holds numbers. "
        "Write plain numbers, or carry the column along with --label."
    )


def _aggregate(db: Connection, expressions: list[str], condition: str = "true") -> tuple[Any, ...]:
    return db.execute(f"SELECT {', '.join(expressions)} FROM cells WHERE {condition}").fetchall()[0]


def _distinct(names: list[str]) -> list[str]:
    """Blank and repeated names take their column's number."""
    taken: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        while not name or name in taken:
            name = f"{name or 'column'}_{number}"
        taken[name] = None
    return list(taken)
