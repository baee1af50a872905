import numpy as np
import pytest
import torch

import sparsekt
from sparsekt.kernels.choice import SWITCH
from sparsekt.kernels.cpu.rounded import rounding
from sparsekt.kernels.cpu.simd import MULTIPLIES_PAIRS
from sparsekt.kernels.dense import linear
from sparsekt.kernels.recurrent import recur

pytestmark = pytest.mark.skipif(not MULTIPLIES_PAIRS, reason="this processor gains nothing by bfloat16")


def exact_and_rounded(operation, d_out, *inputs):
    """Pairs of the output, and of each gradient."""
    results = []
    for allowed in False, True:
        leaves = [x.clone().requires_grad_() for x in inputs]
        with rounding(allowed):
            out = operation(*leaves)
        results.append((out.detach(), *torch.autograd.grad(out, leaves, d_out)))
    return zip(*results, strict=True)


@pytest.mark.parametrize("seed", range(8))
def test_small_whole_numbers_are_multiplied_exactly(seed):
    rows, inputs, outputs = np.random.default_rng(seed).integers((256, 32, 32), (600, 150, 150))
    shapes = (rows, outputs), (rows, inputs), (inputs, outputs), (outputs,)
    for exact, rounded in exact_and_rounded(linear, *(torch.randint(-9, 10, shape).float() for shape in shapes)):
        assert torch.equal(exact, rounded)


@pytest.mark.parametrize("gates", [3, 4])
def test_a_recurrence_is_off_by_rounding_alone(gates):
    offsets, width = torch.tensor([0, 1, 90, 100, 301]), 45
    tensors = torch.randn(301, width), torch.randn(301, gates * width), torch.randn(width + 1, gates * width) / 7
    for exact, rounded in exact_and_rounded(lambda x, layer: recur(x, layer, offsets)[0], *tensors):
        assert 0 < (exact - rounded).abs().max() < 0.01 * exact.abs().max()


def test_only_training_rounds_and_the_switch_stops_it(answers, monkeypatch):
    def train():
        return sparsekt.train(answers, "dkt", width=32, batch_size=16, epochs=2, device="cpu", progress=False)

    rounded = train()
    predictions = rounded.predict(answers).p_correct
    assert predictions.equals(train().predict(answers).p_correct)
    monkeypatch.setenv(SWITCH, "float32")
    assert predictions.equals(rounded.predict(answers).p_correct)
    assert 0 < (predictions - train().predict(answers).p_correct).abs().max() < 0.01
