"""Junyi Academy's problem log of 2015."""

from sparsekt.data.formats.companions import Companion
from sparsekt.data.formats.format import Format
from sparsekt.data.reading import Reading
from sparsekt.data.tables.table import Table


def _add_topics(table: Table, format: Format, _: Reading) -> tuple[Table, Format]:
    exercises = Companion(table, "junyi_Exercise_table.csv", "each exercise's topic", without="--column concepts=")
    derived = {"topic": lambda: exercises.look_up("exercise", "name", "topic")}
    return table.extended(derived, *exercises.places()), format


JUNYI = Format(
    "junyi",
    "Junyi Academy",
    Reading(
        {
            "student": "user_id",
            "question": "exercise",
            "concepts": "topic",
            "correct": "correct",
            "timestamp": "time_done",
        },
        untagged="drop",
    ),
    headers=("user_id", "exercise", "correct", "time_done"),
    prepare=_add_topics,
    required=("timestamp",),
)
