"""From the tallies of `offline` to estimates of a ranking's worth per page."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from clickwise.evaluation.offline import Tally
from clickwise.evaluation.significance import LEVEL, Estimate, Z, student_estimate
from clickwise.evaluation.sums import PAGES, Mix, Sums, added

# Replay is left out with fewer pages than this.
_FEW = 30
_MOST_EXPLAINED = 0.9
# In standard errors, from a one-sided interval's reach to a two-sided one's.
_REACHES = np.linspace(special.ndtri(LEVEL), Z, 100)


class Worth(NamedTuple):
    name: str
    value: float
    low: float
    high: float
    logged: float | None = None
    """The logged ranking's worth on the same pages. On randomised pages, that of the order before chance
    changed it, where the log records that order: merely not shuffling is no gain."""
    difference: float | None = None
    difference_low: float | None = None
    difference_high: float | None = None
    p_value: float | None = None
    n: int = 0
    """How many pages it rests on, or queries for labels that go by query."""

    @classmethod
    def of(cls, name: str, new: Estimate, difference: Estimate | None, count: int) -> Worth:
        if difference is None:
            return cls(name, new.value, max(new.low, 0.0), new.high, n=count)
        return cls(
            name, new.value, max(new.low, 0.0), new.high, new.value - difference.value, *difference, count
        )


class _Terms(NamedTuple):
    """A total before it is averaged."""

    mix: Mix
    shifts: Any
    """Two rows with a value per plausible curve: see `Showings.shifts` and `Showings.drifts`."""
    slack: tuple[float, float] = (0.0, 0.0)
    """How much lower or higher it may be for what the log does not cover."""

    def minus(self, other: _Terms) -> _Terms:
        mix = added([self.mix, {name: -share for name, share in other.mix.items()}])
        slack = (self.slack[0] + other.slack[1], self.slack[1] + other.slack[0])
        return _Terms(mix, self.shifts - other.shifts, slack)


def coverage(tally: Tally) -> float:
    """The share of the slots' value that the ranking gives to results which the log showed."""
    return float(1 - tally["uncovered stake"] / max(tally["stake"], 1e-300))


def effective_clicks(tally: Tally) -> float:
    """How many equally weighted clicks would be as informative as the reweighted ones."""
    return float(tally["reweighted"]["new"] ** 2 / max(tally["squared weights"], 1e-300))


def estimate_worth(tally: Tally) -> list[Worth]:
    """Every estimate that the tally allows. The first is the one to decide by."""
    if not tally.get("clicks"):
        return []
    finish = _Finish(tally)
    if "reweighted" not in tally:
        return [finish.worth("logged", tally["logged"], _Terms({"logged": 1}, tally["logged shifts"]))]
    return [*finish.reweighted(), *finish.replayed()]


class _Finish:
    def __init__(self, tally: Tally) -> None:
        self.tally = tally

    def reweighted(self) -> Iterator[Worth]:
        tally, sums = self.tally, self.tally["reweighted"]
        # The most that unseen results are taken to average: twice the attractiveness of the seen ones.
        good = min(1.0, 2 * (tally["clicks"] + 1) / (tally["looks"] + 1))
        new = _Terms({"new": 1}, tally["new shifts"], (0.0, good * tally["uncovered stake"]))
        old = _Terms({"old": 1}, tally["old shifts"])
        has_model = "robust" in sums.names
        if has_model:
            slack = (tally["guessed"], max(good * tally["guessed stake"] - tally["guessed"], 0.0))
            robust = _Terms({"robust": 1}, new.shifts, slack)
            yield self.worth("dr", sums, robust, old)
        yield self.worth("ips", sums, new, old)
        yield self.worth("snips", sums, _normalised(sums, new), _normalised(sums, old))
        if has_model:
            # A model cannot see its own error, so its interval comes from what the clicks allow.
            claim = sums["predicted new"], sums["predicted new"] - sums["predicted old"]
            yield self.worth("click-model", sums, robust, old, claim)._replace(p_value=None)

    def replayed(self) -> Iterator[Worth]:
        sums = self.tally.get("replay")
        if sums is None or sums.count < _FEW:
            return

        def terms(mix: Mix) -> _Terms:
            # Only DCG depends on the curve here, and as far as the logged pages' does.
            share = sums.total(mix).value / max(self.tally["logged"]["logged"], 1e-300)
            return _Terms(mix, share * self.tally["logged shifts"] * [[1], [0]])

        yield self.worth("replay", sums, terms({"new": 1}), terms({"old": 1}))
        if min(sums["new matched"], sums["old matched"]) >= _FEW:
            yield self.worth("replay-page", sums, terms(_matches(sums, "new")), terms(_matches(sums, "old")))

    def worth(
        self,
        name: str,
        sums: Sums,
        new: _Terms,
        old: _Terms | None = None,
        claim: tuple[float, float] | tuple[None, None] = (None, None),
    ) -> Worth:
        """`claim` holds totals to report in place of those of `new` and of its difference from `old`."""
        every_page = self.tally["logged"]
        searches = self.tally["searches"] * sums[PAGES] / every_page[PAGES]
        count = sums.count if np.isclose(searches, sums[PAGES]) else round(searches)
        difference = old and _estimate(sums, new.minus(old), searches, claim[1])
        return Worth.of(name, _estimate(sums, new, searches, claim[0]), difference, count)


