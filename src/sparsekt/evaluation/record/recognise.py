"""Which answers of a log are in a record, however the export was cut, filtered or corrected."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sparsekt.data.log import NONE, UNANSWERED, Log, RowMask, count_by_student
from sparsekt.errors import InputError
from sparsekt.evaluation.record.chance import Chance, Matcher
from sparsekt.evaluation.record.matching import ABSENT, Side, match_openings, match_order, match_scattered, match_times
from sparsekt.evaluation.record.table import AnswerTable, Indices, digest_ids, spans

_RARE = 0.02  # times that match in fewer decoys than this identify an answer; seconds do, dates do not
_CLOCK_STEPS = 86_400, 3600, 900, 60, 1  # seconds to which exports round their times
_ZONE_STEP, _FARTHEST_ZONE = 900, 14 * 3600  # every time zone is so many quarters of an hour from UTC
_CLOCK_STUDENTS = 300  # in whom another clock is sought
_FEWEST_ROWS = 8  # that show another clock or other tags, so that a few retries do not


class CannotTell(InputError):
    """A log has too little in common with the record to say which of its answers were seen."""


@dataclass(frozen=True)
class _Comparison:
    """The students who are both in a log and in the record."""

    log: Side
    record: Side
    offsets: Indices  # of all the record's students
    pairs: Indices  # (students, 4) as the matchers take them

    @cached_property
    def rows(self) -> Indices:
        return spans(self.pairs[:, 0], self.pairs[:, 1] - self.pairs[:, 0])

    def of(self, students: NDArray[np.bool_] | slice) -> _Comparison:
        return replace(self, pairs=np.ascontiguousarray(self.pairs[students]))

    def is_same(self) -> bool:
        """Whether each student's rows are just their record, as when a model is given the file that it learnt from."""
        start, stop, first, last = self.pairs.T
        if not np.array_equal(stop - start, last - first) or (self.log.asked[self.rows] == ABSENT).any():
            return False
        recorded = spans(first, last - first)
        new, old = (np.take(x, self.rows) for x in self.log), (np.take(x, recorded) for x in self.record)
        return all(np.array_equal(*pair, equal_nan=True) for pair in zip(new, old, strict=True))

    def match(self, matcher: Matcher) -> tuple[Indices, Indices]:
        """Each log row's partner in the record or NONE, and each student's length of overlap."""
        partner = np.full(len(self.log.correct), NONE)
        return partner, matcher(self.log, self.record, self.pairs, partner)

    def chance(self, matcher: Matcher) -> Chance:
        return Chance.measure(matcher, self.log, self.record, self.pairs, self.offsets)

    def believed(self, matcher: Matcher, *, trust_whole: bool = True) -> Indices:
        """The partners, less those of students whose overlap may be chance.

        `trust_whole` spares the test where every student's rows are all recorded, as when a file is given twice,
        or every student's record is all there.
        """
        partner, lengths = self.match(matcher)
        start, stop, first, last = self.pairs.T
        is_whole = np.array_equal(lengths, stop - start) or np.array_equal(lengths, last - first)
        if not lengths.any() or (trust_whole and is_whole):
            return partner
        chance = self.chance(matcher)
        if matcher is not match_times or chance.share >= _RARE:
            partner[self.of(lengths < chance.shortest_believed(lengths)).rows] = NONE
        return partner


def recognise(table: AnswerTable, log: Log) -> RowMask:
    """The answered rows of the log that the table holds. Raises CannotTell where nothing can show it."""
    answered, seen = log.correct != UNANSWERED, np.zeros(len(log), bool)
    counts, entries = count_by_student(log.offsets, answered), table.entries(digest_ids(log.student_ids))
    shared = (entries != NONE) & (counts > 0)
    if not shared.any():
        return seen
    stops, entries = np.cumsum(counts)[shared], entries[shared]
    pairs = np.stack([stops - counts[shared], stops, table.offsets[entries], table.offsets[entries + 1]], 1)
    by_question = len(log.question_ids) > 0 and len(table.question_ids) > 0
    by_concept = len(log.concept_ids) > 0 and len(table.concept_ids) > 0
    asked, old_asked = _shared_codes(log, table, by_question, by_concept)
    time = np.full(answered.sum(), np.nan) if log.time is None else log.time[answered]
    logged = Side(asked[answered], log.correct[answered], time)
    both = _Comparison(logged, Side(old_asked, table.correct, table.time), table.offsets, pairs)
    if (by_question or by_concept) and both.is_same():  # which spares compiling the matchers
        return answered & np.repeat(shared, np.diff(log.offsets))

    timed = _all_timed(both.log.time, pairs[:, :2]) & _all_timed(both.record.time, pairs[:, 2:])
    if timed.any() and _on_another_clock(both.of(timed)):
        timed[:] = False
    found = both.of(timed).believed(match_times) != NONE
    if not timed.all():
        if by_question or by_concept:
            found |= _at_same_moment(both, both.of(~timed).believed(match_order))
            # A filter that kept few rows leaves many students with no overlap at all.
            unplaced = ~timed & (count_by_student(np.append(pairs[:, 0], len(found)), found) == 0)
            if 4 * unplaced.sum() > (~timed).sum():
                found |= _at_same_moment(both, both.of(~timed).believed(match_scattered, trust_whole=False))
        elif (partner := _same_outcomes(both)) is not None:
            found |= _at_same_moment(both, partner)
        else:
            raise CannotTell(
                f"{log.source.name} has students that the model knows, but shares no questions, concepts or times "
                "with what it learnt from, so nothing shows which answers it has seen."
            )
    if by_concept and not by_question:  # the concepts may have been tagged anew
        found |= _same_times(both.of(timed), found)
        if (partner := _same_outcomes(both)) is not None:
            opening = _at_same_moment(both, partner)
            if np.count_nonzero(opening & ~found) > opening.sum() / 10:  # so what the concepts matched was chance
                found[both.of(opening[pairs[:, 0]]).rows] = False
            found |= opening
    seen[answered] = found
    return seen


