"""The weights that the default model starts from. `sparsekt.training.pretrain` makes them."""

from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from sparsekt.data.array_file import read_arrays
from sparsekt.models.settings import Settings

PRETRAINED = Path(__file__).with_name("pretrained.safetensors")
SHAPE = "width", "heads", "blocks", "feed_forward_width"  # the settings that the weights depend on


def weights_for(settings: Settings) -> dict[str, Tensor]:
    """By name. A network of another shape gets none."""
    shape, weights = _read()
    return weights if all(getattr(settings, name) == value for name, value in shape.items()) else {}


@cache
def _read() -> tuple[dict[str, object], dict[str, Tensor]]:
    file = read_arrays(PRETRAINED, "file of pretrained weights", 1)
    return file.description["shape"], {name: torch.from_numpy(x) for name, x in file.arrays["weights"].items()}
