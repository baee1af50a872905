"""The models by name, and finding a user's own."""

import re
import runpy
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import FunctionType
from uuid import uuid4

from sparsekt.errors import InputError, unknown_name
from sparsekt.models.adaptive.network import SparseKTAdaptive
from sparsekt.models.akt import AKT
from sparsekt.models.atkt import ATKT
from sparsekt.models.base import Model
from sparsekt.models.dkt import DKT
from sparsekt.models.dkt_plus import DKTPlus
from sparsekt.models.dkvmn import DKVMN
from sparsekt.models.gkt import GKT
from sparsekt.models.hawkes import HawkesKT
from sparsekt.models.iekt import IEKT
from sparsekt.models.kqn import KQN
from sparsekt.models.saint import SAINT
from sparsekt.models.sakt import SAKT
from sparsekt.models.simplekt import SimpleKT
from sparsekt.models.sparsekt import SparseKTSoft, SparseKTTopK

_CLASSES: tuple[type[Model], ...] = (
    DKT,
    DKTPlus,
    KQN,
    DKVMN,
    ATKT,
    GKT,
    SAKT,
    SAINT,
    AKT,
    HawkesKT,
    IEKT,
    SimpleKT,
    SparseKTSoft,
    SparseKTTopK,
    SparseKTAdaptive,
)
MODELS = {model.name: model for model in _CLASSES}
DEFAULT_MODEL = SparseKTAdaptive.name


ENTRY_POINTS = "sparsekt.models"

ModelName = str | type[Model]  # one of ours, an entry point's, "path/to/file.py:Class", or the class itself


def find_model(model: ModelName) -> type[Model]:
    found: object = model
    if isinstance(model, str):
        if model.lower() in MODELS:
            return MODELS[model.lower()]
        found = _from_file(*model.rsplit(":", 1)) if ".py:" in model else _from_entry_point(model)
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise InputError(f"{model} is not a subclass of sparsekt.models.base.Model.")
    if MODELS.get(found.name, found) is not found or not re.fullmatch(r"\w[\w+.-]*", found.name):
        raise InputError(f"Give {found.__name__} another name: {found.name!r} is taken, or unfit for a folder.")
    return found


def source_of(kind: type[Model]) -> list[str]:
    """The code of a user's model, so that an edit is not mistaken for a run already made. Empty for ours."""
    files = {
        member.__code__.co_filename
        for base in kind.__mro__[: kind.__mro__.index(Model)]
        if base not in MODELS.values()
        for member in vars(base).values()
        if isinstance(member, FunctionType)
    }
    return [Path(file).read_text() if Path(file).is_file() else uuid4().hex for file in sorted(files)]


def _from_file(path: str, name: str) -> object:
    if not Path(path).is_file():
        raise InputError(f"There is no file {path} to take the model {name} from.")
    defined = _run_file(Path(path).resolve(), Path(path).read_bytes())
    if name not in defined:
        classes = (key for key, value in defined.items() if isinstance(value, type) and issubclass(value, Model))
        raise unknown_name(f"class in {path}", name, classes)
    return defined[name]


@cache
def _run_file(path: Path, _content: bytes) -> dict[str, object]:
    """Once for each version of the file."""
    return runpy.run_path(str(path), run_name="sparsekt_own_model")


def _from_entry_point(name: str) -> object:
    if name.endswith(".py"):
        raise InputError(f"Name the model's class too, as in {name}:MyModel.")
    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        raise unknown_name("model", name, [*MODELS, *sorted(installed.names)])
    return installed[name].load()
