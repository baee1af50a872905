"""A Bayesian filter for each student's level on each concept, in log-odds. Mastery is read from it.

    level = the concept's usual level + ability + form + skill in the concept + momentum from its last answer
    P(right) = sigmoid(mean level on the question's concepts + the question's ease)

Ability lasts, form is how the last few answers went, and a skill grows with practice and fades with time. Each is a
Gaussian that an answer moves by moment matching. Skills drift, so a recent answer weighs more than an old one. No gain
depends on the outcome or is negative, so a right answer always leaves a level higher than a wrong one would.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsekt.data.history import History
from sparsekt.kernels.cpu.compiling import cached, compiled

Floats = NDArray[np.float64]


class Dynamics(NamedTuple):
    """How students differ and change on a platform. The defaults lie amid the fits to seven public logs."""

    offset: float = -0.2  # usual level = offset + concept_scale × the log-odds of the concept's right answers
    concept_scale: float = 1.25
    question_scale: float = 0.5  # of the log-odds by which a question is easier than its concepts
    question_variance: float = 0.5  # of the ease that the averages do not show
    ability_variance: float = 0.45  # between students
    ability_drift: float = 0.002  # variance added by each answer
    form_variance: float = 0.2
    form_renewal: float = 0.1  # the rate at which each answer replaces form
    skill_variance: float = 0.35  # between a student's concepts, before practice
    skill_drift: float = 0.025  # variance added by each answer on the concept
    learning: float = 0.15  # log-odds gained from the first answer on a concept
    slowing: float = 0.4  # the gain is learning / (1 + slowing × earlier answers)
    forgetting: float = 0.25  # a skill keeps (1 + days) ** -forgetting, beside the fading of _SKILL_DAYS
    momentum: float = 0.2  # times the surprise of the last answer on a concept, while that is fresh
    volatility: float = 0.05  # times its square: variance added to the skill, as a surprise suggests a change


# A student's state. BREADTH counts the concepts that they have tried, and COUNT their answers.
ABILITY, ABILITY_VARIANCE, FORM, FORM_VARIANCE, CLOCK, BREADTH, COUNT = range(7)
# Their state on a concept. Given the ability, level = usual + form + SKILL + (1 − EXPLAINED) × ability: the better a
# concept has been measured, the less the ability still says about it. All zeros stand for an untried concept.
# A streak counts equal outcomes in a row. A run is a stretch of answers on the concept, hardly broken by others.
SKILL, EXPLAINED, EXTRA_VARIANCE, SURPRISE, STREAK, ANSWERS, RIGHT = range(7)
LAST_TIME, LAST_COUNT, LAST_MASTERY, RUN, RUN_WRONG = range(7, 12)
# What is usual on a concept: the log-odds of a right answer, their variance, and a line that corrects those of mastery
ODDS, DOUBT, SHIFT, STRETCH = range(4)
# A reading of that state, and the values of its STATUS
MASTERY, LOW, HIGH, STATUS, TRIED = range(5)
UNTRIED, LEARNING, MASTERED, DUE = range(4)

MASTERED_FROM = 0.8  # the usual criterion of mastery learning
_LEAST_RIGHT = 3  # answers on the concept, so that neither its ease nor other work can make it mastered
CALIBRATED_FOR = 10  # answers after which the correction is halved, as the student's own record takes over
DAY = 86_400.0
NEW_SESSION = DAY / 2  # a pause this long
# Whatever the fit says, evidence fades by a factor of e in so many days. Few logs have gaps long enough to tell.
_SKILL_DAYS, _ABILITY_DAYS = 365.0, 730.0
_INTERVAL = 1.645  # standard deviations to each side, for 90%
# After a long streak real students are more extreme than a steady drift allows, so each further answer adds variance.
_LONG_STREAK, _STREAK_DRIFT = 5, 0.1
# An untried concept gets none of the form, and half of the ability once so many others have been tried. Success on one
# concept does raise the chance on the next, but a teacher would not take it for mastery of that.
_HALF_BREADTH = 2
_RUN_GAP = 3  # answers on other concepts that end a run


@dataclass
class Levels:
    """One student's state, which takes in each answer once."""

    student: Floats = field(default_factory=lambda: np.zeros(COUNT + 1))
    concepts: Floats = field(default_factory=lambda: np.zeros((0, RUN_WRONG + 1)))  # by key

    @property
    def count(self) -> int:
        return int(self.student[COUNT])


