"""Exports ResNet-18 with Optimum, as the hub's copies for transformers.js are made.

Usage: prepare_backbone.py FOLDER backbone, as prepare_whisper.py.
"""

import sys
from pathlib import Path

from common import save_fixture
from optimum.exporters.onnx import main_export

SOURCE = "microsoft/resnet-18"

if __name__ == "__main__":
    folder = Path(sys.argv[1]) / sys.argv[2]
    main_export(SOURCE, folder, task="image-classification")
    # It marks the folder as complete.
    save_fixture("reference", {"source": SOURCE}, {}, folder)
