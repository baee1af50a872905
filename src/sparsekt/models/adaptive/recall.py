"""What a student's whole history says about their next question, at a constant cost an answer."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from sparsekt.data.history import History
from sparsekt.kernels.cpu.compiling import cached, compiled
from sparsekt.models.adaptive import columns
from sparsekt.models.adaptive.columns import SAME_CONCEPT, SAME_QUESTION, STUDENT, TIME
from sparsekt.models.adaptive.effects import PRIOR

# A tally of a student's answers: of all, or of those on one concept or question. The last three have three cells.
COUNT, RIGHT, STREAK, LAST_POSITION, LAST_TIME, RESULTS, SURPRISE, WEIGHT = 0, 1, 2, 3, 4, 5, 8, 11
# A running mean of the results, the longest streak of right answers, the length of the last unbroken run, a running
# mean of the questions' effects, and a level in log-odds with how far its variance is below that at the start.
FORM, BEST_STREAK, RUN, EASE, LEVEL, SETTLED, TALLY = range(14, 21)
# A student's own tallies: of all answers, of first meetings with a question, and of the others. Then other facts.
ALL, FIRSTS, REPEATS, FACTS = range(4)
MOOD, CONCEPTS_MET, SITTING, USUAL_TIME, LAST_HASTE = range(5)

_MEMORIES = (1.0, 0.97, 0.8)  # how much of the surprise so far each new answer leaves
_FORM_MEMORY = 0.8
# The variances of an ability, a level in a concept, and a mood; and how much of what is known of each an answer leaves.
_ABILITY, _CONCEPT, _MOOD = 0.5, 0.5, 0.2
_ABILITY_KEPT, _CONCEPT_KEPT, _MOOD_KEPT = 0.999, 0.96, 0.85
SHORT_GAP = 480.0  # seconds


@dataclass
class Tallies:
    """One student's, by key. The questions' last row stays empty, for rows that name none."""

    concepts: np.ndarray = field(default_factory=lambda: np.zeros((1, TALLY)))
    questions: np.ndarray = field(default_factory=lambda: np.zeros((1, TALLY)))
    student: np.ndarray = field(default_factory=lambda: np.zeros((FACTS + 1, TALLY)))


def recall(
    history: History, difficulty: NDArray[np.float32], pause: NDArray[np.float64], tallies: Tallies
) -> NDArray[np.int8]:
    """Each row's features. The first student starts from `tallies`, and the last one leaves theirs there."""
    item, sets = history.question_key, history.concept_keys
    for name, keys in ("questions", item), ("concepts", sets):
        if (needed := keys.max(initial=-1) + 2) > len(table := getattr(tallies, name)):
            setattr(tallies, name, np.pad(table, ((0, needed + needed // 4 - len(table)), (0, 0))))
    time = np.empty(0) if history.time is None else history.time
    features = np.empty((len(history), columns.COLUMNS), np.int8)
    rows = item, history.concept_set, (sets, (sets >= 0).sum(1)), history.correct, time, pause, difficulty
    _recall(history.offsets, *rows, tallies.student, tallies.questions, tallies.concepts, features)
    return features


@cached
def _recall(offsets, item, concept_set, keys, correct, time, pause, difficulty, student, questions, concepts, out):  # type: ignore[no-untyped-def]
    (sets, sizes), row = keys, np.empty(columns.COLUMNS)
    for index in range(len(offsets) - 1):
        if index:
            student[:] = 0
            for at in range(offsets[index - 1], offsets[index]):
                questions[item[at]] = 0
                for concept in sets[concept_set[at]]:
                    concepts[concept] = 0
        for at in range(offsets[index], offsets[index + 1]):
            named, question = sets[concept_set[at], : sizes[concept_set[at]]], questions[item[at]]
            now, gap = (time[at], _coarse(pause[at])) if len(time) else (np.nan, np.nan)
            row[:] = 0
            for column in range(difficulty.shape[1]):
                row[columns.OTHERS + column] = difficulty[at, column]
            _describe(row, student[ALL], question, concepts, named, gap)
            logit = _describe_level(row, student, concepts, named)
            _describe_habits(row, student, question, concepts, named, gap)
            if correct[at] >= 0:
                _follow_level(student, concepts, named, correct[at], logit)
                _take_in(row, student, question, item[at] >= 0, concepts, named, correct[at], now)
            for column in range(columns.COLUMNS):
                out[at, column] = min(max(np.rint(row[column] * columns.SCALE), -127), 127)


@compiled
def _take_in(row, student, question, has_question, concepts, named, right, now):  # type: ignore[no-untyped-def]
    """Count an answer, and describe it for later rows."""
    chance, facts = 1 / (1 + np.exp(-row[columns.CONCEPT] - row[columns.QUESTION])), student[FACTS]
    position, took = student[ALL, COUNT], now - student[ALL, LAST_TIME]
    row[columns.OWN_ANSWER] = 2 * (right - chance)
    facts[SITTING], facts[LAST_HASTE] = facts[SITTING] + 1, 0
    if position and took >= 0:
        row[columns.OWN_TIME] = _log(min(took, SHORT_GAP)) - 1.5
        if took < SHORT_GAP:
            facts[LAST_HASTE] = row[columns.OWN_TIME] - facts[USUAL_TIME]
            facts[USUAL_TIME] += max(0.1, 1 / position) * facts[LAST_HASTE]
        elif took > 4 * SHORT_GAP:
            facts[SITTING] = 1
    repeated = question[COUNT] if has_question else concepts[named[0], COUNT]
    _record(student[ALL], right, chance, position, now)
    _record(student[REPEATS if repeated else FIRSTS], right, chance, position, now)
    if has_question:
        _record(question, right, chance, position, now)
    for concept in named:
        tally = concepts[concept]
        facts[CONCEPTS_MET] += tally[COUNT] == 0
        tally[EASE] = _FORM_MEMORY * tally[EASE] + (1 - _FORM_MEMORY) * row[columns.QUESTION]
        _record(tally, right, chance, position, now)


@compiled
def _describe_level(row: np.ndarray, student: np.ndarray, concepts: np.ndarray, named: np.ndarray) -> float:
    """The student's level: an ability, a mood and a level in each concept. Returns the log-odds that it implies."""
    ability, mood, skill, weakest = student[ALL, LEVEL], student[FACTS, MOOD], 0.0, np.inf
    for concept in named:
        skill += concepts[concept, LEVEL] / len(named)
        weakest = min(weakest, concepts[concept, LEVEL])
    level = ability + mood + skill
    logit = row[columns.CONCEPT] + row[columns.QUESTION] + row[columns.COMBINATION] + level
    several = 2 * (weakest - skill), _log(len(named) - 1.0)
    _add(row, columns.LEVEL, 1, (level, ability, 3 * mood, 2 * skill, *several, row[columns.SLOPE] * level, logit / 2))
    return logit


@compiled
def _follow_level(student: np.ndarray, concepts: np.ndarray, named: np.ndarray, right: int, logit: float) -> None:
    """A Kalman filter's step: each part of the level takes a share of the surprise, in proportion to its variance."""
    chance, whole = 1 / (1 + np.exp(-logit)), student[ALL]
    weight, variance = chance * (1 - chance), _ABILITY - whole[SETTLED] + _MOOD
    for concept in named:
        variance += (_CONCEPT - concepts[concept, SETTLED]) / len(named)
    surprise, gain = (right - chance) / (1 + weight * variance), weight / (1 + weight * variance)
    student[FACTS, MOOD] = _MOOD_KEPT * (student[FACTS, MOOD] + _MOOD * surprise)
    _move(whole, _ABILITY, _ABILITY_KEPT, surprise, gain)
    for concept in named:
        _move(concepts[concept], _CONCEPT, _CONCEPT_KEPT, surprise, gain)


@compiled
def _move(tally: np.ndarray, start: float, kept: float, surprise: float, gain: float) -> None:
    variance = start - tally[SETTLED]
    tally[LEVEL] += variance * surprise
    tally[SETTLED] = kept * (tally[SETTLED] + variance * variance * gain)


@compiled
def _describe_habits(
    row: np.ndarray, student: np.ndarray, question: np.ndarray, concepts: np.ndarray, named: np.ndarray, gap: float
) -> None:
    """How the student fares on first meetings and on repeats, how they have practised, and at what pace."""
    whole, facts, share = student[ALL], student[FACTS], 1 / len(named)
    firsts, repeats = _abilities(student[FIRSTS]), _abilities(student[REPEATS])
    repeated = 2 * student[REPEATS, COUNT] / (whole[COUNT] + 2)
    habits = firsts[0], firsts[2], repeats[1], repeated, _log(whole[STREAK]), whole[FORM], _log(facts[CONCEPTS_MET])
    _add(row, columns.HABITS, 1, habits)
    fewest, latest = np.inf, -np.inf
    for concept in named:
        tally = concepts[concept]
        run = tally[RUN] * (whole[COUNT] - tally[LAST_POSITION] == 1)
        _add(row, columns.PRACTICE, share, (_log(run), _log(tally[BEST_STREAK]), tally[FORM], 2 * tally[EASE]))
        fewest = min(fewest, tally[COUNT])
        if tally[COUNT] and tally[LAST_TIME] > latest:
            latest = tally[LAST_TIME]
    _add(row, columns.PRACTICE + 4, 1, (_log(fewest), _abilities(question)[2]))
    if not np.isnan(gap):
        _add(row, columns.PACE, 1, (facts[USUAL_TIME], facts[LAST_HASTE], _log(facts[SITTING]) * (gap == 0)))
        for column, time in enumerate((question[LAST_TIME] if question[COUNT] else -np.inf, latest)):
            age = whole[LAST_TIME] - time + gap
            if 0 <= age < np.inf:
                row[columns.PACE + 3 + column] = _log(age / 30) / 2


@compiled
def _describe(
    row: np.ndarray, student: np.ndarray, question: np.ndarray, concepts: np.ndarray, named: np.ndarray, gap: float
) -> None:
    position = student[COUNT]
    if question[COUNT]:
        nearness = 1 / np.sqrt(position - question[LAST_POSITION])
        _add(row, SAME_QUESTION, 1, (question[RESULTS], _log(question[COUNT]), _log(question[STREAK]), nearness))
    _add(row, STUDENT, 1, (*_abilities(student), _log(position) - 1.5))

    if not np.isnan(gap):
        _add(row, TIME, 1, (1.0, 1.0 * (gap > 0), _log(gap / SHORT_GAP)))
    share = 1 / len(named)
    for concept in named:
        tally = concepts[concept]
        if tally[COUNT]:
            since = position - tally[LAST_POSITION] - 1
            counts = 1.0, _log(tally[RIGHT]), _log(tally[COUNT] - tally[RIGHT]), _log(tally[STREAK])
            results = tally[RESULTS], tally[RESULTS + 1], tally[RESULTS + 2]
            _add(row, SAME_CONCEPT, share, (*counts, _log(since), 1.0 * (since == 0), *results, *_abilities(tally)))
            age = student[LAST_TIME] - tally[LAST_TIME] + gap
            if age >= 0:
                row[TIME + 3] += share * _log(age / SHORT_GAP)


@compiled
def _record(tally: np.ndarray, right: int, chance: float, position: float, time: float) -> None:
    sign = 2 * right - 1
    tally[COUNT] += 1
    tally[RIGHT] += right
    tally[STREAK] = tally[STREAK] + sign if tally[STREAK] * sign > 0 else sign
    tally[BEST_STREAK] = max(tally[BEST_STREAK], tally[STREAK])
    tally[FORM] = _FORM_MEMORY * tally[FORM] + (1 - _FORM_MEMORY) * sign
    tally[RUN] = tally[RUN] + 1 if position - tally[LAST_POSITION] == 1 else 1
    tally[LAST_POSITION], tally[LAST_TIME] = position, time
    tally[RESULTS], tally[RESULTS + 1], tally[RESULTS + 2] = sign, tally[RESULTS], tally[RESULTS + 1]
    for span, memory in enumerate(_MEMORIES):
        tally[SURPRISE + span] = memory * tally[SURPRISE + span] + right - chance
        tally[WEIGHT + span] = memory * tally[WEIGHT + span] + chance * (1 - chance)


@compiled
def _abilities(tally: np.ndarray) -> tuple[float, float, float]:
    """In log-odds above the average student, over each span of memory."""
    return (
        tally[SURPRISE] / (tally[WEIGHT] + PRIOR),
        tally[SURPRISE + 1] / (tally[WEIGHT + 1] + PRIOR),
        tally[SURPRISE + 2] / (tally[WEIGHT + 2] + PRIOR),
    )


@compiled
def _coarse(gap: float) -> float:
    """Rounded down to a power of two times SHORT_GAP."""
    return 0.0 if gap < SHORT_GAP else SHORT_GAP * 2 ** np.floor(np.log2(gap / SHORT_GAP))


@compiled
def _log(x: float) -> float:
    return np.sign(x) * np.log1p(abs(x)) / 2


@compiled
def _add(row: np.ndarray, first: int, weight: float, values: tuple) -> None:
    for column, value in enumerate(values):
        row[first + column] += weight * value
