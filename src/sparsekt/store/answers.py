"""Adding, reading and deleting stored answers."""

from collections.abc import Sequence

import pyarrow as pa
import sqlalchemy as sql

from sparsekt.evaluation.record.table import digest_ids
from sparsekt.files import PathLike
from sparsekt.reading.tables.database import ROWS_PER_FETCH, fetch_table
from sparsekt.store.database import Database
from sparsekt.store.tables import DELETIONS, ROWS, VIEW, Row

_ALL = 2**62  # a limit that is none
_FIELDS = ", ".join(f'"{name}"' for name in Row._fields)
_ROWS_AT_ONCE = 1000
_GIVEN = _FIELDS.removesuffix(', "arrival"')  # the database numbers the arrivals

# Requests run these, so they go straight to the driver. SQLAlchemy would take longer than SQLite does.
_OF_STUDENT = f"SELECT {_FIELDS} FROM {ROWS.name} WHERE student = ? AND arrival >= ? ORDER BY arrival LIMIT ?"
_LATEST = f"SELECT {_FIELDS} FROM {ROWS.name} WHERE arrival > ? ORDER BY arrival DESC LIMIT ?"
_ADD = f"INSERT INTO {ROWS.name} ({_GIVEN}) VALUES {{}} ON CONFLICT DO NOTHING RETURNING student, answer_id"
_VALUES = f"({', '.join('?' * (len(Row._fields) - 1))})"


class Store:
    """The answers in a database that `tables.prepare` has set up. Every method may raise `Unavailable`."""

    def __init__(self, address: PathLike) -> None:
        self.database = Database(address)

    def add(self, rows: Sequence[Row]) -> list[bool]:
        """Store all or none, durably. Returns for each whether it was new: its student had no answer with its id."""
        if not rows:
            return []
        parts = (rows[first : first + _ROWS_AT_ONCE] for first in range(0, len(rows), _ROWS_AT_ONCE))
        statements = [
            (_ADD.format(", ".join([_VALUES] * len(part))), [value for row in part for value in row[:-1]])
            for part in parts
        ]
        inserted = set(self.database.fetch(statements, writes=(row.student for row in rows)))
        are_new = []
        for row in rows:
            are_new.append(row.answer_id is None or row[:2] in inserted)
            inserted.discard(row[:2])
        return are_new

    def of_student(self, student: str, first: int = 0, most: int = _ALL) -> list[Row]:
        """Their answers in order of arrival, from the arrival `first` on."""
        return list(map(Row._make, self.database.fetch([(_OF_STUDENT, (student, first, most))])))

    def latest(self, after: int, most: int) -> list[Row]:
        """Everybody's last answers since the arrival `after`, in order."""
        return list(map(Row._make, self.database.fetch([(_LATEST, (after, most))])[::-1]))

    def students(self) -> list[str]:
        with self.database.reading() as connection:
            return list(connection.scalars(sql.select(ROWS.c.student).distinct()))

    def count(self, students: Sequence[str] | None, most: int) -> int:
        """Everybody's answers, or some students'. It stops counting at `most`."""
        chosen = _only(students, sql.select(ROWS.c.arrival)).limit(most).subquery()
        with self.database.reading() as connection:
            return connection.execute(sql.select(sql.func.count()).select_from(chosen)).scalar_one()

    def as_table(self, students: Sequence[str] | None) -> pa.Table:
        """The view, for `read_log`: all of it, or some students'."""
        chosen = _only(students, sql.select(sql.text("*")).select_from(sql.table(VIEW)))
        with self.database.reading() as connection:
            return fetch_table(VIEW, connection.execute(chosen, execution_options={"yield_per": ROWS_PER_FETCH}))

    def delete(self, student: str) -> int:
        """Remove a student, and note a digest of their id for those who hold copies. Returns how many answers went."""
        with self.database.writing([student, DELETIONS.name]) as connection:
            count = connection.execute(ROWS.delete().where(ROWS.c.student == student)).rowcount
            connection.execute(DELETIONS.insert().values(digest=digest_of(student)))
        self.database.wipe_deleted()
        return count

    def deletions(self, after: int = 0) -> dict[int, str]:
        """The digests of deleted students, by the number of the deletion."""
        with self.database.reading() as connection:
            found = connection.execute(DELETIONS.select().where(DELETIONS.c.number > after))
            return {row.number: row.digest for row in found}

    def close(self) -> None:
        self.database.engine.dispose()


def _only(students: Sequence[str] | None, query: sql.Select) -> sql.Select:
    return query if students is None else query.where(sql.column("student").in_(students))


def digest_of(student: str) -> str:
    return f"{digest_ids([student])[0]:016x}"
