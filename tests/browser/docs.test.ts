// Runs each `js` example of the README and the manual by itself, in a page that has what the examples take for granted.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import * as api from "ontrain";
import { expect, test } from "vitest";
import { fixtureModel, fixturePath } from "../node/support/index.js";
import { openPage } from "./support/index.js";
import { asModule, examplesIn } from "./support/manual.js";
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
  "/fashion.onnx": readFileSync("demos/fashion/model.onnx"),
  "/resnet.onnx": fixtureModel("architectures/resnet.torchscript"),
  "/decoder.onnx": fixtureModel("lora/llama-past"),
  "/encoder.onnx": fixtureModel("objectives/bert"),
  "/encoder_model.onnx": fixtureModel("objectives/whisper/encoder_model"),
  "/decoder_model_merged.onnx": fixtureModel("objectives/whisper/decoder_model_merged"),
  [`${MINILM}/config.json`]: Buffer.from("{}"),
  [`${MINILM}/onnx/model.onnx`]: fixtureModel("objectives/bert"),
  [`${MINILM}/tokenizer.json`]: readFileSync("tests/fixtures/data/bert.tokenizer"),
};
const TFJS_MODEL = routesOf("/my-model", fixturePath("nn/tfjs-teachable"));

const examples = PAGES.filter((page) => !TESTED_ELSEWHERE.includes(page)).flatMap((page) =>
  examplesIn(page).map((code, index) => ({ page, number: index + 1, code })),
);

test.each(examples.filter(({ code }) => !code.includes(TRANSFORMERS_JS)))(
  "example $number of $page runs",
  async ({ page: name, code }) => {
    const { page } = await openPage({ routes: { ...FILES, ...TFJS_MODEL, "/example.js": asModule(code) } });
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

const REFERENCE = readFileSync("docs/api.md", "utf8");
const CLASSES = ["TrainingSession", "CheckpointState", "LoraAdapter"];

/** The names that the code in a text begins with, such as `fit` and `CheckpointState.load`. */
const namesIn = (text: string): string[] => [...text.matchAll(/`([\w.]*)[^`]*`/g)].map(([, name]) => name!);

/** What has a row of its own in the tables of a section whose first column has this title. */
function rowsOf(section: string, column: string): string[] {
  const [text = ""] = REFERENCE.match(new RegExp(`^## ${section}\\n(?:(?!## ).*\\n)*`, "m")) ?? [];
  const tables = text.split("\n\n").filter((block) => block.startsWith(`| ${column} `));
  return tables.flatMap((table) => table.split("\n").flatMap((row) => namesIn(row.split("|")[1] ?? "")));
}

test.each(CLASSES)("the reference has a row for each public member of %s, and for nothing else", (name) => {
  const declarations = readdirSync("dist/types")
    .filter((file) => /^(index|shared)/.test(file))
    .map((file) => readFileSync(`dist/types/${file}`, "utf8"))
    .join("");
  const [body = ""] = declarations.match(new RegExp(`^declare class ${name} .*?^}`, "ms")) ?? [];
  const members = [...body.matchAll(/^ {2}(static )?(?:get |readonly )*(\w+)[(<?:]/gm)].map(([, isStatic, member]) =>
    isStatic ? `${name}.${member}` : member!,
  );
  expect(members).toContain("release");
  expect(new Set(rowsOf(name, "Member"))).toEqual(new Set(members));
});

test("the reference has a row for each exported function, and shows every other export as code", () => {
  const [functions, others] = [/^[a-z]/, /^[A-Z]/].map((initial) =>
    Object.keys(api).filter((name) => initial.test(name)),
  );
  expect(new Set(rowsOf("Functions", "Function"))).toEqual(new Set(functions));
  const shown = namesIn(REFERENCE).map((name) => name.split(".")[0]);
  expect(others!.filter((name) => !shown.includes(name))).toEqual([]);
});
