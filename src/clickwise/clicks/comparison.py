"""Click models side by side on held-out pages."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from clickwise.clicks.models import CLICK_MODELS, ClickModel, click_model, scores, settings_of
from clickwise.clicks.models._pages import ROWS_PER_PART
from clickwise.data.log import ClickLog
from clickwise.data.partitions import cores
from clickwise.errors import InputError
from clickwise.evaluation.significance import paired_difference
from clickwise.progress import track

_CALIBRATION_EDGES = np.array(
    [0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
)
# Pages of one query err together. With fewer queries than this, their spread cannot be measured.
_LEAST_QUERIES = 30


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    models: pl.DataFrame
    """`name`, `log_likelihood`, `perplexity`, and the `difference` in log-likelihood from the best model
    with its paired 90% interval, `low` to `high`. Best first."""
    by_rank: pl.DataFrame
    """`name`, `position`, `log_likelihood`, `perplexity`."""
    calibration: pl.DataFrame
    """`name`, then the `predicted` and `observed` click rates of `rows` with like predictions."""
    best: str
    split: str
    """Which pages were held out, and the conventions used, in words."""
    train_pages: int
    test_pages: int
    skipped: dict[str, str] = field(default_factory=dict)
    """The models that could not be fitted, and why."""

    def __repr__(self) -> str:
        with pl.Config(tbl_rows=-1):
            return f"{self.split}\n{self.models}"


def compare_click_models(
    train: ClickLog,
    test: ClickLog,
    split: str,
    models: Sequence[str | ClickModel] | None = None,
    *,
    counting: bool = False,
    prior: Sequence[float] | None = None,
    seen_queries_only: bool = False,
    seed: int = 0,
) -> Comparison:
    """Fit each model on `train` and score it on `test`.

    Args:
        split: how the two were divided, in words.
        models: names, or unfitted models of your own. By default, all the built-in ones.
        counting: fit DCM and SDBN by counting rather than by maximum likelihood.
        prior: one fixed Beta prior, such as `(1, 1)`, in place of learned ones.
        seen_queries_only: leave out test pages whose query is not in `train`.
    """
    conventions = [split]
    if seen_queries_only:
        seen = test.queries["key"].is_in(train.queries["key"].gather(np.unique(train.page_query)).implode())
        test = test.select_pages(seen.to_numpy()[test.page_query])
        conventions.append("only queries seen in training")
    if train.n_pages == 0 or test.n_pages == 0:
        raise InputError(
            f"Comparing models needs pages to learn from and pages to test on, but there are "
            f"{train.n_pages:,} and {test.n_pages:,} ({'; '.join(conventions)}). Give a larger log."
        )
    conventions += ["DCM and SDBN by counting"] * counting
    conventions += (
        [] if prior is None else [f"fixed prior Beta({', '.join(f'{value:g}' for value in prior)})"]
    )
    candidates = _candidates(models, {"counting": counting, "prior": prior, "seed": seed})
    skipped = {
        model.name: why for model in candidates if (why := model.why_not(train) or model.why_not(test))
    }
    usable = [model for model in candidates if model.name not in skipped]
    if not usable:
        raise InputError(f"None of these models can be fitted: {next(iter(skipped.values()))}.")
    scored = _score(usable, train, test)
    scored.sort(key=lambda each: -each.log_likelihood)
    return Comparison(
        models=pl.DataFrame([each.beside(scored[0], test) for each in scored]),
        by_rank=pl.concat(each.by_rank for each in scored),
        calibration=pl.concat(each.calibration for each in scored),
        best=scored[0].name,
        split="; ".join(conventions),
        train_pages=train.n_pages,
        test_pages=test.n_pages,
        skipped=skipped,
    )


def _candidates(models: Sequence[str | ClickModel] | None, offered: dict[str, Any]) -> list[ClickModel]:
    candidates = [
        click_model(model, **{name: offered[name] for name in settings_of(model) if name in offered})
        if isinstance(model, str)
        else model
        for model in dict.fromkeys(models or CLICK_MODELS)
    ]
    names = [model.name for model in candidates]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"Two models are named {min(repeated)!r}. Set a different `name` on one of them.")
    return candidates


def _score(models: list[ClickModel], train: ClickLog, test: ClickLog) -> list[_Scored]:
    # A larger log's fits use every core already, and a model of the user's own may not be safe in a thread.
    alone = len(train) > ROWS_PER_PART or any(type(model) not in CLICK_MODELS.values() for model in models)
    with ThreadPoolExecutor(cores()) as pool:
        # The default list ends with the slowest models, which should start first.
        results = (map if alone else pool.map)(lambda model: _Scored(model.fit(train), test), models[::-1])
        return [next(results) for _ in track(models, "Comparing click models")][::-1]


class _Scored:
    def __init__(self, model: ClickModel, test: ClickLog) -> None:
        self.name = model.name
        given_above, weight = model.predict_given_above(test), test.per_row(test.weight)
        self.log_likelihood = scores.log_likelihood(test, given_above)
        self.per_page = np.add.reduceat(scores.row_log_likelihood(test, given_above), test.starts[:-1])
        positions, conditional = scores.by_position(test, given_above)
        perplexity = np.exp(-scores.by_position(test, model.predict(test))[1])
        self.by_rank = pl.DataFrame(
            {
                "name": self.name,
                "position": positions,
                "log_likelihood": conditional,
                "perplexity": perplexity,
            }
        )
        band = np.searchsorted(_CALIBRATION_EDGES, given_above)
        rows, predicted, observed = (
            np.bincount(band, weight * each) for each in (1, given_above, test.click)
        )
        used = rows > 0
        self.calibration = pl.DataFrame(
            {
                "name": self.name,
                "predicted": predicted[used] / rows[used],
                "observed": observed[used] / rows[used],
                "rows": np.rint(rows[used]).astype(np.int64),
            }
        )

    def beside(self, best: _Scored, test: ClickLog) -> dict[str, Any]:
        # A weighted row of summed counts is not one observation, so only whole queries can be the units.
        by_query = test.n_queries >= _LEAST_QUERIES or test.kind != "pages"
        difference = paired_difference(
            self.per_page / test.lengths,
            best.per_page / test.lengths,
            weights=test.weight * test.lengths,
            groups=test.page_query if by_query else None,
        )
        return {
            "name": self.name,
            "log_likelihood": self.log_likelihood,
            "perplexity": self.by_rank["perplexity"].mean(),
            "difference": difference.value,
            "low": difference.low,
            "high": difference.high,
        }
