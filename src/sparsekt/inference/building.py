"""From a kind of model to an untrained predictor."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from sparsekt.data.history import History
from sparsekt.data.sequences import chunks
from sparsekt.data.vocabulary import Sizes
from sparsekt.errors import InputError, option
from sparsekt.inference.networks import MAX_MEMBERS, Networks
from sparsekt.models.base import Model
from sparsekt.models.predictor import Predictor
from sparsekt.models.registry import ModelKind
from sparsekt.training.device import ON_THE_CPU, Placement
from sparsekt.training.loop import seeded

MAX_PARAMETERS = 500_000_000  # training holds six numbers for each, so this takes 12 GB
_FEW_PARAMETERS = 20_000_000  # so many are quicker to make than to count


def build(
    kind: ModelKind,
    sizes: Sizes,
    settings: Mapping[str, object],
    *,
    train: History | None = None,
    members: int = 1,
    seed: int = 0,
    place: Placement = ON_THE_CPU,
) -> Predictor:
    """`train` fills in those defaults of a network that depend on the log. `members` makes an ensemble."""
    if not 1 <= members <= MAX_MEMBERS:
        raise InputError(f"An ensemble has 1 to {MAX_MEMBERS} members, not {members}.")
    if not issubclass(kind, Model):
        if members > 1:
            raise InputError(f"{kind.name} fits the same way from every seed, so leave out {option('ensemble')}.")
        return kind(kind.Settings.parse(settings, kind.name), sizes)
    given = kind.Settings.parse(settings, kind.name)
    if kind.context is None and (given.context, given.scoring_context) != (kind.Settings.context, None):
        raise InputError(f"{kind.name} sees a student's whole history, so it takes no context.")
    defaults = kind.defaults_for(train, len(chunks(train, context=given.context)), sizes) if train else {}
    checked = kind.Settings.parse({**defaults, **settings}, kind.name)

    def networks() -> list[Model]:
        made = []
        for member in range(members):
            with seeded(seed + member, 0):
                made.append(kind(checked, sizes).eval())
        return made

    return Networks([network.to(place.home) for network in _within_the_limit(networks, kind.name)], place)


def _within_the_limit(make: Callable[[], list[Model]], name: str) -> list[Model]:
    with suppress(_OverBudget), _Budget(_FEW_PARAMETERS):
        return make()
    try:
        with torch.device("meta"), _Budget(MAX_PARAMETERS):  # which takes no memory, but a second to start
            make()
    except _OverBudget:
        raise InputError(
            f"With these settings {name} has over the limit of {MAX_PARAMETERS:,} parameters. Lower its width or depth."
        ) from None
    return make()


class _OverBudget(Exception):
    pass


class _Budget(TorchFunctionMode):
    """Raises before the tensors made under it would hold more than so many numbers."""

    def __init__(self, numbers: int) -> None:
        self.left = numbers

    def __torch_function__(self, function: Callable, _: Any, arguments: tuple = (), keywords: Any = None) -> Any:
        if arguments and function in (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn):
            self.left -= math.prod(arguments[0] if isinstance(arguments[0], tuple | list) else arguments)
            if self.left < 0:
                raise _OverBudget
        return function(*arguments, **keywords or {})
