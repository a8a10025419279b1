"""The figures of docs/personal.md: python -m benchmarks.study_personal [shipped|folds|wikinews|axes]

shipped: `rerank` with the shipped blend, scored only on the CiteULike users that its fit never saw.
folds: every task, each page ranked by a blend that was fitted like the shipped one, without the page's user.
wikinews: the top results for three simulated readers of real stories, which have no labels.
axes: the study of `evaluate --history` on every task.
"""

import sys
import tempfile
from collections.abc import Sequence

import numpy as np
import polars as pl
import scipy.sparse as sp

from benchmarks.fit_personal import (
    FOLDS,
    RESERVED_FOLDS,
    Source,
    folds_of,
    recipes,
    source,
    unrelated_evidence,
)
from benchmarks.harness import DATA
from benchmarks.personal_tasks import Task, citeulike, reuters_readers, trec_sessions
from clickwise import PersonalRanker, Profile, build_index, open_engine, rerank, study_personal
from clickwise.cli.personal_output import print_study
from clickwise.evaluation.lists import order_by_score, rank_of_row, starts_of
from clickwise.evaluation.metrics import ndcg
from clickwise.evaluation.significance import paired_difference
from clickwise.personal.blend import Blend
from clickwise.personal.strength import strength_scale

HEADER = "| Ranking | nDCG@10 | Gain over the engine | Helped | Hurt | Same top 10 |\n|" + "---|" * 6


class Scoreboard:
    """Prints a table row for each ranking of one task's candidates."""

    def __init__(self, name: str, candidates: pl.DataFrame) -> None:
        pages = candidates.group_by("page", maintain_order=True).agg(pl.len(), pl.col("group").first())
        self.starts = starts_of(pages["len"].to_numpy())
        self.engine = -np.log(rank_of_row(self.starts))
        self._labels = candidates["label"].to_numpy().astype(float)
        self._groups = pages["group"].rank("dense").to_numpy() - 1
        print(f"\n{name}: {pages.height:,} pages, {candidates['user'].n_unique()} users\n\n{HEADER}")
        self.row("engine", self.engine)

    def row(self, name: str, scores: np.ndarray) -> None:
        order = order_by_score(scores, self.starts)
        engine, ours = ndcg(self._labels, self.starts, 10), ndcg(self._labels[order], self.starts, 10)
        gain = paired_difference(ours, engine, groups=self._groups)
        moved = (order != np.arange(len(order))) & (rank_of_row(self.starts) <= 10)
        same = np.sum(np.add.reduceat(moved, self.starts[:-1]) == 0)
        print(
            f"| {name} | {ours.mean():.3f} | {gain.value:+.3f} ({gain.low:+.3f} to {gain.high:+.3f}) "
            f"| {np.sum(ours > engine)} | {np.sum(ours < engine)} | {same} |",
            flush=True,
        )

    def blended(self, name: str, pages: Source, blends: Sequence[Blend], strength: float = 1.0) -> None:
        parts = [
            blends[fold].part(each) for fold, each in zip(pages.folds, pages.pages.evidence, strict=True)
        ]
        self.row(name, self.engine + strength_scale(strength) * np.concatenate(parts))


def nearest_documents(task: Task) -> np.ndarray:
    """The baseline, sharing no code with clickwise: mean tf-idf cosine with the three nearest own papers."""
    words = task.documents.with_row_index("row").select("row", word=pl.col("text").str.split(" "))
    cells = words.explode("word").group_by("row", "word").len().with_columns(pl.col("word").rank("dense"))
    weights = (1 + pl.col("len").log()) * (task.documents.height / pl.len().over("word")).log()
    cells = cells.with_columns(weight=weights).with_columns(
        pl.col("weight") / (pl.col("weight") ** 2).sum().over("row").sqrt()
    )
    vectors = sp.csr_matrix((cells["weight"].to_numpy(), (cells["row"].to_numpy(), cells["word"].to_numpy())))
    row_of = {doc: row for row, doc in enumerate(task.documents["doc"])}
    own = dict(task.history.group_by("user").agg("doc").iter_rows())
    scores = []
    for page in task.pages():
        results, read = [row_of[each["doc"]] for each in page], [row_of[doc] for doc in own[page[0]["user"]]]
        scores.append(np.sort((vectors[results] @ vectors[read].T).toarray())[:, -3:].mean(axis=1))
    return np.concatenate(scores)


