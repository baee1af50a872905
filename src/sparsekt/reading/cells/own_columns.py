"""A log's columns beyond the standard ones: those that a user's model declares, and those to group by."""

import zlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from sparsekt.data.log import NONE, Log
from sparsekt.data.read_options import ReadOptions
from sparsekt.data.schema import STANDARD, Column
from sparsekt.errors import InputError, unknown_name
from sparsekt.reading.cells.times import read_numbers, read_times
from sparsekt.reading.tables.column import NO_VALUE, TableColumn
from sparsekt.reading.tables.table import Table, header_key
from sparsekt.reading.tables.typed import open_frame

_TRUTHS = {"true": 1.0, "false": 0.0}


def with_columns(log: Log, columns: Iterable[Column]) -> Log:
    """The log with those of the columns that its input has. An answer of several rows takes its first row's value."""
    wanted = [column for column in columns if column.name not in log.columns and column.name not in STANDARD]
    if not wanted or not len(log.source.answer_of_row):
        return log
    table, kept = _input_columns(log, [column.name for column in wanted]), log.source.answer_of_row != NONE
    first_rows, found = log.source.first_rows(), {}
    for column in wanted:
        if table.find(column.name):
            cells = replace(
                table.columns(column.name)[0], locate=lambda index: f"{log.source.name}, data row {index + 1}"
            )
            found[column.name] = read_values(cells.only(kept), column.kind, log.source.reading)[first_rows]
    return replace(log, columns=log.columns | found)


def text_column(log: Log, header: str, other_choices: Iterable[str] = ()) -> pd.Categorical:
    """Each answer's text in a column of the input: that of its first row, or "" for an empty cell.

    Raises:
        InputError: If there is no such column. The message offers the others, and `other_choices`.
    """
    if not len(log.source.answer_of_row):
        raise InputError(f"The column {header!r} needs the log as it was read, and not a subset of it.")
    table = _input_columns(log, [header])
    if not table.find(header):
        raise unknown_name("column", header, [*map(str, next(iter(log.source.row_batches()))), *other_choices])
    index, texts = table.columns(header)[0].distinct()
    return pd.Categorical([*texts.to_pylist(), ""])[index[log.source.first_rows()]]  # NONE selects the last


def _input_columns(log: Log, headers: list[str]) -> Table:
    """Those of these columns that the input has, with all its rows."""
    keys = set(map(header_key, headers))
    parts = [rows.loc[:, [header_key(str(name)) in keys for name in rows]] for rows in log.source.row_batches()]
    return open_frame(pd.concat(parts, ignore_index=True))


def read_values(cells: TableColumn, kind: str, reading: ReadOptions) -> NDArray[np.float64]:
    """Cells as the values of a `Column` of this kind, with NaN for an empty one."""
    if kind == "time":
        seconds, _ = read_times(cells, reading, ReadOptions())
        return np.full(len(cells.cells), np.nan) if seconds is None else seconds
    index, distinct = cells.distinct()
    texts = distinct.to_pylist()
    if kind == "id":
        return np.array([*map(id_value, texts), np.nan])[index]
    values = np.array(
        [
            _TRUTHS.get(t.lower(), number)
            for t, number in zip(texts, read_numbers(pa.chunked_array([distinct])), strict=True)
        ]
    )
    odd = [number for number in np.flatnonzero(~np.isfinite(values)) if texts[number].lower() not in NO_VALUE]
    if odd:
        raise cells.refuse(index == odd[0], "is not a number. If the column holds text, declare it with kind='id'.")
    return np.append(values, np.nan)[index]


def id_value(text: str) -> float:
    """The same number for the same text in every log and process, so that a model needs no list of the values."""
    return float(zlib.crc32(text.encode(errors="replace")))
