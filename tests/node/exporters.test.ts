// What the defaults make of other frameworks' files, against those frameworks: see tests/fixtures/scripts/exporter*.py.
import { type SessionOptions, TrainingSession } from "ontrain";
import { expect, test } from "vitest";

import {
  elementCount,
  expectClose,
  fixturePath,
  fixturesIn,
  floats,
  loadFixture,
  mean,
  named,
  type Tensors,
  type TestTensor,
  toNumbers,
  without,
} from "./support/index.js";

interface Info {
  options: { loss: { type: "crossEntropy" | "bceWithLogits" | "causalLm" | "mse"; output: string; axis?: number } };
  losses: number[];
  takes: "logits" | "probabilities" | null;
  learned: string[];
  unnamed: number[];
  constants: string[];
  inputs: { name: string; role: string; batchAxis: number }[];
  quantized: boolean;
  ordinary: boolean;
}

interface Case {
  info: Info;
  feeds: Tensors;
  expected: Tensors;
  relative: number;
  create: (options: Omit<SessionOptions, "model">) => Promise<TrainingSession>;
}

async function checkTrainable({ info, create }: Case): Promise<void> {
  await using session = await create(info.options);
  const trained = session.parameters.filter(({ trainable, dims }) => trainable && elementCount(dims) > 0);
  const inGraph = new Set([...info.learned, ...info.constants]);
  const names = trained.map(({ name }) => name);
  const misjudged = [
    ...info.learned.filter((name) => !names.includes(name)).map((name) => `${name} is frozen`),
    ...info.constants.filter((name) => names.includes(name)).map((name) => `${name} trains`),
  ];
  expect(misjudged, misjudged.join(", ")).toEqual([]);
  const sizes = trained.filter(({ name }) => !inGraph.has(name)).map(({ dims }) => elementCount(dims));
  sizes.sort((a, b) => a - b);
  expect(sizes, "sizes of what trains in functions and attributes").toEqual(info.unnamed);

  const { tensors, warnings } = session.description;
  const described = tensors.filter(({ trainable, dims }) => trainable && elementCount(dims) > 0);
  expect(described.map(({ name }) => name).toSorted(), "described as trainable").toEqual(names.toSorted());
  if (info.ordinary) expect(warnings, warnings.join("\n")).toEqual([]);
}

async function checkLoss({ info, feeds, expected, relative, create }: Case): Promise<void> {
  await using session = await create(info.options);
  const { output } = info.options.loss;
  const outputs = await session.predict(without(feeds, "labels"), { outputs: [output] });
  expectClose(named(outputs, output), named(expected, "output"), { relative, label: "output" });
  expectClose((await session.evalStep(feeds)).loss, mean(info.losses), { relative, label: "loss" });
  if (info.takes) expect(session.description.losses, "losses").toMatchObject([{ output, takes: info.takes }]);
}

/** Each example's mean over its unmasked positions, from features shaped [examples, positions, width]. */
function pooled(features: TestTensor, mask: TestTensor | undefined): number[][] {
  const [examples = 0, positions = 0, width = 0] = features.dims;
  const [values, counted] = [toNumbers(features), mask && positions > 1 ? toNumbers(mask) : undefined];
  return Array.from({ length: examples }, (_, example) => {
    const all = Array.from({ length: positions }, (__, position) => example * positions + position);
    const kept = all.filter((row) => counted?.[row] !== 0);
    return Array.from({ length: width }, (__, feature) =>
      mean(kept.map((row) => values[row * width + feature] ?? NaN)),
    );
  });
}

/** A head with one class for each feature and the identity as its weight shows what it reads. */
async function checkHead({ info, feeds, expected, relative, create }: Case): Promise<void> {
  const features = named(expected, "features");
  const [examples = 0, , width = 0] = features.dims;
  await using session = await create({ head: { classes: width }, loss: "crossEntropy" });
  expect(session.parameters.find(({ name }) => name === "head.weight")?.dims, "head.weight").toEqual([width, width]);

  await using state = session.checkpointState;
  const identity = Array.from({ length: width * width }, (_, index) => Number(index % (width + 1) === 0));
  await state.updateParameter("head.weight", floats(identity, [width, width]));
  await state.updateParameter("head.bias", floats(new Float32Array(width)));
  const mask = info.inputs.find(({ role }) => role === "mask");
  const wanted = floats(pooled(features, mask && feeds[mask.name]).flat(), [examples, width]);
  const { logits } = await session.predict(without(feeds, "labels"));
  expectClose(logits, wanted, { relative, label: "what the head reads" });
  expect(session.description.head?.features, "head.features").toBe(width);
}

/** The last example is a batch of its own. The rate is too small to change the second batch's loss. */
async function checkBatches({ info, feeds, relative, create }: Case): Promise<void> {
  const optimizer = { type: "sgd", learningRate: 1e-12 } as const;
  await using session = await create({ ...info.options, optimizer, batchNorm: "frozen", dropout: false });
  const losses: number[] = [];
  const batchSize = info.losses.length - 1;
  await session.fit(feeds, { batchSize, shuffle: false, onStep: ({ loss }) => void losses.push(loss) });
  const wanted = [mean(info.losses.slice(0, batchSize)), mean(info.losses.slice(batchSize))];
  expectClose(losses, wanted, { relative, label: "the losses of fit's batches" });
  expect(session.description.inputs, "inputs").toMatchObject(info.inputs);
}

test.each(fixturesIn("exporters"))("%s is understood as its framework meant it", async (name) => {
  const { info, group } = loadFixture<Info>(name);
  const model = fixturePath(`${name}.onnx`);
  const subject: Case = {
    info,
    feeds: group("feeds"),
    expected: group("expected"),
    // A value that lies between two quantization levels may round either way.
    relative: info.quantized ? 3e-2 : 2e-4,
    create: (options) => TrainingSession.create({ model, onWarning: () => {}, ...options }),
  };
  // One wrong decision must not hide the others.
  const problems: string[] = [];
  for (const check of [checkTrainable, checkLoss, checkHead, checkBatches]) {
    await check(subject).catch((error: unknown) => problems.push(`${check.name}: ${String(error)}`));
  }
  expect(problems, problems.join("\n")).toHaveLength(0);
});
