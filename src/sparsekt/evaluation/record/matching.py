"""Ways to pair a student's answers in a log with recorded ones: by their times, and by their order.

All take `pairs`, (comparisons, 4): the start and stop of some rows of the log, then of some rows of the record.
All write each matched log row's record row into `partner`, and return for each comparison the length of its
overlap: the answers that agree, less a charge for those that do not.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsekt.evaluation.record.table import Indices
from sparsekt.kernels.cpu.compiling import cached, compiled

ABSENT = -1  # in place of a question or concept set that the other side never names

# An alignment's points. Two strangers on the same questions agree on about 7 outcomes in 10, which must not pay,
# whereas an export that lacks half of the rows must.
_AGREES, _REGRADED, _REMOVED, _INSERTED, _INSERTED_ABSENT = 4, -12, -3, -8, -2
_GIVE_UP = 120  # points behind the best alignment so far: a run of 40 removed rows
_SETTLED, _BAND = 64, 256  # after so many rows, only shifts this near to the best are followed, so time is linear
_DEAD = -(1 << 40)
_START, _PAIR, _SKIP_LOGGED, _SKIP_RECORDED = range(4)


class Side(NamedTuple):
    """The answers of the log, or of the record, in terms that the two share."""

    asked: NDArray[np.int32]  # a code for the question, or else the concepts; or ABSENT
    correct: NDArray[np.int8]
    time: NDArray[np.float64]  # NaN where there is none


@cached
def match_times(log: Side, record: Side, pairs: Indices, partner: Indices) -> Indices:
    """Pair the n-th answer to a question at some time with the n-th recorded one.

    The length is -1 where some times match but too few of their outcomes do.
    """
    lengths = np.zeros(len(pairs), np.int64)
    for k, (start, stop, first, last) in enumerate(pairs):
        earliest, latest, row, other = log.time[start:stop].min(), record.time[first:last].max(), start, first
        if earliest > latest:
            continue
        while row < stop and other < last and _key(log, row, 1) == _key(record, other, 1) and log.asked[row] != ABSENT:
            partner[row] = other  # the usual case, which needs no sorting
            row, other = row + 1, other + 1
        free = record.time[other:last] >= earliest
        for graded in 1, 0:  # equal outcomes first, as a window may begin among retries that share a time
            if row == stop or not free.any():
                break
            waiting = sorted([(*_key(record, j, graded), j) for j in other + np.flatnonzero(free)])
            rows = row + np.flatnonzero((partner[row:stop] < 0) & (log.asked[row:stop] != ABSENT))
            place = 0
            for time, answer, i in sorted([(*_key(log, i, graded), i) for i in rows]):
                while place < len(waiting) and waiting[place][:2] < (time, answer):
                    place += 1
                if place < len(waiting) and waiting[place][:2] == (time, answer):
                    partner[i] = waiting[place][2]
                    free[partner[i] - other] = False
                    place += 1
        matched = agreeing = 0
        for i in range(start, stop):
            if partner[i] >= 0:
                matched += 1
                agreeing += 1 if log.correct[i] == record.correct[partner[i]] else _REGRADED // _AGREES
        lengths[k] = agreeing if agreeing > 0 else -min(matched, 1)
    return lengths


@compiled
def _key(side: Side, row: int, graded: int) -> tuple[float, int]:
    return side.time[row], 2 * side.asked[row] + graded * side.correct[row]


@cached
def match_openings(log: Side, record: Side, pairs: Indices, partner: Indices) -> Indices:
    """Pair the answers from the first on, if their outcomes agree until one side ends."""
    lengths = np.zeros(len(pairs), np.int64)
    for k, (start, stop, first, last) in enumerate(pairs):
        size = min(stop - start, last - first)
        if np.array_equal(log.correct[start : start + size], record.correct[first : first + size]):
            lengths[k] = size
            for row in range(size):
                partner[start + row] = first + row
    return lengths


@cached
def match_order(log: Side, record: Side, pairs: Indices, partner: Indices) -> Indices:
    """Pair answers by the best overlap, which runs from the start of either side to the end of either."""
    lengths = np.zeros(len(pairs), np.int64)
    for k, (start, stop, first, last) in enumerate(pairs):
        kept = first + np.flatnonzero(record.asked[first:last] != ABSENT)  # the export may be of some concepts only
        asked, correct = log.asked[start:stop], log.correct[start:stop]
        size = min(len(asked), len(kept))
        same = 0
        while same < size and asked[same] == record.asked[kept[same]] and correct[same] == record.correct[kept[same]]:
            same += 1
        if same == size:
            lengths[k] = size
            for row in range(size):
                partner[start + row] = kept[row]
        else:
            points = _align(asked, correct, record.asked[kept], record.correct[kept], kept, partner[start:stop])
            lengths[k] = -(-points // _AGREES)
    return lengths


@cached
def match_scattered(log: Side, record: Side, pairs: Indices, partner: Indices) -> Indices:
    """Pair the first answers with recorded ones in the same order, however many rows a filter took from between."""
    lengths = np.zeros(len(pairs), np.int64)
    for k, (start, stop, first, last) in enumerate(pairs):
        for other in range(first, last):
            row = start + lengths[k]
            if (
                row < stop
                and log.asked[row] == record.asked[other] != ABSENT
                and log.correct[row] == record.correct[other]
            ):
                partner[row] = other
                lengths[k] += 1
    return lengths


@compiled
def _align(
    asked: np.ndarray,
    correct: np.ndarray,
    old_asked: np.ndarray,
    old_correct: np.ndarray,
    old_rows: Indices,
    partner: Indices,
) -> int:
    """Overlap alignment by dynamic programming, pruned as in BLAST's X-drop. Returns its points, at least 0.

    Cell (i, j) is the best alignment of the first i logged answers with the first j recorded ones. Row i is
    computed only from `low` to where its cells fall too far behind, and its moves lie at `moves[origin[i] + j]`.
    """
    n, m = len(asked), len(old_asked)
    points, origin = np.zeros(m + 1, np.int64), np.zeros(n + 1, np.int64)
    moves, used = np.empty(16 * (n + m), np.uint8), 0
    low, high, lead = 0, m, 0
    best, end_i, end_j = 0, 0, 0
    for i in range(1, n + 1):
        if used + m + 1 > len(moves):
            moves = np.concatenate((moves, np.empty_like(moves)))
        origin[i] = used - low
        inserted = _INSERTED_ABSENT if asked[i - 1] == ABSENT else _INSERTED
        floor, diagonal, left = lead - _GIVE_UP, _DEAD, _DEAD
        lead, leader, j = _DEAD, low, low
        while j <= m and (j <= high + 1 or left > floor):
            above = points[j] if j <= high else _DEAD
            here, move = (0, _START) if j == 0 else (above + inserted, _SKIP_LOGGED)
            if left + _REMOVED > here:
                here, move = left + _REMOVED, _SKIP_RECORDED
            if j > 0 and asked[i - 1] == old_asked[j - 1]:
                paired = diagonal + (_AGREES if correct[i - 1] == old_correct[j - 1] else _REGRADED)
                if paired >= here - 1:  # a regraded answer is likelier than one removed and one inserted
                    here, move = max(here, paired), _PAIR
            points[j], moves[used], diagonal, left = here, move, above, here
            if here > lead:
                lead, leader = here, j
            if here > best and (i == n or j == m):
                best, end_i, end_j = here, i, j
            used, j = used + 1, j + 1
        high = j - 1
        if i > _SETTLED:
            low, high = max(low, leader - _BAND), min(high, leader + _BAND)
        while points[low] <= lead - _GIVE_UP:
            low += 1
        while points[high] <= lead - _GIVE_UP:
            high -= 1
    while end_i > 0 and end_j > 0:
        move = moves[origin[end_i] + end_j]
        if move == _PAIR:
            partner[end_i - 1] = old_rows[end_j - 1]
        end_i, end_j = end_i - (move != _SKIP_RECORDED), end_j - (move != _SKIP_LOGGED)
    return best
