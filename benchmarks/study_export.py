"""How often exported grades are the true ones, with and without the pairs that have too little evidence."""

import tempfile
from pathlib import Path

import numpy as np

import clickwise
from clickwise.pipeline.model import Model


def main() -> None:
    print("| Simulated log | Export | Pairs | True grade | Within one |\n|---|---|---|---|---|")
    for pages in (20_000, 200_000):
        site = clickwise.simulate(pages, 1_000)
        model = Model(clickwise.click_model("pbm"), clickwise.judge(site.log, model="pbm"))
        for name, all_pairs in (("default", False), ("`--all`", True)):
            with tempfile.TemporaryDirectory() as folder:
                written = clickwise.export(model, "trec", Path(folder, "qrels"), all_pairs=all_pairs).table
            pairs = written.join(site.truth, on=["query", "doc"])
            true = np.searchsorted(model.judgments.grade_bounds, pairs["attractiveness"], side="right")
            error = np.abs(true - pairs["grade"].to_numpy())
            shares = f"{np.mean(error == 0):.0%} | {np.mean(error <= 1):.0%}"
            print(f"| {pages:,} pages, 1,000 queries | {name} | {pairs.height:,} | {shares} |")


if __name__ == "__main__":
    main()
