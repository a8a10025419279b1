import csv
import json

import httpx
import ir_measures
import polars as pl
import pytest

import clickwise

QUERIES = ["tea", "tv, large", 'tv, 27"', "=cmd|x", "a b", "a%20b", "thé\nvert"]
CLICKS = {"007": 700, "7": 330, "a b": 200, "d": 40}
GRADES = {"007": 3, "7": 2, "a b": 1, "d": 0}


def counts(queries, **more):
    """Every document at both positions, the second looked at half as often; and one shown only twice."""
    rows = [
        (query, doc, position, 1000, clicks // position)
        for query in queries
        for doc, clicks in CLICKS.items()
        for position in (1, 2)
    ]
    rows += [(query, "rare", 2, 2, 1) for query in queries]
    names = ["query", "doc", "position", "impressions", "click"]
    return pl.DataFrame(rows, names, orient="row").with_columns(**{k: pl.lit(v) for k, v in more.items()})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.clickwise"
    clickwise.fit(counts(QUERIES), model="pbm").save(path)
    return path


@pytest.fixture
def exported(cli, model, tmp_path):
    def export(to, *flags, name="out"):
        return cli("export", model, "--to", to, "-o", tmp_path / name, *flags, "--json").json, tmp_path / name

    return export


def test_thin_evidence_is_left_out_and_counted(exported):
    summary, _ = exported("workbench")
    assert (summary["pairs"], summary["left_out"]) == (28, {"too little evidence": 7})
    assert summary["grades"] == dict.fromkeys("0123", 7)
    assert exported("workbench", "--all")[0]["pairs"] == 35
    nothing, path = exported("workbench", "--min-examinations", 1e6)
    assert "--all" in nothing["warnings"][0]
    assert json.loads(path.read_text())["judgmentRatings"] == []


def test_quepid_passes_quepids_upload_check(exported):
    summary, path = exported("quepid")
    header, *lines = path.read_bytes().decode().split("\n")
    assert header == "query,docid,rating"
    assert all(line.count(",") <= 2 or line.count('"') == 2 for line in lines)
    assert summary["left_out"]["text that Quepid refuses"] == 4
    ratings = {(query, doc): int(rating) for query, doc, rating in csv.reader(filter(None, lines))}
    queries = ["tea", "tv, large", "=cmd|x", "a b", "a%20b", "thé vert"]
    assert ratings == {(query, doc): grade for query in queries for doc, grade in GRADES.items()}


def test_workbench_has_text_ratings(exported):
    body = json.loads(exported("workbench", "--name", "march")[1].read_text())
    assert (body["name"], body["type"]) == ("march", "IMPORT_JUDGMENT")
    ratings = [{"docId": doc, "rating": f"{grade}.000"} for doc, grade in GRADES.items()]
    assert {each["query"]: each["ratings"] for each in body["judgmentRatings"]} == dict.fromkeys(
        QUERIES, ratings
    )


def test_qrels_load_in_another_tool(exported):
    summary, path = exported("trec")
    qrels = list(ir_measures.read_trec_qrels(str(path)))
    assert len({each.query_id for each in qrels}) == len(QUERIES)
    best_first = {"tea": {"007": 4.0, "7": 3.0, "a%20b": 2.0, "d": 1.0}}
    scores = {
        each.query_id: each.value for each in ir_measures.iter_calc([ir_measures.nDCG], qrels, best_first)
    }
    assert scores["tea"] == 1
    assert "percent-encoded" in summary["warnings"][0]


@pytest.mark.parametrize("to", ["quepid", "workbench", "trec"])
def test_exports_read_back_as_labels(exported, to):
    labels = clickwise.read_labels(exported(to)[1]).filter(query="tv, large")
    assert labels["doc", "label"].rows()[:2] == [("007", 3), ("7", 2)]


def test_rank_eval_puts_each_query_into_the_request(exported, write):
    request = write("request.json", '{"query": {"match": {"title": "{{query}}"}}}')
    body = json.loads(exported("rank-eval", "--index", "shop", "--request", request)[1].read_text())
    assert sorted(each["request"]["query"]["match"]["title"] for each in body["requests"]) == sorted(QUERIES)
    assert len({each["id"] for each in body["requests"]}) == len(QUERIES)
    assert body["requests"][0]["ratings"][0] == {"_index": "shop", "_id": "007", "rating": 3}
    assert "--index" in exported("rank-eval")[0]["warnings"][0]


@pytest.mark.slow
def test_opensearch_evaluates_the_rank_eval_body(exported, opensearch_index):
    url = opensearch_index([{"doc": "007", "title": "tea"}, {"doc": "d", "title": "large tv"}])
    body = json.loads(exported("rank-eval", "--index", url.rpartition("/")[2])[1].read_text())
    reply = httpx.post(f"{url}/_rank_eval", json=body, trust_env=False, timeout=60).raise_for_status().json()
    assert (reply["failures"], len(reply["details"])) == ({}, len(QUERIES))
    assert [hit["rating"] for hit in reply["details"]["tea"]["hits"]] == [3]
    assert reply["details"]["tea"]["metric_score"] > reply["details"]["tv,%20large"]["metric_score"] == 0


def test_judgments_are_safe_in_csv_and_exact_in_parquet(exported):
    sheet, exact = (exported("judgments", name=f"out.{ending}")[1] for ending in ("csv", "parquet"))
    assert "'=cmd|x" in pl.read_csv(sheet)["query"]
    table = pl.read_parquet(exact)
    assert (set(table["query"]), table.height) == (set(QUERIES), 35)
    assert (table["low"] < table["relevance"]).all()


def test_contexts_are_never_pooled(cli, tmp_path):
    log = pl.concat([counts(["gift"], locale=locale) for locale in ("de", "en")])
    clickwise.fit(log, model="pbm", context=["locale"]).save(model := tmp_path / "model")
    words = ["export", model, "-o", out := tmp_path / "out"]
    assert "--where locale=de" in cli(*words, "--to", "quepid").err
    assert "'de', 'en'" in cli(*words, "--to", "quepid", "--where", "locale=fr").err
    assert cli(*words, "--to", "quepid", "--where", "locale=DE", "--json").json["pairs"] == 4
    assert cli(*words, "--to", "trec").code == 0
    assert {line.split()[0] for line in out.read_text().splitlines()} == {"gift|de", "gift|en"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--to", "qeupid"], "quepid"),
        (["--to", "judgments"], ".csv"),
        (["--to", "trec", "--min-examinations", "-1"], "0 or more"),
        (["--to", "trec", "--where", "locale=de"], "without --context"),
        (["--to", "rank-eval", "--request", "absent.json"], "absent.json"),
    ],
)
def test_a_refused_export_leaves_the_earlier_file(cli, model, write, flags, message):
    out = write("out", "earlier")
    finished = cli("export", model, "-o", out, *flags)
    assert (finished.code, out.read_text()) == (2, "earlier")
    assert message in finished.err


def test_export_never_replaces_its_model(cli, model):
    assert "would replace an input" in cli("export", model.parent, "--to", "trec", "-o", model).err
