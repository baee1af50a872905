"""What to ask a student next: `course` orders the concepts, and here their questions are chosen.

Mastery and the questions' averages draw up a shortlist, so that the model predicts a few dozen questions of any number.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sparsekt.data.history import UNKNOWN, History
from sparsekt.data.schema import STARTED, TIMESTAMP
from sparsekt.inference.model_file import TrainedModel
from sparsekt.inference.scoring import predict
from sparsekt.insights import course
from sparsekt.insights.catalogue import Catalogue
from sparsekt.insights.course import Step
from sparsekt.models.classical.levels import MASTERY, STATUS, UNTRIED, Floats, Levels, follow_each
from sparsekt.reading.tables.column import join_items

SOON = 10  # answers within which a question is not asked again, unless nothing else is on offer
RECALLED = 200  # answers within which a question counts as familiar
_PER_CONCEPT = 3  # picks, before the next concept gets any
_SHORTLIST = 12  # questions of a concept
_BAND = 0.05  # chances this near each other are as good as equal: about a model's calibration error


class Option(NamedTuple):
    """An entry of the shortlist."""

    entry: int
    concept: int  # the key for which it was chosen
    step: int
    rank: int  # of the concept
    since: int  # answers since it was last asked, or RECALLED


class Shortlist(NamedTuple):
    options: list[Option]
    readings: dict[int, Floats]  # of their concepts, by key


@dataclass(frozen=True)
class Policy:
    """A request for recommendations, which may serve many students."""

    model: TrainedModel
    catalogue: Catalogue
    concept_ids: Sequence[str]  # from the key 1 on
    prerequisites: NDArray[np.int64]  # (2, links) keys: concepts, and what each needs
    target: float
    count: int
    unanswered: bool
    at: float

    @property
    def keys(self) -> NDArray[np.int64]:
        """Those to read for `shortlist`."""
        return np.arange(len(self.concept_ids) + 1)

    def shortlist(self, levels: Levels, readings: Floats, asked: NDArray[np.int64]) -> Shortlist:
        """`asked` has each answer's entry, or NONE. The last RECALLED suffice, but for `unanswered`."""
        catalogue = self.catalogue
        since = np.full(len(catalogue.ids) + 1, RECALLED, np.int16)  # NONE selects the last
        barred = np.zeros(len(since), bool)
        if not catalogue.are_concepts:
            recent = asked[-RECALLED:]
            np.minimum.at(since, recent, np.arange(len(recent), dtype=np.int16)[::-1])
            barred[asked] = self.unanswered
        elif self.unanswered:
            barred[catalogue.members] = readings[STATUS, catalogue.member_of] != UNTRIED

        locked = course.locked_concepts(readings, self.prerequisites)
        step, lateness = course.steps(levels, readings, catalogue.concepts, locked, self.at)
        if self._questions_are_concepts:  # there is nothing to stay on, so the target picks among them
            lateness = np.abs(readings[MASTERY, catalogue.concepts] - self.target)
            lateness += 2 * _BAND * (readings[STATUS, catalogue.concepts] != UNTRIED)
        order = np.argsort(step + lateness / 2, kind="stable")
        options = self._gather(order[step[order] != Step.TOO_EARLY], step, readings, since, barred, locked)
        options = options or self._gather(order, step, readings, since, barred, np.zeros_like(locked))
        return Shortlist(options, {each.concept: readings[:, each.concept].copy() for each in options})

    def _gather(
        self,
        order: np.ndarray,
        step: np.ndarray,
        readings: Floats,
        since: np.ndarray,
        barred: NDArray[np.bool_],
        locked: NDArray[np.bool_],
    ) -> list[Option]:
        """The likeliest picks of one concept after another, until there are enough. Those taken become `barred`."""
        catalogue, options, fresh = self.catalogue, [], 0
        enough = self.count + _SHORTLIST * self._questions_are_concepts
        for rank, place in enumerate(order):
            concept, entries = int(catalogue.concepts[place]), catalogue.on(place)
            entries = entries[~barred[entries]]
            if self.prerequisites.size:
                entries = entries[~locked[catalogue.concepts_of(entries)].any(1)]
            if len(entries) > (most := max(_SHORTLIST, self.count)):
                level = readings[MASTERY, concept]
                chance = level / (level + (1 - level) * np.exp(-catalogue.ease[entries]))
                cost = self._miss(entries, chance, since[entries]) + np.maximum(SOON - since[entries], 0)
                entries = entries[np.argpartition(cost, most)[:most]]
            barred[entries] = True
            kind = int(step[place])
            rank = kind if self._questions_are_concepts else rank
            ages = since[entries].tolist()
            options += [
                Option(entry, concept, kind, rank, age) for entry, age in zip(entries.tolist(), ages, strict=True)
            ]
            fresh += min(sum(age >= SOON for age in ages), _PER_CONCEPT)
            if fresh >= enough:
                break
        return options

    def rows(self, shortlists: Sequence[Shortlist]) -> History:
        """Each student's options, as unanswered rows."""
        entries = np.array([option.entry for each in shortlists for option in each.options], np.int64)
        rows = self.catalogue.rows.take(entries, np.array([len(each.options) for each in shortlists], np.int64))
        moment = np.full(len(rows), self.at)
        return self.model.inputs.complete(replace(rows, columns=rows.columns | {TIMESTAMP: moment, STARTED: moment}))

    def picks(self, shortlist: Shortlist, chances: np.ndarray) -> list[tuple[str | None, str, float, str]]:
        """The best options, given the model's chances for them, as rows for `table`."""
        if not shortlist.options:
            return []
        entry, _, _, rank, since = np.array(shortlist.options).T
        band, too_soon = self._miss(entry, chances, since) // _BAND, np.maximum(SOON - since, 0)
        order = np.lexsort((entry, -self.catalogue.answers[entry], -since, band, too_soon, rank))
        turn = np.zeros(len(order), np.int64)
        if not self._questions_are_concepts:
            turn = (np.arange(len(order)) - np.searchsorted(rank[order], rank[order])) // _PER_CONCEPT
        best = order[np.lexsort((turn, too_soon[order]))][: self.count]
        return [self._describe(shortlist, shortlist.options[place], float(chances[place])) for place in best]

    def _miss(self, entries: np.ndarray, chance: np.ndarray, since: np.ndarray) -> Floats:
        """How far from the target the true chance may be expected to lie. A familiar question counts a band further."""
        variance = 0.2 / (self.catalogue.answers[entries] + 10)  # of a share near 0.7; an unmeasured one is ±0.14
        return np.sqrt((chance - self.target) ** 2 + variance) + _BAND * (since < RECALLED)

    def _describe(self, shortlist: Shortlist, option: Option, chance: float) -> tuple[str | None, str, float, str]:
        ids, concept = self.concept_ids, option.concept
        name = "questions without a concept"
        if concept != UNKNOWN:
            name = self.model.concept_names.get(ids[concept - 1], ids[concept - 1])
        reason = course.reason(option.step, name, shortlist.readings[concept])
        if option.since < SOON:
            reason += ". Asked lately, but too little else is on offer"
        concepts = join_items(ids[key - 1] for key in self.catalogue.concepts_of(np.array(option.entry)) if key > 0)
        return self.catalogue.ids[option.entry], concepts, chance, reason

    @property
    def _questions_are_concepts(self) -> bool:
        return not self.model.vocabulary.reads_concepts


