// The models of ontrain/nn pass ONNX's own checker, whose shape inference must agree with the shapes that they declare.
import { writeFileSync } from "node:fs";
import * as nn from "ontrain/nn";
import { test } from "vitest";
import { run } from "../../wasm/scripts/host.mjs";
import { temporary } from "../node/api/support.js";
import { layerCases, SAVED_MODELS, savedModel } from "../node/nn/support.js";
import { valueModel } from "../node/nn/value-cases.js";
import { pythonWithTorch } from "./support.js";

const CHECK = `
import onnx, sys
for path in sys.argv[1:]:
    onnx.checker.check_model(path, full_check=True)`;

test("every model passes onnx.checker", async () => {
  const saved = SAVED_MODELS.map(async (name) => (await savedModel(name)).model);
  const models = [
    ...layerCases
      .flatMap(({ define, positional }) => (positional ? [define(), define(true)] : define()))
      .map((output) => nn.model({ output })),
    valueModel,
    nn.sequential(
      [null, 4],
      [nn.dropout({ rate: 0.5 }), nn.spatialDropout1d({ rate: 0.5 }), (x) => nn.op("Swish", [x])],
    ),
    ...(await Promise.all(saved)),
  ];
  const stem = temporary("model");
  const paths = models.map((_, at) => `${stem}-${at}.onnx`);
  for (const [at, path] of paths.entries()) writeFileSync(path, models[at]!);
  await run(await pythonWithTorch(), ["-c", CHECK, ...paths]);
});
