import numpy as np
import pytest
import torch

import sparsekt
from sparsekt.data.batch import make_batch
from sparsekt.data.sequences import chunks
from sparsekt.data.vocabulary import Vocabulary
from sparsekt.kernels.choice import SWITCH
from sparsekt.models.published.iekt import IEKT


def model_and_batch(students, **settings):
    log = sparsekt.read_log(sparsekt.simulate(students, 12 * students).answers)
    vocabulary = Vocabulary().with_answers(log, np.ones(len(log), bool))
    history = vocabulary.encode(log)
    torch.manual_seed(0)
    return IEKT(IEKT.Settings(**settings), vocabulary.sizes), make_batch(history, chunks(history))


def roll_out(model, batch):
    torch.manual_seed(1)
    return model._roll_out(batch, model._questions(batch))


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    ("students", "settings"), [(300, {"width": 16}), (7, {"width": 3, "cognition_levels": 50, "acquisition_levels": 2})]
)
def test_the_kernel_picks_as_the_model_does(monkeypatch, students, settings, training):
    model, batch = model_and_batch(students, **settings)
    fused = roll_out(model.train(training), batch)
    monkeypatch.setenv(SWITCH, "plain")
    torch.testing.assert_close(fused, roll_out(model, batch), atol=1e-5, rtol=0)
    assert len(fused[1].unique()) > 1


def test_dropout_spreads_the_logits_as_the_models_does(monkeypatch):
    model, batch = model_and_batch(300, width=16, layers=2, dropout=0.5, cognition_levels=1, acquisition_levels=1)
    undropped = roll_out(model.eval(), batch)[0]
    fused = roll_out(model.train(), batch)[0] - undropped
    monkeypatch.setenv(SWITCH, "plain")
    plain = roll_out(model, batch)[0] - undropped
    assert fused.std().item() == pytest.approx(plain.std().item(), rel=0.1)
    assert fused.mean().abs() < 0.1 * plain.std()
