"""The plain path on a device that is not the CPU, and what a user is told when a device fails them."""

import copy
from unittest import mock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

import sparsekt
from sparsekt.data.batch import make_batch
from sparsekt.data.sequences import chunks
from sparsekt.kernels import choice
from sparsekt.kernels.choice import SWITCH
from sparsekt.kernels.ranges import _QUERIES_ELSEWHERE
from sparsekt.models.published.dkt import DKT
from sparsekt.models.registry import NETWORKS
from sparsekt.training import device as devices
from sparsekt.training.optimizer import Optimizer
from sparsekt.training.stepper import Stepper

AWAY = torch.device("meta")  # only its name is borrowed


class Remote(torch.Tensor):
    """A tensor on a made-up accelerator. Like a GPU's, it mixes with no CPU tensor and gives no NumPy array."""

    @staticmethod
    def __new__(cls, data):
        tensor = cls._make_wrapper_subclass(
            cls, data.shape, data.stride(), data.storage_offset(), dtype=data.dtype, device=AWAY
        )
        tensor.held = data
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        options, name = dict(options or {}), operation.overloadpacket.__name__
        tensors = [x for x in tree_leaves((arguments, options)) if isinstance(x, torch.Tensor)]
        remote = any(isinstance(x, cls) for x in tensors)
        if remote and name != "copy_":
            operands = tensors[:1] if name in ("index", "gru", "lstm") else tensors  # indices and counts may be there
            assert all(isinstance(x, cls) or x.dim() == 0 for x in operands), f"{operation} mixes devices"
        if options.get("device") is not None:
            remote, options["device"] = options["device"] == AWAY, torch.device("cpu")
        held, options = tree_map_only(cls, lambda x: x.held, (arguments, options))
        result = operation(*held, **options)
        if name.endswith("_") and result is not None:
            return arguments[0]
        return tree_map(lambda x: cls(x) if remote and isinstance(x, torch.Tensor) else x, result)

    def tolist(self):
        return self.held.tolist()

    def numpy(self, *, force=False):
        assert force, "only a forced copy leaves the device"
        return self.held.numpy(force=True)


