"""Simulated students, whose true knowledge is known.

The logit of a right answer is the student's level in the question's concepts less its difficulty. A level is

    ability + own[concept] + PREREQUISITE_WEIGHT * own[its prerequisite]

where `own` is a talent for the concept plus what practice has added and time has not yet taken away.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sparsekt.errors import InputError

# Each topic, in teaching order, with the one that it builds on.
TOPICS = {
    "place value": None,
    "multiplication": None,
    "angles": None,
    "negative numbers": None,
    "decimals": "place value",
    "division": "multiplication",
    "triangles": "angles",
    "expressions": "negative numbers",
    "percentages": "decimals",
    "fractions": "division",
    "area": "triangles",
    "linear equations": "expressions",
    "compound interest": "percentages",
    "ratio": "fractions",
    "volume": "area",
    "straight-line graphs": "linear equations",
    "rounding": "decimals",
    "probability": "fractions",
    "Pythagoras": "triangles",
    "inequalities": "linear equations",
    "standard form": "rounding",
    "proportion": "ratio",
    "trigonometry": "Pythagoras",
    "simultaneous equations": "straight-line graphs",
}
DAY = 86_400.0
TERM_START = np.datetime64("2025-09-01T08:00:00")
PREREQUISITE_WEIGHT = 0.8
MOST_LEARNED = 2.0  # logits that practice can add
MEMORY_DAYS = 40.0  # practice fades by a factor of e in this time
SITTING_ANSWERS, RUN_ANSWERS = 12, 3  # mean answers in a sitting, and in a run on one concept
REVIEW_SHARE = 0.4

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Simulation:
    """A simulated log, and the truth behind it."""

    answers: pd.DataFrame  # student, question, concepts, correct, timestamp; by student, then time
    p_correct: Floats  # (answers,) the true chance of each row of `answers`
    prerequisites: pd.DataFrame  # prerequisite, concept
    _students: _Students = field(repr=False)

    @cached_property
    def mastery(self) -> pd.DataFrame:
        """Each student's true chance on a typical question of each concept, just after their last answer."""
        return self._students.mastery()


def simulate(
    students: int = 300,
    answers: int = 24_000,
    questions: int = 240,
    concepts: int = 12,
    *,
    multi_concept_share: float = 0.15,
    seed: int = 0,
) -> Simulation:
    """Simulate a class. `answers` counts the whole log; some students give many more than others."""
    if not (0 < students <= answers and 0 < concepts <= questions):
        raise InputError(
            "A simulation needs an answer for each student and a question for each concept, but got "
            f"{students=}, {answers=} (in all), {questions=}, {concepts=}."
        )
    rng = np.random.default_rng(seed)
    names, prerequisite = _curriculum(concepts)
    first = np.arange(questions) % concepts
    has_second = (first > 0) & (rng.random(questions) < multi_concept_share)
    second = np.where(has_second, rng.integers(0, np.maximum(first, 1)), first)
    difficulty = rng.normal(0, 0.8, questions)

    lengths = _history_lengths(rng, students, answers)
    student = np.repeat(np.arange(students), lengths)
    starts = np.cumsum(lengths) - lengths
    time = _answer_times(rng, starts, student)
    topic = _topics(rng, (np.arange(answers) - starts[student]) / lengths[student], starts, concepts)
    question = topic + concepts * rng.integers(0, np.bincount(first)[topic])

    group = _Students(rng, students, names, prerequisite)
    p_correct = np.empty(answers)
    for step in range(lengths.max()):
        who = np.flatnonzero(lengths > step)
        row = starts[who] + step
        asked = question[row]
        tested = np.stack([first[asked], second[asked]])  # (2, students); the same twice for one concept
        group.now[who] = time[row]
        p_correct[row] = _sigmoid(group.level(who, tested).mean(axis=0) - difficulty[asked])
        group.practise(who, tested)

    labels = [names[a] if a == b else f"{names[a]};{names[b]}" for a, b in zip(first, second, strict=True)]
    frame = pd.DataFrame(
        {
            "student": _texts(group.ids, student),
            "question": _texts([f"q{number + 1}" for number in range(questions)], question),
            "concepts": _texts(labels, question),
            "correct": (rng.random(answers) < p_correct).astype(np.int8),
            "timestamp": TERM_START + time.astype("timedelta64[s]"),
        }
    )
    pairs = [(names[before], names[concept]) for concept, before in enumerate(prerequisite) if before >= 0]
    return Simulation(frame, p_correct, pd.DataFrame(pairs, columns=["prerequisite", "concept"]), group)


