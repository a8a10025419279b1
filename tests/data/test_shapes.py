import json
from datetime import timedelta

import polars as pl
import pytest

from clickwise.data.read import read_log
from clickwise.errors import InputError


def frame(header, *rows):
    return pl.DataFrame([row.split() for row in rows], schema=header.split(), orient="row").select(
        pl.all().replace("_", None)
    )


@pytest.fixture
def same(table, pages_of):
    def check(source, **reading):
        log = read_log(source, **reading)
        assert pages_of(log) == pages_of(read_log(table))
        assert log.audit.rows_kept > 0
        return log

    return check


def test_pages_from_session_query_and_time(table, same):
    same(table.drop("page").sample(fraction=1, shuffle=True, seed=0))
    scrolled = table.with_columns(pl.col("time") + pl.duration(seconds=5 * pl.col("position")))
    same(scrolled.drop("page"))
    same(table.drop("page", "session"))
    same(table.drop("page", "time"))
    same(table.drop("page", "time", "session"))


def test_a_query_repeated_within_a_minute_is_two_pages(table, pages_of):
    again = table[:2].with_columns(pl.col("time") + timedelta(seconds=20), click=pl.lit(0, pl.UInt8))
    assert pages_of(read_log(pl.concat([again, table[:3]]).drop("page"))) == [
        "café crème: 007@1* 7@2 x@3",
        "café crème: 007@1 7@2",
    ]


def test_shuffled_rows_with_nothing_to_make_pages_from(table):
    with pytest.raises(InputError, match="no 'page' column"):
        read_log(table.drop("page", "time", "session").sort("doc"))


def test_impressions_and_clicks_in_two_files(table, same, write):
    shown, clicks = table.drop("click", "dwell"), table.filter(click=1).drop("click")
    assert same([shown, clicks.select("page", "doc", "dwell")]).table["dwell"].equals(table["dwell"])
    same([clicks, shown])
    same([shown, clicks.select("page", clicked_position="position")])
    same([shown, clicks.select("page", "position")])
    same([shown.drop("query"), clicks.select("page", "doc"), table.select("page", "query").unique()])
    later = clicks.with_columns(pl.col("time") + timedelta(seconds=9))
    same([shown.drop("page"), later.select("session", "doc", "time")])
    same([write("impressions.csv", shown.write_csv()), write("clicks.csv", clicks.write_csv())])


def test_events_in_one_file(table, same):
    shown = table.drop("click", "dwell").with_columns(event=pl.lit("Impression"))
    clicks = table.filter(click=1).select("page", "doc", event=pl.lit("tap"))
    more = frame("page doc event", "p0 007 purchase", "p0 007 tap", "p0 zz tap", "p9 x tap", "p0 x hover")
    log = same(pl.concat([shown, clicks, more], how="diagonal"), events={"tap": "click"})
    assert log.audit.dropped == dict.fromkeys(
        ["repeat click", "click on a document not shown", "orphan event", "other event"], 1
    )
    assert log.table["conversion"].to_list() == [1] + [0] * 17
    assert log.audit.rows_kept == 18 + 5 + 1


def test_unknown_event_names_are_listed(table):
    with pytest.raises(InputError, match=r"seen \(18\).*--event"):
        read_log(table.drop("click").with_columns(event=pl.lit("seen")))


def test_a_row_per_page(table, same, write):
    clicked = pl.col("click") == 1
    pages = table.group_by("page", "query", "time", maintain_order=True).agg(
        results="doc",
        flags="click",
        chosen=pl.col("doc").filter(clicked),
        slots=pl.col("position").filter(clicked),
    )
    same(pages, columns={"click": "flags"})
    same(pages, columns={"click": "chosen"})
    same(pages.drop("page"), columns={"clicked_positions": "slots"})
    lists = pages.select("page", "query", "results", clicks="chosen")
    for spell in ("|".join, ",".join, json.dumps, str):
        text = lists.with_columns(
            pl.Series(n, [spell(v) for v in lists[n].to_list()]) for n in ("results", "clicks")
        )
        same(write("pages.csv", text.write_csv()))
    nested = table.group_by("page", "query", maintain_order=True).agg(
        results=pl.struct(id="doc", clicked=clicked)
    )
    same(write("pages.jsonl", nested.write_ndjson()))


