"""What the flips of a log say."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from clickwise.clicks.flips.hypotheses import HYPOTHESES

MEANINGS = {
    "baseline": "position makes no difference",
    "blind": "some clicks go by position alone",
    "examination": "each position is looked at with its own chance",
    "cascade": "people read down the page and stop at a click",
    "logistic": "each position shifts the odds of a click",
}
_SOURCES = {
    "randomized": "The flips were randomised.",
    "mixed": "Some flips were randomised and others only observed, so they may differ in more than order.",
    "observed": "The flips were only observed, not randomised, so the two orders may differ in other ways.",
}


@dataclass(frozen=True, eq=False, repr=False)
class FlipStudy:
    """Cross-entropies are in bits, held out, and averaged over experiments. Lower is better."""

    experiments: int = 0
    min_pages: int = 0
    source: str = "observed"
    """`randomized`, `observed` or `mixed`."""
    best: str | None = None
    """The hypothesis with the lowest cross-entropy; the baseline unless that is clearly beaten."""
    best_possible: float = float("nan")
    """The cross-entropy of knowing the answer, sampling noise included. Nothing can reach it."""
    hypotheses: pl.DataFrame = field(default_factory=pl.DataFrame)
    """Best first: `name`, `cross_entropy`, `gain` (0 is the baseline, 1 the best possible), `difference` from
    the best with its `low` and `high`, and `strict`: the cross-entropy of the fit kept within [0, 1]."""
    by_rank: pl.DataFrame = field(default_factory=pl.DataFrame)
    """`rank` (of the upper slot), `experiments`, a column per hypothesis, `best_possible` and `best`."""
    differences: pl.DataFrame = field(default_factory=pl.DataFrame)
    """`rank`, `name`, and the `difference` from the baseline with its `low` and `high`."""
    fits: pl.DataFrame = field(default_factory=pl.DataFrame)
    """`name`, `layout`, `rank`, the `clipped` and `strict` parameter, and the share of orders whose clipped
    prediction lies `outside` [0, 1]. The parameter is a shift in rate, a ratio, or a shift in log-odds."""
    models: pl.DataFrame = field(default_factory=pl.DataFrame)
    """Click models: `name`, `cross_entropy`, `gain`, and `difference`, `low`, `high` against `best`."""
    model_experiments: int = 0
    """How many experiments the models were scored on. A large log is sampled for them."""
    points: pl.DataFrame = field(default_factory=pl.DataFrame)
    """For plotting, from the largest experiments: `name`, `moved` (up or down), and the `predicted` and
    `observed` log-odds of a click."""
    why_none: str = ""

    @property
    def tied(self) -> list[str]:
        """The other hypotheses that the flips cannot tell from the best."""
        if self.best is None:
            return []
        return self.hypotheses.filter(pl.col("low") <= 0, pl.col("name") != self.best)["name"].to_list()

    @property
    def headline(self) -> str:
        if self.best is None:
            return self.why_none
        if self.best == "baseline":
            return "The flips alone do not show position bias: no hypothesis clearly beats the baseline."
        if tied := [name for name in self.tied if name != "baseline"]:
            rivals = " or ".join(tied)
            return f"The flips show position bias, but cannot tell the {self.best} hypothesis from {rivals}."
        return f"The {self.best} hypothesis predicts flips best: {MEANINGS[self.best]}."

    @property
    def caveats(self) -> str:
        count = f"{self.experiments:,} experiment{'s' * (self.experiments > 1)}"
        return f"That rests on {count}. {_SOURCES[self.source]}"

    @property
    def conclusion(self) -> str:
        return f"{self.headline} {self.caveats}" if self.best else self.why_none

    def summary(self) -> dict[str, Any]:
        scores = dict(self.hypotheses.select("name", "cross_entropy").rows()) if self.best else {}
        return {
            "experiments": self.experiments,
            "min_pages": self.min_pages,
            "randomized": self.source == "randomized",
            "source": self.source,
            # With no experiment, nothing beats the baseline and nothing is told from it.
            "best": self.best or "baseline",
            "tied": self.tied if self.best else [name for name in HYPOTHESES if name != "baseline"],
            "conclusion": self.conclusion,
            "cross_entropy": {name: scores[name] for name in HYPOTHESES if name in scores},
            "best_possible": self.best_possible,
            **{
                name: getattr(self, name).to_dicts()
                for name in ("hypotheses", "by_rank", "differences", "fits", "models")
            },
            "model_experiments": self.model_experiments,
        }

    def __repr__(self) -> str:
        return f"{self.conclusion}\n{self.hypotheses}" if self.best else self.conclusion
