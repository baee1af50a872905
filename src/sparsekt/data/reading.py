"""How to read a log. A model keeps this, to read later exports the same way."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Reading:
    """Every field is plain JSON. One that is not set is worked out from the file."""

    columns: dict[str, str] = field(default_factory=dict)  # role (such as "student") to header
    time_unit: str | None = None
    date_order: str | None = None
    encoding: str | None = None
