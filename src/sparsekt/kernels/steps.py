"""Packed sequences rearranged step by step, for the plain versions of the recurrences."""

from collections.abc import Iterator

import torch
from torch import Tensor


class Steps:
    """Each step holds the sequences that are still running, longest first: so it is a prefix of the step before.

    Given `longest`, every step holds them all instead, with zeros for those that have ended. Then no shape depends on
    the data, and nothing waits for the device.
    """

    def __init__(self, offsets: Tensor, rows: int, longest: int | None = None) -> None:
        sequence, step = locate(offsets, rows)
        self.order = offsets.diff().argsort(descending=True, stable=True)
        self.rank = self.order.argsort()
        if longest is None:
            running = step.bincount()
            self.counts, first = running.tolist(), (running.cumsum(0) - running)[step]
        else:
            self.counts, first = [len(self.order)] * longest, step * len(self.order)
        self.place = first + self.rank[sequence]

    def split(self, *by_row: Tensor) -> Iterator[tuple[Tensor, ...]]:
        """For each step, its rows of each tensor."""
        return zip(*(self.arrange(x).split(self.counts) for x in by_row), strict=True)

    def arrange(self, by_row: Tensor) -> Tensor:
        """The rows of one step after those of another."""
        return by_row.new_zeros(sum(self.counts), *by_row.shape[1:]).index_copy(0, self.place, by_row)

    def join(self, by_step: list[Tensor]) -> Tensor:
        return torch.cat(by_step)[self.place]


def locate(offsets: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """Each row's sequence, and its place in it."""
    row = torch.arange(rows, device=offsets.device)
    sequence = torch.searchsorted(offsets[1:], row, right=True)
    return sequence, row - offsets[sequence]
