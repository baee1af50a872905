"""A table or a query in a database, read once.

One SELECT is one consistent view, whoever writes meanwhile. Its rows are kept and the address is not, so nothing
that comes of the log can hold a password.
"""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from itertools import chain, islice
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import sqlalchemy as sql

from sparsekt.errors import InputError, option, unknown_name
from sparsekt.reading.tables.stacking import as_type, common_type
from sparsekt.reading.tables.table import Table, unique_headers
from sparsekt.reading.tables.typed import Snapshot, cell_text

ROWS_PER_FETCH = 500  # more would outlive the garbage collector's first pass, and set off its searches of everything
_FETCHES_PER_BATCH = 200
_PATIENCE = 15  # seconds, for a server to answer or a writer to let go
_READS = re.compile(r"(?is)(?:\s|\(|--[^\n]*+|/\*.*?\*/)*+(?:select|with|table|values)\b")
_TYPED: tuple[set[type], ...] = (set(), {int}, {float}, {bool}, {str}, {date}, {datetime}, {timedelta})


@dataclass(frozen=True)
class Selection:
    """Which rows of a database to read."""

    table: str | None
    query: str | None
    is_log: Callable[[Table], bool]  # judges by headers, if neither is given


def read_database(source: str | Path, selection: Selection) -> Snapshot:
    """`source` is a SQLAlchemy URL, or the path of a SQLite file."""
    if selection.table and selection.query:
        raise InputError(f"Give {option('table')} or {option('query')}, not both.")
    if selection.query and not _READS.match(selection.query):
        raise InputError(f"{option('query')} takes one SELECT statement. Nothing is ever written to the database.")
    url = sql.URL.create("sqlite", database=str(source)) if isinstance(source, Path) else _parse(source)
    file = _sqlite_file(url) if url.get_backend_name() == "sqlite" else None
    name = file.name if file else Path(url.database or "the database").name
    try:
        with _engine(url, file).connect() as connection:
            return replace(_select(connection, name, selection), places=(file,) if file else ())
    except sql.exc.NoSuchModuleError:
        problem = f"{url.drivername}:// is not a database that SQLAlchemy knows. If it names a file, download that."
    except ImportError as error:
        problem = f"Its driver is missing. Add it with: pip install {error.name or 'psycopg'}"
    except (sql.exc.SQLAlchemyError, ValueError, TypeError) as error:
        if isinstance(error, InputError):
            raise
        problem = str(getattr(error, "orig", None) or error).strip()
    # Raised out here, the error has no tie to the driver's own, which may quote the address.
    raise InputError(_without_secrets(f"Cannot read {name}: {problem}", url))


def _parse(text: str) -> sql.URL:
    try:
        url = sql.make_url(text)
    except (sql.exc.ArgumentError, ValueError):
        url = None
    # An @ in the password would make the rest of it the host or the name, which messages show.
    if url is None or (url.get_backend_name() != "sqlite" and "@" in f"{url.host}{url.database}{list(url.query)}"):
        raise InputError(
            "The database's address cannot be read. Write it like postgresql://user:password@host:5432/name, "
            "with %40 for an @ in the password."
        )
    return url.set(drivername="postgresql+psycopg") if url.drivername in ("postgres", "postgresql") else url


def _sqlite_file(url: sql.URL) -> Path:
    file = Path((url.database or "").removeprefix("file:")).expanduser().absolute()
    if not file.is_file():
        raise InputError(f"There is no database file {file}.")
    return file


def _engine(url: sql.URL, file: Path | None) -> sql.Engine:
    """It can only read, where the database has a way to say so. Elsewhere nothing is ever committed."""
    if file:
        address = f"{file.as_uri()}?mode=ro"
        return sql.create_engine(
            "sqlite://", creator=lambda: sqlite3.connect(address, _PATIENCE, uri=True), poolclass=sql.NullPool
        )
    if url.get_backend_name() == "postgresql":
        waiting = {"connect_timeout": str(_PATIENCE)} if url.get_driver_name().startswith("psycopg") else {}
        url = url.set(query=waiting | dict(url.query))
    return sql.create_engine(url, poolclass=sql.NullPool, execution_options={"postgresql_readonly": True})


