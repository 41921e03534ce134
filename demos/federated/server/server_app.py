"""Averages whatever model the first node brings. It needs no machine-learning library."""

from collections.abc import Iterable
from logging import WARNING
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common import log
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.serverapp.strategy.strategy_utils import sample_nodes

ROUNDS, TIMEOUT_SECONDS, MOST_EXAMPLES = 10_000, 120, 6000

app = ServerApp()
# Flower wants a client app, which a browser never fetches.
unused = ClientApp()


def is_sound(reply: Message, shapes: dict[str, Any] | None) -> bool:
    """Whether a reply has just what was asked for: metrics and, unless `shapes` is None, such arrays."""
    try:
        records = {"metrics"} if shapes is None else {"metrics", "arrays"}
        metrics = reply.content.metric_records["metrics"]
        arrays = {} if shapes is None else {k: v.numpy() for k, v in reply.content.array_records["arrays"].items()}
        return (
            set(reply.content) == records
            and set(metrics) == {"num-examples", "loss"}
            and 0 < metrics["num-examples"] <= MOST_EXAMPLES
            and bool(np.isfinite(float(metrics["loss"])))
            and {name: value.shape for name, value in arrays.items()} == (shapes or {})
            and all(value.dtype == np.float32 and np.isfinite(value).all() for value in arrays.values())
        )
    except (KeyError, TypeError, ValueError, EOFError):
        return False


def without_odd(replies: Iterable[Message], shapes: dict[str, Any] | None) -> list[Message]:
    kept = []
    for reply in replies:
        if reply.has_error() or is_sound(reply, shapes):
            kept.append(reply)
        else:
            node = reply.metadata.src_node_id
            log(WARNING, "Left out node %s: other arrays or metrics, or over %s examples", node, MOST_EXAMPLES)
    return kept


class WaryFedAvg(FedAvg):
    """Leaves out odd replies, one of which would end the run or spoil the mean."""

    def configure_train(self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid) -> Any:
        self.shapes = {name: tuple(array.shape) for name, array in arrays.items()}
        return super().configure_train(server_round, arrays, config, grid)

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Any:
        return super().aggregate_train(server_round, without_odd(replies, self.shapes))

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> Any:
        return super().aggregate_evaluate(server_round, without_odd(replies, None))


def first_weights(grid: Grid) -> ArrayRecord:
    while True:
        [node], _ = sample_nodes(grid, 1, 1)
        for reply in grid.send_and_receive([Message(RecordDict(), node, "query")], timeout=TIMEOUT_SECONDS):
            if reply.has_content():
                return reply.content["arrays"]


@app.main()
def main(grid: Grid, context: Context) -> None:
    strategy = WaryFedAvg(min_train_nodes=1, min_evaluate_nodes=1, min_available_nodes=1)
    strategy.start(grid, first_weights(grid), num_rounds=ROUNDS, timeout=TIMEOUT_SECONDS)
