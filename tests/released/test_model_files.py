"""Model files as each released format version wrote them, from a simulated class. They are never written again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sparsekt


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("format*/*.skt")), ids=lambda path: path.stem)
def test_a_released_file_predicts_as_it_did(path):
    predicted = sparsekt.load(path).predict(path.with_name("answers.csv")).p_correct
    np.testing.assert_allclose(predicted, pd.read_csv(path.with_name("expected.csv"))[path.stem], rtol=0, atol=1e-5)
