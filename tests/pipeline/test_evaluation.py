import ir_measures
import numpy as np
import polars as pl
import pytest

import clickwise
from clickwise.data.log import ClickLog
from clickwise.data.read import read_run
from clickwise.evaluation.significance import Z
from clickwise.pipeline.evaluation import Evaluator
from clickwise.pipeline.evaluation_rankings import RunRanking

SITE = clickwise.simulate(6000, 40, days=6, users=300, shuffle_share=0.2, shuffle_top=3, ranker_error=2)
IDEAL = SITE.truth.select("query", "doc", score="attractiveness")
LABELS = SITE.truth.select("query", "doc", label=(4 * pl.col("attractiveness")).cast(int))
CURVE = SITE.examination[""]


def by_name(found):
    return {row["name"]: row for row in found.estimates.to_dicts()}


def true_clicks(table, rank):
    rows = table.join(SITE.truth, on=["query", "doc"]).with_columns(slot=rank)
    return (rows["attractiveness"] / rows["slot"]).sum() / table["page"].n_unique()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate")
    SITE.table.write_parquet(folder / "log.parquet")
    SITE.table.head(30_000).write_parquet(folder / "early.parquet")
    IDEAL.write_csv(folder / "run.csv")
    LABELS.write_csv(folder / "labels.csv")
    clickwise.fit(folder / "early.parquet", "pbm").save(folder / "fit.clickwise")
    return folder


def shown(docs, run, first=1, **columns):
    """What a run puts on one page of query `q`. Capitals are pinned."""
    page = pl.DataFrame({"doc": [doc.lower() for doc in docs], "pinned": [doc.isupper() for doc in docs]})
    page = page.with_columns(page=pl.lit("p"), position=pl.int_range(pl.len()) + first)
    top = page.head(1).with_columns(page=pl.lit("a"), doc=pl.lit("top"), position=pl.lit(1, pl.Int64))
    log = clickwise.read_log(pl.concat([top, page]).with_columns(query=pl.lit("q"), click=0))
    table = pl.DataFrame({"doc": list(run), "rank": range(len(run))} | columns)
    ranking = RunRanking(read_run(table))
    log = log.select_pages(ranking.usable_pages(log))
    return "".join(ranking.place(log).pages.table.filter(page="p")["doc"])


@pytest.mark.parametrize("key", [{"query": " Q"}, {"page": "p"}])
@pytest.mark.parametrize(
    ("docs", "run", "expected"),
    [
        ("abcd", "dcba", "dcba"),
        ("abcd", "c", "cabd"),
        ("abcd", "xc", "xcab"),
        ("abc", "zyxw", "zyx"),
        ("abc", "ccb", "cba"),
        ("aBcd", "dbca", "dbca"),
        ("aBcd", "bdc", "dbca"),
    ],
)
def test_a_run_fills_the_slots_around_pinned_results(docs, run, expected, key):
    assert shown(docs, run, **key) == expected


def test_a_second_page_goes_on_where_the_first_left_off():
    assert shown("cd", "cdab", first=3, query="q") == "ab"
    assert shown("cd", "dc", first=3, page="p") == "dc"


def test_intervals_are_as_wide_as_the_errors_of_the_gain():
    misses = []
    for seed in range(40):
        site = clickwise.simulate(1500, 10, page_length=5, seed=seed)
        truth, curve = site.attractiveness.reshape(-1, 5), site.examination[""]
        run = site.table.select("page", "doc", score=site.attractiveness)
        first = clickwise.evaluate(site.log, run=run, click_model="rctr").leading
        gain = ((np.sort(truth)[:, ::-1] - truth) @ curve).mean()
        low, high = first.difference_low, first.difference_high
        misses.append((gain - (low + high) / 2) / (high - low) * 2 * Z)
    assert 0.7 < np.sqrt(np.mean(np.square(misses))) < 1.25


