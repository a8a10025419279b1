import json
import re
from html.parser import HTMLParser

import altair as alt
import polars as pl

from clickwise.report import blocks
from clickwise.report.charts import interval_chart, line_chart, to_svg
from clickwise.report.page import write_report

MARKUP = '</script><img src=x onerror="alert(1)"><!--`<b>`{{7*7}}'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text.strip())


def every_block(text):
    frame = pl.DataFrame({"name": [text, "b"], "x": [1, 2], "low": [0.0, 1.0], "high": [2.0, 3.0]})
    return blocks.Section(
        "all",
        text,
        [
            text,
            blocks.Heading(text),
            blocks.Details(text, [blocks.Note(text), blocks.Stats({text: text})]),
            blocks.Row([blocks.Table(frame.rename({"x": text}), text)]),
            blocks.Chart(interval_chart(frame, "name", "x", "low", "high"), text, text),
            blocks.Chart(line_chart(frame, "x", "low", color="name"), text),
            blocks.QueryBrowser([{"name": text}]),
        ],
        [blocks.Finding(text, text)],
    )


def test_text_adds_no_markup_in_any_block(tmp_path):
    pages = {}
    for text in ("a `b`", MARKUP):
        write_report(tmp_path / "report.html", [every_block(text)], title=text, subtitle=text)
        pages[text] = Page(tmp_path / "report.html")
    plain, hostile = ([(tag, list(attributes)) for tag, attributes in page.tags] for page in pages.values())
    assert hostile == plain
    (embedded,) = [text for text in pages[MARKUP].texts if text.startswith('[{"name"')]
    assert "<" not in embedded
    assert json.loads(embedded) == [{"name": MARKUP}]


def test_the_report_refers_to_nothing_outside_itself(tmp_path):
    write_report(tmp_path / "report.html", [every_block("a")])
    tags = Page(tmp_path / "report.html").tags
    links = [value for _, attributes in tags for name, value in attributes.items() if name in ("href", "src")]
    assert links
    assert all(link.startswith(("#", "data:")) for link in links)


def test_what_undermines_the_other_findings_comes_first(tmp_path):
    findings = [
        blocks.Finding("one", tone="good"),
        blocks.Finding("two"),
        blocks.Finding("three", tone="stop"),
    ]
    write_report(tmp_path / "report.html", [blocks.Section("a", "A", ["text"], findings)])
    assert re.findall("<strong>(.*)</strong>", (tmp_path / "report.html").read_text()) == [
        "three",
        "one",
        "two",
    ]


def test_a_table_is_cut_and_says_so_and_shows_no_nan(tmp_path):
    frame = pl.DataFrame({"share": [float("nan"), None] + [0.125] * 998})
    write_report(
        tmp_path / "r.html", [blocks.Section("a", "A", [blocks.Table(frame, formats={"share": ".1%"})])]
    )
    texts = Page(tmp_path / "r.html").texts
    assert (texts.count("–"), texts.count("12.5%")) == (2, 48)
    assert "The first 50 of 1,000 rows." in texts


def test_charts_keep_their_ids_apart_and_come_out_the_same_each_time(tmp_path):
    clipped = alt.Chart(pl.DataFrame({"x": [1]})).mark_point(clip=True).encode(x="x:Q")
    section = blocks.Section("a", "A", [blocks.Chart(clipped, "one"), blocks.Chart(clipped, "two")])
    for name in ("first.html", "second.html"):
        write_report(tmp_path / name, [section])
    ids = [attributes["id"] for tag, attributes in Page(tmp_path / "first.html").tags if tag == "clippath"]
    assert len(set(ids)) == len(ids) == 2
    assert (tmp_path / "first.html").read_bytes() == (tmp_path / "second.html").read_bytes()


def test_a_control_character_in_a_label_is_drawn():
    chart = alt.Chart(pl.DataFrame({"query": ["tea\x00"], "clicks": [1]})).mark_bar().encode(y="query:N")
    assert "tea\ufffd" in to_svg(chart, "bars")
