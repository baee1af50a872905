import re
import runpy
from pathlib import Path

import pytest

import sparsekt

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def scratch_folder_and_one_thread(tmp_path, monkeypatch, use_threads):
    monkeypatch.chdir(tmp_path)
    use_threads(1)  # so that a benchmark starts no processes


@pytest.mark.parametrize(("name", "printed"), [("researcher", "Best: "), ("engineer", "p_if_flipped")])
def test_example(name, printed, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert printed in capsys.readouterr().out


def test_the_readmes_python():
    sparsekt.simulate(students=60, answers=3000).answers.to_csv("answers.csv", index=False)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1], names)
    assert names["student"].mastery().answers.sum() > 0
