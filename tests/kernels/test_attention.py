import math

import pytest
import torch

from sparsekt.kernels.attention import attend
from sparsekt.kernels.ranges import Ranges
from sparsekt.kernels.rules import Rule, Selection

K = 7
LENGTHS = [1, 2, K, K + 1, K + 2, 63, 200]
RULES = {
    "dense": Rule(),
    "topk": Rule(Selection.TOPK, K),
    "top1": Rule(Selection.TOPK, 1),
    "soft": Rule(Selection.SOFT, 0.7),
    "soft-all": Rule(Selection.SOFT, 1.0),
    "adaptive": Rule(Selection.ADAPTIVE),
}
every_rule = pytest.mark.parametrize("rule", RULES.values(), ids=RULES)


def causal(lengths, inclusive=False):
    lengths = torch.tensor(lengths)
    row = torch.arange(int(lengths.sum()))
    return Ranges((lengths.cumsum(0) - lengths).repeat_interleave(lengths), row, row if inclusive else None)


def weights(scores, rule, dtype):
    """One query's weights on keys with these scores, oldest first."""
    keys = torch.tensor(scores, dtype=dtype)[:, None]
    kept = torch.zeros(1, 1, len(scores) + 1, dtype=dtype)
    ranges = Ranges(torch.tensor([0]), torch.tensor([len(scores)]))
    attend(torch.ones(1, 1, dtype=dtype), keys, keys, ranges, 1, rule, kept=kept)
    return kept[0, 0, 1:].flip(0).tolist()


@every_rule
@pytest.mark.parametrize("lengths", [*([length] for length in LENGTHS), LENGTHS], ids=str)
@pytest.mark.parametrize(("heads", "depth"), [(2, 64), (3, 5)])
def test_kernel_equals_reference(matches_reference, rule, lengths, heads, depth):
    inputs = torch.randn(3, sum(lengths), heads * depth)
    matches_reference(lambda q, k, v: attend(q, k, v, causal(lengths), heads, rule), *inputs)


@every_rule
@pytest.mark.parametrize("term", ["slope", "decay"])
@pytest.mark.parametrize("inclusive", [False, True])
def test_distance_terms_equal_reference(matches_reference, rule, term, inclusive):
    ranges = causal(LENGTHS, inclusive)
    inputs = *torch.randn(3, sum(LENGTHS), 32), torch.tensor([0.01, 0.1, 0.3, 0.5])
    matches_reference(lambda q, k, v, rate: attend(q, k, v, ranges, 4, rule, **{term: rate}), *inputs)


@every_rule
@pytest.mark.parametrize("seed", range(4))
def test_any_ranges_equal_reference(matches_reference, rule, seed):
    torch.manual_seed(seed)
    start = torch.randint(0, 250, (300,))
    start = start.sort().values if seed % 2 else start
    stop = start + torch.randint(0, 40, (300,))
    ranges = Ranges(start, stop, stop + torch.randint(0, 9, (300,)) if seed > 1 else None)

    def operation(q, k, v):
        kept = q.new_zeros(300, 2, 40)
        return attend(q, k, v, ranges, 2, rule, kept=kept), kept

    matches_reference(operation, torch.randn(300, 48), *torch.randn(2, 300, 48))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
class TestWeightsByHand:
    scores = tuple(math.log(share) for share in (0.1, 0.5, 0.15, 0.25))

    def test_topk_takes_a_second_softmax(self, dtype):
        best = 1 / (1 + math.exp(0.25 - 0.5))
        assert weights(self.scores, Rule(Selection.TOPK, 2), dtype) == pytest.approx([0, best, 0, 1 - best])

    def test_topk_leaves_short_histories_alone(self, dtype):
        assert weights(self.scores, Rule(Selection.TOPK, 4), dtype) == pytest.approx([0.1, 0.5, 0.15, 0.25])

    def test_topk_keeps_ties(self, dtype):
        assert weights([1, 1, 0, 1], Rule(Selection.TOPK, 2), dtype) == pytest.approx([1 / 3, 1 / 3, 0, 1 / 3])

    def test_soft_stops_once_the_share_is_reached(self, dtype):
        kept = [weight > 0 for weight in weights(self.scores, Rule(Selection.SOFT, 0.8), dtype)]
        assert kept == [False, True, True, True]

    def test_soft_drops_ties_across_the_cut_but_keeps_the_best(self, dtype):
        assert weights([0.5, 0, 0, 0], Rule(Selection.SOFT, 0.5), dtype) == pytest.approx([1, 0, 0, 0])
        assert weights([2, 2, 2, 2], Rule(Selection.SOFT, 0.3), dtype) == pytest.approx([0.25] * 4)

    def test_adaptive_gives_exact_zeros(self, dtype):
        low = ((math.sqrt(7) - 1) / 4) ** 2
        got = weights([1, 0, -3], Rule(Selection.ADAPTIVE), dtype)
        assert got == pytest.approx([1 - low, low, 0], abs=1e-6)
        assert got[2] == 0


@every_rule
@pytest.mark.parametrize("scale", [0.0, 1e4])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_tied_and_extreme_scores_stay_inside_the_range(rule, scale, dtype):
    x = torch.randn(63, 8, dtype=dtype) * scale
    position = torch.arange(63, dtype=dtype)[:, None].expand(63, 8)
    mean_position = attend(x, x, position, causal([63]), 2, rule)
    assert (mean_position[1:] <= position[:-1] + 1e-3).all()
    torch.testing.assert_close(attend(x, x, position * 0 + 1, causal([63]), 2, rule)[1:], position[1:] * 0 + 1)


@every_rule
def test_dropout_uses_one_mask_in_both_passes(rule):
    q, k, v = torch.randn(3, 63, 8).requires_grad_()
    kept, undropped = torch.zeros(2, 63, 1, 64)
    out = attend(q, k, v, causal([63]), 1, rule, dropout=0.3, kept=kept)
    attend(q, k, v, causal([63]), 1, rule, kept=undropped)
    assert (kept[undropped > 0] == 0).float().mean() == pytest.approx(0.3, abs=0.12)

    distance = (torch.arange(63)[:, None] - torch.arange(63)).clamp(min=0)
    mask = (kept[:, 0].gather(1, distance) > 0) / 0.7
    wide_q, wide_k = (torch.nn.functional.pad(x, (0, 55)).double() * (63 / 8) ** 0.25 for x in (q, k))
    plain = (attend(wide_q, wide_k, torch.eye(63).double(), causal([63]), 1, rule).float() * mask) @ v
    got, expected = (torch.autograd.grad(y.square().sum(), (q, k, v)) for y in (out, plain))
    torch.testing.assert_close(got, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("queries", "keys", "width"), [(9, 7, 8), (8, 9, 8), (9, 9, 4)])
def test_ranges_and_shapes_that_do_not_fit_are_refused(queries, keys, width):
    with pytest.raises(ValueError, match="do not fit"):
        attend(torch.randn(queries, 8), torch.randn(keys, 8), torch.randn(keys, width), causal([9]), 2)
