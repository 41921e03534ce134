"""Makes data sets from the `fortunes` collection, and trains on them with sentence-transformers and TRL.

Usage: prepare_objectives.py FOLDER NAME..., as prepare.py.
"""

import os
import random
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import peft
import torch
import transformers as hf
from common import Tensors, prepare, save_fixture
from huggingface_hub import hf_hub_download
from objective_runs import Loss
from objectives_language import trl_scores
from objectives_search import library_loss
from prepare import prepare_named
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

FORTUNES = Path(os.environ["ONTRAIN_FORTUNES"])
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TOPICS = (
    "art",
    "computers",
    "cookie",
    "education",
    "law",
    "men-women",
    "people",
    "politics",
    "science",
    "wisdom",
    "work",
)


def quotations(*topics: str) -> list[str]:
    """Each on one line, shuffled. Of those that begin alike one is kept, so that none is both seen and held out."""
    texts = (text for topic in topics for text in (FORTUNES / topic).read_text(errors="replace").split("\n%\n"))
    distinct = list({re.sub(r"\W", "", text.lower())[:24]: " ".join(text.split()) for text in texts}.values())
    random.Random(0).shuffle(distinct)
    return distinct


def numbered(name: str, batches: Iterable[Tensors]) -> dict[str, Tensors]:
    return {f"{name}{index}": batch for index, batch in enumerate(batches)}


def chunks(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def train(model: Any, loss: Loss, batches: list[Tensors], rate: float) -> dict[str, Any]:
    """One pass of AdamW, in inference mode, as the files have no Dropout."""
    optimizer = torch.optim.AdamW(model.eval().parameters(), lr=rate)
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        value = loss(model, batch)
        value.backward()
        optimizer.step()
        losses.append(value.item())
    return {"learningRate": rate, "losses": losses}


def search(folder: Path) -> None:
    """Finds how a quotation goes on, among a thousand."""
    model: Any = SentenceTransformer(MINILM, device="cpu").eval()
    sayings = [words[:20] for text in quotations(*TOPICS) if len(words := text.split(" -- ")[0].split()) >= 12]
    parts, names = ["anchor", "positive"], ["input_ids", "attention_mask"]

    def batch(rows: Sequence[list[str]]) -> Tensors:
        halves = zip(*((" ".join(row[: len(row) // 2]), " ".join(row[len(row) // 2 :])) for row in rows), strict=True)
        encoded = (
            model.tokenizer(list(texts), padding=True, truncation=True, max_length=16, return_tensors="pt")
            for texts in halves
        )
        return {f"{part}.{name}": each[name] for part, each in zip(parts, encoded, strict=True) for name in names}

    held_out, seen = batch(sayings[:1000]), [batch(rows) for rows in chunks(sayings[1000:], 32)[:70]]

    @torch.no_grad()
    def recall() -> float:
        anchors, positives = (
            model({name: held_out[f"{part}.{name}"] for name in names})["sentence_embedding"] for part in parts
        )
        return ((anchors @ positives.T).argmax(1) == torch.arange(len(anchors))).float().mean().item()

    before = recall()
    info = train(model, library_loss(MultipleNegativesRankingLoss, parts), seen, rate=1e-4)
    info |= {"before": before, "after": recall()}
    save_fixture("reference", info, numbered("train", seen) | {"heldOut": held_out}, folder)
    print(f"search: sentence-transformers takes recall@1 from {before:.2%} to {info['after']:.2%}", flush=True)


def preferences(folder: Path) -> None:
    """Prefers the Tao Te Ching to talk of Perl. Each side of a pair has 512 tokens, half of them its prompt."""
    source, half, seen, held_out = "HuggingFaceTB/SmolLM2-135M-Instruct", 256, 5, 3
    tokenizer: Any = hf.AutoTokenizer.from_pretrained(source)
    prompts, *sides = (
        torch.tensor(tokenizer("\n".join(quotations(topic)[:100])).input_ids[: half * (seen + held_out)]).view(
            -1, 1, half
        )
        for topic in ("wisdom", "tao", "perl")
    )
    pairs: list[Tensors] = [{} for _ in prompts]
    for side, answers in zip(("chosen", "rejected"), sides, strict=True):
        for pair, prompt, answer in zip(pairs, prompts, answers, strict=True):
            pair[f"{side}.input_ids"] = torch.cat([prompt, answer], 1)
            pair[f"{side}.labels"] = torch.cat([torch.full_like(prompt, -100), answer], 1)

    base = hf.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    model = peft.get_peft_model(base, peft.LoraConfig(task_type="CAUSAL_LM", target_modules=["q_proj", "v_proj"]))
    model.save_pretrained(folder / "adapter")
    info = train(model, lambda each, pair: trl_scores(each, pair, beta=0.1)["loss"], pairs[:seen], rate=5e-4)
    with torch.no_grad():
        margins = [trl_scores(model, pair, beta=0.1)["margin"] for pair in pairs[seen:]]
    info |= {"heldOutBatches": held_out, "margin": sum(margins) / held_out}
    save_fixture("reference", info, numbered("train", pairs[:seen]) | numbered("heldOut", pairs[seen:]), folder)
    print(f"preferences: TRL's losses are {info['losses']}, and its held-out margins {margins}", flush=True)


def answers(folder: Path) -> None:
    """Asks who a quotation is by. Another follows it, so that the answer is not simply the end of the text."""
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(hf_hub_download(MINILM, name), prepare(folder / name))
    tokenizer: Any = hf.AutoTokenizer.from_pretrained(MINILM)
    question, texts = "Who said this?", [text for text in quotations(*TOPICS) if len(text) < 90]
    signed = [match for text in texts if (match := re.fullmatch(r".+ -- ((?:[A-Z][a-z]+ ?){2,3})", text))]
    unsigned = (" ".join(text.split()[:8]) for text in texts if "--" not in text)
    examples = [(f"{match[0]}. {more}", match) for match, more in zip(signed, unsigned, strict=False)]

    def batch(rows: Sequence[tuple[str, re.Match[str]]]) -> Tensors:
        encoded = tokenizer([question] * len(rows), [text for text, _ in rows], padding=True, return_tensors="pt")
        ends = [
            [encoded.char_to_token(row, place, 1) for place in (match.start(1), match.end(1) - 1)]
            for row, (_, match) in enumerate(rows)
        ]
        return dict(encoded) | dict(zip(("start_positions", "end_positions"), torch.tensor(ends).T, strict=True))

    held_out, seen = examples[:10], [batch(rows) for rows in chunks(examples[10:], 8)[:40]]
    info = {"question": question, "contexts": [text for text, _ in held_out], "batches": len(seen)}
    groups = numbered("train", seen) | numbered("heldOut", (batch([example]) for example in held_out))
    save_fixture("reference", info, groups, folder)


if __name__ == "__main__":
    prepare_named(search, preferences, answers)
