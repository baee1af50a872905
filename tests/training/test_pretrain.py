from sparsekt.data.array_file import read_arrays
from sparsekt.models.adaptive.pretrained import PRETRAINED
from sparsekt.training import pretrain


def test_the_script_makes_weights_like_those_shipped(tmp_path):
    pretrain.pretrain(tmp_path / "weights", platforms=3, epochs=1)
    made, shipped = (read_arrays(path, "file", 1) for path in (tmp_path / "weights", PRETRAINED))
    shapes = [{name: x.shape for name, x in file.arrays["weights"].items()} for file in (made, shipped)]
    assert shapes[0] == shapes[1]
    assert made.description["shape"] == shipped.description["shape"]
    assert (shipped.description["platforms"], shipped.description["epochs"]) == (pretrain.PLATFORMS, pretrain.EPOCHS)
    assert PRETRAINED.stat().st_size < 1_000_000
