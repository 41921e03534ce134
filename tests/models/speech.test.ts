// openai/whisper-tiny (Apache-2.0) as Optimum exports it, on clips that espeak-ng spoke.
import { join } from "node:path";
import { TrainingSession } from "ontrain";
import { expect, test } from "vitest";

import { without } from "../node/support/index.js";
import { preparedReference } from "./support.js";

interface Reference {
  prompt: [number, ...number[]];
  end: number;
  maxNewTokens: number;
  /** What was said, and what transformers makes of it. */
  clips: { tokens: number[]; heard: number[] }[];
}

test("Whisper hears what transformers hears, and with LoRA learns what was said", async ({ annotate }) => {
  const { folder, info, group, batches } = await preparedReference<Reference>("whisper");
  const { prompt, end, maxNewTokens, clips } = info;
  await using session = await TrainingSession.create({
    model: { encoder: join(folder, "encoder_model.onnx"), decoder: join(folder, "decoder_model_merged.onnx") },
    loss: { type: "seq2seq", decoderStartToken: prompt[0], padToken: end },
    lora: { targets: ["q_proj", "v_proj"], rank: 8, alpha: 16 },
    optimizer: { type: "adamw", learningRate: 1e-3, maxGradNorm: 1 },
    seed: 1,
  });
  const transcribe = async () => {
    const transcripts = [];
    for (const index of clips.keys()) {
      const feeds = without(group(`clip${index}`), "labels");
      transcripts.push(await session.generate(prompt, { maxNewTokens, stopTokens: [end], feeds }));
    }
    return transcripts;
  };

  // The script has checked that each of these has a wrong word.
  expect(await transcribe()).toEqual(clips.map(({ heard }) => heard));
  const start = performance.now();
  const history = await session.fit(batches("clip", clips.length), { epochs: 6 });
  const seconds = (performance.now() - start) / 1000 / (history.length * clips.length);
  await annotate(`losses ${history.map(({ loss }) => loss.toFixed(3)).join(", ")}; ${seconds.toFixed(1)} s a clip`);
  expect(await transcribe()).toEqual(clips.map(({ tokens }) => tokens));
});