class Readings(NamedTuple):
    """Each is (MASTERY to TRIED, readings)."""

    final: Floats  # for each student, each concept asked for
    after: Floats  # for each answer, each of its concepts, just after it
    before: Floats  # only MASTERY and TRIED: the same, just before it


def follow(
    dynamics: Dynamics,
    usual: Floats,
    history: History,
    time: Floats | None,
    ease: Floats,
    concepts: np.ndarray,
    at: float = np.nan,
    *,
    trace: bool = False,
    levels: Levels | None = None,
) -> Readings:
    """Take in each student's answers.

    Args:
        dynamics: The platform's.
        usual: (keys, ODDS to STRETCH) what is usual on each concept. Row 0 serves for every key beyond the end.
        history: Every row is answered.
        time: Each row's, in seconds. NaN stands for that of the row before.
        ease: The log-odds by which each row's question is easier than its concepts.
        concepts: The keys to read after each student's last answer.
        at: The moment at which to read them; NaN for that of the last answer.
        trace: Whether to read around each answer too.
        levels: For one student, the state to carry on from. It is changed.
    """
    levels, (offsets, sizes, *plain) = levels or Levels(), _plain_arrays(usual, history, time, ease, concepts)
    if (lacking := _keys_in(history, concepts) - len(levels.concepts)) > 0:
        levels.concepts = np.pad(levels.concepts, ((0, lacking), (0, 0)))
    pairs = sizes[history.concept_set].sum() if trace else 0
    students = len(offsets) - 1
    readings = Readings(*(np.empty((TRIED + 1, size)) for size in (students * len(concepts), pairs, pairs)))
    _follow(offsets, sizes, *plain, dynamics, float(at), levels.student, levels.concepts, *readings)
    return readings


def follow_each(
    dynamics: Dynamics,
    usual: Floats,
    history: History,
    time: Floats | None,
    ease: Floats,
    concepts: np.ndarray,
    at: float,
) -> Iterator[tuple[Levels, Floats]]:
    """As `follow`, but one student at a time: the state that each ends in, and their final readings."""
    (offsets, *plain), keys = _plain_arrays(usual, history, time, ease, concepts), _keys_in(history, concepts)
    untraced = np.empty((TRIED + 1, 0))
    for student in range(len(offsets) - 1):
        levels, final = Levels(concepts=np.zeros((keys, RUN_WRONG + 1))), np.empty((TRIED + 1, len(concepts)))
        own = offsets[student : student + 2]
        _follow(own, *plain, dynamics, float(at), levels.student, levels.concepts, final, untraced, untraced)
        yield levels, final


def _keys_in(history: History, concepts: np.ndarray) -> int:
    return int(max(history.concept_keys.max(initial=0), concepts.max(initial=0))) + 1


def _plain_arrays(
    usual: Floats, history: History, time: Floats | None, ease: Floats, concepts: np.ndarray
) -> list[np.ndarray]:
    """The first arguments of `_follow`. They always have the same types, so that it compiles once."""
    arrays = {
        np.int64: (history.offsets, (history.concept_keys >= 0).sum(1), concepts),
        np.int32: (history.concept_set, history.concept_keys),
        np.int8: (history.correct,),
        np.float64: (np.full(len(history), np.nan) if time is None else time, ease, usual),
    }
    return [np.require(array, kind, ["C", "W"]) for kind, some in arrays.items() for array in some]