def test_the_ideal_run_wins_and_its_reverse_loses(cli, files):
    found = cli("evaluate", files / "log.parquet", "--run", files / "run.csv", "--json").json
    rows = {row["name"]: row for row in found["estimates"]}
    assert list(rows) == ["dr", "ips", "snips", "click-model", "replay", "replay-page"]
    best = SITE.truth.group_by("query").agg(
        worth=(pl.col("attractiveness").top_k(10).sort(descending=True) * CURVE).sum()
    )
    assert rows["dr"]["low"] < SITE.table.join(best, on="query")["worth"].mean() < rows["dr"]["high"]
    assert rows["dr"]["logged"] == pytest.approx(true_clicks(SITE.table, "engine_rank"), rel=0.03)
    assert found["verdict"] == "better"
    assert 0.5 < found["coverage"] < 1
    reverse = SITE.table.select("page", "doc", score=-SITE.attractiveness)
    assert clickwise.evaluate(SITE.log, run=reverse).verdict == "worse"


def test_merely_not_shuffling_is_no_gain():
    found = clickwise.evaluate(SITE.log, run=SITE.table.select("page", "doc", rank="engine_rank"))
    assert (found.verdict, found.changed) == ("same", 0)
    assert found.estimates["difference"].abs().max() == 0


def test_with_no_measure_of_position_bias_a_shuffle_is_not_called_a_loss_of_known_size():
    site = clickwise.simulate(3000, 20, ranker_noise=0)
    found = clickwise.evaluate(site.log, run=site.table.select("page", "doc", score="position"))
    truth = site.attractiveness.reshape(-1, 10)
    assert found.leading.low < (truth[:, ::-1] @ CURVE).mean() < found.leading.high
    assert found.leading.high > 1.5 * found.leading.low
    assert "cannot separate" in found.warnings[0]


def test_a_model_is_judged_only_on_pages_that_it_did_not_learn_from(cli, files):
    found = cli("evaluate", files / "log.parquet", "--model", files / "fit.clickwise", "--json").json
    assert (found["pages"], found["verdict"]) == (3000, "better")
    assert found["left_out"] == {"the model learned from them": 3000}
    refused = cli("evaluate", files / "early.parquet", "--model", files / "fit.clickwise")
    assert (refused.code, "later pages" in refused.err) == (2, True)


def test_a_learned_ranker_is_worth_what_its_order_truly_earns():
    model = clickwise.learn(SITE.table.head(15_000), ranker="judgments", click_model="pbm").model
    later = SITE.table.slice(15_000)
    found = clickwise.evaluate(SITE.log, model=model)
    ranked = clickwise.Reranker(model).rerank(later)
    assert found.leading.low < true_clicks(ranked, "rank") < found.leading.high
    assert clickwise.evaluate(SITE.log, run=ranked).leading == pytest.approx(found.leading)


def test_a_slow_ranker_gets_a_sample(files, monkeypatch):
    monkeypatch.setattr("clickwise.pipeline.evaluation_rankings.ModelRanking.is_slow", True)
    sampled, whole = (clickwise.evaluate(SITE.log, model=files / "fit.clickwise", sample=n) for n in (500, 0))
    assert (sampled.pages, sorted(sampled.left_out.values()), whole.pages) == (500, [2500, 3000], 3000)


def test_parts_add_up_to_the_whole(files):
    evaluator = Evaluator.of(model=files / "fit.clickwise", labels=LABELS, metric="dcg@5")
    curves = clickwise.bias(SITE.log).curves
    tables = SITE.table.with_columns(part=pl.col("query").str.slice(1).cast(int) % 3).partition_by("part")
    parts = [evaluator.tally(ClickLog.from_clean_table(table), curves) for table in tables]
    whole = clickwise.evaluate(SITE.log, model=files / "fit.clickwise", labels=LABELS, metric="dcg@5")
    summed = evaluator.finish(parts, curves)
    assert summed.basis == whole.basis
    for row, expected in zip(summed.estimates.rows(), whole.estimates.rows(), strict=True):
        assert row == pytest.approx(expected)


