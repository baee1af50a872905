"""Knowledge tracing: from students' past answers, predict their next ones."""

from typing import TYPE_CHECKING, Any

from sparsekt.importing import import_quickly
from sparsekt.version import __version__ as __version__

if TYPE_CHECKING:
    from sparsekt.api.student import Student as Student
    from sparsekt.api.tracer import Tracer as Tracer
    from sparsekt.api.tracer import load as load
    from sparsekt.api.train import init as init
    from sparsekt.api.train import train as train
    from sparsekt.api.training_summary import Training as Training
    from sparsekt.data.batch import Batch as Batch
    from sparsekt.data.log import Log as Log
    from sparsekt.data.read_options import ReadOptions as ReadOptions
    from sparsekt.data.schema import Column as Column
    from sparsekt.data.simulate import simulate as simulate
    from sparsekt.errors import InputError as InputError
    from sparsekt.errors import LogWarning as LogWarning
    from sparsekt.evaluation.scores import Evaluation as Evaluation
    from sparsekt.experiments.audit import audit as audit
    from sparsekt.experiments.benchmark import benchmark as benchmark
    from sparsekt.experiments.case_study import case_study as case_study
    from sparsekt.experiments.paper import experiment as experiment
    from sparsekt.experiments.sweep import sweep as sweep
    from sparsekt.experiments.tune import tune as tune
    from sparsekt.models.base import Model as Model
    from sparsekt.models.predictor import Predictor as Predictor
    from sparsekt.models.settings import LinearRange as LinearRange
    from sparsekt.models.settings import Settings as Settings
    from sparsekt.reading.fetch import fetch as fetch
    from sparsekt.reading.read import read_log as read_log
    from sparsekt.reading.review import inspect as inspect
    from sparsekt.reading.write import convert as convert
    from sparsekt.report.demo import demo as demo
    from sparsekt.report.page import write_report as write_report
    from sparsekt.server.run import serve as serve
    from sparsekt.store.forget import forget as forget
    from sparsekt.store.ingest import ingest as ingest

# Each name is imported on first use, so that the command line starts without PyTorch.
_MODULES = {
    "Batch": "data.batch",
    "Column": "data.schema",
    "Evaluation": "evaluation.scores",
    "InputError": "errors",
    "LinearRange": "models.settings",
    "Log": "data.log",
    "LogWarning": "errors",
    "Model": "models.base",
    "Predictor": "models.predictor",
    "ReadOptions": "data.read_options",
    "Settings": "models.settings",
    "Student": "api.student",
    "Tracer": "api.tracer",
    "Training": "api.training_summary",
    "audit": "experiments.audit",
    "benchmark": "experiments.benchmark",
    "case_study": "experiments.case_study",
    "convert": "reading.write",
    "demo": "report.demo",
    "experiment": "experiments.paper",
    "fetch": "reading.fetch",
    "forget": "store.forget",
    "ingest": "store.ingest",
    "init": "api.train",
    "inspect": "reading.review",
    "load": "api.tracer",
    "read_log": "reading.read",
    "serve": "server.run",
    "simulate": "data.simulate",
    "sweep": "experiments.sweep",
    "train": "api.train",
    "tune": "experiments.tune",
    "write_report": "report.page",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'sparsekt' has no attribute {name!r}")
    return getattr(import_quickly(f"sparsekt.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
