"""Writes the first demo's untrained model, and its part of Fashion-MNIST (Zalando SE, MIT licence).

Usage: prepare_fashion.py FOLDER, the folder of the data set's four .gz files.
"""

import gzip
import sys
from pathlib import Path

import torch
from torch import nn

DEMO = Path(__file__).parent.parent / "fashion"
PIXELS = 28 * 28


def write_examples(source: Path, split: str, count: int, name: str) -> None:
    """Gzips `count` labels, followed by as many images."""
    labels = gzip.decompress((source / f"{split}-labels-idx1-ubyte.gz").read_bytes())[8:]
    images = gzip.decompress((source / f"{split}-images-idx3-ubyte.gz").read_bytes())[16:]
    (DEMO / name).write_bytes(gzip.compress(labels[:count] + images[: count * PIXELS], mtime=0))


def write_model() -> None:
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)),
    )
    torch.onnx.export(
        model,
        (torch.zeros(1, 1, 28, 28),),
        DEMO / "model.onnx",
        input_names=["input"],
        output_names=["logits"],
        dynamic_axes={"input": {0: "batch"}, "logits": {0: "batch"}},
        dynamo=False,
    )


if __name__ == "__main__":
    write_examples(Path(sys.argv[1]), "train", 6000, "train.bin")
    write_examples(Path(sys.argv[1]), "t10k", 1000, "test.bin")
    write_model()
