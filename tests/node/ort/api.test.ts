import { TrainingSession as FullSession, runtimeInfo } from "ontrain";
import ort, { env, Tensor, TrainingSession } from "ontrain/ort";
import { describe, expect, test } from "vitest";

import { expectClose, named } from "../support/index.js";
import { ortCase } from "./cases.js";

env.wasm.numThreads = 1;
env.wasm.wasmPaths = "/where/onnxruntime-web/was/";

const mlp = ortCase("mlp");
const feeds = mlp.batch(0);

describe("TrainingSession", () => {
  test("has the old names, the full session, and the threads that env asks for", async () => {
    await using old = await ort.TrainingSession.create(mlp.files, { executionProviders: ["wasm"] });
    expect(old.trainingInputNames).toEqual(["input", "labels"]);
    expect(old.evalInputNames).toEqual(["input", "labels"]);
    expect(old.trainingOutputNames).toEqual([expect.stringMatching(/^onnx::loss::/), "logits"]);
    expect(old.evalOutputNames).toEqual(old.trainingOutputNames);
    expect(old.session).toBeInstanceOf(FullSession);
    expect((await runtimeInfo()).threads).toBe(1);
  });

  test("binds feeds by name, whatever their order", async () => {
    const { files, batch, info } = ortCase("mlp-sgd");
    await using old = await TrainingSession.create(files);
    const results = await old.runTrainStep(Object.fromEntries(Object.entries(batch(0)).reverse()));
    const [loss] = Object.values(results);
    expect(loss).toBeInstanceOf(Tensor);
    expect(loss?.dims).toEqual([]);
    expectClose(loss?.data as Float32Array, info.losses[0]);
  });

  test("fetches any outputs in any order, also into the caller's tensors", async () => {
    await using old = await TrainingSession.create(mlp.files);
    const [loss = ""] = old.trainingOutputNames;
    const all = await old.runTrainStep(feeds, { logSeverityLevel: 0 });
    expect(await old.runTrainStep(feeds, ["logits", loss])).toEqual(all);
    expect(await old.runTrainStep(feeds, ["logits"], {})).toEqual({ logits: all.logits });
    expect(await old.runTrainStep(feeds, { [loss]: null })).toEqual({ [loss]: all[loss] });
    const logits = new Tensor(new Float32Array(24), [6, 4]);
    expect((await old.runEvalStep(feeds, { logits })).logits).toBe(logits);
    expectClose(logits.data, all.logits?.data as Float32Array);
    await expect(old.runEvalStep(feeds, { logits: new Tensor(new Float32Array(2)) })).rejects.toThrow(/\[6, 4\]/);
  });

  test("gives eval results under the eval model's names, and also the training model's", async () => {
    const other = ortCase("mlp-sgd");
    await using old = await TrainingSession.create({ ...mlp.files, evalModel: other.files.evalModel });
    const [[evalName = ""], [trainingName = ""]] = [old.evalOutputNames, old.trainingOutputNames];
    expect(evalName).not.toBe(trainingName);
    expect(old.evalInputNames).toEqual(["input", "target"]);
    const results = await old.runEvalStep(other.batch(0));
    expect(Object.keys(results)).toEqual([evalName]);
    expect(results[trainingName]).toBe(results[evalName]);
  });

  test("throws the old classes of error, and never a number", async () => {
    await using old = await TrainingSession.create({ ...mlp.files, evalModel: "", optimizerModel: undefined });
    const run = old.runTrainStep.bind(old) as (...args: unknown[]) => Promise<unknown>;
    for (const args of [
      [null],
      [[]],
      [feeds.input],
      [feeds, []],
      [feeds, [1]],
      [feeds, null],
      [feeds, ["logits"], 1],
    ]) {
      await expect(run(...args)).rejects.toThrow(TypeError);
    }
    await expect(run(feeds, ["nothing"])).rejects.toThrow(RangeError);
    await expect(run({ input: feeds.input })).rejects.toThrow(/'labels' is missing/);
    await expect(run({ ...feeds, extra: feeds.input })).rejects.toThrow(/extra/);
    await expect(run({ ...feeds, labels: new Tensor("int64", [9, 9, 9, 9, 9, 9]) })).rejects.toThrow(/label/);
    await expect(old.runEvalStep(feeds)).rejects.toThrow(/evalModel/);
    await expect(old.runOptimizerStep()).rejects.toThrow(/optimizerModel/);
    expect(() => old.evalInputNames).toThrow(/evalModel/);
    expect(() => old.evalOutputNames).toThrow(/evalModel/);
  });

  test("reads and loads flat buffers, aligned or not", async () => {
    const { files, buffers } = ortCase("cnn");
    await using old = await TrainingSession.create(files);
    for (const trainableOnly of [true, false]) {
      const weights = named(buffers, trainableOnly ? "trainable" : "all").data as Float32Array;
      expect(await old.getParametersSize(trainableOnly)).toBe(weights.length);
      const bytes = Buffer.concat([Buffer.alloc(1), new Uint8Array(weights.slice().buffer)]).subarray(1);
      await old.loadParametersBuffer(bytes, trainableOnly);
      expect(await old.getContiguousParameters(trainableOnly)).toEqual(new Tensor("float32", weights));
      await expect(old.loadParametersBuffer(bytes, !trainableOnly)).rejects.toThrow(/getParametersSize/);
    }
  });
});

describe("Tensor", () => {
  test("is made in the old ways", () => {
    const data = new Float32Array(6);
    expect(new Tensor(data, [2, 3])).toMatchObject({ type: "float32", dims: [2, 3], size: 6, location: "cpu" });
    expect(new Tensor("float32", data).data).toBe(data);
    expect(new Tensor("int64", [1, 2]).data).toEqual(new BigInt64Array([1n, 2n]));
    expect(new Tensor([true, false])).toMatchObject({ type: "bool", data: new Uint8Array([1, 0]) });
    expect(new Tensor(["a"]).type).toBe("string");
    expect(() => new Tensor("int32", data as never)).toThrow(TypeError);
    expect(() => new Tensor([1, 2] as never)).toThrow(TypeError);
    expect(() => new Tensor(data, [-1])).toThrow(RangeError);
    expect(() => new Tensor(data, [4])).toThrow(/4 elements/);
  });

  test("reshapes and disposes", async () => {
    const tensor = new Tensor("int32", [1, 2, 3, 4]);
    expect(tensor.reshape([2, 2]).data).toBe(await tensor.getData());
    tensor.dispose();
    expect(tensor.location).toBe("none");
    expect(() => tensor.data).toThrow(/disposed/);
  });
});
