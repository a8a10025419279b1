"""Leaving out personal features that predict nothing. They cost the most time, and hold users' data."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from clickwise.features import taste
from clickwise.pipeline.ranker_sample import CHOOSE, FIT, Curves, Sample
from clickwise.ranking.linear import fit_aspects
from clickwise.ranking.lists import total
from clickwise.ranking.losses import ExposedSoftmax

_GROUPS = ("user", taste.GROUP)
_ROWS = 100_000
# With fewer held-out pages than this, a real signal would often go unnoticed.
_FEWEST_PAGES = 500
# A group stays if it makes the held-out feedback 20 times as likely, which chance seldom does.
_LEAST_GAIN = math.log(20)


def without_idle_groups(sample: Sample, curves: Curves, seed: int) -> Sample:
    """Drop each personal group unless `aspects` predicts held-out feedback better with it."""
    groups = [group for group in _GROUPS if any(each.group == group for each in sample.lists.features)]
    if not groups or min(np.sum(sample.part == part) for part in (FIT, CHOOSE)) < _FEWEST_PAGES:
        return sample
    early, later = (sample.select(sample.part == part).at_most(_ROWS, seed) for part in (FIT, CHOOSE))
    learned, held_out = early.feedback(curves), later.feedback(curves)
    weight = held_out.weight / held_out.weight.mean()
    gain = held_out.gain * weight[later.lists.list_of_row] * (held_out.exposure > 0)
    loss = ExposedSoftmax(gain, np.maximum(held_out.exposure, 1e-9), later.lists.starts)

    def loss_without(idle: Collection[str]) -> float:
        return loss.value(total(fit_aspects(early.lists, learned, without=idle).parts(later.lists)))

    idle: list[str] = []
    least = loss_without(idle)
    for group in groups:
        if (found := loss_without([*idle, group])) < least + _LEAST_GAIN:
            idle, least = [*idle, group], found
    return replace(sample, lists=sample.lists.without(idle)) if idle else sample
