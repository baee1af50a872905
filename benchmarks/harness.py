"""What the comparisons with the peers share."""

import os
import subprocess
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from sparsekt.data.sequences import CHUNK

PEER_PYTHON = ".venv-peers/bin/python"  # from `make peers`

# pyKT's default sizes
PYKT_SETTINGS = {
    "dkt": {"width": 200, "dropout": 0.2, "batch_size": 256},
    "dkt+": {"width": 200, "dropout": 0.2, "batch_size": 256},
    "kqn": {"width": 128, "dropout": 0.2, "batch_size": 256},
    "dkvmn": {"width": 200, "slots": 50, "dropout": 0.2, "batch_size": 64},
    "atkt": {"width": 80, "concept_width": 256, "answer_width": 96, "dropout": 0.2, "batch_size": 256},
    "gkt": {"width": 64, "dropout": 0.5, "batch_size": 16},
    "sakt": {"width": 256, "heads": 8, "blocks": 1, "dropout": 0.2, "batch_size": 64},
    "saint": {"width": 256, "heads": 8, "blocks": 4, "dropout": 0.2, "batch_size": 64},
    "akt": {"width": 256, "heads": 8, "blocks": 4, "dropout": 0.2, "batch_size": 64}
    | {"feed_forward_width": 512, "head_width": 512, "second_head_width": 256},
    "hawkes": {"width": 64, "batch_size": 256},
    "iekt": {"width": 64, "batch_size": 256},
}
# The further baselines that a peer has, at pyKT's sizes. At those, the peer's DTransformer needs over 10 GB.
FURTHER_SETTINGS = {
    "deep-irt": {"width": 200, "slots": 50, "dropout": 0.2, "batch_size": 64},
    "lpkt": {"width": 64, "dropout": 0.2, "batch_size": 64},
    "dimkt": {"width": 128, "dropout": 0.2, "batch_size": 64},
    "qikt": {"width": 300, "layers": 2, "dropout": 0.4, "batch_size": 32},
    "atdkt": {"width": 256, "simplified": True, "batch_size": 64},
    "dtransformer": {"width": 128, "heads": 4, "skills": 16, "dropout": 0.3, "batch_size": 8},
}
PEER_SETTINGS = PYKT_SETTINGS | FURTHER_SETTINGS
SPARSEKT_SETTINGS = {"width": 256, "heads": 4, "blocks": 2, "dropout": 0.1, "batch_size": 64}


def padded(model, history, sequences):
    """The sequences as the peers take them: (sequences, CHUNK), with each question's first concept."""
    rows, _ = sequences.rows()
    real = np.arange(CHUNK) < sequences.lengths[:, None]
    time = np.zeros(len(history)) if history.time is None else history.time * 1000
    concept = history.concept_sets[history.concept_set, 0]
    data = {"real": torch.from_numpy(real)}
    columns = {"question": history.question, "concept": concept, "correct": history.correct, "time": time}
    if model.name == "lpkt":
        columns["use_time"], columns["interval_time"] = history.features.T
    if model.name == "dimkt":
        columns["question_diff"] = model.questions.level[-1].cpu().numpy()[history.question]
        columns["concept_diff"] = model.concepts.level[-1].cpu().numpy()[concept]
    for name, column in columns.items():
        data[name] = torch.zeros(real.shape, dtype=torch.long)
        data[name][real] = torch.from_numpy(column[rows].astype(np.int64))
    if model.name == "lpkt":
        data["interval_time"][:, 0] = 0  # nothing before a sequence is known
    return data


def ask_peer(python, model, task, data, device="cpu", **extras):
    job = {"model": model.name, "settings": asdict(model.settings), "sizes": asdict(model.sizes)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "job.pt")
        torch.save(job | {"task": task, "data": data} | extras, path)
        # pyKT takes a GPU if it sees one.
        environment = os.environ | ({"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {})
        command = python, Path(__file__).with_name("peer.py"), path
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        return torch.load(path)
