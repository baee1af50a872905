"""Elo ratings for students and questions (Pelánek, 2016), with a level for each concept on both sides.

    logit = ability[student] + mean(skill[student, concepts]) + ease[overall] + mean(ease[concepts]) + ease[question]

After an answer, each of these moves by rate / (1 + slowing × its answers so far) × (outcome − probability).
Eases are learnt in training and in updates. A student's ratings always start at 0, and follow their own history.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sparsekt.data.history import UNKNOWN, History
from sparsekt.data.log import RowMask
from sparsekt.data.vocabulary import Sizes
from sparsekt.kernels.cpu.compiling import cached, compiled
from sparsekt.models.classical.tables import TablePredictor
from sparsekt.models.predictor import Probabilities
from sparsekt.models.settings import NonNegative, Positive, PredictorSettings, Space

RATING, ANSWERS = 0, 1  # the columns of a table


@dataclass(frozen=True)
class EloSettings(PredictorSettings):
    # The best on the validation students of eight public logs together.
    ability_rate: Positive = 0.8
    skill_rate: NonNegative = 0.25
    question_rate: NonNegative = 0.5
    concept_rate: NonNegative = 0.2
    slowing: NonNegative = 0.05

    space: ClassVar[Space] = {
        **dict.fromkeys(("ability_rate", "skill_rate", "question_rate", "concept_rate"), (0.05, 1.5)),
        "slowing": (0.005, 0.3),
    }


class Elo(TablePredictor):
    Settings = EloSettings
    thread_safe = True

    def empty_tables(self, sizes: Sizes) -> dict[str, np.ndarray]:
        rows = {"overall": 1, "concepts": sizes.concepts, "questions": max(sizes.questions, 1)}
        return {name: np.zeros((count, 2)) for name, count in rows.items()}

    def learn(self, history: History, rows: RowMask) -> None:
        self._play(history, rows)

    def predict(self, history: History, wanted: RowMask) -> Probabilities:
        return self._play(history, np.zeros(len(history), bool))[wanted]

    def _play(self, history: History, teaches: RowMask) -> Probabilities:
        settings, tables = self.settings, self.tables
        rates = settings.ability_rate, settings.skill_rate, settings.question_rate, settings.concept_rate
        question = history.question * (self.sizes.questions > 0)
        rows = history.offsets, question, history.concept_set, history.concept_sets, history.concept_keys
        eases = tables["overall"], tables["concepts"], tables["questions"]
        counts = (history.concept_sets >= 0).sum(1)
        student = np.zeros((1, 2)), np.zeros((history.concept_keys.max() + 1, 2))
        return _play(*rows, counts, history.correct, teaches, *student, *eases, np.array(rates), settings.slowing)


@cached
def _play(
    offsets: np.ndarray,
    question: np.ndarray,
    concept_set: np.ndarray,
    concept_sets: np.ndarray,
    concept_keys: np.ndarray,
    counts: np.ndarray,  # of the concepts in each set
    correct: np.ndarray,
    teaches: np.ndarray,  # (rows,) whether an answer moves the eases, and not only the student's ratings
    ability: np.ndarray,
    skills: np.ndarray,
    overall: np.ndarray,
    concepts: np.ndarray,
    questions: np.ndarray,
    rates: np.ndarray,
    slowing: float,
) -> np.ndarray:
    """Each row's probability, before its answer has moved anything."""
    ability_rate, skill_rate, question_rate, concept_rate = rates
    probability = np.empty(len(correct))
    for student in range(len(offsets) - 1):
        for row in range(offsets[student], offsets[student + 1]):
            members, count = concept_set[row], counts[concept_set[row]]
            logit = ability[0, RATING] + overall[0, RATING] + questions[question[row], RATING]
            for slot in range(count):
                logit += (
                    skills[concept_keys[members, slot], RATING] + concepts[concept_sets[members, slot], RATING]
                ) / count
            probability[row] = 1 / (1 + np.exp(-logit))
            if correct[row] < 0:
                continue
            surprise = correct[row] - probability[row]
            _move(ability, 0, ability_rate * surprise, slowing)
            for slot in range(count):
                _move(skills, concept_keys[members, slot], skill_rate * surprise, slowing)
            if teaches[row]:
                _move(overall, 0, concept_rate * surprise, slowing)
                if question[row] != UNKNOWN:
                    _move(questions, question[row], question_rate * surprise, slowing)
                rate = concept_rate if len(questions) > 1 else question_rate  # with one kind of id, it is the question
                for slot in range(count):
                    if concept_sets[members, slot] != UNKNOWN:
                        _move(concepts, concept_sets[members, slot], rate * surprise, slowing)
        ability[:] = 0
        for row in range(offsets[student], offsets[student + 1]):
            for slot in range(counts[concept_set[row]]):
                skills[concept_keys[concept_set[row], slot]] = 0
    return probability


@compiled
def _move(table: np.ndarray, row: int, step: float, slowing: float) -> None:
    table[row, RATING] += step / (1 + slowing * table[row, ANSWERS])
    table[row, ANSWERS] += 1
