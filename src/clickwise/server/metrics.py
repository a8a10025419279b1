"""The numbers that Prometheus scrapes."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(f"clickwise_{name}", about, labels, registry=registry)

        def gauge(name: str, about: str) -> Gauge:
            return Gauge(f"clickwise_{name}", about, registry=registry)

        self.requests = counter("requests", "Requests answered.", "route", "status")
        self.seconds = Histogram(
            "clickwise_request_seconds", "Time to answer.", ["route"], buckets=_SECONDS, registry=registry
        )
        self.pages = counter("pages", "Pages served.", "experiment")
        self.clicks = counter("clicks", "Clicks stored, without repeats.")
        self.fallbacks = counter("fallbacks", "Pages left in the engine's order because ranking failed.")
        self.live_failures = counter("live_update_failures", "Events that the live features refused.")
        self.engine_failures = counter("engine_failures", "Searches that failed or were partial.", "kind")
        self.model_changes = counter("model_changes", "New model files and roll-backs.", "outcome")
        self.model = Info("clickwise_model", "The model in use.", registry=registry)
        self.store_up = gauge("store_up", "Whether the last write to the store succeeded.")
        self.waiting_pages = gauge("store_waiting_pages", "Pages that are not on disk yet.")
        self.dropped_pages = gauge("store_dropped_pages", "Pages lost while the store could not be written.")
