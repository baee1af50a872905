"""The models, by name."""

from sparsekt.errors import unknown_name
from sparsekt.models.base import Model
from sparsekt.models.simplekt import SimpleKT
from sparsekt.models.sparsekt import SparseKTSoft, SparseKTTopK

_CLASSES: tuple[type[Model], ...] = (SimpleKT, SparseKTSoft, SparseKTTopK)
MODELS = {model.name: model for model in _CLASSES}
DEFAULT_MODEL = SparseKTTopK.name


def find_model(name: str) -> type[Model]:
    if name.lower() not in MODELS:
        raise unknown_name("model", name, MODELS)
    return MODELS[name.lower()]
