"""Learn from a search engine's clicks and return a better ranking.

This file lists the whole public API. Names load on first use, so importing is cheap.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_PUBLIC = {
    "errors": ["ClickwiseError", "InputWarning"],
    "progress": ["show_progress"],
    "data.log": ["ClickLog"],
    "data.read": ["read_log", "read_documents", "read_labels"],
    "pipeline.inspection": ["inspect", "convert"],
    "pipeline.export": ["export"],
    "pipeline.feature_export": ["export_features"],
    "features.featurizer": ["Featurizer"],
    "clicks.pairs": ["preference_pairs"],
    "data.formats.ubi": ["UbiRecords"],
    "data.formats.metarank": ["MetarankEvents"],
    "clicks.models": ["CLICK_MODELS", "click_model", "ClickModel", "BrowsingModel"],
    "clicks.judgments": ["judge"],
    "simulation.site": ["simulate"],
    "simulation.news": ["simulate_news"],
    "clicks.experiments": ["Experiment", "flip_adjacent", "shuffle_top"],
    "evaluation.interleaving": ["team_draft"],
    "pipeline.bias": ["bias", "plan"],
    "pipeline.flips": ["flips"],
    "pipeline.evaluation": ["evaluate"],
    "personal.profile": ["Profile"],
    "text.index": ["build_index"],
    "engines.connect": ["open_engine"],
    "engines.base": ["Filters"],
    "personal.published": ["Published"],
    "ranking.personal": ["PersonalRanker"],
    "pipeline.personal_search": ["search"],
    "pipeline.personal_study": ["study_personal"],
    "pipeline.ranker_training": ["train_ranker"],
    "pipeline.reranker": ["Reranker"],
    "pipeline.reranker_files": ["rerank"],
    "pipeline.learning": ["learn"],
    "pipeline.learning_demo": ["demo"],
    "pipeline.fitting": ["fit", "predict", "compare"],
    "pipeline.updating": ["update"],
    "data.opening": ["open_log"],
    "distributed.spark": ["Spark"],
    "pipeline.model": ["Model", "load_model"],
    "server.run": ["serve", "serving"],
    "server.erasure": ["erase_users"],
    "data.store_upkeep": ["describe_store", "expire_events"],
}
_MODULE_OF = {name: module for module, names in _PUBLIC.items() for name in names}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'clickwise' has no attribute {name!r}")
    return getattr(importlib.import_module(f"clickwise.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
