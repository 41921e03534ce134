// Runs ONNX's node test cases through the public API. Each must give the expected values or be refused as UNSUPPORTED.
// Usage: run.mjs DIR [--at-least PASSES] [--backend webgpu] [--verbose]
import { readFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { parseArgs } from "node:util";

import { fromBinary } from "@bufbuild/protobuf";
import { ModelProtoSchema } from "onnx-buf";
import { configure, OntrainError, setSeed, shutdown, TrainingSession } from "ontrain";

import { findCases, readDataSets } from "./cases.mjs";

/** @typedef {import("ontrain").Tensor} Tensor */
/** @typedef {import("./cases.mjs").StoredTensor} StoredTensor */

// ONNX's own tolerances, but for the absolute one, which allows for float32 rounding in sums that cancel.
const RELATIVE_TOLERANCE = 1e-3;
const ABSOLUTE_TOLERANCE = 1e-6;

/**
 * @param {string} name
 * @param {Tensor | undefined} actual
 * @param {StoredTensor} expected
 */
function compare(name, actual, expected) {
  if (actual?.type !== expected.type || actual.dims.join() !== expected.dims.join()) {
    throw new Error(
      `${name} is ${actual?.type} [${actual?.dims.join()}], not ${expected.type} [${expected.dims.join()}]`,
    );
  }
  for (const [i, wanted] of expected.data.entries()) {
    const got = actual.data[i];
    // The expected values of a narrower type were rounded to it at every step, and ours never are.
    const allowed =
      ABSOLUTE_TOLERANCE + Math.max(RELATIVE_TOLERANCE, 2 * expected.precision) * Math.abs(Number(wanted));
    const close =
      expected.type === "float32" && Number.isFinite(wanted) && Math.abs(Number(got) - Number(wanted)) <= allowed;
    if (!close && !Object.is(got, wanted)) throw new Error(`${name}[${i}] is ${got}, not ${wanted}`);
  }
}

/**
 * What a Dropout in training must give with the mask that it drew, which cannot be the mask of the case.
 * @param {import("onnx-buf").NodeProto} node
 * @param {Record<string, StoredTensor>} feeds
 * @param {Record<string, Tensor>} outputs
 * @returns {Record<string, StoredTensor>}
 */
function expectedOfDropout({ input, output: [result = "", mask] }, feeds, outputs) {
  const [x, ratioFeed] = input.map((name) => feeds[name]);
  if (!x) throw new Error("Dropout has no input");
  const ratio = Number(ratioFeed?.data[0] ?? 0.5);
  const kept = Uint8Array.from(Array.from(x.data, (_, i) => Number(outputs[result]?.data[i] !== 0)));
  const dropped = kept.filter((each) => !each).length;
  if (Math.abs(dropped - ratio * kept.length) > 4 * Math.sqrt(ratio * (1 - ratio) * kept.length)) {
    throw new Error(`${dropped} of ${kept.length} values were dropped, at a ratio of ${ratio}`);
  }
  const data = Float32Array.from(kept, (keep, i) => (keep * Number(x.data[i])) / (1 - ratio));
  return { [result]: { ...x, data }, ...(mask && { [mask]: { ...x, type: "bool", data: kept } }) };
}

/**
 * Draws many times, since the case's own draw is of other random numbers. Each element must be 1 as often as its chance.
 * @param {TrainingSession} session
 * @param {Record<string, StoredTensor>} feeds
 * @param {Record<string, StoredTensor>} expected
 * @param {boolean} inverted ONNX's expansion of Bernoulli gives 1 where a uniform number is greater than the chance.
 */
async function checkBernoulli(session, feeds, expected, inverted) {
  const draws = 1000;
  const [[name, wanted] = []] = Object.entries(expected);
  const [chances] = Object.values(feeds);
  if (!name || !wanted || !chances) throw new Error("Bernoulli lacks its input or its output");
  const samples = [];
  for (let draw = 0; draw < draws; draw++) {
    const sample = (await session.forward(feeds))[name];
    const data = Float32Array.from(wanted.data.keys(), (i) => Number(sample?.data[i] === 1));
    compare(name, sample, { ...wanted, data });
    samples.push(data);
  }
  for (const [i, given] of chances.data.entries()) {
    const chance = inverted ? 1 - Number(given) : Number(given);
    const ones = samples.filter((sample) => sample[i]).length;
    if (Math.abs(ones - chance * draws) > 4 * Math.sqrt(chance * (1 - chance) * draws)) {
      throw new Error(`${name}[${i}] was 1 in ${ones} of ${draws} draws, at a chance of ${chance}`);
    }
  }
}

/** @param {string} folder */
async function runCase(folder) {
  const model = readFileSync(join(folder, "model.onnx"));
  const session = await TrainingSession.create({ model, trainable: "none", backend });
  try {
    const { graph } = fromBinary(ModelProtoSchema, model);
    if (!graph) throw new Error("The model has no graph");
    for (const { feeds, expected } of readDataSets(folder, graph)) {
      if (basename(folder).startsWith("test_bernoulli")) {
        await checkBernoulli(session, feeds, expected, folder.endsWith("_expanded"));
        continue;
      }
      const dropout = graph.node.find(({ opType, input }) => opType === "Dropout" && feeds[input[2] ?? ""]?.data[0]);
      const outputs = await (dropout
        ? session.forward(feeds)
        : session.predict(feeds, { outputs: Object.keys(expected) }));
      for (const [name, wanted] of Object.entries(dropout ? expectedOfDropout(dropout, feeds, outputs) : expected)) {
        compare(name, outputs[name], wanted);
      }
    }
  } finally {
    await session.release();
  }
}

const { positionals, values: options } = parseArgs({
  allowPositionals: true,
  options: {
    "at-least": { type: "string", default: "1" },
    backend: { type: "string", default: "cpu" },
    verbose: { type: "boolean" },
  },
});
if (!positionals[0]) {
  console.error("Usage: npm run conformance -- DIR [--at-least PASSES] [--backend webgpu] [--verbose]");
  process.exit(2);
}

const backend = /** @type {"cpu" | "webgpu"} */ (options.backend);
if (backend === "webgpu") configure({ gpu: (await import("webgpu")).create([]) });
setSeed(1);
const counts = { passed: 0, refused: 0, failed: 0 };
// npm runs scripts in the package's folder, and says where it was called.
for (const folder of findCases(resolve(process.env["INIT_CWD"] ?? ".", positionals[0]))) {
  try {
    await runCase(folder);
    counts.passed++;
  } catch (error) {
    const outcome = error instanceof OntrainError && error.code === "UNSUPPORTED" ? "refused" : "failed";
    counts[outcome]++;
    if (outcome === "failed" || options.verbose) console.log(`${outcome} ${basename(folder)}: ${String(error)}`);
  }
}
await shutdown();
console.log(`${counts.passed} passed, ${counts.refused} refused as UNSUPPORTED, ${counts.failed} wrong or failed`);
if (counts.passed < Number(options["at-least"])) console.error(`At least ${options["at-least"]} must pass.`);
process.exitCode = counts.failed > 0 || counts.passed < Number(options["at-least"]) ? 1 : 0;
