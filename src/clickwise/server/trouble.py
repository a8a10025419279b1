"""What went wrong lately, for /health and the log."""

import logging
import time

REMEMBERED_SECONDS = 60


class Trouble:
    def __init__(self) -> None:
        self._latest: dict[str, tuple[float, str]] = {}
        self._logged: dict[str, float] = {}

    def report(self, part: str, message: str) -> None:
        self._latest[part] = time.monotonic(), message
        self.log(part, message)

    def log(self, part: str, message: str) -> None:
        """At most once a minute for each part, since a fault can strike every request."""
        if time.monotonic() >= self._logged.get(part, 0):
            self._logged[part] = time.monotonic() + REMEMBERED_SECONDS
            logging.getLogger("clickwise").warning("%s", message)

    def clear(self, part: str) -> None:
        self._latest.pop(part, None)

    def current(self) -> dict[str, str]:
        since = time.monotonic() - REMEMBERED_SECONDS
        return {part: message for part, (at, message) in self._latest.items() if at > since}
