"""The logs of an experiment: named, checked, and light enough to send to a worker."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sparsekt.data.array_file import fingerprint
from sparsekt.data.log import Log
from sparsekt.data.question_bank import QuestionBank
from sparsekt.errors import InputError
from sparsekt.evaluation.ahead import Ahead
from sparsekt.evaluation.protocols import Splitting
from sparsekt.files import check_output
from sparsekt.models.registry import ModelKind
from sparsekt.reading.cells.own_columns import with_columns
from sparsekt.reading.question_bank import read_bank
from sparsekt.reading.read import LogLike, read_log
from sparsekt.reading.tables.opening import TableLike


@dataclass(frozen=True, eq=False)
class Dataset:
    """A log, with how it is split and scored."""

    name: str
    log: Log
    digest: str  # of all that it holds but its name
    folds: list[int]
    splitting: Splitting
    ahead: Ahead | None
    bank: QuestionBank | None

    @property
    def is_pykts(self) -> bool:
        """Whether it follows the protocol of the published figures."""
        return self.splitting == Splitting() and self.ahead is None and self.log.split is None


def named_logs(logs: LogLike | Sequence[LogLike] | Mapping[str, LogLike]) -> list[tuple[str, Log]]:
    """Unless a dict names them, each is called after its file."""
    if isinstance(logs, Mapping):
        named = [(str(name), read_log(log)) for name, log in logs.items()]
    else:
        read = [read_log(log) for log in (logs if isinstance(logs, list | tuple) else [logs])]
        named = [(_short_name(log.source.name), log) for log in read]
    if not named:
        raise InputError("Give at least one log.")
    check_names("log", [name for name, _ in named])
    return named


def check_names(kind: str, names: list[str]) -> None:
    for name in names:
        if names.count(name) > 1 or Path(name).name != name or name in ("", ".."):
            raise InputError(f"Each {kind} needs a file name of its own, for its folder. Rename {name!r}.")


def make_dataset(
    name: str,
    log: Log,
    kinds: Iterable[ModelKind],
    output: Path,
    folds: int | Iterable[int] | None = None,
    splitting: Splitting = Splitting(),  # noqa: B008
    ahead: Ahead | None = None,
    questions: TableLike | None = None,
) -> Dataset:
    """Refuses now what would fail in every run. By default it has all the folds of its protocol."""
    check_output(output, *log.source.files)
    log.require_honest_layout()
    possible = splitting.folds(log)
    folds = possible if folds is None else folds
    wanted = list(dict.fromkeys(folds)) if isinstance(folds, Iterable) else [folds]
    if not wanted:
        raise InputError("Give at least one fold.")
    chosen = possible if len(possible) == 1 else wanted
    for fold in chosen:
        splitting.protocol(log, fold).split(log)
    bank = None if questions is None else read_bank(questions, log.source.reading)
    # Further columns are left out of the digest, so that adding a model that reads one keeps the others' runs.
    digest = fingerprint(*log.content(), splitting, ahead, *(vars(bank).values() if bank else ()))
    log = with_columns(log, [column for kind in kinds for column in kind.columns()])
    without_input = log.subset(np.ones(len(log), bool))  # a worker needs none of the input's rows
    return Dataset(name, without_input, digest, chosen, splitting, ahead, bank)


def _short_name(source: str) -> str:
    path = Path(source).resolve()
    return path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
