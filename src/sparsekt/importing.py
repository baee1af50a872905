"""Importing the large libraries without the garbage collector's searching them again and again."""

import gc
import sys
from importlib import import_module
from types import ModuleType

_FROZEN_BY_PYTHON = 1000  # objects; 3.12 starts with a few hundred


def import_quickly(name: str) -> ModuleType:
    """PyTorch and pandas make a million lasting objects, and collecting among them would be a third of the time."""
    if name in sys.modules or not gc.isenabled() or gc.get_freeze_count() > _FROZEN_BY_PYTHON:
        return import_module(name)  # nothing to load, or the program manages the collector itself
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.unfreeze()  # which leaves them in the oldest generation, unsearched
        gc.enable()
