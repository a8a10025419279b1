"""The evidence of a sharded log, and the curves and judgments that follow from it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from clickwise.clicks.bias.cells import Cells
from clickwise.clicks.bias.design import UNKNOWN_DESIGN
from clickwise.clicks.bias.estimate import estimate_from_cells
from clickwise.clicks.bias.result import BiasStudy
from clickwise.clicks.evidence import Evidence, Outcomes, add_evidence, gather
from clickwise.clicks.judgments import Curves, Documents, Judgments, Scale, notes
from clickwise.clicks.models.parametric import ParametricModel
from clickwise.clicks.models.sharded import ShardedFit, with_documents
from clickwise.data.hashing import unit_hash
from clickwise.data.partitions import Distributed
from clickwise.data.shards import Shard, ShardedLog
from clickwise.pipeline.model_size import Cut, census, noting_the_cut
from clickwise.progress import step

# The curves, and the prior of the judgments, come from a sample of queries with about this many cells.
SAMPLE_CELLS = 3_000_000
# A query with one in this many of the showings is always in the sample.
_CERTAIN = 200


@dataclass(frozen=True, eq=False)
class ShardedEvidence:
    parts: Distributed[Evidence]
    """Each holds whole queries."""
    seed: int

    @classmethod
    def gather(cls, log: ShardedLog, judge: ShardedFit | str, seed: int = 0) -> ShardedEvidence:
        """As `gather` does in memory. The evidence of the hot shards is added up in one part."""
        size = log.n_ordinary + log.has_hot
        model, beside = (judge, ()) if isinstance(judge, str) else (judge.model, (judge.documents,))
        outcomes = Outcomes()
        if log.has("dwell") or log.has("conversion"):
            found = log.shards.collect(lambda shard: Outcomes.of(shard.log))
            outcomes = Outcomes._make(map(sum, zip(*found, strict=True)))
        sent = log.shards.exchange(partial(_send, model, outcomes, log.n_ordinary), size, *beside)
        return cls(sent.map(_added), seed)

    @cached_property
    def _counts(self) -> tuple[np.ndarray, Cells]:
        with step("Summing the evidence"):
            censuses, totals = zip(*self.parts.collect(_count), strict=True)
        return np.sum(censuses, axis=0), _stacked(totals)

    @property
    def n_pairs(self) -> int:
        return int(self._counts[0][0].sum())

    def cut(self, *, with_cells: bool) -> Cut:
        return Cut.of(self._counts[0], with_cells=with_cells)

    def most_shown(self) -> Evidence:
        """As much as a model file holds."""
        return add_evidence(self.parts.collect(self.cut(with_cells=True).of_evidence))

    def bias(self, estimator: str = "auto") -> BiasStudy:
        return self._bias(estimator, self._sample()[0])

    def judgments(self) -> tuple[Judgments, Distributed[pl.DataFrame], BiasStudy]:
        """As many judgments as a model file holds, then all of them where they lie, then the curves."""
        cells, sample, stands_for = self._sample()
        bias = self._bias("auto", cells)
        curves = dict(bias.curves)
        with step("Judging"):
            scale = Documents(sample, curves).learn_scale(self.seed, stands_for)
            found = Judgments(
                pl.DataFrame(),
                sample.model,
                curves,
                scale.grade_bounds.tolist(),
                notes(sample, curves, scale),
            )
            del cells, sample
            tables = self.parts.map(partial(_judged, curves, scale))
            kept = pl.concat(tables.collect(self.cut(with_cells=False).of_table), how="vertical_relaxed")
        judgments = noting_the_cut(found, kept.sort("key", maintain_order=True), self.n_pairs)
        return judgments, tables.map(lambda table: table.drop("key")), bias

    def _bias(self, estimator: str, cells: Cells) -> BiasStudy:
        with step("Measuring position bias"):
            return BiasStudy.of(self._counts[1], estimate_from_cells(cells, estimator, self.seed), estimator)

    def _sample(self) -> tuple[Cells, Evidence, np.ndarray]:
        """Cells for the curves, the sample's evidence, and how many pairs each of its own stands for."""
        share = SAMPLE_CELLS / max(self._counts[0][1].sum(), 1)
        certain = float(self._counts[1].table["showings"].sum()) / _CERTAIN
        chosen, trials = zip(*self.parts.collect(partial(_sampled, share, certain, self.seed)), strict=True)
        sample, rest = add_evidence(chosen), _stacked(trials)
        layouts = rest.layouts
        own = sample.cells.table
        own = own.with_columns(
            layout=np.searchsorted(layouts, sample.cells.layouts)[own["layout"].to_numpy()]
        )
        # Randomised showings are precious, and need no document: each stratum counts as one more pair.
        added = rest.table.group_by("stratum", "position", "layout").agg(pl.col("showings", "clicks").sum())
        number = pl.col("stratum").rank("dense").cast(pl.Int64) + sample.pairs.height
        added = added.sort("stratum", "position", "layout").with_columns(pair=number, query=number)
        cells = Cells(pl.concat([own, added], how="diagonal_relaxed"), layouts, sample.cells.has_impressions)
        return cells, sample, 1 / _chances(sample, share, certain)


