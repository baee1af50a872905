"""A short seeded training run of each model, so that a refactoring cannot change results unnoticed.

Models with attention run without dropout, as its masks depend on the processor's vector width.
After a change that is meant to alter a model, store its new run: `python tests/models/test_pinned.py MODEL`.
"""

import json
import os
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import sparsekt
from sparsekt.kernels.choice import SWITCH
from sparsekt.models.registry import MODELS

PINNED = Path(__file__).with_name("pinned.json")
TOLERANCE = 2e-4  # vector width and thread count change the order of sums


def fixed_log():
    """Not from the simulator, which may change. NumPy guarantees the stream of `RandomState`."""
    random = np.random.RandomState(0)
    student = np.repeat(np.arange(40), [230, *random.randint(3, 50, 39)])
    question = random.randint(20, size=len(student))
    logit = random.randn(40)[student] + random.randn(20)[question]
    gaps = np.where(random.rand(len(student)) < 0.1, 90_000, 40) * random.exponential(size=len(student))
    return pd.DataFrame(
        {
            "student": student,
            "question": question,
            "concepts": [f"c{each % 4};c4" if each < 5 else f"c{each % 4}" for each in question],
            "correct": (random.logistic(size=len(student)) < logit).astype(int),
            "timestamp": np.ceil(gaps).cumsum(),
        }
    )


def short_run(model, settings):
    log = fixed_log()
    with mock.patch.dict(os.environ, {SWITCH: "float32"}):  # only some processors round
        tracer = sparsekt.train(log, model.split()[0], device="cpu", progress=False, **settings)
    return {"losses": tracer.training.epoch_losses, "predictions": tracer.predict(log).p_correct[::75].tolist()}


@pytest.mark.parametrize("model", [*MODELS, "sparsekt-adaptive of format 1"])
def test_a_short_run_gives_what_it_gave(model):
    pinned = json.loads(PINNED.read_text(encoding="utf-8"))[model]
    for name, values in short_run(model, pinned["settings"]).items():
        np.testing.assert_allclose(values, pinned[name], rtol=TOLERANCE, atol=TOLERANCE, err_msg=name)


if __name__ == "__main__":
    runs = json.loads(PINNED.read_text(encoding="utf-8"))
    for model in sys.argv[1:]:
        settings = runs.get(model, {}).get("settings", {})
        found = {name: [round(x, 6) for x in values] for name, values in short_run(model, settings).items()}
        runs[model] = {"settings": settings} | found
    lines = (f"  {json.dumps(model)}: {json.dumps(run)}" for model, run in runs.items())
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
