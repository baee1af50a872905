"""The model file: safetensors, with one JSON description. Loading it runs no code."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from sparsekt.errors import InputError
from sparsekt.files import PathLike, replacing
from sparsekt.training.checkpoint import fingerprint

FORMAT_VERSION = 1
_KEY = "sparsekt"

Arrays = dict[str, dict[str, np.ndarray]]  # by part of the model, then by name


def write(path: PathLike, description: dict[str, Any], arrays: Arrays) -> None:
    flat = {f"{part}/{name}": np.array(x, order="C") for part in arrays for name, x in arrays[part].items()}
    description = json.loads(json.dumps(description))  # as it will be read back
    header = {"format_version": FORMAT_VERSION, "checksum": _checksum(description, flat), **description}
    with replacing(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(flat, {_KEY: json.dumps(header)}))


def read(path: PathLike) -> tuple[dict[str, Any], Arrays]:
    if not Path(path).is_file():
        raise InputError(f"There is no model file at {path}.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            description = json.loads(file.metadata()[_KEY])
            version = description.pop("format_version")
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}, from a newer sparsekt. "
                    f"This one reads up to version {FORMAT_VERSION}: upgrade it."
                )
            flat = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        checksum = description.pop("checksum")
    except InputError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or is not a sparsekt model file.") from error
    if checksum != _checksum(description, flat):
        raise InputError(f"{path} is damaged: its content does not match its checksum.")
    arrays: Arrays = {}
    for key, array in flat.items():
        part, name = key.split("/", 1)
        arrays.setdefault(part, {})[name] = array
    return description, arrays


def _checksum(description: dict[str, Any], flat: dict[str, np.ndarray]) -> str:
    layout = [[name, flat[name].dtype.name, flat[name].shape] for name in sorted(flat)]
    return fingerprint(json.dumps([description, layout]), *(flat[name] for name in sorted(flat)))
