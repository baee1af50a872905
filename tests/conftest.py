import os
from functools import cache
from pathlib import Path

import pytest
import torch

import sparsekt
from sparsekt.cli import main
from sparsekt.kernels.choice import SWITCH
from sparsekt.models.registry import find_model

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported


def pytest_addoption(parser):
    parser.addoption("--device", help="where the models of `quick_train` and the contract suite live")


@pytest.fixture(scope="session")
def device(pytestconfig):
    return pytestconfig.getoption("device")


@pytest.fixture
def triton_device(monkeypatch):
    """Switches to the Triton kernels, and gives their device: a GPU, or else the CPU for Triton's interpreter."""
    pytest.importorskip("triton", "3.6" if torch.cuda.is_available() else "3.7")  # 3.6's interpreter needs an old NumPy
    monkeypatch.setenv(SWITCH, "triton")
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@pytest.fixture
def use_threads():
    """Sets PyTorch's number of threads, for one test."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SPARSEKT_DATA")
    if not folder:
        pytest.skip("SPARSEKT_DATA names no folder of real logs")
    return Path(folder)


@pytest.fixture(scope="session")
def _class():
    return sparsekt.simulate(students=60, answers=2400, questions=30, concepts=5).answers


@pytest.fixture
def answers(_class):
    """A small simulated class."""
    return _class.copy()


@pytest.fixture(scope="session")
def quick_train(device):
    def train(log, model="sparsekt-topk", **options):
        small = {"width": 16, "epochs": 2} if issubclass(find_model(model), sparsekt.Model) else {}
        return sparsekt.train(log, model, **small | {"progress": False, "device": device} | options)

    return train


@pytest.fixture(scope="session")
def trained(_class, quick_train):
    """A briefly trained model of each name, on the small class. Tests must not change it."""
    return cache(lambda model="sparsekt-topk": quick_train(_class, model))


@pytest.fixture
def command(capsys):
    """Runs the command line. Gives the exit code, standard output and standard error."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        return ending.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def learned():
    """A larger simulation, and the default model fully trained on it."""
    simulation = sparsekt.simulate(students=400, answers=40_000)
    return simulation, sparsekt.train(simulation.answers, progress=False)
