import subprocess
import sys

import pytest

EXTRAS = "fastapi", "uvicorn", "optuna", "ray", "triton"
WITHOUT = f"import sys; sys.modules.update(dict.fromkeys({EXTRAS})); from sparsekt.cli import main; main()"


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("serve model.skt", "`serve` extra. Add it with: pip install fastapi uvicorn"),
        ("tune class.csv --model dkt --out out", "`tune` extra. Add it with: pip install optuna"),
        ("benchmark class.csv --out out --ray auto", "`ray` extra. Add it with: pip install ray"),
    ],
)
def test_a_command_names_the_extra_that_it_lacks(answers, tmp_path, arguments, advice):
    answers.to_csv(tmp_path / "class.csv", index=False)
    ended = subprocess.run(
        [sys.executable, "-c", WITHOUT, *arguments.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert ended.returncode == 2
    assert advice in ended.stderr
