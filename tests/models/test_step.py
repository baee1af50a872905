"""The default model's compiled function computes what its layers do."""

import numpy as np
import pytest
import torch

import sparsekt
from sparsekt.data.sequences import windows
from sparsekt.data.vocabulary import Vocabulary
from sparsekt.inference.building import build
from sparsekt.models.adaptive.network import SparseKTAdaptive
from sparsekt.models.scoring import chances_of, predict_rows, run_network


def network_and_history(kind=SparseKTAdaptive, **settings):
    """Random weights, and histories from 1 answer to several blocks of rows, with unanswered rows anywhere."""
    rng, lengths = np.random.default_rng(0), [1, 450, 2, 30, 7, 210, 1, 99]
    frame = sparsekt.simulate(1, sum(lengths), multi_concept_share=0.3).answers.astype({"correct": "Int8"})
    frame["student"] = np.repeat(np.arange(len(lengths)), lengths)
    frame["correct"] = frame.correct.mask(rng.random(len(frame)) < 0.15)
    log = sparsekt.read_log(frame)
    vocabulary = Vocabulary().with_answers(log, log.correct >= 0)
    history = vocabulary.encode(log)
    model = build(kind, vocabulary.sizes, settings).members[0]
    model.difficulty.fit(history.subset(history.answered))
    for weight in model.parameters():
        weight.data += torch.from_numpy(rng.normal(0, 0.1, weight.shape)).float()
    return model, model.annotate(history)


def by_layers(model, history, wanted):
    return run_network(model, history, windows(history, wanted, None))[wanted]


@pytest.mark.parametrize("settings", [{}, {"width": 30, "heads": 3, "window": 7, "feed_forward_width": 19}])
@pytest.mark.parametrize(("share", "threads"), [(1, 1), (1, 3), (0.03, 2)])
def test_it_equals_the_layers(settings, share, threads):
    model, history = network_and_history(**settings)
    wanted, before = np.random.default_rng(1).random(len(history)) < share, torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        chances = chances_of(model.logits_at_once(history, wanted))
    finally:
        torch.set_num_threads(before)
    assert chances.std() > 0.01
    np.testing.assert_allclose(chances, by_layers(model, history, wanted), rtol=0, atol=2e-6)


def test_a_subclass_is_predicted_by_its_own_layers():
    class Contrary(SparseKTAdaptive):
        def predict(self, *arguments):
            return -super().predict(*arguments)

    (model, history), (contrary, _) = network_and_history(), network_and_history(Contrary)
    rows = np.ones(len(history), bool)
    expected = 1 - predict_rows(model, history, rows, None)
    np.testing.assert_allclose(predict_rows(contrary, history, rows, None), expected, rtol=0, atol=2e-6)

    last = history.students(7, 8)
    live = [each.next_logits(each.new_state(), last.take(np.argsort(~last.answered))) for each in (model, contrary)]
    torch.testing.assert_close(live[1], -live[0], rtol=0, atol=1e-5)
