"""The Triton kernels. None waits for the device or adds atomically, so a step can be replayed, and repeats exactly.

Each module is imported on first use, as Triton may be absent.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from sparsekt.errors import InputError
from sparsekt.kernels.choice import SWITCH


def __getattr__(name: str) -> Any:
    if not find_spec(f"{__name__}.{name}"):
        raise AttributeError(name)
    if not find_spec("triton"):
        raise InputError(f"{SWITCH} asks for Triton, which is not installed. Install it, or unset {SWITCH}.")
    return import_module(f"{__name__}.{name}")