def _shared_codes(
    log: Log, table: AnswerTable, by_question: bool, by_concept: bool
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """A code for what each row of the log, and of the table, asked. Questions come first, as tags may change."""
    if by_question:  # the last name is that of NONE
        names, old_names = ([*side.question_ids, ""] for side in (log, table))
        rows, old_rows = log.question, table.question
    elif by_concept:
        names, old_names = (
            ["\0".join(sorted(side.concept_ids[concepts[concepts != NONE]])) for concepts in side.concept_sets]
            for side in (log, table)
        )
        rows, old_rows = log.concept_set, table.concept_set
    else:
        return np.zeros(len(log), np.int32), np.zeros(len(table.correct), np.int32)
    code, old_code = np.split(pd.factorize(np.array(names + old_names, object))[0].astype(np.int32), [len(names)])
    code, old_code = (np.where(np.isin(own, other), own, ABSENT) for own, other in ((code, old_code), (old_code, code)))
    return code[rows], old_code[old_rows]


def _all_timed(time: NDArray[np.float64], ranges: Indices) -> NDArray[np.bool_]:
    untimed_before = np.searchsorted(np.flatnonzero(np.isnan(time)), ranges)
    return untimed_before[:, 0] == untimed_before[:, 1]


def _on_another_clock(both: _Comparison) -> bool:
    """Whether over a tenth of the answers that match by order have their times rounded or in another zone."""
    some = both.of(slice(None, None, -(-len(both.pairs) // _CLOCK_STUDENTS)))
    partner = some.believed(match_order, trust_whole=False)
    rows = np.flatnonzero(_at_same_moment(both, partner))
    moved = np.count_nonzero(both.log.time[rows] != both.record.time[partner[rows]])
    return bool(moved >= max(_FEWEST_ROWS, np.count_nonzero(partner != NONE) / 10))


def _at_same_moment(both: _Comparison, partner: Indices) -> RowMask:
    """The rows with a partner, less those whose two times differ by more than rounding and time zones can explain."""
    found = partner != NONE
    if np.isnan(both.log.time).all() or np.isnan(both.record.time).all():
        return found
    time, old_time = both.log.time[found], both.record.time[partner[found]]
    steps = _clock_step(both.log.time), _clock_step(both.record.time)
    rounding = 0.001 if steps[0] == steps[1] else max(steps)
    apart = np.abs(time - old_time)
    zone = np.minimum(np.round(apart / _ZONE_STEP) * _ZONE_STEP, _FARTHEST_ZONE)
    found[found] = ~(np.abs(apart - zone) >= rounding)  # true where a time is missing
    return found


def _clock_step(time: NDArray[np.float64]) -> int:
    """The seconds to which these times were rounded, or 0. A thousand of them are enough to tell."""
    time = time[:: len(time) // 1000 + 1]
    time = time[~np.isnan(time)]
    return next((step for step in _CLOCK_STEPS if not ((time - time[:1]) % step).any()), 0)


def _same_times(both: _Comparison, found: RowMask) -> RowMask:
    """The rows whose time alone is recorded, if such times are no coincidence and concepts missed a tenth of them."""
    log, record = (side._replace(asked=np.zeros_like(side.asked)) for side in (both.log, both.record))
    both = replace(both, log=log, record=record)
    by_time = both.match(match_times)[0] != NONE
    missed = np.count_nonzero(by_time & ~found)
    return by_time & (missed >= max(_FEWEST_ROWS, by_time.sum() / 10) and both.chance(match_times).share < _RARE)


def _same_outcomes(both: _Comparison) -> Indices | None:
    """Partners by position, if 9 students in 10 open with their recorded outcomes, as most strangers do not."""
    partner, lengths = both.match(match_openings)
    if np.mean(lengths > 0) < 0.9 or lengths.sum() < 64:  # fewer outcomes than that agree too easily
        return None
    strangers = both.chance(match_openings).strangers
    return partner if np.count_nonzero(strangers) <= len(strangers) / 2 else None
