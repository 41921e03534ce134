"""Simulates federated rounds in PyTorch, for `npm run test:federated`.

Usage: prepare_federated.py FOLDER federated, as prepare.py.
"""

import copy
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from common import Tensors, export, randomise, save_fixture, save_model
from prepare import prepare_named, read_idx
from torch import nn

AXES = {"input": {0: "batch"}, "logits": {0: "batch"}}


def weights_of(model: nn.Module) -> Tensors:
    return {name: value.clone() for name, value in model.state_dict().items() if value.is_floating_point()}


def train_locally(shared: Any, data: Tensors, rate: float, batch: int, epochs: int = 1, mu: float = 0) -> Tensors:
    model = copy.deepcopy(shared).train()
    optimizer = torch.optim.SGD(model.parameters(), lr=rate)
    for _ in range(epochs):
        for inputs, labels in zip(data["input"].split(batch), data["labels"].split(batch), strict=True):
            pairs = zip(model.parameters(), shared.parameters(), strict=True)
            distance = sum((own - start.detach()).square().sum() for own, start in pairs)
            optimizer.zero_grad()
            (F.cross_entropy(model(inputs), labels) + mu / 2 * distance).backward()
            optimizer.step()
    return weights_of(model)


def run_round(shared: Any, nodes: list[Tensors], **settings: Any) -> list[Tensors]:
    """Gives each node's weights, and leaves their weighted mean in `shared`."""
    replies = [train_locally(shared, data, **settings) for data in nodes]
    sizes = [len(data["labels"]) for data in nodes]
    mean = {k: sum(n * reply[k] for n, reply in zip(sizes, replies, strict=True)) / sum(sizes) for k in replies[0]}
    shared.load_state_dict(mean, strict=False)
    return replies


def proximal(folder: Path) -> tuple[dict[str, Any], dict[str, Tensors]]:
    """Two rounds of FedProx on a network with BatchNorm."""
    model = randomise(nn.Sequential(nn.Linear(6, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 3)))
    save_model("proximal", export(model.train(), {"input": torch.randn(4, 6)}, AXES, optimise=False), folder)
    nodes = [{"input": torch.randn(rows, 6) + rows / 16, "labels": torch.randint(3, (rows,))} for rows in (16, 24)]
    settings = {"rate": 0.1, "batch": 8, "epochs": 3, "mu": 0.7}
    groups = {"proximalStart": weights_of(model)} | {f"proximalData{i}": data for i, data in enumerate(nodes)}
    for number in range(2):
        replies = run_round(model, nodes, **settings)
        groups |= {f"proximalRound{number}Node{i}": reply for i, reply in enumerate(replies)}
    return settings, groups | {"proximalEnd": weights_of(model)}


def fashion(folder: Path) -> tuple[dict[str, Any], dict[str, Tensors]]:
    """FedAvg on Fashion-MNIST (Zalando SE, MIT licence), over five nodes with two classes each."""

    def read(split: str, count: int) -> Tensors:
        pixels = read_idx(f"{split}-images-idx3-ubyte.gz", 16).view(-1, 784)[:count] / 255
        return {"input": pixels, "labels": read_idx(f"{split}-labels-idx1-ubyte.gz", 8)[:count].long()}

    train, test = read("train", 6000), read("t10k", 10_000)
    nodes = [{name: value[train["labels"] // 2 == pair] for name, value in train.items()} for pair in range(5)]
    model = nn.Sequential(nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 10))
    save_model("fashion", export(model, {"input": torch.randn(4, 784)}, AXES, optimise=False), folder)
    groups = {"fashionStart": weights_of(model), "fashionTest": test}
    groups |= {f"fashionData{i}": data for i, data in enumerate(nodes)}
    settings, rounds = {"rate": 0.05, "batch": 32}, 20
    for _ in range(rounds):
        run_round(model, nodes, **settings)
    accuracy = (model(test["input"]).argmax(1) == test["labels"]).float().mean().item()
    return settings | {"rounds": rounds, "accuracy": accuracy}, groups


def federated(folder: Path) -> None:
    (proximal_info, proximal_groups), (fashion_info, fashion_groups) = proximal(folder), fashion(folder)
    info = {"proximal": proximal_info, "fashion": fashion_info}
    save_fixture("reference", info, proximal_groups | fashion_groups, folder)


if __name__ == "__main__":
    prepare_named(federated)
