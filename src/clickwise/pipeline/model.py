"""The model file: a click model, its judgments and a ranker, as plain data."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

from clickwise import __version__
from clickwise.clicks.bias.curve import BiasCurve
from clickwise.clicks.evidence import Evidence
from clickwise.clicks.judgments import Judgments, judge_evidence
from clickwise.clicks.models import CLICK_MODELS, ClickModel, click_model_from_state
from clickwise.data.archive import State, read_archive, write_archive
from clickwise.data.options import ReadOptions
from clickwise.errors import ClickwiseError, InputError, ModelFileError
from clickwise.pipeline.model_pages import TrainedOn
from clickwise.pipeline.model_size import bounded

FORMAT_VERSION = 1
MODEL_FILE = "model.clickwise"


class Model:
    """What `fit` or `learn` found. `ranker` is None on a model from `fit`."""

    def __init__(
        self,
        click_model: ClickModel,
        judgments: Judgments | Evidence | None = None,
        ranker: Any = None,
        trained_on: TrainedOn | None = None,
        *,
        context: Sequence[str] = (),
        layout: str | None = None,
        seed: int = 0,
    ) -> None:
        self.click_model, self.ranker, self.trained_on = click_model, ranker, trained_on or TrainedOn()
        self.context, self.layout, self.seed = tuple(context), layout, seed
        self._judged = judgments

    @cached_property
    def judgments(self) -> Judgments:
        """`fit` stores only the evidence, which is judged here on first use."""
        if self._judged is None:
            raise InputError(
                "This model holds no judgments. Use one from `clickwise learn` or `clickwise fit`."
            )
        return (
            judge_evidence(self._judged, seed=self.seed)
            if isinstance(self._judged, Evidence)
            else self._judged
        )

    @property
    def evidence(self) -> Evidence | None:
        """What a model from `fit` has seen, summed. An update adds to it."""
        return self._judged if isinstance(self._judged, Evidence) else None

    def reading(self, **reading: Unpack[ReadOptions]) -> ReadOptions:
        """The reading options, with the context and layout columns that the model learned with."""
        context, layout = tuple(reading.get("context") or self.context), reading.get("layout") or self.layout
        if (context, layout) != (self.context, self.layout):
            raise InputError(
                f"The model learned with context {list(self.context)} and layout {self.layout!r}. "
                "Leave out --context and --layout, and map columns of other names with --column."
            )
        return {**reading, "context": context, "layout": layout}

    def without_user(self, user: str) -> Model:
        """The model without what it knows of one user. Only the ranker knows users."""
        model = copy(self)
        model.ranker = self.ranker and self.ranker.without_user(user)
        return model

    def save(self, path: str | Path) -> None:
        """Write the model atomically, with at most `MAX_PAIRS` queries and documents: the most shown."""
        own = type(self.click_model)
        if own not in CLICK_MODELS.values():
            raise InputError(f"{own.__name__} is not a built-in click model, and a model file holds no code.")
        judged, click_model = self._judged, self.click_model.to_state()
        if judged is not None:
            judged, click_model = bounded(judged, click_model)
        state = {
            "written_by": __version__,
            "click_model": click_model,
            "judgments": _judgments_state(judged) if isinstance(judged, Judgments) else None,
            "evidence": judged.to_state() if isinstance(judged, Evidence) else None,
            "ranker": self.ranker and self.ranker.to_state(),
            "trained_on": self.trained_on.to_state(),
            "settings": {"context": self.context, "layout": self.layout, "seed": self.seed},
        }
        write_archive(path, state, FORMAT_VERSION)

    def __repr__(self) -> str:
        ranker = f", ranker {self.ranker.name}" if self.ranker else ""
        return f"Model(click model {self.click_model.name}{ranker}, from {self.trained_on.pages:,} pages)"


def load_model(source: str | Path | Model) -> Model:
    """Open a model file, or the one in a folder that `learn` wrote."""
    if isinstance(source, Model):
        return source
    path = Path(source) / MODEL_FILE if Path(source).is_dir() else Path(source)
    if not path.exists():
        raise ModelFileError(f"There is no model at {path}. `clickwise learn` and `clickwise fit` write one.")
    state, _ = read_archive(path, FORMAT_VERSION)
    try:
        return _from_state(state)
    except (ClickwiseError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelFileError(f"{path} holds no usable model ({error!r}). Learn it again.") from error


def _judgments_state(judgments: Judgments) -> State:
    # Pairs, not a mapping: a layout's name is the user's text, and could pass for one of the archive's keys.
    return vars(judgments) | {"curve": [(name, curve.to_state()) for name, curve in judgments.curve.items()]}


def _from_state(state: State) -> Model:
    judged: Judgments | Evidence | None = state["evidence"] and Evidence.from_state(state["evidence"])
    if stored := state["judgments"]:
        curves = {name: BiasCurve.from_state(curve) for name, curve in stored["curve"]}
        judged = Judgments(**stored | {"curve": curves})
    ranker = None
    if state["ranker"] is not None:
        from clickwise.pipeline.ranker_model import TrainedRanker

        ranker = TrainedRanker.from_state(state["ranker"])
    click_model, trained_on = (
        click_model_from_state(state["click_model"]),
        TrainedOn.from_state(state["trained_on"]),
    )
    return Model(click_model, judged, ranker, trained_on, **state["settings"])
