import numpy as np
import polars as pl
import pytest

import clickwise


def fitted(name, **reading):
    """The third result is by far the most clicked in `en`, and the second in `de`."""
    rows = [
        (str(page), "tea", doc, position, int(doc == liked or page % 10 == position), locale)
        for page in range(200)
        for locale, liked in [("en", "c") if page % 3 else ("de", "b")]
        for position, doc in enumerate("abc", 1)
    ]
    log = pl.DataFrame(rows, ["page", "query", "doc", "position", "click", "locale"], orient="row")
    return log, clickwise.fit(log, model=name, **reading)


@pytest.mark.parametrize("reading", [{}, {"context": ["locale"]}, {"layout": "locale"}])
@pytest.mark.parametrize("name", ["dctr", "pbm"])
def test_a_model_from_fit_ranks_by_attractiveness(name, reading):
    log, model = fitted(name, **reading)
    ranked = clickwise.rerank(log.drop("click"), model=model)
    expected = model.click_model.attractiveness(clickwise.read_log(log, **reading))
    # A layout scales a whole page, which leaves its order alone.
    ratio = (ranked.table["rerank_score"].to_numpy() / expected).reshape(-1, 3)
    np.testing.assert_allclose(ratio / ratio[:, :1] if "layout" in reading else ratio, 1)
    assert set(ranked.table.filter(rank=1, locale="en")["doc"]) == {"c"}
    assert "never checked" in ranked.warnings[0]


def test_a_model_from_fit_keeps_the_order_of_a_new_query():
    page = clickwise.Reranker(fitted("dctr")[1]).rank("coffee", list("abcde"))
    assert [result["doc"] for result in page.results()] == list("abcde")
