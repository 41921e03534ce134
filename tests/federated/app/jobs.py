"""A server app that does what N.job in a folder asks, and writes N.result. So one run serves many tests.

../support/server.ts describes both files.
"""

import itertools
import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Message, RecordDict
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp import strategy as strategies

app = ServerApp()


def to_record(arrays: list[tuple[str, dict[str, Any]]]) -> ArrayRecord:
    def to_array(dims: list[int], data: list[Any], dtype: str = "float32", order: Any = "C") -> Array:
        return Array(np.asarray(np.resize(np.array(data, dtype), dims), order=order))

    return ArrayRecord({name: to_array(**value) for name, value in arrays})


def from_record(record: ArrayRecord) -> dict[str, Any]:
    values = {name: array.numpy() for name, array in record.items()}
    return {name: {"dims": v.shape, "data": v.ravel().tolist(), "dtype": str(v.dtype)} for name, v in values.items()}


def describe(reply: Message, with_arrays: bool) -> dict[str, Any]:
    if reply.has_error():
        return {"error": reply.error.reason}
    arrays = reply.content.get("arrays", {})
    described = {"metrics": dict(reply.content.get("metrics", {})), "names": list(arrays)}
    return described | {"arrays": from_record(arrays)} if with_arrays else described


class Watched:
    """A grid that notes each exchange."""

    def __init__(self, grid: Grid, with_arrays: bool) -> None:
        self.grid, self.with_arrays = grid, with_arrays
        self.get_node_ids = grid.get_node_ids
        self.exchanges: list[dict[str, Any]] = []

    def send_and_receive(self, messages: Iterable[Message], timeout: float | None = None) -> list[Message]:
        messages, start = list(messages), time.monotonic()
        replies = list(self.grid.send_and_receive(messages, timeout=timeout)) if messages else []
        if messages:
            seconds = time.monotonic() - start
            self.exchanges.append({"seconds": seconds, "replies": [describe(r, self.with_arrays) for r in replies]})
        return replies


def run_strategy(job: dict[str, Any], grid: Watched) -> dict[str, Any]:
    least = dict.fromkeys(["min_train_nodes", "min_evaluate_nodes", "min_available_nodes"], 1)
    options = least | {"fraction_evaluate": float(job.get("evaluate", False))} | job.get("options", {})
    strategy = getattr(strategies, job["strategy"])(**options)
    if "wrapper" in job:
        strategy = getattr(strategies, job["wrapper"])(strategy, **job["wrapperOptions"])
    rounds = []

    def note(_: int, arrays: ArrayRecord) -> None:
        rounds.append(from_record(arrays) if grid.with_arrays else None)

    config = ConfigRecord(job.get("config", {}))
    result = strategy.start(grid, to_record(job["arrays"]), job["rounds"], train_config=config, evaluate_fn=note)
    losses = [metrics["loss"] for metrics in result.evaluate_metrics_clientapp.values()]
    return {"rounds": rounds[1:], "final": from_record(result.arrays), "losses": losses}


def send(job: dict[str, Any], grid: Watched) -> dict[str, Any]:
    def content(arrays: Any = None, config: Any = None, configName: str = "config", **_: Any) -> RecordDict:
        return RecordDict({configName: ConfigRecord(config or {})} | ({"arrays": to_record(arrays)} if arrays else {}))

    nodes = grid.get_node_ids()
    for batch in job["messages"]:
        grid.send_and_receive(Message(content(**batch), node, batch["type"]) for node in nodes)
    return {}


@app.main()
def main(grid: Grid, context: Context) -> None:
    folder = Path(context.run_config["folder"])
    for number in itertools.count():
        while not (folder / f"{number}.job").exists():
            time.sleep(0.1)
        job = json.loads((folder / f"{number}.job").read_text())
        while len(list(grid.get_node_ids())) != job["nodes"]:
            time.sleep(0.5)
        watched = Watched(grid, job.get("withArrays", True))
        result = (run_strategy if "strategy" in job else send)(job, watched)
        (folder / "partial").write_text(json.dumps(result | {"exchanges": watched.exchanges}))
        (folder / "partial").rename(folder / f"{number}.result")
