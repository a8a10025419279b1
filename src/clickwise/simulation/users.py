"""Simulated users. They act out each story step by step and share no code with the click models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clickwise.errors import check_choice

Grid = NDArray[np.float64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Habits:
    """The constants of the simulated users. Each behaviour reads only its own."""

    blind_share: float = 0.3
    """`blind`: the share of decisions that ignore the result."""
    blind_click: float = 0.6
    """`blind`: the chance of such a click at position 1. It falls with the examination curve."""
    after_click: float = 0.6
    """`dcm`: the chance of reading on after a click at position 1."""
    after_click_decay: float = 0.9
    """`dcm`: what each further position multiplies that chance by."""
    persistence: float = 0.85
    """`dbn`, `ccm`: the chance of reading on when not satisfied (`dbn`) or after a skip (`ccm`)."""
    after_poor_click: float = 0.7
    """`ccm`: the chance of reading on after clicking a result of attractiveness 0."""
    after_good_click: float = 0.3
    """`ccm`: the same at attractiveness 1."""
    fatigue: float = 0.95
    """`ubm`: after a click at position j the curve starts again, scaled by this to the power j."""
    kinds: tuple[float, float, float] = (0.4, 0.45, 0.15)
    """`mixture`: the shares of navigational, browsing and abandoning searches."""


class Pages(NamedTuple):
    """What users are shown. Each array has a row per page and a column per position."""

    attractiveness: Grid
    satisfaction: Grid
    curve: Grid


class Visits(NamedTuple):
    """What they did, in the same shape."""

    click: Flags
    examined: Flags
    satisfied: Flags


def browse(behaviour: str, pages: Pages, rng: np.random.Generator, habits: Habits | None = None) -> Visits:
    """Let users of one of `BEHAVIOURS` visit the pages."""
    act = BEHAVIOURS[check_choice("behaviour", behaviour, BEHAVIOURS)]
    pleasing = _happens(pages.satisfaction, rng)
    click, examined = act(pages, pleasing, habits or Habits(), rng)
    return Visits(click, examined, click & pleasing)


Acts = tuple[Flags, Flags]


def _happens(chance: np.ndarray, rng: np.random.Generator) -> Flags:
    return rng.random(chance.shape) < chance


def _unbiased(pages: Pages, _: Flags, __: Habits, rng: np.random.Generator) -> Acts:
    return _happens(pages.attractiveness, rng), np.ones(pages.curve.shape, bool)


def _blind(pages: Pages, _: Flags, habits: Habits, rng: np.random.Generator) -> Acts:
    blind = rng.random(pages.curve.shape) < habits.blind_share
    return _happens(np.where(blind, habits.blind_click * pages.curve, pages.attractiveness), rng), ~blind


def _pbm(pages: Pages, _: Flags, __: Habits, rng: np.random.Generator) -> Acts:
    examined = _happens(pages.curve, rng)
    return examined & _happens(pages.attractiveness, rng), examined


def _logistic(pages: Pages, _: Flags, __: Habits, rng: np.random.Generator) -> Acts:
    """The curve multiplies the odds of a click."""
    for_click = pages.attractiveness * pages.curve
    return _happens(for_click / (for_click + 1 - pages.attractiveness), rng), np.ones(for_click.shape, bool)


def _read_down(
    pages: Pages, after_skip: float, after_click: np.ndarray | float, rng: np.random.Generator
) -> Acts:
    attracted = _happens(pages.attractiveness, rng)
    goes_on = _happens(np.where(attracted, after_click, after_skip), rng)
    examined = np.ones_like(attracted)
    examined[:, 1:] = np.logical_and.accumulate(goes_on[:, :-1], axis=1)
    return attracted & examined, examined


def _cascade(pages: Pages, _: Flags, __: Habits, rng: np.random.Generator) -> Acts:
    return _read_down(pages, 1.0, 0.0, rng)


def _dcm(pages: Pages, _: Flags, habits: Habits, rng: np.random.Generator) -> Acts:
    after_click = habits.after_click * habits.after_click_decay ** np.arange(pages.curve.shape[1])
    return _read_down(pages, 1.0, after_click, rng)


def _sdbn(pages: Pages, pleasing: Flags, _: Habits, rng: np.random.Generator) -> Acts:
    return _read_down(pages, 1.0, 1.0 - pleasing, rng)


def _dbn(pages: Pages, pleasing: Flags, habits: Habits, rng: np.random.Generator) -> Acts:
    return _read_down(pages, habits.persistence, habits.persistence * ~pleasing, rng)


def _ccm(pages: Pages, _: Flags, habits: Habits, rng: np.random.Generator) -> Acts:
    good = pages.attractiveness
    after_click = habits.after_poor_click * (1 - good) + habits.after_good_click * good
    return _read_down(pages, habits.persistence, after_click, rng)


def _ubm(pages: Pages, _: Flags, habits: Habits, rng: np.random.Generator) -> Acts:
    click = _happens(pages.attractiveness, rng)
    examined = np.empty_like(click)
    page = np.arange(len(click))
    last_click = np.zeros(len(click), np.int64)
    for slot in range(click.shape[1]):
        examined[:, slot] = _happens(pages.curve[page, slot - last_click] * habits.fatigue**last_click, rng)
        click[:, slot] &= examined[:, slot]
        last_click[click[:, slot]] = slot + 1
    return click, examined


def _mixture(pages: Pages, pleasing: Flags, habits: Habits, rng: np.random.Generator) -> Acts:
    """Navigators stop at their first click, browsers scan by position, and abandoners barely look."""
    shares = np.array(habits.kinds) / sum(habits.kinds)
    kind = rng.choice(len(shares), len(pleasing), p=shares)[:, None]
    acts = [
        _read_down(pages, 0.9, 0.0, rng),
        _pbm(pages._replace(curve=np.sqrt(pages.curve)), pleasing, habits, rng),
        _read_down(pages, 0.2, 0.1, rng),
    ]
    return np.choose(kind, [click for click, _ in acts]), np.choose(kind, [seen for _, seen in acts])


BEHAVIOURS: dict[str, Callable[[Pages, Flags, Habits, np.random.Generator], Acts]] = {
    "unbiased": _unbiased,
    "blind": _blind,
    "pbm": _pbm,
    "logistic": _logistic,
    "cascade": _cascade,
    "dcm": _dcm,
    "sdbn": _sdbn,
    "dbn": _dbn,
    "ccm": _ccm,
    "ubm": _ubm,
    "mixture": _mixture,
}
