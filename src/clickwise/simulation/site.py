"""A simulated search site whose truth is known: its queries, its engine and the log that they leave."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clickwise.data.log import ClickLog
from clickwise.errors import InputError, LimitError, check_choice
from clickwise.progress import track
from clickwise.simulation.users import BEHAVIOURS, Grid, Habits, Pages, Visits, browse

START = datetime(2026, 1, 1, tzinfo=UTC)
MAX_CELLS = 300_000_000
# Pages are simulated in blocks of about this many candidates, which bounds the working memory.
_BLOCK = 500_000


@dataclass(frozen=True)
class Site:
    """The settings of a simulation."""

    pages: int = 10_000
    queries: int = 200
    behaviour: str = "pbm"
    """How users read a page: one of `BEHAVIOURS`."""
    page_length: int = 10
    candidates: int | None = None
    """Documents per query that compete for the slots. By default half as many again as there are slots."""
    zipf: float = 1.0
    """The k-th query has traffic in proportion to k to the power minus this. 0 spreads it evenly."""
    ranker_error: float = 1.0
    """The spread of the engine's lasting error about each document, in log-odds of attractiveness."""
    ranker_noise: float = 0.5
    """The spread of its error from page to page. 0 gives each query one fixed order."""
    bias: float = 1.0
    """Position k is looked at with chance k to the power minus this."""
    examination: Sequence[float] | None = None
    """A curve to use in its place, with a value per position."""
    layouts: Mapping[str, float] = field(default_factory=dict)
    """Adds `layout`. Each name gets an equal share of pages, and the curve raised to the given power."""
    flip_share: float = 0.0
    """The share of pages on which two adjacent results, picked at random, change places."""
    shuffle_share: float = 0.0
    """The share of pages whose top is shuffled."""
    shuffle_top: int | None = None
    """How many results are shuffled; by default the whole page."""
    days: float = 0.0
    """Adds `time`, spread over this many days."""
    period: int = 0
    """1, 2 and so on give what follows on the same site: as many pages again, with later ids and times."""
    users: int = 0
    """Adds `user`, drawn evenly from this many."""
    dwell: bool = False
    """Adds `dwell`: typically 90 seconds after a satisfying click and 10 after another."""
    conversions: bool = False
    """Adds `conversion`, which follows a quarter of the satisfying clicks."""
    habits: Habits = field(default_factory=Habits)
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("behaviour", self.behaviour, BEHAVIOURS)
        least = {"pages": 0, "queries": 1, "page_length": 1, "candidates": self.page_length, "shuffle_top": 2}
        for name in ("zipf", "ranker_error", "ranker_noise", "bias", "flip_share", "shuffle_share"):
            least[name] = 0
        for name, bound in (least | {"days": 0, "period": 0, "users": 0, "seed": 0}).items():
            value = getattr(self, name)
            if value is not None and not bound <= value < np.inf:
                raise InputError(f"{name} must be a number of at least {bound}, not {value}.")
        if self.flip_share + self.shuffle_share > 1:
            raise InputError("flip_share and shuffle_share are shares of the pages: at most 1 together.")
        if not all(0 <= power < np.inf for power in self.layouts.values()):
            raise InputError(f"Each layout needs a power of at least 0, but got {dict(self.layouts)}.")
        if self.days > 36_500:
            raise LimitError(f"A simulation spans at most 36,500 days, not {self.days:,.0f}.")
        if max(self.pages, self.queries) * self.n_candidates > MAX_CELLS:
            raise LimitError(
                f"Pages or queries times candidates must stay within {MAX_CELLS:,}. Ask for fewer of them."
            )
        if self.curve.shape != (self.page_length,) or not ((self.curve >= 0) & (self.curve <= 1)).all():
            raise InputError(f"examination needs {self.page_length} values from 0 to 1, one per position.")

    @property
    def n_candidates(self) -> int:
        return self.candidates or self.page_length * 3 // 2

    @property
    def curve(self) -> NDArray[np.float64]:
        if self.examination is not None:
            return np.asarray(self.examination, np.float64)
        return np.arange(1.0, self.page_length + 1) ** -self.bias


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """A simulated log and the truth behind it."""

    site: Site
    table: pl.DataFrame
    """The log, a row per shown result, in the order of `log`."""
    truth: pl.DataFrame
    """`query`, `doc`, `attractiveness` and `satisfaction` of every candidate, shown or not."""
    truth_row: NDArray[np.int32]
    """Per row of the log: its row of `truth`."""
    examination: dict[str, NDArray[np.float64]]
    """Per layout ("" if there are none): the chance that each position is looked at. It is the exact
    curve for `pbm` users, and for others the share of the simulated pages on which that happened."""

    @cached_property
    def log(self) -> ClickLog:
        return ClickLog.from_clean_table(self.table, layout="layout" if self.site.layouts else None)

    @property
    def attractiveness(self) -> NDArray[np.float64]:
        """The truth per row of the log."""
        return self.truth["attractiveness"].to_numpy()[self.truth_row]

    def __repr__(self) -> str:
        site = self.site
        return f"Simulation({site.pages:,} pages, {site.queries:,} queries, {site.behaviour} users)"


