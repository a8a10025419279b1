"""The service's time."""

import time
from datetime import datetime

from clickwise.data.store_read import is_store
from clickwise.data.store_upkeep import describe_store
from clickwise.pipeline.model import load_model
from clickwise.server.settings import Settings


class Clock:
    """Unix seconds. A simulated site's clock goes on from its last event, so that its news stays new."""

    def __init__(self, settings: Settings) -> None:
        self._shift = 0.0
        end = load_model(settings.model).trained_on.end if settings.simulated and settings.model else None
        if end:
            last = describe_store(settings.store)["last"] if is_store(settings.store) else None
            self._shift = (
                max(end, datetime.fromisoformat(last) if last else end).timestamp() + 1 - time.time()
            )

    def __call__(self) -> float:
        return time.time() + self._shift
