"""An observer that exports Prometheus metrics. It needs the `prometheus` extra."""

from .observing import SearchEvent

try:
    from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram
except ImportError:
    raise ImportError(
        "PrometheusObserver needs the prometheus extra: pip install prometheus-client"
    ) from None

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class PrometheusObserver:
    """Records each search in Prometheus metrics. Pass it to a retriever as `observer=`.

    The metrics are `searches_total`, `empty_results_total`, `stage_seconds` and `index_passages`,
    each labelled with the index's version. A registry takes a name only once, so make one observer
    for each registry and prefix, and share it among retrievers.

    Args:
        registry: where the metrics are registered. By default, prometheus-client's global one.
        prefix: the start of every metric's name, as in `bm25_hybrid_searches_total`.
    """

    def __init__(self, registry: CollectorRegistry = REGISTRY, prefix: str = "bm25_hybrid") -> None:
        self._searches = Counter(
            f"{prefix}_searches", "Searches by outcome.", ["status", "version"], registry=registry
        )
        self._empty = Counter(
            f"{prefix}_empty_results",
            "Searches that returned nothing.",
            ["version"],
            registry=registry,
        )
        self._seconds = Histogram(
            f"{prefix}_stage_seconds",
            "Time in each stage.",
            ["stage", "version"],
            registry=registry,
            buckets=_BUCKETS,
        )
        self._size = Gauge(
            f"{prefix}_index_passages",
            "Passages in the index.",
            ["version"],
            registry=registry,
            multiprocess_mode="livemostrecent",
        )

    def __call__(self, event: SearchEvent) -> None:
        """Record one search."""
        version = event.version or "live"
        self._searches.labels(event.outcome, version).inc()
        for stage, seconds in event.seconds.items():
            self._seconds.labels(stage, version).observe(seconds)
        if event.status is not None:
            self._empty.labels(version).inc(not event.hits)
            self._size.labels(version).set(event.index_size)
