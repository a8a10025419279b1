"""`flips`: which explanation of position bias predicts what happens when two neighbours change places."""

from typing import Unpack

from clickwise.clicks.flips.result import FlipStudy
from clickwise.clicks.flips.study import study_flips
from clickwise.data.log import ClickLog
from clickwise.data.options import ReadOptions, Source
from clickwise.data.read import read_log


def flips(
    log: Source | ClickLog,
    *,
    min_pages: int | None = None,
    smoothing: float | None = None,
    models: bool = True,
    seed: int = 0,
    **reading: Unpack[ReadOptions],
) -> FlipStudy:
    """Test five hypotheses on the adjacent flips in a log (Craswell et al. 2008).

    An experiment needs `min_pages` in each order: by default 20, or fewer where that leaves too few.
    `smoothing` adds a constant to each count, in place of shrinking by empirical Bayes.
    `models` also scores fitted click models that allow several clicks.
    """
    return study_flips(read_log(log, **reading), min_pages, smoothing, models, seed)
