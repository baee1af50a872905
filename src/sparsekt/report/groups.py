"""Splitting a log by one of its columns, for a page each."""

import hashlib
import re
from collections import Counter
from typing import NamedTuple

import pandas as pd

from sparsekt.data.log import Log
from sparsekt.errors import InputError, option
from sparsekt.reading.cells.own_columns import text_column
from sparsekt.report.labels import short_labels

MAX_PAGES = 500
_LONGEST_SLUG = 40  # characters, of up to 4 bytes each; a file's whole name may have 255


class Group(NamedTuple):
    value: str
    label: str
    slug: str  # for a file's name


def groups_of(log: Log, header: str) -> tuple[list[Group], pd.Categorical]:
    """The values of a column that have answers, in order, and each row's value. Empty cells are a group too."""
    column = text_column(log, header)
    values = sorted(column[log.answered].unique())
    if len(values) > MAX_PAGES:
        raise InputError(
            f"{header!r} has {len(values):,} values, and the limit is {MAX_PAGES} pages. "
            f"Pick some with {option('where')}."
        )
    labels, uses = short_labels(values), Counter(value.casefold() for value in values)
    groups = [Group(value, labels[value] or "(empty)", _slug(value, uses[value.casefold()] == 1)) for value in values]
    return groups, column


def _slug(value: str, alone: bool) -> str:
    """The value itself if that is safe on any system. Else what is safe of it, and after a dot a digest of it all.

    >>> _slug("7A", alone=True), _slug("../7A", alone=True)
    ('7A', '-7A.e17dba400018')
    """
    safe = re.sub(r"[^\w-]+", "-", value)[:_LONGEST_SLUG]
    return value if value and alone and safe == value else f"{safe}.{hashlib.sha256(value.encode()).hexdigest()[:12]}"
