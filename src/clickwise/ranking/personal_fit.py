"""Fitting the weights of the personal blend to labelled pages."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clickwise.evaluation.lists import list_of_row, rank_of_row, starts_of, sum_by_list
from clickwise.personal.blend import Blend, fit_choices
from clickwise.personal.signals import PAGE_SIGNALS, SIGNALS, SITE_SIGNALS, Evidence

# Before any label is seen, every signal is believed to help a little, and a familiar address to double a
# result's chance. The signals are much alike, and this keeps one from taking all the weight by luck.
_PRIOR_MEAN = np.array([0.15] * len(PAGE_SIGNALS) + [0.7] * len(SITE_SIGNALS))
_PRIOR_DEVIATION = np.array([0.07] * len(PAGE_SIGNALS) + [0.15] * len(SITE_SIGNALS))


@dataclass(frozen=True)
class LabelledPages:
    """Pages from one engine, in its order."""

    evidence: Sequence[Evidence]
    labels: Sequence[np.ndarray]
    weight: float = 1.0

    def select(self, keep: np.ndarray) -> LabelledPages:
        pages = np.flatnonzero(keep).tolist()
        return replace(
            self, evidence=[self.evidence[i] for i in pages], labels=[self.labels[i] for i in pages]
        )


def fit_blend(sources: Sequence[LabelledPages], start: Blend, engine_weight: float | None = None) -> Blend:
    """The non-negative weights under which relevant results are likeliest to be drawn from their pages.

    Each source's engine has a weight of its own in the fit. The result is scaled for an engine of
    `engine_weight`, by default the first source's: at 1, the chance of relevance falls as 1 / rank.
    `start` gives the bounds of relatedness.
    """
    labels = np.fmax(np.concatenate([each for source in sources for each in source.labels]), 0)
    starts = starts_of(np.array([len(each) for source in sources for each in source.labels]))
    lists = list_of_row(starts)
    source_of_row = np.repeat(np.arange(len(sources)), [len(source.labels) for source in sources])[lists]
    signals = np.vstack([start.inputs(each) for source in sources for each in source.evidence])
    engines = np.eye(len(sources))[source_of_row] * -np.log(rank_of_row(starts))[:, None]
    # A page with many relevant results says more than a page with one, but not in proportion.
    chosen = labels / np.sqrt(np.maximum(sum_by_list(labels, starts), 1e-9))[lists]
    chosen *= np.array([source.weight for source in sources])[source_of_row]

    mean = np.concatenate([_PRIOR_MEAN, np.ones(len(sources))])
    precision = np.diag(np.concatenate([_PRIOR_DEVIATION, np.ones(len(sources))]) ** -2)
    used = np.count_nonzero(signals, axis=0) > 0
    while True:
        fitted = fit_choices(np.hstack([signals * used, engines]), chosen, starts, mean, precision)
        weights = np.where(used, fitted[: len(SIGNALS)], 0.0)
        if weights.min() >= 0:
            return replace(start, weights=weights / (engine_weight or max(fitted[len(SIGNALS)], 0.1)))
        used[weights.argmin()] = False
