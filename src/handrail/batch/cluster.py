"""Batches on Ray Data. Ray does the scheduling, and runs a lost worker's batches again."""

import logging
import math
import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from handrail.batch.rows import Batch, Finished, Task
from handrail.errors import HandrailError, ModelError, RequestError

DEFAULT_CPU_WORKERS = 2


class _Worker:
    """Batches travel pickled, since Arrow would give the rows of an input one common type."""

    def __init__(self, task: Task) -> None:
        self._task = task

    def __call__(self, item: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"outcome": pickle.dumps(self._task.run(pickle.loads(item["batch"])))}
        except ModelError as error:  # Ray would bury its message in a traceback
            return {"outcome": pickle.dumps(error)}


def run_on_ray(
    task: Task, batches: Sequence[Batch], workers: int | None, wants_gpu: bool
) -> Iterator[Finished]:
    """Yields the batches as they finish. By default there is a worker for each GPU, or else two."""
    with _connected() as ray:
        gpus = int(ray.cluster_resources().get("GPU", 0)) if wants_gpu else 0
        if gpus and (workers or 0) > gpus:
            raise RequestError(f"each worker takes a GPU, and the cluster has {gpus}")
        count = min(workers or gpus or DEFAULT_CPU_WORKERS, len(batches))
        items = [{"batch": pickle.dumps(batch)} for batch in batches]
        outcomes = ray.data.from_items(items, override_num_blocks=len(items)).map(
            _Worker,
            fn_constructor_args=[task],
            compute=ray.data.ActorPoolStrategy(size=count),
            num_cpus=1 if gpus else _cpus_each(ray.nodes(), count),
            num_gpus=1 if gpus else 0,
        )
        for block in outcomes.iter_batches(batch_size=None, prefetch_batches=0):
            for outcome in map(pickle.loads, block["outcome"]):
                if isinstance(outcome, HandrailError):
                    raise outcome
                yield outcome


def _cpus_each(nodes: list[dict[str, Any]], workers: int) -> float:
    """The largest share with which all the workers fit. Ray sets each one's thread count from it."""
    sizes = [node["Resources"]["CPU"] for node in nodes if node["Alive"] and node["Resources"].get("CPU")]
    share: float = min(sizes, default=1) / math.ceil(workers / max(len(sizes), 1))
    return math.floor(share) or math.floor(100 * share) / 100


@contextmanager
def _connected() -> Iterator[Any]:
    """Joins the cluster at RAY_ADDRESS, or starts one that listens on loopback and reports to no one."""
    address = os.environ.get("RAY_ADDRESS") or "local"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")  # or its core prints advice as errors
    if address == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # despite its name, it works on Linux too
    try:
        import ray.data
    except ImportError as error:
        raise RequestError(f"{error.name} is missing: install Handrail with its `ray` extra") from error
    # With the dashboard off, its process would still run, only to ask cloud metadata services where it is.
    with patch("ray._private.node.Node.start_api_server"):
        ray.init(address, include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    try:
        yield ray
    finally:
        ray.shutdown()
