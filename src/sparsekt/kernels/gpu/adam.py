"""AdamW on all of a network's weights, laid end to end. PyTorch's own gives each small tensor to one multiprocessor."""

import math

import triton
import triton.language as tl
from torch import Tensor

from sparsekt.kernels import rules
from sparsekt.kernels.gpu.launch import launch
from sparsekt.kernels.gpu.tiles import run

_CELLS = tl.constexpr(1024)
_BETAS, _EPSILON = tl.constexpr(rules.ADAM_BETAS), tl.constexpr(rules.ADAM_EPSILON)
_LOG_BETAS = tl.constexpr(tuple(map(math.log, rules.ADAM_BETAS)))


@triton.jit(do_not_specialize=["size"])
def _step(tensors, size, count, rate, decay):
    at, steps, pace = run(tl.program_id(0), _CELLS), tl.load(count), tl.load(rate)
    weights, moments, squares, gradients, resting = tensors
    weight, gradient = tl.load(weights + at, at < size, 0.0), tl.load(gradients + at, at < size, 0.0)
    moment = _BETAS[0] * tl.load(moments + at, at < size, 0.0) + (1 - _BETAS[0]) * gradient
    square = _BETAS[1] * tl.load(squares + at, at < size, 0.0) + (1 - _BETAS[1]) * gradient * gradient
    spread = tl.sqrt(square / (1 - tl.exp(steps * _LOG_BETAS[1]))) + _EPSILON
    pull = moment / (1 - tl.exp(steps * _LOG_BETAS[0])) / spread + decay * (
        weight - tl.load(resting + at, at < size, 0.0)
    )
    tl.store(weights + at, weight - pace * pull, at < size)
    tl.store(moments + at, moment, at < size)
    tl.store(squares + at, square, at < size)


def step(flat: tuple[Tensor, ...], count: Tensor, rate: Tensor, decay: float) -> None:
    """`flat` is the weights, Adam's two moments, the gradients, and where decay draws the weights."""
    launch(_step, (triton.cdiv(len(flat[0]), _CELLS.value),), flat, len(flat[0]), count, rate, float(decay))
