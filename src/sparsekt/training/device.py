"""Where to compute."""

import torch

from sparsekt.errors import InputError


def pick_device(name: str | None = None) -> torch.device:
    """The named device, or the best one present."""
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:  # by how PyTorch was built
        raise InputError(f"The device {name!r} is not available here. Use cpu, or cuda with a GPU.") from error