def test_ga4_export(table, same, write):
    def event(name, row, items, delay):
        return {
            "event_name": name,
            "event_timestamp": int(row["time"].timestamp() + delay) * 10**6,
            "user_pseudo_id": "1.2",
            "device": {"category": "mobile"},
            "event_params": [
                {
                    "key": "ga_session_id",
                    "value": {"string_value": None, "int_value": int(row["session"][1])},
                },
                {"key": "term", "value": {"string_value": row["query"], "int_value": None}},
            ],
            "items": [
                {"item_id": item["doc"], "item_list_index": str(item["position"] - 1)} for item in items
            ],
        }

    events = []
    for page in table.partition_by("page"):
        rows = page.to_dicts()
        events += [event("page_view", rows[0], [], 0), event("view_item_list", rows[0], rows, 0)]
        events += [event("select_item", row, [row], 4) for row in rows if row["click"]]
    reading = {"columns": {"query": "event_params.term"}, "layout": "device.category"}
    log = same(write("ga4.jsonl", "\n".join(map(json.dumps, events))), **reading)
    assert (log.layouts, log.audit.dropped) == (("mobile",), {"other event": 6})
    cells = [
        {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in each.items()} for each in events
    ]
    same(write("ga4.csv", pl.DataFrame(cells).write_csv()), **reading)


def test_clicks_that_fail_to_join_name_the_field(table):
    shown, clicks = table.drop("click"), table.filter(click=1).select("page", "doc")
    with pytest.raises(InputError, match=r"5 of 5 clicks.*'doc' field.*--column doc=code,doc"):
        read_log([shown, clicks.with_columns(code="doc", doc="sku-" + pl.col("doc"))])
    assert (
        read_log(
            [shown, clicks.with_columns(code="doc", doc=pl.lit("?"))], columns={"doc": "code,doc"}
        ).n_clicks
        == 5
    )
    with pytest.raises(InputError, match="'page' field"):
        read_log([shown, clicks.with_columns(pl.col("page").str.to_uppercase())])


def test_summed_counts():
    log = read_log(
        frame(
            "query doc position impressions clicks",
            "q a 1 100 30",
            "Q a 1 50 0",
            "q b 2.2 10 12",
            "q c 3 0 0",
        )
    )
    assert (log.kind, log.n_clicks) == ("counts", 40)
    assert log.table.select("doc", "position", "click", "weight").rows() == [
        ("a", 1, 1, 30),
        ("a", 1, 0, 120),
        ("b", 2, 1, 10),
    ]
    assert (log.audit.dropped, log.audit.noticed) == (
        {"no impressions": 1},
        {"more clicks than impressions": 1},
    )


def test_clicks_without_impressions():
    clicks = frame(
        "session query doc position", "1 q a 1", "1 q a 1", "2 q a 1", "2 q b 5", "3 q a 3", "4 r c 1"
    )
    for source, reading in (
        (clicks, {}),
        (clicks.with_columns(event=pl.lit("click")), {}),
        (clicks.drop("position"), {"clicks_only": True}),
    ):
        log = read_log(source, **reading)
        assert (log.kind, log.audit.dropped) == ("clicks", {"repeat click": 1})
        assert log.table.select("doc", "click", "weight").rows() == [
            ("a", 1, 3),
            ("b", 1, 1),
            ("b", 0, 2),
            ("c", 1, 1),
        ]
        assert "position bias cannot be measured" in log.audit.warnings[0]
    assert read_log(frame("query doc clicks", "q a 9", "q b 1")).table["weight"].to_list() == [9, 1, 1, 9]


PAGE = "page query doc position click"


def test_duplicates_merge_and_reused_ids_part(pages_of):
    log = read_log(frame(PAGE, "1 q a 1 0", "1 q b 2 0", "1 q b 2 1", "1 r c 1 1", "1 r d 2 0", "1 r e 2 0"))
    assert pages_of(log) == ["q: a@1 b@2*", "r: c@1* d@2"]
    assert log.audit.dropped == {"duplicate": 1, "position already taken": 1}
    assert log.audit.noticed == {"page id used again": 1}


