"""Who needs help, on what, and what each student should do next."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sparsekt.api.tracer import Tracer
from sparsekt.data.log import Log, count_by_student
from sparsekt.insights.questions import CHECK_KEY
from sparsekt.report.labels import clipped, named, short_labels

MAX_STUDENTS = 2500  # on one page; they take about 3 kB each
WEAK = 0.5  # a mastery below this means more wrong answers than right ones
ANSWERS_TO_JUDGE_CONCEPT, ANSWERS_TO_JUDGE_STUDENT = 3, 5
NEEDS = "needs help", "weak spots", "on track", "too few answers"
CURVES = 6  # of each student's weakest concepts
_CURVE_POINTS = 14
_BATCH_CELLS = 2_000_000  # students × concepts
_LONGEST_ID, _LONGEST_REASON = 120, 240


@dataclass(frozen=True)
class Standing:
    """Where all the students of a log stand."""

    students: pd.DataFrame  # by id, the neediest first: `answers`, `right`, `mastery`, `weak`, `need` and `last`
    cells: pd.DataFrame  # the rows of `Tracer.mastery` that have answers, with `weak`; each student's weakest first

    @classmethod
    def of(cls, tracer: Tracer, log: Log, fewest_answers: int) -> "Standing":
        """A concept is weak for a student who has given `fewest_answers` on it, and whose mastery is under WEAK."""
        cells = _practised(tracer, log)
        cells = cells.assign(weak=(cells.mastery < WEAK) & (cells.answers >= fewest_answers))
        answered_at = np.where(log.answered, np.nan if log.time is None else log.time, np.nan)
        students = pd.DataFrame(
            {
                "answers": count_by_student(log.offsets, log.answered),
                "right": count_by_student(log.offsets, log.correct == 1),
                "last": np.fmax.reduceat(answered_at, log.offsets[:-1]),
            },
            pd.Index(log.student_ids, dtype="str", name="student"),
        )
        sums = cells.assign(mastery=cells.mastery * cells.answers).groupby("student")[["mastery", "answers", "weak"]]
        totals = sums.sum().reindex(students.index)
        students["mastery"], students["weak"] = totals.mastery / totals.answers, totals.weak.fillna(0).astype(int)
        share_right = (students.right + 1) / (students.answers + 2)  # for a student whose answers have no concepts
        students["mastery"] = students.mastery.fillna(share_right.where(students.answers > 0))
        judged = students.answers >= ANSWERS_TO_JUDGE_STUDENT
        students["need"] = np.select([~judged, students.mastery < WEAK, students.weak > 0], [3, 0, 1], 2)
        order = np.lexsort((students.mastery, students.need != 0))
        return cls(students.take(order), cells.sort_values(["weak", "mastery"], ascending=[False, True], kind="stable"))


def _practised(tracer: Tracer, log: Log) -> pd.DataFrame:
    """The rows of `Tracer.mastery` that have answers. Students go in batches, as it has their other concepts too."""
    size = max(1, _BATCH_CELLS // (len(tracer.vocabulary.concept_ids(log)) + 1))
    batch = log.by_row(np.arange(len(log.student_ids)) // size)
    parts = (tracer.mastery(log.subset(batch == number)) for number in range(batch[-1] + 1))
    return pd.concat((part[part.answers > 0] for part in parts), ignore_index=True)


def student_records(
    tracer: Tracer,
    log: Log,
    standing: Standing,
    concepts: pd.Index,
    mapped: int,
    questions: pd.DataFrame,
    label_concepts: Callable[[str], str],
) -> dict[str, object]:
    """What the page's script needs of the neediest MAX_STUDENTS. report.js names the fields of each list.

    Args:
        concepts: Those of the log. A record gives a concept as its place here.
        mapped: The first so many are in the heat map. Of the others, a student has only their weakest.
        questions: From `Tracer.questions`.
        label_concepts: Gives the text for a cell of concept ids.
    """
    students = standing.students[:MAX_STUDENTS]
    log = log.subset(log.by_row(students.index.get_indexer(log.student_ids) >= 0))
    cells = standing.cells[standing.cells.student.isin(students.index)]
    is_weakest = cells.groupby("student").cumcount() < CURVES
    weakest = cells.loc[is_weakest, ["student", "concept"]]
    cells = cells[is_weakest | (concepts.get_indexer(cells.concept) < mapped)]
    status, statuses = pd.factorize(cells.status)

    origin = 0 if log.time is None else np.nan_to_num(np.fmin.reduce(log.time)) // 60 * 60
    points = _curve_points(tracer.mastery(log, over_time=True).merge(weakest), origin)
    steps = _next_steps(tracer, log, questions)
    (asked, ids), (topic, topics), (reason, reasons) = (
        pd.factorize(steps[name].fillna("")) for name in ("question", "concepts", "reason")
    )
    names = [named("question" if tracer.vocabulary.reads_questions else "concept", each) for each in ids]

    def by_student(rows: pd.DataFrame, *columns: np.ndarray | pd.Series) -> list[list[list[int]]]:
        table, found = np.column_stack(columns).astype(np.int64), rows.groupby("student").indices
        return [table[found.get(student, [])].tolist() for student in students.index]

    labels = short_labels(students.index)
    minutes = np.floor((students["last"] - origin) / 60)
    facts = students.assign(mastery=percent(students.mastery), last=minutes).astype("Int64").astype(object)
    columns = {
        "id": [each if len(each) <= _LONGEST_ID else labels[each] for each in students.index],
        "label": [labels[each] for each in students.index],
        **facts.where(facts.notna(), None).to_dict("list"),
        "cells": by_student(
            cells, concepts.get_indexer(cells.concept), *_levels(cells), cells.answers, status, cells.weak
        ),
        "points": by_student(points, concepts.get_indexer(points.concept), points.x, *_levels(points)),
        "steps": by_student(steps, asked, topic, (100 * steps.p_correct).round(), reason),
    }
    return {
        "students": columns,
        "origin": float(origin),
        "timed": "timestamp" in points,
        "statuses": statuses.tolist(),
        "questions": list(map(short_labels(names).get, names)),
        "topics": list(map(label_concepts, topics)),
        "reasons": [clipped(text, _LONGEST_REASON) for text in reasons],
    }


def _next_steps(tracer: Tracer, log: Log, questions: pd.DataFrame) -> pd.DataFrame:
    """None has a key in doubt. A model that knows of nothing to ask, as from `init`, is offered what the log asked."""
    offered = questions[["question", "concepts"] if len(log.question_ids) else ["concepts"]]
    broken = questions.question[questions.flag == CHECK_KEY].tolist() if len(log.question_ids) else []
    return tracer.recommend(log, candidates=None if tracer.vocabulary.concept_labels else offered, exclude=broken)


def percent(mastery: pd.Series) -> pd.Series:
    """Rounded down, as in a recommendation's reason, so that a mastery under a threshold never reads as on it."""
    return np.floor(100 * mastery)


def _levels(rows: pd.DataFrame) -> list[pd.Series]:
    return [percent(rows[name]) for name in ("mastery", "low", "high")]


def _curve_points(rows: pd.DataFrame, origin: float) -> pd.DataFrame:
    """Each curve's span is cut into _CURVE_POINTS, and the last reading of each piece is kept.

    `x` is in minutes from `origin` or, without times, the number of the student's answer.
    """
    time = rows.get("timestamp")
    if time is None or time.isna().all():
        rows = rows.drop(columns="timestamp", errors="ignore").assign(x=rows.position + 1)
    else:
        seconds = (time - pd.Timestamp(0, tz="UTC")).dt.total_seconds() if time.dtype.kind == "M" else time
        rows = rows.assign(x=(seconds - origin) // 60).dropna(subset="x")
    start, end = (rows.groupby(["student", "concept"]).x.transform(edge) for edge in ("min", "max"))
    piece = ((_CURVE_POINTS - 1) * (rows.x - start) / np.maximum(end - start, 1)).round()
    return rows.assign(piece=piece).drop_duplicates(["student", "concept", "piece"], keep="last")
