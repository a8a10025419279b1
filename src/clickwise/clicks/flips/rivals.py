"""Fitted click models that allow several clicks, put to the same test as the five hypotheses."""

from dataclasses import replace

import numpy as np

from clickwise.clicks.flips.finding import Flips, event_of
from clickwise.clicks.flips.hypotheses import FLOOR, Floats, cross_entropy, events
from clickwise.clicks.models import click_model
from clickwise.data.log import ClickLog
from clickwise.data.partitions import in_threads
from clickwise.evaluation.lists import ranges, starts_of
from clickwise.evaluation.sums import added
from clickwise.progress import step

RIVALS = ("dcm", "dbn", "ccm", "ubm")


def rival_losses(log: ClickLog, flips: Flips, seed: int) -> dict[str, Floats]:
    """Each model's cross-entropy per experiment. It learns from half of the pages and predicts the rest."""
    size = len(flips.rank)
    page = np.searchsorted(log.starts, flips.rows, side="right") - 1
    half = np.random.default_rng(seed).permutation(log.n_pages) % 2 == 0
    pages_of_order = np.bincount(flips.order, minlength=size)
    example = np.zeros(size, np.int64)
    example[flips.order] = np.arange(len(page))
    after_click, lower_rows = _with_one_click(log, page[example], flips.rows[example])

    def losses_on(tested: np.ndarray) -> dict[str, Floats]:
        losses = {}
        train, test = log.select_pages(~tested), log.select_pages(tested)
        shown = tested[page]
        order, rows = flips.order[shown], flips.rows[shown]
        test_rows = (np.cumsum(log.per_row(tested)) - 1)[rows]
        observed = np.bincount(event_of(log, rows) * size + order, minlength=4 * size).reshape(4, size)
        showings = np.maximum(observed.sum(axis=0), 1)
        for name in RIVALS:
            model = click_model(name, tolerance=1e-4).fit(train)
            chance = model.predict(test)
            upper, lower = (np.bincount(order, chance[test_rows + down], size) / showings for down in (0, 1))
            # In these models a click wipes out what came before it, so one example gives P(both) exactly.
            both = np.minimum(upper * model.predict_given_above(after_click)[lower_rows], lower)
            losses[name] = cross_entropy(
                observed / pages_of_order, np.maximum(events(upper, lower, both), FLOOR)
            )
        return losses

    with step("Fitting click models"):
        losses = added(in_threads(losses_on, [half, ~half]))
    return {name: loss.reshape(-1, 2).mean(axis=1) for name, loss in losses.items()}


def _with_one_click(log: ClickLog, pages: np.ndarray, rows: np.ndarray) -> tuple[ClickLog, np.ndarray]:
    """Copies of `pages` down to the result below each of `rows`, clicked only there; and their last rows."""
    starts = starts_of(rows - log.starts[pages] + 2)
    source = ranges(log.starts[pages], np.diff(starts))
    click = np.zeros(len(source), np.uint8)
    click[starts[1:] - 2] = 1
    copies = replace(
        log,
        starts=starts,
        position=log.position[source],
        click=click,
        pair=log.pair[source],
        page_query=log.page_query[pages],
        page_layout=log.page_layout[pages],
        weight=log.weight[pages],
        _load_table=lambda: log.table[source].with_columns(click=click),
    )
    return copies, starts[1:] - 1