def table(picks: Sequence[tuple]) -> pd.DataFrame:
    question, concepts, chance, reason = zip(*picks, strict=True) if picks else ((),) * 4
    question, concepts, reason = (pd.Series(text, dtype="str").array for text in (question, concepts, reason))
    return pd.DataFrame({"question": question, "concepts": concepts, "p_correct": np.array(chance), "reason": reason})


def for_each_student(
    policy: Policy, history: History, time: Floats | None, asked: NDArray[np.int64]
) -> tuple[NDArray[np.int64], pd.DataFrame]:
    """Everybody's picks, with the number of the student of each. Every row of the history is answered."""
    model, averages = policy.model, policy.model.averages
    ease = averages.ease(history.question, history.concept_sets, history.concept_set)
    students = follow_each(averages.dynamics, averages.usual, history, time, ease, policy.keys, policy.at)
    shortlists = [
        policy.shortlist(levels, readings, asked[start:stop])
        for (levels, readings), (start, stop) in zip(students, pairwise(history.offsets), strict=True)
    ]
    rows = policy.rows(shortlists)
    both = history.insert(history.offsets[1:][rows.student], rows)
    chances = np.split(predict(model.predictor, both, ~both.answered), rows.offsets[1:-1])
    picks = [policy.picks(*each) for each in zip(shortlists, chances, strict=True)]
    return np.repeat(np.arange(len(picks)), list(map(len, picks))), table([pick for own in picks for pick in own])
