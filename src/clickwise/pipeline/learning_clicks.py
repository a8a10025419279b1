"""The part of `learn` that reads every page: the click model, the judgments and the counts."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from clickwise.clicks.bias.result import BiasStudy
from clickwise.clicks.comparison import Comparison
from clickwise.clicks.judgments import Judgments, judge_evidence
from clickwise.clicks.models import ClickModel
from clickwise.clicks.selection import choose_click_model
from clickwise.data.partitions import Distributed
from clickwise.data.shards import AnyLog, ShardedLog
from clickwise.pipeline.fitting import AUTO, fit_and_gather, predictor_and_judge
from clickwise.pipeline.learning_health import measure_health, measure_sharded_health
from clickwise.pipeline.model_pages import TrainedOn
from clickwise.pipeline.privacy import hidden_keys, shareable_queries
from clickwise.pipeline.sharded_fitting import fit_sharded
from clickwise.progress import step
from clickwise.report.health import Health


class ShardedResults(NamedTuple):
    """What only the shards of a large log can give, since a sample or a model file would fall short."""

    judgments: Distributed[pl.DataFrame]
    n_judgments: int
    bias: BiasStudy


@dataclass(frozen=True, eq=False, repr=False)
class ClickStudy:
    """All that `learn` needs of a whole log. The rest of its work can make do with a sample of pages."""

    health: Health
    comparison: Comparison
    click_model: ClickModel
    judgments: Judgments
    trained_on: TrainedOn
    hidden: pl.Series
    """The keys of the queries that a report may not show."""
    sharded: ShardedResults | None = None

    @property
    def identifiable(self) -> bool:
        """Whether the layouts in which position can be told from relevance have most of the clicks."""
        clicks = self.health.layout_clicks
        known = sum(clicks.get(name, 0) for name, curve in self.judgments.curve.items() if curve.identifiable)
        return 2 * known > sum(clicks.values())

    @property
    def trusted(self) -> bool:
        return self.identifiable and not self.health.too_small


def study_clicks(log: AnyLog, model: str = AUTO, seed: int = 0) -> ClickStudy:
    comparison = choose_click_model(log, seed)
    if isinstance(log, ShardedLog):
        return _study_shards(log, comparison, model, seed)
    predictor, evidence = fit_and_gather(log, comparison, model, seed)
    judgments = judge_evidence(evidence, seed=seed)
    with step("Counting"):
        hidden = log.queries["key"].filter(~shareable_queries(log))
        return ClickStudy(measure_health(log), comparison, predictor, judgments, TrainedOn.of(log), hidden)


def _study_shards(log: ShardedLog, comparison: Comparison, model: str, seed: int) -> ClickStudy:
    predictor, evidence = fit_sharded(
        log, *predictor_and_judge(log, comparison, model, seed), seed, with_cells=False
    )
    judgments, tables, bias = evidence.judgments()
    with step("Counting"):
        health = measure_sharded_health(log)
        hidden = hidden_keys(log, judgments.table["key"].unique(), health.users is not None)
        whole = ShardedResults(tables, evidence.n_pairs, bias)
        return ClickStudy(health, comparison, predictor, judgments, TrainedOn.of(log), hidden, whole)
