"""`--column` on the commands that read no log, and where `search` looks by default."""

import polars as pl

import clickwise
from clickwise.engines.config import read_config, with_columns


def test_search_finds_the_one_index_here_and_takes_column(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CLICKWISE_ENGINE", raising=False)
    (tmp_path / "docs.csv").write_text("doc,ref,headline\n1,007,Steel kettle\n")
    assert "no index here" in cli("search", "kettle").err
    assert "search QUERY --engine one" in cli("index", "docs.csv", "--out", "one").out
    names = ("--column", "doc=ref", "--column", "title=headline", "--column", "page=srch_id")
    [found] = cli("search", "kettle", "--no-profile", *names, "--json").json["results"]
    assert (found["doc"], found["title"]) == ("007", "Steel kettle")
    assert "Did you mean title" in cli("search", "kettle", "--column", "titel=headline").err
    cli("index", "docs.csv", "-o", "two")
    assert "several indexes here (one, two)" in cli("search", "kettle").err


def test_column_adds_to_an_engines_config(tmp_path):
    (path := tmp_path / "engine.json").write_text('{"fields": {"doc": "id", "text": "blurb"}, "pages": 2}')
    config = read_config(with_columns(path, {"DOC": "sku", "language": "lang", "page": "srch_id"}))
    assert (config.fields, config.pages) == ({"doc": "sku", "text": "blurb", "language": "lang"}, 2)


def test_simulate_and_export_write_under_own_names(cli, tmp_path):
    names, log, out = ("--column", "doc=ref", "--column", "page=-"), tmp_path / "log.csv", tmp_path / "j.csv"
    cli("simulate", "--pages", 50, "-o", log, *names)
    assert pl.read_csv(log).columns[:3] == ["query", "ref", "position"]
    model = clickwise.fit(log, model="pbm", columns={"doc": "ref"})
    clickwise.export(model, "judgments", out, columns={"doc": "ref"})
    assert pl.read_csv(out).columns[:3] == ["query", "ref", "relevance"]
    assert "no effect" in clickwise.export(model, "quepid", out, columns={"doc": "ref"}).warnings[0]
