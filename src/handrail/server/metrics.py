"""What /metrics reports. No label holds anything that a client wrote."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("handrail_requests", "Chat requests ended.", ["status"], registry=registry)
        self.seconds = Histogram(
            "handrail_request_seconds", "Time to answer a chat request.", buckets=_SECONDS, registry=registry
        )
        self.running = Gauge("handrail_requests_running", "Requests being answered.", registry=registry)
        self.waiting = Gauge("handrail_requests_waiting", "Requests in the queue.", registry=registry)
        self.tokens = Counter("handrail_tokens", "Tokens of finished requests.", ["kind"], registry=registry)
        self.findings = Counter(
            "handrail_guard_findings", "Times a rule fired.", ["rule", "action"], registry=registry
        )
