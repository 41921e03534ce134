// What the tarball holds.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { parseSync } from "rolldown/utils";
import { expect, inject, test } from "vitest";
import { entries } from "../../wasm/scripts/entries.mjs";
import { cache, root } from "../../wasm/scripts/host.mjs";
import { run } from "./support/project.js";

const MAX_DOWNLOAD_BYTES = 700_000;

const project = inject("project");
const installed = join(project, "node_modules/ontrain");
const files = readdirSync(installed, { recursive: true, withFileTypes: true })
  .filter((entry) => entry.isFile())
  .map((entry) => join(entry.parentPath, entry.name).slice(installed.length + 1));
const read = (file: string) => readFileSync(join(installed, file));
const tool = (name: string, ...args: string[]) => run(join(root, "node_modules/.bin", name), args, project);

/** The scripts that a page downloads when it imports an entry. */
function loadedBy(entry: string): Set<string> {
  const scripts = new Set([`dist/web/${entry}.js`]);
  for (const script of scripts) {
    const { staticImports, staticExports } = parseSync(script, String(read(script))).module;
    for (const { moduleRequest } of [...staticImports, ...staticExports.flatMap((each) => each.entries)]) {
      if (moduleRequest) scripts.add(join("dist/web", moduleRequest.value));
    }
  }
  return scripts;
}

test("every script for the web belongs to an entry, and no entry loads another", () => {
  const loaded = entries.flatMap(({ name }) => [...loadedBy(name)]);
  expect(new Set(loaded)).toEqual(new Set(files.filter((file) => file.startsWith("dist/web/"))));
  expect(loaded.filter((file) => !file.includes("/shared-"))).toEqual(entries.map(({ name }) => `dist/web/${name}.js`));
});

test.each(["relaxed", "threads", "single"])("a browser that takes the %s binary downloads at most 700 KB", (name) => {
  const downloads = [...loadedBy("index"), `dist/assets/engine-${name}.js`, `dist/assets/engine-${name}.wasm`];
  const bytes = downloads.reduce((sum, file) => sum + gzipSync(read(file)).length, 0);
  console.log(`${name}: ${bytes} bytes gzipped`);
  expect(bytes).toBeLessThanOrEqual(MAX_DOWNLOAD_BYTES);
});

test("there is only what users need, and nothing else to install", () => {
  const outsideDist = files.filter((file) => !file.startsWith("dist/"));
  expect(outsideDist.toSorted()).toEqual(["LICENSE", "README.md", "THIRD-PARTY-NOTICES.md", "package.json"]);
  const expected =
    /^dist\/((web|node)\/[\w-]+\.js|assets\/engine-[\w.-]+|types\/.+\.d\.ts|custom\/[\w.]+|LICENSES\.txt)$/;
  expect(files.filter((file) => file.startsWith("dist/") && !expected.test(file))).toEqual([]);
  expect(readdirSync(join(project, "node_modules")).filter((name) => !name.startsWith("."))).toEqual(["ontrain"]);
});

test("no file holds a path of the machine that built it", () => {
  expect(files.filter((file) => read(file).includes(`${root}/`) || read(file).includes(cache))).toEqual([]);
});

test("every project whose licence is shipped is in the notices", () => {
  const shipped = [...String(read("dist/LICENSES.txt")).matchAll(/^======== (\w+):/gm)].map(([, name]) => name);
  const listed = [...String(read("THIRD-PARTY-NOTICES.md")).matchAll(/^\| \[(\w+)\]/gm)].map(([, name]) => name);
  expect(new Set(listed.map((name) => name?.toLowerCase()))).toEqual(new Set(shipped));
});

test("every public declaration and member has TSDoc", () => {
  const lines = files.filter((file) => file.endsWith(".d.ts")).flatMap((file) => String(read(file)).split("\n"));
  // The values of an enumeration are described with it.
  const declares = /^( {2})?(?!export |import |private |readonly [A-Z_]+:)[a-zA-Z[]/;
  expect(lines.filter((line) => declares.test(line)).length).toBeGreaterThan(100);
  expect(lines.filter((line, at) => declares.test(line) && !lines[at - 1]?.endsWith("*/"))).toEqual([]);
});

test("publint finds nothing", async () => {
  expect(await tool("publint", "run", inject("tarball"), "--strict")).toContain("All good");
});

test("the types resolve for every consumer of ES modules", async () => {
  expect(await tool("attw", inject("tarball"), "--profile", "esm-only")).toContain("ontrain");
});

test("a strict program compiles against the types, without those of Node", async () => {
  const program = `
    import { OntrainError, tensor, TrainingSession } from "ontrain";
    import { rows } from "ontrain/data";
    import { joinFederation } from "ontrain/flower";
    import { pretrained } from "ontrain/hub";
    import * as nn from "ontrain/nn";
    export const tuned = pretrained("me/model").then(({ model, externalData }) => TrainingSession.create({ model, externalData }));
    export const squared = nn.loss((feeds, model) => model(feeds.pair).logits.sub(feeds.pair.labels).square().mean());
    await using session = await TrainingSession.create({ model: "/model.onnx", loss: "crossEntropy" });
    export const { loss }: { loss: number } = await session.step({ input: tensor([1, 2]) });
    await session.fit(rows([{ x: 1, y: "a" }], { features: ["x"], label: "y" }));
    await joinFederation({ url: "/", session, data: {}, fit: (config) => ({ epochs: Number(config.epochs) }) });
    export const codeOf = (error: OntrainError): string => error.code;
    // @ts-expect-error -- there is no such loss, so the types must not be \`any\`.
    await TrainingSession.create({ model: "/model.onnx", loss: "other" });`;
  writeFileSync(join(project, "typed.ts"), program);
  expect(await tool("tsc", "--noEmit", "--strict", "--target", "es2022", "--module", "nodenext", "typed.ts")).toBe("");
});