def study_shipped() -> None:
    whole = citeulike()
    reserved = whole.candidates.filter(np.isin(folds_of(whole.candidates["group"]), RESERVED_FOLDS))
    task = Task(reserved, whole.history, whole.documents)
    board = Scoreboard("citeulike, reserved users", reserved)
    board.row("nearest documents", nearest_documents(task))
    for name, each in (("default", task), ("default, someone else's history", task.with_strangers())):
        ranked = rerank(reserved.drop("label"), history=each.history, documents=each.documents).table
        board.row(name, -ranked["rank"].to_numpy().astype(float))


def study_folds() -> None:
    fitted = {name: [recipe.fit(fold) for fold in range(FOLDS)] for name, recipe in recipes().items()}
    papers, sessions = citeulike(), trec_sessions()
    unrelated = {
        "300 papers": papers.documents["text"][:300],
        "100 web snippets": sessions.documents["text"][:100],
        "293 Wikinews articles": pl.read_parquet(DATA / "news" / "docs.parquet")["text"],
    }
    tasks = {"citeulike": papers, "trec": sessions, "trec, unread": sessions.without_seen()}
    for name, task in (tasks | {"reuters": reuters_readers()}).items():
        board, strangers = Scoreboard(name, task.candidates), task.with_strangers()
        if name == "citeulike":
            board.row("nearest documents", nearest_documents(task))
        for kind, evidence_of in (("collection", Task.site_evidence), ("profile", Task.profile_evidence)):
            own, blends = source(task, evidence_of(task)), fitted[kind]
            board.blended(kind, own, blends)
            board.blended(f"{kind}, strength 2", own, blends, 2)
            if kind == "collection":
                board.blended(
                    "collection, no peers", own, [each.with_weights({"peers": 0}) for each in blends]
                )
            board.blended(f"{kind}, someone else's", source(task, evidence_of(strangers)), blends)
        for subject, texts in unrelated.items() if name == "reuters" else ():
            board.blended(
                f"profile of {subject}", source(task, unrelated_evidence(texts, task)), fitted["profile"]
            )


def study_wikinews() -> None:
    stories = pl.read_parquet(DATA / "news" / "docs.parquet").drop("url")
    with tempfile.TemporaryDirectory() as folder:
        build_index(stories, f"{folder}/index")
        for subject in ("covid|corona|sars", "election", "football|tennis|cricket|cup|league|championship"):
            read = stories.filter(pl.col("title").str.contains(f"(?i){subject}")).head(5)
            print(f"\nA reader of {read.height} stories on {subject}")
            with (
                Profile(f"{folder}/{subject}", create=True) as profile,
                open_engine(f"{folder}/index") as engine,
            ):
                profile.add_documents(read)
                for query in ("president", "australia"):
                    unread = [
                        hit for hit in engine.search(query, limit=50).hits if hit.doc not in read["doc"]
                    ]
                    page = [{"doc": hit.doc, "title": hit.title, "snippet": hit.snippet} for hit in unread]
                    for each in PersonalRanker(profile).rank(query, page).results(3):
                        print(
                            f"  {query}: was {each['engine_rank']}: {each['title']} {each['reason']['words']}"
                        )


def study_axes() -> None:
    for task in (citeulike(), trec_sessions(), reuters_readers()):
        print_study(study_personal(task.candidates, history=task.history, documents=task.documents))


if __name__ == "__main__":
    parts = {"shipped": study_shipped, "folds": study_folds, "wikinews": study_wikinews, "axes": study_axes}
    for part in sys.argv[1:] or parts:
        parts[part]()
