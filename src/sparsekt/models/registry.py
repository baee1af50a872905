"""The models, by name."""

from sparsekt.errors import unknown_name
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


def find_model(name: str | type[Model]) -> type[Model]:
    if not isinstance(name, str):
        return name
    if name.lower() not in MODELS:
        raise unknown_name("model", name, MODELS)
    return MODELS[name.lower()]
