import pytest
import torch

from sparsekt.kernels.dense import add_norm, drop, embed, linear
from sparsekt.kernels.waviness import waviness


@pytest.fixture(params=["numba", "triton"])
def fused(request):
    """Switches to each version of the kernels, and gives the most rows that it should get: the interpreter is slow."""
    if request.param == "triton":
        request.getfixturevalue("triton")
    return 150 if request.param == "triton" and not torch.cuda.is_available() else 3000


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 1, 1), (7, 20, 1), (63, 5, 37), (500, 64, 200)])
@pytest.mark.parametrize("relu", [False, True])
def test_linear_equals_reference(matches_reference, fused, rows, inputs, outputs, relu):
    rows = min(rows, fused)
    tensors = torch.randn(rows, inputs), torch.randn(inputs, outputs)
    matches_reference(lambda *args: linear(*args, relu=relu), *tensors)
    extras = torch.randn(outputs), torch.randn(rows, outputs)
    matches_reference(lambda *args: linear(*args, relu=relu), *tensors, *extras)


@pytest.mark.parametrize(("rows", "width"), [(1, 3), (63, 37), (900, 64)])
def test_add_norm_equals_reference(matches_reference, fused, rows, width):
    rows = min(rows, fused)
    x, residual, layer = *(torch.randn(2, rows, width) + 3), torch.randn(2, width)
    matches_reference(add_norm, x, residual, *layer)
    matches_reference(lambda x, gain, shift: add_norm(x, None, gain, shift), x, *layer)


@pytest.mark.parametrize(("rows", "width"), [(1, 1), (63, 37), (3000, 64)])
@pytest.mark.parametrize("entries", [5, 70])
def test_embed_equals_reference(matches_reference, fused, rows, width, entries):
    rows = min(rows, fused)
    index, table = torch.randint(-1, entries, (rows, 3)), torch.randn(entries, width)
    matches_reference(lambda table, onto: embed(table, index, onto), table, torch.randn(rows, width))
    matches_reference(lambda table: embed(table, index[:, 0]), table)


@pytest.mark.parametrize(("rows", "width"), [(2, 1), (63, 37), (500, 200)])
def test_waviness_equals_reference(matches_reference, rows, width):
    logits = torch.randn(rows, width)
    logits[rows // 2 :: 7] = logits[rows // 2 - 1 : -1 : 7]  # no change, where |Δ| has a corner
    matches_reference(lambda x: width * waviness(x, 0.3, 3.0), logits)


def test_kernels_refuse_what_would_read_outside_memory():
    with pytest.raises(IndexError):
        embed(torch.randn(5, 4), torch.tensor([5]))
    with pytest.raises(ValueError, match="shapes"):
        linear(torch.randn(5, 4), torch.randn(3, 3))


@pytest.mark.parametrize(
    ("operation", "finish"),
    [
        (lambda x: drop(x, 0.3), lambda x: x),
        (lambda x: linear(x, torch.eye(37), dropout=0.3), lambda x: x),
        (
            lambda x: add_norm(x, None, torch.ones(37), torch.zeros(37), 0.3),
            lambda x: torch.nn.functional.layer_norm(x, (37,)),
        ),
    ],
)
def test_dropout_uses_one_mask_in_both_passes(operation, finish):
    x, direction = torch.randn(900, 37, requires_grad=True), torch.randn(900, 37)
    torch.manual_seed(1)
    mask = drop(torch.ones(900, 37), 0.3)
    torch.manual_seed(1)
    got, expected = operation(x), finish(x * mask)
    torch.testing.assert_close(got, expected)
    torch.testing.assert_close(*(torch.autograd.grad(out, x, direction) for out in (got, expected)))


@pytest.mark.usefixtures("triton")
def test_triton_drops_the_same_cells_in_both_passes():
    x, direction, ones = torch.rand(90, 37).add(1).requires_grad_(), torch.randn(90, 37), torch.ones(37)
    torch.manual_seed(1)
    out = linear(x, torch.eye(37), relu=True, dropout=0.3)
    mask = (out > 0) / 0.7
    assert mask.mean().item() == pytest.approx(1, abs=0.04)
    torch.manual_seed(1)
    pairs = (out, x * mask), (add_norm(x, None, ones, 0 * ones, 0.3), torch.nn.functional.layer_norm(x * mask, (37,)))
    for pair in pairs:
        torch.testing.assert_close(*pair)
        torch.testing.assert_close(*(torch.autograd.grad(each, x, direction) for each in pair))
    assert not torch.equal(out, linear(x, torch.eye(37), relu=True, dropout=0.3))


def test_dropout_masks_are_unbiased_and_independent():
    first, second = (drop(torch.ones(400_000), 0.3) for _ in range(2))
    assert first.mean() == pytest.approx(1, abs=0.005)
    neighbours = [first.roll(shift) for shift in (1, 2, 16, 64, 256)]
    assert torch.corrcoef(torch.stack([first, second, *neighbours]))[0, 1:].abs().max() < 0.006
