import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickwise.data import store as store_module
from clickwise.data.store import Store
from clickwise.data.store_format import (
    NotDisplayedError,
    Page,
    StoreError,
    StoreFullError,
    UnknownPageError,
    new_page_id,
)
from clickwise.data.store_read import is_store, read_store, recent_events
from clickwise.data.store_upkeep import describe_store, erase_events, expire_events
from clickwise.errors import InputError

NOW = 1_800_000_000.0


def make_page(docs="abcd", shown=3, time=NOW, user=None, query="tea", **changes):
    ranking = {"doc": list(docs), "engine_rank": list(range(len(docs), 0, -1))}
    page = Page(new_page_id(time), time, query, user, None, "m1", None, None, 0, {}, ranking, ranking)
    return page._replace(**changes).displaying(list(docs[:shown]), 0)


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store") as opened:
        yield opened


def added(store, documents=None, **settings):
    page = make_page(**settings)
    store.add_page(page, documents)
    return page.page


def test_an_acknowledged_click_is_readable_with_its_page(store):
    page = added(store, context={"locale": "de"})
    store.click(page, "b", NOW + 1, dwell=4.5).result()
    rows, documents = read_store(store.path.parent)
    assert is_store(store.path.parent) and documents is None
    assert rows.drop("page", "time").to_dict(as_series=False) == {
        "query": ["tea"] * 3, "doc": ["a", "b", "c"], "position": [1, 2, 3], "click": [0, 1, 0],
        "model": ["m1"] * 3, "engine_rank": [4, 3, 2], "locale": ["de"] * 3, "dwell": [None, 4.5, None],
    }  # fmt: skip
    assert rows["time"][0] == datetime.fromtimestamp(NOW, UTC)


def test_a_repeated_click_counts_once_and_keeps_the_longest_dwell(store):
    page = added(store)
    sent = [store.click(page, "a", NOW, dwell, dwell == 9) for dwell in (None, 30, 9, None)]
    assert [future.result()[1] for future in sent] == [True, False, False, False]
    assert read_store(store.path)[0].select("click", "dwell", "conversion").row(0) == (1, 30, 1)


def test_a_refused_click_does_not_fail_its_neighbours(store):
    page = added(store)
    unknown, hidden, good = (store.click(*event, NOW) for event in [("x", "a"), (page, "d"), (page, "c")])
    assert isinstance(unknown.exception(), UnknownPageError)
    assert isinstance(hidden.exception(), NotDisplayedError)
    assert good.result()[1]


def test_an_impression_replaces_what_was_shown(store):
    page = added(store, experiment="flip:1")
    assert store.impression(page, list("abcd")).result()[1].experiment == "flip:1"
    store.impression(page, ["d", "advert", "a"], offset=10).result()
    store.click(page, "d", NOW).result()
    with pytest.raises(NotDisplayedError, match="was clicked"):
        store.impression(page, ["a"]).result()
    rows, _ = read_store(store.path)
    assert rows.select("doc", "position", "engine_rank", "pinned").rows() == [
        ("d", 11, 1, False), ("advert", 12, None, True), ("a", 13, 4, False),
    ]  # fmt: skip
    assert "randomized" not in rows.columns


def test_empty_stores_and_empty_pages_give_no_rows(store):
    assert read_store(store.path)[0].columns == ["page", "query", "doc", "position", "click", "time"]
    added(store, docs="")
    store.flush().result()
    assert read_store(store.path)[0].is_empty()


def test_documents_merge_their_fields_and_survive_mixed_types(store):
    day = datetime(2026, 3, 1, tzinfo=UTC)
    added(store, {"a": {"title": "A", "size": 3, "published": day}, "b": {"size": "large"}})
    added(store, {"a": {"price": 2.5}})
    store.flush().result()
    documents = read_store(store.path)[1]
    assert documents.row(0, named=True) == {
        "doc": "a",
        "title": "A",
        "size": "3",
        "published": day,
        "price": 2.5,
    }