def _send(
    model: ParametricModel | str,
    outcomes: Outcomes,
    ordinary: int,
    shard: Shard,
    documents: pl.DataFrame | None = None,
) -> Iterator[tuple[int, Evidence]]:
    if not isinstance(model, str) and documents is not None:
        model = with_documents(model, documents)
    evidence = gather(shard.log, model, outcomes)
    # An empty shard has a layout of its own invention.
    cells = evidence.cells._replace(layouts=shard.log.layouts * bool(len(shard.log)))
    yield min(shard.number, ordinary), Evidence(evidence.model, evidence.pairs, cells, evidence.skips)


def _added(received: tuple[int, list[Evidence]]) -> Evidence:
    first, *others = received[1]
    return add_evidence(received[1]) if others else first


def _count(evidence: Evidence) -> tuple[np.ndarray, Cells]:
    return census(evidence.counted()), _summed(evidence.cells, pl.lit(True))


def _summed(cells: Cells, wanted: pl.Expr | pl.Series) -> Cells:
    """Without regard to query and document."""
    table = cells.table.filter(wanted).group_by("stratum", "position", "layout")
    return cells._replace(
        table=table.agg(pl.col("showings", "clicks").sum()).sort("stratum", "position", "layout")
    )


def _stacked(parts: tuple[Cells, ...]) -> Cells:
    layouts = tuple(sorted({name for part in parts for name in part.layouts}))
    tables = [
        part.table.with_columns(
            layout=np.searchsorted(layouts, part.layouts)[part.table["layout"].to_numpy()]
        )
        for part in parts
    ]
    return Cells(
        pl.concat(tables, how="vertical_relaxed"), layouts, all(part.has_impressions for part in parts)
    )


def _chances(evidence: Evidence, share: float, certain: float) -> np.ndarray:
    """Per pair: its query's chance of being in the sample."""
    showings = evidence.counted().select(pl.col("showings").sum().over("key")).to_series().to_numpy()
    return np.minimum(np.maximum(showings / certain, share), 1.0)


def _sampled(share: float, certain: float, seed: int, evidence: Evidence) -> tuple[Evidence, Cells]:
    """The sampled queries' evidence, and the randomised showings of the others."""
    keys = evidence.pairs["key"]
    luck = unit_hash(keys.unique(maintain_order=True), seed + 13)[keys.rle_id().to_numpy()]
    keep, table = luck < _chances(evidence, share, certain), evidence.cells.table
    others = pl.Series(~keep[table["pair"].to_numpy()]) & (table["stratum"] > UNKNOWN_DESIGN)
    return evidence.only(keep), _summed(evidence.cells, others)


def _judged(curves: Curves, scale: Scale, evidence: Evidence) -> pl.DataFrame:
    return Documents(evidence, curves).judged(scale)
