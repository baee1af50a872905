"""Compiles the Triton kernels that models launch, for an H100, without one. The interpreter accepts more than that.

python tests/kernels/compile_for_gpu.py [MODEL ...]
"""

import os
import re
import sys
import time
from unittest import mock

os.environ.pop("TRITON_INTERPRET", None)

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

import sparsekt
from sparsekt.data.batch import make_batch
from sparsekt.data.sequences import chunks
from sparsekt.data.vocabulary import Vocabulary
from sparsekt.inference.building import build
from sparsekt.kernels import gpu
from sparsekt.models.registry import NETWORKS
from sparsekt.training.loop import prepare
from sparsekt.training.optimizer import optimizer_for

SHARED_MEMORY = 99 * 1024  # bytes that every GPU since Ampere has


def compile_only(kernel, grid):
    def call(*arguments, **options):
        began = time.perf_counter()
        compiled = kernel.warmup(*arguments, grid=grid, **options)
        assert compiled.asm["cubin"]
        assert compiled.metadata.shared <= SHARED_MEMORY
        assert not re.search(r"\batom\.|\bred\.", compiled.asm["ptx"])  # no atomics
        if compiled.hash not in seen:
            seen[compiled.hash] = compiled
            print(f"{kernel.module.split('.')[-1]}.{kernel.__name__}: {time.perf_counter() - began:.1f} s")

    return call


seen = {}
for module in "adam", "attention", "embed", "excitation", "linear", "memory", "norm", "recurrent", "running_sum":
    getattr(gpu, module)
triton.runtime.driver.set_active(
    mock.Mock(get_current_device=lambda: 0, get_current_target=lambda: GPUTarget("cuda", 90, 32))
)
triton.JITFunction.__getitem__ = compile_only
torch.Tensor.new_empty = torch.Tensor.new_zeros  # as no kernel will fill them
# The kernels are defined by now, so this only makes the operations take tensors on the CPU.
os.environ |= {"SPARSEKT_KERNELS": "triton", "TRITON_INTERPRET": "1"}

log = sparsekt.read_log(sparsekt.simulate(3, 40, 6, 3).answers)
vocabulary = Vocabulary().with_answers(log, np.ones(len(log), bool))
for name in sys.argv[1:] or NETWORKS:
    history = vocabulary.encode(log)
    model = build(NETWORKS[name], vocabulary.sizes, {}, train=history).members[0].train()
    batch = make_batch(history := prepare(model, history), chunks(history))
    model.loss(batch).backward()
    optimizer_for(model, 1).step()
    model.eval().attention_weights(batch)
