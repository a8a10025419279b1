"""What an evaluation found."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from clickwise.data.audit import Audit
from clickwise.evaluation.interleaving import Outcome
from clickwise.evaluation.worth import Worth

_SCHEMA = dict.fromkeys(Worth._fields, pl.Float64) | {"name": pl.String, "n": pl.Int64}
_FEW_CLICKS = 100
_WELL_COVERED = 0.95


class Duel(NamedTuple):
    """An interleaving experiment between two named rankings."""

    new: str
    old: str
    outcome: Outcome

    @property
    def conclusion(self) -> str:
        wins, losses, _, share, low, high, _ = self.outcome
        if not wins + losses:
            return f"No interleaved page has favoured {self.new} or {self.old} yet."
        found = {
            "new": f"People prefer {self.new} to {self.old}",
            "old": f"People prefer {self.old} to {self.new}",
            None: f"Interleaving cannot yet tell {self.new} from {self.old}",
        }[self.outcome.winner]
        won = f"{share:.1%} ({low:.1%} to {high:.1%})"
        return f"{found}: {self.new} won {won} of {wins + losses:,} decided pages."

    def summary(self) -> dict[str, Any]:
        return {"new": self.new, "old": self.old, **self.outcome._asdict(), "winner": self.outcome.winner}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A ranking's worth beside the logged one's. Intervals are at 90%."""

    ranking: str | None = None
    """What was evaluated. None for the logged ranking alone."""
    metric: str = "clicks"
    by_clicks: Sequence[Worth] = ()
    """Per page, by each estimator. The first is the one to decide by."""
    by_labels: Sequence[Worth] = ()
    interleaving: Sequence[Duel] = ()
    pages: int = 0
    changed: int = 0
    """The pages that the ranking would have shown otherwise than the logged one."""
    left_out: dict[str, int] = field(default_factory=dict)
    """Pages, by reason."""
    coverage: float | None = None
    """The share of the slots' value that the ranking gives to results which the log showed."""
    effective_clicks: float | None = None
    labelled: float | None = None
    """The share of the ranking's results, on lists with labels, that have one."""
    identifiable: bool = True
    """Whether position bias, on which the estimates from clicks rest, is measured."""
    audit: Audit = field(default_factory=Audit)
    """What was dropped in reading the log."""

    @property
    def estimates(self) -> pl.DataFrame:
        """The fields of `Worth`, and the `evidence`: `clicks` or `labels`."""
        return pl.concat(
            pl.DataFrame(list(rows), _SCHEMA, orient="row").with_columns(evidence=pl.lit(evidence))
            for evidence, rows in (("clicks", self.by_clicks), ("labels", self.by_labels))
        )

    @property
    def leading(self) -> Worth | None:
        """The estimate that the conclusion rests on."""
        return next(iter([*self.by_clicks, *self.by_labels]), None)

    @property
    def verdict(self) -> str | None:
        """`better`, `worse`, `same` or `unclear`; None if no ranking was compared with the logged one."""
        first = self.leading
        if first is None or first.difference_low is None or first.difference_high is None:
            return None
        if not self.changed:
            return "same"
        return "better" if first.difference_low > 0 else "worse" if first.difference_high < 0 else "unclear"

    @property
    def conclusion(self) -> str:
        first = self.leading
        if first is None:
            return "There are no clicks or labels to evaluate by."
        if first.n < 2 or first.high == float("inf"):
            return "There is too little data to evaluate a ranking."
        measure = f"{self.metric} per page" if self.by_clicks else f"{first.name} by the labels"
        if self.verdict is None:
            return (
                f"The logged ranking has {first.value:.3f} ({first.low:.3f} to {first.high:.3f}) {measure}."
            )
        if self.verdict == "same":
            return f"The new ranking ({self.ranking}) shows every page as the logged one does."
        found = {"better": "beats", "worse": "loses to", "unclear": "cannot be told from"}[self.verdict]
        change = "{difference:+.3f} ({difference_low:+.3f} to {difference_high:+.3f})".format(
            **first._asdict()
        )
        share = f", or {first.value / first.logged - 1:+.1%}" if first.logged else ""
        return f"The new ranking ({self.ranking}) {found} the logged one: {change} {measure}{share}."

    @property
    def basis(self) -> str:
        """What the comparison rests on."""
        said = [f"The ranking changes {self.changed:,} of the {self.pages:,} pages evaluated."]
        said += [f"{count:,} were left out, as {why}." for why, count in self.left_out.items()]
        if self.coverage is not None:
            said.append(
                f"The log covers {self.coverage:.1%} of the ranking, "
                f"with the equivalent of {self.effective_clicks:,.0f} clicks."
            )
        return " ".join(said)

    @property
    def warnings(self) -> list[str]:
        found = []
        if self.by_clicks and not self.identifiable and (self.changed or self.metric != "clicks"):
            found.append(
                "The log cannot separate position from relevance, so the intervals span every plausible "
                "curve. A shuffle or flips on a few pages would narrow them: see `clickwise plan`."
            )
        if self.coverage is not None and self.coverage < _WELL_COVERED:
            found.append(
                f"The log covers only {self.coverage:.0%} of the new ranking. It never showed the rest "
                "there, which ips counts as worthless and dr guesses at. Interleaving would measure it."
            )
        if self.effective_clicks is not None and self.effective_clicks < _FEW_CLICKS:
            found.append(
                f"The estimates rest on the equivalent of {self.effective_clicks:.0f} clicks, "
                "which is too few to trust their intervals."
            )
        return found

    def summary(self) -> dict[str, Any]:
        names = "ranking metric verdict conclusion pages changed left_out coverage effective_clicks labelled"
        return {
            **{name: getattr(self, name) for name in [*names.split(), "identifiable", "warnings"]},
            "metric": self.metric if self.by_clicks or self.leading is None else self.leading.name,
            "estimates": self.estimates.to_dicts(),
            "interleaving": [duel.summary() for duel in self.interleaving],
        }

    def __repr__(self) -> str:
        return "\n".join(
            [*(duel.conclusion for duel in self.interleaving), self.conclusion, str(self.estimates)]
        )
