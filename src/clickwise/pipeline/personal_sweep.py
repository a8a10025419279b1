"""The published scorer under every setting of its axes."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from clickwise.evaluation.lists import order_by_score
from clickwise.evaluation.metrics import ndcg
from clickwise.personal import _kernels
from clickwise.personal.library import text_of
from clickwise.personal.profile_data import ProfileData
from clickwise.personal.profile_privacy import clean_url
from clickwise.personal.published import AXES, RECENT_SECONDS, Counts, Published, PublishedPage, World, fuse
from clickwise.personal.sites import Visited
from clickwise.personal.vectors import Rows
from clickwise.pipeline.personal_pages import DEPTH, StudyPage, StudyPages
from clickwise.progress import track

TEXT_AXES = ("matching", "user", "document", "corpus", "words", "terms")
NUMBERS = {
    "k1": (0.0, 0.5, 1.2, 3.0, math.inf),
    "b": (0.0, 0.4, 0.75, 1.0),
    "blend": (0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
    "url_boost": (0.0, 0.1, 0.3, 1.0),
}
BASELINES = {
    "text only, no profile": Published(user="none", blend=1.0, url_boost=0.0),
    "text only": Published(blend=1.0, url_boost=0.0),
    "URL boost": Published(blend=0.0, url_boost=1.0),
    "published": Published(),
}


@dataclass(frozen=True)
class Sweep:
    ndcg: dict[Published, np.ndarray]
    """Per page."""
    choices: dict[str, Sequence[Any]]
    """The values of each axis that the data can tell apart."""
    grid: list[Published]

    def table(self) -> pl.DataFrame:
        """Each axis's values: with the others at their defaults, and averaged over the other text axes."""
        rows = []
        for axis, values in (AXES | NUMBERS).items():
            for value in values:
                alone = self.ndcg[_varied(**{axis: value})].mean() if value in self.choices[axis] else None
                crossed = [
                    self.ndcg[each]
                    for each in self.grid
                    if axis in TEXT_AXES
                    and getattr(each, axis) == value
                    and (each.user != "none" or axis == "user")
                ]
                rows.append(
                    (
                        axis,
                        f"{value:g}" if axis in NUMBERS else value,
                        alone,
                        np.mean(crossed) if crossed else None,
                    )
                )
        return pl.DataFrame(
            rows,
            {"axis": pl.String, "value": pl.String, "ndcg": pl.Float64, "mean_ndcg": pl.Float64},
            orient="row",
        )

    def best(self, pages: np.ndarray) -> Published:
        return max(self.ndcg, key=lambda setting: self.ndcg[setting][pages].sum())

    def chosen_on_others(self, folds: np.ndarray) -> np.ndarray:
        """Each page's nDCG under the setting that is best on the other folds."""
        values = self.ndcg[Published()].copy()
        for fold in np.unique(folds) if np.ptp(folds) else ():
            values[folds == fold] = self.ndcg[self.best(folds != fold)][folds == fold]
        return values


def sweep(study: StudyPages) -> Sweep:
    """Cross the six text axes, cross k1 with b, and vary the blend and the URL boost."""
    people = _People(study)
    choices: dict[str, Sequence[Any]] = {**AXES, **NUMBERS, "user": people.representations()}
    if not study.urls:
        choices |= {"urls": (), "url_boost": ()}
    crossed = [TEXT_AXES, ("k1", "b"), ("blend", "fusion"), ("url_boost", "urls")]
    grids = [
        [
            _varied(**dict(zip(axes, values, strict=True)))
            for values in itertools.product(*(choices[axis] for axis in axes))
        ]
        for axes in crossed
    ]
    settings = list(dict.fromkeys([*BASELINES.values(), *itertools.chain(*grids)]))
    library, values = study.histories.library, np.zeros((len(settings), len(study.pages)))
    for number in track(range(len(study.pages)), "Sweeping the published scorer"):
        page = study.pages[number]
        scorer = PublishedPage(
            page.query,
            page.results,
            library.analyzer,
            cache(partial(people.counts, number)),
            World.of(library),
        )
        shares = people.url_shares(page)
        scores = np.concatenate([fuse(scorer.text_scores(each), shares, each) for each in settings])
        labels = np.tile(study.labels[study.starts[number] : study.starts[number + 1]], len(settings))
        starts = np.arange(len(settings) + 1) * len(page.results)
        values[:, number] = ndcg(labels[order_by_score(scores, starts)], starts, DEPTH)
    return Sweep(dict(zip(settings, values, strict=True)), choices, grids[0])


def _varied(**changes: Any) -> Published:
    setting = Published(**changes)
    # With no user, these two axes have nothing to act on.
    return replace(setting, matching="world", terms="seen") if setting.user == "none" else setting


class _People:
    """Each page's user as the `user` axis sees them. Queries and judgments come from their earlier pages."""

    def __init__(self, study: StudyPages) -> None:
        self._study, self._histories = study, study.histories
        self._urls = [clean_url(study.urls.get(doc)) for doc in study.histories.library.row_of]
        self._pages_of: dict[str, list[int]] = defaultdict(list)
        for number, page in enumerate(study.pages):
            self._pages_of[page.user].append(number)

    def representations(self) -> list[str]:
        has_earlier = any(len(pages) > 1 for pages in self._pages_of.values())
        dated = np.isfinite(self._histories.readings.table["time"].to_numpy()).any()
        possible = {
            "recent": dated,
            "pages": any(self._urls),
            "queries": has_earlier,
            "explicit": has_earlier,
        }
        return [name for name in AXES["user"] if possible.get(name, True)]

    def counts(self, number: int, user: str) -> Counts:
        page, library = self._study.pages[number], self._histories.library
        if user in ("queries", "explicit"):
            earlier = [self._study.pages[each] for each in self._pages_of[page.user] if each < number]
            # A judgment of a result on this very page would be the answer itself.
            shown = {result["doc"] for result in page.results}
            judged = [
                text_of(each)
                for past in earlier
                for each in past.results
                if each["label"] and each["doc"] not in shown
            ]
            data = ProfileData.from_texts(
                [past.query for past in earlier] if user == "queries" else judged,
                language=library.analyzer.language,
            )
            return Counts(data.counts, data.term_ids)
        rows = self._histories.own_rows(page.user, page.time)
        if user == "recent":
            now = self._histories.readings.latest if page.time is None else page.time
            rows = np.setdiff1d(rows, self._histories.own_rows(page.user, now - RECENT_SECONDS))
        elif user == "pages":
            rows = rows[[self._urls[row] is not None for row in rows]]
        return Counts(
            Rows(*_kernels.take_rows(*library.counts, rows)).matrix(len(library.term_ids)), library.term_ids
        )

    def url_shares(self, page: StudyPage) -> np.ndarray:
        visited = Visited(self._urls[row] for row in self._histories.own_rows(page.user, page.time))
        return np.array(
            [visited.share(each.get("url") or self._study.urls.get(each["doc"])) for each in page.results]
        )
