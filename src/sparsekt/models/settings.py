"""Settings: typed, checked, and with one name across models."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from sparsekt.errors import InputError, unknown_name

MAX_SIZE = 4096  # for every width and count that shapes a network
_UNBOUNDED = {"batch_size", "epochs", "patience"}
DROPOUTS = [0.05, 0.1, 0.2, 0.3, 0.5]

Space = dict[str, list[float] | tuple[float, float]]


@dataclass(frozen=True)
class Settings:
    """What the trainer needs. Each model's settings extend these, and may change their defaults."""

    learning_rate: float = 3e-3
    batch_size: int = 64  # sequences a step
    weight_decay: float = 0.1  # decoupled, as in AdamW
    averaging: float = 1.0  # the model kept is a running average of about so many epochs' weights
    epochs: int = 200  # at most
    patience: int = 5  # epochs without a better validation AUC

    # What `tune` tries: a list of choices, or a (lowest, highest) range on a logarithmic scale. Settings of
    # every parent class are tried too.
    space: ClassVar[Space] = {"learning_rate": (3e-4, 2e-2), "weight_decay": (0.003, 1.0)}

    @classmethod
    def search_space(cls) -> Space:
        return {name: values for base in cls.__mro__[::-1] for name, values in vars(base).get("space", {}).items()}

    @classmethod
    def parse(cls, given: Mapping[str, Any], model: str) -> Self:
        """From values or their text, as typed after `--set`."""
        kinds = {field.name: field.type for field in fields(cls)}
        for name in given.keys() - kinds.keys():
            raise unknown_name(f"setting of {model}", name, sorted(kinds))
        return cls(**{name: _checked(name, value, kinds[name]) for name, value in given.items()})

    def __post_init__(self) -> None:
        self.require("learning_rate", self.learning_rate > 0, "above 0")
        self.require("dropout", getattr(self, "dropout", 0) < 1, "below 1")
        heads = getattr(self, "heads", 1)
        self.require("width", getattr(self, "width", 0) % heads == 0, f"a multiple of heads ({heads})")

    def require(self, name: str, holds: bool, condition: str) -> None:
        if not holds:
            raise InputError(f"The setting {name} must be {condition}, not {getattr(self, name)}.")


def _checked(name: str, value: Any, kind: Any) -> Any:
    whole = "int" in str(kind)
    if not whole and "float" not in str(kind):  # a user's model may have other kinds
        return {"true": True, "false": False}.get(str(value).lower(), value) if "bool" in str(kind) else value
    if value is None and "None" in str(kind):
        return None
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    most = MAX_SIZE if whole and name not in _UNBOUNDED else 1e12
    if not whole <= number <= most or (whole and not number.is_integer()):
        expected = f"a whole number from 1 to {most:,.0f}" if whole else "a number, 0 or more"
        raise InputError(f"The setting {name} must be {expected}, not {value!r}.")
    return int(number) if whole else number
