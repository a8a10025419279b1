"""What personal ranking is worth on labelled pages, beside every baseline and setting."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, Unpack

import numpy as np
import polars as pl

from clickwise.data.log import ClickLog
from clickwise.data.options import ReadOptions, Source
from clickwise.evaluation.lists import rank_of_row
from clickwise.evaluation.significance import mean_estimate, paired_difference
from clickwise.personal.blend import shipped_blend
from clickwise.personal.published import Published
from clickwise.personal.signals import COLUMN, Evidence
from clickwise.pipeline.personal_crowds import clusters, potential
from clickwise.pipeline.personal_pages import DEPTH, StudyPages, read_study_pages
from clickwise.pipeline.personal_sweep import BASELINES, sweep
from clickwise.progress import track
from clickwise.ranking.personal_fit import LabelledPages, fit_blend

_SHUFFLES = 20


@dataclass(frozen=True, eq=False)
class PersonalStudy:
    """Every figure is nDCG@10 unless named otherwise. Intervals are at 90%, and treat users as the units."""

    rankings: pl.DataFrame
    """`name`, `value`, `low`, `high`; the `gain` over the engine with its bounds; and the shares of pages
    `helped` and `hurt`."""
    axes: pl.DataFrame
    """`axis`, `value`, `ndcg` with the other axes at their defaults (null where the data cannot tell), and
    `mean_ndcg` over all settings of the other text axes."""
    best_setting: Published
    """On all pages. Its worth is that of the row `published, tuned on other users`."""
    potential: pl.DataFrame
    clusters: pl.DataFrame
    pages: int
    users: int
    labelled_by: str
    skipped: dict[str, int]

    @property
    def users_cluster(self) -> bool:
        """Whether a profile shared within clusters surely beats one shared by all."""
        tried = self.clusters.filter(pl.col("clusters") > 1)
        return bool(2 * (tried["low"] > 0).sum() > tried.height)

    def summary(self) -> dict[str, Any]:
        setting = {
            axis: "inf" if value == np.inf else value for axis, value in asdict(self.best_setting).items()
        }
        return {
            "metric": f"ndcg@{DEPTH}",
            "pages": self.pages,
            "users": self.users,
            "labelled_by": self.labelled_by,
            "skipped": self.skipped,
            "estimates": self.rankings.to_dicts(),
            "axes": self.axes.to_dicts(),
            "best_setting": setting,
            "potential": self.potential.to_dicts(),
            "clusters": self.clusters.to_dicts(),
            "users_cluster": self.users_cluster,
        }


def study_personal(
    source: Source | ClickLog,
    *,
    history: Source,
    documents: Source | None = None,
    labels: Source | None = None,
    seed: int = 0,
    **reading: Unpack[ReadOptions],
) -> PersonalStudy:
    """Study candidates whose users have a `history`, by `labels`, a `label` column or else clicks.

    Whatever is tuned or fitted here is scored on other users than those that it learned from.
    """
    study = read_study_pages(source, history, documents, labels, seed, **reading)
    rng, folds = np.random.default_rng(seed), study.folds(seed)
    engine = -np.log(rank_of_row(study.starts))
    own, strangers = (
        _evidence(study, [page.user for page in study.pages]),
        _evidence(study, _strangers(study, rng)),
    )
    signals = np.vstack([each.signals for each in own])
    swept = sweep(study)
    values = {
        "best possible": study.ndcg(study.labels),
        "random": np.array([study.ndcg(rng.random(len(engine))) for _ in range(_SHUFFLES)]),
        "engine": study.ndcg(engine),
        **{name: swept.ndcg[setting] for name, setting in BASELINES.items()},
        "published, tuned on other users": swept.chosen_on_others(folds),
        "published, best setting for each page": np.max(list(swept.ndcg.values()), axis=0),
        "nearest documents": study.ndcg(signals[:, COLUMN["nearest"]]),
        "centroid": study.ndcg(signals[:, COLUMN["centroid"]]),
        "default": study.ndcg(engine + _shipped_parts(own)),
        "default, refitted on other users": study.ndcg(engine + _refitted_parts(study, own, folds)),
        "default, someone else's profile": study.ndcg(engine + _shipped_parts(strangers)),
    }
    return PersonalStudy(
        rankings=pl.DataFrame(
            [_row(name, each, values["engine"], study.user_codes) for name, each in values.items()]
        ),
        axes=swept.table(),
        best_setting=swept.best(np.ones(len(study.pages), bool)),
        potential=potential(study, rng),
        clusters=clusters(study, rng),
        pages=len(study.pages),
        users=int(study.user_codes.max()) + 1,
        labelled_by=study.labelled_by,
        skipped=study.skipped,
    )


def _evidence(study: StudyPages, users: list[Any]) -> list[Evidence]:
    pages = track(list(zip(study.pages, users, strict=True)), "Comparing pages with histories")
    return [
        study.histories.evidence(page.query, user, page.time, page.results).slim() for page, user in pages
    ]


def _strangers(study: StudyPages, rng: np.random.Generator) -> list[str | None]:
    """For each page, another user of the history than its own; the same one for all of a user's pages."""
    users = rng.permutation(study.histories.readings.table["user"].unique(maintain_order=True).to_numpy())
    stranger = dict(zip(users, np.roll(users, 1), strict=True)) if len(users) > 1 else {}
    return [stranger.get(page.user) for page in study.pages]


def _shipped_parts(evidence: list[Evidence]) -> np.ndarray:
    return np.concatenate([shipped_blend(each.has_collection).part(each) for each in evidence])


def _refitted_parts(study: StudyPages, evidence: list[Evidence], folds: np.ndarray) -> np.ndarray:
    shipped = shipped_blend(evidence[0].has_collection)
    pages = LabelledPages(evidence, np.split(study.labels, study.starts[1:-1]))
    blends = {
        fold: fit_blend([pages.select(folds != fold)], shipped) if np.ptp(folds) else shipped
        for fold in set(folds)
    }
    return np.concatenate([blends[fold].part(each) for fold, each in zip(folds, evidence, strict=True)])


def _row(name: str, values: np.ndarray, engine: np.ndarray, users: np.ndarray) -> dict[str, Any]:
    """`values` has an nDCG for each page, or a row of them for each of several draws."""
    by_page = np.atleast_2d(values).mean(axis=0)
    mean, gain = mean_estimate(by_page, groups=users), paired_difference(by_page, engine, groups=users)
    return {
        "name": name,
        "value": mean.value,
        "low": max(mean.low, 0.0),
        "high": min(mean.high, 1.0),
        "gain": gain.value,
        "gain_low": max(gain.low, -1.0),
        "gain_high": min(gain.high, 1.0),
        "helped": float(np.mean(values > engine + 1e-12)),
        "hurt": float(np.mean(values < engine - 1e-12)),
    }
