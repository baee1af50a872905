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
MAXOUT = Rule(Selection.MAXOUT, 5)
every_rule = pytest.mark.parametrize("rule", RULES.values(), ids=RULES)


def causal(lengths, inclusive=False):
    lengths = torch.tensor(lengths)
    row = torch.arange(int(lengths.sum()))
    return Ranges((lengths.cumsum(0) - lengths).repeat_interleave(lengths), row, row if inclusive else None)


def weights(scores, rule):
    """One query's weights on keys with these scores, oldest first."""
    keys = torch.tensor(scores, dtype=torch.float32)[:, None]
    kept = torch.zeros(1, 1, len(scores) + 1)
    ranges = Ranges(torch.tensor([0]), torch.tensor([len(scores)]))
    attend(torch.ones(1, 1), keys, keys, ranges, 1, rule, kept=kept)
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


@pytest.mark.parametrize("rule", [Rule(), MAXOUT], ids=["dense", "maxout"])
def test_a_decay_on_a_fixed_slope_equals_reference(matches_reference, rule):
    def operation(q, k, v, rate):
        return attend(q, k, v, causal(LENGTHS), 2, rule, slope=q.new_tensor([0.1, 0.0]), decay=rate)

    matches_reference(operation, *torch.randn(3, sum(LENGTHS), 10), torch.tensor([0.05, 0.4]))


@pytest.mark.parametrize("depth", [2, 5, 20])
@pytest.mark.parametrize("repeats", [False, True])
def test_cones_equal_reference(matches_reference, depth, repeats):
    """A repeated question is at distance 0 from itself, where the distance has no gradient."""
    rows = sum(LENGTHS)
    item = torch.randint(9, (rows,)) if repeats else torch.arange(rows)

    def operation(q, k, v):
        terms = {"slope": q.new_tensor([0.1, 0.1, 0.0]), "cone": q.new_tensor([0.0, 0.3, 2.0])}
        return attend((k if repeats else q)[item], k[item], v, causal(LENGTHS), 3, **terms)

    matches_reference(operation, *torch.randn(3, rows, 3 * depth))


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


@pytest.mark.usefixtures("every_version")
class TestWeightsByHand:
    scores = tuple(math.log(share) for share in (0.1, 0.5, 0.15, 0.25))

    def test_topk_takes_a_second_softmax(self):
        best = 1 / (1 + math.exp(0.25 - 0.5))
        assert weights(self.scores, Rule(Selection.TOPK, 2)) == pytest.approx([0, best, 0, 1 - best])

    def test_topk_leaves_short_histories_alone(self):
        assert weights(self.scores, Rule(Selection.TOPK, 4)) == pytest.approx([0.1, 0.5, 0.15, 0.25])

    def test_topk_keeps_ties(self):
        assert weights([1, 1, 0, 1], Rule(Selection.TOPK, 2)) == pytest.approx([1 / 3, 1 / 3, 0, 1 / 3])

    def test_soft_stops_once_the_share_is_reached(self):
        kept = [weight > 0 for weight in weights(self.scores, Rule(Selection.SOFT, 0.8))]
        assert kept == [False, True, True, True]

    def test_soft_drops_ties_across_the_cut_but_keeps_the_best(self):
        assert weights([0.5, 0, 0, 0], Rule(Selection.SOFT, 0.5)) == pytest.approx([1, 0, 0, 0])
        assert weights([2, 2, 2, 2], Rule(Selection.SOFT, 0.3)) == pytest.approx([0.25] * 4)

    def test_maxout_scales_the_best_up_to_1_within_its_cap(self):
        assert weights(self.scores, MAXOUT) == pytest.approx([0.2, 1, 0.3, 0.5])
        assert weights([0] * 10, MAXOUT) == pytest.approx([0.5] * 10)

    def test_cones_score_by_the_height_of_the_common_ancestor(self):
        """All are at height 1/2. The keys are at the query, at 1 from it, and at 4, where no shadow is shared."""
        keys, kept = torch.tensor([[0.0, 0], [2, 0], [8, 0]]), torch.zeros(1, 1, 4)
        attend(keys[:1], keys, keys, Ranges(torch.tensor([0]), torch.tensor([3])), 1, cone=torch.ones(1), kept=kept)
        squared_heights = torch.tensor([0.25, 1 - (0.75**0.5 - 0.5) ** 2, 2**2 + 0.25])
        torch.testing.assert_close(kept[0, 0, 1:].flip(0), (-squared_heights / 2**0.5).softmax(0))

    def test_adaptive_gives_exact_zeros(self):
        low = ((math.sqrt(7) - 1) / 4) ** 2
        got = weights([1, 0, -3], Rule(Selection.ADAPTIVE))
        assert got == pytest.approx([1 - low, low, 0], abs=1e-6)
        assert got[2] == 0