@given(st.lists(st.text(min_size=1), min_size=1, max_size=5, unique=True), st.text())
def test_any_text_comes_back_as_written(tmp_path_factory, docs, query):
    with Store(tmp_path_factory.mktemp("store")) as store:
        store.click(added(store, docs=docs, shown=5, query=query), docs[-1], NOW).result()
    rows, _ = read_store(store.path)
    assert rows.select("query", "doc", "click").rows() == [(query, doc, doc == docs[-1]) for doc in docs]


def test_a_full_disk_refuses_clicks_and_keeps_a_bounded_backlog(store, monkeypatch):
    monkeypatch.setattr(store_module, "BACKLOG_BYTES", 400_000)
    store._submit(lambda: store._connection.execute("PRAGMA max_page_count = 1")).result()
    for _ in range(10):
        page = [added(store, query="q" * 5000) for _ in range(20)][-1]
        with pytest.raises(StoreFullError, match="Free some space"):
            store.click(page, "a", NOW).result()
    assert store.problem and store.dropped_pages > 100
    with store._lock:
        store._connection.execute("PRAGMA max_page_count = 100000")
    assert store.click(page, "a", NOW).result()[1]
    assert store.problem is None
    assert describe_store(store.path)["pages"] == 200 - store.dropped_pages


def test_erasure_leaves_no_bytes_behind_while_the_store_is_open(store):
    for number in range(300):
        mine = number % 3 == 0
        doc = "private-doc" if mine else "public-doc"
        user, query = ("erased-user", "secret-query") if mine else ("kept-user", "tea")
        page = added(store, {doc: {"title": doc}}, docs=[doc, "x"], user=user, query=query)
        store.click(page, doc, NOW)
        store.impression(page, [doc, "x", "y" * number])
    store.flush().result()
    assert erase_events(store.path, ["erased-user"]) == {
        "pages": 100,
        "clicks": 100,
        "votes": 0,
        "documents": 1,
    }
    content = b"".join(file.read_bytes() for file in store.path.parent.iterdir())
    assert b"kept-user" in content
    assert not any(trace in content for trace in (b"erased-user", b"secret-query", b"private-doc"))
    assert store.click(page, "x", NOW).result()[1]


def test_expiry_removes_only_older_pages(store):
    for days in (0, 5, 40):
        store.click(added(store, time=NOW - days * 86_400), "a", NOW).result()
    assert expire_events(store.path, 30, now=NOW)["pages"] == 1
    assert describe_store(store.path)["clicks"] == 2
    with pytest.raises(InputError, match="above 0"):
        expire_events(store.path, 0)


def test_recent_events_come_in_time_order(store):
    pages = [added(store, time=NOW + 10 * number) for number in range(4)]
    store.click(pages[2], "b", NOW + 35).result()

    def times(after, until, limit):
        events = recent_events(store.path, NOW + after, NOW + until, limit)
        return [(event.time - NOW, event.clicked) for event in events]

    assert times(0, 99, 9) == [(10, None), (20, None), (30, None), (35, "b")]
    assert times(0, 30, 2) == [(20, None), (30, None)]


def test_other_files_are_refused_and_left_alone(tmp_path):
    Store(tmp_path / "newer").close()
    with closing(sqlite3.connect(tmp_path / "newer" / "events.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="Upgrade"):
        Store(tmp_path / "newer")
    (tmp_path / "events.sqlite").write_text("notes " * 100)
    with pytest.raises(StoreError, match="damaged"):
        Store(tmp_path)
    assert (tmp_path / "events.sqlite").read_text() == "notes " * 100


def test_only_its_owner_can_read_a_store(store):
    store.click(added(store), "a", NOW).result()
    assert all(file.stat().st_mode & 0o077 == 0 for file in [store.path.parent, *store.path.parent.iterdir()])