class _Students:
    """What every student knows. Arrays have one more column, of zeros, for the prerequisite -1."""

    def __init__(self, rng: np.random.Generator, count: int, names: list[str], prerequisite: Integers):
        self.ids = [f"s{number + 1}" for number in range(count)]
        self.names, self.prerequisite = names, prerequisite
        self.ability = rng.normal(-0.2, 0.6, count)
        self.pace = rng.uniform(0.08, 0.25, count)  # the share of what is left that one answer teaches
        self.talent = rng.standard_normal((count, len(names) + 1), dtype=np.float32)
        self.talent[:, -1] = 0
        self.learned = np.zeros_like(self.talent)
        self.practised_at = np.zeros_like(self.talent)
        self.now = np.zeros(count)

    def remembered(self, who: Integers, concept: Integers) -> NDArray[np.floating]:
        days = (self.now[who] - self.practised_at[who, concept]) / DAY
        return self.learned[who, concept] * np.exp(-days / MEMORY_DAYS)

    def level(self, who: Integers, concept: Integers) -> Floats:
        own, below = (self.talent[who, c] + self.remembered(who, c) for c in (concept, self.prerequisite[concept]))
        return self.ability[who] + own + PREREQUISITE_WEIGHT * below

    def practise(self, who: Integers, concept: Integers) -> None:
        kept = self.remembered(who, concept)
        self.learned[who, concept] = kept + self.pace[who] * (MOST_LEARNED - kept)
        self.practised_at[who, concept] = self.now[who]

    def mastery(self) -> pd.DataFrame:
        who, concept = np.divmod(np.arange(len(self.ids) * len(self.names)), len(self.names))
        return pd.DataFrame(
            {
                "student": _texts(self.ids, who),
                "concept": _texts(self.names, concept),
                "mastery": _sigmoid(self.level(who, concept)),
            }
        )


def _curriculum(concepts: int) -> tuple[list[str], Integers]:
    """Names and prerequisites (-1 for none). A long curriculum goes round the topics again: "angles 2"."""
    topics = list(TOPICS)
    names, prerequisite = [], []
    for concept in range(concepts):
        lap, place = divmod(concept, len(topics))
        before = TOPICS[topics[place]]
        names.append(f"{topics[place]} {lap + 1}" if lap else topics[place])
        prerequisite.append(lap * len(topics) + topics.index(before) if before else -1)
    return names, np.array(prerequisite)


def _history_lengths(rng: np.random.Generator, students: int, answers: int) -> Integers:
    diligence = rng.gamma(4.0, size=students)
    least = min(3, answers // students)
    return least + rng.multinomial(answers - least * students, diligence / diligence.sum())


def _answer_times(rng: np.random.Generator, starts: Integers, student: Integers) -> Floats:
    """Whole seconds since the start of term: under a minute or so between answers, days between sittings."""
    new_sitting = rng.random(len(student)) < 1 / SITTING_ANSWERS
    new_sitting[starts] = True
    gaps = np.ceil(5 + rng.exponential(np.where(new_sitting, 5 * DAY, 35.0)))
    clock = np.cumsum(gaps)
    return clock - (clock - gaps)[starts][student]


def _topics(rng: np.random.Generator, progress: Floats, starts: Integers, concepts: int) -> Integers:
    """Short runs on one concept: the one that the student has reached, or a review of an earlier one."""
    new_run = rng.random(len(progress)) < 1 / RUN_ANSWERS
    new_run[starts] = True
    reached = progress[new_run] + rng.normal(0, 0.08, new_run.sum())
    reached *= np.where(rng.random(len(reached)) < REVIEW_SHARE, rng.random(len(reached)), 1)
    topic = np.clip((reached * concepts * 1.1).astype(np.int64), 0, concepts - 1)
    return topic[np.cumsum(new_run) - 1]


def _texts(texts: list[str], index: Integers) -> pd.Series:
    return pd.Series(pd.Series(texts).array.take(index))


def _sigmoid(logit: Floats) -> Floats:
    return 1 / (1 + np.exp(-logit))
