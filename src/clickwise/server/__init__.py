"""The HTTP service: re-ranking, logging, live state and the search page."""