@cached
def _follow(
    offsets: np.ndarray,
    sizes: np.ndarray,
    wanted: np.ndarray,
    concept_set: np.ndarray,
    keys: np.ndarray,
    correct: np.ndarray,
    time: np.ndarray,
    ease: np.ndarray,
    usual: np.ndarray,
    dynamics: Dynamics,
    at: float,
    student: np.ndarray,
    concepts: np.ndarray,
    final: np.ndarray,
    after: np.ndarray,
    before: np.ndarray,
) -> None:
    pair, trace = 0, after.shape[1] > 0
    for number in range(len(offsets) - 1):
        if number:
            student[COUNT] = student[BREADTH] = 0
            for row in range(offsets[number - 1], offsets[number]):
                for slot in range(sizes[concept_set[row]]):
                    for column in range(RUN_WRONG + 1):
                        concepts[keys[concept_set[row], slot], column] = 0
        if student[COUNT] == 0:
            student[ABILITY], student[ABILITY_VARIANCE] = 0, dynamics.ability_variance
            student[FORM], student[FORM_VARIANCE], student[CLOCK] = 0, dynamics.form_variance, np.nan

        for row in range(offsets[number], offsets[number + 1]):
            members, size = concept_set[row], sizes[concept_set[row]]
            ability, ability_variance, form, form_variance, clock = _student_at(student, dynamics, time[row])

            # The answer's log-odds: their mean, their slope in the ability, and the rest of their variance.
            mean, slope = form + dynamics.question_scale * ease[row], 0.0
            variance = form_variance + dynamics.question_variance
            for slot in range(size):
                key = keys[members, slot]
                skill, explained, extra, momentum = _skill_at(concepts, key, dynamics, clock)
                start, start_variance = _start(usual, key, dynamics)
                level = start + skill + (1 - explained) * ability + momentum
                extra += dynamics.volatility * concepts[key, SURPRISE] ** 2
                extra += _STREAK_DRIFT * (concepts[key, STREAK] >= _LONG_STREAK)
                concepts[key, SKILL], concepts[key, EXPLAINED], concepts[key, EXTRA_VARIANCE] = skill, explained, extra
                own = start_variance + extra
                mean, slope, variance = mean + level / size, slope + (1 - explained) / size, variance + own / size**2
                if trace:
                    spread = own + (1 - explained) ** 2 * ability_variance + form_variance
                    before[TRIED, pair + slot] = concepts[key, ANSWERS]
                    before[MASTERY, pair + slot] = _mastery(level + form, spread, concepts, key, usual, dynamics)

            shared = slope * ability_variance  # the covariance of the ability with the log-odds
            flatness = 1 + np.pi / 8 * (variance + slope * shared)
            chance = 1 / (1 + np.exp(-mean / np.sqrt(flatness)))
            step, information = (correct[row] - chance) / np.sqrt(flatness), chance * (1 - chance) / flatness
            given_ability = information / (1 - information * slope * shared)

            ability += shared * step
            ability_variance += dynamics.ability_drift - shared**2 * information
            kept = np.exp(-dynamics.form_renewal)
            form = kept * (form + form_variance * step)
            form_variance -= form_variance**2 * information
            form_variance = dynamics.form_variance + kept**2 * (form_variance - dynamics.form_variance)
            student[ABILITY], student[ABILITY_VARIANCE] = ability, ability_variance
            student[FORM], student[FORM_VARIANCE], student[CLOCK] = form, form_variance, clock
            student[COUNT] += 1

            for slot in range(size):
                key = keys[members, slot]
                own = (_start(usual, key, dynamics)[1] + concepts[key, EXTRA_VARIANCE]) / np.sqrt(size)
                explained = min(concepts[key, EXPLAINED] + own * given_ability * slope, 1.0)
                gain = dynamics.learning / (1 + dynamics.slowing * concepts[key, ANSWERS])
                concepts[key, SKILL] += own * step + (explained - concepts[key, EXPLAINED]) * ability + gain
                concepts[key, EXPLAINED] = explained
                concepts[key, EXTRA_VARIANCE] += dynamics.skill_drift - own**2 / size * given_ability
                if student[COUNT] - concepts[key, LAST_COUNT] > _RUN_GAP:
                    concepts[key, RUN] = concepts[key, RUN_WRONG] = 0
                concepts[key, RUN] += 1
                concepts[key, RUN_WRONG] += 1 - correct[row]
                student[BREADTH] += concepts[key, ANSWERS] == 0
                concepts[key, ANSWERS] += 1
                same = (concepts[key, SURPRISE] > 0) == (correct[row] == 1)
                concepts[key, STREAK] = same * concepts[key, STREAK] + 1
                concepts[key, SURPRISE] = correct[row] - chance
                concepts[key, RIGHT] += correct[row]
                concepts[key, LAST_TIME], concepts[key, LAST_COUNT] = clock, student[COUNT]
                now = ability, ability_variance, form, form_variance, clock
                level, spread = _level(concepts, key, usual, dynamics, now)
                concepts[key, LAST_MASTERY] = _mastery(level, spread, concepts, key, usual, dynamics)
                if trace:
                    _read(after, pair + slot, concepts, key, usual, dynamics, now)
            pair += size

        now = _student_at(student, dynamics, at)
        carried = student[BREADTH] / (student[BREADTH] + _HALF_BREADTH)
        afar = carried * now[ABILITY], now[ABILITY_VARIANCE], 0.0, now[FORM_VARIANCE], now[CLOCK]
        for place, key in enumerate(wanted):
            seen_from = now if concepts[key, ANSWERS] else afar
            _read(final, number * len(wanted) + place, concepts, key, usual, dynamics, seen_from)


