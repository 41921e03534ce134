// docs/custom-operators.md, followed with the installed package.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, inject, test } from "vitest";
import { writeGuideFiles } from "../node/support/custom-ops.js";
import { expectClose, loadFixture, toNumbers } from "../node/support/index.js";
import { run } from "./support/project.js";

test("the guide's commands build libraries that run and train", { timeout: 900_000 }, async () => {
  const project = inject("project");
  const { info, group } = loadFixture<{ losses: number[] }>("custom/snake");
  const { input = [], labels = [] } = group("batch0");
  const program = `
    import { loadCustomOps, tensor } from "ontrain";
    import "./check.js";
    import { train } from "./train.js";
    const input = tensor([${toNumbers(input).join()}], [12, 4]);
    const { losses } = await train("library", { input, labels: tensor([${toNumbers(labels).join()}], [12], "int64") });
    const [sum, round] = await loadCustomOps("example.wasm");
    const values = [1.1, 2.2, 3.3, 4.4, 5.5, 6.6, 7.7, 8.8, 9.9, 10, 11.1, 12.2, 13.3, 14.4, 15.5];
    const [total, rounded] = [tensor(new Float32Array(15)), tensor(new Int32Array(15))];
    sum.forward([tensor(values), tensor(values.toReversed())], [total], {});
    round.forward([total], [rounded], {});
    console.log(JSON.stringify({ losses, rounded: [...rounded.data] }));`;
  writeGuideFiles(project);
  writeFileSync(join(project, "guide.js"), program);
  await run("sh", ["-e", "build.sh"], project);
  const { losses, rounded } = JSON.parse(await run(process.execPath, ["guide.js"], project)) as Record<
    string,
    number[]
  >;
  expectClose(losses, info.losses, { relative: 1e-5 });
  expect(rounded).toEqual([17, 17, 17, 17, 17, 17, 18, 18, 18, 17, 17, 17, 17, 17, 17]);
});
