"""The interleaving experiments of a log: its pages with a `team` column."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from clickwise.data.log import ClickLog
from clickwise.evaluation.interleaving import INTERLEAVE, TEAMS, score_votes, tally_votes
from clickwise.evaluation.lists import sum_by_list
from clickwise.evaluation.result import Duel
from clickwise.evaluation.sums import Sums
from clickwise.pipeline.evaluation_offline import bundles_of


def tally_duels(log: ClickLog) -> dict[str, Sums]:
    """The votes of each `experiment`."""
    if log.kind != "pages" or not log.has("team") or log.table["team"].dtype.is_nested():
        return {}
    new, old = (log.table["team"].cast(pl.String).eq_missing(team).to_numpy() for team in TEAMS)
    drafted = np.flatnonzero(sum_by_list(new | old, log.starts))
    margin = sum_by_list(log.click * (new.astype(np.int8) - old), log.starts)
    names = pl.repeat(INTERLEAVE, len(drafted), eager=True)
    if log.has("experiment"):
        names = log.table["experiment"].gather(log.starts[drafted]).cast(pl.String).fill_null(INTERLEAVE)
    bundle = bundles_of(log)
    pages = pl.DataFrame({"name": names, "page": drafted}).group_by("name", maintain_order=True).agg("page")
    return {
        name: tally_votes(margin[own], None if bundle is None else bundle[own])
        for name, own in pages.iter_rows()
    }


def duels_of(votes: Mapping[str, Sums]) -> list[Duel]:
    return [Duel(*_rivals(name), score_votes(votes[name])) for name in sorted(votes)]


def _rivals(experiment: str) -> tuple[str, str]:
    """The service names an experiment `interleave:NEW:OLD`, after the versions of the two models."""
    kind, *names = experiment.split(":")
    if kind == INTERLEAVE and len(names) == 2:
        return names[0], names[1]
    suffix = "" if experiment == INTERLEAVE else f" ({experiment})"
    return TEAMS[0] + suffix, TEAMS[1] + suffix
