"""Writes the benchmark's models, with seeded random weights. Usage: models.py FOLDER NAME

model.onnx is a plain export, as a user would have it. For the peers, training.onnx is the same network in training
mode with fixed shapes, and weights.safetensors holds its parameters.
"""

import json
import sys
from pathlib import Path
from typing import Any

import onnx
import peft
import safetensors.torch
import torch
import torchvision
import transformers as hf
from common import Tensors, export
from decoders import Decoder, export_decoder, tie_embeddings
from torch import Tensor, nn

OPSET = 17


class Logits(nn.Module):
    """A Hugging Face model that gives one row of logits for each label."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Any:
        logits = self.model(input_ids=input_ids, attention_mask=attention_mask).logits
        return logits if logits.dim() == 2 else logits[0, :-1]


def tokens(batch: int, length: int) -> Tensors:
    # Without some padding, the mask would be traced away.
    mask = torch.ones(batch, length, dtype=torch.long)
    mask[0, -1] = 0
    return {"input_ids": torch.ones(batch, length, dtype=torch.long), "attention_mask": mask}


def network(name: str) -> tuple[Any, Tensors]:
    if name == "mlp":
        return nn.Sequential(nn.Linear(784, 500), nn.ReLU(), nn.Linear(500, 10)), {"input": torch.randn(64, 784)}
    if name == "cnn":
        model = nn.Sequential(
            nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
            nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
            nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10),
        )  # fmt: skip
        return model, {"input": torch.randn(64, 1, 28, 28)}
    if name == "resnet":
        return torchvision.models.resnet18(num_classes=10), {"input": torch.randn(8, 3, 112, 112)}
    if name == "mobilenet":
        return torchvision.models.mobilenet_v2(num_classes=10, dropout=0), {"input": torch.randn(8, 3, 128, 128)}
    if name == "encoder":
        minilm = hf.BertConfig(
            hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536, num_labels=10,
            hidden_dropout_prob=0, attention_probs_dropout_prob=0, attn_implementation="eager",
        )  # fmt: skip
        return Logits(hf.BertForSequenceClassification(minilm)), tokens(8, 64)
    smollm = hf.LlamaConfig(
        vocab_size=49152, hidden_size=576, num_hidden_layers=30, num_attention_heads=9, num_key_value_heads=3,
        intermediate_size=1536, rms_norm_eps=1e-5, tie_word_embeddings=True, use_cache=False,
        attn_implementation="eager",
    )  # fmt: skip
    return Logits(hf.LlamaForCausalLM(smollm)), tokens(1, 128)


def main(folder: Path, name: str) -> None:
    torch.manual_seed(0)
    model, inputs = network(name)
    # An exporter merges equal tensors, such as fresh biases, and there would be fewer to train.
    with torch.no_grad():
        for vector in model.state_dict().values():
            if vector.dim() == 1:
                vector += 0.01 * torch.rand_like(vector)

    if name == "lora":
        plain = tie_embeddings(export_decoder(Decoder(model.model, past=True)))
        peft.inject_adapter_in_model(peft.LoraConfig(r=8, target_modules=["q_proj", "v_proj"]), model.model)
        # Far too small to change the loss, but no two are equal.
        for key, parameter in model.named_parameters():
            if "lora_B" in key:
                nn.init.normal_(parameter, std=1e-9)
    else:
        axes = {key: {0: "batch"} for key in (*inputs, "logits")}
        # Folding would merge BatchNorm into the convolutions.
        plain = export(model.eval(), inputs, axes, optimise=name == "encoder", opset=OPSET)
    onnx.save(plain, folder / "model.onnx")
    del plain

    onnx.save(export(model.train(), inputs, {}, optimise=False, opset=OPSET), folder / "training.onnx")
    parameters = dict(model.named_parameters())
    safetensors.torch.save_file(
        {key: value.detach() for key, value in parameters.items()}, folder / "weights.safetensors"
    )
    (folder / "trainable.json").write_text(
        json.dumps([key for key, value in parameters.items() if value.requires_grad])
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
