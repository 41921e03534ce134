// Against what Python's peft computed, and against onnxruntime-web.
import * as ort from "onnxruntime-web";
import { TrainingSession } from "ontrain";
import { describe, expect, test } from "vitest";

import { expectAllClose, expectClose, readSafetensors, runInOrt } from "../support/index.js";
import { CASES, loraFixture, losses, modelPath, peftAdapter, peftTensors, withoutPeftPrefix } from "./support.js";

describe.for(CASES)("$model", ({ name, model }) => {
  const { info, group, feeds, unpadded, expected } = loraFixture(name);

  test.for([false, true])("trains as PEFT does, with recompute %s", async (recompute) => {
    await using lora = await peftAdapter(`${name}-initial`);
    const options = { model: modelPath(model), loss: "causalLm", optimizer: info.optimizer, lora, recompute } as const;
    await using session = await TrainingSession.create(options);
    const expectGradients = (which: string) =>
      expectAllClose((key) => session.getGradient(key), withoutPeftPrefix(group(which)), {
        relative: 1e-3,
        label: which,
      });

    const seen = await losses(session, feeds, 1);
    await expectGradients("firstGradients");
    seen.push(...(await losses(session, feeds, 19)));
    await expectGradients("lastGradients");
    expectClose(seen, info.losses, { relative: 1e-3 });
    expect(seen.at(-1)).toBeLessThan(0.8 * Number(seen[0]));

    await using trained = await session.exportAdapter();
    const { weights, config } = await trained.toPeft();
    const saved = peftTensors(`${name}-trained`);
    const ours = readSafetensors(weights).tensors;
    expect(Object.keys(ours).sort()).toEqual(Object.keys(saved).sort());
    await expectAllClose((key) => ours[key], saved, { relative: 1e-2 });
    expect(config).toMatchObject({ peft_type: "LORA", r: 4, lora_alpha: 6 });
  });

  test("switches adapters for each call, in predict and in generate", async () => {
    await using initial = await peftAdapter(`${name}-initial`);
    await using trained = await peftAdapter(`${name}-trained`);
    for (const own of [{}, { lora: initial }]) {
      await using session = await TrainingSession.create({ model: modelPath(model), ...own });
      const choices = [
        ["trained", { adapter: trained }],
        ["base", { adapter: null }],
        ["initial", { adapter: initial }],
        ["lora" in own ? "initial" : "base", {}],
      ] as const;
      for (const [which, choice] of choices) {
        expectClose(unpadded(await session.predict(feeds, choice)), expected(which), { label: which });
        expect(await session.generate(info.prompt, { maxNewTokens: 12, ...choice })).toEqual(info.tokens[which]);
      }
    }
  });

  test.skipIf(model.endsWith("-past"))("exports in each form for onnxruntime-web", async () => {
    await using lora = await peftAdapter(`${name}-trained`);
    await using session = await TrainingSession.create({ model: modelPath(model), lora });
    const exported = (form: "merge" | "keep" | "inputs") =>
      session.exportModelForInferencing(undefined, { lora: form });
    expectClose(unpadded(await runInOrt(await exported("keep"), feeds)), expected("trained"));
    if (name.includes("q4")) await expect(exported("merge")).rejects.toThrow(/quantized.*"keep"/);
    else expectClose(unpadded(await runInOrt(await exported("merge"), feeds)), expected("trained"));

    const withInputs = await exported("inputs");
    await using adapter = await session.exportAdapter();
    const active = await ort.LoraAdapter.create(await adapter.toBytes());
    const run = { activeLoraAdapters: [active] };
    expectClose(unpadded(await runInOrt(withInputs, feeds, { run })), expected("trained"));
    expectClose(unpadded(await runInOrt(withInputs, feeds)), expected("base"));
    await active.release();
  });
});
