"""Writes the benchmark's models, with seeded random weights. Usage: models.py FOLDER NAME

model.onnx is a plain export, as a user would have it. For the peers, training.onnx is the same network in training
mode with fixed shapes, and weights.safetensors holds its parameters.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import peft
import safetensors.torch
import torch
import torchvision
import transformers as hf
from common import Tensors, export
from decoders import Decoder, export_decoder, quantise, tie_embeddings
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


class Sequences(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.out = nn.LSTM(16, 128, 2, batch_first=True), nn.Linear(128, 10)

    def forward(self, x: Tensor) -> Any:
        return self.out(self.lstm(x)[0][:, -1])


def table(rows: int) -> tuple[Any, Tensors]:
    return nn.Sequential(nn.Embedding(rows, 32), nn.Linear(32, 10)), {"input_ids": torch.ones(256, dtype=torch.long)}


def billion() -> onnx.ModelProto:
    """Llama-3.2-1B's shape. Its floats would be 5 GB, so it is exported narrow, and then widened."""
    sizes = {32: 8192, 96: 128256}
    config = hf.LlamaConfig(
        vocab_size=96, hidden_size=2048, num_hidden_layers=16, num_attention_heads=32, num_key_value_heads=8,
        intermediate_size=32, rms_norm_eps=1e-5, tie_word_embeddings=True, attn_implementation="eager",
    )  # fmt: skip
    proto = quantise(tie_embeddings(export_decoder(Decoder(hf.LlamaForCausalLM(config).eval(), past=True))))
    stored = {entry.name: entry for entry in proto.graph.initializer}
    random = np.random.default_rng(0)

    def replace(name: str, values: Any) -> None:
        stored[name].CopyFrom(onnx.numpy_helper.from_array(values, name))

    for node in proto.graph.node:
        if node.op_type == "Gather" and node.input[0] in stored:
            replace(node.input[0], 0.02 * random.standard_normal((sizes[96], 2048), np.float32))
        if node.op_type == "MatMulNBits" and "/mlp/" in node.name:
            shape = {attribute.name: attribute for attribute in node.attribute}
            for axis in (shape["N"], shape["K"]):
                axis.i = sizes.get(axis.i, axis.i)
            blocks = (shape["N"].i, shape["K"].i // 32)
            replace(node.input[1], random.integers(256, size=(*blocks, 16), dtype=np.uint8))
            replace(node.input[2], random.uniform(-0.005, 0.005, blocks).astype(np.float32))
    del proto.graph.value_info[:]
    proto.graph.output[0].type.tensor_type.shape.dim[2].dim_value = sizes[96]
    return proto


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
    if name == "lstm":
        return Sequences(), {"input": torch.randn(32, 200, 16)}
    if name == "table":
        return table(1_000_000)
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
    if name == "billion":
        onnx.save(billion(), folder / "model.onnx")
        return
    model, inputs = network(name)
    # An exporter merges equal tensors, such as fresh biases, and there would be fewer to train.
    with torch.no_grad():
        for vector in model.state_dict().values():
            if vector.dim() == 1:
                vector += 0.01 * torch.rand_like(vector)

    if name == "long":
        onnx.save(quantise(tie_embeddings(export_decoder(Decoder(model.model, past=True)))), folder / "model.onnx")
        # transformers.js stops at the end-of-text token, and we are told of none.
        (folder / "config.json").write_text(json.dumps(model.model.config.to_dict() | {"eos_token_id": None}))
        return
    if name == "lora":
        plain = tie_embeddings(export_decoder(Decoder(model.model, past=True)))
        peft.inject_adapter_in_model(peft.LoraConfig(r=8, target_modules=["q_proj", "v_proj"]), model.model)
        # Far too small to change the loss, but no two are equal.
        for key, parameter in model.named_parameters():
            if "lora_B" in key:
                nn.init.normal_(parameter, std=1e-9)
    else:
        axes = {key: {0: "batch"} for key in (*inputs, "logits")}
        if name == "lstm":
            axes["input"][1] = "steps"
        if name == "table":
            onnx.save(export(table(10_000)[0], inputs, axes, opset=OPSET), folder / "small.onnx")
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
