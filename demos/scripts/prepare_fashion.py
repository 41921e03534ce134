"""Writes the demos' part of Fashion-MNIST (Zalando SE, MIT licence).

Usage: prepare_fashion.py FOLDER, the folder of the data set's four .gz files.
"""

import gzip
import sys
from pathlib import Path

DEMO = Path(__file__).parent.parent / "fashion"
PIXELS = 28 * 28


def write_examples(source: Path, split: str, count: int, name: str) -> None:
    """Gzips `count` labels, followed by as many images."""
    labels = gzip.decompress((source / f"{split}-labels-idx1-ubyte.gz").read_bytes())[8:]
    images = gzip.decompress((source / f"{split}-images-idx3-ubyte.gz").read_bytes())[16:]
    (DEMO / name).write_bytes(gzip.compress(labels[:count] + images[: count * PIXELS], mtime=0))


if __name__ == "__main__":
    write_examples(Path(sys.argv[1]), "train", 6000, "train.bin")
    write_examples(Path(sys.argv[1]), "t10k", 1000, "test.bin")
