"""The one attention operation, over packed sequences."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from sparsekt.kernels import gpu
from sparsekt.kernels.choice import uses_numba, uses_triton
from sparsekt.kernels.cpu.attention import Attention
from sparsekt.kernels.ranges import Ranges
from sparsekt.kernels.rules import CONE_EPSILON, DENSE, MIN_DECAY, Rule, Selection


def attend(
    queries: Tensor,  # (queries, width)
    keys: Tensor,  # (keys, width)
    values: Tensor,  # (keys, width)
    ranges: Ranges,
    heads: int,
    rule: Rule = DENSE,
    *,
    slope: Tensor | None = None,  # (heads,) each score loses slope × distance
    decay: Tensor | None = None,  # (heads,) it then shrinks at this rate, as in AKT
    cone: Tensor | None = None,  # (heads,) constants; see below
    dropout: float = 0.0,
    kept: Tensor | None = None,  # (queries, heads, longest range + 1) zeros, to receive the weights by distance
) -> Tensor:
    """Each query's weighted average of the values in its range, or zeros if the range is empty.

    A head whose `cone` is above 0 scores by penumbral cones (Tseng et al., 2023). Its queries and keys stand for
    points under a light at height 1, and in place of their product it takes -`cone` times the squared height of
    the lowest point whose shadow holds both.
    """
    if slope is not None and decay is not None and slope.requires_grad:
        raise ValueError("Attention can learn a slope or a decay, not both.")
    if queries.shape[1] % heads or any(rate is not None and rate.shape != (heads,) for rate in (slope, decay, cone)):
        raise ValueError(f"With {heads} heads, the width must be a multiple of that, and so many rates given.")
    if rule.selection == Selection.TOPK and rule.k < 1:
        raise ValueError("topK must keep at least one key.")
    if rule.selection == Selection.SOFT and rule.k >= 1:
        rule = DENSE
    if cone is not None:
        points = _as_points(keys, cone)
        queries, keys = points if queries is keys else _as_points(queries, cone), points
    arguments = queries, keys, values, slope, decay, ranges, heads, rule, dropout, kept
    if uses_triton(queries) and cone is None:
        return gpu.attention.Attention.apply(*arguments)
    return Attention.apply(*arguments, cone) if uses_numba(queries) else reference(*arguments, cone)


def reference(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    slope: Tensor | None,
    decay: Tensor | None,
    ranges: Ranges,
    heads: int,
    rule: Rule,
    dropout: float,
    kept: Tensor | None,
    cone: Tensor | None,
) -> Tensor:
    q, k, v = (x.unflatten(1, (heads, -1)).transpose(0, 1) for x in (queries, keys, values))

    def products(rows: slice, columns: slice) -> Tensor:
        plain = q[:, rows] @ k[:, columns].mT
        if cone is None:
            return plain
        return torch.where(cone[:, None, None] > 0, -cone[:, None, None] * _ancestor(q[:, rows], k[:, columns]), plain)

    scores, seen = ranges.band(products) / math.sqrt(q.shape[-1]), ranges.by_distance[1]  # (heads, queries, distances)
    distance = torch.arange(seen.shape[1], device=seen.device)
    if slope is not None:
        scores = scores - slope[:, None, None] * distance
    if decay is not None:
        nearer = functional.pad(_softmax(scores.detach(), seen).cumsum(-1), (1, -1))
        scores = scores * torch.exp(-decay[:, None, None] * (distance * nearer).sqrt()).clamp(min=MIN_DECAY)
    weights = functional.dropout(_select(scores, seen, rule), dropout)
    if kept is not None:
        kept[..., : len(distance)] = weights.detach().transpose(0, 1)[..., : kept.shape[2]]
    return ranges.weighted_sum(weights, v).transpose(0, 1).flatten(1)


def _as_points(x: Tensor, cone: Tensor) -> Tensor:
    """In a head with cones, the last feature becomes a height from 0 to 1, which also scales the others."""
    x = x.unflatten(1, (len(cone), -1))
    points = functional.pad(x[..., :-1], (0, 1), value=1.0) * x[..., -1:].sigmoid()
    return torch.where(cone[:, None] > 0, points, x).flatten(1)


def _ancestor(queries: Tensor, keys: Tensor) -> Tensor:
    """For each pair of points, the squared height of the lowest one whose shadow holds both."""
    gap = torch.cdist(queries[..., :-1], keys[..., :-1], compute_mode="donot_use_mm_for_euclid_dist")
    query, key = queries[..., -1:].square(), keys[..., -1:].square().mT  # squared heights
    overlap = (sum((1 - x.clamp(max=1) + CONE_EPSILON).sqrt() for x in (query, key)) - gap) / 2
    apart = ((gap.square() + key - query) / (2 * gap + CONE_EPSILON)).square() + query
    return torch.where(overlap < 0, apart, torch.maximum(torch.maximum(query, key), 1 - overlap.square()))


def _softmax(scores: Tensor, among: Tensor) -> Tensor:
    return scores.masked_fill(~among, torch.finfo(scores.dtype).min).softmax(-1) * among


def _select(scores: Tensor, seen: Tensor, rule: Rule) -> Tensor:
    if rule.selection == Selection.ADAPTIVE:
        return _entmax(scores, seen)
    probability = _softmax(scores, seen)
    if rule.selection == Selection.DENSE:
        return probability
    if rule.selection == Selection.MAXOUT:
        return probability / probability.amax(-1, keepdim=True).clamp(min=1 / rule.k)

    ranked, order = scores.detach().masked_fill(~seen, -math.inf).sort(-1, descending=True)
    if rule.selection == Selection.TOPK:
        threshold = ranked[..., : int(rule.k)][..., -1:]
        sparse = _softmax(probability, seen & (scores >= threshold))
        return torch.where(seen.sum(-1, keepdim=True) > rule.k, sparse, probability)

    needed = (probability.gather(-1, order).cumsum(-1) < rule.k).sum(-1, keepdim=True) + 1
    first_left_out = functional.pad(ranked, (0, 2), value=-math.inf).gather(-1, needed)
    return _softmax(probability, seen & ((scores > first_left_out) | (scores == ranked[..., :1])))


def _entmax(scores: Tensor, seen: Tensor) -> Tensor:
    """max(score / 2 − threshold, 0)², with the threshold at which these sum to 1 (Peters et al., 2019)."""
    top = scores.detach().masked_fill(~seen, -math.inf).amax(-1, keepdim=True)
    half = torch.where(seen, (scores - top.nan_to_num(neginf=0)) / 2, -2.0).clamp(min=-2.0)
    ranked = half.sort(-1, descending=True).values
    count = torch.arange(1, scores.shape[-1] + 1, device=scores.device)
    mean, mean_square = ranked.cumsum(-1) / count, ranked.square().cumsum(-1) / count
    thresholds = mean - (1 / count - (mean_square - mean.square())).clamp(min=1e-20).sqrt()
    support = (thresholds < ranked).sum(-1, keepdim=True)
    return (half - thresholds.gather(-1, support - 1)).clamp(min=0).square() * seen
