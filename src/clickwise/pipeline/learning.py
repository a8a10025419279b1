"""`learn`: from a click log to judgments, a model and a report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from clickwise.clicks.bias.cells import count_cells
from clickwise.clicks.bias.result import BiasStudy
from clickwise.clicks.flips.result import FlipStudy
from clickwise.clicks.flips.study import study_flips
from clickwise.data.atomic import staged_files
from clickwise.data.log import ClickLog
from clickwise.data.matching import check_ids
from clickwise.data.opening import AnySource, open_log
from clickwise.data.options import ReadOptions, Source
from clickwise.data.read import read_documents, read_history, read_labels
from clickwise.data.sampling import sample_pages
from clickwise.data.shards import AnyLog, ShardedLog
from clickwise.data.write import write_table
from clickwise.engines.ubi import is_engine_url, ubi_export
from clickwise.errors import check_choice
from clickwise.evaluation.result import Duel, Evaluation
from clickwise.pipeline.evaluation import evaluate_checked
from clickwise.pipeline.evaluation_interleaving import duels_of, tally_duels
from clickwise.pipeline.fitting import AUTO, named_model, read_pages
from clickwise.pipeline.learning_clicks import ClickStudy, study_clicks
from clickwise.pipeline.learning_placement import find_misplaced
from clickwise.pipeline.model import MODEL_FILE, Model
from clickwise.pipeline.outputs import check_folder
from clickwise.pipeline.ranker_training import RankerTraining, train_ranker
from clickwise.progress import step
from clickwise.ranking.names import RANKER_NAMES
from clickwise.report.bias import bias_section
from clickwise.report.blocks import Finding, Section
from clickwise.report.click_models import click_models_section
from clickwise.report.evaluation import checked_section
from clickwise.report.flips import flips_section
from clickwise.report.health import describe_log, health_section
from clickwise.report.page import ordered_findings, write_report
from clickwise.report.placement import Placement, placement_section
from clickwise.report.rankers import ranker_sections

SAMPLE_ROWS = 3_000_000
"""Of a sharded log, this many rows are brought into memory for the ranker and the flips."""
REPORT_FILE = "report.html"
JUDGMENT_FILES = ("judgments.csv", "judgments.parquet")
FILES = (REPORT_FILE, *JUDGMENT_FILES, MODEL_FILE)


def learn(
    log: AnySource,
    out: str | Path | None = None,
    *,
    documents: Source | None = None,
    history: Source | None = None,
    labels: Source | None = None,
    click_model: str = AUTO,
    ranker: str = AUTO,
    features: Sequence[str] = (),
    aspects: Mapping[str, Sequence[str]] | None = None,
    learn_from: str = "clicks",
    memory: str | int | None = None,
    seed: int = 0,
    **reading: Unpack[ReadOptions],
) -> Learned:
    """Take position bias out of a log, judge its results, and train and check a ranker.

    Args:
        log: anything that `read_log` reads, or the URL of an OpenSearch server with UBI indices.
        out: a folder for the report, the judgments and the model.
        click_model: the model that predicts clicks. The judgments choose their own.
        ranker: `auto` keeps the engine's order unless a ranker beats it on held-out pages.
        features, aspects, learn_from: as for `train_ranker`.
        memory: such as "4GB". Files that would not fit in it are worked through from disk.
    """
    named_model(click_model)
    check_choice("ranker", ranker, RANKER_NAMES)
    if out is not None:
        check_folder(out, FILES, [log, documents, history, labels])
    with step("Reading"):
        log = _read(log, memory, reading)
        tables = {
            "documents": log.documents if documents is None else read_documents(documents, **reading),
            "history": None if history is None else read_history(history, **reading),
            "labels": None if labels is None else read_labels(labels, **reading),
        }
    clicks = study_clicks(log, click_model, seed)
    pages = log.sample(SAMPLE_ROWS, 0, seed) if isinstance(log, ShardedLog) else log
    check_ids(pages, **tables)
    learned = learn_from_study(
        clicks,
        pages,
        **tables,
        ranker=ranker,
        features=features,
        aspects=aspects,
        learn_from=learn_from,
        seed=seed,
    )
    if out is not None:
        learned.save(out)
    return learned


def _read(source: Any, memory: str | int | None, reading: ReadOptions) -> AnyLog:
    first, *others = source if isinstance(source, list | tuple) and source else [source]
    if others or not is_engine_url(first):
        return (
            read_pages(source, **reading)
            if isinstance(source, ClickLog)
            else open_log(source, memory, **reading)
        )
    with ubi_export(first) as export:
        return open_log(export, memory, **reading | {"format": "ubi"})


def learn_from_study(
    clicks: ClickStudy,
    pages: ClickLog,
    *,
    documents: pl.DataFrame | None = None,
    seed: int = 0,
    **training: Any,
) -> Learned:
    """The steps that need pages in memory. `pages` is the log of `clicks`, or a sample of it."""
    judgments = clicks.judgments
    trained = train_ranker(
        pages,
        documents=documents,
        curves=judgments.curve,
        judgments=judgments.table,
        log_pages=clicks.trained_on.pages,
        seed=seed,
        **training,
    )
    # Flips that happened by themselves abound in a large log. An experiment's pages are all needed.
    flipped = pages if pages.has("randomized") else sample_pages(pages, SAMPLE_ROWS, seed)
    flips = study_flips(flipped, models=False, seed=seed)
    with step("Finding misplaced results"):
        placement = find_misplaced(
            judgments.table,
            clicks.hidden,
            depth=int(pages.position.max()) if pages.kind != "pages" else int(pages.lengths.max()),
            trusted=clicks.trusted,
            context=pages.context,
            titles=_titles(pages, documents),
        )
    model = Model(
        clicks.click_model,
        judgments,
        trained.ranker,
        clicks.trained_on,
        context=pages.context,
        layout=pages.layout,
        seed=seed,
    )
    bias = clicks.sharded.bias if clicks.sharded else BiasStudy.of(count_cells(pages), judgments.curve)
    checked = trained.checked and evaluate_checked(*trained.checked, trained.findings.chosen, judgments.curve)
    return Learned(model, clicks, trained, bias, flips, placement, checked, duels_of(tally_duels(pages)))


def _titles(log: ClickLog, documents: pl.DataFrame | None) -> pl.DataFrame | None:
    if documents is not None and "title" in documents.columns:
        return documents.select("doc", "title")
    return log.table.select("doc", "title") if log.has("title") else None


@dataclass(frozen=True, eq=False, repr=False)
class Learned:
    """What `learn` found."""

    model: Model
    clicks: ClickStudy
    training: RankerTraining
    bias: BiasStudy
    flips: FlipStudy
    placement: Placement
    checked: Evaluation | None
    """What the ranker would have earned on the pages of its check."""
    interleaving: list[Duel]
    simulated: bool = False

    @property
    def judgments(self) -> pl.DataFrame:
        return self.clicks.judgments.table.drop("key")

    @property
    def findings(self) -> list[Finding]:
        """The conclusions with which the report starts."""
        return [finding for finding, _ in ordered_findings(self.sections)]

    @property
    def subtitle(self) -> str:
        return describe_log(self.clicks.health, self.model.trained_on.start, self.model.trained_on.end)

    @cached_property
    def sections(self) -> list[Section]:
        clicks, judgments = self.clicks, self.clicks.judgments
        studies = [
            bias_section(self.bias),
            click_models_section(clicks.comparison, clicks.click_model.name, judgments.model),
            flips_section(self.flips),
        ]
        if clicks.health.too_small:
            # Their estimates stay in the report, but are not offered as conclusions.
            studies = [
                replace(each, findings=[f for f in each.findings if f.tone == "stop"]) for each in studies
            ]
        bias, models, flips = studies
        return [
            health_section(clicks.health),
            bias,
            models,
            placement_section(self.placement, judgments),
            *ranker_sections(self.training.findings),
            checked_section(self.checked, self.interleaving),
            flips,
        ]

    def summary(self) -> dict[str, Any]:
        health, sharded = self.clicks.health, self.clicks.sharded
        return {
            "pages": health.pages if health.kind == "pages" else 0,
            "queries": health.queries,
            "clicks": health.clicks,
            "dropped": health.audit.dropped,
            "enough_data": not health.too_small,
            "identifiable": self.clicks.identifiable,
            "click_model": self.model.click_model.name,
            "judgments": sharded.n_judgments if sharded else self.clicks.judgments.table.height,
            "judgments_model": self.clicks.judgments.model,
            "ranker": self.model.ranker.name,
            "ranker_check": self.training.summary(),
            "findings": [vars(finding) for finding in self.findings],
            "simulated": self.simulated,
        }

    def save(self, folder: str | Path) -> None:
        """Write the four files. Earlier ones are replaced only once all the new ones are complete."""
        with step("Writing the results"), staged_files(folder) as staging:
            for name in JUDGMENT_FILES:
                if self.clicks.sharded and name.endswith(".parquet"):
                    self.clicks.sharded.judgments.write_parquet(staging / name)
                else:
                    write_table(self.judgments, staging / name)
            self.model.save(staging / MODEL_FILE)
            write_report(
                staging / REPORT_FILE, self.sections, subtitle=self.subtitle, simulated=self.simulated
            )

    def __repr__(self) -> str:
        return "\n".join([repr(self.model), *(f"- {finding.headline}" for finding in self.findings)])
