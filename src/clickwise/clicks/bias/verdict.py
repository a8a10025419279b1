"""Whether a log separates position from relevance, and why, in plain words."""

import numpy as np
import polars as pl

MEASURED_ERROR = 0.5
"""A position is measured if the log alone gives its examination to this standard error, in logs."""
# The share of the clicks below the top position that must fall on measured ones.
_MOST = 0.85

_REMEDY = (
    "Shuffling the top results, or flipping neighbours, on a small share of pages would settle it "
    "(`clickwise plan` says how many)."
)
_SOURCES = {
    "randomized": "randomised pages",
    "moved": "documents that were shown at more than one position",
    "both": "randomised pages together with documents that moved on other pages",
}
_ASSUMPTION = "That assumes that they did not move because their appeal changed."
_CONFLICT = (
    "Documents that moved on the other pages give a different curve, "
    "so they probably moved as their appeal changed."
)


def verdict(
    totals: pl.DataFrame, measured: np.ndarray, source: str, conflict: bool, has_impressions: bool
) -> tuple[bool, str]:
    """`totals` has the `clicks` of each organic `position`, in order."""
    position, clicks = totals["position"].to_numpy(), totals["clicks"].to_numpy()
    cannot = "This log cannot separate position from relevance:"
    if not clicks.sum():
        return False, f"{cannot} it has no clicks on organic results."
    if not has_impressions:
        return False, f"{cannot} it records clicks, but not what was shown. Log every shown result."
    if len(position) == 1:
        return False, f"{cannot} every result is at position {position[0]}."
    if source == "none":
        return False, f"{cannot} no clicked document was shown at two positions for one query. {_REMEDY}"
    known = measured[np.minimum(position, len(measured)) - 1]
    if not known[1:].any():
        why = f"too few clicked documents moved between position {position[0]} and the others."
        return False, f"{cannot} {why} {_REMEDY}"
    identifiable = bool(clicks[1:] @ known[1:] >= _MOST * clicks[1:].sum())
    sentences = [f"The curve comes from {_SOURCES[source]}."]
    if not identifiable:
        sentences.insert(0, f"This log separates position from relevance only at {_named(position, known)}.")
    if conflict or source != "randomized":
        sentences.append(_CONFLICT if conflict else _ASSUMPTION)
    if not known.all():
        sentences.append(
            f"Too little ties {_named(position, ~known)} to the top, so the intervals there are wide."
        )
    if position[0] > 1:
        sentences.append(
            f"No organic result is above position {position[0]}, so the curve's scale is a guess."
        )
    return identifiable, " ".join(sentences if identifiable else [*sentences, _REMEDY])


def _named(position: np.ndarray, chosen: np.ndarray) -> str:
    """Such as "positions 1 to 4, 7"."""
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
    runs = [f"{position[a]}" + (f" to {position[b - 1]}" if b - a > 1 else "") for a, b in edges]
    return (
        ("positions " if chosen.sum() > 1 else "position ")
        + ", ".join(runs[:4])
        + " and more" * (len(runs) > 4)
    )
