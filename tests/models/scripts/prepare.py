"""Downloads pretrained models and computes PyTorch's side of `npm run test:models`.

Usage: prepare.py FOLDER NAME... Each name gets a folder of its own. ../support.ts runs it, and sets its environment.
"""

import copy
import gzip
import os
import random
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torch.nn.functional as F
import transformers as hf
from common import Tensors, export, prepare, save_fixture, save_model
from decoders import Decoder, export_decoder, quantise, tie_embeddings
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

FORTUNES = Path(os.environ["ONTRAIN_FORTUNES"])
FASHION_MNIST = Path(os.environ["ONTRAIN_FASHION_MNIST"])
TOPICS = ("computers", "politics", "science", "men-women", "work")
BATCH, WARMUP = 16, 10


def one_pass(model: Any, train: list[Tensors], held_out: list[Tensors], rate: float) -> dict[str, Any]:
    """AdamW on a linear schedule."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=rate)
    schedule = hf.get_linear_schedule_with_warmup(optimizer, WARMUP, len(train))
    losses = []
    for batch in train:
        loss = F.cross_entropy(model(batch), batch["labels"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    with torch.no_grad():
        correct = torch.cat([model.eval()(batch).argmax(1) == batch["labels"] for batch in held_out])
    accuracy = correct.float().mean().item()
    print(f"PyTorch reaches {accuracy:.2%} on {len(correct)} held-out examples", flush=True)
    return {"losses": losses, "accuracy": accuracy}


def fine_tune(folder: Path, model: Any, train: list[Tensors], held_out: list[Tensors], rate: float, runs: int) -> None:
    """Saves the batches, the head's first weights and the results. Run n starts at batch n, and wraps around."""
    groups = {"initial": {f"head.{name}": value for name, value in model.head.state_dict().items()}}
    groups |= {f"train{index}": batch for index, batch in enumerate(train)}
    groups |= {f"heldOut{index}": batch for index, batch in enumerate(held_out)}
    results = [one_pass(copy.deepcopy(model), train[run:] + train[:run], held_out, rate) for run in range(runs)]
    info = {"classes": model.head.out_features, "learningRate": rate, "warmup": WARMUP}
    save_fixture("reference", info | {"heldOutBatches": len(held_out), "runs": results}, groups, folder)


class TextClassifier(nn.Module):
    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.encoder, self.head = encoder, nn.Linear(encoder.config.hidden_size, len(TOPICS))

    def forward(self, batch: Tensors) -> Any:
        mask = batch["attention_mask"]
        states = self.encoder(input_ids=batch["input_ids"], attention_mask=mask).last_hidden_state
        return self.head((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


class ImageClassifier(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network, self.head = network, nn.Linear(network.num_features, 10)

    def forward(self, batch: Tensors) -> Any:
        return self.head(self.network.forward_head(self.network.forward_features(batch["input"]), pre_logits=True))


def minilm(folder: Path) -> None:
    """Tells the topic of a quotation, as labelled by the maintainers of the `fortunes` collection."""
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), prepare(folder / "model.onnx"))
    source = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer: Any = hf.AutoTokenizer.from_pretrained(source)
    texts = {
        " ".join(text.split()): label
        for label, topic in enumerate(TOPICS)
        for text in (FORTUNES / topic).read_text(errors="replace").split("\n%\n")
    }
    examples = list(texts.items())
    random.Random(0).shuffle(examples)

    def batch(start: int) -> Tensors:
        words, labels = zip(*examples[start : start + BATCH], strict=True)
        encoded = tokenizer(list(words), padding=True, truncation=True, max_length=32, return_tensors="pt")
        return {name: encoded[name] for name in ("input_ids", "attention_mask")} | {"labels": torch.tensor(labels)}

    batches = [batch(index * BATCH) for index in range(164)]
    # In inference mode, as the file has no Dropout.
    model = TextClassifier(hf.AutoModel.from_pretrained(source)).eval()
    fine_tune(folder, model, batches[:100], batches[100:], rate=1e-4, runs=1)


def read_idx(name: str, header: int) -> Tensor:
    return torch.from_numpy(
        np.frombuffer(gzip.decompress((FASHION_MNIST / name).read_bytes()), np.uint8)[header:].copy()
    )


def resnet18(folder: Path) -> None:
    """Fashion-MNIST (Zalando SE, MIT licence) at 56 by 56, with BatchNorm kept in the file."""
    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    axes = {"input": {0: "batch", 2: "height", 3: "width"}, "logits": {0: "batch"}}
    save_model("model", export(network, {"input": torch.randn(1, 3, 224, 224)}, axes, optimise=False), folder)

    def batches(split: str, count: int) -> list[Tensors]:
        images = read_idx(f"{split}-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28)[: count * BATCH]
        labels = read_idx(f"{split}-labels-idx1-ubyte.gz", 8).long()[: count * BATCH]
        images = F.interpolate((images / 255 - 0.45) / 0.225, scale_factor=2, mode="bilinear").expand(-1, 3, -1, -1)
        return [{"input": x, "labels": y} for x, y in zip(images.split(BATCH), labels.split(BATCH), strict=True)]

    # A ReLU whose input rounds to the other side of zero sends a run down another path, which can end two points away.
    model = ImageClassifier(network).train()
    fine_tune(folder, model, batches("train", 200), batches("t10k", 200), rate=5e-4, runs=6)


def smollm2(folder: Path) -> None:
    """An export with a key-value cache and a 4-bit copy, in the folder layout that transformers.js reads."""
    source = "HuggingFaceTB/SmolLM2-135M-Instruct"
    for name in ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(hf_hub_download(source, name), prepare(folder / name))
    model: Any = hf.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32).eval()
    proto = tie_embeddings(export_decoder(Decoder(model, past=True), opset=14))
    save_model("onnx/model", proto, folder)
    save_model("onnx/model_q4", quantise(proto), folder)

    tokenizer: Any = hf.AutoTokenizer.from_pretrained(source)
    question = [{"role": "user", "content": "What is the capital of France?"}]
    inputs = dict(tokenizer.apply_chat_template(question, add_generation_prompt=True, return_tensors="pt"))
    result = model(**inputs, labels=inputs["input_ids"])
    tokens = model.generate(**inputs, max_new_tokens=16, do_sample=False)[0, inputs["input_ids"].shape[1] :].tolist()
    info = {"loss": result.loss.item(), "tokens": tokens, "text": tokenizer.decode(tokens)}
    save_fixture("reference", info, {"feeds": inputs, "outputs": {"lastLogits": result.logits[0, -1]}}, folder)


def prepare_named(*preparations: Callable[[Path], None]) -> None:
    """Runs those that the command line names, each in a folder of its name."""
    by_name = {preparation.__name__: preparation for preparation in preparations}
    for name in sys.argv[2:]:
        torch.manual_seed(0)
        by_name[name](Path(sys.argv[1]) / name)


if __name__ == "__main__":
    prepare_named(minilm, resnet18, smollm2)