def test_label_metrics_agree_with_ir_measures_on_trec_files(cli, tmp_path):
    rng = np.random.default_rng(0)
    candidates = SITE.truth.select("query", "doc", score=rng.random(SITE.truth.height))
    candidates.write_csv(tmp_path / "candidates.csv")
    run, qrels = tmp_path / "run.txt", tmp_path / "qrels.txt"
    run.write_text("".join(f"{q} Q0 {doc} 0 {rng.random()} new\n" for q, doc, _ in candidates.rows()))
    judged = [*LABELS.sample(fraction=0.7, seed=0).rows(), ("q0", "unretrieved", 3)]
    qrels.write_text("".join(f"{q} 0 {doc} {label}\n" for q, doc, label in judged))
    found = cli("evaluate", tmp_path / "candidates.csv", "--run", run, "--labels", qrels, "--json").json
    old = [ir_measures.ScoredDoc(*row) for row in candidates.rows()]
    for row, name in zip(found["estimates"], ["nDCG@10", "AP", "RR", "P@5", "P@10"], strict=True):
        for column, ranking in (("value", ir_measures.read_trec_run(str(run))), ("logged", old)):
            expected = ir_measures.parse_measure(name).calc_aggregate(
                ir_measures.read_trec_qrels(str(qrels)), ranking
            )
            assert row[column] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("keys", [["page"], ["query", "user"], ["user"]])
def test_labels_may_go_by_page_or_by_user(keys):
    table = SITE.table.head(500).with_columns(user="page").drop("randomized")
    labels = table.filter(position=2).select(*keys, "doc", label=1)
    [mrr] = clickwise.evaluate(table, labels=labels, label_metrics=["mrr"]).by_labels
    assert (mrr.value, mrr.n) == (0.5, 50)


def test_summed_counts_give_the_estimate_that_their_pages_do():
    table = clickwise.simulate(3000, 10, candidates=10).table
    counts = table.group_by("query", "doc", "position").agg(impressions=pl.len(), clicks=pl.sum("click"))
    run = table.select("query", "doc").unique().with_columns(score=pl.col("doc").str.slice(1).cast(int))
    pages, summed = (by_name(clickwise.evaluate(log, run=run))["ips"] for log in (table, counts))
    assert (summed["value"], summed["n"]) == pytest.approx((pages["value"], 3000))


def test_interleaving_finds_the_better_ranking_and_no_winner_between_equals(cli, tmp_path):
    rng, rows, appeal = np.random.default_rng(0), [], np.linspace(0.6, 0.1, 6)
    for page in range(1200):
        name, old = [("interleave:v2:engine", range(5, -1, -1)), ("interleave:v2:v1", range(6))][page % 2]
        for slot, (doc, team) in enumerate(zip(*clickwise.team_draft(range(6), old, rng), strict=True), 1):
            rows.append((page, "q", doc, slot, rng.random() < appeal[doc] / slot, team, name))
    columns = ["page", "query", "doc", "position", "click", "team", "experiment"]
    pl.DataFrame(rows, columns, orient="row").write_csv(log := tmp_path / "log.csv")
    duels = cli("evaluate", log, "--json").json["interleaving"]
    assert [(duel["new"], duel["old"], duel["winner"]) for duel in duels] == [
        ("v2", "engine", "new"),
        ("v2", "v1", None),
    ]
    assert "People prefer v2 to engine" in cli("evaluate", log).out


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("--run run.csv --model fit.clickwise", "not both"),
        ("--run run.csv --metric ctr", "dcg@10"),
        ("--labels labels.csv --label-metric f1", "ndcg@10"),
        ("--run labels.csv", "'rank'"),
        ("--run other.csv", "ranks none"),
        ("--labels other.csv", "No label"),
        ("--model missing", "no model"),
        ("--run run.csv --docs run.csv", "model"),
    ],
)
def test_bad_input_is_explained(cli, files, monkeypatch, arguments, named):
    monkeypatch.chdir(files)
    (files / "other.csv").write_text("query,doc,rank,label\nelsewhere,d1,1,1\n")
    refused = cli("evaluate", "early.parquet", *arguments.split())
    assert (refused.code, named in refused.err) == (2, True), refused.err
