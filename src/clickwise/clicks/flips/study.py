"""Scores the hypotheses on a log's flips."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
from scipy.special import logit

from clickwise.clicks.flips.finding import Flips, find_flips
from clickwise.clicks.flips.fitting import cross_validate, units_of
from clickwise.clicks.flips.hypotheses import HYPOTHESES, MOVES, Floats, cross_entropy
from clickwise.clicks.flips.result import FlipStudy
from clickwise.clicks.flips.rivals import rival_losses
from clickwise.clicks.flips.smoothing import add_constant
from clickwise.data.log import ClickLog
from clickwise.data.sampling import sample_pages
from clickwise.errors import InputError
from clickwise.evaluation.significance import LEVEL, Estimate, paired_difference
from clickwise.progress import step

# The pages that each order needs: the first of these that leaves enough experiments.
_MIN_PAGES = (20, 5, 1)
_ENOUGH_EXPERIMENTS = 200
_MODEL_ROWS = 600_000
_PLOTTED_ORDERS = 70
# Four hypotheses get a chance to beat the baseline, so each must do so by more.
_CLEARLY = 0.98


def study_flips(
    log: ClickLog,
    min_pages: int | None = None,
    smoothing: float | None = None,
    models: bool = True,
    seed: int = 0,
) -> FlipStudy:
    if min_pages is not None and min_pages < 1:
        raise InputError(f"Each order needs at least 1 page, not {min_pages}.")
    if smoothing is not None and not 1e-6 <= smoothing <= 1e6:
        raise InputError(f"The smoothing constant must be above 0, such as 0.5, not {smoothing}.")
    if log.kind != "pages":
        return FlipStudy(why_none="Flips need whole pages, and this log holds only summed counts.")
    with step("Finding flips"):
        flips, min_pages = _find(log, min_pages)
    if not len(flips) or not flips.counts[:3].any():
        return FlipStudy(
            why_none="This log has no flips with clicks: no query showed two neighbours in both orders"
            + (f", on {min_pages} pages each" if min_pages > 1 else "")
            + ". `clickwise.flip_adjacent` runs the experiment, and `clickwise plan` says for how long."
        )
    with step("Testing the hypotheses"):
        scores = _Scores(flips, smoothing, seed)
    best = scores.best()
    rivals, scored = pl.DataFrame(), scores
    if models:
        sample = sample_pages(log, _MODEL_ROWS, seed)
        if sample is not log and len(fewer := find_flips(sample, min_pages)):
            log, scored = sample, _Scores(fewer, smoothing, seed)
        rivals = scored.table(rival_losses(log, scored.flips, seed), best)
    strict = {name: float(scores.loss(fit.predicted).mean()) for name, fit in scores.fits.strict.items()}
    hypotheses = scores.table(scores.losses, best).sort(pl.col("name") != best, maintain_order=True)
    return FlipStudy(
        experiments=len(flips),
        min_pages=min_pages,
        source=flips.source,
        best=best,
        best_possible=float(scores.floor.mean()),
        hypotheses=hypotheses.with_columns(strict=pl.col("name").replace_strict(strict, default=None)),
        by_rank=pl.DataFrame(scores.by_rank()),
        differences=pl.DataFrame(scores.differences()),
        fits=pl.concat(scores.parameters(log.layouts)),
        models=rivals,
        model_experiments=len(scored.flips) if models else 0,
        points=pl.concat(scores.points()),
    )


def _find(log: ClickLog, min_pages: int | None) -> tuple[Flips, int]:
    """Small experiments are mostly noise, so they count only where larger ones are too few."""
    if min_pages is not None:
        return find_flips(log, min_pages), min_pages
    tried = []
    for least in _MIN_PAGES:
        tried.append((find_flips(log, least), least))
        if len(tried[-1][0]) >= _ENOUGH_EXPERIMENTS * (least > 5 or 0.1):
            return tried[-1]
    return max(tried, key=lambda found: len(found[0]))


class _Scores:
    def __init__(self, flips: Flips, smoothing: float | None, seed: int) -> None:
        self.flips = flips
        self.rank, self.unit = flips.rank[::2], units_of(flips)[::2]
        self.places, self.place = np.unique([flips.layout, flips.rank], axis=1, return_inverse=True)
        self.fits = cross_validate(flips, self.place, seed, smoothing)
        self.observed = flips.after / flips.after.sum(axis=0)
        self.losses = {name: self.loss(self.fits.clipped[name].predicted) for name in HYPOTHESES}
        self.floor = self.loss(self.observed)

    def loss(self, predicted: np.ndarray) -> Floats:
        """Per experiment: the mean over predicting each order from the other."""
        return cross_entropy(self.observed, predicted).reshape(-1, 2).mean(axis=1)

    def against(self, loss: Floats, other: str, keep: Any = slice(None), level: float = LEVEL) -> Estimate:
        return paired_difference(loss[keep], self.losses[other][keep], groups=self.unit[keep], level=level)

    def best(self, keep: Any = slice(None)) -> str:
        """The others hold the baseline as a special case, and beat it by luck about half of the time."""
        lowest = min(HYPOTHESES, key=lambda name: self.losses[name][keep].mean())
        losses = [self.losses[lowest], self.losses["baseline"]]
        by_experiment = paired_difference(losses[0][keep], losses[1][keep], level=_CLEARLY)
        return lowest if by_experiment.high < 0 else "baseline"

    def table(self, losses: Mapping[str, Floats], best: str) -> pl.DataFrame:
        baseline = self.losses["baseline"].mean()
        rows = [
            {
                "name": name,
                "cross_entropy": loss.mean(),
                "gain": (baseline - loss.mean()) / max(baseline - self.floor.mean(), 1e-12),
                **_difference(self.against(loss, best)),
            }
            for name, loss in losses.items()
        ]
        return pl.DataFrame(rows).sort("cross_entropy", maintain_order=True)

    def by_rank(self) -> Iterator[dict[str, Any]]:
        for rank in np.unique(self.rank).tolist():
            keep = self.rank == rank
            means = {
                name: loss[keep].mean()
                for name, loss in (self.losses | {"best_possible": self.floor}).items()
            }
            yield {"rank": rank, "experiments": int(keep.sum()), **means, "best": self.best(keep)}

    def differences(self) -> Iterator[dict[str, Any]]:
        for rank in np.unique(self.rank).tolist():
            for name in HYPOTHESES[1:]:
                estimate = self.against(self.losses[name], "baseline", self.rank == rank)
                yield {"rank": rank, "name": name, **_difference(estimate)}

    def parameters(self, layouts: tuple[str, ...]) -> Iterator[pl.DataFrame]:
        for name, move in MOVES.items():
            clipped = self.fits.clipped[name].parameter
            strict = self.fits.strict.get(name, self.fits.clipped[name]).parameter
            rates = np.array(move.rates(self.fits.before, clipped[self.place]))
            outside = ((rates < 0) | (rates > 1)).any(axis=0)
            yield pl.DataFrame(
                {
                    "name": name,
                    "layout": [layouts[code] for code in self.places[0]],
                    "rank": self.places[1],
                    "clipped": np.exp(clipped) if name == "examination" else clipped,
                    "strict": np.exp(strict) if name == "examination" else strict,
                    "outside": np.bincount(self.place, outside) / np.bincount(self.place),
                }
            )

    def points(self) -> Iterator[pl.DataFrame]:
        after = self.flips.after
        size = np.minimum(self.flips.counts[:3].sum(axis=0), after[:3].sum(axis=0))
        orders = np.argsort(-size, kind="stable")[:_PLOTTED_ORDERS]
        seen = add_constant(after[:, orders], np.zeros(len(orders)))
        for name in HYPOTHESES:
            only_a, only_b, both, _ = self.fits.clipped[name].predicted[:, orders]
            for moved, predicted, observed in (("down", only_a, seen.upper), ("up", only_b, seen.lower)):
                odds = logit(np.clip([predicted + both, observed], 1e-3, 1 - 1e-3))
                yield pl.DataFrame({"name": name, "moved": moved, "predicted": odds[0], "observed": odds[1]})


def _difference(estimate: Estimate) -> dict[str, float]:
    return {"difference": estimate.value, "low": estimate.low, "high": estimate.high}
