import os
import subprocess
import sys
from pathlib import Path

import pytest


def test_every_triton_kernel_compiles_for_a_gpu(tmp_path):
    pytest.importorskip("triton")
    models = "dkvmn", "atkt", "folibikt", "hawkes", "sparsekt-soft", "sparsekt-adaptive"
    command = sys.executable, Path(__file__).with_name("compile_for_gpu.py"), *models
    environment = os.environ | {"TRITON_CACHE_DIR": str(tmp_path)}
    printed = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert len({line.split(":")[0] for line in printed.splitlines()}) == 20