@every_rule
@pytest.mark.parametrize("scale", [0.0, 1e4])
@pytest.mark.usefixtures("every_version")
def test_tied_and_extreme_scores_stay_inside_the_range(rule, scale):
    x, position, ranges = torch.randn(18, 8) * scale, torch.arange(18.0)[:, None].expand(18, 8), causal([18])
    mean_position = attend(x, x, position, ranges, 1, rule)
    assert (mean_position[1:] <= position[:-1] + 1e-3).all()
    torch.testing.assert_close(attend(x, x, position * 0 + 1, ranges, 1, rule)[1:], position[1:] * 0 + 1)


@pytest.mark.parametrize("rule", [RULES["dense"], RULES["adaptive"]], ids=["dense", "adaptive"])
@pytest.mark.usefixtures("every_version")
def test_dropout_uses_one_mask_in_both_passes(rule):
    q, k, v = torch.randn(3, 63, 8).requires_grad_()
    kept, undropped = torch.zeros(2, 63, 1, 64)
    out = attend(q, k, v, causal([63]), 1, rule, dropout=0.3, kept=kept)
    attend(q, k, v, causal([63]), 1, rule, kept=undropped)
    assert (kept[undropped > 0] == 0).float().mean().item() == pytest.approx(0.3, abs=0.12)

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


@pytest.mark.usefixtures("triton")
class TestTriton:
    """The interpreter is slow, so it gets sizes that just cross a tile's and a block's borders."""

    lengths = LENGTHS if torch.cuda.is_available() else [1, K + 1, 19]

    @pytest.mark.parametrize(
        ("rule", "term"),
        [("topk", None), ("soft", None), ("adaptive", "slope"), ("dense", "decay"), ("maxout", "decay")],
    )
    def test_equals_reference(self, matches_reference, rule, term):
        ranges = causal(self.lengths, inclusive=term == "decay")

        def operation(q, k, v, rate):
            return attend(q, k, v, ranges, 2, RULES.get(rule, MAXOUT), **{term: rate} if term else {})

        matches_reference(operation, *torch.randn(3, sum(self.lengths), 10), torch.tensor([0.05, 0.4]))

    def test_a_decay_on_a_fixed_slope(self, matches_reference):
        def operation(q, k, v, rate):
            return attend(q, k, v, causal(self.lengths), 1, slope=q.new_tensor([0.1]), decay=rate)

        matches_reference(operation, *torch.randn(3, sum(self.lengths), 5), torch.tensor([0.3]))

    def test_a_head_wider_than_a_strip(self, matches_reference):
        inputs = *torch.randn(3, 20, 70), torch.tensor([0.1])
        matches_reference(lambda q, k, v, rate: attend(q, k, v, causal([20]), 1, RULES["top1"], slope=rate), *inputs)

    @pytest.mark.parametrize("seed", range(2))
    def test_any_ranges(self, matches_reference, seed):
        torch.manual_seed(seed)
        start = torch.randint(0, 60, (20,))
        stop = start + torch.randint(0, 140, (20,)) * (torch.arange(20) < 16)  # the second tile's are empty
        ranges = Ranges(start, stop, stop + torch.randint(0, 9, (20,)) if seed else None)

        def operation(q, k, v):
            kept = q.new_zeros(20, 2, 140)
            return attend(q, k, v, ranges, 2, RULES["adaptive"], kept=kept), kept

        matches_reference(operation, torch.randn(20, 8), *torch.randn(2, 210, 8))
