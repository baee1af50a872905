"""The Triton kernels. None waits for the device or adds atomically, so a step can be replayed, and repeats exactly.

Each module is imported on first use, as Triton may be absent.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any


def __getattr__(name: str) -> Any:
    if not find_spec(f"{__name__}.{name}"):
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