class Accelerator(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        return Remote.__torch_dispatch__(operation, types, arguments, options)


@pytest.mark.parametrize("model", NETWORKS)
def test_every_use_on_another_device_agrees_with_the_cpu(model, quick_train, answers, monkeypatch, tmp_path):
    log = answers.groupby("student").head(5).head(40)
    for method in "__enter__", "__exit__":  # a tensor subclass cannot take views in inference mode
        monkeypatch.setattr(torch.inference_mode, method, getattr(torch.no_grad, method))

    def uses(device):
        tracer = quick_train(log, model, epochs=1, device=device, out=tmp_path / "model.skt")
        assert tracer.model.device.type == device
        student = tracer.student(log, log.student.iloc[0])
        found = [tracer.predict(log).p_correct, student.mastery().mastery, student.explain("q1").p_if_flipped]
        found += [sparsekt.load(tmp_path / "model.skt", "cpu").predict(log).p_correct]
        return np.concatenate(found)

    monkeypatch.setenv(SWITCH, "plain")
    expected = uses("cpu")
    with Accelerator():
        np.testing.assert_allclose(uses("meta"), expected, atol=1e-5)


@pytest.fixture
def gpu(monkeypatch):
    """A made-up GPU, which `auto` tries anew. Give the mock a `side_effect` to make it fail."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(devices, "_tried", tried := mock.Mock(side_effect=torch.device))
    devices.gpu_runs.cache_clear()
    yield tried
    devices.gpu_runs.cache_clear()


@pytest.mark.parametrize(
    ("model", "answers", "fused", "expected"),
    [
        ("sparsekt-adaptive", 1_000_000, True, "cuda"),
        ("sparsekt-adaptive", 1_000_000, False, "cpu"),
        ("sparsekt-topk", 1_000_000, False, "cuda"),
        ("sparsekt-adaptive", 6000, True, "cpu"),
        ("dkvmn", 1_000_000, True, "cuda"),
        ("dkvmn", 1_000_000, False, "cpu"),
        ("gkt", 1_000_000, True, "cpu"),
    ],
)
def test_auto_borrows_a_gpu_only_where_it_pays(gpu, trained, monkeypatch, model, answers, fused, expected):
    monkeypatch.setattr(devices, "has_triton", lambda _: fused)
    assert devices.placement().for_training(trained(model).model, answers).type == expected
    assert devices.placement("cpu").for_training(trained(model).model, answers).type == "cpu"
    assert devices.placement("cuda").for_training(trained(model).model, answers).type == "cuda"


def test_a_gpu_that_does_not_run_is_passed_over_with_one_line(gpu, quick_train, answers, monkeypatch):
    gpu.side_effect = RuntimeError("CUDA error: no kernel image is available\nCompile with more")
    monkeypatch.setattr(devices, "_TRAINING_ROWS", 1)
    with pytest.warns(UserWarning, match="GPU") as caught:
        assert quick_train(answers, "dkt", ensemble=2, device="auto").training.test.scored
    assert [str(each.message) for each in caught] == [
        "The CPU is used, as the GPU does not run: CUDA error: no kernel image is available"
    ]


@pytest.fixture
def card(monkeypatch):
    """A made-up card with Triton installed. Gives the mocks of its capability and of Triton's start."""
    triton, capability = mock.MagicMock(), mock.Mock(return_value=(9, 0))
    monkeypatch.setattr(choice, "find_spec", lambda _: True)
    monkeypatch.setattr(choice, "import_module", lambda _: triton)
    monkeypatch.setattr(torch.cuda, "device", mock.MagicMock())
    monkeypatch.setattr(torch.cuda, "get_device_capability", capability)
    choice._triton_runs_on.cache_clear()
    yield capability, triton.runtime.driver.active.get_current_target
    choice._triton_runs_on.cache_clear()


@pytest.mark.parametrize(
    ("switch", "capability", "fused"),
    [("auto", (9, 0), True), ("float32", (8, 0), True), ("auto", (7, 5), False), ("plain", (9, 0), False)],
)
def test_the_fused_path_is_the_default_from_ampere_on(card, monkeypatch, switch, capability, fused):
    card[0].return_value = capability
    monkeypatch.setenv(SWITCH, switch)
    assert choice.has_triton(torch.device("cuda", 0)) == fused
    assert not choice.has_triton(torch.device("cpu"))


def test_a_triton_that_cannot_start_gives_way_to_the_plain_path(card, monkeypatch):
    card[1].side_effect = RuntimeError("Failed to find C compiler")
    monkeypatch.setenv(SWITCH, "auto")
    with pytest.warns(UserWarning, match="plain PyTorch: Failed to find C compiler"):
        assert not choice.has_triton(torch.device("cuda", 0))


def test_a_borrowed_device_is_given_back_for_live_use(quick_train, answers, monkeypatch):
    asked, forward = [], DKT.forward
    monkeypatch.setenv(SWITCH, "plain")
    for method in "__enter__", "__exit__":
        monkeypatch.setattr(torch.inference_mode, method, getattr(torch.no_grad, method))
    monkeypatch.setattr(devices.Placement, "_borrowed", lambda *_: AWAY)
    monkeypatch.setattr(devices, "_TRAINING_ROWS", 1)
    monkeypatch.setattr(devices, "_SCORING_ROWS", 30)
    monkeypatch.setattr(DKT, "forward", lambda self, batch: asked.append(self.device.type) or forward(self, batch))
    log = answers.groupby("student").head(5).head(40)
    with Accelerator():
        tracer = quick_train(log, "dkt", epochs=1, device="auto")
        assert asked[0] == "meta"
        in_bulk = tracer.predict(log).p_correct
        live = tracer.student().predict(log.question.iloc[0])
    assert asked[-2:] == ["meta", "cpu"]
    assert live == pytest.approx(in_bulk.iloc[0], abs=1e-5)


class Counting(TorchDispatchMode):
    """Counts operations that are more than a view."""

    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.count += not operation.is_view
        return operation(*arguments, **options or {})


@pytest.mark.parametrize("length", [30, 900])
def test_a_plain_step_of_the_default_model_is_under_800_operations(trained, monkeypatch, length):
    """A GPU runs PyTorch's GRU as one operation each way. The CPU takes it apart, so a like one stands in for it."""
    tracer = trained("sparsekt-adaptive")
    network = copy.deepcopy(tracer.model).cpu().train()
    history = network.annotate(tracer.encode(sparsekt.simulate(2700 // length, 2700, 30, 5).answers)[1])
    batch, stepper = make_batch(history, chunks(history, network.warm_up)), Stepper(Optimizer(network, 1), history)
    stand_in = mock.Mock(wraps=lambda x, _, h, weights, *__: (x[:, : h.shape[2]] * weights[1].mean(), h))
    monkeypatch.setenv(SWITCH, "plain")
    monkeypatch.setattr("sparsekt.kernels.ranges._QUERIES_ON_CPU", _QUERIES_ELSEWHERE)
    monkeypatch.setattr(torch, "gru", stand_in)
    with Counting() as counting:
        stepper.learn_from(batch)
    assert stand_in.call_count == 1
    assert counting.count < 800


def test_running_out_of_memory_names_what_to_lower(quick_train, trained, answers, monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    tracer = trained("dkt")
    monkeypatch.setattr(DKT, "forward", fail)
    with pytest.raises(sparsekt.InputError, match=r"out of memory. Lower batch_size, now 9,"):
        quick_train(answers, "dkt", batch_size=9)
    for use in lambda: tracer.predict(answers), lambda: tracer.student().predict("q1"):
        with pytest.raises(sparsekt.InputError, match=r"out of memory.*device='cpu'"):
            use()


def test_a_wrong_switch_and_a_missing_triton_are_named(trained, answers, triton_device, monkeypatch):
    monkeypatch.setenv(SWITCH, "auto")
    tracer = copy.deepcopy(trained("dkt"))
    tracer.model.to(triton_device)
    monkeypatch.setattr(choice, "find_spec", lambda name: None)
    assert tracer.predict(answers).p_correct.notna().all()
    for value, message in ("triton", "Triton, which is not installed"), ("tritn", "Did you mean 'triton'"):
        monkeypatch.setenv(SWITCH, value)
        with pytest.raises(sparsekt.InputError, match=message):
            tracer.predict(answers)
