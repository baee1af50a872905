"""What a colleague would tell you about a log before you train on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsekt.data.log import MIN_ANSWERS, NONE, Log, sum_by_concept
from sparsekt.reading.read import read_log

RARE_QUESTION = 5


@dataclass(frozen=True)
class Review:
    """Every field is plain JSON, and `str` gives the report. Counts include the shortest histories."""

    name: str
    layout: str
    columns: dict[str, str]  # role to header
    unused_columns: list[str]
    choices: list[str]  # the encoding, unit and so on, in words
    rows: int
    students: int
    answers: int  # those still to be answered included
    unanswered: int
    questions: int
    concepts: int
    correct_rate: float | None
    history: dict[str, int]  # answers per student: shortest, median, longest
    short_students: int
    rare_questions: int
    several_concepts: int  # answers
    no_concept: int
    period: list[str] | None  # the first and last time
    dropped: dict[str, int]
    warnings: list[str]
    refusal: str | None = None  # why nothing may be trained or scored on the log

    def __str__(self) -> str:
        right = "" if self.correct_rate is None else f", {self.correct_rate:.1%} right"
        short = _also(self.short_students, f"with under {MIN_ANSWERS} answers")
        rare = _also(self.rare_questions, f"with under {RARE_QUESTION} answers")
        several = _also(self.several_concepts, "answers have several")
        contents = {
            "Answers": f"{self.answers:,} from {self.rows:,} rows{right}{_also(self.unanswered, 'to come')}",
            "Students": f"{self.students:,}{short}",
            "Histories": "{shortest:,} to {longest:,} answers, median {median:,}".format(**self.history),
            "Questions": self.questions and f"{self.questions:,}{rare}",
            "Concepts": self.concepts and f"{self.concepts:,}{several}{_also(self.no_concept, 'have none')}",
            "Times": self.period and " to ".join(self.period),
        }
        parts = (
            _heading(self.name, self.layout, self.columns, self.choices, self.unused_columns),
            [_line(label, text or "none") for label, text in contents.items()],
            _findings(self.dropped, self.warnings, self.refusal) or ["  No row was dropped, and nothing looks wrong."],
        )
        return "\n\n".join("\n".join(lines) for lines in parts)


def inspect(log: Any) -> Review:
    """Review a log: how it was read, what it holds, what was dropped and what looks wrong.

    Args:
        log: A `Log`, or anything that `read_log` reads.

    Returns:
        The review, to print. A log that is refused for training has the reason in `refusal`.

    Raises:
        InputError: If the log cannot be read.

    Example:
        >>> import pandas as pd
        >>> inspect(pd.DataFrame({"student": "a", "question": ["q1", "q2"], "correct": [1, 0]})).answers
        2
    """
    log = read_log(log)
    lengths = np.diff(log.offsets)
    outcomes = log.correct[log.answered]
    answered_by_student = np.add.reduceat(log.answered, log.offsets[:-1], dtype=np.int64)
    set_sizes = (log.concept_sets != NONE).sum(axis=1, dtype=np.int8)[log.concept_set]
    warnings = list(log.source.warnings)
    if len(outcomes) and outcomes.min() == outcomes.max():
        warnings.append(f"Every answer is {'right' if outcomes[0] else 'wrong'}, so there is nothing to learn.")
    else:
        warnings += _never_right(log)
    if lengths.max() < MIN_ANSWERS:
        header = log.source.reading.columns["student"]
        warnings.append(f"No student has {MIN_ANSWERS} answers. Is {header!r} the student?")
    return Review(
        name=log.source.name,
        layout=log.source.layout,
        columns=_columns(log),
        unused_columns=list(log.source.unused),
        choices=_choices(log),
        rows=len(log.source.answer_of_row),
        students=len(log.student_ids),
        answers=len(log),
        unanswered=len(log) - len(outcomes),
        questions=len(log.question_ids),
        concepts=len(log.concept_ids),
        correct_rate=float(outcomes.mean()) if len(outcomes) else None,
        history={"shortest": int(lengths.min()), "median": int(np.median(lengths)), "longest": int(lengths.max())},
        short_students=int((answered_by_student < MIN_ANSWERS).sum()),
        rare_questions=int((np.bincount(log.question[log.question != NONE]) < RARE_QUESTION).sum()),
        several_concepts=int((set_sizes > 1).sum()),
        no_concept=int((set_sizes == 0).sum()) if len(log.concept_ids) else 0,
        period=_period(log),
        dropped=dict(log.source.dropped),
        warnings=warnings,
        refusal=log.source.refusal,
    )


def reading_notes(log: Log) -> str:
    """The part of the review that every command prints: how the log was read, and what to beware of."""
    source = log.source
    size = f"{len(log):,} answers by {len(log.student_ids):,} students"
    heading = _heading(source.name, f"{source.layout}: {size}", _columns(log), _choices(log))
    return "\n".join([*heading, *_findings(source.dropped, list(source.warnings), source.refusal)])


def _never_right(log: Log) -> list[str]:
    """A warning that names the concepts with several answers, all of them wrong."""
    right, wrong = (
        sum_by_concept(log.concept_sets, log.concept_set[log.correct == outcome], len(log.concept_ids))
        for outcome in (1, 0)
    )
    never = np.flatnonzero((right == 0) & (wrong >= MIN_ANSWERS))
    names = [repr(id) for id in log.concept_ids[never[np.argsort(-wrong[never], kind="stable")]]]
    if not names:
        return []
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return [f"No answer is right on the concept{'s' * (len(names) > 1)} {', '.join(names[:8])}{more}. Check the key."]


def _columns(log: Log) -> dict[str, str]:
    return {role: header for role, header in log.source.reading.columns.items() if header}


def _choices(log: Log) -> list[str]:
    reading = log.source.reading
    choices = {
        "where {}": " and ".join(f"{name}={'|'.join(each)}" for name, each in reading.where.items()) or None,
        "sheet {!r}": reading.sheet,
        "encoding {}": reading.encoding,
        "times in {}": reading.time_unit,
        "stamped when {}": reading.stamped,
        "durations in {}": reading.duration_unit,
        "dates {}": reading.date_order,
        "time zone {}": reading.time_zone,
        "concepts joined by {!r}": reading.concept_separator,
        "right from a score of {:g}": reading.pass_mark,
        "rows {}": reading.row_order,
        "repeats are {}": reading.repeats,
    }
    return [words.format(value) for words, value in choices.items() if value is not None]


def _period(log: Log) -> list[str] | None:
    if log.time is None or np.isnan(log.time).all():
        return None
    ends = np.nanmin(log.time), np.nanmax(log.time)
    if log.source.reading.dated:
        return [f"{np.datetime64(int(end), 's')}Z" for end in ends]
    return [f"{end:,.0f} s" for end in ends]


def _heading(
    name: str, layout: str, columns: dict[str, str], choices: list[str], unused: Sequence[str] = ()
) -> list[str]:
    lists = {
        "Columns": [role if role == header else f"{role}={header}" for role, header in columns.items()],
        "Unused": [*unused[:8], f"and {len(unused) - 8:,} more"] if len(unused) > 9 else unused,
        "Choices": choices,
    }
    return [f"Read {name} as {layout}", *(_line(label, ", ".join(items)) for label, items in lists.items() if items)]


def _findings(dropped: dict[str, int], warnings: list[str], refusal: str | None) -> list[str]:
    lines = [
        _line("Dropped", f"{count:,} {'row' if count == 1 else 'rows'}: {reason}") for reason, count in dropped.items()
    ]
    lines += [_line("Warning", warning) for warning in warnings]
    return lines + [
        _line("" if number else "Refused", line) for number, line in enumerate((refusal or "").splitlines())
    ]


def _line(label: str, text: str) -> str:
    return f"  {label:<10} {text}"


def _also(count: int, words: str) -> str:
    return f"; {count:,} {words}" if count else ""
