"""Every ranker by name: fitting one, and opening a stored one."""

from __future__ import annotations

from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np

from clickwise.data.archive import State
from clickwise.errors import check_choice
from clickwise.ranking.aspect_model import AspectModel
from clickwise.ranking.cold_start import ColdStart
from clickwise.ranking.lists import Feedback, Lists, Parts, Ranker
from clickwise.ranking.names import RANKER_NAMES, RELEVANCE, TEMPORAL_NAMES
from clickwise.ranking.temporal import Temporal, fit_temporal

_KINDS = ("engine", "linear", "temporal", "judged", "trees", "ensemble", "cold_start")


class EngineOrder:
    """Minus the log of the engine's rank."""

    aspects = (RELEVANCE,)
    reads = frozenset[str]()

    def parts(self, lists: Lists) -> Parts:
        return {RELEVANCE: 0.0 - np.log(lists.engine_rank, dtype=np.float64)}

    def to_state(self) -> State:
        return {"kind": "engine"}


def fit_ranker(name: str, lists: Lists, feedback: Feedback, seed: int = 0, **settings: Any) -> Ranker:
    """Fit any ranker but `auto`. `settings` go to its own function, such as `fit_jrfl`."""
    from clickwise.ranking import boosting, ensemble, judged, linear

    if check_choice("ranker", name, RANKER_NAMES[1:]) == "engine" or not len(lists):
        return EngineOrder()
    if name in TEMPORAL_NAMES:
        return fit_temporal(name, lists, feedback, **settings)
    fits: dict[str, Callable[..., Ranker]] = {
        "judgments": judged.fit_judged,
        "jrfl": linear.fit_jrfl,
        "aspects": linear.fit_aspects,
        "ranksvm": linear.fit_ranksvm,
        "gbrank": boosting.fit_gbrank,
        "lambdamart": boosting.fit_lambdamart,
        "ensemble": ensemble.fit_ensemble,
    }
    known = [each for each in list(signature(fits[name]).parameters)[2:] if each != "seed"]
    for setting in settings:
        check_choice(f"setting of {name}", setting, known)
    if "seed" in signature(fits[name]).parameters:
        settings["seed"] = seed
    return fits[name](lists, feedback, **settings)


def ranker_from_state(state: State) -> Ranker:
    match check_choice("kind of ranker", state["kind"], _KINDS):
        case "cold_start":
            return ColdStart(ranker_from_state(state["known"]), ranker_from_state(state["new"]))
        case "engine":
            return EngineOrder()
        case "linear":
            return AspectModel.from_state(state)
        case "temporal":
            return Temporal.from_state(state)
        case "ensemble":
            from clickwise.ranking.ensemble import Ensemble

            return Ensemble(ranker_from_state(state["linear"]), ranker_from_state(state["trees"]))
        case "judged":
            from clickwise.ranking.judged import Judged

            return Judged.from_state(state)
    from clickwise.ranking.trees import Forest

    return Forest.from_state(state)
