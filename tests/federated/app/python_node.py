"""What a stock SuperNode runs. Its node config names a file with its data."""

import json
from pathlib import Path
from typing import Any

from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from linear import errors, step

app = ClientApp()


def unpack(message: Message, context: Context) -> tuple[Any, Any, Any]:
    data = json.loads(Path(context.node_config["data"]).read_text())
    weights = {name: array.numpy() for name, array in message.content["arrays"].items()}
    metrics = {"num-examples": len(data["x"]), "loss": float((errors(weights, data) ** 2).sum())}
    return weights, data, MetricRecord(metrics)


@app.train()
def train(message: Message, context: Context) -> Message:
    weights, data, metrics = unpack(message, context)
    arrays = ArrayRecord({name: Array(value.astype("float32")) for name, value in step(weights, data).items()})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)


@app.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    return Message(RecordDict({"metrics": unpack(message, context)[2]}), reply_to=message)
