import ir_measures
import numpy as np
import pytest
from scipy import stats

from clickwise.errors import InputError
from clickwise.evaluation import metrics
from clickwise.evaluation.lists import order_by_score, starts_of
from clickwise.evaluation.significance import mean_estimate, paired_difference, sign_test


def test_a_list_worked_by_hand():
    labels, starts = [0, 2, 0, 1, 0], np.array([0, 5])
    judged = metrics.Judged(np.array([1, 2, 1]), np.array([0, 3]))
    found = [metrics.metric(name, labels, starts, judged)[0] for name in ("p@5", "mrr", "map", "dcg", "ndcg")]
    assert found == pytest.approx([0.4, 0.5, 1 / 3, 1.692536, 0.540586], abs=1e-6)
    assert metrics.average_precision(labels, starts)[0] == 0.5
    assert metrics.ndcg(labels, starts, gain="exponential", judged=judged)[0] == pytest.approx(
        0.562456, abs=1e-6
    )


@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("p@1", "P@1"),
        ("p@10", "P@10"),
        ("map", "AP"),
        ("map@5", "AP@5"),
        ("mrr", "RR"),
        ("mrr@3", "RR@3"),
        ("ndcg", "nDCG"),
        ("ndcg@10", "nDCG@10"),
    ],
)
def test_metrics_agree_with_ir_measures(name, oracle):
    rng = np.random.default_rng(0)
    # trec_eval crashes on a query whose labels are all negative, so each gets a 0.
    known = [np.append(rng.choice([-2, 0, 0, 0, 1, 2, 3], rng.integers(30)), 0) for _ in range(200)]
    shown = [rng.permutation(40)[: rng.integers(1, 40)] for _ in known]
    qrels = {str(q): {str(d): int(label) for d, label in enumerate(row)} for q, row in enumerate(known)}
    run = {str(q): {str(d): -float(rank) for rank, d in enumerate(row)} for q, row in enumerate(shown)}
    labels = [qrels[q].get(d, np.nan) for q in run for d in run[q]]
    judged = metrics.Judged(np.concatenate(known), starts_of([len(row) for row in known]))
    found = metrics.metric(name, labels, starts_of([len(row) for row in shown]), judged)
    expected = {
        m.query_id: m.value for m in ir_measures.iter_calc([ir_measures.parse_measure(oracle)], qrels, run)
    }
    assert found == pytest.approx([expected[q] for q in run], abs=1e-9)


def test_empty_lists_score_zero():
    assert metrics.ndcg([1, 0, 1], np.array([0, 0, 1, 1, 3, 3])) == pytest.approx(
        [0, 1, 0, 1 / np.log2(3), 0]
    )


@pytest.mark.parametrize("name", ["p", "ndcg@0", "recall@5", "map@x"])
def test_unknown_metric_is_refused(name):
    with pytest.raises(InputError, match="ndcg@10"):
        metrics.metric(name, [1], np.array([0, 1]))


def test_order_keeps_ties_and_puts_nan_last():
    assert order_by_score([np.nan, 1, 2, 1, 5, 0, 3], np.array([0, 4, 5, 7])).tolist() == [
        2,
        1,
        3,
        0,
        4,
        6,
        5,
    ]


def test_paired_difference_is_the_paired_t_test():
    new, old = np.random.default_rng(1).random((2, 25))
    found, expected = paired_difference(new, old), stats.ttest_rel(new, old)
    assert found.p_value == pytest.approx(expected.pvalue)
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval(0.9))


def test_copies_within_a_group_add_no_certainty():
    values = np.random.default_rng(2).random(10)
    grouped = mean_estimate(np.repeat(values, 7), groups=np.repeat(np.arange(10) * 3, 7))
    assert grouped == pytest.approx(mean_estimate(values))
    assert mean_estimate([0.5]).low == -np.inf


def test_sign_test():
    assert sign_test(14, 6) == pytest.approx(0.115318, abs=1e-6)
    assert sign_test(0, 0) == sign_test(3, 3) == 1