class _Documents(NamedTuple):
    """A row per query and a column per candidate."""

    attractiveness: Grid
    satisfaction: Grid
    score: Grid


def simulate(pages: int = Site.pages, queries: int = Site.queries, **settings: Any) -> Simulation:
    """Simulate a click log with known truth. The settings are the fields of `Site`.

    The documents depend only on the seed and on the numbers of queries and candidates, so logs that
    differ in their other settings are logs of the same site.
    """
    site = Site(pages, queries, **settings)
    document_rng, rng, extras_rng = np.random.default_rng(site.seed).spawn(3)
    if site.period:
        rng, extras_rng = np.random.default_rng([site.seed, site.period]).spawn(2)
    documents = _draw_documents(site, document_rng)
    traffic = np.arange(1.0, queries + 1) ** -site.zipf
    page_query = rng.choice(queries, pages, p=traffic / traffic.sum())
    layouts = dict(site.layouts) or {"": 1.0}
    curves = np.array([site.curve**power for power in layouts.values()])
    page_layout = rng.integers(len(layouts), size=pages)

    blocks = np.array_split(np.arange(pages), 1 + pages * site.n_candidates // _BLOCK)
    shown = [
        _show(site, documents, page_query[block], curves[page_layout[block]], rng)
        for block in track(blocks, "Simulating pages")
    ]
    truth_row, engine_rank, randomized, *acts = (np.concatenate(part) for part in zip(*shown, strict=True))
    visits = Visits(*acts)

    truth = _truth_table(site, documents)
    per_page = {
        "page": pl.Series(np.arange(pages) + site.period * pages).cast(pl.String),
        **_page_columns(site, extras_rng),
    }
    per_row = _outcome_columns(site, visits, extras_rng)
    if site.layouts:
        per_page["layout"] = pl.Series(list(layouts)).gather(page_layout)
    if site.flip_share or site.shuffle_share:
        per_page["randomized"] = pl.Series(randomized)
        per_row["engine_rank"] = pl.Series(engine_rank.ravel())
    if site.behaviour != "pbm":
        curves = np.array([_share(visits.examined[page_layout == code]) for code in range(len(layouts))])
    truth_row = truth_row.ravel()
    table = pl.DataFrame(per_page)[np.repeat(np.arange(pages, dtype=np.uint32), site.page_length)]
    table = table.with_columns(*truth.select("query", "doc")[truth_row], **per_row)
    first = ["page", "query", "doc", "position", "click"]
    examination = dict(zip(layouts, curves, strict=True))
    return Simulation(site, table.select(*first, pl.exclude(first)), truth, truth_row, examination)


def _share(examined: np.ndarray) -> NDArray[np.float64]:
    return examined.sum(axis=0) / max(len(examined), 1)


def _draw_documents(site: Site, rng: np.random.Generator) -> _Documents:
    """Some queries draw more clicks than others, and attractive results tend to satisfy."""
    quality, pleasing, error = rng.standard_normal((3, site.queries, site.n_candidates))
    appeal = -1.5 + 0.4 * rng.standard_normal((site.queries, 1)) + 1.1 * quality
    satisfaction = 1 / (1 + np.exp(0.2 - 0.6 * quality - 0.8 * pleasing))
    return _Documents(1 / (1 + np.exp(-appeal)), satisfaction, appeal + site.ranker_error * error)


def _show(
    site: Site, documents: _Documents, query: NDArray[np.int64], curve: Grid, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    score = documents.score[query]
    if site.ranker_noise:
        score += site.ranker_noise * rng.standard_normal(score.shape, np.float32)
    ranked = np.argsort(-score, axis=1)[:, : site.page_length]
    order, randomized = _experiment(site, len(query), rng)
    truth_row = query[:, None] * site.n_candidates + np.take_along_axis(ranked, order, axis=1)
    pages = Pages(documents.attractiveness.take(truth_row), documents.satisfaction.take(truth_row), curve)
    visits = browse(site.behaviour, pages, rng, site.habits)
    return truth_row.astype(np.int32), (order + 1).astype(np.int32), randomized, *visits


def _experiment(site: Site, pages: int, rng: np.random.Generator) -> tuple[np.ndarray, NDArray[np.bool_]]:
    """The engine's rank, from 0, of the result in each slot, and which pages were in the experiment."""
    order = np.tile(np.arange(site.page_length), (pages, 1))
    draw = rng.random(pages)
    shuffled = draw < site.shuffle_share
    order[shuffled, : site.shuffle_top] = rng.permuted(order[shuffled, : site.shuffle_top], axis=1)
    randomized = draw < site.shuffle_share + site.flip_share
    if site.page_length > 1:
        flipped = np.flatnonzero(randomized & ~shuffled)
        upper = rng.integers(site.page_length - 1, size=len(flipped))
        order[flipped, upper], order[flipped, upper + 1] = upper + 1, upper
    return order, randomized


def _truth_table(site: Site, documents: _Documents) -> pl.DataFrame:
    row = pl.int_range(documents.score.size)
    return pl.select(
        query=pl.format("q{}", row // site.n_candidates),
        doc=pl.format("d{}", row),
        attractiveness=pl.Series(documents.attractiveness.ravel()),
        satisfaction=pl.Series(documents.satisfaction.ravel()),
    )


def _page_columns(site: Site, rng: np.random.Generator) -> dict[str, pl.Series]:
    columns = {}
    if site.days:
        microseconds = (
            START.timestamp() + (site.period + np.sort(rng.random(site.pages))) * site.days * 86_400
        ) * 1e6
        columns["time"] = pl.Series(microseconds.astype(np.int64)).cast(pl.Datetime("us", "UTC"))
    if site.users:
        columns["user"] = "u" + pl.Series(rng.integers(site.users, size=site.pages)).cast(pl.String)
    return columns


def _outcome_columns(site: Site, visits: Visits, rng: np.random.Generator) -> dict[str, pl.Series]:
    click, satisfied = visits.click.ravel(), visits.satisfied.ravel()
    columns = {
        "position": pl.Series(np.tile(np.arange(1, site.page_length + 1, dtype=np.int32), site.pages)),
        "click": pl.Series(click.view(np.uint8)),
    }
    if site.dwell:
        dwell = np.full(len(click), np.nan)
        dwell[click] = np.round(rng.lognormal(np.log(np.where(satisfied[click], 90, 10)), 0.8), 1)
        columns["dwell"] = pl.Series(dwell, nan_to_null=True)
    if site.conversions:
        columns["conversion"] = pl.Series((satisfied & (rng.random(len(click)) < 0.25)).view(np.uint8))
    return columns
