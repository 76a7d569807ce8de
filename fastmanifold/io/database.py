"""DuckDB, set up to read and write local tables and nothing else."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

Connection = duckdb.DuckDBPyConnection


@contextmanager
def database() -> Iterator[Connection]:
    """A connection whose errors are short ValueErrors."""
    config: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": ""}
    try:
        with duckdb.connect(config=config) as connection:
            connection.execute("SET enable_progress_bar = false")
            yield connection
    except duckdb.Error as error:
        raise ValueError(_shorten(str(error))) from None


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """For reading, where a name would otherwise be a pattern or an address."""
    return literal(glob.escape(str(path.resolve())))


def _shorten(message: str) -> str:
    line = re.search(r"Error on Line: (\d+)", message)
    where = f"line {line[1]}" if line else "the file"
    if counts := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
        more = "more" if int(counts[2]) > int(counts[1]) else "fewer"
        return f"{where} has {more} cells than the {counts[1]} of the other lines."
    if "unicode" in message.lower() or "utf-8 encoded" in message.lower():
        return f"{where} is not UTF-8 text. Save the file as CSV UTF-8."
    if "invalid state" in message:
        return "the line ends are of mixed kinds, or a quote is misplaced. Save the file again."
    if "unterminated quote" in message:
        return f"{where} has a quote that is not closed."
    return message.splitlines()[0]
