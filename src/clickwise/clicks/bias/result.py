"""The examination curves of a log, beside its raw click rates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from clickwise.clicks.bias.cells import Cells
from clickwise.clicks.bias.curve import BiasCurve


@dataclass(frozen=True, eq=False, repr=False)
class BiasStudy:
    curves: Mapping[str, BiasCurve]
    """By layout. A log without layouts has one, named ""."""
    estimator: str
    table: pl.DataFrame
    """A row per layout and position: the curve, then the organic `impressions` and `click_rate` there."""

    @classmethod
    def of(cls, cells: Cells, curves: Mapping[str, BiasCurve], estimator: str = "auto") -> "BiasStudy":
        tables = []
        for code, name in enumerate(cells.layouts):
            raw = (
                cells.table.filter(layout=code)
                .group_by("position")
                .agg(
                    impressions=pl.col("showings").sum().round().cast(pl.Int64),
                    click_rate=(pl.col("clicks").sum() / pl.col("showings").sum()).round(9),
                )
            )
            table = curves[name].table.join(raw, on="position", how="left", maintain_order="left")
            tables.append(table.select(pl.lit(name).alias("layout"), pl.all()))
        return cls(curves, estimator, pl.concat(tables).with_columns(pl.col("impressions").fill_null(0)))

    @property
    def main_layout(self) -> str:
        """The one with the most impressions."""
        return max(
            self.curves, key=lambda name: self.table.filter(layout=name)["impressions"].to_numpy().sum()
        )

    @property
    def curve(self) -> BiasCurve:
        """That of the main layout."""
        return self.curves[self.main_layout]

    @property
    def identifiable(self) -> bool:
        return all(curve.identifiable for curve in self.curves.values())

    def summary(self) -> dict[str, Any]:
        """The main layout's curve at the top level and, if there are several, each under `layouts`."""
        layouts = {
            name: {
                "layout": name,
                "identifiable": curve.identifiable,
                "source": curve.source,
                "reason": curve.reason,
                "positions": self.table.filter(layout=name).drop("layout").to_dicts(),
            }
            for name, curve in self.curves.items()
        }
        summary = {
            "estimator": self.estimator,
            **layouts[self.main_layout],
            "identifiable": self.identifiable,
        }
        return summary | ({"layouts": list(layouts.values())} if len(layouts) > 1 else {})

    def __repr__(self) -> str:
        return f"{self.curve.reason}\n{self.table}"
