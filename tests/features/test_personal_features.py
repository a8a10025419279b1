from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from clickwise import read_log
from clickwise.data.archive import read_archive, write_archive
from clickwise.features.personal import PersonalFeatures
from tests.personal.people import simulated_site

CANDIDATES, HISTORY, DOCUMENTS = simulated_site(users=16)
UNTIMED = CANDIDATES.rename({"label": "click"})
TIMED = UNTIMED.with_columns(
    time=datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=1) * pl.col("page").rank("dense")
)
READ_BEFORE = PersonalFeatures.ROW_NAMES.index("personal_read_before")


def test_each_signal_favours_the_users_topic():
    log = read_log(TIMED)
    rows, pages = PersonalFeatures.build(log, DOCUMENTS, HISTORY).for_log(log)
    assert (rows[log.click == 1, :3].mean(axis=0) > 1.5).all()
    assert rows[log.click == 1, 3].mean() > rows[log.click == 0, 3].mean()
    assert pages[0, 0] == pytest.approx(np.log1p(8))


@pytest.mark.parametrize("table", [TIMED, UNTIMED])
def test_a_page_sees_neither_its_own_clicks_nor_later_ones(table):
    log = read_log(table)
    late = log.per_row(np.arange(log.n_pages) >= 30)
    other = log.with_clicks(np.where(late, 1 - log.click, log.click))
    first, second = (PersonalFeatures.build(each, DOCUMENTS, None).for_log(each)[0] for each in (log, other))
    assert first[: log.starts[31]].any()
    assert first[: log.starts[31]] == pytest.approx(second[: log.starts[31]], abs=1e-5)
    assert not np.allclose(first, second)


def test_later_pages_change_no_earlier_one():
    early, whole = read_log(TIMED.filter(pl.col("time") < pl.col("time").median())), read_log(TIMED)
    first, second = (PersonalFeatures.build(log, DOCUMENTS, HISTORY).for_log(log) for log in (early, whole))
    assert first[0][:, :5].any(axis=0).all()
    for part, longer in zip(first, second, strict=True):
        assert np.array_equal(part, longer[: len(part)])


def test_serving_a_saved_model_gives_the_features_of_training(tmp_path):
    log = read_log(TIMED)
    built = PersonalFeatures.build(log, DOCUMENTS, HISTORY)
    rows, pages = built.for_log(log)
    write_archive(tmp_path / "state", built.to_state(), 1)
    loaded = PersonalFeatures.from_state(read_archive(tmp_path / "state", 1)[0])
    for number in (0, 20, 47):
        span, head = slice(*log.starts[number : number + 2]), log.pages.row(number, named=True)
        served = loaded.for_page(head["user"], head["query"], log.table["doc"][span].to_list(), head["time"])
        assert np.array_equal(served[0], rows[span])
        assert np.array_equal(served[1], pages[number])


def test_a_document_that_was_never_shown_is_known_by_its_text():
    unshown = pl.DataFrame({"doc": ["far", "near"], "text": DOCUMENTS["text"].gather([400, 0])})
    features = PersonalFeatures.build(read_log(TIMED), pl.concat([DOCUMENTS, unshown]), HISTORY)
    rows, _ = features.for_page("u0", "", ["far", "near"])
    assert rows[1, 0] > 0.5


def test_another_log_is_replayed_only_on_request():
    features = PersonalFeatures.build(read_log(UNTIMED), DOCUMENTS, None)
    again = read_log(UNTIMED.with_columns(user="new " + pl.col("user")))
    assert not features.for_log(again, replay=False)[0].any()
    returning = ~again.pages["user"].is_first_distinct()
    assert (features.for_log(again, replay=True)[1][:, 0] > 0).tolist() == returning.to_list()


def test_live_clicks_on_new_documents_count_and_a_forgotten_user_leaves_nothing():
    features = PersonalFeatures.build(read_log(TIMED), DOCUMENTS, HISTORY)
    untouched, texts = features.copy(), DOCUMENTS["text"]
    page = [{"doc": "other", "text": texts[400]}, {"doc": "alike", "text": texts[1]}, "fresh"]
    features.add_documents([{"doc": "fresh", "text": texts[0]}])
    features.observe_click("newcomer", "fresh")
    rows, _ = PersonalFeatures.from_state(features.to_state()).for_page("newcomer", "", page)
    assert rows[2, 0] > rows[1, 0] > rows[0, 0]
    assert rows[:, READ_BEFORE].tolist() == [0, 0, 1]
    assert not untouched.for_page("newcomer", "", page)[0].any()
    for user in ("newcomer", "u0"):
        features.forget_user(user)
        state = features.to_state()
        assert user not in [*state["readings"]["user"], *state["live"]["user"]]
        assert not features.for_page(user, "", page)[0].any()


def test_a_log_without_users_has_no_personal_features_and_one_without_texts_has_peers():
    assert PersonalFeatures.build(read_log(TIMED.drop("user")), DOCUMENTS, None) is None
    log = read_log(TIMED)
    rows, _ = PersonalFeatures.build(log, None, HISTORY).for_log(log)
    assert rows.any(axis=0)[:5].tolist() == [False, False, False, True, False]


def test_documents_newer_than_the_statistics_still_match_by_their_new_words():
    late = TIMED["time"].max()
    story = pl.DataFrame({"doc": ["first", "second"], "text": "zorblax quenched", "published": late})
    read = pl.DataFrame({"user": "reader", "doc": "first"})
    documents = pl.concat([DOCUMENTS, story], how="diagonal")
    rows, _ = PersonalFeatures.build(read_log(TIMED), documents, read).for_page("reader", "", ["second"])
    assert rows[0, 4] == pytest.approx(1)
