from unittest import mock

import pytest
import torch

from sparsekt.kernels import acquiring


@pytest.mark.parametrize(("width", "sequences"), [(1, 1), (19, 5), (64, 70)])
def test_feel_and_acquire_equals_reference(matches_reference, width, sequences):
    offsets = torch.cat([torch.zeros(1, dtype=torch.long), torch.randint(1, 30, (sequences,)).cumsum(0)])
    rows = int(offsets[-1])
    kept = (torch.rand(rows, width) > 0.3) / 0.7

    def operation(*tensors):
        with mock.patch.object(acquiring, "drop", lambda ones, _: ones * kept):
            return acquiring.feel_and_acquire(*tensors, offsets, 0.3)

    sums = (torch.randn(rows, blocks * width) for blocks in (3, 2))
    weights = (torch.randn(width, blocks * width) / width**0.5 for blocks in (3, 2))
    matches_reference(operation, *sums, torch.randn(1, width), *weights)
