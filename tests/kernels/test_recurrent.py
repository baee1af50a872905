import pytest
import torch

from sparsekt.kernels.excitation import excite
from sparsekt.kernels.propagation import GraphWeights, propagate
from sparsekt.kernels.ranges import Ranges
from sparsekt.kernels.recurrent import read_and_write, recur, running_sum

SIZES = {"one": ([1], 1), "long": ([2, 63, 0, 1, 200, 9], 20), "many": ([3, 1, 7, 12] * 20, 64)}
INTERPRETED = {"one": ([1], 1), "long": ([2, 0, 35, 1], 5), "many": ([3, 1, 2], 130)}


@pytest.fixture(params=[(version, size) for version in ("numba", "triton") for size in SIZES], ids="-".join)
def sizes(request):
    """The sequences' lengths and the width, for each version of the kernels."""
    version, size = request.param
    if version == "triton":
        request.getfixturevalue("triton")
    return (INTERPRETED if version == "triton" and not torch.cuda.is_available() else SIZES)[size]


@pytest.fixture
def lengths(sizes):
    return sizes[0]


@pytest.fixture
def width(sizes):
    return sizes[1]


def offsets_of(lengths):
    return torch.tensor([0, *lengths]).cumsum(0)


@pytest.mark.parametrize(("gates", "states"), [(3, 1), (4, 2)], ids=["gru", "lstm"])
def test_recurrence_equals_reference(matches_reference, lengths, width, gates, states):
    x, layer = torch.randn(sum(lengths), gates * width), torch.randn(width + 1, gates * width) / width**0.5
    state = torch.randn(len(lengths), states * width)
    matches_reference(lambda x, layer, state: recur(x, layer, offsets_of(lengths), state), x, layer, state)


@pytest.mark.parametrize("kind", [torch.nn.GRU, torch.nn.LSTM])
def test_recurrence_is_pytorchs_and_can_be_carried_on(kind):
    theirs, x = kind(5, 7), torch.randn(30, 5)
    projected = x @ theirs.weight_ih_l0.T + theirs.bias_ih_l0
    layer = torch.cat([theirs.weight_hh_l0.T, theirs.bias_hh_l0[None]])
    first, state = recur(projected[:11], layer, offsets_of([11]))
    rest, _ = recur(projected[11:], layer, offsets_of([19]), state)
    torch.testing.assert_close(torch.cat([first, rest]), theirs(x)[0])


@pytest.mark.parametrize("reverse", [False, True])
def test_running_sum_equals_reference(matches_reference, lengths, width, reverse):
    matches_reference(lambda x: running_sum(x, offsets_of(lengths), 0.9, reverse), torch.randn(sum(lengths), width))


def test_running_sum_restarts_with_each_sequence():
    x, offsets = torch.tensor([[1.0], [2], [4], [8]]), offsets_of([3, 1])
    assert running_sum(x, offsets)[:, 0].tolist() == [1, 3, 7, 8]
    assert running_sum(x, offsets, 0.5, reverse=True)[:, 0].tolist() == [3, 4, 4, 8]


def test_memory_equals_reference(matches_reference, lengths, width):
    rows = sum(lengths)
    inputs = (torch.randn(rows, 7).softmax(1), torch.rand(rows, width), torch.randn(rows, width), torch.randn(7, width))
    matches_reference(lambda *args: read_and_write(*args, offsets_of(lengths)), *inputs)


def test_excitation_equals_reference(matches_reference, lengths, width):
    rows = sum(lengths)
    ranges = Ranges(offsets_of(lengths)[:-1].repeat_interleave(torch.tensor(lengths)), torch.arange(rows))
    time = 10**6 * (1_700_000_000 + (torch.rand(rows) * 8 - 2).exp().long().cumsum(0))  # with ties
    matches_reference(lambda q, k: excite(q, k, time, time, ranges, 0.6), *torch.randn(2, rows, 2 * width))


def graph_inputs(rows, width, nodes=11):
    d = width
    shapes = ((nodes, 2 * d), (d + 1, 3 * d), (d + 1, 5 * d), (3, d + 1, d), (3, 2, d), (d + 1, 2 * d), (nodes,))
    weights = [torch.randn(shape) / d**0.5 for shape in (*shapes, (d + 1, 3 * d))]
    concepts = torch.randint(nodes, (rows, 2))
    concepts[torch.rand(rows) < 0.7, 1] = -1
    return torch.randn(rows, 3 * d), concepts, torch.rand(2, nodes, nodes), weights


@pytest.mark.parametrize(("lengths", "width"), SIZES.values(), ids=SIZES)
def test_propagation_equals_reference(matches_reference, lengths, width):
    drive, concepts, graph, weights = graph_inputs(sum(lengths), width)
    answered = torch.rand(len(drive)) < 0.9

    def operation(drive, *weights):
        return propagate(drive, concepts, answered, offsets_of(lengths), graph.to(drive), GraphWeights(*weights))

    if len(drive) == 1:
        assert not operation(drive, *weights)[0].any()
    else:
        matches_reference(operation, drive, *weights)


def test_propagation_uses_one_dropout_mask_in_both_passes():
    drive, concepts, graph, weights = graph_inputs(12, 8)

    def total(drive):
        torch.manual_seed(1)
        answered = torch.ones(12, dtype=torch.bool)
        return propagate(drive, concepts, answered, offsets_of([12]), graph, GraphWeights(*weights), 0.4)[0].sum()

    (gradient,) = torch.autograd.grad(total(drive.requires_grad_()), drive)
    step = 1e-3 * gradient / gradient.norm()
    assert ((total(drive + step) - total(drive - step)) / 2e-3).item() == pytest.approx(
        gradient.norm().item(), rel=0.02
    )
