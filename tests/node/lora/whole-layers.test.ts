// Adapters whose files have whole tensors too: LoRA on the output projection, and classifiers in modules_to_save.
import { readFileSync } from "node:fs";
import { LoraAdapter, type SessionOptions, TrainingSession } from "ontrain";
import { describe, expect, test } from "vitest";

import { writeSafetensors } from "../../../js/lora/safetensors.js";
import { expectFailure, temporary } from "../api/support.js";
import {
  expectClose,
  fixturePath,
  loadFixture,
  randomFloats,
  readSafetensors,
  runInOrt,
  type Tensors,
} from "../support/index.js";
import { losses, modelPath, peftAdapter, peftTensors } from "./support.js";

interface Info {
  models: string[];
  options: Pick<SessionOptions, "loss" | "optimizer">;
  losses: number[];
}

const CASES = ["lm-head", "own-lm-head", "distilbert", "bert-tokens"].flatMap((name) =>
  loadFixture<Info>(`lora/whole/${name}`).info.models.map((file) => ({ name, file })),
);

describe.for(CASES)("$file", ({ name, file }) => {
  const { info, group } = loadFixture<Info>(`lora/whole/${name}`);
  const [model, feeds, logits] = [modelPath(`whole/${file}`), group("feeds"), group("logits")];

  test("predicts as PEFT does, after a round trip through each format", async () => {
    await using read = await peftAdapter(`whole/${name}`);
    const files = await read.toPeft();
    const saved = Object.entries(peftTensors(`whole/${name}`)).filter(([key]) => !key.includes(".base_layer."));
    expect(readSafetensors(files.weights).tensors).toEqual(Object.fromEntries(saved));

    await using viaPeft = await LoraAdapter.fromPeft(files);
    await using viaBytes = await LoraAdapter.create(await read.toBytes());
    await using session = await TrainingSession.create({ model });
    for (const adapter of [read, viaPeft, viaBytes]) {
      expectClose((await session.predict(feeds, { adapter })).logits, logits.initial);
    }
    expectClose((await session.predict(feeds)).logits, logits.base);
  });

  test("trains on as PEFT does, through a checkpoint, and exports what it has learned", async () => {
    await using lora = await peftAdapter(`whole/${name}`);
    await using first = await TrainingSession.create({ model, ...info.options, lora });
    const seen = await losses(first, feeds, 10);
    const checkpointState = temporary();
    await first.checkpointState.save(checkpointState);
    await using session = await TrainingSession.create({ model, ...info.options, checkpointState });
    expectClose([...seen, ...(await losses(session, feeds, 10))], info.losses, { relative: 1e-3 });

    const tolerance = { relative: 1e-3 };
    expectClose((await runInOrt(await session.exportModelForInferencing(), feeds)).logits, logits.trained, tolerance);
    await using adapter = await session.exportAdapter();
    expectClose((await first.predict(feeds, { adapter })).logits, logits.trained, tolerance);
    expectClose((await session.predict(feeds, { adapter: null })).logits, logits.base);
  });
});

/** The DistilBERT adapter, with these tensors added or changed, and with other `modules_to_save`. */
function changed(tensors: Tensors, modules: string[]): Promise<LoraAdapter> {
  const added = Object.entries(tensors).map(([key, tensor]) => [`base_model.model.${key}`, tensor] as const);
  const all = Object.entries({ ...peftTensors("whole/distilbert"), ...Object.fromEntries(added) });
  const config = JSON.parse(readFileSync(fixturePath("lora/whole/distilbert/adapter_config.json"), "utf8")) as object;
  const weights = writeSafetensors({ tensors: all, metadata: {} });
  return LoraAdapter.fromPeft({ weights, config: { ...config, modules_to_save: modules } });
}

test("whole tensors that are not those of a linear layer in modules_to_save are refused", async () => {
  await expectFailure(changed({}, ["score"]), "UNSUPPORTED", /whole tensor ".*classifier/);
  const norm = changed({ "norm.weight": randomFloats([8]) }, ["classifier", "norm"]);
  await expectFailure(norm, "UNSUPPORTED", /more than linear layers.*norm\.weight/);
});

test.for([
  [{ "classifier.weight": randomFloats([5, 8]), "classifier.bias": randomFloats([5]) }, /\[5, 8\].*\[3, 8\]/],
  [{ "score.weight": randomFloats([3, 8]) }, /its own "score".*no linear layer of that name/],
] as const)("a classifier that the model has no place for is refused (%#)", async ([tensors, message]) => {
  await using adapter = await changed(tensors, ["classifier", "score"]);
  const model = modelPath("whole/distilbert.torchscript");
  await expectFailure(TrainingSession.create({ model, lora: adapter }), "INVALID_CHECKPOINT", message);
});
