"""The rules by which attention keeps some keys and drops the rest, and the constants that kernels share."""

from enum import IntEnum
from typing import NamedTuple


class Selection(IntEnum):
    DENSE = 0  # softmax
    TOPK = 1  # the k best keys, under a second softmax
    SOFT = 2  # the best keys that hold a share k of the probability, under a second softmax
    ADAPTIVE = 3  # 1.5-entmax: each query finds its own threshold
    MAXOUT = 4  # softmax, scaled up until its largest weight is 1, but at most k times


class Rule(NamedTuple):
    selection: Selection = Selection.DENSE
    k: float = 0.0


DENSE = Rule()
ADAM_BETAS, ADAM_EPSILON = (0.9, 0.999), 1e-8
EPSILON = 1e-5  # added to the variance in a layer norm
MIN_DECAY = 1e-5  # the floor under AKT's distance factor
CONE_EPSILON = 1e-6  # under a root and a divisor in cone attention
MAX_RATE = 10.0  # the cap on HawkesKT's β
SECOND = 10**6  # its times are whole microseconds: float32 is too coarse, and not every device has float64
