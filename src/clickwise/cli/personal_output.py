"""How the personal study is printed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from clickwise.cli.output import print_table

if TYPE_CHECKING:
    from clickwise.pipeline.personal_study import PersonalStudy


def print_study(study: PersonalStudy) -> None:
    print(f"nDCG@10 on {study.pages:,} pages of {study.users:,} users, with 90% intervals.")
    if study.skipped:
        print(f"Pages left out: {', '.join(f'{count:,} ({why})' for why, count in study.skipped.items())}.")
    if study.labelled_by == "clicks":
        print("Clicks stand in for labels. They favour the order that was shown, so gains are understated.")
    print()
    print_table(
        [
            {
                "ranking": row["name"],
                "ndcg": row["value"],
                "gain over the engine": "{gain:+.3f} ({gain_low:+.3f} to {gain_high:+.3f})".format(**row),
                "helped": f"{row['helped']:4.0%}",
                "hurt": f"{row['hurt']:4.0%}",
            }
            for row in study.rankings.to_dicts()
        ]
    )
    print("\nThe published scorer, an axis at a time. mean_ndcg averages over the other text axes.")
    print_table(study.axes.to_dicts())
    best = study.summary()["best_setting"]
    print(f"Best on these pages: {' '.join(f'{axis}={value}' for axis, value in best.items())}")

    print("\nThe best ranking that people with one query could share. Their own best rankings score 1.")
    print_table(study.potential.to_dicts())
    if study.potential.is_empty():
        print("No two users have a query in common.")

    print("\nRanking by what the rest of a user's cluster read, and its gain over one cluster of all.")
    print_table(
        [row | {"clusters": str(row["clusters"] or "own history")} for row in study.clusters.to_dicts()]
    )
    print("Users fall into clusters." if study.users_cluster else "There is no clear sign of clusters.")
