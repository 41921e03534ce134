// Padding must change nothing: a padded batch gives what its rows give one by one.
import { type SessionOptions, TrainingSession } from "ontrain";
import { test } from "vitest";

import { expectAllClose, expectClose, fixtureModel, int64s, type Tensors, toNumbers } from "./support/index.js";

type Side = "left" | "right";
const ROWS = [
  [5, 9, 2, 30],
  [7, 1, 22, 4, 18, 11, 3],
  [14, 6],
];

function pad(rows: number[][], side: Side): Tensors {
  const length = Math.max(...rows.map((row) => row.length));
  const ids = rows.flatMap((row) => {
    const padding = Array<number>(length - row.length).fill(0);
    return side === "left" ? [...padding, ...row] : [...row, ...padding];
  });
  const dims = [rows.length, length];
  return { input_ids: int64s(ids, dims), attention_mask: int64s(ids.map(Math.sign), dims) };
}

/** The summed loss and the gradients of the batches, from a fresh start. */
async function accumulate(session: TrainingSession, batches: Tensors[]) {
  await session.lazyResetGrad();
  let loss = 0;
  for (const batch of batches) loss += (await session.trainStep(batch)).loss;
  const gradients: Tensors = {};
  for (const { name, trainable } of session.parameters)
    if (trainable) gradients[name] = await session.getGradient(name);
  return { loss, gradients };
}

async function expectSameAsRows(options: SessionOptions, side: Side, labels: (rows: number[][]) => Tensors) {
  await using session = await TrainingSession.create(options);
  const batch = (rows: number[][]) => ({ ...pad(rows, side), ...labels(rows) });
  const padded = await accumulate(session, [batch(ROWS)]);
  const apart = await accumulate(
    session,
    ROWS.map((row) => batch([row])),
  );
  expectClose(padded.loss, apart.loss);
  await expectAllClose((name) => padded.gradients[name], apart.gradients, { ofLargest: 1e-5 });
}

// Left padding shifts the positions, which only a model with `position_ids` or relative positions allows.
test.each<[string, Side]>([
  ["architectures/gpt2.torchscript", "right"],
  ["architectures/llama.dynamo", "right"],
  ["architectures/llama.torchscript", "left"],
  ["variants/llama-past.dynamo", "left"],
  ["variants/llama-fused", "right"],
  ["variants/gpt2-past-tied", "left"],
  ["variants/gpt2-merged", "left"],
])("causalLm on %s, padded on the %s", async (model, side) => {
  // The labels keep the padding token, so that only the mask says what counts.
  const labels = (rows: number[][]) => {
    const { input_ids: ids = int64s([]) } = pad(rows, side);
    return { labels: int64s(toNumbers(ids), ids.dims) };
  };
  await expectSameAsRows({ model: fixtureModel(model), loss: { type: "causalLm", reduction: "sum" } }, side, labels);
});

const POOLS = ["first", "mean", "last"] as const;
test.each(POOLS.flatMap((pool) => (["left", "right"] as const).map((side) => ({ pool, side }))))(
  "a head on the $pool of a decoder's states, padded on the $side",
  async ({ pool, side }) => {
    const options: SessionOptions = {
      model: fixtureModel("variants/gpt2-past-tied"),
      head: { classes: 3, pool },
      loss: { type: "crossEntropy", reduction: "sum" },
    };
    await expectSameAsRows(options, side, (rows) => ({ labels: int64s(rows.map((row) => row.length % 3)) }));
  },
);
