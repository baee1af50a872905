"""Finding each row's entries in the tables of `difficulty`. Compiled, as NumPy's calls were a third of a live step."""

import numpy as np

from sparsekt.data.history import UNKNOWN
from sparsekt.kernels.cpu.compiling import cached
from sparsekt.models.adaptive import columns
from sparsekt.models.adaptive.effects import ANSWERS, EFFECT, WEIGHT

MOST_PAIRS, COMBINATIONS, COMBINATION_PAIRS = 2**18 - 5, 2**12 - 3, 2**15 - 19  # primes; more keys share slots
CONTEXTS = "combination", "after_concepts", "after_result", "after_question"  # in the order of fitting


@cached
def context_keys(offsets: np.ndarray, rows: tuple, sets: np.ndarray, items: int, basic: bool) -> np.ndarray:
    """(contexts, rows): each row's key in each table of `CONTEXTS`. In the first two, 0 is for no known concepts."""
    item, concept_set, correct = rows
    keys = np.empty((len(CONTEXTS), len(item)), np.int64)
    for student in range(len(offsets) - 1):
        result, before, code_before = 2, 0, 0  # of the last answer
        for row in range(offsets[student], offsets[student + 1]):
            own, code = int(item[row]), 0
            for slot in range(sets.shape[1]):
                concept = max(sets[concept_set[row], slot], 0)
                code += concept * concept % 1_000_003 * (concept + 7919) % 1_000_003
            if basic:
                pair = (3 * own + result) * items + before
            else:  # Szudzik's pairing, which does not depend on the number of items
                pair = 3 * (before * before + own if own < before else own * own + own + before) + result
            both = 3 * (code * 8191 + code_before) + result
            keys[0, row] = 1 + code % (COMBINATIONS - 1) if code else 0
            keys[1, row] = 1 + both % (COMBINATION_PAIRS - 1) if code else 0
            keys[2, row], keys[3, row] = 3 * own + result, pair % MOST_PAIRS
            if correct[row] >= 0:
                result, before, code_before = correct[row], own, code
    return keys


@cached
def describe(tables: tuple, scalars: tuple, rows: tuple, sets: np.ndarray, out: np.ndarray) -> None:
    """Write each row's features from `columns.OTHERS` on into zeros. A table that the model lacks has no rows."""
    concept, question, audience, slope, combination, after_concepts, after_result, after_question = tables
    (overall, item_prior), (item, concept_set, keys), first = scalars, rows, columns.OTHERS
    items = question if len(question) else concept
    for row in range(len(item)):
        own, count, effect, support = item[row], 0, 0.0, 0.0
        for slot in range(sets.shape[1]):
            member = sets[concept_set[row], slot]
            if member >= 0:
                count, effect, support = count + 1, effect + concept[member, EFFECT], support + concept[member, ANSWERS]
        out[row, columns.CONCEPT - first] = overall + effect / count
        if len(audience):
            out[row, columns.CONCEPT_SUPPORT - first] = support / count
        if len(combination) and keys[0, row]:
            out[row, columns.COMBINATION - first] = combination[keys[0, row], EFFECT]
            out[row, columns.AFTER_CONCEPTS - first] = after_concepts[keys[1, row], EFFECT]
        if own == UNKNOWN:
            continue
        out[row, columns.AFTER_RESULT - first] = after_result[keys[2, row], EFFECT]
        out[row, columns.AFTER_QUESTION - first] = after_question[keys[3, row], EFFECT]
        out[row, columns.PAIR_SUPPORT - first] = after_question[keys[3, row], ANSWERS]
        if len(question):
            out[row, columns.QUESTION - first] = question[own, EFFECT]
            out[row, columns.SUPPORT - first] = question[own, ANSWERS]
        if len(audience):
            out[row, columns.AUDIENCE - first] = 2 * audience[own, EFFECT]
            out[row, columns.SLOPE - first] = 2 * slope[own, EFFECT]
            out[row, columns.CERTAINTY - first] = items[own, WEIGHT] / (items[own, WEIGHT] + item_prior)
