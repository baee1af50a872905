"""The peers' side of the comparisons. Runs in their environment, on a job that `harness.py` has saved."""

import resource
import statistics
import sys
import time
from unittest import mock

import torch

sys.modules["turtle"] = mock.MagicMock()  # pyKT imports it by accident, and it needs a screen
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.Tensor.cuda = lambda tensor: tensor.to(DEVICE)  # its HawkesKT assumes a GPU
LENGTH = 200


def build_pykt(name, s, concepts, questions):
    from pykt.models import akt, atkt, dkt, dkt_plus, dkvmn, gkt, hawkes, iekt, kqn, saint, sakt

    d, p, heads, blocks = s["width"], s.get("dropout"), s.get("heads"), s.get("blocks")
    return {
        "dkt": lambda: dkt.DKT(concepts, d, p),
        "dkt+": lambda: dkt_plus.DKTPlus(concepts, d, s["reconstruction"], s["waviness_l1"], s["waviness_l2"], p),
        "kqn": lambda: kqn.KQN(concepts, d, d, d, p, s["layers"]),
        "dkvmn": lambda: dkvmn.DKVMN(concepts, d, s["slots"], p),
        "atkt": lambda: atkt.ATKT(concepts, s["concept_width"], s["answer_width"], d, d, dropout=p, fix=True),
        "gkt": lambda: gkt.GKT(concepts, d, d, graph=torch.rand(concepts, concepts).cuda() / concepts, dropout=p),
        "sakt": lambda: sakt.SAKT(concepts, LENGTH, d, heads, p, blocks),
        "saint": lambda: saint.SAINT(questions, concepts, LENGTH, d, heads, p, blocks),
        "akt": lambda: akt.AKT(concepts, questions, d, blocks, p, s["feed_forward_width"], num_attn_heads=heads),
        "hawkes": lambda: hawkes.HawkesKT(concepts, questions, d, s["log_base"]),
        "iekt": lambda: iekt.IEKT(
            questions, concepts, d, 1, n_layer=s["layers"], dropout=p, emb_type="qc_merge", device=DEVICE
        ),
    }[name]()


def pykt_batch(name, data):
    columns = {"q": data["question"], "c": data["concept"], "r": data["correct"].float(), "t": data["time"]}
    if name == "iekt":
        columns["c"] = columns["c"][..., None]
    batch = {f"{key}seqs": x[:, :-1] for key, x in columns.items()}
    batch |= {f"shft_{key}seqs": x[:, 1:] for key, x in columns.items()}
    return batch | {"masks": data["real"][:, 1:], "smasks": data["real"][:, 1:]}


class PyKT:
    def __init__(self, job):
        self.name, self.peer = job["model"], build_pykt(job["model"], job["settings"], **job["sizes"])
        self.network = self.peer.model if self.name == "iekt" else self.peer
        self.trainer = sys.modules["pykt.models.train_model"]

    def loss(self, data):
        return self.trainer.model_forward(self.peer, pykt_batch(self.name, data))

    def predict(self, data):
        """(sequences, LENGTH - 1): what its training step passes to the loss."""
        if self.name == "iekt":
            with mock.patch("torch.distributions.Categorical.sample", lambda policy: policy.probs.argmax(1)):
                return self.peer.predict_one_step(pykt_batch(self.name, data))
        with mock.patch.object(self.trainer, "cal_loss", wraps=self.trainer.cal_loss) as cal_loss:
            self.loss(data)
        return cal_loss.call_args_list[0].args[1][0]


class EdMine:
    """sparseKT-topK. It always has question terms, so a log without questions uses its concepts for them."""

    def __init__(self, job):
        from edmine.model.sequential_kt_model.SparseKT import SparseKT

        s, concepts = job["settings"], job["sizes"]["concepts"]
        d, questions = s["width"], job["sizes"]["questions"] or concepts
        self.ids = "question" if job["sizes"]["questions"] else "concept"
        tables = {"concept": concepts, "concept_var": concepts, "interaction": 2, "interaction_var": 2}
        embeddings = {name: {"num_item": rows, "dim_item": d} for name, rows in tables.items()}
        embeddings["question_diff"] = {"num_item": questions, "dim_item": d, "init_method": "init_zero"}
        head = {"type": "direct", "dropout": s["dropout"], "activate_type": "relu", "last_layer_max_value": 1}
        head |= {"num_predict_layer": 2, "dim_predict_in": 2 * d, "dim_predict_mid": d, "dim_predict_out": 1}
        config = {"dim_model": d, "dim_ff": d, "num_head": s["heads"], "num_block": s["blocks"], "k_index": s["k"]}
        config |= {"dropout": s["dropout"], "seq_len": LENGTH, "key_query_same": True, "separate_qa": False}
        config |= {"embed_config": embeddings, "predictor_config": head}
        concept_of = torch.zeros(questions, 1, dtype=torch.long)
        concept_of[job["data"][self.ids], 0] = job["data"]["concept"]
        dataset = {"q2c_transfer_table": concept_of, "q2c_mask_table": torch.ones_like(concept_of)}
        dataset["q_table"] = torch.zeros(questions, concepts)
        dataset = {name: table.cuda() for name, table in dataset.items()}
        self.network = SparseKT({"device": DEVICE, "models_config": {"SparseKT": config}}, {"dataset": dataset})

    def batch(self, data):
        return {"question_seq": data[self.ids], "correctness_seq": data["correct"], "mask_seq": data["real"].long()}

    def loss(self, data):
        return self.network.get_predict_loss(self.batch(data))["total_loss"]

    def predict(self, data):
        return self.network(self.batch(data))[:, 1:]


def seconds_per_batch(job, work):
    """The median after one batch of warm-up. Every batch is padded to the same size, so costs the same."""
    size, times = job["settings"]["batch_size"], []
    for start in range(0, len(job["data"]["real"]) - size + 1, size):
        batch = {name: x[start : start + size].cuda() for name, x in job["data"].items()}
        began = time.perf_counter()
        work(batch)
        getattr(torch, DEVICE).synchronize()
        times.append(time.perf_counter() - began)
        if len(times) > 2 and sum(times[1:]) > job["budget"]:
            break
    return statistics.median(times[1:])


def perform(job):
    peer = (EdMine if job["model"] == "sparsekt-topk" else PyKT)(job)
    peer.network.to(DEVICE)
    if job["task"] == "predict":
        unused = peer.network.load_state_dict(job["weights"], strict=False).unexpected_keys
        assert not unused, unused
        peer.network.eval()
        return peer.predict(job["data"]).detach().float()

    optimizer = torch.optim.Adam(peer.network.parameters(), 1e-4)

    def step(data):
        optimizer.zero_grad()
        peer.loss(data).backward()
        optimizer.step()

    peer.network.train(job["task"] == "train")
    seconds = seconds_per_batch(job, step if job["task"] == "train" else torch.no_grad()(peer.predict))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


if __name__ == "__main__":
    torch.save(perform(torch.load(sys.argv[1])), sys.argv[1])
