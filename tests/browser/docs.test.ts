// Runs each `js` example of the README and the manual by itself, in a page that has what the examples take for granted.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import * as api from "ontrain";
import { expect, test } from "vitest";
import { referencePages } from "../../wasm/scripts/reference.mjs";
import { fixtureModel, fixturePath } from "../node/support/index.js";
import { openPage } from "./support/index.js";
import { asModule, examplesIn, printedBy } from "./support/manual.js";
import { routesOf } from "./support/server.js";

const PAGES = [
  "README.md",
  ...readdirSync("docs")
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
// Their examples need a compiler or real data, and have their own tests.
const TESTED_ELSEWHERE = ["docs/custom-operators.md", "docs/programs.md"];
const GIVEN = "/tests/browser/support/example-values.js";
// The examples that import it run in tests/models, which installs it.
const TRANSFORMERS_JS = '"@huggingface/transformers"';
const MINILM = "/Xenova/all-MiniLM-L6-v2/resolve/main";
const FILES: Record<string, Uint8Array> = {
  "/model.onnx": fixtureModel("basic/mlp"),
  "/resnet.onnx": fixtureModel("architectures/resnet.torchscript"),
  "/decoder.onnx": fixtureModel("lora/llama-past"),
  "/encoder.onnx": fixtureModel("objectives/bert"),
  "/encoder_model.onnx": fixtureModel("objectives/whisper/encoder_model"),
  "/decoder_model_merged.onnx": fixtureModel("objectives/whisper/decoder_model_merged"),
  "/Xenova/resnet-18/resolve/main/config.json": Buffer.from("{}"),
  "/Xenova/resnet-18/resolve/main/onnx/model.onnx": fixtureModel("architectures/resnet.dynamo"),
  [`${MINILM}/config.json`]: Buffer.from("{}"),
  [`${MINILM}/onnx/model.onnx`]: fixtureModel("objectives/bert"),
  [`${MINILM}/tokenizer.json`]: readFileSync("tests/fixtures/data/bert.tokenizer"),
};
const FOLDERS = {
  ...routesOf("/my-model", fixturePath("nn/tfjs-teachable")),
  ...routesOf("/artifacts", fixturePath("ort/mlp")),
};

const examples = PAGES.filter((page) => !TESTED_ELSEWHERE.includes(page)).flatMap((page) =>
  examplesIn(page).map((code, index) => ({ page, number: index + 1, code })),
);

test.each(examples.filter(({ code }) => !code.includes(TRANSFORMERS_JS)))(
  "example $number of $page runs",
  async ({ page: name, code }) => {
    const { page } = await openPage({ routes: { ...FILES, ...FOLDERS, "/example.js": asModule(code) } });
    const run = `import("${GIVEN}").then((given) => given.provide("${name}", ${JSON.stringify(code)})).then(() => import("/example.js")).then(() => "ran")`;
    expect(await page.evaluate(run)).toBe("ran");
  },
);

test("no recipe is longer than 15 lines", () => {
  expect(examplesIn("docs/recipes.md").filter((code) => code.trimEnd().split("\n").length > 15)).toEqual([]);
});

test.each(PAGES)("the links of %s lead somewhere", (page) => {
  const links = [...readFileSync(page, "utf8").matchAll(/\]\((?!https?:)([^)# ]*)(?:#([^)]+))?\)/g)];
  const broken = links.filter(([, path, anchor]) => {
    const target = path ? join(dirname(page), path) : page;
    if (!existsSync(target)) return true;
    const headings = anchor ? [...readFileSync(target, "utf8").matchAll(/^#+ (.*)/gm)] : [];
    return (
      anchor &&
      !headings.some(
        ([, title]) =>
          title!
            .toLowerCase()
            .replaceAll(/[^\w -]/g, "")
            .replaceAll(" ", "-") === anchor,
      )
    );
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});

test.each(Object.entries(referencePages()))("%s is what `npm run docs` writes", (page, text) => {
  expect(readFileSync(page, "utf8")).toBe(text);
});

test("the reference has each function and class of the main entry", () => {
  const reference = readFileSync("docs/api.md", "utf8");
  expect(
    Object.keys(api).filter((name) => !new RegExp(`^(### ${name}$|\\| .${name}\\()`, "m").test(reference)),
  ).toEqual([]);
});

test("the first program of Getting started gives the label that it says", async () => {
  const { page } = await openPage();
  expect(await printedBy(examplesIn("docs/getting-started.md")[0]!, page)).toMatchObject({ label: "tea" });
});
