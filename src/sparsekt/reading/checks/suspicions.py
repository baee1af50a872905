"""Lesser doubts about a log: they give no answer away, and no reader could put them right."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsekt.data.log import NONE, Log
from sparsekt.errors import option
from sparsekt.reading.tables.column import BRACKETS, LISTED, NO_VALUE
from sparsekt.reading.tables.table import Table, header_key

ENOUGH = 8  # steps all one way, which chance gives less than once in a hundred
_TIME_HEADER = re.compile(r"(?i)time|date|when|[ _](at|on)$")
_DURATION_HEADER = re.compile(r"(?i)taken|spent|elapsed|response|duration|limit|birth")


def suspicions(log: Log) -> Iterator[str]:
    yield from _about_columns(log)
    yield from _about_order(log)
    yield from _about_ids(log)


def check_not_durations(log: Log, table: Table) -> None:
    """A column called "time" may hold how long answers took, and sorting by that would scramble histories."""
    header = log.source.reading.columns.get("timestamp", "")
    if header_key(header) != "time" or log.source.reading.dated is not False:
        return
    row = log.source.first_rows()
    if (moved := _same_student(log) & (np.diff(row) < 0)).any():
        raise table.columns(header)[0].refuse(
            int(row[np.argmax(moved)]),
            "is less than a time above it, so the column may hold durations. If it does, keep the file's "
            f"order with {option('columns', {'timestamp': ''})} and if not, "
            f"add {option('columns', {'timestamp': header})}",
        )


def _about_columns(log: Log) -> Iterator[str]:
    if {"timestamp", "order"}.isdisjoint(log.source.reading.columns):
        for header in log.source.unused:
            if _TIME_HEADER.search(header) and not _DURATION_HEADER.search(header):
                yield f"The file's order is used. To order by a time, add {option('columns', {'timestamp': header})}."
                return


def _about_order(log: Log) -> Iterator[str]:
    if log.time is not None and (undated := int((np.isnan(log.time) & log.answered).sum())):
        yield f"{undated:,} answers have no time. Each is placed after the student's row above it."
    is_ordered = log.time is not None or log.source.reading.columns.get("order") or log.source.reading.row_order
    if not is_ordered and len(log.concept_ids) > 2:
        same_student = _same_student(log)
        concept = log.concept_sets[log.concept_set, 0]
        in_file = concept[log.source.answer_of_row[log.source.answer_of_row != NONE]]
        changes = np.count_nonzero(np.diff(concept)[same_student])
        is_grouped = np.count_nonzero(np.diff(in_file)) < len(np.unique(in_file)) <= changes
        if is_grouped or any(_all_one_way(np.diff(rank[concept])[same_student]) for rank in _ranks(log.concept_ids)):
            yield (
                "The rows seem to be sorted by skill: no student ever returns to a concept. Unless the "
                "course runs that way, the model will learn from a false order. Export the log with times."
            )


def _about_ids(log: Log) -> Iterator[str]:
    for kind, ids in (("student", log.student_ids), ("question", log.question_ids), ("concept", log.concept_ids)):
        if rounded := next(filter(re.compile(r"\d[.,]\d+E\+\d\d").fullmatch, ids), None):
            yield (
                f"The {kind} id {rounded!r} looks rounded by a spreadsheet, which can merge ids. "
                "Export the log again without opening it there."
            )
        spellings: dict[str, str] = {}
        for id in ids if kind != "question" and _may_be_alike(ids) else ():
            other = spellings.setdefault(unicodedata.normalize("NFKC", id).casefold().rstrip("."), id)
            if other != id:
                yield f"{other!r} and {id!r} are read as two {kind}s. If they are one, spell them alike."
                break
    concepts = set(log.concept_ids)
    if absent := next((concept for concept in log.concept_ids if concept.lower() in NO_VALUE), None):
        yield f"{absent!r} is read as a concept like any other. If it means none, empty those cells."
    if listed := next(filter(LISTED.fullmatch, log.concept_ids), None):
        yield f"{listed!r} looks like a list of concepts. If so, add {option('concept_separator', BRACKETS)}."
    for separator in (",", "|", "~~", "_", "+"):
        lists = (concept for concept in log.concept_ids if separator in concept)
        if joined := next((text for text in lists if {p.strip() for p in text.split(separator)} <= concepts), None):
            yield f"{joined!r} looks like a list of concepts. If so, add {option('concept_separator', separator)}."


def _may_be_alike(ids: NDArray[np.object_]) -> bool:
    """A quick way to pass over a million ids that are all ASCII and differ in more than case or a final stop."""
    texts = pa.array(ids, pa.string())
    plain = pc.ascii_rtrim(pc.ascii_lower(texts), ".")
    return not pc.all(pc.string_is_ascii(texts)).as_py() or (plain != texts and len(pc.unique(plain)) < len(ids))


def _same_student(log: Log) -> NDArray[np.bool_]:
    """(answers - 1,) whether the next answer is by the same student."""
    same = np.ones(len(log) - 1, dtype=np.bool_)
    same[log.offsets[1:-1] - 1] = False
    return same


def _all_one_way(steps: NDArray[np.integer]) -> bool:
    fewer, more = sorted((np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)))
    return bool(fewer == 0 and more >= ENOUGH)


def _ranks(ids: NDArray[np.object_]) -> Iterator[NDArray[np.int64]]:
    """Each id's place when sorted as text, and when sorted as numbers; then 0 for NONE."""
    for key in (str.lower, lambda text: (len(text), text)):
        order = sorted(range(len(ids)), key=[key(text) for text in ids].__getitem__)
        yield np.append(np.argsort(order) + 1, 0)
