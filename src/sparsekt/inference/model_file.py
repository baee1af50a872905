"""A trained model, and its file. The file holds nothing about any one student, and loading it runs no code."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from sparsekt.data.array_file import ArrayFile, Arrays, read_arrays
from sparsekt.data.read_options import ReadOptions
from sparsekt.data.schema import TIMESTAMP, Column
from sparsekt.data.vocabulary import Sizes, Vocabulary
from sparsekt.errors import InputError, option
from sparsekt.files import PathLike
from sparsekt.inference.building import build
from sparsekt.inference.inputs import Inputs
from sparsekt.inference.networks import Networks
from sparsekt.models.base import Model
from sparsekt.models.classical.averages import Averages
from sparsekt.models.classical.elo import Elo
from sparsekt.models.predictor import Predictor
from sparsekt.models.registry import MODELS, ModelName, find_model
from sparsekt.reading.tables.column import tidy
from sparsekt.training.device import placement, short_of_memory

FORMAT_VERSION = 2

# Under these, today's networks predict as those of format 1 did.
_SETTINGS_OF_FORMAT_1: dict[str, dict[str, object]] = {
    "sparsekt-adaptive": {"working_time": 480.0, "basic_statistics": True, "pretrained": False},
    "hawkes": {"own_timestamp": True},
}


@dataclass(repr=False)
class TrainedModel:
    """All that a model file holds."""

    predictor: Predictor
    inputs: Inputs
    averages: Averages  # two simple predictors of the same training answers, to judge it against
    elo: Elo | None  # format 1 had none
    reading: ReadOptions  # of the training log
    concept_names: dict[str, str]

    @property
    def model(self) -> Model | Predictor:
        """The instance of the class that was trained; of an ensemble, the first member."""
        return self.predictor.members[0] if isinstance(self.predictor, Networks) else self.predictor

    @property
    def vocabulary(self) -> Vocabulary:
        return self.inputs.vocabulary


def contents_of(model: TrainedModel) -> tuple[dict[str, Any], Arrays]:
    """The description and the arrays of its file."""
    predictor, vocabulary = model.predictor, model.vocabulary
    description = {
        "model": predictor.name,
        "members": len(predictor.members) if isinstance(predictor, Networks) else 1,
        "settings": asdict(predictor.settings),
        "sizes": asdict(predictor.sizes),
        "questions": vocabulary.questions,
        "concepts": vocabulary.concepts,
        "concept_names": model.concept_names,
        "vector_names": vocabulary.vector_names,
        "columns": [asdict(column) for column in model.inputs.columns],
        "stamped": model.inputs.stamped,
        "reading": asdict(model.reading),
        "elo": model.elo and asdict(model.elo.settings),
    }
    arrays = {
        "weights": predictor.arrays(),
        "vocabulary": {name: getattr(vocabulary, name) for name in ("question_concepts", "question_vectors")},
        "averages": model.averages.arrays(),
        "elo": model.elo.arrays() if model.elo else {},
    }
    return description, arrays


def read_file(path: PathLike) -> ArrayFile:
    """With its contents in the current format, whichever it was written in."""
    file = read_arrays(path, "model file", FORMAT_VERSION)
    if file.version == 1:
        _migrate_from_format_1(file.description, file.arrays)
    return file


@short_of_memory()
def restore(file: ArrayFile, path: PathLike, device: str | None, code: ModelName | None) -> TrainedModel:
    """`code` must name a user's own model: a file never picks code to run."""
    described, arrays = file.description, file.arrays
    kind = MODELS.get(described["model"]) if code is None else find_model(code)
    if kind is None or kind.name != described["model"]:
        ours = described["model"] in MODELS
        advice = f"Leave {option('model')} out" if ours else f"Name its code, as in {option('model', 'file.py:Class')}"
        raise InputError(f"{path} holds the model {described['model']!r}. {advice}.")
    sizes = Sizes(**described["sizes"])
    predictor = build(kind, sizes, described["settings"], members=described["members"], place=placement(device))
    averages = Averages(Averages.Settings(), sizes)
    elo = described["elo"] and Elo(Elo.Settings(**described["elo"]), sizes)
    for part, each in ("weights", predictor), ("averages", averages), ("elo", elo):
        if each:
            each.load_arrays(arrays.get(part, {}))
    ids = described["questions"], described["concepts"]
    tables = arrays["vocabulary"]
    vocabulary = Vocabulary(*ids, tables["question_concepts"], described["vector_names"], tables["question_vectors"])
    inputs = Inputs(vocabulary, sizes, tuple(Column(**each) for each in described["columns"]), described["stamped"])
    return TrainedModel(
        predictor, inputs, averages, elo, ReadOptions(**described["reading"]), described["concept_names"]
    )


def _migrate_from_format_1(description: dict[str, Any], arrays: Arrays) -> None:
    description["settings"] |= _SETTINGS_OF_FORMAT_1.get(description["model"], {})
    description |= {"vector_names": [], "columns": [asdict(TIMESTAMP)], "stamped": None, "elo": None}
    for kind in "questions", "concepts":  # "12.0" could be an id of its own, and is now read as "12"
        known = set(description[kind])
        tidied = {each: "----".join(map(tidy, each.split("----"))) for each in known}  # the parts of DataShop's too
        description[kind] = [each if tidied[each] in known else tidied[each] for each in description[kind]]
    weights, usual = arrays["weights"], arrays["vocabulary"]["question_concepts"]
    alone = description["members"] == 1
    arrays["weights"] = {f"0.{name}" if alone else name.removeprefix("networks."): x for name, x in weights.items()}
    arrays["vocabulary"]["question_vectors"] = usual[:, :0].astype("float32")
