"""Taste in each field: against its definition, in live use, and within its bounds."""

import numpy as np
import polars as pl
import pytest

from clickwise.data.log import ClickLog
from clickwise.features import taste
from clickwise.features._table import text_key
from clickwise.features.training import fit_features

RNG = np.random.default_rng(0)
DOCUMENTS = pl.DataFrame(
    {
        "doc": [f"d{number}" for number in range(60)],
        "tags": [RNG.choice(list("abcdef"), number % 4, replace=False).tolist() for number in range(60)],
        "size": [None if number % 7 == 0 else RNG.normal() for number in range(60)],
    }
)
DOCS, TAGS, SIZES = DOCUMENTS["doc"].to_list(), DOCUMENTS["tags"].to_list(), DOCUMENTS["size"].to_numpy()


def shop(pages, users=2, length=10):
    rng, page = np.random.default_rng(1), np.repeat(np.arange(pages), length)
    table = {
        "page": page.astype(str),
        "query": "",
        "doc": np.concatenate([rng.choice(DOCS, length, replace=False) for _ in range(pages)]),
        "position": np.tile(np.arange(1, length + 1), pages),
        "click": (rng.random(len(page)) < 0.25).astype(np.uint8),
        "user": (page % users).astype(str),
        "time": pl.from_epoch(pl.Series(1_700_000_000 + 60 * page)).dt.replace_time_zone("UTC"),
    }
    return ClickLog.from_clean_table(pl.DataFrame(table))


def tastes(matrix):
    return matrix.to_table().select("taste_tags", "taste_size").to_numpy()


@pytest.mark.parametrize("page", [2, 11, 79])
def test_taste_is_the_sum_of_surprises_times_likeness(page):
    log = shop(80)
    found = tastes(fit_features(log, documents=DOCUMENTS)[1])[10 * page : 10 * page + 10]
    number = np.array([DOCS.index(doc) for doc in log.table["doc"]])
    rows = np.flatnonzero(log.table["user"][: 10 * page] == str(page % 2))[-taste.MEMORY :]
    seen, shown = number[rows], number[10 * page : 10 * page + 10]
    clicks, looks = log.click[rows].astype(float), log.position[rows] ** -0.7
    surprise = (clicks - looks * clicks.sum() / looks.sum()) / (clicks.sum() + taste.PRIOR_CLICKS)

    def cosine(one, other):
        return len({*one} & {*other}) / max(len(one) * len(other), 1) ** 0.5 if one else np.nan

    by_tags = np.array([[cosine(TAGS[one], TAGS[other]) for other in seen] for one in shown]) @ surprise
    steps = np.round(4 * (SIZES - np.nanmean(SIZES[seen])) / np.nanstd(SIZES[seen])).clip(-12, 12)
    known = ~np.isnan(SIZES[seen])
    by_size = np.exp(-abs(steps[shown, None] - steps[seen[known]]) / 4) @ surprise[known]
    expected = np.column_stack([by_tags, by_size])
    assert found == pytest.approx(np.nan_to_num(expected - np.nanmean(expected, axis=0)), abs=1e-6)
    assert found.std(axis=0).min() > 0


def test_live_use_equals_a_replay_on_pages_longer_than_what_is_remembered():
    log, early = shop(30, length=50), np.arange(30) < 10
    featurizer, _ = fit_features(log.select_pages(early), documents=DOCUMENTS)
    replayed, live = tastes(featurizer.replay(log.select_pages(~early))), []
    for page in log.select_pages(~early).table.partition_by("page"):
        who, docs = {"user": page["user"][0], "time": page["time"][0]}, page["doc"].to_list()
        live.append(tastes(featurizer.page("", docs, **who)))
        featurizer.observe_page("", docs, **who)
        for doc in page.filter(click=1)["doc"]:
            featurizer.observe_click("", doc, **who)
        featurizer = featurizer.copy()
    assert np.vstack(live) == pytest.approx(replayed, abs=1e-6)


def test_taste_follows_a_document_whose_fields_change():
    featurizer, _ = fit_features(shop(4), documents=DOCUMENTS)
    featurizer.observe_page("", ["d1", "d2"], user="new")
    featurizer.observe_click("", "d2", user="new")
    for liked, skipped in ("xy", "yx"):
        featurizer.add_documents([{"doc": "d2", "tags": liked}, {"doc": "d1", "tags": skipped}])
        page = featurizer.page("", [{"doc": tag, "tags": tag} for tag in (liked, skipped)], user="new")
        assert page.column("taste_tags")[0] > 0 > page.column("taste_tags")[1]


def test_users_are_bounded_and_can_be_erased(monkeypatch):
    monkeypatch.setattr(taste, "MAX_USERS", 8)
    featurizer, _ = fit_features(shop(100, users=50), documents=DOCUMENTS)
    assert len(featurizer.history.taste.users) == 8
    before = tastes(featurizer.page("", DOCS, user="48"))
    assert before.any() and tastes(featurizer.page("", DOCS, user="49")).any()
    featurizer.forget_user("49")
    assert text_key("49") not in featurizer.to_state()["history"]["taste"]["keys"]
    assert not tastes(featurizer.page("", DOCS, user="49")).any()
    assert (tastes(featurizer.page("", DOCS, user="48")) == before).all()