def _select(connection: sql.Connection, name: str, selection: Selection) -> Snapshot:
    streaming = {"stream_results": True, "max_row_buffer": ROWS_PER_FETCH}
    if selection.query:
        result = connection.exec_driver_sql(selection.query, execution_options=streaming | {"no_parameters": True})
        return Snapshot(f"the query of {name}", fetch_table(name, result))
    inspector = sql.inspect(connection)
    schema, table = _choose(inspector, name, selection)
    statement = sql.select(sql.text("*")).select_from(sql.table(sql.quoted_name(table, True), schema=schema))
    # A database keeps no order of its own. A key that counts the rows gives the one in which they were added.
    key = inspector.get_pk_constraint(table, schema)["constrained_columns"]
    counters = [column["name"] for column in inspector.get_columns(table, schema) if _is_integer(column["type"])]
    if len(key) == 1 and key[0] in counters:
        statement = statement.order_by(sql.column(sql.quoted_name(key[0], True)))
    return Snapshot(f"{table} in {name}", fetch_table(name, connection.execute(statement, execution_options=streaming)))


def _is_integer(kind: object) -> bool:
    return isinstance(kind, sql.Integer)


def _choose(inspector: sql.Inspector, name: str, selection: Selection) -> tuple[str | None, str]:
    """The schema and the name of the table or view to read."""
    schema, wanted = None, selection.table
    if wanted and wanted.partition(".")[0] in inspector.get_schema_names() and not inspector.has_table(wanted):
        schema, _, wanted = wanted.partition(".")
    columns = inspector.get_multi_columns(schema, kind=sql.engine.ObjectKind.ANY)
    headers = {table: unique_headers(table, (each["name"] for each in own)) for (_, table), own in columns.items()}
    if not headers:
        raise InputError(f"{name} has no tables.")
    if wanted:
        if wanted not in headers:
            raise unknown_name("table", wanted, sorted(headers))
        return schema, wanted
    logs = [table for table in sorted(headers) if selection.is_log(Table(table, headers[table], lambda _: (), str))]
    if len(choices := logs or sorted(headers)) > 1:
        raise InputError(
            f"{name} has {'several tables that look' if logs else 'no table that looks'} like a log. Name one of "
            f"{', '.join(choices)} with {option('table')}, or join them with {option('query')}."
        )
    return None, choices[0]


def fetch_table(name: str, result: sql.CursorResult) -> pa.Table:
    headers = unique_headers(name, result.keys())
    fetches, batches = (list(zip(*rows, strict=True)) for rows in result.partitions(ROWS_PER_FETCH)), []
    while some := list(islice(fetches, _FETCHES_PER_BATCH)):
        batches.append([_cells(list(chain.from_iterable(pieces))) for pieces in zip(*some, strict=True)])

    def columns() -> Iterator[pa.ChunkedArray]:
        for number in range(len(headers)):
            kind = common_type(batch[number].type for batch in batches)  # in SQLite, each cell has its own
            yield pa.chunked_array([c for batch in batches for c in as_type(batch[number], kind).chunks], kind)

    return pa.table(list(columns()), headers)


def _cells(values: Sequence[object]) -> pa.ChunkedArray:
    kinds = set(map(type, values)) - {type(None)}
    return pa.chunked_array([pa.array(values if kinds in _TYPED else list(map(cell_text, values)))])


def _without_secrets(message: str, url: sql.URL) -> str:
    named = (values for key, values in url.normalized_query.items() if re.search("(?i)pass|pwd|token|secret|odbc", key))
    for secret in filter(None, (url.password, *(value for values in named for value in values))):
        message = message.replace(secret, "***").replace(unquote(secret), "***")
    return message
