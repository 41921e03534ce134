// Node 20 has no relaxed SIMD, so the attention kernel of that binary is compared with PyTorch here.
import { expect, test } from "vitest";
import { expectClose, loadFixture, toNumbers } from "../node/support/index.js";
import { openPage } from "./support/index.js";

const NAME = "long/mistral.dynamo";

test("a long text has PyTorch's loss and gradients with relaxed SIMD", async () => {
  const { info, group } = loadFixture<{ loss: number }>(NAME);
  const feeds = Object.entries(group("feeds")).map(([name, each]) => ({
    name,
    values: toNumbers(each),
    dims: each.dims,
  }));
  const { page } = await openPage();
  const { simd, loss, gradients } = await page.evaluate(
    async ([model, given]) => {
      const session = await ontrain.TrainingSession.create({ model, loss: "causalLm" });
      const batch = given.map(({ name, values, dims }) => [name, ontrain.tensor(values, dims, "int64")] as const);
      const { loss } = await session.trainStep(Object.fromEntries(batch));
      const gradients: Record<string, number[]> = {};
      for (const { name } of session.parameters) {
        gradients[name] = [...((await session.getGradient(name)).data as Float32Array)];
      }
      return { simd: (await ontrain.runtimeInfo()).simd, loss, gradients };
    },
    [`/tests/fixtures/${NAME}.onnx`, feeds] as const,
  );
  expect(simd).toBe("relaxed");
  expectClose(loss, info.loss);
  for (const [label, expected] of Object.entries(group("gradients"))) {
    expectClose(gradients[label], toNumbers(expected), { relative: 1e-3, label });
  }
});
