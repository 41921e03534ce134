import { type Feeds, OntrainError, type SessionOptions, type Tensor, TrainingSession } from "ontrain";
import * as nn from "ontrain/nn";
import { expect, onTestFinished } from "vitest";
import { fixturePath, loadFixture, named, readModel, type Tensors, toNumbers, writeModel } from "../support/index.js";

/** A session that is released when the test ends, and must give no warning until then. */
export async function open(model: Uint8Array, options: Partial<SessionOptions> = {}): Promise<TrainingSession> {
  const warnings: string[] = [];
  const session = await TrainingSession.create({
    model,
    seed: 1,
    onWarning: (text) => warnings.push(text),
    ...options,
  });
  onTestFinished(async () => {
    await session.release();
    expect(warnings).toEqual([]);
  });
  return session;
}

export async function predict(model: Uint8Array, feeds: Feeds): Promise<Tensor> {
  return named(await (await open(model)).predict(feeds), "output");
}

export function expectRefusal(define: () => unknown, message: RegExp): void {
  expect(define).toThrow(message);
  expect(define).toThrow(OntrainError);
}

export const bytesOf = ({ data }: Tensors[string]) => new Uint8Array(data.buffer as ArrayBuffer);

/** Replaces the weights of the layer called "layer", which must have just these names and shapes. */
export function withWeights(bytes: Uint8Array, weights: Tensors): Uint8Array {
  const model = readModel(bytes);
  const stored = model.graph.initializer.filter(({ name }) => name.startsWith("layer/"));
  const shapes = (entries: [string, readonly (number | bigint)[]][]) => new Set(entries.map(String));
  expect(shapes(stored.map(({ name, dims }) => [name, dims]))).toEqual(
    shapes(Object.entries(weights).map(([name, { dims }]) => [name, dims])),
  );
  for (const each of stored) each.rawData = bytesOf(named(weights, each.name));
  return writeModel(model);
}

/** A whole model that TensorFlow.js saved, with what it computed. */
export async function savedModel(name: string) {
  const { info, group } = loadFixture<{ labels: number[]; losses: number[] }>(`nn/tfjs-${name}/run`);
  const inputs = group("inputs");
  if (name === "text")
    inputs.input = { ...inputs.input!, type: "int32", data: Int32Array.from(toNumbers(inputs.input!)) };
  return {
    ...info,
    inputs,
    outputs: group("outputs"),
    model: await nn.fromTfjs(fixturePath(`nn/tfjs-${name}/model.json`)),
  };
}

export const SAVED_MODELS = ["teachable", "text", "siamese"];

interface CaseInfo {
  kind: string;
  options: Record<string, any>;
  /** The model of just this layer, as TensorFlow.js saved it. */
  topology?: object;
}

function layerOf(kind: string, { layer, ...options }: CaseInfo["options"]): nn.Layer {
  return (nn as any)[kind]({ ...options, ...(layer && { layer: layerOf(layer[0], layer[1]) }) });
}

const POSITIONAL = /conv|pooling|padding|cropping|sampling|rnn|lstm|gru|bidirectional|attention|group|flatten/i;

/** Single layers, with what TensorFlow.js or Keras computed. */
export const layerCases = ["tfjs", "keras"].flatMap((peer) => {
  const { info, group } = loadFixture<CaseInfo[]>(`nn/${peer}-layers`);
  return info.map(({ kind, options, topology }, at) => {
    const inputs = group(`${at}/inputs`);
    /** With `varying`, the sizes of its positions are not given. */
    const define = (varying = false): nn.Value => {
      const values = Object.entries(inputs).map(([name, { dims }]) =>
        nn.input(
          name,
          dims.slice(1).map((size, axis) => (varying && axis < dims.length - 2 ? null : size)),
        ),
      );
      return layerOf(kind, { name: "layer", ...options })(values);
    };
    const [weights, results, gradients] = [group(`${at}/weights`), group(`${at}/results`), group(`${at}/gradients`)];
    const title = `${kind}(${JSON.stringify(options)}) is that of ${peer}`;
    return {
      title,
      positional: POSITIONAL.test(kind),
      topology,
      define,
      inputs,
      weights,
      gradients,
      output: results.output!,
      direction: results.direction!,
    };
  });
});