@compiled
def _student_at(student: np.ndarray, dynamics: Dynamics, time: float) -> tuple[float, float, float, float, float]:
    """The first five entries of the state, faded to that time. Form is gone within days."""
    days = (time - student[CLOCK]) / DAY
    days = days if days > 0 else 0.0  # also for NaN
    lasting, passing = np.exp(-days / _ABILITY_DAYS), np.exp(-days)
    return (
        lasting * student[ABILITY],
        dynamics.ability_variance + lasting**2 * (student[ABILITY_VARIANCE] - dynamics.ability_variance),
        passing * student[FORM],
        dynamics.form_variance + passing**2 * (student[FORM_VARIANCE] - dynamics.form_variance),
        time if days > 0 or np.isnan(student[CLOCK]) else student[CLOCK],
    )


@compiled
def _skill_at(concepts: np.ndarray, key: int, dynamics: Dynamics, time: float) -> tuple[float, float, float, float]:
    """The first three entries of a concept's state, and its momentum, faded to that time."""
    days = (time - concepts[key, LAST_TIME]) / DAY
    kept = 1.0
    if days > 0 and concepts[key, ANSWERS]:
        kept = np.exp(-dynamics.forgetting * np.log1p(days) - days / _SKILL_DAYS)
    skill, explained, extra = concepts[key, SKILL], concepts[key, EXPLAINED], concepts[key, EXTRA_VARIANCE]
    return kept * skill, kept * explained, kept**2 * extra, kept * dynamics.momentum * concepts[key, SURPRISE]


@compiled
def _level(concepts: np.ndarray, key: int, usual: np.ndarray, dynamics: Dynamics, now: tuple) -> tuple[float, float]:
    """Its mean and variance. `now` is from `_student_at`."""
    ability, ability_variance, form, form_variance, clock = now
    skill, explained, extra, momentum = _skill_at(concepts, key, dynamics, clock)
    start, start_variance = _start(usual, key, dynamics)
    mean = start + form + skill + (1 - explained) * ability + momentum
    return mean, start_variance + extra + (1 - explained) ** 2 * ability_variance + form_variance


@compiled
def _read(
    into: np.ndarray, place: int, concepts: np.ndarray, key: int, usual: np.ndarray, dynamics: Dynamics, now: tuple
) -> None:
    mean, variance = _level(concepts, key, usual, dynamics, now)
    mastery, reach = _mastery(mean, variance, concepts, key, usual, dynamics), _INTERVAL * np.sqrt(variance)
    into[MASTERY, place] = mastery
    into[LOW, place] = min(_calibrated(mean - reach, concepts, key, usual), mastery)
    into[HIGH, place] = max(_calibrated(mean + reach, concepts, key, usual), mastery)
    status = LEARNING if concepts[key, ANSWERS] else UNTRIED
    if concepts[key, LAST_MASTERY] >= MASTERED_FROM and concepts[key, RIGHT] >= _LEAST_RIGHT:
        if mastery >= MASTERED_FROM:
            status = MASTERED
        elif now[CLOCK] - concepts[key, LAST_TIME] >= NEW_SESSION:
            status = DUE
    into[STATUS, place], into[TRIED, place] = status, concepts[key, ANSWERS]


@compiled
def _start(usual: np.ndarray, key: int, dynamics: Dynamics) -> tuple[float, float]:
    """The mean and variance of an average student's level before practice."""
    row = key * (key < len(usual))
    return dynamics.offset + dynamics.concept_scale * usual[row, ODDS], dynamics.skill_variance + usual[row, DOUBT]


@compiled
def _mastery(
    mean: float, variance: float, concepts: np.ndarray, key: int, usual: np.ndarray, dynamics: Dynamics
) -> float:
    """The mean chance over a Gaussian level and the concept's questions, by MacKay's approximation."""
    return _calibrated(mean / np.sqrt(1 + np.pi / 8 * (variance + dynamics.question_variance)), concepts, key, usual)


@compiled
def _calibrated(odds: float, concepts: np.ndarray, key: int, usual: np.ndarray) -> float:
    """The chance for these log-odds, after the concept's correction."""
    row, say = key * (key < len(usual)), 1 / (1 + (concepts[key, ANSWERS] / CALIBRATED_FOR) ** 2)
    return 1 / (1 + np.exp(-odds - say * (usual[row, SHIFT] + usual[row, STRETCH] * odds)))
