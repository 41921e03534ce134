"""Exports whisper-tiny with Optimum, and has transformers transcribe clips that espeak-ng speaks.

Usage: prepare_whisper.py FOLDER whisper, as prepare.py, but with tests/fixtures/scripts/requirements-optimum.txt.
"""

import io
import re
import subprocess
import sys
import wave
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf
from common import save_fixture
from optimum.exporters.onnx import main_export

SOURCE, RATE, NEW_TOKENS = "openai/whisper-tiny", 16_000, 24
# Made-up names, which no model can know how to spell.
SENTENCES = (
    "Send the parcel to Quelland.",
    "Doctor Yarrowen is out today.",
    "The ferry leaves Drevonia at noon.",
    "Ask Ithrane for the key.",
)


def speak(text: str) -> Any:
    speech = subprocess.run(["espeak-ng", "--stdout", text], check=True, capture_output=True).stdout
    with wave.open(io.BytesIO(speech)) as clip:
        samples = np.frombuffer(clip.readframes(clip.getnframes()), np.int16) / 2**15
        ratio = RATE / clip.getframerate()
    return ratio * np.fft.irfft(np.fft.rfft(samples), round(ratio * len(samples)))


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def main() -> None:
    folder = Path(sys.argv[1]) / sys.argv[2]
    main_export(SOURCE, folder, task="automatic-speech-recognition-with-past", do_validation=False)
    for unused in ("decoder_model.onnx", "decoder_with_past_model.onnx"):
        (folder / unused).unlink()
    processor: Any = hf.WhisperProcessor.from_pretrained(SOURCE)
    processor.tokenizer.set_prefix_tokens(language="en", task="transcribe")
    model: Any = hf.WhisperForConditionalGeneration.from_pretrained(SOURCE).eval()
    *prompt, end = processor.tokenizer("").input_ids
    # The plain greedy search: Whisper's own settings would suppress some tokens.
    model.generation_config = hf.GenerationConfig(
        max_new_tokens=NEW_TOKENS, decoder_start_token_id=prompt[0], eos_token_id=end, pad_token_id=end
    )
    groups, clips = {}, []
    for index, text in enumerate(SENTENCES):
        features = processor(speak(text), sampling_rate=RATE, return_tensors="pt").input_features
        tokens = processor.tokenizer(f" {text}").input_ids
        heard = hf.GenerationMixin.generate(model, features, decoder_input_ids=torch.tensor([prompt]))[0, len(prompt) :]
        transcript = processor.decode(heard, skip_special_tokens=True)
        assert words(transcript) != words(text), f"Whisper has nothing to learn from: {text}"
        groups[f"clip{index}"] = {"input_features": features, "labels": torch.tensor([tokens[1:]])}
        clips.append({"text": text, "tokens": tokens[len(prompt) :], "heard": heard.tolist()})
        print(f"whisper: transformers hears{transcript}", flush=True)
    save_fixture(
        "reference", {"prompt": prompt, "end": end, "maxNewTokens": NEW_TOKENS, "clips": clips}, groups, folder
    )


if __name__ == "__main__":
    main()
