"""Fits the shipped personal blends and writes them into the package: python -m benchmarks.fit_personal

Only CiteULike and the TREC sessions give labels here. Reuters, and the CiteULike users of `RESERVED_FOLDS`,
are kept for checking the result.
"""

import json
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from benchmarks.harness import DATA
from benchmarks.personal_tasks import Task, citeulike, citeulike_wide, trec_sessions
from clickwise.data.hashing import stable_hash
from clickwise.personal.blend import SHIPPED, Blend
from clickwise.personal.interests import Interests
from clickwise.personal.profile_data import ProfileData
from clickwise.personal.signals import COLUMN, SIGNALS, SITE_SIGNALS, Evidence
from clickwise.ranking.personal_fit import LabelledPages, fit_blend

FOLDS = 5
RESERVED_FOLDS = (3, 4)
# The engines of these tasks are weak: fitted freely, their weights are 0.4 and 0. The blends are scaled for
# better ones, and most cautiously for the web, where a result is known only by its title and snippet.
ENGINE_WEIGHTS = {"collection": 0.6, "profile": 0.7}
UNRELATED_LEFT_ALONE = 0.95


@dataclass(frozen=True)
class Source:
    pages: LabelledPages
    folds: np.ndarray
    reserved: tuple[int, ...] = ()
    """The folds that the shipped blend never sees."""


@dataclass(frozen=True)
class Recipe:
    """All that one blend is fitted from."""

    sources: dict[str, Source]
    chance_overlaps: np.ndarray
    """Of pages with profiles that have nothing to do with them. No labels go into these."""
    engine_weight: float

    def fit(self, held_out_fold: int | None = None) -> Blend:
        """The blend for scoring one fold, or else the one to ship."""
        unrelated = round(float(np.quantile(self.chance_overlaps, UNRELATED_LEFT_ALONE)), 3)
        start = Blend(np.zeros(len(SIGNALS)), unrelated, round(1.5 * unrelated, 3))
        pages = [
            each.pages.select(~np.isin(each.folds, each.reserved if held_out_fold is None else held_out_fold))
            for each in self.sources.values()
        ]
        blend = fit_blend(pages, start, self.engine_weight)
        return replace(blend, weights=blend.weights.round(3))


def folds_of(groups: pl.Series) -> np.ndarray:
    return stable_hash(groups) % FOLDS


def source(
    task: Task, evidence: list[Evidence], weight: float = 1.0, reserved: tuple[int, ...] = ()
) -> Source:
    pages = task.pages()
    labels = [np.array([row["label"] for row in page], float) for page in pages]
    folds = folds_of(pl.Series([page[0]["group"] for page in pages]))
    return Source(LabelledPages(evidence, labels, weight), folds, reserved)


def without_phrases(evidence: list[Evidence]) -> list[Evidence]:
    """CiteULike's texts have lost their word order, so they cannot tell what a phrase is worth."""
    kept = np.arange(len(SIGNALS)) != COLUMN["phrases"]
    return [replace(each, signals=each.signals * kept) for each in evidence]


def unrelated_evidence(texts: pl.Series, task: Task) -> list[Evidence]:
    interests = Interests(ProfileData.from_texts(texts))
    return [interests.evidence(interests.page(page[0]["query"], page), []) for page in task.pages()]


def recipes() -> dict[str, Recipe]:
    papers, wide, sessions = citeulike(), citeulike_wide(), trec_sessions()
    news, abstracts = pl.read_parquet(DATA / "news" / "docs.parquet"), papers.documents["text"]
    profiles = (news["text"][:20], news["text"], news["title"], abstracts[:300], abstracts)
    unrelated = [each for texts in profiles for each in unrelated_evidence(texts, sessions)]
    strangers = sessions.with_strangers()
    return {
        "collection": Recipe(
            {
                "citeulike": source(papers, without_phrases(papers.site_evidence()), 1.0, RESERVED_FOLDS),
                "trec": source(sessions, sessions.site_evidence()),
            },
            np.array([each.overlap for each in strangers.site_evidence()]),
            ENGINE_WEIGHTS["collection"],
        ),
        "profile": Recipe(
            {
                # CiteULike has twelve times the pages, and prose is what this blend is for.
                "citeulike": source(papers, without_phrases(papers.profile_evidence()), 0.1, RESERVED_FOLDS),
                "citeulike, wide": source(
                    wide, without_phrases(wide.profile_evidence()), 0.5, RESERVED_FOLDS
                ),
                "trec": source(sessions, sessions.profile_evidence()),
            },
            np.array([each.overlap for each in unrelated + strangers.profile_evidence()]),
            ENGINE_WEIGHTS["profile"],
        ),
    }


def shipped_blends() -> dict[str, Blend]:
    fitted = {name: recipe.fit() for name, recipe in recipes().items()}
    collection, profile = (fitted[name].named_weights() for name in ("collection", "profile"))
    # Each recipe lacks a signal that the other has: histories have no addresses, and one person has no peers.
    peers = collection["peers"] * ENGINE_WEIGHTS["collection"] / ENGINE_WEIGHTS["profile"]
    return {
        "collection": fitted["collection"].with_weights({name: profile[name] for name in SITE_SIGNALS}),
        "profile": fitted["profile"].with_weights({"peers": round(peers, 3)}),
    }


if __name__ == "__main__":
    blends = json.dumps({name: blend.to_state() for name, blend in shipped_blends().items()}, indent=2)
    SHIPPED.write_text(blends + "\n")
    print(blends)