def test_ids_that_start_again_in_each_file(pages_of):
    monday, tuesday = frame(PAGE, "1 q a 1 1", "1 q b 2 0"), frame(PAGE, "1 q a 1 0", "1 q b 2 1")
    assert pages_of(read_log([monday, tuesday])) == ["q: a@1* b@2", "q: a@1 b@2*"]
    assert read_log([monday, monday]).audit.dropped == {"duplicate": 2}
    assert pages_of(read_log([monday[:1], monday[1:]])) == ["q: a@1* b@2"]


def test_a_page_column_that_names_something_else():
    rows = [f"1 q d{(page + slot) % 9} {slot} 0" for page in range(9) for slot in (1, 2, 3)]
    with pytest.raises(InputError, match="--column page=-"):
        read_log(frame(PAGE, *rows))
    assert read_log(frame(PAGE, *rows), columns={"page": "-"}).n_pages == 9


def test_second_pages_continue(pages_of):
    assert pages_of(read_log(frame(PAGE, "1 q a 1 0", "1 q b 2 0", "1 q c 1 1", "1 q d 2 0"))) == [
        "q: a@1 b@2 c@3* d@4"
    ]
    for name, first, second in (("page_number", 1, 2), ("page_number", 0, 1), ("offset", 0, 2)):
        rows = [f"1 q a 1 0 {first}", f"1 q b 2 0 {first}", f"2 q c 1 1 {second}", f"3 q c 3 1 {second}"]
        assert pages_of(read_log(frame(f"{PAGE} {name}", *rows))) == ["q: a@1 b@2", "q: c@3*", "q: c@3*"]


def test_position_bases(pages_of):
    rows = frame(PAGE + " application", "1 q a 0 0 x", "1 q b 1 0 x", "2 q a 1 0 y", "2 q b 2 0 y")
    assert pages_of(read_log(rows)) == pages_of(read_log(rows.drop("application"))) == ["q: a@1 b@2"] * 2
    assert pages_of(read_log(rows[2:], first_position=0)) == ["q: a@2 b@3"]
    assert read_log(rows, first_position=1).audit.dropped == {"position above the top slot": 1}
    lost_top = frame(PAGE, "1 q a 0 0", "1 q b 1 0", "1 q c 2 0", "2 q b 1 0", "2 q c 2 0")
    assert pages_of(read_log(lost_top)) == ["q: a@1 b@2 c@3", "q: b@2 c@3"]


def test_robots_sorted_lists_and_pinned_results():
    agents = [
        "Mozilla/5.0 (compatible; Googlebot/2.1)",
        "Mozilla/5.0 (Linux; Android 9; CUBOT P30)",
        None,
        None,
    ]
    shown = frame(
        "page doc position sort sponsored", "1 a 1 _ 0", "2 a 1 Relevance 1", "3 a 1 price_asc 0", "4 a 1 _ 0"
    )
    source = [shown.with_columns(user_agent=pl.Series(agents)), frame("page doc", "1 a", "3 a", "4 a")]
    log = read_log(source)
    assert log.audit.dropped == {"robot": 2, "sorted list": 2}
    assert (log.table["page"].to_list(), log.pairs["pinned"].to_list()) == (["2", "4"], [False, True])
    assert read_log(source, relevance_sort=["price_asc"]).n_pages == 3


def test_suspects_are_reported_unless_asked_to_go(table):
    rushed = table[[1] * 70].with_columns(
        page=pl.format("r{}", pl.int_range(70)),
        time=pl.col("time") + pl.duration(milliseconds=pl.int_range(70)),
        session=pl.lit("r"),
    )
    both, reason = pl.concat([table, rushed]), "suspect: over 60 searches a minute"
    assert (read_log(both).n_pages, read_log(both).audit.noticed) == (76, {reason: 70})
    dropped = read_log(both, drop_suspects=True)
    assert (dropped.n_pages, dropped.audit.dropped) == (6, {reason: 70})
