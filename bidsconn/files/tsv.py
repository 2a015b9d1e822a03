"""The tables that bidsconn writes and reads again, laid out as XCP-D's are.

Every participant's job goes through here. It writes 12 times as fast as pandas, and does without
the import of pandas, which would add a quarter to a job from tables.
"""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from bidsconn.base.disk import write_bytes
from bidsconn.base.errors import DataError

MISSING = "n/a"
_TO_COMMAS, _TO_TABS = bytes.maketrans(b"\t", b","), bytes.maketrans(b",", b"\t")
# What a spreadsheet would run as a formula, with any apostrophes that already guard it.
_FORMULA = re.compile(r"'*\s*(?:[=@]|[-+](?![\d.]+(?:[eE][-+]?\d+)?$))")


def write_series(path: Path, names: Sequence[str], values: np.ndarray) -> Path:
    """Write (volumes, regions) under a header of region names."""
    return write_bytes(path, b"\n".join([b"\t".join(_labels(tuple(names))), *_rows(values), b""]))


def write_matrix(path: Path, names: Sequence[str], values: np.ndarray) -> Path:
    """Write a square matrix, with region names in the header and in a first column ``Node``."""
    labels = _labels(tuple(names))
    rows = map(b"\t".join, zip(labels, _rows(values), strict=True))
    return write_bytes(path, b"\n".join([b"\t".join([b"Node", *labels]), *rows, b""]))


@lru_cache(maxsize=16)
def _labels(names: tuple[str, ...]) -> list[bytes]:
    return format_rows([name] for name in names).splitlines()


def write_rows(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> Path:
    """Write a table of mixed values."""
    return write_bytes(path, format_rows([header]) + format_rows(rows))


def read_rows(path: Path) -> list[dict[str, str]]:
    """Read what `write_rows` wrote; a missing value is ""."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", restval="")
        return [
            {k: "" if v == MISSING else _unguard(v) for k, v in row.items() if k} for row in rows
        ]


def read_numbers(path: Path, *, square: bool) -> tuple[list[str], np.ndarray]:
    """Read the region names and values of a series or, if `square`, of a matrix."""
    content = path.read_bytes()
    header, *lines = content.splitlines() or [b""]
    try:
        cells = next(csv.reader([header.decode()], delimiter="\t"))
        if square:
            cells = cells[1:]
            lines = [line.partition(b"\t")[2] for line in lines]
        names = [_unguard(name) for name in cells]
        values = parse_lines(lines)
        is_whole = content.endswith(b"\n") and values.shape[1] == len(names) > 0
    except (ValueError, TypeError, csv.Error):
        is_whole = False
    if not is_whole or (square and len(values) != len(names)):
        cause = "it is cut short, or was changed after bidsconn wrote it"
        raise DataError(cause, "Run the command that wrote it again.", path=path)
    return names, values


def parse_lines(lines: Iterable[bytes]) -> np.ndarray:
    """Parse lines of tab-separated numbers and ``n/a``, exactly, with a JSON decoder.

    Line by line, here and in `_rows`, the text stays in the processor's cache: twice as fast.
    """
    lists = (b"[%b]" % line.translate(_TO_COMMAS).replace(b"n/a", b"null") for line in lines)
    return np.array([np.array(orjson.loads(row), float) for row in lists], ndmin=2)


def _rows(values: np.ndarray) -> list[bytes]:
    """Format numbers with a JSON encoder: it is exact, and 20 times as fast as the CSV writers."""
    encode = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)
    rows = [encode(row).translate(_TO_TABS)[1:-1] for row in np.ascontiguousarray(values, float)]
    return rows if np.isfinite(values).all() else [row.replace(b"null", b"n/a") for row in rows]


def format_rows(rows: Iterable[Iterable[Any]]) -> bytes:
    """Rows of mixed values, as the lines of a table."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter="\t", lineterminator="\n")
    writer.writerows([_cell(value) for value in row] for row in rows)
    return buffer.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        text = re.sub(r"[\t\r\n]", " ", value)
        return "'" + text if _FORMULA.match(text) else text or MISSING
    if isinstance(value, float | np.floating):
        return float(value) if math.isfinite(value) else MISSING
    return MISSING if value is None or str(value) in ("<NA>", "NaT") else value


def _unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
