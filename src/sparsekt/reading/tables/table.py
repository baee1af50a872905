"""A table whose header is known and whose cells are read on demand."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice

import pandas as pd
import pyarrow as pa

from sparsekt.errors import InputError
from sparsekt.reading.tables.column import TableColumn, decoded
from sparsekt.reading.tables.streams import Place

HEADER_SEARCH_ROWS = 100
MAX_COLUMNS = 20_000
BATCH_ROWS = 1_000_000  # some 100 MB as a frame
_FEW_CELLS = 5_000  # not worth a dictionary, or a thread
Cells = dict[str, pa.ChunkedArray]


@dataclass(frozen=True)
class Table:
    name: str
    headers: tuple[str, ...]  # no two alike
    scan: Callable[[Sequence[str]], Iterable[Cells]]  # the columns with these headers, some rows at a time
    locate: Callable[[int], str]  # from the index of a row to "answers.csv, row 12"
    places: tuple[Place, ...] = ()  # the file it came from, then any others
    encoding: str | None = None
    sheet: str | None = None
    frame: pd.DataFrame | None = None  # if that is what the user gave
    types: Mapping[str, pa.DataType] = field(default_factory=dict)  # of the columns that are known not to be text
    nested: tuple[str, ...] = ()  # the headers whose cells are records
    by_column: bool = False  # whether one column can be read without going through the others
    lacked_by: Mapping[str, str] = field(default_factory=dict)  # of several files: a header to one without it

    def find(self, name: str) -> str | None:
        """The header that is `name`, or else differs only in case, spaces and punctuation."""
        if name in self.headers:
            return name
        key = header_key(name)
        return next((header for header in self.headers if key and header_key(header) == key), None)

    def first_of(self, *names: str) -> str | None:
        return next(filter(None, map(self.find, names)), None)

    def count(self) -> int:
        return sum(len(cells[self.headers[0]]) for cells in self.scan(self.headers[:1]))

    def read(self, headers: Sequence[str]) -> Cells:
        """The whole of the columns with these headers. Text that mostly repeats is held as a dictionary."""
        chunks: dict[str, list[pa.Array]] = {header: [] for header in headers}

        def keep(cells: Cells) -> None:
            for header, own in chunks.items():
                for chunk in cells[header].chunks:
                    own.append(_compact(chunk, own[0].type if own else None))

        with ThreadPoolExecutor(1) as beside:  # it keeps one batch while the next is parsed
            pending: list[Future] = []
            for cells in self.scan(headers) if headers else ():
                if pending:
                    pending.pop().result()
                if len(cells[headers[0]]) < _FEW_CELLS:
                    keep(cells)
                else:
                    pending.append(beside.submit(keep, cells))
            if pending:
                pending.pop().result()
        return {header: pa.chunked_array(own, None if own else pa.string()) for header, own in chunks.items()}

    def columns(self, *names: str) -> list[TableColumn]:
        headers = [self.find(name) or "" for name in names]
        if "" in headers:
            raise InputError(f"{self.name} has no column {names[headers.index('')]!r}. {self.listing()}")
        cells = self.read(list(dict.fromkeys(headers)))
        return [TableColumn(header, cells[header], self.locate) for header in headers]

    def row_batches(self) -> Iterator[pd.DataFrame]:
        """All rows and columns, in at least one frame. Their index runs on from one frame to the next."""
        if self.frame is not None:
            yield from (self.frame[at : at + BATCH_ROWS] for at in range(0, max(1, len(self.frame)), BATCH_ROWS))
            return
        start = 0
        for cells in self.scan(self.headers):
            for at in range(0, len(cells[self.headers[0]]), BATCH_ROWS):
                batch = pa.table({header: decoded(cells[header].slice(at, BATCH_ROWS)) for header in self.headers})
                frame = batch.to_pandas(types_mapper=_nullable)
                yield frame.set_axis(pd.RangeIndex(start, start := start + len(frame)))
        if not start:
            yield pd.DataFrame(columns=self.headers)

    def listing(self) -> str:
        more = f" and {len(self.headers) - 40:,} more" if len(self.headers) > 40 else ""
        return f"Its columns are: {', '.join(repr(header[:60]) for header in self.headers[:40])}{more}."

    def extended(self, derived: Mapping[str, Callable[[], pa.ChunkedArray]], *places: Place) -> Table:
        """The table with more columns, each worked out only if it is read."""

        def scan(headers: Sequence[str]) -> Iterator[Cells]:
            own = self.read([header for header in headers if header not in derived])
            yield own | {header: derived[header]() for header in headers if header in derived}

        headers = tuple(dict.fromkeys([*self.headers, *derived]))
        return replace(self, headers=headers, scan=scan, places=(*self.places, *places))


@lru_cache(maxsize=4_096)
def header_key(header: str) -> str:
    """What "User ID", "user_id" and "userId" have in common."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", header).casefold())


def known_names(cells: Sequence[str], known: Collection[str]) -> int:
    """How many of the `known` header keys a row has. One alone, such as "correct", may be a value."""
    count = len({key for cell in set(cells[:MAX_COLUMNS]) if (key := header_key(cell[:200])) in known})
    return count if count > 1 else 0


def find_header(rows: Sequence[Sequence[str]], known: Collection[str]) -> int:
    """The index of the row with most known names, or failing that of the first that is wider than a title."""

    def width(row: Sequence[str]) -> int:
        filled = sum(bool(cell.strip()) for cell in row)
        return min(3, filled + (filled > 1 and not row[0].strip()))  # R and pandas leave row names unheaded

    scores = [(known_names(row, known), width(row)) for row in rows]
    return scores.index(max(scores))


def unique_headers(name: str, cells: Iterable[object]) -> tuple[str, ...]:
    """Headers without padding. An empty one becomes "column 3", and a second "score" there "score (3)"."""
    headers: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        if number > MAX_COLUMNS:
            raise InputError(f"{name} has more than the limit of {MAX_COLUMNS:,} columns.")
        header = unicodedata.normalize("NFC", str(cell)).strip() or f"column {number}"
        while header in headers:
            header = f"{header} ({number})"
        headers[header] = None
    return tuple(headers)


def to_batches(rows: Iterable[Sequence[str | None]], headers: Sequence[str]) -> Iterator[Cells]:
    """Rows of text as columns, a batch at a time, since Python's strings take ten times the room."""
    remaining = iter(rows)
    while batch := list(islice(remaining, 50_000)):
        columns = zip(headers, zip(*batch, strict=True), strict=True)
        yield {header: pa.chunked_array([cells], pa.string()) for header, cells in columns}


def _compact(cells: pa.Array, kind: pa.DataType | None) -> pa.Array:
    """`kind` is what the column's first cells became. A dictionary pays where a text comes four times or so."""
    if cells.type != pa.string() or kind == pa.string() or (kind is None and len(cells) < _FEW_CELLS):
        return cells
    coded = cells.dictionary_encode()
    return coded if kind is not None or 4 * len(coded.dictionary) <= len(cells) else cells


def _nullable(kind: pa.DataType) -> pd.ArrowDtype | None:
    """Left to itself, pandas turns whole numbers with gaps into floats, which changes long ids."""
    return pd.ArrowDtype(kind) if pa.types.is_integer(kind) else None
