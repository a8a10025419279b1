"""The parts of the personal study that compare users with each other."""

from __future__ import annotations

from collections import defaultdict

import numpy as np
import polars as pl
import scipy.sparse as sp

from clickwise.data.queries import query_key
from clickwise.evaluation.significance import paired_difference
from clickwise.personal.crowds import best_common_ndcg, cluster, cluster_sums
from clickwise.pipeline.personal_pages import DEPTH, StudyPages

_GROUP_SIZES = (2, 3, 4, 6, 8, 12)
_DRAWS = 10
_CLUSTERS = (2, 4, 8, 16, 32, 64)
_USERS_PER_CLUSTER = 5


def potential(study: StudyPages, rng: np.random.Generator) -> pl.DataFrame:
    """By size of group: the nDCG of the best ranking that people with one query could share."""
    by_query: dict[str, dict[str, dict[str, float]]] = defaultdict(dict)
    for page in study.pages:
        by_query[query_key(page.query)][page.user] = {each["doc"]: each["label"] for each in page.results}
    rows = []
    for size in _GROUP_SIZES:
        crowds = [list(users.values()) for users in by_query.values() if len(users) >= size]
        common = [
            best_common_ndcg([crowd[each] for each in rng.choice(len(crowd), size, replace=False)], DEPTH)
            for crowd in crowds
            for _ in range(_DRAWS)
        ]
        if crowds:
            rows.append((size, len(crowds), np.mean(common), 1 - np.mean(common)))
    schema = {"people": pl.Int64, "queries": pl.Int64, "best_common": pl.Float64, "potential": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row")


def clusters(study: StudyPages, rng: np.random.Generator) -> pl.DataFrame:
    """The nDCG of ranking by likeness to the rest of the user's cluster, and its gain over one cluster.

    The last row, with no number of clusters, ranks by the user's own history.
    """
    library = study.histories.library
    width = len(library.space.rarity)
    first_pages = dict(zip(study.user_codes[::-1], study.pages[::-1], strict=True))
    tastes = sp.vstack(
        [_taste(study, first_pages[code].user, first_pages[code].time) for code in range(len(first_pages))],
        format="csr",
    )
    results = sp.vstack(
        [library.page(page.query, page.results).vectors.matrix(width) for page in study.pages], format="csr"
    )
    user_of_row = np.repeat(study.user_codes, np.diff(study.starts))
    spans = list(zip(study.user_codes, study.starts[:-1], study.starts[1:], strict=True))
    own = np.concatenate([results[first:end] @ tastes[code].toarray()[0] for code, first, end in spans])

    values: dict[int | None, np.ndarray] = {}
    for count in (1, *(count for count in _CLUSTERS if count * _USERS_PER_CLUSTER <= tastes.shape[0])):
        members = cluster(tastes, count, rng)
        likeness = results @ cluster_sums(tastes, members, count).T
        values[count] = study.ndcg((likeness[np.arange(len(own)), members[user_of_row]] - own).round(5))
    values[None] = study.ndcg(own)
    rows = [
        (count, each.mean(), *paired_difference(each, values[1], groups=study.user_codes)[:3])
        for count, each in values.items()
    ]
    schema = {"clusters": pl.Int64} | dict.fromkeys(("ndcg", "gain", "low", "high"), pl.Float64)
    return pl.DataFrame(rows, schema, orient="row")


def _taste(study: StudyPages, user: str, time: float | None) -> sp.csr_matrix:
    """The unit sum of the user's vectors."""
    library = study.histories.library
    vectors = library.space.vectors(library.counts, study.histories.own_rows(user, time))
    summed = np.bincount(vectors.columns, vectors.values, len(library.space.rarity)).astype(np.float32)
    return sp.csr_matrix(summed[None] / (np.linalg.norm(summed) or np.float32(1)))
