"""Loading a past log into a store."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from sparsekt.data.log import NONE, UNANSWERED, Log
from sparsekt.data.schema import DURATION, STARTED, TIMESTAMP
from sparsekt.errors import InputError, option
from sparsekt.files import PathLike
from sparsekt.reading.cells.own_columns import text_column
from sparsekt.reading.read import LogLike, read_log
from sparsekt.reading.tables.column import join_items
from sparsekt.reading.tables.table import header_key
from sparsekt.store.answers import Store
from sparsekt.store.rows import check_key
from sparsekt.store.tables import MAX_KEY, Row, prepare

_ROWS_PER_COMMIT = 2000  # a server's own writes wait for one of these at most


class Ingested(NamedTuple):
    stored: int
    duplicates: int  # answers that the store had already


def ingest(log: LogLike, store: PathLike, *, keep: Sequence[str] = ()) -> Ingested:
    """Load a past log into a store, which is made if need be. A server may be running on it.

    No answer is stored twice, so a load that was cut short can be run again. Rows without an outcome are left out.

    Args:
        log: Anything that `read_log` takes. To give reading options, call `read_log` first.
        store: A SQLAlchemy URL, or the path of a SQLite file.
        keep: The headers of further columns to store, for a model of your own that reads them.

    Returns:
        How many answers were `stored`, and how many were `duplicates` of stored ones.

    Raises:
        InputError: If the log cannot be read, gives answers away, or has times of another kind than the store.
        OSError: If the database cannot be reached.

    Example:
        >>> answers = sparsekt.simulate(5, 100).answers
        >>> ingest(answers, "sqlite:///answers.db"), ingest(answers, "sqlite:///answers.db")
        (Ingested(stored=100, duplicates=0), Ingested(stored=0, duplicates=100))
    """
    target, log = Store(store), read_log(log)
    log.require_honest_layout()
    for student in log.student_ids:
        check_key(student)
    own_columns = {name: np.asarray(text_column(log, name)) for name in keep}
    rows, dated = _rows(log, _own_ids(log), own_columns), log.source.reading.dated
    try:
        if {prepare(target.database, log.source.reading, keep).dated, dated} == {True, False}:
            kinds = ("plain numbers", "dates")[:: -1 if dated else 1]
            raise InputError(
                f"The times of {log.source.name} are {kinds[0]}, and the store's are {kinds[1]}. "
                f"If both count from 1970, give the log's {option('time_unit')}."
            )
        outcomes: Counter[bool] = Counter()
        while some := list(islice(rows, _ROWS_PER_COMMIT)):
            outcomes.update(target.add(some))
    finally:
        target.close()
    return Ingested(outcomes[True], outcomes[False])


def _rows(log: Log, own_ids: np.ndarray | None, own_columns: dict[str, np.ndarray]) -> Iterator[Row]:
    questions = np.array([*log.question_ids, None], object)  # NONE selects the last
    sets = np.array([join_items(log.concept_ids[each[each != NONE]]) or None for each in log.concept_sets], object)
    empty = np.broadcast_to(np.nan, len(log))
    columns = [log.columns.get(column.name, empty) for column in (TIMESTAMP, STARTED, DURATION)]
    for student, (start, stop) in zip(log.student_ids, pairwise(log.offsets), strict=True):
        at = start + np.flatnonzero(log.correct[start:stop] != UNANSWERED)
        times = ([None if value != value else value for value in column[at].tolist()] for column in columns)
        cells = questions[log.question[at]], sets[log.concept_set[at]], log.correct[at].tolist(), *times
        answers = list(zip(*cells, strict=True))
        for row, answer, made_id in zip(at.tolist(), answers, _made_ids(answers), strict=True):
            own = {name: texts[row] for name, texts in own_columns.items() if texts[row]}
            yield Row(
                student, (own_ids is not None and own_ids[row]) or made_id, *answer, json.dumps(own) if own else None
            )  # type: ignore[call-arg]


def _made_ids(answers: list[tuple]) -> Iterator[str]:
    """Ids that one student's answers get again in a later or longer export.

    An answer is known by its time, question and outcome, and by how many such came before. Without a time, that would
    mistake a new attempt for an old one, so then it is known by all the answers before it.
    """
    alike: Counter[tuple] = Counter()
    previous = ""
    for question, concepts, correct, timestamp, *_ in answers:
        content = question or concepts, correct, timestamp
        alike[content] += 1
        known_by = content, previous if timestamp is None else alike[content]
        previous = hashlib.blake2b(repr(known_by).encode(), digest_size=9).hexdigest()
        yield previous


def _own_ids(log: Log) -> np.ndarray | None:
    """The log's answer ids, if they tell a student's answers apart. A plain "id" may only number one file's rows."""
    header = log.source.reading.columns.get("answer_id", "")
    if header_key(header) in ("", "id") or header not in log.source.rows():
        return None
    ids = np.asarray(text_column(log, header))
    for start, stop in pairwise(log.offsets):
        named = [each for each in ids[start:stop] if each]
        if len(set(named)) < len(named) or max(map(len, named), default=0) > MAX_KEY:
            return None
    return ids
