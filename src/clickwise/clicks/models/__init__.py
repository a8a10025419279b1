"""The click models, by name."""

import inspect
from typing import Any

from clickwise.clicks.models.base import ClickModel
from clickwise.clicks.models.boosted import Boosted
from clickwise.clicks.models.browsing import DCTR, GCTR, PBM, RCTR, UBM, Blind, BrowsingModel, Logistic
from clickwise.clicks.models.chains import CCM, DBN, DCM, SDBN, Cascade
from clickwise.clicks.models.mixture import Mixture
from clickwise.data.archive import State
from clickwise.errors import InputError, check_choice

__all__ = [
    "CLICK_MODELS",
    "BrowsingModel",
    "ClickModel",
    "click_model",
    "click_model_from_state",
    "settings_of",
]

_SIMPLEST_FIRST = (
    GCTR,
    RCTR,
    DCTR,
    Blind,
    PBM,
    Logistic,
    Cascade,
    DCM,
    SDBN,
    DBN,
    CCM,
    UBM,
    Mixture,
    Boosted,
)
CLICK_MODELS: dict[str, Any] = {model.name: model for model in _SIMPLEST_FIRST}


def click_model(name: str, **settings: Any) -> ClickModel:
    """A new model, ready for `fit`."""
    known = settings_of(name)
    if unknown := sorted(settings.keys() - known):
        raise InputError(f"{name} has no setting {unknown[0]!r}. It has: {', '.join(known)}.")
    return CLICK_MODELS[name](**settings)


def settings_of(name: str) -> list[str]:
    """The names of a model's settings."""
    model = CLICK_MODELS[check_choice("click model", name, CLICK_MODELS)]
    signatures = [inspect.signature(ancestor).parameters.values() for ancestor in model.__mro__[:-2]]
    return sorted(
        {each.name for signature in signatures for each in signature if each.kind is each.KEYWORD_ONLY}
    )


def click_model_from_state(state: State) -> ClickModel:
    return CLICK_MODELS[state["name"]].from_state(state)
