"""The tests' linear model in NumPy: a node's step, and whole rounds to compare the server's with.

Usage: linear.py JSON, the arguments of `simulate`. It prints each round's weights.
"""

import json
import sys
from typing import Any

import numpy as np

Weights = dict[str, Any]
RATE = 1 / 64


def errors(weights: Weights, data: dict[str, Any]) -> Any:
    return np.array(data["x"]) @ weights["w"] + weights["b"] - np.array(data["y"])


def step(weights: Weights, data: dict[str, Any]) -> Weights:
    """One step of SGD on the sum of squared errors."""
    gradient = 2 * errors(weights, data)
    return {"w": weights["w"] - RATE * np.array(data["x"]).T @ gradient, "b": weights["b"] - RATE * gradient.sum(0)}


def mean_update(weights: Weights, nodes: list[dict[str, Any]], clip: float) -> Weights:
    updates = [{name: value - weights[name] for name, value in step(weights, data).items()} for data in nodes]
    norms = [np.sqrt(sum((value**2).sum() for value in update.values())) for update in updates]
    clipped = [{name: min(1, clip / norm) * u[name] for name in u} for u, norm in zip(updates, norms, strict=True)]
    sizes = [len(data["x"]) for data in nodes]
    return {name: np.average([update[name] for update in clipped], axis=0, weights=sizes) for name in weights}


def simulate(
    start: Weights, nodes: list[dict[str, Any]], rounds: int, clip: float = np.inf, adam: dict[str, float] | None = None
) -> list[dict[str, Any]]:
    weights = {name: np.array(value["data"], float).reshape(value["dims"]) for name, value in start.items()}
    first, second = dict.fromkeys(weights, 0.0), dict.fromkeys(weights, 0.0)
    results = []
    for number in range(1, rounds + 1):
        for name, update in mean_update(weights, nodes, clip).items():
            if adam:
                first[name] += (1 - adam["beta_1"]) * (update - first[name])
                second[name] += (1 - adam["beta_2"]) * (update**2 - second[name])
                # Flower's bias correction counts from 2.
                correction = np.sqrt(1 - adam["beta_2"] ** (number + 1)) / (1 - adam["beta_1"] ** (number + 1))
                update = adam["eta"] * correction * first[name] / (np.sqrt(second[name]) + adam["tau"])
            weights[name] = weights[name] + update
        losses = [(errors(weights, data) ** 2).sum() for data in nodes]
        arrays = {name: {"dims": value.shape, "data": value.ravel().tolist()} for name, value in weights.items()}
        results.append({"arrays": arrays, "loss": np.average(losses, weights=[len(data["x"]) for data in nodes])})
    return results


if __name__ == "__main__":
    print(json.dumps(simulate(**json.loads(sys.argv[1]))))
