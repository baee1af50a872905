import pytest
import torch

from sparsekt.kernels.choice import SWITCH


@pytest.fixture(autouse=True)
def expose_unwritten_cells():
    """In deterministic mode PyTorch fills each new buffer with NaN."""
    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.fixture
def triton(triton_device):
    with triton_device:
        yield


@pytest.fixture(params=["numba", "plain", "triton"])
def every_version(request, monkeypatch):
    if request.param == "triton":
        request.getfixturevalue("triton")
    else:
        monkeypatch.setenv(SWITCH, "plain" if request.param == "plain" else "auto")


@pytest.fixture
def matches_reference():
    """Checks outputs and every gradient: float32 runs the fused kernel, float64 the plain reference."""

    def run(operation, inputs, dtype):
        leaves = [x.to(dtype).clone().requires_grad_() for x in inputs]
        outputs = operation(*leaves)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        generator = torch.Generator().manual_seed(1)
        loss = sum(
            (out * torch.randn(out.shape, generator=generator, device="cpu").to(out.device)).sum() for out in outputs
        )
        return *outputs, *torch.autograd.grad(loss, leaves, materialize_grads=True)

    def check(operation, *inputs):
        fused, plain = (run(operation, inputs, dtype) for dtype in (torch.float32, torch.float64))
        for got, expected in zip(fused, plain, strict=True):
            scale = max(1.0, float(expected.detach().abs().max()))
            torch.testing.assert_close(got.double(), expected, rtol=0, atol=3e-5 * scale)

    return check
