"""All that commands print goes through here, so that an id cannot drive the terminal."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    import pandas as pd

# Control characters but tab and line feed, and the marks that reverse the direction of text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def echo(text: str, err: bool = False) -> None:
    """Print a line, on standard error if `err`, with control characters spelt out as in \\x1b."""
    typer.echo(_CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text), err=err)


def as_text(frame: pd.DataFrame) -> str:
    return frame.to_string(index=False, float_format="{:z.3f}".format)


def show(as_json: bool, facts: dict[str, Any], text: str) -> None:
    echo(json.dumps(facts, default=_records) if as_json else text)


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    from sparsekt.reading.write import as_records

    return as_records(frame)
