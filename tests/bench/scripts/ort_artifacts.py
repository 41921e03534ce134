"""Makes ONNX Runtime's training artifacts from what models.py wrote. Usage: ort_artifacts.py MODEL_FOLDER FOLDER"""

import json
import sys
import types
from pathlib import Path

import onnx

# This part of the package needs PyTorch, and making artifacts does not need it.
sys.modules["onnxruntime.training.optim"] = types.ModuleType("optim")

from onnxruntime.training import artifacts  # noqa: E402


def main(source: Path, folder: Path) -> None:
    model = onnx.load(source / "training.onnx")
    # Its gradient reads the optional outputs, which the exporter leaves out.
    for node in model.graph.node:
        if node.op_type == "LayerNormalization":
            node.output.extend([f"{node.name}/mean", f"{node.name}/inverse_deviation"])
    trainable = json.loads((source / "trainable.json").read_text())
    frozen = [entry.name for entry in model.graph.initializer if entry.name not in trainable]
    artifacts.generate_artifacts(
        model,
        requires_grad=trainable,
        frozen_params=frozen,
        loss=artifacts.LossType.CrossEntropyLoss,
        optimizer=artifacts.OptimType.AdamW,
        artifact_directory=folder,
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
