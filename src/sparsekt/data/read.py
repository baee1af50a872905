"""Read a log."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sparsekt.data.log import NONE, Log, Source
from sparsekt.data.reading import Reading


def read_log(source: Any, *, like: Reading | None = None, **options: Any) -> Log:
    if isinstance(source, Log):
        return source
    if hasattr(source, "columns"):
        return _build(source if isinstance(source, pd.DataFrame) else source.to_pandas(), "the table", ())
    path = Path(source)
    if path.is_dir():
        frame = _pykt(path)
    elif path.suffix == ".parquet":
        frame = pd.read_parquet(path)
    else:
        frame = pd.read_csv(path, dtype={"student": str, "question": str, "concepts": str})
    return _build(frame, path.name, (path,))


def _pykt(folder: Path) -> pd.DataFrame:
    ids = json.loads((folder / "keyid2idx.json").read_text())
    raw = {key: {str(index): name for name, index in ids[key].items()} for key in ("uid", "concepts")}
    rows = pd.concat([pd.read_csv(folder / name, dtype=str) for name in ("train_valid.csv", "test.csv")])
    rows = rows.assign(concepts=rows.concepts.str.split(","), correct=rows.responses.str.split(","))
    rows = rows.assign(student=rows.uid.map(raw["uid"]))[["student", "concepts", "correct", "fold"]]
    rows = rows.explode(["concepts", "correct"], ignore_index=True)
    return rows.assign(concepts=rows.concepts.map(raw["concepts"])).astype({"correct": int, "fold": int})


def _build(frame: pd.DataFrame, name: str, files: tuple[Path, ...]) -> Log:
    def numbered(column: str) -> Any:
        if column not in frame:
            return np.full(len(frame), NONE), np.array([], dtype=object)
        codes, values = pd.factorize(frame[column])
        return codes, np.array([str(value) for value in values], dtype=object)

    student, student_ids = numbered("student")
    question, question_ids = numbered("question")
    cell, cells = numbered("concepts")
    index: dict[str, int] = {}
    sets = [[index.setdefault(part, len(index)) for part in text.split(";")] for text in cells] + [[NONE]]
    width = max(map(len, sets))
    time = None
    if "timestamp" in frame:
        moments = frame["timestamp"]
        if not pd.api.types.is_numeric_dtype(moments):
            moments = (pd.to_datetime(moments, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        time = moments.to_numpy(np.float64)
    order = np.lexsort((student,) if time is None else (time, student))
    offsets = np.concatenate([[0], np.cumsum(np.bincount(student))])
    return Log(
        student_ids,
        question_ids,
        np.array(list(index), dtype=object),
        np.array([row + [NONE] * (width - len(row)) for row in sets], dtype=np.int32),
        offsets,
        question[order].astype(np.int32),
        (cell[order] % len(sets)).astype(np.int32),
        frame["correct"].astype(float).fillna(-1).to_numpy(np.int8)[order],
        None if time is None else time[order],
        frame["fold"].to_numpy(np.int8)[order[offsets[:-1]]] if "fold" in frame else None,
        Source(name, lambda: frame, np.argsort(order), files=files),
    )
