"""How hard each question is, from other students' answers."""

from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sparsekt.data.history import UNKNOWN, History
from sparsekt.data.log import RowMask, sum_by_concept
from sparsekt.data.vocabulary import Sizes
from sparsekt.models.adaptive import bank, columns, lookup
from sparsekt.models.adaptive.effects import EFFECT, PRIOR, WEIGHT, Effects, Floats, absorb
from sparsekt.models.adaptive.lookup import COMBINATION_PAIRS, COMBINATIONS, CONTEXTS, MOST_PAIRS

_CONTEXT_PRIOR, _SLOPE_PRIOR, _AUDIENCE_PRIOR = 4.0, 8.0, 2.0
_CONCEPTS, _QUESTIONS = 0, 1  # in `priors`

Tables = dict[str, np.ndarray]


class Difficulty(nn.Module):
    """A Rasch model, so that a question is not called hard because weak students got it.

    On top come effects of the context: of the result just before, of that together with its question or its concepts,
    and of a combination of concepts. An *item* is a question or, in a log with one kind of id, that id.
    Every table of `effects` keeps its keys when the model grows.

    Args:
        sizes: The model's.
        basic: Fit only what model format 1 had, in the way that it did.
    """

    concept: Tensor
    question: Tensor

    def __init__(self, sizes: Sizes, basic: bool = False) -> None:
        super().__init__()
        self.basic, self.has_questions, self.items = basic, bool(sizes.questions), sizes.questions or sizes.concepts
        self.item_table = "question" if self.has_questions else "concept"
        rows = {"concept": sizes.concepts, "question": sizes.questions, "after_result": 3 * self.items}
        rows["after_question"] = min(3 * self.items**2, MOST_PAIRS)
        if not basic:
            rows |= {"audience": self.items, "slope": self.items}
            if self.has_questions:
                rows |= {"combination": COMBINATIONS, "after_concepts": COMBINATION_PAIRS}
            self.register_buffer("expected", torch.zeros(self.items))  # from the bank; an item's effect includes it
            self.register_buffer("concepts_of", torch.zeros(self.items, 3, dtype=torch.int32))  # a question's first
            self.register_buffer("priors", torch.full((2,), PRIOR))
        self.register_buffer("overall", torch.zeros(()))
        for name, count in rows.items():
            self.register_buffer(name, torch.zeros(count, 2 if basic else 3))

    def fit(self, train: History) -> None:
        """Forget everything, and learn from these answers."""
        tables = {name: np.zeros((*x.shape[:1], 3) if x.ndim == 2 else x.shape) for name, x in self._tables().items()}
        tables["priors"] = np.full(2, PRIOR)
        item = self._item(train)
        share = np.ones(len(train)) if self.basic else 1 / (1 + np.bincount(item)[item] / 200)  # no item decides alone
        right = (share * train.correct).sum()
        tables["overall"][...] = np.log((right + 1) / (share.sum() - right + 1))
        if len(train):
            self._learn(tables, train, train.answered, afresh=True)
            self._consult_bank(tables, train.question_vectors)
        self._store(tables)

    def learn(self, history: History, new: RowMask) -> None:
        """Also learn from the `new` rows, and from the bank. The other rows only show how able their students are."""
        tables = self._tables()
        if new.any():
            self._learn(tables, history, new, afresh=False)
        self._consult_bank(tables, history.question_vectors)
        self._store(tables)

    def keep_drift(self, followed: "Difficulty", history: History) -> None:
        """After `fit`, which weighs all answers alike, restore the items that `followed` has seen change."""
        tables, theirs, item = self._tables(), followed._tables(), self._item(history)
        gap = self._logit(theirs, history) - self._logit(tables, history)
        gap = np.bincount(item, gap - np.median(gap), self.items) / np.maximum(np.bincount(item, None, self.items), 1)
        table, weight = tables[self.item_table], theirs[self.item_table][:, WEIGHT]
        drifted = (np.square(gap) * weight > 9) & (np.abs(gap) > 0.5)
        table[drifted, EFFECT] += gap[drifted]
        table[drifted, WEIGHT] = weight[drifted]
        for name, key in self._contexts(history).items():  # they were fitted to the average of before and after
            if name in ("after_result", "after_question"):
                tables[name][key[drifted[item]]] = theirs[name][key[drifted[item]]]
        self._store(tables)

    def describe(self, history: History) -> NDArray[np.float32]:
        """Each row's features from `columns.OTHERS` up to `columns.SAME_QUESTION`."""
        tables = self._tables()
        lacking, names = tables["concept"][:0], ("concept", "question", "audience", "slope", *CONTEXTS)
        scalars = float(tables["overall"]), lacking.dtype.type(PRIOR if self.basic else self._item_prior(tables))
        item, sets = self._item(history), np.ascontiguousarray(history.concept_sets)
        rows = item, history.concept_set, self._context_keys(history, item)
        described = np.zeros((len(history), columns.SAME_QUESTION - columns.OTHERS), np.float32)
        lookup.describe(tuple(tables.get(name, lacking) for name in names), scalars, rows, sets, described)
        return described

    def _learn(self, tables: Tables, history: History, new: RowMask, afresh: bool) -> None:
        """Concepts, questions and abilities in turn take a Newton step on what the others leave unexplained."""
        sets, item, student = history.concept_sets, self._item(history), history.student
        right, logit = history.correct.astype(np.float32), self._logit(tables, history)
        # An answer without an id teaches nothing about any other such answer.
        teaches = (new & (self.basic | (item != UNKNOWN))).astype(np.float32)
        by_concept = partial(sum_by_concept, sets, history.concept_set, len(tables["concept"]))
        priors = tables["priors"]
        concepts = Effects.of(tables["concept"], priors[_CONCEPTS])
        questions = Effects.of(tables["question"], priors[_QUESTIONS])
        abilities = Effects.around(np.full(student[-1] + 1, PRIOR))
        items = questions if self.has_questions else concepts

        def terms() -> tuple[Floats, Floats]:
            chance = 1 / (1 + np.exp(-logit))
            return right - chance, chance * (1 - chance)

        def by_item() -> tuple[np.ndarray, np.ndarray]:
            slope, curvature = (np.bincount(item, term * teaches, self.items) for term in terms())
            return slope, curvature

        def step_abilities() -> Floats:
            return abilities.step(*(np.bincount(student, term) for term in terms()))[student]

        if not afresh:
            for _ in range(2):
                logit += step_abilities()
            items.allow_drift(*by_item(), self._item_prior(tables))
        for number in range(3 if self.basic else 5):
            slope, curvature = terms()
            share: np.ndarray = new
            if self.has_questions and not self.basic:
                # A concept hears of a question only what the question's own effect would not take up, so that one
                # much-answered question does not speak for the whole concept.
                weight = np.bincount(item, curvature * teaches, self.items)
                share = new * (questions.precision / (questions.precision + weight)).astype(np.float32)[item]
                slope += curvature * questions.moved.astype(np.float32)[item]
            step = concepts.step(by_concept(slope * share), by_concept(curvature * share))
            logit += _mean_by_set(step[:, None], sets)[:, 0].astype(np.float32)[history.concept_set]
            if self.has_questions:
                logit += questions.step(*by_item())[item]
            logit += step_abilities()
            if afresh and not self.basic and 0 < number < 4:
                priors[:] = concepts.fit_spread(), questions.fit_spread()
                abilities.fit_spread()
        concepts.add_to(tables["concept"], by_concept(new.astype(np.float32)), priors[_CONCEPTS])
        if self.has_questions:
            questions.add_to(tables["question"], np.bincount(item, teaches, self.items), priors[_QUESTIONS])

        rows = slice(None) if afresh else new
        right, logit, item, student = right[rows], logit[rows], item[rows], student[rows]
        if self.has_questions and not self.basic:
            latest = np.full(self.items, -1)
            latest[item] = history.concept_set[rows]
            padded = np.pad(np.maximum(sets, 0), ((0, 0), (0, 2)))[:, :3]
            tables["concepts_of"][latest >= 0] = padded[latest[latest >= 0]]
        if not self.basic:
            slope, curvature = terms()
            others = abilities.moved[student] - slope / (abilities.precision + abilities.weight)[student]
            audience, slopes = tables["audience"], tables["slope"]
            absorb(audience, item, others - audience[item, EFFECT], np.ones(len(item)), _AUDIENCE_PRIOR)
            slope -= curvature * slopes[item, EFFECT] * others
            absorb(slopes, item, slope * others, curvature * np.square(others), _SLOPE_PRIOR)
        for name, key in self._contexts(history).items():
            logit += tables[name][key[rows], EFFECT]
            logit += absorb(tables[name], key[rows], *terms(), _CONTEXT_PRIOR)

    def _consult_bank(self, tables: Tables, vectors: Floats | None) -> None:
        """Fit `expected` again. An item follows it as far as its own answers leave its difficulty open."""
        if vectors is None or self.basic:
            return
        table, expected, concepts = tables[self.item_table], tables["expected"], tables["concepts_of"].astype(np.int64)
        prior, concept_prior, concept = self._item_prior(tables), tables["priors"][_CONCEPTS], tables["concept"]
        certainty = table[:, WEIGHT] / (table[:, WEIGHT] + prior)
        measured = expected + (table[:, EFFECT] - expected) / np.maximum(certainty, 1e-6)
        measured += bank.mean_over(concepts, concept[:, EFFECT])
        evidence = prior * certainty, concepts, concept_prior
        shift = bank.expected_effects(vectors[: self.items], measured, *evidence) - expected
        moved = bank.given_back(shift, *evidence, len(concept))
        expected += shift
        concept[:, EFFECT] += moved
        table[:, EFFECT] += (1 - certainty) * shift - certainty * bank.mean_over(concepts, moved)

    def _logit(self, tables: Tables, history: History) -> NDArray[np.float32]:
        by_set = tables["overall"] + _mean_by_set(tables["concept"][:, :1], history.concept_sets)[:, EFFECT]
        own = tables["question"][history.question, EFFECT] if self.has_questions else 0
        return (by_set[history.concept_set] + own).astype(np.float32)

    def _item(self, history: History) -> NDArray[np.int32]:
        return history.question if self.has_questions else history.concept_sets.max(1)[history.concept_set]

    def _item_prior(self, tables: Tables) -> float:
        return float(tables["priors"][_QUESTIONS if self.has_questions else _CONCEPTS])

    def _contexts(self, history: History) -> dict[str, NDArray[np.int64]]:
        """Each row's key in each table of a context, in the order of fitting."""
        keys = self._context_keys(history, self._item(history))
        return {name: key for name, key in zip(CONTEXTS, keys, strict=True) if name in self._buffers}

    def _context_keys(self, history: History, item: NDArray[np.int32]) -> NDArray[np.int64]:
        rows, sets = (item, history.concept_set, history.correct), np.ascontiguousarray(history.concept_sets)
        return lookup.context_keys(history.offsets, rows, sets, self.items, self.basic)

    def _tables(self) -> Tables:
        return {name: table.cpu().numpy() for name, table in self._buffers.items() if table is not None}

    def _store(self, tables: Tables) -> None:
        for name, buffer in self.named_buffers():
            table = torch.as_tensor(tables[name])
            buffer.copy_(table[:, : buffer.shape[1]] if buffer.ndim == 2 else table)


def _mean_by_set(by_concept: Floats, sets: NDArray[np.int32]) -> NDArray[np.float64]:
    """(sets, columns) from (concepts, columns)."""
    named = (sets >= 0)[..., None]
    return (by_concept[sets] * named).sum(1, dtype=np.float64) / named.sum(1)
