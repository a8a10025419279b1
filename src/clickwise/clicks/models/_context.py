"""What the boosted model's trees see of a row: models' estimates, counts, and the rest of the page."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clickwise.clicks.models._compiled import kernel
from clickwise.clicks.models.browsing import UBM
from clickwise.clicks.models.chains import DBN
from clickwise.clicks.models.parametric import PAIR_KEY
from clickwise.data.archive import State
from clickwise.data.log import ClickLog

Features = NDArray[np.float32]


@dataclass(frozen=True)
class Estimates:
    """What was learned from some pages, for describing others."""

    ubm: UBM
    dbn: DBN
    counts: pl.DataFrame
    """Per pair: its showings, clicks, mean position and the clicks that its positions usually draw."""

    @classmethod
    def fit(cls, log: ClickLog) -> Estimates:
        ubm, dbn = cls.unfitted()
        return cls(ubm.fit(log), dbn.fit(log), count_pairs(log))

    @staticmethod
    def unfitted() -> tuple[UBM, DBN]:
        # The trees correct these models, so the last digits of their fits are not worth waiting for.
        return UBM(tolerance=1e-6), DBN(tolerance=1e-6)

    def updated(self, log: ClickLog, fade: float) -> Estimates:
        counts = add_counts([self.counts.with_columns(pl.exclude(PAIR_KEY) * fade), count_pairs(log)])
        return Estimates(self.ubm.updated(log, fade), self.dbn.updated(log, fade), counts)

    def before_clicks(self, log: ClickLog) -> Features:
        """Features that use none of the page's clicks. The first is where the trees start from."""
        marginal, attractive = self.ubm.predict(log), self.ubm.attractiveness(log)
        before = np.cumsum(attractive) - attractive
        in_page = log.per_row(np.add.reduceat(attractive, log.starts[:-1]))
        following = np.append(attractive[1:], 0.0)
        following[log.starts[1:] - 1] = -1
        columns = [
            _log_odds((marginal + self.dbn.predict(log)) / 2),
            marginal,
            attractive,
            self.dbn.attractiveness(log),
            log.position,
            log.per_row(log.lengths),
            log.per_row(self.ubm._pages(log).layout),
            before - log.per_row(before[log.starts[:-1]]),
            in_page,
            following,
        ]
        return np.column_stack([*columns, self._counted(log)[log.pair]]).astype(np.float32)

    def given_above(self, log: ClickLog, before_clicks: Features) -> Features:
        """The same, led by those that use the clicks above."""
        ubm, dbn = self.ubm.predict_given_above(log), self.dbn.predict_given_above(log)
        above = _above(log.starts, log.position, log.click, before_clicks[:, 2].astype(np.float64))
        columns = [
            _log_odds((ubm + dbn) / 2),
            ubm,
            dbn,
            _log_odds(ubm) - _log_odds(dbn),
            above,
            before_clicks,
        ]
        return np.column_stack(columns).astype(np.float32)

    def _counted(self, log: ClickLog) -> Features:
        """Per pair of `log`: its own counts, its query's, and its document's under any query."""
        table = log.keyed_pairs().join(self.counts, on=PAIR_KEY, how="left", maintain_order="left")
        for level in ("key", "doc"):
            sums = self.counts.group_by(level).agg(pl.col("clicks", "usual").sum().name.prefix(f"{level}_"))
            table = table.join(sums, on=level, how="left", maintain_order="left")
        showings, clicks = pl.col("showings"), pl.col("clicks")
        late_showings, late_clicks = pl.col("late_showings"), pl.col("late_clicks")
        features = table.fill_null(0).select(
            "pinned",
            "showings",
            "key_usual",
            "doc_usual",
            *(
                (pl.col(f"{level}clicks") + 1) / (pl.col(f"{level}usual") + 1)
                for level in ("", "key_", "doc_")
            ),
            position=pl.col("positions") / showings,
            early=(clicks - late_clicks + 0.1) / (showings - late_showings + 1),
            late=(late_clicks + 0.1) / (late_showings + 1),
        )
        return features.cast(pl.Float32).to_numpy()

    def to_state(self) -> State:
        return {"ubm": self.ubm.to_state(), "dbn": self.dbn.to_state(), "counts": self.counts}

    @classmethod
    def from_state(cls, state: State) -> Estimates:
        return cls(UBM.from_state(state["ubm"]), DBN.from_state(state["dbn"]), state["counts"])


def count_pairs(log: ClickLog) -> pl.DataFrame:
    weight = log.per_row(log.weight)
    clicks = weight * log.click
    usual = np.bincount(log.position, clicks) / np.maximum(np.bincount(log.position, weight), 1e-300)
    after_click = _above(log.starts, log.position, log.click, weight)[:, 0] > 0
    summed = {
        "showings": weight,
        "clicks": clicks,
        "usual": weight * usual[log.position],
        "positions": weight * log.position,
        "late_showings": weight * after_click,
        "late_clicks": clicks * after_click,
    }
    counts = log.keyed_pairs().with_columns(
        pl.Series(name, np.bincount(log.pair, values, log.pairs.height), pl.Float32)
        for name, values in summed.items()
    )
    return counts.filter(pl.col("showings") > 0)


def add_counts(counts: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(counts).group_by(PAIR_KEY, maintain_order=True).sum()


def _log_odds(chance: np.ndarray) -> np.ndarray:
    chance = np.clip(chance, 1e-6, 1 - 1e-6)
    return np.log(chance / (1 - chance))


@kernel()
def _above(starts: np.ndarray, position: np.ndarray, click: np.ndarray, attractive: np.ndarray) -> np.ndarray:
    """Per row: how many clicks lie above, where, and how attractive the clicked and skipped were."""
    found = np.empty((len(click), 8), np.float32)
    for page in range(len(starts) - 1):
        clicks = first = last = last_attractive = clicked = skipped = skipped_since = 0.0
        for row in range(starts[page], starts[page + 1]):
            distance = position[row] - last
            seen = (clicks, first, last, distance, last_attractive, clicked, skipped, skipped_since)
            for column in range(8):
                found[row, column] = seen[column]
            if click[row]:
                clicks, last, last_attractive = clicks + 1, float(position[row]), attractive[row]
                first, clicked, skipped_since = first or last, clicked + attractive[row], 0.0
            else:
                skipped, skipped_since = skipped + attractive[row], skipped_since + attractive[row]
    return found
