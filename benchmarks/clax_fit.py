"""Fit one CLAX model and print its time and held-out log-likelihood. Runs in CLAX's own environment.

Usage: python clax_fit.py ARRAYS.npz MODEL
"""

import contextlib
import json
import sys
import time

import clax
import numpy as np
import optax
from flax import nnx

arrays, name = np.load(sys.argv[1]), sys.argv[2]
pairs, depth = int(arrays["pairs"]), arrays["train_pair"].shape[1]
BATCH = 1024 if len(arrays["train_pair"]) < 100_000 else 4096


def batches(part: str, pages: np.ndarray) -> list[dict[str, np.ndarray]]:
    """Ready in memory, so that CLAX pays for no data loader."""
    pair, click = arrays[f"{part}_pair"], arrays[f"{part}_click"].astype(np.float32)
    return [
        {
            "query_doc_ids": pair[chosen] + 1,
            "positions": np.tile(np.arange(1, depth + 1), (len(chosen), 1)),
            "clicks": click[chosen],
            "mask": np.ones((len(chosen), depth), bool),
        }
        for chosen in np.split(pages, range(BATCH, len(pages), BATCH))
    ]


order = np.random.default_rng(0).permutation(len(arrays["train_pair"]))
# Whole batches only, since another shape would be compiled again.
checked = max(1, len(order) // 10 // BATCH) * BATCH
check, train = batches("train", order[:checked]), batches("train", order[checked:])[:-1]
sizes = {"query_doc_pairs": pairs + 1} | ({"positions": depth} if name in ("pbm", "ubm") else {})
model_class = {
    "pbm": clax.PositionBasedModel,
    "ubm": clax.UserBrowsingModel,
    "dbn": clax.DynamicBayesianNetwork,
    "ccm": clax.ClickChainModel,
}[name]
start = time.perf_counter()
model = model_class(**sizes, rngs=nnx.Rngs(0))
with contextlib.redirect_stdout(sys.stderr):
    clax.Trainer(optax.adamw(0.03), epochs=50).train(model, train, check)
seconds = time.perf_counter() - start

total = 0.0
predict = nnx.jit(lambda model, batch: model.predict_conditional_clicks(batch))
for batch in batches("test", np.arange(len(arrays["test_pair"]))):
    chance = np.exp(np.asarray(predict(model, batch), np.float64))
    total += np.log(np.where(batch["clicks"], chance, 1 - chance).clip(1e-6)).sum()
print(json.dumps({"seconds": seconds, "log_likelihood": total / arrays["test_pair"].size}))