def _estimate(sums: Sums, terms: _Terms, searches: float, claim: float | None) -> Estimate:
    """The mean per search. The interval spans chance, doubt about the curve, and gaps in coverage."""
    total, variance, freedom = sums.total(terms.mix)
    errors = student_estimate(0.0, 1.0, freedom).high
    shifts, drifts = terms.shifts
    # The curve cannot explain more luck than there is, though draws that were widened would suggest so.
    drifts = drifts * min(1.0, np.sqrt(_MOST_EXPLAINED * variance / max(drifts.var(), 1e-300)))
    reach = errors * np.sqrt(max(variance - drifts.var(), 0))
    low, middle, high = np.quantile(shifts + drifts, 0.5 + LEVEL * np.array([-0.5, 0, 0.5]))
    down = max(np.hypot(middle - low, reach) - middle, 0)
    up = max(np.hypot(high - middle, reach) + middle, 0)
    least, most = total - terms.slack[0], total + terms.slack[1]
    total = total if claim is None else claim
    below = max(total - least + down * _narrowing(up, most - least, total - least), 0)
    above = max(most - total + up * _narrowing(down, most - least, most - total), 0)
    # Rounding makes the difference between two equal rankings exactly 0.
    value, below, above = (round(float(each / searches), 12) + 0.0 for each in (total, below, above))
    # The p-value is that of a normal error which would give the interval's end nearer to 0.
    error = (below if value > 0 else above) / errors
    return Estimate(value, value - below, value + above, student_estimate(value, error**2, freedom).p_value)


def _narrowing(far_reach: float, gap: float, held: float) -> float:
    """The share of its usual reach that one end of an interval needs (Imbens and Manski 2004).

    The truth lies anywhere in a `gap` between two bounds. If it is at this one, the far end is `gap` further
    off than usual, or `held` away if the interval is stretched to hold a value. It then misses there less
    often, which leaves more of the permitted misses to this end.
    """
    if not 0 < far_reach < np.inf:
        return 1.0
    far = np.maximum(_REACHES + gap * Z / far_reach, held * Z / far_reach)
    return float(np.interp(LEVEL, special.ndtr(_REACHES) - special.ndtr(-far), _REACHES)) / Z


def _normalised(sums: Sums, plain: _Terms) -> _Terms:
    """The mean slot value of an attractive result, times the attractive results on a page.

    Self-normalising gives the first. The second, which restores the scale, does not depend on the ranking
    and comes from each document's pooled clicks. The mix is that product's first-order expansion.
    """
    [name] = plain.mix
    scale, mean_value = sums["pooled"] / sums["attractive"], sums[name] / sums["attractive"]
    mix = {name: scale, "attractive": -scale * mean_value, "pooled": mean_value}
    return _Terms(mix, scale * plain.shifts, plain.slack)


def _matches(sums: Sums, side: str) -> Mix:
    """The mean over whole pages that match. Dividing by the matches that occurred takes their luck out."""
    mean, scale = sums[f"{side} kept earned"] / sums[f"{side} kept"], sums[PAGES] / sums[f"{side} kept"]
    return {PAGES: mean, f"{side} kept earned": scale, f"{side} kept": -scale * mean}
