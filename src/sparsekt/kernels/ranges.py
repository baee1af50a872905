"""Which keys each query may see."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from sparsekt.kernels.cpu.tiles import FIRST_KEY, KEYS, plan_tiles

_QUERIES_ON_CPU, _QUERIES_ELSEWHERE = 256, 1024  # in a block
_longest_sequence: ContextVar[int | None] = ContextVar("longest_sequence", default=None)


@contextmanager
def sequences_up_to(rows: int) -> Iterator[None]:
    """Promises that no range is longer, so that nothing need wait for the device to find that out."""
    token = _longest_sequence.set(rows)
    try:
        yield
    finally:
        _longest_sequence.reset(token)


@dataclass(frozen=True)
class Ranges:
    """Query i sees keys start[i]:stop[i], and key own[i] (at or after stop[i]) if `own` is given.

    The last key of a range is at distance 1 from the query; its own key is at distance 0.
    """

    start: Tensor  # (queries,) int64
    stop: Tensor
    own: Tensor | None = None
    most: int | None = None  # keys in a range, if that is known

    def __getitem__(self, queries: Tensor | slice) -> "Ranges":
        own = None if self.own is None else self.own[queries]
        return Ranges(self.start[queries], self.stop[queries], own, self.most)

    def last(self, keys: int) -> "Ranges":
        """Only so many of each range's keys, the nearest."""
        return replace(self, start=torch.maximum(self.start, self.stop - keys), most=keys)

    @cached_property
    def longest(self) -> int:
        """No key is at a greater distance."""
        known = self.most or _longest_sequence.get()
        return known or (int((self.stop - self.start).max()) if len(self.start) else 0)

    @cached_property
    def table(self) -> Tensor:
        """(queries, 3): start, stop and own, which is -1 if there is none."""
        own = torch.full_like(self.start, -1) if self.own is None else self.own
        return torch.stack([self.start, self.stop, own], dim=1)

    def check_shapes(self, queries: Tensor, *keys: Tensor) -> None:
        if len(self.start) != len(queries) or any(x.shape != (len(keys[0]), queries.shape[1]) for x in keys):
            shapes = [tuple(x.shape) for x in (queries, *keys)]
            raise ValueError(f"{len(self.start)} ranges do not fit queries and keys of {shapes}.")

    def check(self, queries: Tensor, *keys: Tensor) -> None:
        """Raise ValueError unless shapes and bounds fit. The CPU's kernels would read outside the keys."""
        self.check_shapes(queries, *keys)
        if self._bounds[0] < 0 or self._bounds[1] > len(keys[0]):
            raise ValueError(f"Ranges over keys {self._bounds} do not fit {len(keys[0])} keys.")

    @cached_property
    def _bounds(self) -> tuple[int, int]:
        first, count = self.tiles.numpy()[:, [FIRST_KEY, KEYS]].T
        return int(first.min()), int((first + count).max())

    @cached_property
    def tiles(self) -> Tensor:
        return torch.from_numpy(plan_tiles(self.table.numpy()))

    @cached_property
    def by_distance(self) -> tuple[Tensor, Tensor]:
        """(queries, distances): the key at each distance, or any if there is none, and whether there is one."""
        start, stop, own = self.table[:, :, None].unbind(1)
        distance = torch.arange(self.longest + 1, device=start.device)
        key = torch.where(distance > 0, stop - distance, own)
        return key, key >= torch.where(distance > 0, start, 0)

    @cached_property
    def blocks(self) -> list[tuple[slice, slice, Tensor]]:
        """Runs of queries, each with the keys that they span, and where in those is the key at each distance."""
        size, blocks = _QUERIES_ON_CPU if self.start.is_cpu else _QUERIES_ELSEWHERE, []
        on_host = self.table.cpu()  # one wait for the device, not one for each run
        for first in range(0, max(len(self.start), 1), size):
            queries = slice(first, first + size)
            start, stop, own = on_host[queries].T.tolist()
            keys = slice(min(start, default=0), max([0, *stop, max(own, default=-1) + 1]))
            place = (self.by_distance[0][queries] - keys.start).clamp(0, keys.stop - keys.start)
            blocks.append((queries, keys, place))
        return blocks

    def band(self, pairwise: Callable[[slice, slice], Tensor]) -> Tensor:
        """(heads, queries, distances), from a function of some queries and keys that gives (heads, queries, keys)."""
        pieces = []
        for queries, keys, place in self.blocks:
            pairs = functional.pad(pairwise(queries, keys), (0, 1))  # in case they span no key
            pieces.append(pairs.gather(2, place.expand(len(pairs), -1, -1)))
        return torch.cat(pieces, 1)

    def weighted_sum(self, band: Tensor, values: Tensor) -> Tensor:
        """(heads, queries, depth), from (heads, keys, depth). The band must be 0 where there is no key."""
        pieces = []
        for (_, keys, place), weights in zip(self.blocks, band.split([len(b[2]) for b in self.blocks], 1), strict=True):
            spanned = values[:, keys]
            pairs = weights.new_zeros(*weights.shape[:2], keys.stop - keys.start + 1)
            pieces.append(pairs.scatter_add(2, place.expand_as(weights), weights)[..., : spanned.shape[1]] @ spanned)
        return torch.cat(pieces, 1)
