"""Loads an adapter in peft, and writes the last position's logits to logits.json in the adapter's folder.

Usage: peft_logits.py MODEL FOLDER TOKEN...
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from peft import PeftModel


def main() -> None:
    source, folder, *tokens = sys.argv[1:]
    base: Any = hf.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    model = PeftModel.from_pretrained(base, folder).eval()
    with torch.no_grad():
        logits = model(input_ids=torch.tensor([[int(token) for token in tokens]])).logits[0, -1]
    (Path(folder) / "logits.json").write_text(json.dumps(logits.tolist()))


if __name__ == "__main__":
    main()
